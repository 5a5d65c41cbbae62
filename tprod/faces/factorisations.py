"""QR, eigh and inverses of a stack of faces."""

import functools

import numpy as np
import scipy.linalg

from tprod.arrays import (
    Array,
    Constant,
    conj,
    detach,
    frobenius_norm,
    namespace,
    precision,
    tracks_gradients,
    widened,
)
from tprod.faces.primitives import Parts, adjoint, hermitian_eigenpairs, narrowed
from tprod.faces.scaling import require_finite_faces, rescale
from tprod.faces.schedule import map_faces
from tprod.faces.signs import conventional_phases, phases

_PROBES = 4


def qr(stack: Array) -> Parts:
    """The thin Q and R, with a real and non-negative diagonal in R."""
    xp = namespace(stack)
    scaled = rescale(stack)
    basis, upper = xp.linalg.qr(scaled.stack)
    signs = phases(xp.linalg.diagonal(upper))
    return basis * signs[:, None, :], upper * scaled.restore(conj(signs))[:, :, None]


def eigh(stack: Array) -> Parts:
    """Rising eigenvalues and eigenvectors of the Hermitian part, and the norm of the other part."""
    require_finite_faces(stack)
    hermitian = stack / 2 + adjoint(stack) / 2
    if tracks_gradients(stack):
        from tprod.faces.gradients import Eigh

        values, vectors = Eigh.apply(hermitian, functools.partial(map_faces, _eigh))
    else:
        values, vectors = _eigh(hermitian)
    asymmetry = frobenius_norm(detach(stack - hermitian), axis=(1, 2))
    return values, vectors * conventional_phases(vectors), asymmetry


def require_hermitian(values: Array, asymmetry: Array) -> None:
    """Judge what `eigh` gave for all faces."""
    size = values.shape[1]
    if asymmetry.max() > (size * precision(values).eps) ** 0.5 * abs(detach(values)).max():
        raise ValueError(
            "A is not Hermitian: it differs from tprod.transpose(A) under this transform; "
            "pass the mean of the two, or use svd"
        )


def _eigh(stack: Array) -> Parts:
    if isinstance(stack, np.ndarray):
        return tuple(np.linalg.eigh(stack))
    values, vectors = narrowed(hermitian_eigenpairs(widened(stack)), stack)
    return tuple(namespace(stack).linalg.eigh(stack)) if values.isnan().any() else (values, vectors)


def cholesky(stack: Array) -> Parts:
    """L, which is NaN where there is none; the diagonal; and the norm of the part that is skew."""
    xp = namespace(stack)
    require_finite_faces(stack)
    hermitian = stack / 2 + adjoint(stack) / 2
    try:
        lower = xp.linalg.cholesky(hermitian)
    except xp.linalg.LinAlgError:
        lower = xp.full_like(stack, xp.nan)
    asymmetry = frobenius_norm(detach(stack - hermitian), axis=(1, 2))
    return lower, xp.linalg.diagonal(hermitian).real, asymmetry


def exponential(stack: Array) -> Parts:
    require_finite_faces(stack)
    faces = scipy.linalg.expm(stack) if isinstance(stack, np.ndarray) else stack.matrix_exp()
    require_finite_faces(faces)
    return (faces,)


@functools.lru_cache(maxsize=32)
def _probes(size: int) -> Constant:
    return Constant(np.random.default_rng(0).standard_normal((size, _PROBES)) / _PROBES**0.5)


def solve(stack: Array, right_sides: Array | None = None) -> Parts:
    """A⁻¹B, or A⁻¹ alone, and estimates of ‖A‖₂ and ‖A⁻¹‖₂. The last is infinite if singular."""
    xp = namespace(stack)
    require_finite_faces(stack)
    count, size, _ = stack.shape
    norm = frobenius_norm(detach(stack), axis=(1, 2)) / size**0.5
    try:
        if right_sides is None:
            solution = probed = xp.linalg.inv(stack)
        else:
            require_finite_faces(right_sides)
            # What A⁻¹ does to a few irregular columns of unit entries estimates its norm.
            probes = _probes(size).like(stack)
            probes = xp.broadcast_to(probes, (count, *probes.shape))
            both = xp.linalg.solve(stack, xp.concat([right_sides, probes], axis=2))
            solution, probed = both[..., :-_PROBES], both[..., -_PROBES:]
    except xp.linalg.LinAlgError:
        unsolved = stack if right_sides is None else right_sides
        return unsolved, norm, xp.full_like(norm, np.inf)
    return solution, norm, frobenius_norm(detach(probed), axis=(1, 2))


def pseudo_inverse(
    stack: Array, left: Array, values: Array, right_h: Array, cutoff: Array
) -> Array:
    """The Moore–Penrose inverses from the faces' SVD, dropping σ ≤ `cutoff`."""
    xp = namespace(stack)
    if tracks_gradients(stack):
        # The inverse has a derivative at repeated σ, where its factors have none.
        import torch

        return torch.linalg.pinv(stack, atol=cutoff)
    kept = values > cutoff
    return (adjoint(right_h) * (kept / xp.where(kept, values, 1))[:, None, :]) @ adjoint(left)
