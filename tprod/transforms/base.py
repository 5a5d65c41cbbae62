"""What every transform provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from tprod.arrays import Array, conj


class Transform(ABC):
    """An invertible matrix M, applied along the last axis of a floating-point array.

    A subclass supplies `forward` and `inverse`. If M is complex it overrides `partners`, and if M
    is a multiple of a unitary matrix, `gain`. Transforms that compare equal must have the same M.
    """

    length: int | None = None
    """The one tube length that M fits, or None if there is an M for every length."""

    is_trainable: bool = False
    """Whether M is a torch tensor that gradients must reach."""

    condition: float = 1.0
    """How much the way there and back can magnify rounding errors, where that is known."""

    def current(self) -> "Transform":
        """The transform as it is now, if training can change it."""
        return self

    @abstractmethod
    def forward(self, tubes: Array) -> Array:
        """M times each tube."""

    @abstractmethod
    def inverse(self, coefficients: Array) -> Array:
        """M⁻¹ times each tube."""

    def face_count(self, length: int) -> int:
        """The number of M's rows, which only a projected M has fewer of than `length`."""
        return length

    def gain(self, length: int) -> float | None:
        """The ℓ in MMᴴ = ℓI, or None if M's rows are not orthogonal and equally long."""
        return None

    def partners(self, length: int) -> Array | None:
        """For each row of M, the row that is its conjugate, or None if some row has none."""
        return np.arange(length)

    def row_norms(self, length: int) -> Array:
        """The sizes of M's rows beside one another, which scale the faces' rounding errors."""
        return np.ones(length)

    def matrix(self, length: int) -> Array:
        """M itself, as a NumPy array."""
        return np.ascontiguousarray(self.forward(np.eye(length)).T)

    def conjugate(self, tubes: Array) -> Array:
        """The tubes whose coefficients are the conjugates of these tubes'."""
        partners = self.partners(tubes.shape[-1])
        if partners is not None and np.array_equal(partners, np.arange(len(partners))):
            return conj(tubes)
        return self.inverse(conj(self.forward(tubes)))

    def dense_is_faster(self, length: int, dtype: np.dtype) -> bool:
        """Whether one matrix product beats `forward`."""
        return length <= 256


def require_invertible(transform: Transform, dtype: np.dtype) -> None:
    if not transform.condition * np.finfo(dtype).eps < 0.01:
        raise ValueError(
            f"transform is singular in {dtype} (condition number {transform.condition:.1e}); "
            "M must be invertible in the precision of the data"
        )


@dataclass(frozen=True)
class Identity(Transform):
    """M = I, under which the ⋆M product multiplies the frontal slices one by one."""

    def forward(self, tubes: Array) -> Array:
        return tubes

    def inverse(self, coefficients: Array) -> Array:
        return coefficients

    def gain(self, length: int) -> float:
        return 1.0

    def dense_is_faster(self, length: int, dtype: np.dtype) -> bool:
        return False  # A product would spread one slice's NaN to the others.
