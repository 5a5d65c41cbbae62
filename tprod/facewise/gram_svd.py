"""Singular triplets from the eigenvectors of the Gram matrix, checked against the face itself.

AᴴA squares the condition number, so its eigenvectors V serve only as a basis: U and σ come from
a QR factorisation of AV. A face is accepted when its triplets are exact for a matrix within
`TOLERANCE` of it, which is the sense in which LAPACK's are exact.
"""

import math
from typing import Any

import numpy as np

from tprod.arrays import Array, namespace, narrowed, precision, widened
from tprod.facewise.orthonormal import ORTHONORMAL_SKEW, cholesky_qr
from tprod.facewise.routines.primitives import (
    Reduced,
    adjoint,
    adjoint_times,
    direct_svd,
    eigenvectors,
    lower_gram,
    reduce_hermitian,
    solve_shifted,
)
from tprod.facewise.triplets import Triplets
from tprod.runtime.kernels import each_stack, redo_rejected

TOLERANCE = 24
"""In units of eps × σ₁. LAPACK's own residuals reach 50, so twice this is allowed to
triplets that have been through its SVD."""


def reduce_gram(tall: Array, wanted: int = 0) -> Reduced:
    """The eigenvalues of AᴴA, and what the `wanted` eigenvectors can then be found from."""
    return reduce_hermitian(lower_gram(tall), wanted)


def values_from_gram(reduced: Reduced) -> Array:
    """The falling singular values, of which those far below a face's largest are rough."""
    xp = namespace(reduced.values)
    return xp.sqrt(xp.clip(xp.flip(reduced.values, axis=1), min=0))


def gram_resolution(limits: "np.finfo[Any]") -> float:
    """Down to this share of the largest, `values_from_gram` are good to three digits."""
    return (1e3 * float(limits.eps)) ** 0.5


def worst_residual(tall: Array, triplets: Triplets) -> Array:
    """The largest ‖Aᴴu − σv‖ of each face."""
    xp, (left, values, right_h) = namespace(tall), triplets
    residual = adjoint(left) @ tall - values[..., None] * right_h
    return xp.sqrt(xp.max(xp.vecdot(residual, residual).real, axis=-1))


def truncated_gram_svd(
    tall: Array, rank: int, reduced: Reduced | None = None
) -> tuple[Array, Triplets]:
    """Which faces are accepted, and the leading triplets of all.

    `reduced` is `reduce_gram` of the faces, if the caller has that already.
    """
    wide, wanted = widened(tall), float(precision(tall).eps)
    reduced = reduced or reduce_gram(wide, rank)
    found = _from_right_vectors(wide, eigenvectors(reduced, rank))
    largest, smallest = found.values[:, 0], found.values[:, -1]
    eps = float(precision(wide).eps)
    # Below this, the Gram matrix's rounding errors reach a hundredth of the smallest σ².
    is_resolved = smallest > 10 * math.sqrt(eps) * largest
    # Those errors leave a residual of up to 2 eps σ₁² / σ.
    accepted = 2 * eps / wanted * largest < TOLERANCE * smallest
    if (is_resolved & ~accepted).any():
        accepted = _is_exact(wide, found, wanted)
        accepted, found = redo_rejected(
            accepted | ~is_resolved,
            (accepted, found),
            lambda A, *given: (_is_exact(A, better := _corrected(A, *given), 2 * wanted), better),
            *(wide, found, reduced),
        )
    return accepted & is_resolved, each_stack(lambda x: narrowed(x, tall), found)


def _from_right_vectors(tall: Array, right: Array) -> Triplets:
    """The values are NaN where AV's columns are too far from orthogonal."""
    xp, image = namespace(tall), tall @ right
    lower, inverse, skew = cholesky_qr(image)
    values = xp.where(skew[:, None] < ORTHONORMAL_SKEW, _falling_diagonal(lower), xp.nan)
    return Triplets(image @ inverse, values, adjoint(right))


def _is_exact(tall: Array, triplets: Triplets, eps: float) -> Array:
    return worst_residual(tall, triplets) <= TOLERANCE * eps * triplets.values[:, 0]


def _corrected(tall: Array, triplets: Triplets, reduced: Reduced) -> Triplets:
    """One step of Newton's method, at a small part of the cost of the Gram matrix's eigenvalues.

    Its residuals come from A itself, so they keep the small values that AᴴA lost.
    """
    right = adjoint(triplets.right_h)

    def outside(columns: Array) -> Array:
        return columns - right @ (triplets.right_h @ columns)

    # Twice, since the first pass cancels nearly all of AᴴU.
    residuals = outside(outside(adjoint_times(tall, triplets.left)))
    turned = right - outside(solve_shifted(reduced, residuals * triplets.values[:, None]))
    turned = namespace(tall).nan_to_num(turned @ cholesky_qr(turned).inverse)
    image = tall @ turned
    lower, inverse, skew = cholesky_qr(image)
    # What remains are turns among these vectors themselves, which a small SVD makes.
    accepted = skew < ORTHONORMAL_SKEW
    lower[~accepted] = 0
    mixing, values, right_h = _diagonalise(lower, inverse, turned)
    return Triplets(
        image @ mixing, namespace(tall).where(accepted[:, None], values, np.nan), right_h
    )


def thin_gram_svd(tall: Array, rank: int) -> tuple[Array, Triplets]:
    """The same from all eigenvectors, which copes with a far wider spectrum.

    With a complete V, A = QRVᴴ holds to rounding, so where R is not diagonal its SVD finishes
    the job.
    """
    xp = namespace(tall)
    right = eigenvectors(reduce_gram(tall, tall.shape[2]), tall.shape[2])
    image = tall @ right
    lower, inverse, skew = cholesky_qr(image)
    accepted, values = skew < ORTHONORMAL_SKEW, _falling_diagonal(lower)

    identity = xp.eye(tall.shape[-1], dtype=tall.dtype, device=tall.device)
    coupling = lower - values[..., None] * identity
    worst = xp.max(xp.vecdot(coupling, coupling).real, axis=-1)
    settled = ~accepted | (worst <= (TOLERANCE * float(precision(tall).eps) * values[:, 0]) ** 2)
    mixing, values, right_h = redo_rejected(
        settled, Triplets(inverse, values, adjoint(right)), _diagonalise, lower, inverse, right
    )
    return accepted, Triplets(image @ mixing[..., :rank], values[:, :rank], right_h[:, :rank])


def _diagonalise(lower: Array, inverse: Array, right: Array) -> Triplets:
    """The triplets, but with R⁻¹U in place of U."""
    left, values, right_h = direct_svd(adjoint(lower))
    return Triplets(inverse @ left, values, right_h @ adjoint(right))


def _falling_diagonal(lower: Array) -> Array:
    """Sorting moves only values that are equal to rounding, or the face is rejected."""
    xp = namespace(lower)
    return -xp.sort(-xp.linalg.diagonal(lower).real, axis=-1)
