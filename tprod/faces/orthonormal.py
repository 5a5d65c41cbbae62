"""Orthonormal bases for the columns of tall faces."""

from typing import NamedTuple

from tprod.arrays import Array, namespace, precision
from tprod.faces.primitives import (
    Parts,
    adjoint,
    cholesky_with_inverse,
    is_little,
    lower_gram,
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
    if is_little(tall):
        return _householder(tall)[0]
    _, inverse, skew = cholesky_qr(tall)
    usable = skew < 0.01 / precision(tall).eps
    if not usable.any():
        return _householder(tall)[0]
    (basis,) = redo_rejected(usable, (tall @ inverse,), _householder, tall)
    if roughly or not (usable & (skew > ORTHONORMAL_SKEW)).any():
        return basis
    _, inverse, skew = cholesky_qr(basis)
    return redo_rejected(skew < ORTHONORMAL_SKEW, (basis @ inverse,), _householder, tall)[0]


def _householder(tall: Array) -> Parts:
    return (namespace(tall).linalg.qr(tall)[0],)
