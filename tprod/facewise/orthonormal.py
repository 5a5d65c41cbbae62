"""Orthonormal bases for the columns of tall faces."""

from typing import NamedTuple

import numpy as np

from tprod.arrays import Array, frobenius_norm, namespace, precision, widened
from tprod.facewise.polar_svd import with_full_rank
from tprod.facewise.routines.primitives import (
    Parts,
    adjoint,
    cholesky_with_inverse,
    householder_qr,
    is_below_call_overhead,
    lower_gram,
    narrowed,
    redo_rejected,
)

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


def orthonormalise(tall: Array, roughly: bool = False) -> Array:
    """An orthonormal basis of each face's columns, completed where they are dependent.

    With `roughly`, the basis is only well conditioned, which is all that a power iteration needs.
    """
    if is_below_call_overhead(tall):
        return _stable_basis(tall)[0]
    wide = widened(tall)
    eps, wanted = (float(precision(x).eps) for x in (wide, tall))
    _, inverse, skew = cholesky_qr(wide)
    usable = skew < 0.01 / eps
    if not usable.any():
        return _stable_basis(tall)[0]
    parts = redo_rejected(usable, (wide @ inverse,), _stable_basis, wide)
    if not roughly and (usable & (skew > ORTHONORMAL_SKEW * wanted / eps)).any():
        _, inverse, skew = cholesky_qr(parts[0])
        parts = redo_rejected(skew < ORTHONORMAL_SKEW, (parts[0] @ inverse,), _stable_basis, wide)
    return narrowed(parts, tall)[0]


def _stable_basis(tall: Array) -> Parts:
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
    parts = narrowed((basis @ inverse,), tall)
    return redo_rejected(skew < ORTHONORMAL_SKEW, parts, _householder, tall)


def _householder(tall: Array) -> Parts:
    return householder_qr(tall)[:1]
