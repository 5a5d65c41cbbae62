"""The Cholesky factor of each face."""

from typing import NamedTuple

from tprod.arrays import Array, detach, namespace
from tprod.facewise.hermitian import hermitian_part, mirrored
from tprod.facewise.routines.primitives import adjoint, linalg_for, triangular_inverse
from tprod.runtime.kernels import Derivative, kernel


class Cholesky(NamedTuple):
    lower: Array
    """L with A = LLᴴ, or NaN if a face is not positive definite."""
    diagonal: Array
    """The sizes of A's diagonal entries, to judge the asymmetry by."""
    asymmetry: Array
    """The norm of each face's part that is not Hermitian, which is left out."""


def _pull_back(_: Array, lower: Array, by_lower: Array) -> Array:
    inverse = triangular_inverse(lower)
    return adjoint(inverse) @ (mirrored(adjoint(by_lower) @ lower) / 2) @ inverse


@kernel(bound_by="scipy", derivative=Derivative(_pull_back), is_one_call=True)
def cholesky(stack: Array) -> Cholesky:
    xp, (hermitian, asymmetry) = namespace(stack), hermitian_part(stack)
    try:
        lower = linalg_for(stack).cholesky(hermitian)
    except xp.linalg.LinAlgError:
        lower = xp.full_like(stack, xp.nan)
    return Cholesky(lower, abs(detach(hermitian).diagonal(0, 1, 2)), asymmetry)
