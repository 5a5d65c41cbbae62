"""Accepting arrays and MTensors alike."""

import functools
import math
from typing import Any

import numpy as np

from tprod.algebra.mtensor import MTensor, aligned
from tprod.algebra.shapes import require_same_tubes
from tprod.arrays import (
    Array,
    as_tensor,
    cast,
    convert_like,
    detach,
    frobenius_norm,
    same_library,
    to_numpy,
    working_dtype,
)
from tprod.facewise.scaling import face_norms
from tprod.facewise.svd import singular_values, svd_kernel, thin_svd
from tprod.facewise.triplets import Truncation
from tprod.runtime.kernels import Kernel, Stacks
from tprod.runtime.schedule import is_recorded_on_host, map_faces
from tprod.runtime.threads import split
from tprod.transforms import Domain, TransformLike, domain_for
from tprod.transforms.mapping import NamingNonFinite, map_tensor


class Operand:
    """A user's array or MTensor, checked, and transformed only when its faces are needed."""

    def __init__(self, name: str, value: Any, domain: Domain) -> None:
        self.name, self.value, self.domain = name, value, domain
        self.shape: tuple[int, ...] = tuple(value.shape)
        self.is_transformed = isinstance(value, MTensor)
        self.array: Array = value.faces if self.is_transformed else value
        """An array in the operand's library and on its device."""
        self.is_tracked = domain.is_tracked(self.array)
        """Whether autograd follows its faces."""
        self.entries: Array = None if self.is_transformed else value
        """The user's array, also where it was made an MTensor to match the other operand."""
        self._faces: Array = self.array if self.is_transformed else None

    @property
    def faces(self) -> Array:
        """(faces, rows, columns), with one of each conjugate pair."""
        if self._faces is None:
            self._faces = self.domain.to_faces(self.value)
        return self._faces

    def tensor(self) -> Array:
        return self.value.to_tensor() if self.is_transformed else self.value

    @functools.cached_property
    def norm(self) -> float:
        """The Frobenius norm of the entries."""
        entries = self.tensor() if self.entries is None else self.entries
        return float(frobenius_norm(cast(detach(entries), self.domain.dtype)))

    @property
    def outside(self) -> float:
        """The norm of the part that a projected M drops. An MTensor has none."""
        return self._outside if self.domain.is_projected and self.entries is not None else 0.0

    @functools.cached_property
    def _outside(self) -> float:
        domain, faces, tensor = self.domain, detach(self.faces), detach(self.entries)
        if domain.row_gain is not None and self.norm > 0:
            shares = to_numpy(face_norms(faces)).astype(np.float64) / self.norm
            left_over = 1 - domain.pairing.multiplicity @ shares**2 / domain.row_gain
            # Below this, cancellation would eat a third of the digits.
            if left_over >= float(np.finfo(domain.dtype).eps) ** (1 / 3):
                return self.norm * math.sqrt(left_over)
        parts = split(len(tensor), len(tensor) // 8)
        dropped = (
            detach(domain.to_tensor(faces[:, rows])) - cast(tensor[rows], domain.dtype)
            for rows in parts
        )
        return math.hypot(*(float(frobenius_norm(part)) for part in dropped))

    def require_whole(self, claim: str) -> None:
        """Refuse an array of which a projected M drops more than rounding errors."""
        if self.outside and self.outside > 100 * np.finfo(self.domain.dtype).eps * self.norm:
            raise ValueError(
                f"{claim} cannot hold: the projected M drops {self.outside / self.norm:.2g} of "
                f"{self.name}'s norm; pass MTensor({self.name}, transform), the part that it keeps"
            )

    def transformed(self) -> MTensor:
        return MTensor.from_faces(self.faces, self.domain)

    def naming_non_finite(self) -> NamingNonFinite:
        """A context in which a kernel's complaint about NaN says where in the tensor that is."""
        return NamingNonFinite({self.name: self.tensor})

    def map(self, kernel: Kernel, *per_face: Array) -> Stacks:
        """Run `kernel` on the faces, and on NumPy arrays with an entry for each."""
        with self.naming_non_finite():
            if self._faces is None and not (self.is_tracked or self.domain.is_projected):
                # The faces need not all be held.
                return map_tensor(kernel, self.domain, self.value, *per_face)
            extras = (convert_like(values, self.array) for values in per_face)
            return map_faces(kernel, self.faces, *extras, real=self.domain.real_faces)

    def svd(self, rank: int) -> Truncation:
        """The leading triplets of each face."""
        return self.map(svd_kernel(rank, self.is_tracked)).cut(rank)

    def singular_values(self) -> Array:
        """(faces, min(rows, columns))."""
        if is_recorded_on_host(self.array):
            return self.map(thin_svd).values
        return self.map(singular_values)

    def untracked(self) -> "Operand":
        """For results that have no gradient."""
        array = detach(self.array)
        value = MTensor.from_faces(array, self.domain) if self.is_transformed else array
        return Operand(self.name, value, self.domain)

    def in_kind(self, faces: Array) -> Any:
        """These faces as an MTensor for whoever passed one, and otherwise as an array."""
        result = MTensor.from_faces(faces, self.domain)
        return result if self.is_transformed else result.to_tensor()


def operand(A: Any, transform: TransformLike | None, may_derive: bool = False) -> Operand:
    """With `may_derive`, "hosvd" is allowed: the caller hands M back, or returns no tensor."""
    if isinstance(A, MTensor):
        if transform is not None:
            asked = domain_for(
                transform, A.domain.tubes, A.domain.dtype, may_project=True
            ).transform
            if asked != A.transform:
                raise ValueError(
                    f"transform is {asked}, but the MTensor is under {A.transform}; "
                    "leave transform out, or pass .to_tensor()"
                )
        return Operand("A", A, A.domain)
    A = as_tensor("A", A)
    transform = "fft" if transform is None else transform
    data = A if may_derive else None
    domain = domain_for(transform, tuple(A.shape[2:]), working_dtype(A), data, may_project=True)
    return Operand("A", A, domain)


def operands(A: Any, B: Any, transform: TransformLike | None) -> tuple[Operand, Operand]:
    """Two operands in one domain. An array beside an MTensor takes on its transform."""
    if isinstance(A, MTensor) or isinstance(B, MTensor):
        transform = operand(A if isinstance(A, MTensor) else B, transform).domain.transform
        A, B = (x if isinstance(x, MTensor) else as_tensor(n, x) for n, x in (("A", A), ("B", B)))
        require_same_tubes(A.shape, B.shape)
        both = aligned(*(x if isinstance(x, MTensor) else MTensor(x, transform) for x in (A, B)))
        left, right = (Operand(n, x, both[0].domain) for n, x in zip("AB", both, strict=True))
        if not isinstance(B, MTensor):
            right.entries = B
        return left, right
    A, B = as_tensor("A", A), as_tensor("B", B)
    same_library(A, B)
    require_same_tubes(A.shape, B.shape)
    transform = "fft" if transform is None else transform
    domain = domain_for(transform, tuple(A.shape[2:]), working_dtype(A, B), may_project=True)
    return Operand("A", A, domain), Operand("B", B, domain)
