"""Readers of NumPy, MATLAB and HDF5 files."""

import math
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tprod.arrays import Array
from tprod.io.loaded import Loaded, Shape, check_size, choose, is_numeric
from tprod.io.stored import stored

Stays = Callable[[Shape, np.dtype], bool]
"""Whether an array of this shape and dtype is left on disk."""

_MATLAB_DTYPES = {"double": "float64", "single": "float32", "logical": "bool"} | {
    name: name for bits in (8, 16, 32, 64) for name in (f"int{bits}", f"uint{bits}")
}


def read_npy(path: Path, stays: Stays) -> Loaded:
    with path.open("rb") as file:
        shape, dtype = npy_header(file)
        if not is_numeric(dtype):
            raise ValueError(f"it holds {dtype} values, not numbers")
        if stays(shape, dtype):
            if path.stat().st_size - file.tell() < math.prod(shape) * dtype.itemsize:
                raise ValueError("it ends before its array does")
            return Loaded(stored(path, None, shape, dtype))
        check_size(shape)
        file.seek(0)
        return Loaded(np.lib.format.read_array(file, allow_pickle=False))


def read_npz(path: Path, key: str | None) -> Loaded:
    with zipfile.ZipFile(path) as archive:
        shapes = {}
        for name in archive.namelist():
            if name.endswith(".npy"):
                with archive.open(name) as file:
                    shape, dtype = npy_header(file)
                if is_numeric(dtype):
                    shapes[name.removesuffix(".npy")] = shape
        key, notes = choose(shapes, key)
        check_size(shapes[key])
        with archive.open(f"{key}.npy") as file:
            return Loaded(np.lib.format.read_array(file, allow_pickle=False), notes=notes)


def npy_header(file: Any) -> tuple[Shape, np.dtype]:
    is_first_version = np.lib.format.read_magic(file) == (1, 0)
    formats = np.lib.format
    reader = formats.read_array_header_1_0 if is_first_version else formats.read_array_header_2_0
    shape, _, dtype = reader(file)
    return shape, dtype


def read_mat(path: Path, key: str | None) -> Loaded:
    import h5py
    import scipy.io

    if h5py.is_hdf5(path):
        return read_hdf5(path, key, lambda shape, dtype: False)
    variables = {name: (shape, kind) for name, shape, kind in scipy.io.whosmat(path)}
    shapes = {
        name: shape for name, (shape, kind) in variables.items() if kind not in ("char", "struct")
    }
    structs = [name for name, (_, kind) in variables.items() if kind == "struct"]
    contents = scipy.io.loadmat(path, variable_names=structs) if structs else {}
    fields = dict(pair for name in structs for pair in _struct_fields(name, contents[name]))
    # A cell array may be the real data, so nothing is chosen over it without asking.
    cells = [name for name, (_, kind) in variables.items() if kind == "cell"]
    key, notes = choose(shapes | {name: array.shape for name, array in fields.items()}, key, cells)
    if key in fields:
        return Loaded(fields[key], notes=notes)
    check_size(shapes[key])
    kind = variables[key][1]
    if kind not in (*_MATLAB_DTYPES, "sparse"):
        raise ValueError(f"{key} is a MATLAB {kind}; save it as a numeric array")
    array = scipy.io.loadmat(path, variable_names=[key])[key]
    array = array.toarray() if hasattr(array, "toarray") else array
    # MATLAB saves whole-numbered doubles as small integers. SciPy's `mat_dtype` would undo that,
    # but it drops imaginary parts.
    if array.dtype.kind != "c":
        array = array.astype(_MATLAB_DTYPES.get(kind, "float64"), copy=False)
    return Loaded(array, notes=notes)


def _struct_fields(name: str, value: Any) -> Iterator[tuple[str, Array]]:
    if isinstance(value, np.ndarray) and is_numeric(value.dtype):
        yield name, value
    elif isinstance(value, np.ndarray) and value.dtype.names and value.size == 1:
        for field in value.dtype.names:
            yield from _struct_fields(f"{name}/{field}", value[field].item())


def read_hdf5(path: Path, key: str | None, stays: Stays) -> Loaded:
    import h5py

    shapes, others = {}, []

    def note(name: str, item: Any) -> None:
        if "MATLAB_sparse" in item.attrs or _matlab_class(item) == "cell":
            others.append(name)
        if any(name == other or name.startswith(f"{other}/") for other in others):
            return
        if isinstance(item, h5py.Dataset) and item.shape is not None and not name.startswith("#"):
            kind = _matlab_class(item)
            has_numbers = is_numeric(item.dtype) or item.dtype.names == ("real", "imag")
            if has_numbers and kind in (None, *_MATLAB_DTYPES):
                shapes[name] = item.shape[::-1] if kind else item.shape

    with h5py.File(path, "r") as file:
        file.visititems(note)
        others = [name for name in others if not name.startswith("#")]
        key, notes = choose(shapes | dict.fromkeys(others, ()), key, others)
        if key in others:
            raise ValueError(f"{key} is a MATLAB cell or sparse array; save it as a full one")
        dataset = file[key]
        if dataset.external or dataset.is_virtual:
            raise ValueError(f"{key} only points at other files; save a copy that holds the data")
        kind = _matlab_class(dataset)
        if kind is None and is_numeric(dataset.dtype) and stays(dataset.shape, dataset.dtype):
            return Loaded(stored(path, key, dataset.shape, dataset.dtype), notes=notes)
        check_size(dataset.shape)
        array = np.asarray(dataset)
    if array.dtype.names:
        array = array["real"] + 1j * array["imag"]
    if kind == "logical":
        array = array.astype(bool)
    # MATLAB's arrays are column-major, so HDF5 sees their axes reversed.
    return Loaded(array.T if kind else array, notes=notes)


def _matlab_class(dataset: Any) -> str | None:
    kind = dataset.attrs.get("MATLAB_class")
    return kind.decode() if isinstance(kind, bytes) else kind
