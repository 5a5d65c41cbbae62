"""netCDF files, through the netCDF4 library."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tprod.arrays import Array, extras
from tprod.io.arrays import labels
from tprod.io.arrays.as_json import decode, encode
from tprod.io.atomic import replacing
from tprod.io.loaded import Loaded, check_size, is_numeric
from tprod.io.scaling import Scaling

SUFFIXES = (".nc", ".nc4", ".cdf")
_SCALING = ("scale_factor", "add_offset")
_CLASSIC_DTYPES = ("int8", "int16", "int32", "float32", "float64")
_NEVER_WRITTEN = 9.969209968386869e36


def _library() -> Any:
    try:
        import netCDF4
    except ImportError:
        raise extras.missing("formats", "netCDF") from None
    return netCDF4


def read_netcdf(path: Path, key: str | None) -> Loaded:
    # The library would take some relative names for addresses on the web.
    with _library().Dataset(path.resolve()) as file:
        file.set_auto_maskandscale(False)
        file.set_auto_chartostring(False)
        sources = dict(_walk(file))
        _require_whole(path, file.data_model, list(sources.values()))
        variables = {name: _variable(source) for name, source in sources.items()}
        numeric = {
            name: x for name, x in variables.items() if is_numeric(np.dtype(sources[name].dtype))
        }
        key, notes = labels.choose_variable(numeric, key)
        check_size(variables[key].shape)
        attributes = variables[key].attributes
        array = _with_true_sign(variables[key].read(), attributes)
        factors = {name: attributes.pop(name) for name in _SCALING if name in attributes}
        metadata = labels.describe(key, variables, vars(file))
        if metadata:
            metadata["labels"]["netcdf"] = {
                "model": file.data_model,
                "unlimited": [name for name, dim in file.dimensions.items() if dim.isunlimited()],
                "scaling": encode(factors),
            }
    is_unwritten = array.dtype.kind == "f" and (array == _NEVER_WRITTEN).any()
    no_data = labels.declared(attributes, array.dtype, _NEVER_WRITTEN if is_unwritten else None)
    scale, offset = float(factors.get(_SCALING[0], 1)), float(factors.get(_SCALING[1], 0))
    scaling = None if (scale, offset) == (1, 0) else Scaling(array.dtype, scale, offset)
    return Loaded(array, variables[key].dims or (), notes, metadata, no_data, scaling)


def _walk(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, variable in group.variables.items():
        yield prefix + name, variable
    for name, inner in group.groups.items():
        yield from _walk(inner, f"{prefix}{name}/")


def _variable(source: Any) -> labels.Variable:
    attributes = dict(vars(source))
    return labels.Variable(
        source.shape, source.dimensions, attributes, lambda: np.asarray(source[...])
    )


def _require_whole(path: Path, model: str, sources: list[Any]) -> None:
    """The library reads zeros past the end of a file in the classic formats."""
    if not model.startswith("NETCDF3"):
        return
    if sum(math.prod(x.shape) * x.dtype.itemsize for x in sources) > path.stat().st_size:
        raise ValueError("it is cut short")
    if model != "NETCDF3_64BIT_DATA":
        import scipy.io

        try:  # SciPy maps each variable to its place in the file, and so finds a small cut too.
            scipy.io.netcdf_file(path, mmap=True).close()
        except ValueError:
            raise ValueError("it is cut short") from None


def _with_true_sign(array: Array, attributes: dict[str, Any]) -> Array:
    """The classic formats have no unsigned integers, and mark them with an attribute."""
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    if array.dtype.kind != "i" or str(attributes.pop("_Unsigned", "")).lower() != "true":
        return array
    unsigned = np.dtype(f"u{array.itemsize}")
    for name, value in attributes.items():
        if getattr(value, "dtype", None) is not None and value.dtype == array.dtype:
            attributes[name] = value.view(unsigned)
    return array.view(unsigned)


def write_netcdf(path: Path, stored: Loaded) -> None:
    name, variables, file_attributes = labels.variables_of(stored)
    source = stored.metadata.get("labels", {}).get("netcdf", {})
    if variables[name].dims is None:
        dims = tuple(axis.replace(" ", "_") for axis in stored.axes)
        is_distinct = len(set(dims)) == len(dims)
        variables[name] = variables[name]._replace(dims=dims if is_distinct else None)
    if stored.scaling:
        own = dict(zip(_SCALING, stored.scaling[1:], strict=True))
        variables[name].attributes.update(decode(source.get("scaling")) or own)
    is_classic = stored.array.dtype.name in _CLASSIC_DTYPES
    model = source.get("model", "NETCDF4") if is_classic else "NETCDF4"
    with replacing(path) as draft, _library().Dataset(draft, "w", format=model) as file:
        file.setncatts(file_attributes)
        for own_name, variable in variables.items():
            _add(file, own_name, variable, source.get("unlimited", ()))


def _add(file: Any, name: str, variable: labels.Variable, unlimited: Any) -> None:
    values, attributes = variable.read(), dict(variable.attributes)
    dims = variable.dims or [f"{name}_{axis}" for axis in range(values.ndim)]
    for dim, length in zip(dims, values.shape, strict=True):
        if dim not in file.dimensions:
            file.createDimension(dim, None if dim in unlimited else length)
    is_text, fill = values.dtype.kind == "U", attributes.pop("_FillValue", None)
    target = file.createVariable(
        name, str if is_text else values.dtype.str[1:], dims, fill_value=fill
    )
    target.set_auto_maskandscale(False)
    target.set_auto_chartostring(False)
    target.setncatts(attributes)
    target[...] = values.astype(object) if is_text else values
