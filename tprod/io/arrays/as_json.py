"""Attributes and coordinates as JSON values, with their dtypes."""

import base64
import math
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from tprod.io.container import DamagedError

_MOST_LISTED = 16
_MOST_BYTES = 2**31


def encode(value: Any) -> Any:
    """What JSON and NumPy both lack, such as a reference into a file, becomes its text."""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, np.ndarray | np.generic) and not isinstance(value, str):
        return _encode_array(np.asarray(value))
    if isinstance(value, Mapping):
        return {"items": {str(name): encode(item) for name, item in value.items()}}
    if isinstance(value, list | tuple):
        return [encode(item) for item in value]
    return value if value is None or isinstance(value, int | float) else str(value)


def _encode_array(array: Any) -> dict[str, Any]:
    if array.dtype.kind not in "biufcSmM":
        texts = [str(encode(item)) for item in array.ravel().tolist()]
        return {"dtype": "str", "shape": list(array.shape), "values": texts}
    dtype = array.dtype.newbyteorder("<")
    described = {"dtype": dtype.str, "shape": list(array.shape)}
    if array.size <= _MOST_LISTED and dtype.kind in "biuf" and dtype.itemsize <= 8:
        return described | {"values": array.ravel().tolist()}
    # The same byte of every entry in turn: those of a regular grid hardly change.
    planes = array.astype(dtype).ravel().view(np.uint8).reshape(-1, dtype.itemsize).T
    packed = zlib.compress(planes.tobytes(), 6 if array.nbytes < 2**20 else 1)
    return described | {"bytes": base64.b64encode(packed).decode()}


def decode(value: Any) -> Any:
    if isinstance(value, list):
        return [decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "items" in value:
        return {name: decode(item) for name, item in value["items"].items()}
    dtype, shape = np.dtype(value["dtype"]), value["shape"]
    native = dtype.newbyteorder("=")
    size = math.prod(shape) * dtype.itemsize
    if (
        dtype.kind in "OV"
        or not 0 <= size <= _MOST_BYTES
        or ("values" in value and dtype.itemsize > 8)
    ):
        raise DamagedError("a coordinate or attribute is not valid")
    if "values" in value:
        return np.array(value["values"], native).reshape(shape)[()]
    content = zlib.decompressobj().decompress(base64.b64decode(value["bytes"]), size + 1)
    planes = np.frombuffer(content, np.uint8).reshape(dtype.itemsize, size // dtype.itemsize)
    return planes.T.copy().view(dtype).astype(native).reshape(shape)[()]
