"""The QR factorisation of each face."""

import numpy as np

from tprod.arrays import (
    Array,
    conj,
    frobenius_norm,
    joined,
    narrowed,
    precision,
    tracks_gradients,
    widened,
)
from tprod.facewise.gram_svd import TOLERANCE
from tprod.facewise.hermitian import mirrored
from tprod.facewise.orthonormal import orthonormalise
from tprod.facewise.routines.primitives import QR, adjoint, householder_qr, triangular_inverse
from tprod.facewise.scaling import rescale
from tprod.facewise.signs import phases
from tprod.runtime.kernels import Derivative, kernel, redo_rejected

# A GPU takes Householder's QR face by face, which is quick enough for fewer faces than this.
_FEWEST_BATCHED = 4


def _pull_back(stack: Array, basis: Array, upper: Array, by_basis: Array, by_upper: Array) -> Array:
    side = upper.shape[1]
    if side < upper.shape[2]:  # The columns past the first square are only projected.
        by_basis = by_basis + stack[..., side:] @ adjoint(by_upper[..., side:])
        first = _pull_back(stack, basis, upper[..., :side], by_basis, by_upper[..., :side])
        return joined([first, basis @ by_upper[..., side:]], 2)
    lower = adjoint(upper)
    turn = mirrored(by_upper @ lower - adjoint(basis) @ by_basis)
    return (by_basis + basis @ turn) @ triangular_inverse(lower)


@kernel(bound_by="scipy", derivative=Derivative(_pull_back, results=2), is_one_call=True)
def qr(stack: Array) -> QR:
    """The thin Q and R, with a real and non-negative diagonal in R."""
    scaled = rescale(stack)
    is_batched = not isinstance(stack, np.ndarray) and len(stack) >= _FEWEST_BATCHED
    if is_batched and not tracks_gradients(stack):
        basis, upper = redo_rejected(*_by_products(scaled.stack), householder_qr, scaled.stack)
    else:
        basis, upper = householder_qr(scaled.stack)
    signs = phases(upper.diagonal(0, 1, 2))
    return QR(basis * signs[:, None, :], upper * scaled.restore(conj(signs))[:, :, None])


def _by_products(stack: Array) -> tuple[Array, QR]:
    """Which faces are accepted, by being as exact as Householder's in each column, and Q and R."""
    wide = widened(stack)
    basis = orthonormalise(wide[..., : stack.shape[1]])
    upper = (adjoint(basis) @ wide).triu()
    errors, sizes = (frobenius_norm(x, axis=(1,)) for x in (basis @ upper - wide, wide))
    accepted = (errors <= TOLERANCE * float(precision(stack).eps) * sizes).all(1)
    return accepted, QR(narrowed(basis, stack), narrowed(upper, stack))
