"""Any invertible matrix as a transform."""

import functools
from typing import Any

import numpy as np

from tprod.arrays import (
    Array,
    Constant,
    as_array,
    cast,
    namespace,
    precision,
    require_finite,
    to_numpy,
    tracks_gradients,
    working_dtype,
)
from tprod.transforms.base import Transform, require_invertible


class Matrix(Transform):
    """The transform with the square, invertible, real or complex `matrix` as its M.

    It finds out whether M is a multiple of a unitary matrix, and whether its rows are closed under
    conjugation. Gradients reach a torch `matrix` that requires them, and each call uses the values
    that it has then.
    """

    length: int

    def __init__(self, matrix: Any) -> None:
        matrix = as_array("transform", matrix)
        if matrix.ndim != 2 or 0 in matrix.shape or not self._fits(*matrix.shape):
            raise ValueError(
                f"transform has shape {tuple(matrix.shape)}; M must be a square matrix, "
                "or for Projected have fewer rows than columns"
            )
        require_finite("transform", matrix)
        self.length = matrix.shape[1]
        self.is_trainable = tracks_gradients(matrix)
        self._parameter = matrix if getattr(matrix, "requires_grad", False) else None
        # A copy, so that results stay whole when an optimiser then changes the matrix in place.
        self._trainable: Array = matrix.clone() if self.is_trainable else None

        values = to_numpy(matrix)
        values = values.astype(np.complex128 if values.dtype.kind == "c" else np.float64, order="C")
        if not (self.is_trainable or values.imag.any()):
            values = np.ascontiguousarray(values.real)
        # Double-precision DFT matrices made by repeated multiplication are off by length × eps.
        limits = precision(matrix)
        self._rounding = 8 * float(limits.eps) * self.length ** (0.5 if limits.bits == 32 else 1)
        values, inverse = self._with_inverse(values, limits)
        self._forward, self._inverse = Constant(values.T), Constant(inverse.T)

    def _fits(self, rows: int, columns: int) -> bool:
        return rows == columns

    def _with_inverse(self, values: Array, limits: Any) -> tuple[Array, Array]:
        try:
            inverse = np.linalg.inv(values)
            # Skeel's condition number, to which the scale of each row makes no difference.
            self.condition = float((np.abs(inverse) @ np.abs(values).sum(axis=1)).max())
        except np.linalg.LinAlgError:
            self.condition = np.inf
        require_invertible(self, limits.dtype)
        return values, inverse

    def current(self) -> "Matrix":
        return self if self._parameter is None else Matrix(self._parameter)

    def forward(self, tubes: Array) -> Array:
        if self._is_trained_by(tubes):
            return _apply(tubes, self._trainable_like(tubes).mT)
        return _apply(tubes, self._forward.like(tubes))

    def inverse(self, coefficients: Array) -> Array:
        if self._is_trained_by(coefficients):
            inverse = namespace(coefficients).linalg.inv(self._trainable_like(coefficients))
            return _apply(coefficients, inverse.mT)
        return _apply(coefficients, self._inverse.like(coefficients))

    def _is_trained_by(self, tubes: Array) -> bool:
        return self.is_trainable and not isinstance(tubes, np.ndarray)

    def _trainable_like(self, tubes: Array) -> Array:
        return cast(self._trainable, working_dtype(self._forward.like(tubes))).to(tubes.device)

    def matrix(self, length: int | None = None) -> Array:
        return self._forward.values.T.copy()

    def row_norms(self, length: int) -> Array:
        return np.linalg.norm(self._forward.values / np.abs(self._forward.values).max(), axis=0)

    def gain(self, length: int) -> float | None:
        return self._gain

    def partners(self, length: int) -> Array | None:
        return self._partners

    @functools.cached_property
    def _gain(self) -> float | None:
        gram = self._forward.values.T @ self._forward.values.conj()
        gain = float(np.mean(gram.diagonal().real))
        deviation = np.abs(gram - gain * np.eye(len(gram))).max()
        return gain if deviation <= self._rounding * gain else None

    @functools.cached_property
    def _partners(self) -> Array | None:
        rows, indices = self.matrix(), np.arange(self.face_count(self.length))
        if rows.dtype.kind == "f":
            return indices
        if self.is_trainable:
            return None  # A gradient step would part the pairs.
        keys = rows @ np.cos(np.arange(self.length) ** 2.0)
        partners = np.abs(keys[:, None] - keys.conj()).argmin(axis=1)
        mismatch = np.abs(rows[partners] - rows.conj()).max(axis=1)
        paired = (mismatch <= self._rounding * np.abs(rows).max(axis=1)).all()
        return partners if paired and np.array_equal(partners[partners], indices) else None

    def dense_is_faster(self, length: int, dtype: np.dtype) -> bool:
        return not self.is_trainable and length <= 512

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Matrix)
            and self._parameter is other._parameter
            and np.array_equal(self._forward.values, other._forward.values)
        )

    def __hash__(self) -> int:
        return hash(tuple(self._forward.values[0, :8].tolist()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}(<{self.face_count(self.length)} × {self.length}>)"


def _apply(tubes: Array, transposed: Array) -> Array:
    flat = cast(tubes, working_dtype(transposed)).reshape(-1, tubes.shape[-1])
    return (flat @ transposed).reshape(*tubes.shape[:-1], transposed.shape[1])
