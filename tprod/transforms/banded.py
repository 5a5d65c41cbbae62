"""Banded lower-triangular transforms, under which no face depends on later slices."""

import functools
from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy.linalg

from tprod.arrays import Array, Constant, namespace, require_count
from tprod.transforms.base import Transform


@dataclass(frozen=True)
class Banded(Transform):
    """Face t mixes slice t with the `bandwidth - 1` before it (Malik et al., 2021).

    `weights="mean"` is their M1, the average of those slices. `weights="harmonic"` is their M2,
    which weights lag j by 1 / (j + 1). Long tubes take time and memory in proportion to their
    length, since M is not formed.
    """

    bandwidth: int = 20
    weights: Literal["mean", "harmonic"] = "mean"

    def __post_init__(self) -> None:
        require_count("bandwidth", self.bandwidth)
        if self.weights not in ("mean", "harmonic"):
            raise ValueError(f"weights is {self.weights!r}; use 'mean' or 'harmonic'")

    def forward(self, tubes: Array) -> Array:
        return _filter(self, tubes.shape[-1]).forward(tubes)

    def inverse(self, coefficients: Array) -> Array:
        return _filter(self, coefficients.shape[-1]).inverse(coefficients)

    def gain(self, length: int) -> float | None:
        return 1.0 if min(length, self.bandwidth) == 1 else None


class _BlockedFilter:
    """A causal filter in blocks, each of which needs only the last `memory` values before it."""

    def __init__(self, transform: Banded, length: int) -> None:
        band = min(transform.bandwidth, length)
        self.length, self.memory = length, max(band - 1, 1)
        self.block = block = min(length, max(2 * band, 64))
        is_mean = transform.weights == "mean"
        taps = np.zeros(block + self.memory)
        taps[:band] = 1 if is_mean else 1 / np.arange(1, band + 1)
        counts = np.minimum(np.arange(1.0, length + 1), band if is_mean else 1)

        # Tubes are rows here, so each matrix is the transpose of its block of M.
        toeplitz = np.triu(scipy.linalg.toeplitz(taps))
        within, before = toeplitz[:block, :block], toeplitz[: self.memory, self.memory :]
        undo = scipy.linalg.solve_triangular(within, np.eye(block))
        self.counts, self.within, self.before = Constant(counts), Constant(within), Constant(before)
        self.undo, self.echo = Constant(undo), Constant(-before @ undo)
        self.jumps, jump = [], self.echo.values[:, -self.memory :]
        for _ in range(((length - 1) // block).bit_length()):
            self.jumps.append(Constant(jump))
            jump = jump @ jump

    def forward(self, tubes: Array) -> Array:
        blocks = self._cut(tubes)
        filtered = _times(blocks, self.within)
        filtered = filtered + _times(_delayed(blocks[..., -self.memory :], 1), self.before)
        return self._join(filtered) / self.counts.like(tubes)

    def inverse(self, coefficients: Array) -> Array:
        alone = _times(self._cut(coefficients * self.counts.like(coefficients)), self.undo)
        # Each block's end feeds the next. Doubling the reach solves that chain in log steps.
        ends = alone[..., -self.memory :]
        for step, jump in enumerate(self.jumps):
            ends = ends + _times(_delayed(ends, 2**step), jump)
        return self._join(alone + _times(_delayed(ends, 1), self.echo))

    def _cut(self, tubes: Array) -> Array:
        xp = namespace(tubes)
        padding = xp.zeros_like(tubes[..., : -self.length % self.block])
        return xp.concat([tubes, padding], axis=-1).reshape(*tubes.shape[:-1], -1, self.block)

    def _join(self, blocks: Array) -> Array:
        return blocks.reshape(*blocks.shape[:-2], -1)[..., : self.length]


_filter = functools.lru_cache(maxsize=16)(_BlockedFilter)


def _times(blocks: Array, matrix: Constant) -> Array:
    product = blocks.reshape(-1, blocks.shape[-1]) @ matrix.like(blocks)
    return product.reshape(*blocks.shape[:-1], -1)


def _delayed(blocks: Array, steps: int) -> Array:
    xp = namespace(blocks)
    return xp.concat([xp.zeros_like(blocks[..., :steps, :]), blocks[..., :-steps, :]], axis=-2)
