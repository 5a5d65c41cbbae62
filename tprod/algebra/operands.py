"""Accepting arrays and MTensors alike."""

import functools
from typing import Any, NamedTuple

from tprod.algebra.mtensor import MTensor, aligned
from tprod.algebra.shapes import require_same_tubes
from tprod.arrays import (
    Array,
    as_tensor,
    convert_like,
    detach,
    export,
    is_recorded_on_host,
    is_torch,
    same_library,
    tracks_gradients,
    working_dtype,
)
from tprod.facewise.routines.primitives import Parts
from tprod.facewise.svd import (
    cut_to_rank,
    singular_values,
    thin_svd,
    truncated_svd,
    truncation_workspace,
)
from tprod.runtime.kernels import Kernel
from tprod.runtime.schedule import map_faces
from tprod.runtime.threads import Library
from tprod.transforms import Domain, TransformLike, domain_for
from tprod.transforms.mapping import NamingNonFinite, map_tensor


class Operand(NamedTuple):
    """A user's array or MTensor, checked but not yet transformed."""

    name: str
    value: Any
    domain: Domain
    was_torch: bool = False
    """Whether `value` is NumPy's view of the user's tensor, whose results must be exported."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.value.shape)

    @property
    def is_transformed(self) -> bool:
        return isinstance(self.value, MTensor)

    @property
    def array(self) -> Array:
        """An array in the operand's library and on its device."""
        return self.value.faces if self.is_transformed else self.value

    @property
    def is_tracked(self) -> bool:
        """Whether autograd follows its faces."""
        return tracks_gradients(self.array) or (self.domain.is_trainable and is_torch(self.array))

    def tensor(self) -> Array:
        return self.value.to_tensor() if self.is_transformed else self.value

    def transformed(self) -> MTensor:
        if self.is_transformed:
            return self.value
        return MTensor.from_faces(self.domain.to_faces(self.value), self.domain)

    def map(
        self,
        kernel: Kernel,
        *per_face: Array,
        workspace: float | None = None,
        bound_by: Library = "numpy",
    ) -> Parts:
        """Run `kernel` on the faces, and on NumPy arrays with an entry for each."""
        with NamingNonFinite({self.name: self.tensor}):
            if not self.is_transformed:
                return map_tensor(
                    kernel,
                    self.domain,
                    self.value,
                    *per_face,
                    workspace=workspace,
                    bound_by=bound_by,
                )
            extras = (convert_like(values, self.array) for values in per_face)
            return map_faces(
                kernel, self.array, *extras, real=self.domain.real_faces, bound_by=bound_by
            )

    def svd(self, rank: int) -> Parts:
        """`truncated_svd` of the faces."""
        if self.is_tracked:
            return cut_to_rank(self.map(thin_svd, bound_by="scipy"), rank)
        workspace = truncation_workspace(self.shape[0], self.shape[1], rank)
        kernel = functools.partial(truncated_svd, rank=rank)
        return self.map(kernel, workspace=workspace, bound_by="scipy")

    def singular_values(self) -> Array:
        """(faces, min(rows, columns))."""
        if is_recorded_on_host(self.array):
            return self.map(thin_svd, bound_by="scipy")[1]
        return self.map(singular_values, bound_by="scipy")[0]

    def untracked(self) -> "Operand":
        """For results that have no gradient."""
        if self.is_transformed:
            return self._replace(value=MTensor.from_faces(detach(self.array), self.domain))
        return self._replace(value=detach(self.value))

    def in_kind(self, result: MTensor) -> Any:
        """An MTensor for whoever passed one, and an array for whoever passed an array."""
        return result if self.is_transformed else self.export(result.to_tensor())

    def export(self, result: Array) -> Array:
        return export(result, self.was_torch)


def operand(A: Any, transform: TransformLike | None, may_derive: bool = False) -> Operand:
    """With `may_derive`, "hosvd" is allowed: the caller hands M back, or returns no tensor."""
    if isinstance(A, MTensor):
        if transform is not None:
            asked = domain_for(transform, A.domain.tubes, A.domain.dtype).transform
            if asked != A.transform:
                raise ValueError(
                    f"transform is {asked}, but the MTensor is under {A.transform}; "
                    "leave transform out, or pass .to_tensor()"
                )
        return Operand("A", A, A.domain)
    A = as_tensor("A", A)
    transform = "fft" if transform is None else transform
    data = A if may_derive else None
    domain = domain_for(transform, tuple(A.shape[2:]), working_dtype(A), data)
    view = domain.on_host(A)
    return Operand("A", A, domain) if view is None else Operand("A", view, domain, view is not A)


def operands(A: Any, B: Any, transform: TransformLike | None) -> tuple[Operand, Operand]:
    """Two operands in one domain. An array beside an MTensor takes on its transform."""
    if isinstance(A, MTensor) or isinstance(B, MTensor):
        transform = operand(A if isinstance(A, MTensor) else B, transform).domain.transform
        A, B = (x if isinstance(x, MTensor) else as_tensor(n, x) for n, x in (("A", A), ("B", B)))
        require_same_tubes(A.shape, B.shape)
        A, B = aligned(*(x if isinstance(x, MTensor) else MTensor(x, transform) for x in (A, B)))
        return Operand("A", A, A.domain), Operand("B", B, A.domain)
    A, B = as_tensor("A", A), as_tensor("B", B)
    same_library(A, B)
    require_same_tubes(A.shape, B.shape)
    transform = "fft" if transform is None else transform
    domain = domain_for(transform, tuple(A.shape[2:]), working_dtype(A, B))
    first, second = domain.on_host(A), domain.on_host(B)
    if first is None or second is None:
        return Operand("A", A, domain), Operand("B", B, domain)
    return Operand("A", first, domain, first is not A), Operand("B", second, domain, first is not A)
