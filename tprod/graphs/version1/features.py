"""The network's inputs. Those of window t depend on no later window."""

from collections.abc import Iterator

import numpy as np

from tprod.arrays import Array
from tprod.facewise.polynomial import terms
from tprod.graphs.dynamic import DynamicGraph
from tprod.graphs.version1.history import Neighbours, PairHistory, decayed
from tprod.transforms import Banded

_NODE_RATES = (0.0, 0.6, 0.9, 1.0)
_PAIR_RATES = (0.0, 0.6, 0.9, 1.0)
_LABEL_RATES = (0.8, 1.0)
_NEWNESS_RATE = 0.85
_MOST_LABEL_FEATURES = 6


class Features:
    """Of nodes and of pairs. With `sees_labels`, also the labels of strictly earlier windows."""

    def __init__(self, graph: DynamicGraph, sees_labels: bool) -> None:
        self._graph, edges = graph, graph.edges
        classes = range(min(len(graph.classes), _MOST_LABEL_FEATURES) * sees_labels)
        # Half precision is ample for logarithms, and these are the largest arrays there are.
        planes = [plane.astype(np.float16) for plane in self._planes(classes)]
        self._nodes = np.empty((graph.windows, graph.nodes, len(planes)), np.float16)
        for t in range(graph.windows):
            self._nodes[t] = np.stack([plane[t] for plane in planes]).T
        del planes
        self._history = PairHistory(graph, _PAIR_RATES, edges.weight)
        self._labels = [PairHistory(graph, [1.0], edges.label == one) for one in classes]
        self._neighbours = Neighbours(graph)

    def of_nodes(self, window: Array, nodes: Array) -> Array:
        return self._nodes[window, nodes]

    def of_pairs(self, window: Array, source: Array, target: Array) -> Array:
        both_ways = (source, target), (target, source)
        columns = [
            *(self._history.at(window, *ends) for ends in both_ways),
            *(labels.at(window - 1, *ends) for labels in self._labels for ends in both_ways),
            self._neighbours.shared(window, source, target, _NEWNESS_RATE),
            source == target,
        ]
        return np.log1p(3 * np.column_stack(columns), dtype=np.float32).astype(np.float16)

    def _planes(self, classes: range) -> Iterator[Array]:
        """Arrays (windows, nodes)."""
        graph, edges = self._graph, self._graph.edges
        degrees = [graph.count(ends) for ends in (edges.target, edges.source)]
        for degree in degrees:
            yield from (np.log1p(3 * decayed(degree, rate)) for rate in _NODE_RATES)
        total = sum(degrees)
        yield from _recency(total > 0)
        events = graph.count(edges.source, edges.weight) + graph.count(edges.target, edges.weight)
        yield np.log1p(decayed(events, 0.6))
        signals = [np.log1p(total), np.log1p(decayed(total, 1.0))]
        del degrees, events, total
        if graph.given_features is not None:
            signals += list(_tamed(graph.features()).transpose(1, 2, 0))
            yield from signals[2:]
        for one in classes:
            for ends in (edges.target, edges.source):
                before = np.roll(graph.count(ends, edges.label == one), 1, axis=0)
                before[0] = 0
                yield from (np.log1p(decayed(before, rate)) for rate in _LABEL_RATES)
        yield from _convolved(graph, np.stack(signals, axis=2))


def _recency(is_active: Array) -> Iterator[Array]:
    """Whether a node has been seen, and how long ago it was first and last active."""
    now = np.arange(len(is_active), dtype=np.int16)[:, None]
    last = np.maximum.accumulate(np.where(is_active, now, np.int16(-1)))
    is_seen = last >= 0
    yield is_seen
    yield np.log1p(now - last, dtype=np.float32) * is_seen
    yield np.log1p(np.cumsum(is_seen, axis=0, dtype=np.float32))
    yield np.log1p(decayed(is_active, 0.9))


def _tamed(features: Array) -> Array:
    """Users' features at a unit scale, as the first window sets it, and without wild values."""
    first = features[..., :1].astype(np.float64)
    spread = first.std(axis=0)
    return np.arcsinh((features - first.mean(axis=0)) / np.where(spread > 0, spread, 1)).astype(
        np.float32
    )


def _convolved(graph: DynamicGraph, signals: Array) -> Iterator[Array]:
    """The faces of X, A ⋆ X and A ⋆ A ⋆ X under M2, with its rows scaled to sum to 1."""
    M = Banded(weights="harmonic").matrix(graph.windows).astype(np.float32)
    M /= M.sum(axis=1, keepdims=True)
    adjacency = graph.adjacency(symmetric=True)
    faces = np.tensordot(M, signals, 1)
    for term in terms(lambda x: adjacency.times_faces(M, x), faces, 3, "monomial"):
        yield from np.moveaxis(term, 2, 0)
