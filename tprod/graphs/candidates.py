"""The pairs among which the likeliest links are sought."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tprod.arrays import Array
from tprod.graphs.dynamic import DynamicGraph
from tprod.graphs.tubes import find

_BUSIEST_NODES, _LATEST_EDGES = 500, 100_000
_ACTIVITY_RATE = 0.8


def groups(graph: DynamicGraph, sources: Any, repeats: bool) -> Iterator[tuple[Array, Array]]:
    """Sources and targets: one group for each id in `sources`, or without those, one for all."""
    nodes, edges = graph.nodes, graph.edges
    seen = np.sort(edges.source.astype(np.int64) * nodes + edges.target)
    sides = graph.sides

    def allowed(pairs: Array) -> tuple[Array, Array]:
        source, target = np.divmod(pairs, nodes)
        is_allowed = (source != target) & (repeats | ~find(seen, pairs)[1])
        if sides is not None:
            is_allowed &= sides[source] != sides[target]
            is_allowed &= sides[target] | graph.is_undirected
        if graph.is_undirected and sources is None:
            is_allowed &= source < target
        return source[is_allowed], target[is_allowed]

    if sources is None:
        yield allowed(_likely_pairs(graph))
        return
    places, _, unknown = graph.positions(sources)
    if not len(places):
        raise ValueError("source is empty; give one id or more")
    if len(unknown):
        raise ValueError(f"the graph has no node {unknown[0]}")
    for source in places:
        yield allowed(source * nodes + np.arange(nodes))


def _likely_pairs(graph: DynamicGraph) -> Array:
    """All pairs of the lately busiest nodes of each side, and the latest edges both ways."""
    nodes, edges = graph.nodes, graph.edges
    weights = _ACTIVITY_RATE ** (graph.windows - 1.0 - edges.window) + np.finfo(float).tiny
    activity = sum(np.bincount(ends, weights, nodes) for ends in (edges.source, edges.target))
    ranked = np.argsort(-activity, kind="stable")[: np.count_nonzero(activity)]
    sides = np.zeros(nodes, bool) if graph.sides is None else graph.sides
    busiest = np.concatenate([ranked[sides[ranked] == x][:_BUSIEST_NODES] for x in (False, True)])
    source, target = (x[-_LATEST_EDGES:].astype(np.int64) for x in (edges.source, edges.target))
    pairs = [(busiest[:, None] * nodes + busiest).ravel(), source * nodes + target]
    return np.unique(np.concatenate([*pairs, target * nodes + source]))
