"""Pairs of nodes to score: edges, and pairs without an edge to tell them from."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

import numpy as np

from tprod.arrays import Array
from tprod.graphs.dynamic import DynamicGraph

Kind = Literal["uniform", "active", "past"]
"""Any ordered pair; two nodes that have edges in that window; or an edge of an earlier window."""

_TRIES = 20


class Items(NamedTuple):
    """Pairs in windows, or single nodes if there is no `target`."""

    window: Array
    source: Array
    target: Array | None
    label: Array

    def take(self, which: Array) -> "Items":
        return Items(*(None if column is None else column[which] for column in self))


def edges_as_items(graph: DynamicGraph, windows: range) -> Items:
    edges = graph.edges_in(windows)
    return Items(edges.window, edges.source, edges.target, edges.label)


def at_most(items: Items, count: int, rng: np.random.Generator) -> Items:
    """A random sample, in order, if there are more."""
    total = len(items.window)
    return items if total <= count else items.take(np.sort(rng.choice(total, count, replace=False)))


def search(keys: Array, wanted: Array) -> Array:
    """`np.searchsorted`. Beyond the cache, it is several times faster on sorted queries."""
    if len(keys) < 2**19:
        return np.searchsorted(keys, wanted)
    order, places = np.argsort(wanted), np.empty(len(wanted), np.intp)
    places[order] = np.searchsorted(keys, wanted[order])
    return places


def find(keys: Array, wanted: Array) -> tuple[Array, Array]:
    """Where each of `wanted` is among the sorted `keys`, and whether it is there at all."""
    places = search(keys, wanted).clip(max=len(keys) - 1)
    return places, keys[places] == wanted


class NegativeSampler:
    """Draws pairs with replacement, and rejects only those that are edges in their own window."""

    def __init__(self, graph: DynamicGraph, rng: np.random.Generator) -> None:
        self.rng, self.nodes, edges = rng, graph.nodes, graph.edges
        window = edges.window.astype(np.int64)
        pairs = edges.source.astype(np.int64) * self.nodes + edges.target
        self._keys = window * self.nodes**2 + pairs
        is_active = np.zeros((graph.windows, self.nodes), bool)
        is_active[window, edges.source] = is_active[window, edges.target] = True
        self._active, self._active_counts = is_active.nonzero()[1], is_active.sum(axis=1)
        first = np.sort(np.unique(pairs, return_index=True)[1])
        self._past = pairs[first]
        self._past_counts = np.searchsorted(window[first], np.arange(graph.windows))

    def beside(self, edges: Items, counts: Mapping[Kind, int]) -> Items:
        """Each edge with label 1, followed by so many pairs of each kind with label 0."""
        pairs = [(edges.source.astype(np.int64) * self.nodes + edges.target)[:, None]]
        for kind, count in counts.items():
            drawn = self.draw(np.repeat(edges.window.astype(np.int64), count), kind)
            pairs.append(drawn.reshape(len(edges.window), count))
        source, target = (
            x.astype(np.int32).ravel() for x in np.divmod(np.hstack(pairs), self.nodes)
        )
        group = 1 + sum(counts.values())
        label = np.tile(np.arange(group) == 0, len(edges.window)).astype(np.int8)
        return Items(np.repeat(edges.window, group), source, target, label)

    def draw(self, windows: Array, kind: Kind) -> Array:
        """source × nodes + target for each window. A kind that runs out yields to the next."""
        proposals: list[Callable[[Array], Array]] = [self._from_past, self._from_active, self._any]
        pairs, pending = np.empty_like(windows), np.arange(len(windows))
        for propose in proposals[("past", "active", "uniform").index(kind) :]:
            for _ in range(_TRIES * (100 if propose is proposals[-1] else 1)):
                if not len(pending):
                    return pairs
                found = pairs[pending] = propose(windows[pending])
                is_edge = find(self._keys, windows[pending] * self.nodes**2 + found)[1]
                pending = pending[is_edge | (found < 0)]
        raise ValueError(
            f"nearly every pair is an edge in window {windows[pending[0]]}, so there is no link "
            "to predict; choose a shorter window"
        )

    def _any(self, windows: Array) -> Array:
        return self.rng.integers(self.nodes**2, size=len(windows))

    def _from_active(self, windows: Array) -> Array:
        starts = np.cumsum(self._active_counts) - self._active_counts
        places = self.rng.integers(self._active_counts[windows], size=(2, len(windows)))
        source, target = self._active[starts[windows] + places]
        return np.where(source == target, -1, source * self.nodes + target)

    def _from_past(self, windows: Array) -> Array:
        counts = self._past_counts[windows]
        return np.where(counts > 0, self._past[self.rng.integers(np.maximum(counts, 1))], -1)
