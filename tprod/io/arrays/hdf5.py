"""Reading HDF5 files, MATLAB's among them."""

from pathlib import Path
from typing import Any

import numpy as np

from tprod.io.arrays.stored import Stays, stored
from tprod.io.loaded import Loaded, Shape, check_size, choose, is_numeric

MATLAB_DTYPES = {"double": "float64", "single": "float32", "logical": "bool"} | {
    name: name for bits in (8, 16, 32, 64) for name in (f"int{bits}", f"uint{bits}")
}
_ELSEWHERE = "only points at other files; save a copy that holds the data"


def read_hdf5(path: Path, key: str | None, stays: Stays) -> Loaded:
    import h5py

    with h5py.File(path, "r") as file:
        shapes, refusals = _survey(file, key)
        key, notes = choose(shapes | dict.fromkeys(refusals, ()), key, list(refusals))
        if key in refusals:
            raise ValueError(f"{key} {refusals[key]}")
        dataset = file[key]
        if dataset.external or dataset.is_virtual or dataset.file != file:
            raise ValueError(f"{key} {_ELSEWHERE}")
        _require_filters(dataset)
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


def _survey(file: Any, key: str | None) -> tuple[dict[str, Shape], dict[str, str]]:
    """The shapes of the arrays, and why others that may be the real data cannot be read."""
    import h5py

    shapes, refusals, seen = {}, {}, set()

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

    file.visititems_links(note)
    return shapes, refusals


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
