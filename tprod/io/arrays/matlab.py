"""MATLAB's files. Those of version 7.3 are HDF5."""

import functools
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tprod.io.arrays.hdf5 import MATLAB_DTYPES, read_hdf5
from tprod.io.arrays.matlab_elements import check_elements
from tprod.io.atomic import replacing
from tprod.io.loaded import Loaded, check_size, choose, is_numeric, notes_on_others


def read_mat(path: Path, key: str | None) -> Loaded:
    import h5py
    import scipy.io

    if h5py.is_hdf5(path):
        return read_hdf5(path, key, lambda shape, dtype: False)
    with path.open("rb") as file:
        if file.read(2) == b"# ":
            raise ValueError("it is in Octave's text format; save it with -v7")
        check_elements(file)
    load = functools.partial(scipy.io.loadmat, path, spmatrix=False)
    kinds, shapes, structs, texts = {}, {}, [], []
    for name, shape, kind in scipy.io.whosmat(path):
        if kind == "struct" and shape == (1, 1):
            structs.append(name)
        elif kind == "char":
            texts.append(name)
        else:
            kinds[name], shapes[name] = kind, shape
    contents = load(variable_names=structs) if structs else {}
    every = dict(pair for name in structs for pair in _fields(name, contents[name]))
    fields = {name: value for name, value in every.items() if not _is_text(value)}
    texts += [name for name in every if name not in fields]
    for name, value in fields.items():
        kinds[name], shapes[name] = _kind_of(value), value.shape
    # These may be the real data, so nothing is chosen over them without asking.
    nested = [name for name, kind in kinds.items() if kind in ("cell", "struct")]
    key, notes = choose(shapes, key, nested)
    kind, notes = kinds[key], notes or notes_on_others(key, texts)
    if kind not in (*MATLAB_DTYPES, "sparse", "field"):
        raise ValueError(f"{key} is a MATLAB {kind}; save it as a numeric array")
    check_size(shapes[key])
    array = fields[key] if key in fields else load(variable_names=[key])[key]
    if hasattr(array, "indptr"):  # A sparse matrix would write wherever its indices point.
        array.check_format()
        if (np.diff(array.indptr) < 0).any():  # SciPy looks at this only if there are entries.
            raise ValueError("it is damaged")
    # MATLAB saves whole-numbered doubles as small integers. SciPy's `mat_dtype` undoes that, but
    # drops imaginary parts, so it is used only where nothing else tells the class.
    if key in fields and array.dtype.kind in "iu":
        name = key.partition("/")[0]
        with warnings.catch_warnings(action="ignore", category=np.exceptions.ComplexWarning):
            struct = load(variable_names=[name], mat_dtype=True)[name]
        array = dict(_fields(name, struct))[key]
    elif key not in fields and array.dtype.kind != "c":
        array = array.astype(MATLAB_DTYPES.get(kind, "float64"), copy=False)
    array = array.toarray() if hasattr(array, "toarray") else array
    return Loaded(array, notes=notes)


def write_mat(path: Path, arrays: Mapping[str, Any]) -> None:
    import scipy.io

    if any(getattr(array, "dtype", None) == np.float16 for array in arrays.values()):
        raise ValueError("MATLAB has no float16")
    with replacing(path) as draft, draft.open("wb") as file:
        scipy.io.savemat(file, dict(arrays))


def _fields(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """All that a struct holds, at any depth."""
    if not hasattr(value, "dtype"):
        return
    if value.dtype.names and value.size == 1:
        for field in value.dtype.names:
            yield from _fields(f"{name}/{field}", value[field].item())
    else:
        yield name, value


def _is_text(value: Any) -> bool:
    if value.dtype.kind == "O":
        return all(np.ndim(cell) <= 1 for cell in value.flat)
    return bool(value.dtype.kind == "U")


def _kind_of(value: Any) -> str:
    return "field" if is_numeric(value.dtype) else "struct" if value.dtype.names else "cell"
