"""Arrays whose shape the user gives: raw binary, and matrices that hold a flattened cube."""

import itertools
import math
import operator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tprod.io.loaded import Loaded, Shape, check_size, is_numeric

SUFFIXES = (".raw", ".bin", ".dat", ".f32", ".f64")


def read_raw(path: Path, shape: Shape, dtype: Any) -> Loaded:
    """As a vector, once the file's size has confirmed the shape and dtype."""
    try:
        dtype = np.dtype(dtype)
    except (TypeError, ValueError, SyntaxError):
        dtype = None
    if dtype is None or not is_numeric(dtype):
        raise ValueError("the dtype is not known; give one such as float32, uint16 or >i2")
    check_size(shape)
    needed, size = math.prod(shape) * dtype.itemsize, path.stat().st_size
    if size != needed:
        raise ValueError(
            f"the shape {shape} of {dtype} takes {needed:,} bytes, and it has {size:,}"
        )
    return Loaded(np.fromfile(path, dtype))


def reshaped(loaded: Loaded, shape: Shape, order: Any) -> Loaded:
    """A vector or matrix with its axes split. Bands × pixels is transposed to put bands last."""
    array = loaded.array
    if array.shape == shape:
        return loaded
    is_flat = array.ndim <= 2 and array.size == math.prod(shape)
    splits = {1, *itertools.accumulate(shape, operator.mul)}
    if is_flat and array.ndim == 2 and len(array) not in splits:
        array = array.T
    if not is_flat or (array.ndim and len(array) not in splits):
        raise ValueError(
            f"its array has the shape {loaded.array.shape}, which is not a flattened {shape}"
        )
    metadata = {name: x for name, x in loaded.metadata.items() if name == "classes"}
    notes = loaded.notes + ["left out its header, which describes another shape"] * (
        metadata != loaded.metadata
    )
    return replace(
        loaded, array=array.reshape(shape, order=order), axes=(), notes=notes, metadata=metadata
    )
