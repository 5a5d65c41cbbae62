"""Building blocks on stacks of faces, each by the fastest route for the array and its size.

Small NumPy faces go through NumPy's own loops, which release the GIL once for the whole stack.
Larger ones go to LAPACK directly. Torch gets batched calls, of routines that are batched on a GPU.
"""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from tprod.arrays import Array, conj, fresh_copy, is_complex, namespace, widened
from tprod.facewise.polar_svd import newton_schulz, polar_svd
from tprod.facewise.routines import lapack
from tprod.runtime.threads import split

Parts = tuple[Array, ...]

SMALL_SIDE = 32


def is_below_call_overhead(stack: Array, times: int = 1) -> bool:
    """Whether a cleverer method's extra calls would cost more than the arithmetic they save."""
    return isinstance(stack, np.ndarray) and stack.size * min(stack.shape[1:]) <= 40_000 * times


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
    if isinstance(stack, np.ndarray) and rows * columns**2 > (
        2**18 if is_complex(stack) else 2**24
    ):
        return lapack.lower_gram(stack)
    return adjoint(stack) @ stack


def cholesky_with_inverse(lower: Array) -> tuple[Array, Array]:
    """L with LLᴴ = `lower`, and L⁻¹. The inverse is NaN where a face is not positive definite."""
    xp = namespace(lower)
    if xp is np:
        if lower.shape[-1] <= SMALL_SIDE:
            with contextlib.suppress(np.linalg.LinAlgError):
                return _bordered_cholesky(lower)
        return lapack.cholesky_with_inverse(lower)
    factor, status = xp.linalg.cholesky_ex(lower)
    return factor, xp.where(status[:, None, None] == 0, triangular_inverse(factor), xp.nan)


def householder_qr(stack: Array) -> Parts:
    """The thin Q and R. NumPy's own takes four copies of the faces, in double precision."""
    _, rows, columns = stack.shape
    if isinstance(stack, np.ndarray) and rows >= columns and rows * columns > SMALL_SIDE**2:
        return lapack.qr(stack)
    return tuple(namespace(stack).linalg.qr(stack))


def linalg_for(stack: Array) -> Any:
    """Where to find `cholesky`, `inv` and `solve` for these square faces."""
    is_large = isinstance(stack, np.ndarray) and stack.shape[1] > SMALL_SIDE
    return lapack if is_large else namespace(stack).linalg


def triangular_inverse(lower: Array) -> Array:
    """L⁻¹, which is not finite where L is singular."""
    xp = namespace(lower)
    if xp is np:
        return lapack.triangular_inverse(lower)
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


def reduce_hermitian(lower: Array) -> Parts:
    """Rising eigenvalues, NaN where they fail, then what `eigenvectors` needs. Consumes `lower`."""
    xp = namespace(lower)
    if xp is np and lower.shape[-1] > SMALL_SIDE:
        return lapack.tridiagonalise(lower)
    return hermitian_eigenpairs(lower)


def hermitian_eigenpairs(lower: Array) -> tuple[Array, Array]:
    """Rising eigenvalues and their eigenvectors, NaN where they fail."""
    xp = namespace(lower)
    try:
        if xp is not np and lower.is_cuda:
            from tprod.facewise.routines import cusolver

            if cusolver.suits(lower):
                return cusolver.eigh(lower)
        values, vectors = xp.linalg.eigh(lower)
    except xp.linalg.LinAlgError:
        return xp.full_like(lower[..., 0].real, xp.nan), xp.full_like(lower, xp.nan)
    return values, vectors


def eigenvectors(reduced: Parts, number: int) -> Array:
    """Those of the `number` largest eigenvalues, the largest first, and NaN where they fail."""
    if len(reduced) > 2:
        return lapack.eigenvectors(reduced, number)
    return fresh_copy(namespace(reduced[1]).flip(reduced[1][..., -number:], axis=2))


def leading_eigenvectors(lower: Array, number: int) -> Array:
    """Both steps at once."""
    if isinstance(lower, np.ndarray) and SMALL_SIDE < lower.shape[-1] < 3 * number:
        return lapack.eigenpairs(lower)[1][..., :number]
    return eigenvectors(reduce_hermitian(lower), number)


def direct_svd(tall: Array) -> Parts:
    """U, σ and Vᴴ of tall faces by a method that is stable on any spectrum."""
    xp = namespace(tall)
    if xp is not np:
        wide = widened(tall)
        if fits_a_warp(tall):
            return narrowed(_torch_svd(wide), tall)
        left, values, right_h = redo_rejected(
            *polar_svd(wide, hermitian_eigenpairs), _torch_svd, wide
        )
        # At repeated values, cuSOLVER's vectors are less orthonormal.
        return narrowed((newton_schulz(left), values, newton_schulz(right_h.mH).mH), tall)
    try:
        if min(tall.shape[1:]) <= SMALL_SIDE:
            return tuple(np.linalg.svd(tall, full_matrices=False))
        return lapack.divide_and_conquer_svd(tall)
    except np.linalg.LinAlgError:
        return lapack.qr_iteration_svd(tall)


def _torch_svd(stack: Array) -> Parts:
    return tuple(namespace(stack).linalg.svd(stack, full_matrices=False))


def narrowed(parts: Parts, like: Array) -> Parts:
    """Results of work on `widened(like)`, back in its precision."""
    if isinstance(like, np.ndarray):
        return parts
    return tuple(x.to(like.dtype if x.is_complex() else like.dtype.to_real()) for x in parts)


def redo_rejected(
    accepted: Array, parts: Parts, method: Callable[..., Parts], *inputs: Array
) -> Parts:
    """`parts`, with the faces that are not `accepted` overwritten by `method(*inputs)`."""
    if accepted.all():
        return parts
    if not accepted.any():
        return method(*inputs)
    rejected = namespace(accepted).nonzero(~accepted)[0]
    for part, redone in zip(parts, method(*(x[rejected] for x in inputs)), strict=True):
        part[rejected] = redone
    return parts
