"""The Haar wavelet transform."""

import functools
from dataclasses import dataclass

import numpy as np

from tprod.arrays import Array, Constant, namespace
from tprod.transforms.base import Transform


@dataclass(frozen=True)
class Haar(Transform):
    """The orthonormal Haar wavelet: the scaled mean first, then details from coarse to fine.

    Any length works. An odd block waits for the next level, and blocks of unequal size are
    weighted so that a constant tube still has only one coefficient.
    """

    def forward(self, tubes: Array) -> Array:
        xp, details = namespace(tubes), []
        for pairs, cosine, sine in _levels(tubes.shape[-1]):
            c, s = cosine.like(tubes), sine.like(tubes)
            first, second = tubes[..., 0 : 2 * pairs : 2], tubes[..., 1 : 2 * pairs : 2]
            details.append(s * first - c * second)
            tubes = xp.concat([c * first + s * second, tubes[..., 2 * pairs :]], axis=-1)
        return xp.concat([tubes, *reversed(details)], axis=-1)

    def inverse(self, coefficients: Array) -> Array:
        xp, tubes = namespace(coefficients), coefficients[..., :1]
        for pairs, cosine, sine in reversed(_levels(coefficients.shape[-1])):
            c, s, used = cosine.like(tubes), sine.like(tubes), tubes.shape[-1]
            mean, detail = tubes[..., :pairs], coefficients[..., used : used + pairs]
            both = xp.stack([c * mean + s * detail, s * mean - c * detail], axis=-1)
            tubes = xp.concat([both.reshape(*mean.shape[:-1], -1), tubes[..., pairs:]], axis=-1)
        return tubes

    def gain(self, length: int) -> float:
        return 1.0


@functools.lru_cache(maxsize=16)
def _levels(length: int) -> list[tuple[int, Constant, Constant]]:
    """For each level, from the finest: the number of pairs, and the rotation that merges each."""
    levels, sizes = [], np.ones(length)
    while pairs := len(sizes) // 2:
        first, second = sizes[0 : 2 * pairs : 2], sizes[1 : 2 * pairs : 2]
        merged = first + second
        levels.append(
            (pairs, Constant(np.sqrt(first / merged)), Constant(np.sqrt(second / merged)))
        )
        sizes = np.concatenate([merged, sizes[2 * pairs :]])
    return levels
