"""Sparse tubes along continuous time, and their sums under exponential decays."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy.linalg import lapack

from tprod.arrays import Array

_ENTRIES_AT_ONCE, _DENSE = 2**15, 4
# What has faded further counts as 0. Products of such numbers would be subnormal, and slow.
_LAST_EXPONENT = -16.0


class Tubes:
    """Σ amount · exp(−lag / scale) over each tube's entries before any time.

    That is the transform of a tube by a causal M. Each entry keeps the sums up to itself, so a
    query finds the last entry before its time and lets that fade.

    Args:
        tubes: The tube of each event, as a number from 0.
        slots: The position of each event's time among `times`.
        amounts: For each channel, what each event adds.
        times: The distinct times, rising.
        scales: The time scales of the decays.
    """

    def __init__(
        self,
        tubes: Array,
        slots: Array,
        amounts: Sequence[Array],
        times: Array,
        scales: Sequence[float],
    ) -> None:
        self.times, self.rates = times, (1 / np.array(scales)).astype(np.float32)
        self.stride = len(times) + 1
        self.keys, entries = np.unique(
            tubes.astype(np.int64) * self.stride + slots, return_inverse=True
        )
        self.slots = (self.keys % self.stride).astype(np.int32)
        self.is_first = np.diff(self.keys - self.slots, prepend=-1) != 0
        merged = np.empty((len(amounts), len(self.keys)), np.float32)
        for channel, own in zip(merged, amounts, strict=True):
            channel[:] = np.bincount(entries, own, len(channel))
        del entries
        self._accumulate(merged)
        self._count_below = counter(self.keys, int(self.keys[-1]) + 1)

    def last_before(self, tubes: Array, slots: Array) -> Array:
        """Each tube's last entry before the time at that slot, or −1. A tube may be −1 too."""
        starts = tubes.astype(np.int64) * self.stride
        entries = self._count_below(starts + slots) - 1
        return np.where(self.keys.take(entries) >= starts, entries, -1)

    def faded(self, entries: Array, now: Array) -> Array:
        """(entries, channels, scales): the sums up to these entries, as they stand `now`."""
        sums = self._sums.take(self._rows.take(entries), axis=0)
        fading = self.fading(now - self.times.take(self.slots.take(entries)))
        fading[entries < 0] = 0
        sums *= fading[:, None]
        return _without_traces(sums)

    def at(self, tubes: Array, now: Array, before: Array | None = None) -> Array:
        """(tubes, channels, scales): the sums `now`, of entries `before` that or another time."""
        slots = np.searchsorted(self.times, now if before is None else before)
        return self.faded(self.last_before(tubes, slots), now)

    def fading(self, lags: Array, dtype: type = np.float32) -> Array:
        """(lags, scales): what is left of 1."""
        exponents = np.multiply.outer(-self.rates, lags.astype(dtype))
        return (np.exp(exponents.clip(_LAST_EXPONENT, 0)) * (exponents > _LAST_EXPONENT)).T

    def _accumulate(self, amounts: Array) -> None:
        """Most pairs meet once, so tubes of one entry with equal amounts share a row of sums."""
        is_alone = self.is_first & np.append(self.is_first[1:], True)
        is_plain = is_alone & ((amounts == 0) | (amounts == 1)).all(axis=0) & (len(amounts) <= 8)
        powers = 2 ** np.arange(min(len(amounts), 8), dtype=np.int32)
        shared, others = 2 * powers[-1], np.flatnonzero(~is_plain)
        self._rows = np.zeros(len(self.keys), np.int32)
        for power, channel in zip(powers, amounts, strict=False):
            self._rows += power * (channel == 1)
        self._rows[others] = shared + np.arange(len(others))
        self._sums = np.zeros((shared + len(others), len(amounts), len(self.rates)), np.float32)
        self._sums[:shared, : len(powers)] = (np.arange(shared)[:, None] & powers > 0)[..., None]

        starts = np.flatnonzero(self.is_first[others])
        cuts = starts[np.diff(starts // _ENTRIES_AT_ONCE, prepend=-1) > 0]
        for start, stop in itertools.pairwise([*cuts, len(others)]):
            entries = others[start:stop]
            sums = self._running_sums(entries, amounts[:, entries].T.astype(float))
            self._sums[shared + start : shared + stop] = sums

    def _running_sums(self, entries: Array, amounts: Array) -> Array:
        """The inverse of a decay's M has two diagonals, so M is one banded solve."""
        gaps = np.diff(self.times[self.slots[entries]], append=0).clip(min=0)
        goes_on = ~np.append(self.is_first[entries[1:]], True)
        sums, inverse = [], np.ones((2, len(entries)), order="F")
        for fading in self.fading(gaps, np.float64).T:
            inverse[1] = -fading * goes_on
            sums.append(lapack.dtbtrs(inverse, amounts, uplo="L", diag="U")[0])
        return _without_traces(np.stack(sums, axis=2))


def _without_traces(sums: Array) -> Array:
    sums *= sums > math.exp(_LAST_EXPONENT)
    return sums


def counter(keys: Array, size: int) -> Callable[[Array], Array]:
    """A `search` among sorted keys below `size`. Where they are dense, a table is far quicker."""
    if size > _DENSE * len(keys):
        return functools.partial(search, keys)
    table = np.zeros(size + 1, np.int32)
    np.add.at(table[1:], keys, np.int32(1))
    return functools.partial(np.take, table.cumsum(out=table), mode="clip")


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
