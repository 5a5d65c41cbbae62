"""What the windows up to some time say about a node or a pair."""

from collections.abc import Sequence

import numpy as np

from tprod.arrays import Array
from tprod.graphs.dynamic import DynamicGraph
from tprod.graphs.tubes import find, search
from tprod.runtime.threads import split

# Bounds the work on a pair of hubs.
_MOST_NEIGHBOURS = 48
_PAIRS_AT_ONCE = 2**16


def decayed(values: Array, rate: float) -> Array:
    """dₜ = rate · dₜ₋₁ + valuesₜ along the first axis: a causal M with weights rate^lag."""
    sums = values.astype(np.float32)
    for t in range(1, len(sums)):
        sums[t] += np.float32(rate) * sums[t - 1]
    return sums


class PairHistory:
    """Decayed sums of each ordered pair's `amounts`, which have an entry for each edge."""

    def __init__(self, graph: DynamicGraph, rates: Sequence[float], amounts: Array) -> None:
        self._nodes, self._windows, edges = graph.nodes, graph.windows, graph.edges
        keys = self._key(edges.window, edges.source, edges.target)
        order = np.argsort(keys)
        self._keys, self._rates = keys[order], np.array(rates, np.float32)
        self._sums = np.repeat(amounts[order, None].astype(np.float32), len(rates), axis=1)
        repeats = np.append(np.diff(self._keys // self._windows) == 0, False)
        # From each pair's first edge that has a successor, one edge further at a time.
        current = np.flatnonzero(repeats & ~np.append(False, repeats[:-1]))
        while len(current):
            self._sums[current + 1] += self._faded(current, self._keys[current + 1])
            current = current[repeats[current + 1]] + 1

    def at(self, window: Array, source: Array, target: Array) -> Array:
        """(pairs, rates), up to and including each `window`, which may be −1."""
        wanted = self._key(window.clip(min=0), source, target)
        last = search(self._keys, wanted + 1) - 1
        is_seen = (last >= 0) & (self._keys[last] // self._windows == wanted // self._windows)
        is_seen &= window >= 0
        sums = np.zeros((len(wanted), len(self._rates)), np.float32)
        sums[is_seen] = self._faded(last[is_seen], wanted[is_seen])
        return sums

    def _key(self, window: Array, source: Array, target: Array) -> Array:
        return (source.astype(np.int64) * self._nodes + target) * self._windows + window

    def _faded(self, entries: Array, until: Array) -> Array:
        lags = (until - self._keys[entries]).astype(np.float32)
        return self._sums[entries] * self._rates ** lags[:, None]


class Neighbours:
    """Who has met whom, in either direction, and since when."""

    def __init__(self, graph: DynamicGraph) -> None:
        self._nodes, self._windows, edges = graph.nodes, graph.windows, graph.edges
        ends = np.column_stack([edges.source, edges.target]).astype(np.int64)
        self._pairs, first = np.unique(ends * self._nodes + ends[:, ::-1], return_index=True)
        self._since = edges.window[first // 2]
        arrivals = self._pairs // self._nodes * self._windows + self._since
        order = np.argsort(arrivals, kind="stable")
        self._met = (self._pairs % self._nodes).astype(np.int32)[order]
        self._met_in = self._since[order]
        counts = np.bincount(arrivals, minlength=self._nodes * self._windows)
        self._ends = np.cumsum(counts, dtype=np.int32).reshape(self._nodes, self._windows)
        self._starts = np.append(0, self._ends[:-1, -1])

    def count(self, window: Array, nodes: Array) -> Array:
        return self._ends[nodes, window] - self._starts[nodes]

    def shared(self, window: Array, source: Array, target: Array, rate: float) -> Array:
        """(pairs, 3): common neighbours, as a count, weighted by their rarity, and by newness."""
        parts = split(len(window), _PAIRS_AT_ONCE)
        return np.concatenate([self._shared(window[p], source[p], target[p], rate) for p in parts])

    def _shared(self, window: Array, source: Array, target: Array, rate: float) -> Array:
        is_swapped = self.count(window, source) > self.count(window, target)
        lesser, greater = np.where(is_swapped, [target, source], [source, target]).astype(np.int64)
        counts = np.minimum(self.count(window, lesser), _MOST_NEIGHBOURS)
        owner = np.repeat(np.arange(len(window)), counts)
        entries = np.arange(len(owner)) + (self._ends[lesser, window] - np.cumsum(counts))[owner]
        places, is_known = find(self._pairs, greater[owner] * self._nodes + self._met[entries])
        is_common = is_known & (self._since[places] <= window[owner])
        owner, entries, places = owner[is_common], entries[is_common], places[is_common]
        rarity = 4 / (2 + self.count(window[owner], self._met[entries]))
        newness = rate ** (2 * window[owner] - self._since[places] - self._met_in[entries])
        return np.column_stack(
            [np.bincount(owner, x, len(window)) for x in (None, rarity, newness)]
        )
