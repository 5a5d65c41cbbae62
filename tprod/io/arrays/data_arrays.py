"""xarray's `DataArray`, to and from a `Loaded`."""

import sys
from typing import Any

import numpy as np

from tprod.arrays import as_array, extras, lazy, to_numpy
from tprod.io.arrays import labels
from tprod.io.arrays.as_json import decode
from tprod.io.loaded import Loaded


def as_loaded(name: str, data: Any) -> Loaded:
    """Any array that a user may pass, with its mask and labels."""
    if isinstance(data, Loaded):
        return data
    xarray = sys.modules.get("xarray")
    if xarray is not None and isinstance(data, xarray.DataArray):
        return _from_xarray(data)
    if xarray is not None and isinstance(data, xarray.Dataset):
        raise ValueError(f'{name} is a Dataset; pass one of its variables, as in {name}["tos"]')
    is_kept = lazy.is_dask(data) or isinstance(data, np.ma.MaskedArray) or type(data) is np.ndarray
    return Loaded(data if is_kept else to_numpy(as_array(name, data)))


def _from_xarray(data: Any) -> Loaded:
    from xarray.coders import CFDatetimeCoder, CFTimedeltaCoder

    coordinates, times = {}, {}
    for name, coordinate in data.coords.items():
        plain = coordinate.variable.to_base_variable()
        if plain.dtype.kind == "O" and plain.size and isinstance(plain.values.flat[0], tuple):
            raise ValueError(f"{name} is a MultiIndex; unstack it, or call .reset_index({name!r})")
        # Times become numbers with units, which any format can hold.
        plain.encoding = {}
        coded = CFTimedeltaCoder().encode(CFDatetimeCoder().encode(plain))
        if coded.dtype != plain.dtype:
            times[str(name)] = plain.dtype.str
        own = tuple(map(str, coded.dims))
        coordinates[str(name)] = labels.in_memory(coded.values, own, dict(coded.attrs))
    array, dims = data.data if lazy.is_dask(data.data) else data.values, tuple(map(str, data.dims))
    main = labels.in_memory(array, dims, dict(data.attrs))
    metadata = labels.metadata_of(data.name, main, coordinates, {})
    metadata["labels"]["xarray"] = {"times": times}
    return Loaded(array, dims, metadata=metadata, no_data=labels.declared(data.attrs, data.dtype))


def as_given(loaded: Loaded) -> Any:
    """The `DataArray` that `loaded` was made from, or else its array."""
    described = loaded.metadata.get("labels", {})
    if "xarray" not in described:
        return loaded.array
    try:
        import xarray
    except ImportError:
        raise extras.missing("formats", "a file that holds a DataArray") from None

    coordinates = {}
    for name, variable in labels.companions_of(described).items():
        coordinate = xarray.Variable(variable.dims, variable.read(), variable.attributes)
        if name in described["xarray"]["times"]:
            coordinate = _decoded(coordinate, np.dtype(described["xarray"]["times"][name]))
        coordinates[name] = coordinate
    name, attributes = decode(described["name"]), decode(described["attributes"])
    values = np.ma.getdata(loaded.array)
    return xarray.DataArray(values, coordinates, described["dims"], name, attributes)


def _decoded(times: Any, dtype: np.dtype) -> Any:
    from xarray.coders import CFDatetimeCoder, CFTimedeltaCoder

    if dtype.kind == "O":
        return CFDatetimeCoder(use_cftime=True).decode(times).load()
    unit: Any = np.datetime_data(dtype)[0]
    coder = CFDatetimeCoder if dtype.kind == "M" else CFTimedeltaCoder
    return coder(time_unit=unit).decode(times).load()
