"""Zarr arrays and groups, as a folder or in a zip file."""

import base64
import contextlib
import functools
import struct
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tprod.arrays import Array, extras
from tprod.io.arrays import labels
from tprod.io.arrays.stored import Stays, stored
from tprod.io.loaded import Loaded, check_size, is_numeric

_ROOT_FILES = ("zarr.json", ".zarray", ".zgroup")


def is_zarr(path: Path) -> bool:
    is_zipped = path.name.lower().endswith(".zarr.zip") and path.is_file()
    return is_zipped or any((path / name).is_file() for name in _ROOT_FILES)


def read_zarr(path: Path, key: str | None, stays: Stays) -> Loaded:
    with _opened(path) as root:
        is_group = hasattr(root, "members")
        if key is not None and not is_group:
            raise ValueError("it holds only one array; leave the key out")
        members = dict(root.members(max_depth=None)) if is_group else {"": root}
        arrays = {n: x for n, x in members.items() if hasattr(x, "shape") and is_numeric(x.dtype)}
        variables = {name: _variable(array) for name, array in arrays.items()}
        name, notes = labels.choose_variable(variables, key)
        source = arrays[name]
        _refuse_pickles(source)
        array: Array
        if stays(source.shape, source.dtype):
            array = stored(path, functools.partial(_read_part, name), source.shape, source.dtype)
        else:
            check_size(source.shape)
            array = np.asarray(source[...])
        return Loaded(
            array,
            notes=notes + labels.notes_on(variables[name].attributes),
            metadata=labels.describe(name, variables, dict(root.attrs) if is_group else {}),
            no_data=labels.declared(variables[name].attributes, source.dtype, source.fill_value),
        )


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        import zarr
    except ImportError:
        raise extras.missing("formats", "Zarr") from None
    if path.is_dir():
        yield zarr.open(path, mode="r")
        return
    with zipfile.ZipFile(path) as archive:  # Zipping a folder puts its name before every file.
        places = [name.rpartition("/") for name in archive.namelist()]
    root = min((folder for folder, _, name in places if name in _ROOT_FILES), key=len, default="")
    with zarr.storage.ZipStore(path, mode="r") as store:
        yield zarr.open(store, mode="r", path=root)


def _read_part(name: str, path: Path, region: Any) -> Array:
    with _opened(path) as root:
        return (root[name] if name else root)[region]


def _refuse_pickles(array: Any) -> None:
    if "pickle" in str(array.metadata.to_dict() | {"attributes": None}).lower():
        raise ValueError("its chunks are pickles, which can run code; save it with another codec")


def _variable(array: Any) -> labels.Variable:
    """With xarray's ways to name dimensions, and to write a float's code in base64."""
    attributes = dict(array.attrs)
    dims = attributes.pop("_ARRAY_DIMENSIONS", getattr(array.metadata, "dimension_names", None))
    if array.dtype.kind == "f" and isinstance(code := attributes.get("_FillValue"), str):
        with contextlib.suppress(ValueError, struct.error):
            (attributes["_FillValue"],) = struct.unpack("<d", base64.b64decode(code))
    elif dims and array.metadata.zarr_format == 2 and array.fill_value is not None:
        attributes.setdefault("_FillValue", array.fill_value)

    def read() -> Array:
        _refuse_pickles(array)
        return np.asarray(array[...])

    is_named = dims is not None and all(dims)
    return labels.Variable(array.shape, tuple(dims) if is_named else None, attributes, read)
