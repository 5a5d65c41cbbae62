"""From events under users' own ids to numbered nodes and merged edges."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from tprod.arrays import Array
from tprod.graphs.columns import are_two_sided
from tprod.io.tables import cells

MOST_CLASSES = 50
# Integer ids are positions in a range unless that would leave most of a large range unused.
_SMALL_RANGE, _MOST_IDS_PER_NODE = 50_000, 4
_FEWEST_ON_A_SIDE = 10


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


def number_nodes(
    sources: pd.Series, targets: pd.Series, bipartite: bool | None = None
) -> tuple[Array, Array, Array]:
    """The ids, and the position among them of each source and each target."""
    ends = [x if sources.dtype == targets.dtype else x.astype(object) for x in (sources, targets)]
    codes, ids = cells.labels(pd.concat(ends, ignore_index=True))
    for column, own in zip((sources, targets), np.split(codes, 2), strict=True):
        if (own < 0).any():
            raise ValueError(f"{cells.place(column, own < 0)}; each edge needs both its ends")
    if ids.dtype.kind == "O":
        _refuse_spoilt_ids(pd.Series(ids), (sources, targets), codes)
    source, target = np.split(codes, 2)
    if bipartite is None and are_two_sided(sources.name, targets.name):
        bipartite = bool(np.isin(source, target).any())
    elif bipartite is None and ids.dtype.kind in "iu":
        _refuse_separate_numbering(ids, source, target)
    if bipartite:
        sided = np.array([f"{side} {x}" for side in ("left", "right") for x in ids], object)
        return number_nodes(pd.Series(sided[source]), pd.Series(sided[target + len(ids)]))
    largest = max(_SMALL_RANGE, _MOST_IDS_PER_NODE * len(ids))
    if ids.dtype.kind in "iu" and 0 <= ids[0] <= ids[-1] <= largest:
        first = min(int(ids[0]), 1)
        codes, ids = ids.astype(np.int64)[codes] - first, np.arange(first, int(ids[-1]) + 1)
    return ids, codes[: len(sources)], codes[len(sources) :]


def _refuse_separate_numbering(ids: Array, source: Array, target: Array) -> None:
    """Users 1 to 943 beside films 1 to 1,682 are unlikely to be one set of nodes."""
    sides = [np.bincount(side) > 0 for side in (source, target)]
    fewer, more = sorted(map(len, sides))
    if all(side.all() for side in sides) and _FEWEST_ON_A_SIDE <= fewer < 0.9 * more:
        raise ValueError(
            f"the sources run from {ids[0]} to {ids[source.max()]} and the targets to "
            f"{ids[target.max()]}, like two kinds of node; say whether they are with --bipartite "
            "or --no-bipartite, or bipartite="
        )


def _refuse_spoilt_ids(ids: pd.Series, columns: tuple[pd.Series, ...], codes: Array) -> None:
    """Either kind would join different nodes into one."""
    is_number = ids.str.fullmatch(r"-?\d+(\.0+)?")
    is_gap = ids.str.lower().isin(cells.MISSING) | ids.str.fullmatch(r"#[A-Z/0]+[!?]")
    causes = {
        "each edge needs both its ends": is_gap & ((is_number | is_gap).all() and is_number.any()),
        "a spreadsheet has rounded that id": ids.str.fullmatch(r"\d[.,]\d{1,5}E\+\d\d"),
    }
    for cause, is_bad in causes.items():
        for column, own in zip(columns, np.split(is_bad.to_numpy(bool)[codes], 2), strict=True):
            if own.any():
                raise ValueError(f"{cells.place(column, own)}; {cause}")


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
