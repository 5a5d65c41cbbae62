"""Labelled edges and nodes, as items to classify."""

from typing import Any

import numpy as np
import pandas as pd

from tprod.arrays import Array
from tprod.graphs.dynamic import DynamicGraph
from tprod.graphs.ids import rows_for
from tprod.graphs.sampling import Items, edges_as_items


def of_edges(graph: DynamicGraph) -> Items:
    items = edges_as_items(graph, range(graph.windows))
    return items.take(items.label >= 0)


def of_nodes(
    graph: DynamicGraph, labels: Any, classes: list[Any] | None = None
) -> tuple[Array, list[Any]]:
    """Each label's position among the classes, or −1, and those classes unless they are given."""
    if isinstance(labels, pd.Series | pd.DataFrame):
        rows = rows_for(graph.ids, pd.DataFrame(labels).astype(object), "labels")
        labels = rows.iloc[:, 0] if labels.ndim == 1 else rows
    labels = np.asarray(labels, None if isinstance(labels, np.ndarray) else object)
    if labels.shape not in ((graph.nodes,), (graph.nodes, graph.windows)):
        raise ValueError(
            f"labels has shape {labels.shape}; give ({graph.nodes},) or ({graph.nodes}, "
            f"{graph.windows}), in the order of the graph's ids"
        )
    codes, found = pd.factorize(labels.ravel(), sort=True)
    own = [x.item() if isinstance(x, np.generic) else x for x in found]
    classes = own if classes is None else classes
    if unknown := [label for label in own if label not in classes]:
        raise ValueError(f"labels has {unknown[0]!r}, which is none of {classes}")
    return np.array([*map(classes.index, own), -1])[codes].reshape(labels.shape), classes


def hold_out(codes: Array, share: float, rng: np.random.Generator) -> list[Array]:
    """One label for each node, twice: without a random `share` of them, and with only those."""
    labelled = rng.permutation(np.flatnonzero(codes >= 0))
    count = np.clip(round(share * len(labelled)), 1, len(labelled) - 1)
    is_held = np.isin(np.arange(len(codes)), labelled[:count])
    return [np.where(is_held, -1, codes), np.where(is_held, codes, -1)]


def as_items(
    codes: Array, windows: Array, most: int | None = None, rng: np.random.Generator | None = None
) -> Items:
    """The labelled nodes in these windows, or with `rng`, a random sample of at `most` so many."""
    if codes.ndim == 2:
        place, nodes = np.nonzero(codes[:, windows].T >= 0)
        return Items(windows[place], nodes, None, codes[nodes, windows[place]])
    labelled = np.flatnonzero(codes >= 0)
    total = len(windows) * len(labelled)
    is_all = rng is None or most is None or total <= most
    chosen = np.arange(total) if is_all else np.sort(rng.choice(total, most, replace=False))  # type: ignore[union-attr]
    place, which = np.divmod(chosen, len(labelled))
    return Items(windows[place], labelled[which], None, codes[labelled[which]])
