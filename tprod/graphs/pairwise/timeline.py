"""All that the default model's ⋆M products need, for any nodes and pairs at any times.

Nothing here has weights. Sums are kept under each single decay, and products under each two, so
that a `CausalBank` can mix them into its faces. A row depends on earlier events alone.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tprod.arrays import Array
from tprod.graphs.pairwise.meetings import Meetings, Partners
from tprod.graphs.tubes import Tubes
from tprod.nn.graph_filters.memory import CausalBank

# These bound the work on a hub. A row of A keeps the partners in so many of its last meetings.
_MEETINGS_IN_FILTER, _MEETINGS_IN_PATHS, _MEETINGS_IN_BRIDGES = 16, 48, 8
_WINDOWS_OF_FEATURES = 16

NODE_COUNTS, NODE_PRODUCTS, PAIR_COUNTS, PAIR_PRODUCTS = 6, 2, 6, 3


class Stream(NamedTuple):
    """Events on the model's own clock."""

    nodes: int
    time: Array
    """Rising."""
    source: Array
    target: Array
    values: Sequence[Array]
    """Further channels, with an amount for each event."""
    features: Array | None
    """(windows, nodes, count). One window stands for all."""
    window_length: float


class Moments(NamedTuple):
    """What each row may know."""

    now: Array
    """Events before this time."""
    values_before: Array
    """The values of events before this time, which is no later."""
    window: Array
    """Node features up to this window, which may be −1."""

    def take(self, which: Array | slice) -> "Moments":
        return Moments(*(column[which] for column in self))


class Timeline:
    """A graph's tubes, under decays at these `scales`. Without `filtered`, it has no products."""

    def __init__(self, stream: Stream, scales: Sequence[float], filtered: bool = True) -> None:
        self.stream, self.filtered = stream, filtered
        source, target, values = stream.source, stream.target, stream.values
        is_later = np.diff(stream.time, prepend=-np.inf) > 0
        self.times, slots = stream.time[is_later], np.cumsum(is_later, dtype=np.int32) - 1
        on_clock = self.times, scales
        self.meetings = Meetings(stream.nodes, source, target, slots, *on_clock)
        pair = self.meetings.pair_of_events

        # A first meeting is shared out among the events that make it up.
        is_first = slots == self.meetings.first_slots[pair]
        new = (is_first / np.bincount(pair, is_first)[pair]).astype(np.float32)
        ends, twice = np.append(source, target), np.tile(slots, 2)
        ones, zeros = np.ones(len(slots), bool), np.zeros(len(slots), bool)
        self.degrees = Tubes(ends, twice, _by_role([ones, new], zeros), *on_clock)
        self.first_slots = np.zeros(stream.nodes, np.int32)
        firsts = self.degrees.keys[self.degrees.is_first]
        self.first_slots[firsts // self.degrees.stride] = firsts % self.degrees.stride
        self.everything = Tubes(zeros, slots, [ones], *on_clock)
        if values:
            self.node_values = Tubes(ends, twice, _by_role(values, zeros), *on_clock)
            directions = source <= target, source >= target
            amounts = [x * is_along for is_along in directions for x in values]
            self.pair_values = Tubes(pair, slots, amounts, *on_clock)

    def node_rows(self, nodes: Array, moments: Moments) -> list[Array]:
        """Four arrays with a row for each node.

        They are its counts (channels, scales), the products of A with the first two of those,
        means of the given features (channels, scales), and the latest given features.
        """
        now = moments.now
        slots: Array = np.searchsorted(self.times, now)
        entries = self.degrees.last_before(nodes, slots)
        own = self.degrees.faded(entries, now)
        birth = self.degrees.fading(now - self.times[self.first_slots[nodes]])
        parts = [_in_and_out(own), own[:, [0, 1, 2]], (birth * (entries >= 0)[:, None])[:, None]]
        if self.stream.values:
            parts.append(self.node_values.at(nodes, now, moments.values_before))

        met = self.meetings.partners(nodes, slots, _MEETINGS_IN_FILTER * self.filtered)
        weights = self.meetings.counts(met.entry, now[met.row])
        theirs = self.degrees.faded(
            self.degrees.last_before(met.node, slots[met.row]), now[met.row]
        )
        products = _row_products(len(nodes), met.row, weights, _in_and_out(theirs))
        given = self._given(nodes, moments, met, weights)
        return [np.concatenate(parts, axis=1), CausalBank.fold(products), *given]

    def pair_rows(self, source: Array, target: Array, moments: Moments) -> list[Array]:
        """Each pair's counts (channels, scales), and its entries of products A ⋆ A."""
        now, slots, tubes = (
            moments.now,
            np.searchsorted(self.times, moments.now),
            self.meetings.tubes,
        )
        pair = self.meetings.pair_numbers(source, target)
        entries, is_turned = tubes.last_before(pair, slots), (source > target)[:, None, None]

        def from_source(sums: Array) -> Array:
            return np.where(is_turned, np.roll(sums, sums.shape[1] // 2, axis=1), sums)

        parts = [
            from_source(tubes.faded(entries, now)),
            self.meetings.newness(entries, now)[:, None],
            self.everything.at(np.zeros_like(source), now),
            self._bridges(source, target, now, slots),
        ]
        if self.stream.values:
            parts.append(from_source(self.pair_values.at(pair, now, moments.values_before)))
        return [np.concatenate(parts, axis=1), self._paths(source, target, now, slots)]

    def _paths(self, source: Array, target: Array, now: Array, slots: Array) -> Array:
        """Paths of two steps: by their events, by their newness, and by the middle's rarity."""
        meetings = self.meetings
        is_busier = meetings.listed(source, slots)[1] > meetings.listed(target, slots)[1]
        quieter, busier = np.where(is_busier, [target, source], [source, target])
        row, middle, first = meetings.partners(quieter, slots, _MEETINGS_IN_PATHS * self.filtered)
        pair = np.where(middle == busier[row], -1, meetings.pair_numbers(middle, busier[row]))
        is_path = (pair >= 0) & (meetings.first_slots[pair] < slots[row])
        row, middle, first, pair = (x[is_path] for x in (row, middle, first, pair))
        second, then = meetings.tubes.last_before(pair, slots[row]), now[row]
        events = [meetings.counts(entries, then) for entries in (first, second)]
        news = [meetings.newness(entries, then) for entries in (first, second)]
        rarity = 4 / (2 + meetings.listed(middle, slots[row])[1][:, None].astype(np.float32))
        factors = events, news, (news[0] * rarity, news[1])
        products = [_row_products(len(now), row, left, right[:, None]) for left, right in factors]
        return CausalBank.fold(np.concatenate(products, axis=1))

    def _bridges(self, source: Array, target: Array, now: Array, slots: Array) -> Array:
        """Paths of three steps: the meetings of one end's latest partners with the other's."""
        meetings, most = self.meetings, _MEETINGS_IN_BRIDGES * self.filtered
        near, far = (meetings.partners(ends, slots, most) for ends in (source, target))
        near, far = near.without(target), far.without(source)
        counts = np.bincount(far.row, minlength=len(now))
        left = np.repeat(np.arange(len(near.row)), lengths := counts[near.row])
        right = np.arange(len(left)) + (np.cumsum(counts)[near.row] - np.cumsum(lengths))[left]
        pair = meetings.pair_numbers(near.node[left], far.node[right])
        found = np.flatnonzero(pair >= 0)
        left, right, pair = (x.take(found) for x in (left, right, pair))
        row = near.row[left]
        lags = now[row] - self.times[meetings.first_slots[pair]]
        newness = meetings.tubes.fading(lags) * (meetings.first_slots[pair] < slots[row])[:, None]
        sizes = [1 + meetings.listed(x.node, slots[x.row])[1] for x in (near, far)]
        rarity = 8 / np.sqrt(sizes[0][left] * sizes[1][right], dtype=np.float32)
        weights = np.column_stack([np.ones_like(rarity), rarity])
        return _row_products(len(now), row, weights, newness[:, None])[:, 0]

    def _given(self, nodes: Array, moments: Moments, met: Partners, weights: Array) -> list[Array]:
        """Means of the partners' features and of the node's own past ones, and its latest."""
        features, count, scales = self.stream.features, len(nodes), weights.shape[1]
        if features is None:
            return [np.zeros((count, 0, scales), np.float32), np.zeros((count, 0), np.float32)]
        window = moments.window if len(features) > 1 else np.zeros(count, int)

        def in_window(window: Array, nodes: Array) -> Array:
            return features[window.clip(0, len(features) - 1), nodes] * (window >= 0)[:, None]

        means = [_row_means(count, met.row, weights, in_window(window[met.row], met.node))]
        if len(features) > 1:
            row, lags = np.nonzero(np.arange(_WINDOWS_OF_FEATURES) <= window[:, None])
            fading = self.degrees.fading(lags * self.stream.window_length)
            means.append(_row_means(count, row, fading, in_window(window[row] - lags, nodes[row])))
        return [np.concatenate(means, axis=1), in_window(window, nodes)]


def _by_role(amounts: Sequence[Array], zeros: Array) -> Sequence[Array]:
    """For tubes of the sources and then the targets: each amount as sent, and as received."""
    return [np.append(*both) for x in amounts for both in ((x, zeros), (zeros, x))]


def _in_and_out(sums: Array) -> Array:
    return sums[:, 0::2] + sums[:, 1::2]


def _row_products(count: int, row: Array, left: Array, right: Array) -> Array:
    """Over each row's entries, Σ left[b] · right[f, c], as (count, f, b, c). `row` is sorted."""
    channels, scales = right.shape[1:]
    products = np.zeros((count, channels, left.shape[1], scales), np.float32)
    if not len(row):
        return products
    starts = np.flatnonzero(np.diff(row, prepend=-1))
    lengths = np.diff(starts, append=len(row))
    # Rows of one length make a stack of matrices, with no padding.
    for length in np.unique(lengths):
        own = starts[lengths == length]
        entries = own[:, None] + np.arange(length)
        stack = left.take(entries, 0).mT @ right.take(entries, 0).reshape(len(own), length, -1)
        products[row[own]] = stack.reshape(len(own), -1, channels, scales).swapaxes(1, 2)
    return products


def _row_means(count: int, row: Array, weights: Array, values: Array) -> Array:
    """(count, features, scales): the mean of each row's values under each decay's weights."""
    padded = np.column_stack([values, np.ones(len(row), np.float32)])[..., None]
    sums = _row_products(count, row, weights, padded)[..., 0]
    return sums[:, :-1] / np.maximum(sums[:, -1:], np.finfo(np.float32).tiny)
