"""Damped least squares: the X that minimises ‖AX − B‖² + λ²‖X‖² in each face."""

from typing import NamedTuple

import numpy as np

from tprod.arrays import Array, fresh_copy, joined, namespace, narrowed, precision, squared_norms
from tprod.facewise.rank import in_double
from tprod.facewise.routines import lapack
from tprod.facewise.routines.primitives import (
    adjoint,
    adjoint_times,
    cholesky_with_inverse,
    faces_in_a_pack,
    householder_qr,
    linalg_for,
    lower_gram,
    suits_lapack,
    tridiagonalise,
)
from tprod.facewise.scaling import face_norms, require_finite_faces
from tprod.facewise.svd import thin_svd
from tprod.runtime.kernels import kernel, redo_rejected

# The normal equations lose (‖A‖ / λ)² × eps. They may lose this much, or the data's own eps.
_ALLOWED_ERROR = 1e-9
# From this side, halving the arithmetic pays for the further calls.
_CHOLESKY_SIDE = 128


@kernel(bound_by="scipy")
def damped_solution(stack: Array, sides: Array, *, damping: float) -> Array:
    """By the normal equations where the damping makes them safe, and otherwise by QR."""
    A, B = in_double(stack), in_double(sides)
    require_finite_faces(norms := face_norms(A))
    sizes = norms.clip(min=damping)[:, None, None]
    shares, allowed = damping / sizes, max(_ALLOWED_ERROR, float(precision(stack).eps))
    is_safe = shares**2 * allowed > float(precision(A).eps)
    dampings, limit = damping + 0 * sizes, float(precision(A).max) ** 0.25
    if not 1 / limit < damping <= sizes.max() < limit:  # Their squares would leave the range.
        A, B, dampings, sizes = A * (1 / sizes), B * (1 / sizes), shares, sizes**0
    if not is_safe.any():
        return narrowed(_by_qr(A, B, dampings), stack)
    # An unsafe face gets a harmless damping here, so that it cannot stop the others.
    solution = _by_normal_equations(A, B, namespace(A).where(is_safe, dampings, sizes) ** 2)
    if not is_safe.all():
        solution = redo_rejected(is_safe[:, 0, 0], fresh_copy(solution), _by_qr, A, B, dampings)
    return narrowed(solution, stack)


def _by_normal_equations(A: Array, B: Array, shifts: Array) -> Array:
    """(AᴴA + λ²)⁻¹AᴴB, or for wide faces Aᴴ(AAᴴ + λ²)⁻¹B, which is the same."""
    is_wide = A.shape[1] < A.shape[2]
    tall, sides = (adjoint(A), B) if is_wide else (A, adjoint_times(A, B))
    is_large = tall.shape[2] >= _CHOLESKY_SIDE and suits_lapack(tall)
    diagonal = np.arange(tall.shape[2])
    gram = lower_gram(tall) if is_large else adjoint(tall) @ tall
    gram[:, diagonal, diagonal] += shifts[:, 0]
    if is_large:
        undo = cholesky_with_inverse(gram)[1]
        solution = adjoint_times(undo, undo @ sides)
    else:
        solution = namespace(A).linalg.solve(gram, sides)
    return tall @ solution if is_wide else solution


def _by_qr(A: Array, B: Array, dampings: Array) -> Array:
    """From the QR factorisation of A, or of Aᴴ, stacked on λI."""
    is_wide = A.shape[1] < A.shape[2]
    tall = adjoint(A) if is_wide else A
    identity = namespace(A).eye(tall.shape[2], dtype=A.dtype, device=A.device)
    basis, upper = householder_qr(joined([tall, dampings * identity], 1))
    top, solve = basis[:, : tall.shape[1]], linalg_for(upper).solve
    return top @ solve(adjoint(upper), B) if is_wide else solve(upper, adjoint_times(top, B))


class Projections(NamedTuple):
    """B along A's left singular vectors, which is all that the choice of a damping needs."""

    values: Array
    """σ: (faces, min(rows, columns))."""
    energies: Array
    """‖uᴴB‖² for each."""
    unreached: Array
    """The energy of B outside their span: (faces,)."""


@kernel(bound_by="scipy", together=faces_in_a_pack)
def projections(
    stack: Array, sides: Array, *, sizes: tuple[float, float], is_stable: bool
) -> Projections:
    """Of A and B divided by their `sizes`. Unless `is_stable`, from the eigenvectors of AAᴴ."""
    xp = namespace(stack)
    A, B = in_double(stack) * (1 / sizes[0]), in_double(sides) * (1 / sizes[1])
    unreached = xp.zeros_like(B[:, 0, 0].real)
    if A.shape[1] > A.shape[2]:
        basis, A = householder_qr(A)
        within = adjoint_times(basis, B)
        B, unreached = within, squared_norms(B - basis @ within)
    if is_stable:
        left, values, _, _ = thin_svd(A)
        scores = adjoint(left) @ B
    else:
        squares, scores = _in_eigenbasis(lower_gram(adjoint(A)), B)
        values = xp.sqrt(squares.clip(min=0))
    return Projections(values, xp.vecdot(scores, scores).real, unreached)


def _in_eigenbasis(lower: Array, sides: Array) -> tuple[Array, Array]:
    """The eigenvalues of Hermitian faces, and Uᴴ `sides`. On the host, U itself is never formed."""
    if not suits_lapack(lower):
        values, vectors = namespace(lower).linalg.eigh(lower)
        return values, adjoint(vectors) @ sides
    return lapack.in_eigenbasis(tridiagonalise(lower), sides)
