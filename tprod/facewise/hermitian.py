"""Faces that should equal their own adjoints."""

import functools

import numpy as np

from tprod.arrays import Array, Constant, detach, frobenius_norm
from tprod.facewise.routines.primitives import adjoint
from tprod.facewise.scaling import require_finite_faces


def hermitian_part(stack: Array) -> tuple[Array, Array]:
    """(A + Aᴴ) / 2, and the norm of what that leaves of each face."""
    is_numpy = isinstance(stack, np.ndarray)
    change = np.conjugate(stack.mT, order="C") if is_numpy else stack.mH.clone()
    change -= stack
    change *= 0.5
    asymmetry = frobenius_norm(detach(change), axis=(1, 2))
    require_finite_faces(asymmetry)
    change += stack
    return change, asymmetry


def mirrored(square: Array) -> Array:
    """The Hermitian faces with these upper triangles."""
    half = square * _upper_half(square.shape[1]).like(square)
    return half + adjoint(half)


@functools.lru_cache(maxsize=8)
def _upper_half(size: int) -> Constant:
    """Ones above the diagonal, and a half on it."""
    return Constant(np.tri(size).T - np.eye(size) / 2)
