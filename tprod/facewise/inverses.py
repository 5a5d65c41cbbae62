"""Inverses of a stack of faces, each with estimates of ‖A‖₂ and ‖A⁻¹‖₂ to judge it by."""

import functools

import numpy as np

from tprod.arrays import Array, Constant, detach, frobenius_norm, namespace
from tprod.facewise import derivatives
from tprod.facewise.routines.primitives import (
    Parts,
    adjoint,
    householder_qr,
    linalg_for,
    triangular_inverse,
)
from tprod.facewise.scaling import require_finite_faces
from tprod.runtime.kernels import Differentiable

_PROBES = 4


def _sizes(stack: Array) -> Array:
    return frobenius_norm(detach(stack), axis=(1, 2))


@functools.lru_cache(maxsize=32)
def _probes(size: int) -> Constant:
    return Constant(np.random.default_rng(0).standard_normal((size, _PROBES)) / _PROBES**0.5)


def _solve(stack: Array, right_sides: Array | None = None) -> Parts:
    """A⁻¹B, or A⁻¹ alone. The last estimate is NaN if A is singular or not finite."""
    xp, (count, size, _) = namespace(stack), stack.shape
    norm = _sizes(stack) / size**0.5
    try:
        if right_sides is None:
            solution = probed = linalg_for(stack).inv(stack)
        else:
            require_finite_faces(right_sides)
            # What A⁻¹ does to a few irregular columns of unit entries estimates its norm.
            probes = xp.tile(_probes(size).like(stack), (count, 1, 1))
            both = linalg_for(stack).solve(stack, xp.concat([right_sides, probes], axis=2))
            solution, probed = both[..., :-_PROBES], both[..., -_PROBES:]
    except xp.linalg.LinAlgError:
        return (stack if right_sides is None else right_sides) * xp.nan, norm, norm * xp.nan
    return solution, norm, _sizes(probed)


inverse = Differentiable(_solve, derivatives.inverse)
solve = Differentiable(_solve, derivatives.solve)


def full_rank_inverse(stack: Array) -> Parts:
    """The Moore–Penrose inverse if no face lacks rank. Here the estimates are upper bounds."""
    if stack.shape[1] < stack.shape[2]:
        transposed, *norms = full_rank_inverse(stack.mT)
        return transposed.mT, *norms
    basis, upper = householder_qr(stack)
    undo = triangular_inverse(upper.mT).mT
    return undo @ adjoint(basis), _sizes(upper), _sizes(undo)


def inverse_from_svd(left: Array, inverse_values: Array, right_h: Array) -> Parts:
    return (adjoint(left * inverse_values[:, None, :] @ right_h),)
