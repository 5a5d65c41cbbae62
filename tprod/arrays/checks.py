"""Checks of users' arguments. Each message names the argument, the finding and the remedy."""

from typing import Any

import numpy as np

from tprod.arrays.dtypes import cast, numpy_dtype
from tprod.arrays.host import suits_host
from tprod.arrays.libraries import (
    Array,
    convert_like,
    detach,
    is_torch,
    namespace,
    to_numpy,
)


def as_array(name: str, value: Any) -> Array:
    """`value` as a dense NumPy array or torch tensor of numbers, without copying arrays."""
    if type(value) is not np.ndarray:
        value = _from_torch(name, value) if is_torch(value) else _from_other(name, value)
    try:
        numpy_dtype(value.dtype)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    return value


def _from_torch(name: str, tensor: Array) -> Array:
    if str(tensor.layout) != "torch.strided":
        raise ValueError(f"{name} is a sparse tensor; pass {name}.to_dense()")
    # NumPy has no counterpart of some of torch's narrow floats.
    narrow = (tensor.is_floating_point() and tensor.itemsize < 4) or (
        tensor.is_complex() and tensor.itemsize < 8
    )
    return cast(tensor, numpy_dtype(tensor.dtype)) if narrow else tensor


def _from_other(name: str, value: Any) -> Array:
    if hasattr(value, "toarray"):
        raise ValueError(f"{name} is a sparse array; pass {name}.toarray()")
    value = unmasked(name, in_memory(value))
    try:
        return np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array of numbers: {error}") from None


def in_memory(value: Any) -> Any:
    """A Dask array's values. `np.asarray` would drop the masks of its blocks."""
    return value.compute() if hasattr(value, "__dask_graph__") else value


def unmasked(name: str, value: Any) -> Any:
    """`value` without its mask, which must hide nothing."""
    if _has_masked(value):
        raise ValueError(
            f"{name} has masked entries; fill them in with tprod.complete({name}), "
            f"or give them values with np.ma.filled({name}, ...)"
        )
    return value.data if isinstance(value, np.ma.MaskedArray) else value


def as_tensor(name: str, value: Any) -> Array:
    """`value` as a non-empty array of shape (rows, columns, tubes...)."""
    tensor = as_array(name, value)
    if tensor.ndim < 2:
        raise ValueError(
            f"{name} has shape {tuple(tensor.shape)}; reshape it to (rows, columns, tubes)"
        )
    if 0 in tensor.shape:
        raise ValueError(f"{name} has shape {tuple(tensor.shape)}; no axis may be empty")
    return tensor


def same_library(first: Array, second: Array) -> None:
    if isinstance(first, np.ndarray) != isinstance(second, np.ndarray):
        raise ValueError(
            "one operand is a NumPy array and the other a torch tensor; "
            "convert one with torch.as_tensor"
        )
    if first.device != second.device:
        raise ValueError(
            f"the operands are on {first.device} and {second.device}; move one with .to(device)"
        )


def _has_masked(value: Any) -> bool:
    """Also in a list of arrays, or of such lists, whose masks `np.asarray` would drop."""
    if isinstance(value, list | tuple):
        return bool(value) and not np.isscalar(value[0]) and any(map(_has_masked, value))
    return np.ma.is_masked(value)


def beside(name: str, values: Array, like: Array) -> Array:
    """Weights, such as a matrix or coefficients, in the library and on the device of `like`."""
    if isinstance(values, np.ndarray):
        is_there = isinstance(like, np.ndarray)
        return (
            values if is_there else convert_like(np.array(values, numpy_dtype(values.dtype)), like)
        )
    if isinstance(like, np.ndarray):
        raise ValueError(f"{name} is a torch tensor but A is not; pass all in one library")
    same_library(like, values)
    return values


def require_finite(name: str, array: Array) -> None:
    array = to_numpy(array) if suits_host(detach(array)) else array
    xp = namespace(array)
    finite = xp.isfinite(array)
    if not xp.all(finite):
        bad = ~to_numpy(finite)
        first = tuple(int(i) for i in np.unravel_index(bad.argmax(), bad.shape))
        kind = "NaN" if xp.isnan(array[first]) else "infinity"
        raise ValueError(
            f"{name} holds {kind} at index {first} ({bad.sum()} of {bad.size} entries are not "
            "finite); replace or remove them first"
        ) from None


def require_count(name: str, value: Any, least: int = 1) -> int:
    """`value` as an int, if it is a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} is {value!r}; it must be an integer of at least {least}")
    return int(value)
