"""The Moore–Penrose inverse A⁺ of each face, and the least-squares solution A⁺B.

Faces of clearly full rank go through QR, and the others through the SVD. The factors are applied to
B one by one: a product with A⁺ itself would multiply the residual by the condition number.
"""

import numpy as np

from tprod.arrays import Array, detach, namespace, narrowed, precision
from tprod.facewise.rank import Cutoff, in_double
from tprod.facewise.routines.primitives import (
    adjoint,
    adjoint_times,
    householder_qr,
    is_below_call_overhead,
    linalg_for,
    triangular_inverse,
)
from tprod.facewise.scaling import face_norms
from tprod.facewise.svd import thin_svd
from tprod.runtime.kernels import Derivative, kernel, redo_rejected


def _pull_back(stack: Array, _: Array, result: Array, by_result: Array, cutoff: Cutoff) -> Array:
    """At constant rank (Golub and Pereyra, 1973). Repeated singular values make no difference."""
    if stack.shape[1] < stack.shape[2]:
        return _pull_back(stack.mT, _, result.mT, by_result.mT, cutoff).mT
    back, pull = adjoint(result), adjoint(by_result)
    # The inverse times itself could leave the range.
    scale = namespace(stack).max(abs(detach(result)), axis=(1, 2), keepdims=True)
    scale = scale + (scale == 0)
    outward, inward = pull * scale @ ((unit := result / scale) @ back), result @ pull
    sideways = inward - inward @ (result @ stack)
    return outward - stack * scale @ (unit @ outward) + back @ (sideways - adjoint(inward))


@kernel(bound_by="scipy", derivative=Derivative(_pull_back, on_any_device=True))
def pseudo_inverse(stack: Array, floors: Array, *, cutoff: Cutoff) -> Array:
    """A⁺, without the singular values that `cutoff` drops."""
    return least_squares(stack, floors, None, cutoff=cutoff)


@kernel(bound_by="scipy")
def least_squares(stack: Array, floors: Array, sides: Array | None, *, cutoff: Cutoff) -> Array:
    """A⁺B, where None stands for B = I."""

    def by_svd(stack: Array, floors: Array, sides: Array | None) -> Array:
        left, values, right_h, _ = thin_svd(in_double(stack))
        is_kept = cutoff.keeps(values, floors)
        scores = adjoint(left) if sides is None else adjoint_times(left, in_double(sides))
        gains = is_kept / (values + ~is_kept)
        return narrowed(adjoint(right_h) @ (gains[..., None] * scores), stack)

    if not isinstance(stack, np.ndarray) or is_below_call_overhead(stack):
        return by_svd(stack, floors, sides)
    return redo_rejected(*_by_qr(stack, floors, sides), by_svd, stack, floors, sides)


def _by_qr(stack: Array, floors: Array, sides: Array | None) -> tuple[Array, Array]:
    """Which faces clearly have full rank, and the result for those."""
    is_wide = stack.shape[1] < stack.shape[2]
    basis, upper = householder_qr(adjoint(stack) if is_wide else stack)
    undo = triangular_inverse(upper.mT).mT
    noise = max(stack.shape[1:]) * precision(stack).eps * face_norms(upper)
    accepted = 2 * np.maximum(noise, floors) * face_norms(undo) < 1
    if sides is None:
        return accepted, basis @ adjoint(undo) if is_wide else undo @ adjoint(basis)
    upper[~accepted] = np.eye(upper.shape[1])  # A singular face would stop all of them.
    solve = linalg_for(upper).solve
    if is_wide:
        return accepted, basis @ solve(adjoint(upper), sides)
    return accepted, solve(upper, adjoint_times(basis, sides))
