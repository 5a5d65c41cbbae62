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
    direct_svd,
    eigenvectors,
    hermitian_eigenpairs,
    leading_eigenvectors,
    lower_gram,
    reduce_hermitian,
)
from tprod.facewise.triplets import Triplets
from tprod.runtime.kernels import each_stack, redo_rejected

TOLERANCE = 24
"""In units of eps × σ₁. LAPACK's own residuals reach 50."""


def reduce_gram(tall: Array) -> Reduced:
    """The eigenvalues of AᴴA, and what its eigenvectors can then be found from."""
    return reduce_hermitian(lower_gram(tall))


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
    if isinstance(tall, np.ndarray):
        right = (
            eigenvectors(reduced, rank) if reduced else leading_eigenvectors(lower_gram(tall), rank)
        )
        return _judged(tall, right, wanted)
    # A device has found all the eigenvectors anyway, and those make a correction cheap.
    every = (reduced or hermitian_eigenpairs(lower_gram(wide)))[1].flip(2)
    first = _judged(wide, every[..., :rank], wanted)
    accepted, triplets = redo_rejected(
        first[0], first, lambda A, V: _judged(A, _corrected(A, V, rank), wanted), wide, every
    )
    return accepted, each_stack(lambda x: narrowed(x, tall), triplets)


def _judged(tall: Array, right: Array, wanted: float) -> tuple[Array, Triplets]:
    """Whether the triplets from these right vectors have the precision `wanted`, and those."""
    image = tall @ right
    lower, inverse, skew = cholesky_qr(image)
    triplets = Triplets(image @ inverse, _falling_diagonal(lower), adjoint(right))

    largest, smallest = triplets.values[:, 0], triplets.values[:, -1]
    eps = float(precision(tall).eps)
    # Below this, the Gram matrix's rounding errors reach a hundredth of the smallest σ².
    accepted = (skew < ORTHONORMAL_SKEW) & (smallest > 10 * math.sqrt(eps) * largest)
    if not (2 * eps / wanted * largest < TOLERANCE * smallest).all():
        accepted &= worst_residual(tall, triplets) <= TOLERANCE * wanted * largest
    return accepted, triplets


def _corrected(tall: Array, every: Array, rank: int) -> Array:
    """The leading vectors after all the small rotations that one-sided Jacobi would make.

    The columns of AV are nearly orthogonal, so their products, unlike AᴴA, keep the small values.
    """
    image = tall @ every
    energies = namespace(image).vecdot(image, image, axis=1).real
    angles = adjoint(image) @ image[..., :rank] / (energies[:, None, :rank] - energies[..., None])
    turned = every[..., :rank] + every @ angles.where(angles.abs() < 0.01, 0)
    return turned @ cholesky_qr(turned).inverse


def thin_gram_svd(tall: Array, rank: int) -> tuple[Array, Triplets]:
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
