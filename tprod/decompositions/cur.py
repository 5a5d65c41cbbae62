"""The t-CUR decomposition: a tensor rebuilt from a few of its own slices."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tprod.algebra.entry import entry
from tprod.algebra.mtensor import MTensor
from tprod.algebra.operands import Operand, operand
from tprod.algebra.products import matmul
from tprod.algebra.ranks import cutoffs
from tprod.arrays import Array, cast, detach, frobenius_norm, precision, to_numpy
from tprod.decompositions.targets import check_rank
from tprod.facewise.rank import in_double
from tprod.facewise.routines.primitives import adjoint
from tprod.facewise.svd import thin_svd
from tprod.runtime.schedule import map_faces
from tprod.transforms import TransformLike
from tprod.transforms.product import multiply_faces


@dataclass(frozen=True, eq=False)
class CUR:
    """A ≈ C ⋆ U ⋆ R, where C = A[:, columns] and R = A[rows]. It unpacks as `C, U, R`."""

    C: Any = field(repr=False)
    U: Any = field(repr=False)
    R: Any = field(repr=False)
    rows: list[int]
    columns: list[int]
    transform: TransformLike
    relative_error: float
    """‖A − to_tensor()‖ / ‖A‖ in the Frobenius norm; 0 if A is zero."""
    _halves: tuple[Array, Array] = field(repr=False)

    def to_tensor(self) -> Array:
        """C ⋆ U ⋆ R, from orthonormal bases, which lose no digits where slices are alike."""
        return matmul(*self._halves, self.transform)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.C, self.U, self.R))


@entry("A")
@np.errstate(all="ignore")
def cur(A: Any, rank: int, transform: TransformLike | None = None) -> CUR:
    """Approximate A by `rank` of its lateral slices C and `rank` of its horizontal slices R.

    Unlike singular vectors, the slices are data that you can look at and name. U = C⁺ ⋆ A ⋆ R⁺ is
    the best for them, so the result is exact whenever they span every face.

    Args:
        A: A tensor (m, p, *tubes).
        rank: How many slices of each kind to keep.
        transform: M, which is "fft" unless A is an `MTensor`.

    Returns:
        A `CUR`, with C (m, rank, *tubes), U (rank, rank, *tubes) and R (rank, p, *tubes).

    >>> A = np.einsum("i,j,t->ijt", [1, 2, 3], [4, 5], [1, 7])
    >>> cur(A, 1).relative_error < 1e-14
    True
    """
    given = operand(A, transform, may_derive=True)
    rank, domain = check_rank(rank, given.shape), given.domain
    whole = given.transformed()
    # Twice as many triplets as slices describe the faces well enough to choose by.
    leading = Operand("A", whole, domain).untracked().svd(min(2 * rank, *given.shape[:2]))
    left, values, right_h, _ = map(to_numpy, leading)
    values = (
        values
        / (values.max() or 1)
        * np.sqrt(domain.pairing.multiplicity, dtype=values.dtype)[:, None]
    )
    rows, columns = (_best_slices(x * values[:, None], rank) for x in (left, right_h.mT))

    basis_C, undo_C = _orthonormalised(whole[:, columns])
    basis_R, undo_R = _orthonormalised(whole[rows].H)
    core = (basis_C.H @ whole) @ basis_R
    halves = (basis_C @ core).to_tensor(), basis_R.H.to_tensor()
    tensor = cast(given.tensor(), domain.dtype)
    error = frobenius_norm(detach(matmul(*halves, domain.transform) - tensor))
    error = float(error) / (float(frobenius_norm(detach(tensor))) or 1)
    slices = whole if given.is_transformed else tensor
    U = given.in_kind((undo_C @ core @ undo_R.H).faces)
    return CUR(slices[:, columns], U, slices[rows], rows, columns, domain.transform, error, halves)


def _best_slices(stack: Array, count: int) -> list[int]:
    """One after another, the row whose span takes the most energy out of all faces together."""
    chosen: list[int] = []
    noise = (16 * precision(stack).eps * frobenius_norm(stack)) ** 2
    for _ in range(count):
        sizes = np.vecdot(stack, stack).real
        taken = np.vecdot(stack, multiply_faces(stack, multiply_faces(adjoint(stack), stack))).real
        # Of rows that would take equally much, the larger is the better conditioned.
        gains = (taken / (sizes + (noise or 1) + 1e-3 * sizes.max(axis=1)[:, None])).sum(axis=0)
        gains[chosen] = -np.inf
        chosen.append(best := int(gains.argmax()))
        size = sizes[:, best, None, None]
        unit = stack[:, best, None] * (size > noise) / np.sqrt(size + (size == 0))
        stack = stack - stack @ adjoint(unit) * unit
    return chosen


def _orthonormalised(slices: MTensor) -> tuple[MTensor, MTensor]:
    """Q and T with Q = slices ⋆ T. In each face, Q is a basis of the slices' span, then zeros."""
    domain = slices.domain
    floors, cutoff = cutoffs(Operand("A", slices, domain), None)
    left, values, right_h, _ = map_faces(thin_svd, in_double(slices.faces), real=domain.real_faces)
    is_kept = cutoff.keeps(values, floors)
    undo = adjoint(right_h) * (is_kept / (values + ~is_kept))[:, None]
    return MTensor.from_faces(left * is_kept[:, None], domain), MTensor.from_faces(undo, domain)
