"""Orthonormal bases for the columns of tall faces."""

from typing import NamedTuple

import numpy as np

from tprod.arrays import Array, frobenius_norm, namespace, narrowed, precision, widened
from tprod.facewise.routines.polar_svd import with_full_rank
from tprod.facewise.routines.primitives import (
    adjoint,
    cholesky_with_inverse,
    householder_qr,
    is_below_call_overhead,
    lower_gram,
)
from tprod.runtime.kernels import redo_rejected

ORTHONORMAL_SKEW = 16.0
"""Up to this skew, one pass of Cholesky QR is as orthonormal as Householder's."""


class CholeskyQR(NamedTuple):
    """Y = QR, where R = lowerᴴ and Q = Y @ inverse."""

    lower: Array
    inverse: Array
    skew: Array
    """0 if Y's columns are orthogonal, NaN on breakdown. Q is orthonormal to about skew × eps."""


def cholesky_qr(tall: Array) -> CholeskyQR:
    xp = namespace(tall)
    gram = lower_gram(tall)
    lower, inverse = cholesky_with_inverse(gram)
    # The trace of the inverse Gram matrix of unit columns, which is least when they are orthogonal.
    trace = xp.vecdot(xp.linalg.diagonal(gram), xp.vecdot(inverse, inverse, axis=-2))
    return CholeskyQR(lower, adjoint(inverse), trace.real - tall.shape[-1])


def is_usable(found: CholeskyQR) -> Array:
    """Which faces' Q is within a hundredth of orthonormal, so that a second pass makes it exact."""
    return found.skew < 0.01 / float(precision(found.skew).eps)


def orthonormalise(tall: Array, roughly: bool = False) -> Array:
    """An orthonormal basis of each face's columns, completed where they are dependent.

    With `roughly`, the basis is only well conditioned, which is all that a power iteration needs.
    """
    if is_below_call_overhead(tall):
        return _stable_basis(tall)
    wide = widened(tall)
    first = cholesky_qr(wide)
    usable = is_usable(first)
    if not usable.any():
        return _stable_basis(tall)
    basis = redo_rejected(usable, wide @ first.inverse, _stable_basis, wide)
    allowed = ORTHONORMAL_SKEW * float(precision(tall).eps) / float(precision(wide).eps)
    if not roughly and (usable & (first.skew > allowed)).any():
        second = cholesky_qr(basis)
        accepted = second.skew < ORTHONORMAL_SKEW
        basis = redo_rejected(accepted, basis @ second.inverse, _stable_basis, wide)
    return narrowed(basis, tall)


def _stable_basis(tall: Array) -> Array:
    if isinstance(tall, np.ndarray):
        return _householder(tall)
    # A GPU would take Householder's QR face by face. Each pass of Cholesky QR with a shifted Gram
    # matrix divides the condition number by about a million (Fukaya et al., 2020).
    xp, basis = namespace(tall), widened(tall)
    identity = xp.eye(tall.shape[2], dtype=basis.dtype, device=tall.device)
    shift = 10 * tall.shape[2] * float(precision(basis).eps) * identity
    for number in range(3):
        sizes = frobenius_norm(basis, axis=(1,))[:, None]
        basis = basis / xp.where(sizes > 0, sizes, 1)
        basis = with_full_rank(basis) if number == 0 else basis
        basis = basis @ adjoint(cholesky_with_inverse(lower_gram(basis) + shift)[1])
    _, inverse, skew = cholesky_qr(basis)
    return redo_rejected(
        skew < ORTHONORMAL_SKEW, narrowed(basis @ inverse, tall), _householder, tall
    )


def _householder(tall: Array) -> Array:
    return householder_qr(tall).basis
