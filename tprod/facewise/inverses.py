"""Inverses of square faces, each with estimates of ‖A‖₂ and ‖A⁻¹‖₂ to judge it by."""

import functools
from typing import NamedTuple

import numpy as np

from tprod.arrays import Array, Constant, namespace
from tprod.facewise.routines.primitives import adjoint, linalg_for
from tprod.facewise.scaling import face_norms, require_finite_faces
from tprod.runtime.kernels import Derivative, kernel

# What A⁻¹ does to this many irregular columns estimates its norm.
_PROBES = 4


class Solved(NamedTuple):
    solution: Array
    norm: Array
    inverse_norm: Array
    """NaN if the face is singular or not finite."""


def _pull_back_inverse(_: Array, result: Array, by_result: Array) -> Array:
    back = adjoint(result)
    return -(back @ by_result @ back)


@kernel(bound_by="scipy", derivative=Derivative(_pull_back_inverse), is_one_call=True)
def inverse(stack: Array) -> Solved:
    """A⁻¹."""
    xp = namespace(stack)
    try:
        result = linalg_for(stack).inv(stack)
    except xp.linalg.LinAlgError:
        result = stack * xp.nan
    return Solved(result, _typical_value(stack), face_norms(result))


def _pull_back_solve(
    stack: Array, _: Array, solution: Array, by_solution: Array
) -> tuple[Array, Array]:
    # Aᴴx = b is Aᵀx̄ = b̄, which needs no conjugate of A.
    by_sides = linalg_for(stack).solve(stack.mT, by_solution.conj()).conj()
    return by_sides @ -adjoint(solution), by_sides


@kernel(bound_by="scipy", derivative=Derivative(_pull_back_solve), is_one_call=True)
def solve(stack: Array, right_sides: Array) -> Solved:
    """A⁻¹B."""
    xp, (count, size, _) = namespace(stack), stack.shape
    require_finite_faces(right_sides)
    both = xp.concat([right_sides, xp.tile(_probes(size).like(stack), (count, 1, 1))], axis=2)
    try:
        both = linalg_for(stack).solve(stack, both)
    except xp.linalg.LinAlgError:
        both = both * xp.nan
    return Solved(both[..., :-_PROBES], _typical_value(stack), face_norms(both[..., -_PROBES:]))


def _typical_value(stack: Array) -> Array:
    """The root mean square of each face's singular values."""
    return face_norms(stack) / stack.shape[1] ** 0.5


@functools.lru_cache(maxsize=32)
def _probes(size: int) -> Constant:
    return Constant(np.random.default_rng(0).standard_normal((size, _PROBES)) / _PROBES**0.5)
