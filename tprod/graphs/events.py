"""From events between numbered nodes to merged edges."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from tprod.arrays import Array
from tprod.io.tables import cells

MOST_CLASSES = 50


class Edges(NamedTuple):
    """One entry for each ordered pair with events in a window, by window, source and target."""

    window: Array
    source: Array
    target: Array
    weight: Array
    """The number of events."""
    label: Array
    """A position among the graph's `classes`, or −1."""

    def take(self, which: Array) -> "Edges":
        return Edges(*(column[which] for column in self))


def merge(
    nodes: int, window: Array, source: Array, target: Array, values: pd.Series | None
) -> tuple[Edges, Array, bool]:
    """The edges, the classes that their labels stand for, and whether those are signs.

    Numbers of both signs label an edge by the sign of their sum. Other values label it by the
    commonest among its events, unless they are too many to be classes.
    """
    keys = (window.astype(np.int64) * nodes + source) * nodes + target
    keys, edge, counts = np.unique(keys, return_inverse=True, return_counts=True)
    label, classes, is_signed = np.full(len(keys), -1), np.array([]), False
    if values is not None:
        amounts, is_text = cells.try_numbers(values)
        is_known = ~np.isnan(amounts)
        if np.isinf(amounts).any():
            raise ValueError(f"{cells.place(values, np.isinf(amounts))}, which is not finite")
        if is_text.any() and (is_known.mean() > 0.9 or (amounts < 0).any()):
            raise ValueError(f"{cells.place(values, is_text)}, which is not a number like the rest")
        is_signed = bool(not is_text.any() and (amounts < 0).any() and (amounts > 0).any())
        if is_signed:
            is_labelled = np.bincount(edge, is_known) > 0
            totals = np.bincount(edge, np.nan_to_num(amounts))
            signs = np.sign(totals.clip(-1, 1).round(12)).astype(int)
            classes, label[is_labelled] = np.unique(signs[is_labelled], return_inverse=True)
        else:
            label, classes = _commonest(edge, values if is_text.any() else pd.Series(amounts))
    parts = keys // nodes**2, keys // nodes % nodes, keys % nodes
    edges = Edges(
        *(x.astype(np.int32) for x in parts), counts.astype(np.float32), label.astype(np.int8)
    )  # type: ignore[call-arg]
    return edges, classes, is_signed


def _commonest(edge: Array, values: pd.Series) -> tuple[Array, Array]:
    label = np.full(edge.max() + 1, -1)
    if not 0 < values.nunique() <= MOST_CLASSES:
        return label, np.array([])
    codes, classes = cells.classes(values)
    keys, counts = np.unique((edge * len(classes) + codes)[codes >= 0], return_counts=True)
    rising = keys[np.lexsort((-keys, counts))]  # The last to be written is the commonest.
    label[rising // len(classes)] = rising % len(classes)
    return label, classes
