"""The precision that work is done in."""

import functools
import sys
from typing import Any

import numpy as np

from tprod.arrays.libraries import Array

_WIDENED = {"float16": "float32", "bfloat16": "float32", "complex32": "complex64"}
_KEPT = ("float32", "float64", "complex64", "complex128")


@functools.cache
def numpy_dtype(dtype: Any) -> np.dtype:
    """The NumPy dtype in which values of a NumPy or torch `dtype` are worked on."""
    name = dtype.name if isinstance(dtype, np.dtype) else str(dtype).removeprefix("torch.")
    if name.startswith(("bool", "int", "uint")):
        return np.dtype(np.float64)
    name = _WIDENED.get(name, name)
    if name not in _KEPT:
        raise ValueError(
            f"dtype {dtype} is not supported; use booleans, integers, or real or complex numbers "
            "of at most double precision"
        )
    return np.dtype(name)


def working_dtype(first: Array, *others: Array) -> np.dtype:
    """The common working dtype: floats keep their precision, integers become float64."""
    dtype = numpy_dtype(first.dtype)
    for other in others:
        dtype = np.promote_types(dtype, numpy_dtype(other.dtype))
    return dtype


def cast(array: Array, dtype: np.dtype) -> Array:
    """`array` in the NumPy `dtype` or its torch counterpart, copied only if it has to be."""
    if isinstance(array.dtype, np.dtype):
        return array if array.dtype == dtype else array.astype(dtype)
    wanted = _torch_dtype(dtype)
    return array if array.dtype == wanted else array.to(wanted)


@functools.cache
def _torch_dtype(dtype: np.dtype) -> Any:
    return getattr(sys.modules["torch"], dtype.name)


def widened(array: Array) -> Array:
    """A torch tensor in double precision, where its device has that. NumPy arrays stay as they are.

    On a GPU a second attempt at a few faces takes as long as the first at all of them, so it pays
    to work in a precision in which one attempt is enough.
    """
    if isinstance(array, np.ndarray) or array.is_mps:
        return array
    return cast(array, np.promote_types(numpy_dtype(array.dtype), np.float64))


def narrowed(array: Array, like: Array) -> Array:
    """A result of work on `widened(like)`, back in the precision of `like`."""
    real = np.finfo(numpy_dtype(like.dtype)).dtype
    return cast(array, np.promote_types(real, np.complex64) if is_complex(array) else real)


def precision(array: Array) -> "np.finfo[Any]":
    return np.finfo(numpy_dtype(array.dtype))


def is_complex(array: Array) -> bool:
    return numpy_dtype(array.dtype).kind == "c"


def conj(array: Array) -> Array:
    """The complex conjugate, which for real values is the array itself, unlike `np.conj`'s."""
    return array.conj()


def round_to(values: Array, dtype: np.dtype) -> Array:
    """The nearest values that the NumPy `dtype` can hold. They never wrap around or overflow."""
    if dtype.kind == "b":
        return values > 0.5
    if dtype.kind == "c" or dtype == values.dtype:
        return values.astype(dtype, copy=False)
    if dtype.kind == "f":
        return np.clip(values, np.finfo(dtype).min, np.finfo(dtype).max).astype(dtype)
    limits = np.iinfo(dtype)
    # The largest 64-bit integers round up to a float that they cannot hold.
    highest = values.dtype.type(limits.max)
    highest = highest if int(highest) <= limits.max else np.nextafter(highest, 0)
    return np.clip(np.rint(values), limits.min, highest).astype(dtype)
