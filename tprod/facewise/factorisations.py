"""QR, eigh and Cholesky factors of a stack of faces."""

import numpy as np

from tprod.arrays import (
    Array,
    conj,
    detach,
    frobenius_norm,
    namespace,
    precision,
    tracks_gradients,
    widened,
)
from tprod.facewise import derivatives
from tprod.facewise.gram_svd import TOLERANCE
from tprod.facewise.orthonormal import orthonormalise
from tprod.facewise.routines import lapack
from tprod.facewise.routines.primitives import (
    SMALL_SIDE,
    Parts,
    adjoint,
    hermitian_eigenpairs,
    householder_qr,
    linalg_for,
    narrowed,
    redo_rejected,
)
from tprod.facewise.scaling import require_finite_faces, rescale
from tprod.facewise.signs import conventional_phases, phases
from tprod.runtime.kernels import Differentiable

_FEWEST_BATCHED = 4


def _qr(stack: Array) -> Parts:
    """The thin Q and R, with a real and non-negative diagonal in R."""
    scaled = rescale(stack)
    is_batched = not isinstance(stack, np.ndarray) and len(stack) >= _FEWEST_BATCHED
    if is_batched and not tracks_gradients(stack):
        basis, upper = redo_rejected(*_qr_by_products(scaled.stack), householder_qr, scaled.stack)
    else:
        basis, upper = householder_qr(scaled.stack)
    signs = phases(upper.diagonal(0, 1, 2))
    return basis * signs[:, None, :], upper * scaled.restore(conj(signs))[:, :, None]


def _qr_by_products(stack: Array) -> tuple[Array, Parts]:
    """A GPU takes Householder's face by face. This is accepted where each column is as exact."""
    wide = widened(stack)
    basis = orthonormalise(wide[..., : stack.shape[1]])
    upper = (adjoint(basis) @ wide).triu()
    errors, sizes = (frobenius_norm(x, axis=(1,)) for x in (basis @ upper - wide, wide))
    accepted = (errors <= TOLERANCE * float(precision(stack).eps) * sizes).all(1)
    return accepted, narrowed((basis, upper), stack)


def _hermitian_part(stack: Array) -> tuple[Array, Array]:
    """That, and the norm of the rest."""
    is_numpy = isinstance(stack, np.ndarray)
    change = np.conjugate(stack.mT, order="C") if is_numpy else stack.mH.clone()
    change -= stack
    change *= 0.5
    asymmetry = frobenius_norm(detach(change), axis=(1, 2))
    require_finite_faces(asymmetry)
    change += stack
    return change, asymmetry


def require_hermitian(values: Array, asymmetry: Array) -> None:
    """Judge what `eigh` gave for all faces."""
    size = values.shape[1]
    if asymmetry.max() > (size * precision(values).eps) ** 0.5 * abs(detach(values)).max():
        raise ValueError(
            "A is not Hermitian: it differs from tprod.transpose(A) under this transform; "
            "pass the mean of the two, or use svd"
        )


def _eigh(stack: Array) -> Parts:
    """Rising eigenvalues and eigenvectors of the Hermitian part, and the norm of the other part."""
    xp, (hermitian, asymmetry) = namespace(stack), _hermitian_part(stack)
    if xp is np and precision(stack).bits == 32 and SMALL_SIDE < stack.shape[1] <= 600:
        # NumPy's is in double precision. On larger faces that costs less than a second BLAS.
        values, vectors = (x[..., ::-1].copy("K") for x in lapack.eigenpairs(hermitian.copy()))
    else:
        wide = hermitian if xp is np or stack.is_cpu else widened(hermitian)
        values, vectors = narrowed(hermitian_eigenpairs(wide), stack)
    if xp.isnan(values).any():
        values, vectors = xp.linalg.eigh(hermitian)
    return values, vectors * conventional_phases(vectors), asymmetry


def _cholesky(stack: Array) -> Parts:
    """L, which is NaN where there is none; A's diagonal in size; and the norm of the skew part."""
    xp, (hermitian, asymmetry) = namespace(stack), _hermitian_part(stack)
    diagonal = abs(detach(hermitian).diagonal(0, 1, 2))
    try:
        return linalg_for(stack).cholesky(hermitian), diagonal, asymmetry
    except xp.linalg.LinAlgError:
        return xp.full_like(stack, xp.nan), diagonal, asymmetry


qr = Differentiable(_qr, derivatives.qr, results=2)
eigh = Differentiable(_eigh, derivatives.eigh, results=2, on_any_device=True)
cholesky = Differentiable(_cholesky, derivatives.cholesky)
