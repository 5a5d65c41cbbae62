"""HDF5 files, MATLAB's among them."""

import contextlib
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tprod.arrays import Array
from tprod.io.arrays import labels
from tprod.io.arrays.stored import Stays, stored
from tprod.io.atomic import replacing
from tprod.io.loaded import Loaded, Shape, check_size, is_numeric, notes_on_others

SUFFIXES = (".h5", ".hdf5", ".hdf", ".he5")
MATLAB_DTYPES = {"double": "float64", "single": "float32", "logical": "bool"} | {
    name: name for bits in (8, 16, 32, 64) for name in (f"int{bits}", f"uint{bits}")
}
_ELSEWHERE = "only points at other files; save a copy that holds the data"
# The libraries' own records of dimensions.
_BOOKKEEPING = (
    *("CLASS", "NAME", "DIMENSION_LIST", "DIMENSION_LABELS", "REFERENCE_LIST"),
    *("_NCProperties", "_Netcdf4Coordinates", "_Netcdf4Dimid", "_nc3_strict"),
)


def read_hdf5(path: Path, key: str | None, stays: Stays) -> Loaded:
    import h5py

    with h5py.File(path, "r") as file:
        shapes, refusals, others = _survey(file, key)
        variables = {name: _variable(file[name], shape) for name, shape in shapes.items()}
        key, notes = labels.choose_variable(variables, key, list(refusals))
        notes = notes or notes_on_others(key, others)
        if key in refusals:
            raise ValueError(f"{key} {refusals[key]}")
        dataset = file[key]
        if _is_elsewhere(dataset, file):
            raise ValueError(f"{key} {_ELSEWHERE}")
        _require_filters(dataset)
        if _matlab_class(dataset) or not is_numeric(dataset.dtype):
            return Loaded(_read_as_matlab(dataset), notes=notes)
        array: Array
        if stays(dataset.shape, dataset.dtype):
            array = stored(path, functools.partial(_read_part, key), dataset.shape, dataset.dtype)
        else:
            check_size(dataset.shape)
            array = np.asarray(dataset)
        own = {name: x for name, x in variables.items() if not _is_elsewhere(file[name], file)}
        return Loaded(
            array,
            notes=notes + labels.notes_on(variables[key].attributes),
            metadata=labels.describe(key, own, _attributes(file)),
            no_data=labels.declared(variables[key].attributes, dataset.dtype, dataset.fillvalue),
        )


def _read_part(key: str, path: Path, region: Any) -> Array:
    import h5py

    with h5py.File(path, "r") as file:
        return file[key][region]


def _read_as_matlab(dataset: Any) -> Array:
    check_size(dataset.shape)
    array, kind = np.asarray(dataset), _matlab_class(dataset)
    if array.dtype.names:
        array = array["real"] + 1j * array["imag"]
    if kind == "logical":
        array = array.astype(bool)
    # MATLAB's arrays are column-major, so HDF5 sees their axes reversed.
    return array.T if kind else array


def _is_elsewhere(dataset: Any, file: Any) -> bool:
    return bool(dataset.external or dataset.is_virtual or dataset.file != file)


def _variable(dataset: Any, shape: Shape) -> labels.Variable:
    names = [_dimension_name(dataset, axis) for axis in dataset.dims]
    dims = tuple(names) if all(names) else None
    return labels.Variable(shape, dims, _attributes(dataset), lambda: np.asarray(dataset))


def _dimension_name(dataset: Any, axis: Any) -> str:
    scale = axis[0] if len(axis) else dataset if dataset.is_scale else None
    return axis.label or ("" if scale is None else scale.name.rpartition("/")[2])


def _attributes(item: Any) -> dict[str, Any]:
    found = {}
    for name in item.attrs:
        with contextlib.suppress(OSError, TypeError):  # Of a type that h5py does not know.
            if name not in _BOOKKEEPING:
                found[name] = item.attrs[name]
    return found


def write_hdf5(path: Path, loaded: Loaded) -> None:
    import h5py

    name, variables, file_attributes = labels.variables_of(loaded)
    with replacing(path) as draft, h5py.File(draft, "w") as file:
        file.attrs.update(_storable(file_attributes))
        for own, variable in variables.items():
            file.update(_storable({own: variable.read()}))
            file[own].attrs.update(_storable(variable.attributes))
        for own, variable in variables.items():
            for axis, dim in zip(file[own].dims, variable.dims or (), strict=False):
                axis.label = dim
                if dim not in (own, name) and dim in variables and variables[dim].dims == (dim,):
                    file[dim].make_scale(dim)
                    axis.attach_scale(file[dim])


def write_named_hdf5(path: Path, arrays: Mapping[str, Any]) -> None:
    import h5py

    with replacing(path) as draft, h5py.File(draft, "w") as file:
        file.update(arrays)


def _storable(values: Mapping[str, Any]) -> dict[str, Any]:
    """h5py takes text as Python's strings, and not as NumPy's."""
    import h5py

    text = h5py.string_dtype()
    is_text = {
        name: isinstance(x, np.ndarray) and x.dtype.kind == "U" for name, x in values.items()
    }
    return {name: x.astype(text) if is_text[name] else x for name, x in values.items()}


def _survey(file: Any, key: str | None) -> tuple[dict[str, Shape], dict[str, str], list[str]]:
    """The arrays' shapes, why some that may be the real data cannot be read, and all others."""
    import h5py

    shapes, refusals, others, seen = {}, {}, [], set()

    def note(name: str, link: Any) -> None:
        if name.startswith("#") or name.rpartition("/")[0] in refusals:
            return
        if isinstance(link, h5py.ExternalLink):
            refusals[name] = _ELSEWHERE
            return
        # An array's further names count only when they are asked for.
        is_asked = key is not None and name == key.strip("/")
        item = file.get(name) if is_asked or isinstance(link, h5py.HardLink) else None
        if item is None or (item.id in seen and not is_asked):
            return
        seen.add(item.id)
        kind = _matlab_class(item)
        is_nested = isinstance(item, h5py.Dataset) and item.dtype == h5py.ref_dtype
        if "MATLAB_empty" in item.attrs:  # Its entries are only its shape.
            return
        if "MATLAB_sparse" in item.attrs or (is_nested and "#refs#" in file):
            refusals[name] = "is a MATLAB cell, struct or sparse array; save it as a full one"
        elif isinstance(item, h5py.Dataset) and item.shape is not None:
            has_numbers = is_numeric(item.dtype) or item.dtype.names == ("real", "imag")
            if has_numbers and kind in (None, *MATLAB_DTYPES):
                shapes[name] = item.shape[::-1] if kind else item.shape
            else:
                others.append(name)

    file.visititems_links(note)
    return shapes, refusals, others


def _require_filters(dataset: Any) -> None:
    import h5py

    pipeline = dataset.id.get_create_plist()
    for code, _, _, name in map(pipeline.get_filter, range(pipeline.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            raise ValueError(
                f"it is compressed by the plugin {name.decode(errors='replace')[:20] or code}; "
                "set HDF5_PLUGIN_PATH to that plugin's folder, or save it with gzip"
            )


def _matlab_class(dataset: Any) -> str | None:
    kind = dataset.attrs.get("MATLAB_class")
    return kind.decode() if isinstance(kind, bytes) else kind
