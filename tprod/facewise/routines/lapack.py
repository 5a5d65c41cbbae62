"""Factorisations of NumPy stacks, straight from LAPACK.

Fortran sees each row-major face as its transpose, which for a Hermitian face is its conjugate.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from tprod.arrays import Array
from tprod.runtime.internals.fortran import INTEGER, call_each, statuses

# Narrow panels beat LAPACK's default of 32 columns while the face is in cache.
_PANEL = 12
# Workspace for this many columns lets any routine work in blocks.
_BLOCK = 64


def lower_gram(stack: Array) -> Array:
    """AᴴA for each face, valid in the lower triangle only, at half the cost of the product."""
    count, rows, columns = stack.shape
    if not (stack[0].flags.c_contiguous or stack[0].flags.f_contiguous):
        stack = np.ascontiguousarray(stack)
    gram = np.zeros((count, columns, columns), stack.dtype)
    one, zero = np.ones(1, stack.dtype), np.zeros(1, stack.dtype)
    row_major = stack[0].flags.c_contiguous
    operation, leading = ("N", columns) if row_major else ("C", rows)
    call_each(
        "syrk", stack.dtype, count,
        "U", operation, columns, rows, one, stack, leading, zero, gram, columns,
    )  # fmt: skip
    return gram if row_major or stack.dtype.kind == "f" else np.conj(gram, out=gram)


def _factor(lower: Array) -> tuple[Array, Array]:
    """L with LLᴴ = `lower`, and which faces are not positive definite."""
    count, size, _ = lower.shape
    factor, status = np.ascontiguousarray(np.tril(lower)), statuses(count)
    call_each("potrf", factor.dtype, count, "U", size, factor, size, status)
    return factor, status[:, 0] != 0


def cholesky(lower: Array) -> Array:
    factor, failed = _factor(lower)
    if failed.any():
        raise np.linalg.LinAlgError("a face is not positive definite")
    return factor


def cholesky_with_inverse(lower: Array) -> tuple[Array, Array]:
    """L with LLᴴ = `lower`, and L⁻¹. The inverse is NaN where a face is not positive definite."""
    factor, failed = _factor(lower)
    inverse = triangular_inverse(factor)
    inverse[failed] = np.nan
    return factor, inverse


def qr(tall: Array) -> tuple[Array, Array]:
    (count, rows, columns), basis = tall.shape, tall.mT.copy()
    scales, work = np.empty((count, columns), tall.dtype), np.empty(_BLOCK * columns, tall.dtype)
    arrays = basis, rows, scales, work, work.size, statuses(count)
    call_each("geqrf", tall.dtype, count, rows, columns, *arrays)
    upper = np.triu(basis.mT[:, :columns])
    call_each("orgqr", tall.dtype, count, rows, columns, columns, *arrays)
    return basis.mT, upper


def inv(stack: Array) -> Array:
    """NaN where a face is singular."""
    (count, size, _), (factors, pivots, failed) = stack.shape, _lu(stack)
    work = np.empty(_BLOCK * size, stack.dtype)
    call_each(
        "getri", stack.dtype, count, size, factors, size, pivots, work, work.size, statuses(count)
    )
    factors[failed] = np.nan
    return factors


def solve(stack: Array, right_sides: Array) -> Array:
    """NaN where a face is singular."""
    (count, size, columns), (factors, pivots, failed) = right_sides.shape, _lu(stack)
    solution = right_sides.mT.astype(stack.dtype, order="C")
    call_each(
        "getrs", stack.dtype, count,
        "T", size, columns, factors, size, pivots, solution, size, statuses(count),
    )  # fmt: skip
    solution[failed] = np.nan
    return solution.mT


def _lu(stack: Array) -> tuple[Array, Array, Array]:
    count, size, _ = stack.shape
    factors, pivots, status = stack.copy(), np.empty((count, size), INTEGER), statuses(count)
    call_each("getrf", stack.dtype, count, size, size, factors, size, pivots, status)
    return factors, pivots, status[:, 0] != 0


def triangular_inverse(lower: Array) -> Array:
    """NaN where a face is singular."""
    (count, size, _), inverse, status = lower.shape, lower.copy(), statuses(len(lower))
    call_each("trtri", lower.dtype, count, "U", "N", size, inverse, size, status)
    inverse[status[:, 0] != 0] = np.nan
    return inverse


def eigenpairs(lower: Array) -> tuple[Array, Array]:
    """Rising eigenvalues and their eigenvectors, NaN where they fail. Overwrites `lower`."""
    count, size, _ = lower.shape
    real = np.finfo(lower.dtype).dtype
    room = 2 * size * size + (6 + _BLOCK) * size + 1
    real_work = (np.empty(room, real), room) if lower.dtype.kind == "c" else ()
    integers, status = np.empty(5 * size + 3, INTEGER), statuses(count)
    values = np.empty((count, size), real)
    call_each(
        "syevd", lower.dtype, count,
        "V", "U", size, lower, size, values,
        np.empty(room, lower.dtype), room, *real_work, integers, integers.size, status,
    )  # fmt: skip
    lower[status[:, 0] != 0] = values[status[:, 0] != 0] = np.nan
    return values, np.conj(lower, out=lower).mT


class Tridiagonal(NamedTuple):
    """Hermitian faces as Q T Qᴴ, where T is real and tridiagonal, and Q a product of reflectors."""

    values: Array
    """The rising eigenvalues, NaN where they fail."""
    diagonal: Array
    beside: Array
    reflectors: Array
    scales: Array


def tridiagonalise(lower: Array) -> Tridiagonal:
    """The eigenvalues, and what `eigenvectors` needs. Consumes `lower`.

    LAPACK's own drivers for a subset find the eigenvalues by bisection, which costs more here
    than all the other steps together.
    """
    count, size, _ = lower.shape
    diagonal, beside = np.zeros((2, count, size), np.finfo(lower.dtype).dtype)
    scales, work = np.zeros((count, size), lower.dtype), np.empty(_PANEL * size, lower.dtype)
    call_each(
        "sytrd", lower.dtype, count,
        "U", size, lower, size, diagonal, beside, scales, work, work.size, statuses(count),
    )  # fmt: skip
    return Tridiagonal(_tridiagonal_eigenvalues(diagonal, beside), diagonal, beside, lower, scales)


def _tridiagonal_eigenvalues(diagonal: Array, beside: Array) -> Array:
    count, size = diagonal.shape
    values, status = diagonal.copy(), statuses(count)
    call_each("sterf", values.dtype, count, size, values, beside.copy(), status)
    values[status[:, 0] != 0] = np.nan
    return values


def eigenvectors(reduced: Tridiagonal, number: int) -> Array:
    """Those of the `number` largest eigenvalues, from `tridiagonalise`. NaN where they fail."""
    values, diagonal, beside = map(
        np.ascontiguousarray, (reduced.values, reduced.diagonal, reduced.beside)
    )
    dtype = reduced.reflectors.dtype
    vectors = _inverse_iteration(diagonal, beside, values[:, -number:])
    # Neighbours come out up to 1000 eps from orthogonal, which one Newton step mends.
    drift = vectors @ vectors.mT - np.eye(number, dtype=values.dtype)
    vectors -= (drift / 2) @ vectors
    vectors[~(np.abs(drift).max(axis=(1, 2)) < np.finfo(dtype).eps ** 0.5)] = np.nan
    return np.conj(_reflect(reduced, vectors.astype(dtype, copy=False), "N")[:, ::-1]).mT


def _reflect(reduced: Tridiagonal, rows: Array, operation: str) -> Array:
    """Overwrite each row with Q times it for "N", and with Qᴴ times it for "C"."""
    (count, number, size), dtype = rows.shape, rows.dtype
    reflectors, scales = map(np.ascontiguousarray, (reduced.reflectors, reduced.scales))
    operation = "T" if operation == "C" and dtype.kind == "f" else operation
    # Too little room makes LAPACK apply the reflectors one by one, which is faster in cache.
    work = np.empty(number if rows[0].nbytes < 2**17 else _BLOCK * (size + _BLOCK + 1), dtype)
    call_each(
        "ormtr", dtype, count,
        "L", "U", operation, size, number, reflectors, size, scales, rows, size,
        work, work.size, statuses(count),
    )  # fmt: skip
    return rows


def in_eigenbasis(reduced: Tridiagonal, sides: Array) -> tuple[Array, Array]:
    """The eigenvalues, and Uᴴ `sides` without forming the eigenvectors U. In double precision."""
    (count, size), status = reduced.values.shape, statuses(len(sides))
    values, vectors = reduced.diagonal.copy(), np.empty((count, size, size))
    work, integers = np.empty(size * (size + 4) + 1), np.empty(5 * size + 3, INTEGER)
    call_each(
        "stedc", values.dtype, count,
        "I", size, values, reduced.beside.copy(), vectors, size,
        work, work.size, integers, integers.size, status,
    )  # fmt: skip
    if status.any():
        raise np.linalg.LinAlgError("the eigenvalues of a face did not converge")
    rows = _reflect(reduced, np.conjugate(sides.mT, order="C"), "C")
    # The tridiagonal matrix's vectors are real, so they act on both parts of complex numbers alike.
    return values, (vectors @ np.conjugate(rows.mT, order="C").view(np.float64)).view(rows.dtype)


def solve_shifted(reduced: Tridiagonal, sides: Array) -> Array:
    """As `primitives.solve_shifted`."""
    (count, size, number), dtype = sides.shape, sides.dtype
    rows = _reflect(reduced, np.conjugate(sides.mT, order="C"), "C")
    # The systems of one face are solved as one long one, with zeros between them.
    length, shifts = size * number, reduced.values[:, : -number - 1 : -1, None]
    diagonal = (reduced.diagonal[:, None] - shifts).astype(dtype, order="C").reshape(count, length)
    below, above, beyond = np.tile(reduced.beside.astype(dtype), (3, 1, number))
    factors = below, diagonal, above, beyond, np.empty((count, length), INTEGER)
    call_each("gttrf", dtype, count, length, *factors, statuses(count))
    # Each system is singular but for rounding. A tiny pivot only adds to its own eigenvector.
    diagonal += (diagonal == 0) * np.finfo(dtype).eps * reduced.values[:, -1:]
    call_each("gttrs", dtype, count, "N", length, 1, *factors, rows, length, statuses(count))
    return np.conj(_reflect(reduced, rows, "N")).mT


def _inverse_iteration(diagonal: Array, beside: Array, values: Array) -> Array:
    """Rows of eigenvectors of tridiagonal matrices, for these rising eigenvalues."""
    (count, size), number, dtype = diagonal.shape, values.shape[1], diagonal.dtype
    failed, status = np.isnan(values).any(axis=1), statuses(count)
    vectors = np.empty((count, number, size), dtype)
    one_block = np.ones(size, INTEGER), np.full(size, size, INTEGER)
    call_each(
        "stein", dtype, count,
        size, diagonal, beside, number, np.where(failed[:, None], 0, values).copy(), *one_block,
        vectors, size,
        np.empty(5 * size, dtype), np.empty(size, INTEGER), np.empty(size, INTEGER), status,
    )  # fmt: skip
    vectors[failed | (status[:, 0] != 0)] = np.nan
    return vectors


def right_singular_subspace(tall: Array, number: int) -> tuple[Array, Array]:
    """The `number` largest σ, and columns that span their right vectors, NaN where that fails.

    It bidiagonalises as `gesdd` does, but takes one copy of the faces where that takes seven.
    """
    (count, rows, size), dtype = tall.shape, tall.dtype
    reflectors, work = tall.mT.copy(), np.empty(_BLOCK * (rows + size + _BLOCK + 1) // 4, dtype)
    diagonal, beside = np.zeros((2, count, size), np.finfo(dtype).dtype)
    left_scales, right_scales = np.zeros((2, count, size), dtype)
    call_each(
        "gebrd", dtype, count,
        rows, size, reflectors, rows, diagonal, beside, left_scales, right_scales,
        work, work.size, statuses(count),
    )  # fmt: skip
    # Golub and Kahan's tridiagonal matrix has eigenvalues ±σ, and vectors that interleave v and u.
    interleaved = np.stack([diagonal, beside], axis=2).reshape(count, -1)
    zeros = np.zeros_like(interleaved)
    values = _tridiagonal_eigenvalues(zeros, interleaved)[:, -number:]
    vectors = _inverse_iteration(zeros, interleaved, values)[..., ::2].astype(dtype, order="C")
    call_each(
        "ormbr", dtype, count,
        "P", "L", "N", size, number, rows, reflectors, rows, right_scales, vectors, size,
        work, work.size, statuses(count),
    )  # fmt: skip
    return values[:, ::-1], vectors[:, ::-1].mT


def divide_and_conquer_svd(stack: Array, has_vectors: bool = True) -> tuple[Array, Array, Array]:
    """The thin SVD of tall faces in their own precision. Raises LinAlgError if one fails."""
    count, rows, columns = stack.shape
    dtype, real = stack.dtype, np.finfo(stack.dtype).dtype
    column_major = stack.mT.copy()
    left, right = np.empty_like(column_major), np.empty((count, columns, columns), dtype)
    values, status = np.empty((count, columns), real), statuses(count)
    is_complex = dtype.kind == "c"
    room = (2 if is_complex else 4) * columns**2 + _BLOCK * (rows + 2 * columns + _BLOCK + 1)
    real_room = columns * max(5 * columns + 7, 2 * rows + 2 * columns + 1)
    if max(room, real_room) >= 2 ** (8 * INTEGER.itemsize - 1):
        raise np.linalg.LinAlgError("the workspace is too large for LAPACK's integers")
    real_work = (np.empty(real_room, real),) if is_complex else ()
    call_each(
        "gesdd", dtype, count,
        "S" if has_vectors else "N", rows, columns, column_major, rows,
        values, left, rows, right, columns,
        np.empty(room, dtype), room, *real_work, np.empty(8 * columns, INTEGER), status,
    )  # fmt: skip
    if status.any():
        raise np.linalg.LinAlgError("SVD did not converge")
    return left.mT, values, right.mT


def qr_iteration_svd(stack: Array) -> tuple[Array, ...]:
    """The SVD by `gesvd`: slow, but it converges on faces where `gesdd` does not."""
    factors = [scipy.linalg.svd(a, full_matrices=False, lapack_driver="gesvd") for a in stack]
    return tuple(np.stack(parts) for parts in zip(*factors, strict=True))
