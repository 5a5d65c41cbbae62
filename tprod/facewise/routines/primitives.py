"""Building blocks on stacks of faces, each by the fastest route for the array and its size.

Small NumPy faces go through NumPy's own loops, which release the GIL once for the whole stack.
Larger ones go to LAPACK directly. Torch gets batched calls, of routines that are batched on a GPU.
"""

import contextlib
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from tprod.arrays import Array, conj, fresh_copy, is_complex, namespace, narrowed, widened
from tprod.facewise.routines import lanes, lapack
from tprod.facewise.routines.polar_svd import newton_schulz, polar_svd
from tprod.facewise.triplets import Triplets
from tprod.runtime.internals import fortran
from tprod.runtime.kernels import each_stack, redo_rejected
from tprod.runtime.threads import split

SMALL_SIDE = 32
"""Up to this, our call to LAPACK for each face costs more than NumPy's loop and its copies."""

# Up to this many multiplications in a stack, the Python in a method's calls is most of its time.
_OVERHEAD_WORK = 40_000
# From this many multiplications in a face, `syrk`'s half of them pays for a call of its own. NumPy
# finds `syrk` by itself for real faces, so ours pays later there.
_SYRK_WORK_COMPLEX, _SYRK_WORK_REAL = 2**18, 2**24
# With fewer columns than this for each eigenvector that is wanted, finding all is quicker.
_SUBSET_COLUMNS = 3
# Past this, LAPACK's Cholesky factorisation runs on matrix products, and catches up with the lanes.
_LONGEST_FACTORED_IN_LANES = 64


class QR(NamedTuple):
    basis: Array
    upper: Array


class Eigenpairs(NamedTuple):
    values: Array
    """Rising, and NaN where they fail."""
    vectors: Array


Reduced = Eigenpairs | lapack.Tridiagonal
"""Hermitian faces, taken as far as their eigenvalues. `eigenvectors` goes on from there."""


def is_below_call_overhead(stack: Array, times: int = 1) -> bool:
    """Whether a cleverer method's extra calls would cost more than the arithmetic they save."""
    is_numpy = isinstance(stack, np.ndarray)
    return is_numpy and stack.size * min(stack.shape[1:]) <= _OVERHEAD_WORK * times


def reaches_lapack(stack: Array) -> bool:
    return isinstance(stack, np.ndarray) and fortran.IS_AVAILABLE


def suits_lapack(stack: Array) -> bool:
    """Whether these faces go to LAPACK directly."""
    return reaches_lapack(stack) and min(stack.shape[1:]) > SMALL_SIDE


def fits_a_warp(stack: Array) -> bool:
    """Whether one kernel of a GPU takes the SVDs of all these torch faces."""
    return max(stack.shape[1:]) <= SMALL_SIDE


def adjoint(stack: Array) -> Array:
    return conj(stack).mT


def adjoint_times(large: Array, small: Array) -> Array:
    """largeᴴ @ small, without a conjugated copy of `large`."""
    return adjoint(adjoint(small) @ large)


def lower_gram(stack: Array) -> Array:
    """AᴴA for each face. Only the lower triangle is valid."""
    _, rows, columns = stack.shape
    least = _SYRK_WORK_COMPLEX if is_complex(stack) else _SYRK_WORK_REAL
    if reaches_lapack(stack) and rows * columns**2 > least:
        return lapack.lower_gram(stack)
    return adjoint(stack) @ stack


def cholesky_with_inverse(lower: Array) -> tuple[Array, Array]:
    """L with LLᴴ = `lower`, and L⁻¹. The inverse is NaN where a face is not positive definite."""
    xp = namespace(lower)
    if xp is np:
        if lower.shape[-1] <= _LONGEST_FACTORED_IN_LANES and suits_lanes(lower):
            return lanes.cholesky_with_inverse(lower)
        if not suits_lapack(lower):
            with contextlib.suppress(np.linalg.LinAlgError):
                return _bordered_cholesky(lower)
        if reaches_lapack(lower):
            return lapack.cholesky_with_inverse(lower)
        return np.full_like(lower, np.nan), np.full_like(lower, np.nan)  # A safer method takes all.
    factor, status = xp.linalg.cholesky_ex(lower)
    return factor, xp.where(status[:, None, None] == 0, triangular_inverse(factor), xp.nan)


def householder_qr(stack: Array) -> QR:
    """The thin Q and R. NumPy's own takes four copies of the faces, in double precision."""
    _, rows, columns = stack.shape
    if reaches_lapack(stack) and rows >= columns and rows * columns > SMALL_SIDE**2:
        return QR(*lapack.qr(stack))
    return QR(*namespace(stack).linalg.qr(stack))


def linalg_for(stack: Array) -> Any:
    """Where to find `cholesky`, `inv` and `solve` for these square faces."""
    return lapack if suits_lapack(stack) else namespace(stack).linalg


def triangular_inverse(lower: Array) -> Array:
    """L⁻¹, which is not finite where L is singular."""
    xp = namespace(lower)
    if reaches_lapack(lower):
        return lapack.triangular_inverse(lower)
    if xp is np:
        found = map(scipy.linalg.get_lapack_funcs("trtri", [lower]), lower.mT)
        return np.stack([inverse.T * (np.nan if status else 1) for inverse, status in found])
    identity = xp.eye(lower.shape[-1], dtype=lower.dtype, device=lower.device)
    return xp.linalg.solve_triangular(lower, identity, upper=False)


def _bordered_cholesky(lower: Array) -> tuple[Array, Array]:
    """NumPy has no triangular inverse, but the factor of [[G, I], [I, huge]] has L⁻ᴴ below L."""
    count, size, _ = lower.shape
    border = np.eye(2 * size, k=-size) + np.finfo(lower.dtype).max * np.eye(2 * size)
    factors = np.empty((count, 2 * size, size), lower.dtype)
    # A few at a time, since the bordered matrices are four times the size and in double precision.
    length = max(1, 2**13 // size**2)
    bordered = np.repeat(
        border[None].astype(np.promote_types(lower.dtype, float)), min(count, length), axis=0
    )
    for part in split(count, length):
        some = bordered[: part.stop - part.start]
        some[:, :size, :size] = lower[part]
        factors[part] = np.linalg.cholesky(some)[..., :size]
    return factors[:, :size], adjoint(factors[:, size:])


def suits_lanes(stack: Array) -> bool:
    """Whether Hermitian faces of this stack's shorter side go to `lanes`."""
    count, rows, columns = stack.shape
    return reaches_lapack(stack) and lanes.suits(count, rows, columns, stack.dtype)


def faces_in_a_pack(count: int, rows: int, columns: int, dtype: np.dtype) -> int:
    """How many of these faces a kernel that takes eigenvalues should get together."""
    return lanes.LANES if lanes.suits(count, rows, columns, dtype) else 1


def tridiagonalise(lower: Array) -> lapack.Tridiagonal:
    return (lanes if suits_lanes(lower) else lapack).tridiagonalise(lower)


def reduce_hermitian(lower: Array, wanted: int = 0) -> Reduced:
    """The eigenvalues, and what the `wanted` number of `eigenvectors` need. Consumes `lower`."""
    if suits_lanes(lower):
        return lanes.tridiagonalise(lower)
    if not suits_lapack(lower):
        return hermitian_eigenpairs(lower)
    if lower.shape[-1] < _SUBSET_COLUMNS * wanted:
        return Eigenpairs(*lapack.eigenpairs(lower))
    return lapack.tridiagonalise(lower)


def hermitian_eigenpairs(lower: Array) -> Eigenpairs:
    xp = namespace(lower)
    try:
        if xp is not np and lower.is_cuda:
            from tprod.facewise.routines import cusolver

            if cusolver.suits(lower):
                return Eigenpairs(*cusolver.eigh(lower))
        return Eigenpairs(*xp.linalg.eigh(lower))
    except xp.linalg.LinAlgError:
        return Eigenpairs(xp.full_like(lower[..., 0].real, xp.nan), xp.full_like(lower, xp.nan))


def eigenvectors(reduced: Reduced, number: int) -> Array:
    """Those of the `number` largest eigenvalues, the largest first, and NaN where they fail."""
    if isinstance(reduced, Eigenpairs):
        return fresh_copy(namespace(reduced.vectors).flip(reduced.vectors[..., -number:], axis=2))
    if not suits_lanes(reduced.reflectors):
        return lapack.eigenvectors(reduced, number)
    vectors = lanes.eigenvectors(reduced, number)
    accepted = np.isfinite(vectors[:, 0]).all(axis=1)
    return redo_rejected(accepted, vectors, lambda x: lapack.eigenvectors(x, number), reduced)


def solve_shifted(reduced: Reduced, sides: Array) -> Array:
    """(G − λⱼ)⁻¹ times column j of `sides`, where λⱼ is the jth largest eigenvalue of the face G.

    The columns must be orthogonal to the eigenvectors of all those λ, and the result may hold any
    multiple of them.
    """
    if not isinstance(reduced, Eigenpairs):
        return lapack.solve_shifted(reduced, sides)
    xp, number = namespace(sides), sides.shape[2]
    others, leading = reduced.vectors[..., :-number], xp.flip(reduced.values[:, -number:], axis=1)
    gaps = reduced.values[:, :-number, None] - leading[:, None]
    return others @ (adjoint_times(others, sides) / gaps)


def direct_svd(tall: Array) -> Triplets:
    """All triplets of tall faces, by a method that is stable on any spectrum."""
    if not isinstance(tall, np.ndarray):
        return each_stack(lambda x: narrowed(x, tall), _batched_svd(widened(tall)))
    try:
        if suits_lapack(tall):
            return Triplets(*lapack.divide_and_conquer_svd(tall))
        return _library_svd(tall)
    except np.linalg.LinAlgError:
        return Triplets(*lapack.qr_iteration_svd(tall))


def _batched_svd(tall: Array) -> Triplets:
    if fits_a_warp(tall):
        return _library_svd(tall)
    left, values, right_h = redo_rejected(
        *polar_svd(tall, hermitian_eigenpairs), _library_svd, tall
    )
    # At repeated values, cuSOLVER's vectors are less orthonormal.
    return Triplets(newton_schulz(left), values, newton_schulz(right_h.mH).mH)


def _library_svd(stack: Array) -> Triplets:
    return Triplets(*namespace(stack).linalg.svd(stack, full_matrices=False))
