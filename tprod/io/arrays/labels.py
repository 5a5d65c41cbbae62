"""Names, coordinates and attributes, as netCDF, HDF5, Zarr and xarray share them.

They follow the CF conventions. `Loaded.metadata["labels"]` holds them as JSON: see docs/format.md.
"""

import functools
import json
import posixpath
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tprod.arrays import Array
from tprod.arrays.missing import NoData
from tprod.io.arrays.as_json import decode, encode
from tprod.io.loaded import Loaded, Shape, check_size, choose

_CODES = ("_FillValue", "missing_value", "FillValue", "MissingValue", "Data_Ignore_Value")
_LIMITS = ("valid_range", "valid_min", "valid_max")
_REFERENCES = ("coordinates", "bounds", "climatology", "grid_mapping")
_OF_CLASSES = ("flag_values", "flag_masks")


class Variable(NamedTuple):
    shape: Shape
    dims: tuple[str, ...] | None
    """None where the file does not name them."""
    attributes: dict[str, Any]
    read: Callable[[], Array]


def in_memory(values: Array, dims: Sequence[str] | None, attributes: dict[str, Any]) -> Variable:
    read = functools.partial(np.asarray, values)
    return Variable(np.shape(values), None if dims is None else tuple(dims), attributes, read)


def choose_variable(
    variables: Mapping[str, Variable], key: str | None, rivals: Sequence[str] = ()
) -> tuple[str, list[str]]:
    """As `choose`. Variables that only describe others, such as cell bounds, must be asked for."""
    describing = {other for variable in variables.values() for other in _named_by(variable)}
    shapes = {name: variable.shape for name, variable in variables.items()}
    data = {name: x for name, x in shapes.items() if posixpath.basename(name) not in describing}
    offered = data if data and key is None else shapes
    return choose(offered | dict.fromkeys(rivals, ()), key, rivals)


def _named_by(variable: Variable) -> list[str]:
    texts = (encode(variable.attributes.get(name, "")) for name in _REFERENCES)
    words = " ".join(text for text in texts if isinstance(text, str)).replace(":", " ").split()
    return [*(variable.dims or ()), *map(posixpath.basename, words)]


def declared(attributes: Mapping[str, Any], dtype: np.dtype, fill: Any = None) -> NoData:
    """What the attributes say of missing entries. `fill` is the value of those never written."""
    codes = [code for name in _CODES for code in _numbers(attributes.get(name))]
    # Zero is what HDF5 and Zarr fill with when nobody has chosen a code, and NaN needs no mask.
    codes += [code for code in _numbers(fill) if code and code == code and dtype.kind != "b"]
    stated = {name: np.ravel(attributes[name]) for name in _LIMITS if name in attributes}
    # A range of another dtype is often in other units than the stored values.
    limits = {name: x.tolist() for name, x in stated.items() if x.dtype.name == dtype.name}
    if not limits or dtype.kind not in "iuf":
        return NoData.of(codes, dtype)
    widest: Any = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    ends = [*limits.get("valid_min", [widest.min]), *limits.get("valid_max", [widest.max])]
    ends = limits.get("valid_range", ends)
    return NoData.of(codes, dtype, ends if len(ends) == 2 else None)


def _numbers(value: Any) -> list[Any]:
    values = np.ravel(value)
    if values.dtype.kind in "SU":  # Some programs write "-9999".
        try:
            return values.astype(float).tolist()
        except ValueError:
            return []
    return values.tolist() if values.dtype.kind in "iuf" else []


def describe(
    key: str, variables: Mapping[str, Variable], file_attributes: Mapping[str, Any]
) -> dict[str, Any]:
    """The metadata of one variable of a file, which is empty if the file says nothing of it."""
    main, companions = variables[key], _companions(key, variables)
    if not (main.dims or main.attributes or companions or file_attributes):
        return {}
    return metadata_of(posixpath.basename(key), main, companions, file_attributes)


def metadata_of(
    name: Any,
    main: Variable,
    companions: Mapping[str, Variable],
    file_attributes: Mapping[str, Any],
) -> dict[str, Any]:
    labels = {
        "name": encode(name),
        "dims": main.dims,
        "attributes": encode(main.attributes),
        "file": encode(file_attributes),
        "variables": {own: _encoded(variable) for own, variable in companions.items()},
    }
    has_classes = any(name in main.attributes for name in _OF_CLASSES)
    return {"labels": labels} | ({"classes": True} if has_classes else {})


def _encoded(variable: Variable) -> dict[str, Any]:
    check_size(variable.shape)
    values, attributes = encode(np.asarray(variable.read())), encode(variable.attributes)
    return {"dims": variable.dims, "values": values, "attributes": attributes}


def _companions(key: str, variables: Mapping[str, Variable]) -> dict[str, Variable]:
    """Coordinates and what they refer to, from the variable's own group or those around it."""
    main, group = variables[key], posixpath.dirname(key)
    in_reach = {
        posixpath.basename(name): variables[name]
        for name in sorted(variables, key=len)
        if f"{group}/".startswith(f"{posixpath.dirname(name)}/".lstrip("/"))
    }
    del in_reach[posixpath.basename(key)]
    # Without named dimensions, a vector as long as an axis is taken to label it, as wavelengths do.
    vectors = [(length,) for length in main.shape]
    wanted = [name for name, x in in_reach.items() if x.dims is None and x.shape in vectors]
    wanted += _named_by(main)
    found: dict[str, Variable] = {}
    while wanted:
        if (name := wanted.pop(0)) in in_reach and name not in found:
            found[name] = in_reach[name]
            wanted += _named_by(found[name])
    return found


def companions_of(labels: Mapping[str, Any]) -> dict[str, Variable]:
    return {
        name: in_memory(decode(x["values"]), x["dims"], decode(x["attributes"]))
        for name, x in labels.get("variables", {}).items()
    }


def variables_of(stored: Loaded) -> tuple[str, dict[str, Variable], dict[str, Any]]:
    """What to write: the array's name, it and its companions, and the file's attributes."""
    labels, dtype = stored.metadata.get("labels", {}), stored.array.dtype
    attributes, no_data = decode(labels.get("attributes")) or {}, stored.no_data
    if repr(declared(attributes, dtype)) != repr(no_data):
        attributes = {name: x for name, x in attributes.items() if name not in _CODES + _LIMITS}
        if no_data.codes:
            attributes["_FillValue"] = np.array(no_data.codes[0], dtype)[()]
        if no_data.codes[1:]:
            attributes["missing_value"] = np.array(no_data.codes, dtype)
        if no_data.valid_range:
            attributes["valid_range"] = np.array(no_data.valid_range, dtype)
    companions, name = companions_of(labels), str(labels.get("name") or "data")
    # CF knows a coordinate that is not named after its dimension only from this list.
    listed = {other for variable in companions.values() for other in _named_by(variable)}
    main = in_memory(stored.array, labels.get("dims"), attributes)
    unlisted = [x for x in companions if x not in {*listed, *_named_by(main)}]
    if unlisted := [x for x in unlisted if main.dims and companions[x].dims is not None]:
        attributes["coordinates"] = " ".join([attributes.get("coordinates", ""), *unlisted]).strip()
    variables = {
        own: variable._replace(attributes=_flat(variable.attributes))
        for own, variable in (companions | {name: main}).items()
    }
    return name, variables, _flat(decode(labels.get("file")) or {})


def _flat(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Files take text, numbers and lists of either. Zarr's and xarray's others become JSON."""

    def is_flat(value: Any) -> bool:
        if isinstance(value, list):
            return {*map(type, value)} in ({str}, {int}, {float}, {int, float})
        return value is not None and not isinstance(value, dict | bool)

    return {
        name: value if is_flat(value) else json.dumps(value, default=lambda x: x.tolist())
        for name, value in attributes.items()
    }


def notes_on(attributes: Mapping[str, Any]) -> list[str]:
    """Outside netCDF, some multiply by a scale factor and some divide."""
    found = [name for name in attributes if name.lower() in ("scale_factor", "add_offset")]
    return [f"the values are as stored, without {' and '.join(found)}"] if found else []


def has_rows_upwards(loaded: Loaded) -> bool:
    """Whether a map's first row is its southernmost, so that it is drawn from below."""
    if not (labels := loaded.metadata.get("labels")) or loaded.array.ndim < 2:
        return False
    name = loaded.axes[loaded.plane()[0]]
    if name.lower() not in ("lat", "latitude", "y") or name not in labels["variables"]:
        return False
    first, last = np.ravel(decode(labels["variables"][name]["values"]))[[0, -1]]
    return bool(first < last)


def of_slice(labels: dict[str, Any], axis: int, index: int) -> dict[str, Any]:
    """The axis goes, and its coordinates become scalars."""
    if labels["dims"] is None:
        return labels
    dims = list(labels["dims"])
    cut, variables = dims.pop(axis), dict(labels["variables"])
    for name, variable in companions_of(labels).items():
        if variable.dims and cut in variable.dims:
            values = variable.read().take(index, variable.dims.index(cut))
            rest = [dim for dim in variable.dims if dim != cut]
            variables[name] = variables[name] | _encoded(
                in_memory(values, rest, variable.attributes)
            )
    return labels | {"dims": dims, "variables": variables}
