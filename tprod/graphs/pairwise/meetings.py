"""The adjacency tensor along continuous time: each pair's tube, and each node's latest partners."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tprod.arrays import Array
from tprod.graphs.tubes import Tubes, counter, find

_CELLS_PER_PAIR = 4
_NONE, _SEVERAL = -1, -2


class Partners(NamedTuple):
    """Some entries of rows of the adjacency tensor, row after row, the latest first."""

    row: Array
    node: Array
    entry: Array
    """The latest entry of that pair's tube."""

    def without(self, nodes: Array) -> "Partners":
        """Leave out one node from each row."""
        is_kept = self.node != nodes[self.row]
        return Partners(*(column[is_kept] for column in self))


class Meetings:
    """One tube for each two nodes that ever meet, with a channel for each direction.

    The first channel counts the events from the node with the lower number.

    Args:
        nodes: Their number.
        source, target, slots: The ends of each event, and the position of its time in `times`.
        times: The distinct times, rising.
        scales: The time scales of the decays.
    """

    def __init__(
        self,
        nodes: int,
        source: Array,
        target: Array,
        slots: Array,
        times: Array,
        scales: Sequence[float],
    ) -> None:
        self.nodes = nodes
        self.pairs, pair = np.unique(self._keys(source, target), return_inverse=True)
        self.pair_of_events = pair.astype(np.int32)
        del pair
        directions = [source <= target, source >= target]
        self.tubes = Tubes(self.pair_of_events, slots, directions, times, scales)
        self.first_slots = self.tubes.slots[self.tubes.is_first]
        self._hashed = np.full(_CELLS_PER_PAIR * len(self.pairs) + 1, _NONE, np.int32)
        cells, numbers = self.pairs % len(self._hashed), np.arange(len(self.pairs))
        self._hashed[cells] = numbers
        self._hashed[cells[self._hashed[cells] != numbers]] = _SEVERAL
        del cells, numbers
        self._list_by_node()

    def pair_numbers(self, first: Array, second: Array) -> Array:
        """The tube of each two nodes, or −1. A hash table settles most without a search."""
        keys = self._keys(first, second)
        numbers = self._hashed.take(keys % len(self._hashed))
        shared = np.flatnonzero(numbers == _SEVERAL)
        numbers[shared] = find(self.pairs, keys[shared])[0]
        return np.where(self.pairs.take(numbers) == keys, numbers, _NONE)

    def counts(self, entries: Array, now: Array) -> Array:
        """(entries, scales): the decayed events in both directions."""
        sums = self.tubes.faded(entries, now)
        return sums[:, 0] + sums[:, 1]

    def newness(self, entries: Array, now: Array) -> Array:
        """(entries, scales): the same of each pair's first meeting alone."""
        slots = self.first_slots[self.tubes.keys[entries] // self.tubes.stride]
        return self.tubes.fading(now - self.tubes.times[slots]) * (entries >= 0)[:, None]

    def listed(self, nodes: Array, slots: Array) -> tuple[Array, Array]:
        """Where each node's meetings before that time end in the list, and how many they are."""
        ends = self._count_below(nodes.astype(np.int64) * self.tubes.stride + slots)
        return ends, ends - self._starts[nodes]

    def partners(self, nodes: Array, slots: Array, most: int) -> Partners:
        """The different nodes in each node's last `most` meetings before that time."""
        ends, counts = self.listed(nodes, slots)
        counts = np.minimum(counts, most)
        row = np.repeat(np.arange(len(nodes)), counts)
        places = (ends - 1 + np.cumsum(counts) - counts)[row] - np.arange(len(row))
        partner, entry, next_slot = self._records.take(places, axis=0).T
        is_latest = next_slot >= slots[row]
        kept = np.flatnonzero(is_latest)
        return Partners(row.take(kept), partner[kept], entry[kept])

    def _keys(self, first: Array, second: Array) -> Array:
        return np.minimum(first, second).astype(np.int64) * self.nodes + np.maximum(first, second)

    def _list_by_node(self) -> None:
        """List each entry under both its ends, by time. A node is not its own partner."""
        tubes = self.tubes
        is_last = np.append(tubes.is_first[1:], True)
        next_slots = np.where(is_last, len(tubes.times), np.roll(tubes.slots, -1))
        low, high = (
            x.astype(np.int32)
            for x in np.divmod(self.pairs[tubes.keys // tubes.stride], self.nodes)
        )
        entries = _stable_order(tubes.slots)
        entries = entries[(low != high)[entries]]
        owners = np.column_stack([low[entries], high[entries]]).ravel()
        order = _stable_order(owners)
        self._records = np.empty((len(order), 3), np.int32)
        self._records[:, 0], self._records[:, 1] = owners[order ^ 1], entries[order // 2]
        self._records[:, 2] = next_slots[self._records[:, 1]]
        keys = owners[order].astype(np.int64) * tubes.stride
        keys += tubes.slots[self._records[:, 1]]
        self._count_below = counter(keys, self.nodes * tubes.stride)
        self._starts = self._count_below(np.arange(self.nodes) * tubes.stride)


def _stable_order(values: Array) -> Array:
    """A stable `argsort` of int32 values. NumPy sorts plain integers several times faster."""
    tagged = values.astype(np.int64) << 32
    tagged |= np.arange(len(values))
    tagged.sort()
    return tagged.astype(np.int32)
