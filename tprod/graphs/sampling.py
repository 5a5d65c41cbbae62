"""Pairs of nodes to score: edges, and pairs without an edge to tell them from."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

import numpy as np

from tprod.arrays import Array
from tprod.graphs.dynamic import DynamicGraph
from tprod.graphs.tubes import find

Kind = Literal["uniform", "target", "active", "past"]
"""Any pair; the edge's source with any target; two nodes that have edges in that window; or an
edge of an earlier window."""

EVALUATIONS: dict[str, dict[Kind, int]] = {
    "paper": {"uniform": 19},
    "hard": {"active": 10, "past": 9},
}
"""The negatives of each edge."""
MOST_EDGES = {"train": 200_000, "validation": 10_000, "test": 100_000}
"""Of a part with more, a random sample of so many is used."""

_TRIES = 20


class Items(NamedTuple):
    """Pairs in windows, or single nodes if there is no `target`."""

    window: Array
    source: Array
    target: Array | None
    label: Array

    def take(self, which: Array | slice) -> "Items":
        return Items(*(None if column is None else column[which] for column in self))

    def within(self, windows: range) -> "Items":
        return self.take((self.window >= windows.start) & (self.window < windows.stop))

    @property
    def ends(self) -> list[Array]:
        return [nodes for nodes in (self.source, self.target) if nodes is not None]


def joined(*parts: Items) -> Items:
    return Items(*map(np.concatenate, zip(*parts, strict=True)))


def edges_as_items(graph: DynamicGraph, windows: range) -> Items:
    edges = graph.edges_in(windows)
    return Items(edges.window, edges.source, edges.target, edges.label)


def at_most(items: Items, count: int, rng: np.random.Generator) -> Items:
    """A random sample, in order, if there are more."""
    total = len(items.window)
    return items if total <= count else items.take(np.sort(rng.choice(total, count, replace=False)))


class NegativeSampler:
    """Draws pairs with replacement, and rejects those that are edges in their own window.

    In a graph with two sides, every pair has one end on each.

    Args:
        graph: Whose nodes and sides to draw from.
        rng: The source of the draws.
        edges: Those of the graph in other windows than its own, sorted by window.
    """

    def __init__(
        self, graph: DynamicGraph, rng: np.random.Generator, edges: Items | None = None
    ) -> None:
        self.rng, self.nodes = rng, graph.nodes
        window, source, target = (graph.edges if edges is None else edges)[:3]
        self._windows = int(window[-1]) + 1
        self._pairs, pair = np.unique(self._code(source, target), return_inverse=True)
        self._edges = np.sort(pair * self._windows + window)
        first_windows = self._edges[np.diff(self._edges // self._windows, prepend=-1) > 0]
        order = np.argsort(first_windows := first_windows % self._windows, kind="stable")
        self._past, self._first_windows = self._pairs[order], first_windows[order]

        # Nodes are ranked side by side, so that each side is one stretch of any sorted list.
        self._side = np.zeros(self.nodes, int) if graph.sides is None else graph.sides.astype(int)
        self._ranked = np.argsort(self._side, kind="stable")
        second = int((self._side == 0).sum())
        self._stretches = np.array([[0, second], [second * self._side.max(), self.nodes]])
        rank, starts = np.argsort(self._ranked), window.astype(np.int64) * self.nodes
        active = np.sort(np.append(starts + rank[source], starts + rank[target]))
        self._active = active[np.diff(active, prepend=-1) > 0]

    def beside(self, edges: Items, counts: Mapping[Kind, int]) -> Items:
        """Each edge with label 1, followed by so many pairs of each kind with label 0."""
        pairs = [self._code(edges.source, edges.target)[:, None]]
        for kind, count in counts.items():
            drawn = self.draw(edges.take(np.repeat(np.arange(len(edges.window)), count)), kind)
            pairs.append(drawn.reshape(len(edges.window), count))
        source, target = (
            x.astype(np.int32).ravel() for x in np.divmod(np.hstack(pairs), self.nodes)
        )
        group = 1 + sum(counts.values())
        label = np.tile(np.arange(group) == 0, len(edges.window)).astype(np.int8)
        return Items(np.repeat(edges.window, group), source, target, label)

    def draw(self, edges: Items, kind: Kind) -> Array:
        """source × nodes + target for each edge. A kind that runs out yields to a wider one."""
        proposals: dict[Kind, list[Callable[[Items], Array]]] = {
            "uniform": [],
            "target": [self._any_target],
            "active": [self._from_active],
            "past": [self._from_past, self._from_active],
        }
        pairs, pending = np.empty(len(edges.window), np.int64), np.arange(len(edges.window))
        for propose in [*proposals[kind], *[self._any] * 100]:
            for _ in range(_TRIES):
                if not len(pending):
                    return pairs
                found = pairs[pending] = propose(edges.take(pending))
                pending = pending[(found < 0) | self._is_edge(found, edges.window[pending])]
        raise ValueError(
            f"nearly every pair is an edge in window {edges.window[pending[0]]}, so there is no "
            "link to predict; choose a shorter window"
        )

    def _code(self, source: Array, target: Array | None) -> Array:
        return source.astype(np.int64) * self.nodes + target

    def _is_edge(self, pairs: Array, window: Array) -> Array:
        pair, is_edge = find(self._pairs, pairs)
        is_edge[is_edge] = find(self._edges, pair[is_edge] * self._windows + window[is_edge])[1]
        return is_edge

    def _sides(self, edges: Items) -> list[Array]:
        """The stretch of ranks (2, edges) for the source, and the one for the target."""
        side = self._side[edges.source]
        return [self._stretches[side].T, self._stretches[1 - side].T]

    def _any(self, edges: Items) -> Array:
        return self._code(*(self._ranked[self.rng.integers(*x)] for x in self._sides(edges)))

    def _any_target(self, edges: Items) -> Array:
        return self._code(edges.source, self._any(edges) % self.nodes)

    def _from_active(self, edges: Items) -> Array:
        starts = edges.window.astype(np.int64) * self.nodes
        places = (np.searchsorted(self._active, starts + x) for x in self._sides(edges))
        source, target = (
            self._ranked[self._active[self.rng.integers(*x)] % self.nodes] for x in places
        )
        return np.where(source == target, -1, self._code(source, target))

    def _from_past(self, edges: Items) -> Array:
        counts = np.searchsorted(self._first_windows, edges.window)
        return np.where(counts > 0, self._past[self.rng.integers(np.maximum(counts, 1))], -1)
