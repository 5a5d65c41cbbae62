"""Routines that put one face in each lane of a vector register. They need numba, the extra "fast".

LAPACK's tridiagonal steps are sequential within a face, so they run far below the machine's rate.
But they are the same steps for every face, and one instruction can take them for eight.
"""

import functools
import importlib
import math
from typing import Any

import numpy as np

from tprod.arrays import Array, is_complex
from tprod.facewise.routines.lapack import Tridiagonal
from tprod.runtime import compiling

LANES = 8

# A pack takes as long for one face as for eight, and with fewer than this LAPACK is as quick.
_FEWEST_FACES = 4
# Past this, a pack of faces is far larger than the cache, and LAPACK's blocks do better.
_MOST_BYTES = 2**22
_CACHE_LINE = 64


@functools.cache
def _routines(name: str) -> Any:
    """A module of compiled routines, or None without a numba that fits this NumPy."""
    try:
        return importlib.import_module(f"{__name__}.{name}")
    except ImportError:
        return None


def suits(count: int, rows: int, columns: int, dtype: np.dtype) -> bool:
    """Whether so many Hermitian faces, of the shorter of these sides, are best taken in lanes."""
    size = min(rows, columns)
    return (
        count >= _FEWEST_FACES
        and compiling.is_worthwhile(count * rows * columns)
        and size > 1
        and size**2 * dtype.itemsize * LANES // 2 <= _MOST_BYTES
        and _routines("hermitian") is not None
    )


def cholesky_with_inverse(lower: Array) -> tuple[Array, Array]:
    """As `lapack.cholesky_with_inverse`."""
    size, (factor, inverse) = lower.shape[1], np.zeros((2, *lower.shape), lower.dtype)
    room = _packs((2, size * (size + 1) // 2), lower.dtype)
    _routines("cholesky").factor_stack(np.ascontiguousarray(lower), factor, inverse, room)
    return factor, inverse


def tridiagonalise(lower: Array) -> Tridiagonal:
    """As `lapack.tridiagonalise`."""
    lower, (count, size, _) = np.ascontiguousarray(lower), lower.shape
    values, diagonal, beside = np.zeros((3, count, size), lower.real.dtype)
    scales = np.zeros((count, size), lower.dtype)
    # With a trace of 1, whatever underflows is far too small to matter.
    traces = np.einsum("fii->f", lower).real[:, None]
    traces = np.where(traces > 0, traces, 1)
    _routines("hermitian").reduce_stack(
        *(lower, 1 / traces, values, diagonal, beside, scales),
        _packs((size * (size + 1) // 2,), lower.dtype),
        _packs((5, size), lower.dtype),
        _packs((2, size), values.dtype),
    )
    return Tridiagonal(np.sort(values) * traces, diagonal * traces, beside * traces, lower, scales)


def eigenvectors(reduced: Tridiagonal, number: int) -> Array:
    """As `lapack.eigenvectors`."""
    values, diagonal, beside, reflectors, scales = map(np.ascontiguousarray, reduced)
    (count, size), largest = values.shape, values[:, -1:] + (values[:, -1:] == 0)
    vectors = np.empty((count, number, size), reflectors.dtype)
    _routines("hermitian").vectors_of_stack(
        *(np.ascontiguousarray(x / largest) for x in (values[:, ::-1], diagonal, beside)),
        *(reflectors, scales, vectors),
        _packs((number + 9, size), values.dtype),
        _packs((number + 2, size), reflectors.dtype),
    )
    return (np.conj(vectors, out=vectors) if is_complex(vectors) else vectors).mT


def _packs(shape: tuple[int, ...], dtype: np.dtype) -> Array:
    """Room for an array of packs, none of which straddles two lines of the cache."""
    size = math.prod(shape) * LANES * dtype.itemsize
    room = np.empty(size + _CACHE_LINE, np.uint8)
    start = -room.ctypes.data % _CACHE_LINE
    return room[start : start + size].view(dtype).reshape(*shape, LANES)
