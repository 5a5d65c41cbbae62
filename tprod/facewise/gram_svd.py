"""Singular triplets from the eigenvectors of the Gram matrix, checked against the face itself.

AᴴA squares the condition number, so its eigenvectors V serve only as a basis: U and σ come from
a QR factorisation of AV. A face is accepted when its triplets are exact for a matrix within
`TOLERANCE` of it, which is the sense in which LAPACK's are exact.
"""

import math

import numpy as np

from tprod.arrays import Array, namespace, precision, widened
from tprod.facewise.orthonormal import ORTHONORMAL_SKEW, cholesky_qr
from tprod.facewise.routines.primitives import (
    Parts,
    adjoint,
    direct_svd,
    eigenvectors,
    leading_eigenvectors,
    lower_gram,
    narrowed,
    redo_rejected,
    reduce_hermitian,
)

TOLERANCE = 24
"""In units of eps × σ₁. LAPACK's own residuals reach 50."""


def worst_residual(tall: Array, left: Array, values: Array, right_h: Array) -> Array:
    """The largest ‖Aᴴu − σv‖ of each face."""
    xp = namespace(tall)
    residual = adjoint(left) @ tall - values[..., None] * right_h
    return xp.sqrt(xp.max(xp.vecdot(residual, residual).real, axis=-1))


def truncated_gram_svd(tall: Array, rank: int, reduced: Parts | None = None) -> tuple[Array, Parts]:
    """Which faces are accepted, and the leading U, σ and Vᴴ of all.

    `reduced` is `reduce_hermitian` of the Gram matrices, if the caller has that already.
    """
    wide, wanted = widened(tall), float(precision(tall).eps)
    if isinstance(tall, np.ndarray):
        right = (
            eigenvectors(reduced, rank) if reduced else leading_eigenvectors(lower_gram(tall), rank)
        )
        accepted, *triplets = _judged(tall, right, wanted)
        return accepted, tuple(triplets)
    # A device has found all the eigenvectors anyway, and those make a correction cheap.
    every = (reduced or reduce_hermitian(lower_gram(wide)))[1].flip(2)
    first = _judged(wide, every[..., :rank], wanted)
    accepted, *triplets = redo_rejected(
        first[0], first, lambda A, V: _judged(A, _corrected(A, V, rank), wanted), wide, every
    )
    return accepted, narrowed(tuple(triplets), tall)


def _judged(tall: Array, right: Array, wanted: float) -> Parts:
    """Whether the triplets from these right vectors have the precision `wanted`, and those."""
    image = tall @ right
    lower, inverse, skew = cholesky_qr(image)
    left, values, right_h = image @ inverse, _falling_diagonal(lower), adjoint(right)

    largest, smallest, eps = values[:, 0], values[:, -1], float(precision(tall).eps)
    # Below this, the Gram matrix's rounding errors reach a hundredth of the smallest σ².
    accepted = (skew < ORTHONORMAL_SKEW) & (smallest > 10 * math.sqrt(eps) * largest)
    if not (2 * eps / wanted * largest < TOLERANCE * smallest).all():
        accepted &= worst_residual(tall, left, values, right_h) <= TOLERANCE * wanted * largest
    return accepted, left, values, right_h


def _corrected(tall: Array, every: Array, rank: int) -> Array:
    """The leading vectors after all the small rotations that one-sided Jacobi would make.

    The columns of AV are nearly orthogonal, so their products, unlike AᴴA, keep the small values.
    """
    image = tall @ every
    energies = namespace(image).vecdot(image, image, axis=1).real
    angles = adjoint(image) @ image[..., :rank] / (energies[:, None, :rank] - energies[..., None])
    turned = every[..., :rank] + every @ angles.where(angles.abs() < 0.01, 0)
    return turned @ cholesky_qr(turned).inverse


def thin_gram_svd(tall: Array, rank: int) -> tuple[Array, Parts]:
    """The same from all eigenvectors, which copes with a far wider spectrum.

    With a complete V, A = QRVᴴ holds to rounding, so where R is not diagonal its SVD finishes
    the job.
    """
    xp = namespace(tall)
    right = leading_eigenvectors(lower_gram(tall), tall.shape[-1])
    image = tall @ right
    lower, inverse, skew = cholesky_qr(image)
    accepted, values = skew < ORTHONORMAL_SKEW, _falling_diagonal(lower)

    identity = xp.eye(tall.shape[-1], dtype=tall.dtype, device=tall.device)
    coupling = lower - values[..., None] * identity
    worst = xp.max(xp.vecdot(coupling, coupling).real, axis=-1)
    settled = ~accepted | (worst <= (TOLERANCE * float(precision(tall).eps) * values[:, 0]) ** 2)
    mixing, values, right_h = redo_rejected(
        settled, (inverse, values, adjoint(right)), _diagonalise, lower, inverse, right
    )
    return accepted, (image @ mixing[..., :rank], values[:, :rank], right_h[:, :rank])


def _diagonalise(lower: Array, inverse: Array, right: Array) -> Parts:
    left, values, right_h = direct_svd(adjoint(lower))
    return inverse @ left, values, right_h @ adjoint(right)


def _falling_diagonal(lower: Array) -> Array:
    """Sorting moves only values that are equal to rounding, or the face is rejected."""
    xp = namespace(lower)
    return -xp.sort(-xp.linalg.diagonal(lower).real, axis=-1)
