"""Projected products: an M with fewer orthonormal rows than the tubes have entries."""

import functools
from typing import Any

import numpy as np

from tprod.arrays import Array, conj
from tprod.transforms.base import Transform
from tprod.transforms.codecs import Dense, DensePairs, Staged
from tprod.transforms.explicit import Matrix


class Projected(Matrix):
    """The transform whose M is `matrix` (faces, entries), with orthonormal rows.

    Only that many faces are computed, and the way back gives the part of each tube in the span of
    the rows. The rows may also have another length that is the same for all, as the DFT's have.

    >>> M = Projected([[0.6, 0.8]])
    >>> M.inverse(M.forward(np.array([5.0, 0.0]))).round(12)
    array([1.8, 2.4])

    Reference: Keegan and Newman, "Projected tensor-tensor products for efficient computation of
    optimal multiway data representations", 2024.
    """

    def _fits(self, rows: int, columns: int) -> bool:
        return rows < columns

    def _with_inverse(self, values: Array, limits: Any) -> tuple[Array, Array]:
        if self._parameter is not None:
            raise ValueError(
                "transform requires gradients, but a step would leave the rows of a projected M "
                "no longer orthonormal; detach it"
            )
        gram = values @ values.conj().T
        gain = float(gram.diagonal().real.mean())
        skew = gram / (gain or 1) - np.eye(len(values))
        if np.abs(skew).max() > self._rounding:
            raise ValueError(
                f"transform has shape {values.shape}, and its rows are not orthonormal; M must be "
                "a square matrix, or have orthonormal rows, as numpy.linalg.qr(M.T).Q.T has"
            )
        if limits.bits == 32:  # Errors are added up as if the rows were exactly orthonormal.
            values = values - skew @ values / 2
        return values, values.conj().T / gain

    def face_count(self, length: int) -> int:
        return self._forward.values.shape[1]

    def conjugate(self, tubes: Array) -> Array:
        return self.inverse(conj(self.forward(tubes)))

    def dense_is_faster(self, length: int, dtype: np.dtype) -> bool:
        return length <= max(self.length, 256)


def dense_projection(staged: Staged, transforms: tuple[Transform, ...]) -> Dense | DensePairs:
    """As `densify`, but with no square matrix of the tubes' length."""
    matrices = [one.matrix(length) for one, length in zip(transforms, staged.lengths, strict=True)]
    rows = functools.reduce(np.kron, matrices)[staged.pairing.stored]
    paired = staged.pairing.multiplicity == 2
    if staged.dtype.kind == "f":
        rows = np.where(paired[:, None], rows, rows.real) if paired.any() else rows.real
    units = np.eye(staged.count, dtype=np.promote_types(staged.face_dtype, np.float64))
    if not paired.any():
        return Dense(rows, staged.decode(units), staged.dtype)
    return DensePairs(rows, staged.decode(units), staged.decode(1j * units * paired), staged.dtype)
