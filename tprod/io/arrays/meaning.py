"""Between what a file stores and what it means: codes for no data, and scaled integers."""

import math
from dataclasses import replace

import numpy as np

from tprod.arrays import Array
from tprod.arrays.missing import Codes, NoData, listed, missing_entries
from tprod.io.loaded import Loaded


class MissingEntriesError(ValueError):
    """Work that needs every entry was asked of an array with gaps."""


def interpreted(stored: Loaded) -> Loaded:
    """With the declared entries masked, and scaled integers as their measurements."""
    values, mask = np.ma.getdata(stored.array), np.ma.getmask(stored.array)
    if stored.no_data and (found := stored.no_data.found_in(values)).any():
        mask = mask | found
    if stored.scaling:
        values = stored.scaling.measurements(values)
    if mask is not np.ma.nomask or np.ma.isMaskedArray(stored.array):
        codes = () if stored.scaling else stored.no_data.codes
        values = np.ma.masked_array(values, mask, fill_value=codes[0] if codes else None)
    return replace(stored, array=values)


def as_stored(loaded: Loaded) -> Loaded:
    """The inverse of `interpreted`. Values between the integers are never rounded to them."""
    if loaded.scaling is None:
        return loaded
    array = loaded.array
    is_real = isinstance(array, np.ndarray) and array.dtype.kind != "c"
    integers = loaded.scaling.integers(np.ma.getdata(array)) if is_real else None
    if integers is None:
        return unscaled(loaded)
    if np.ma.isMaskedArray(array):
        integers = np.ma.masked_array(integers, array.mask)
    return replace(loaded, array=integers)


def unscaled(loaded: Loaded) -> Loaded:
    """As plain measurements. A stored code means nothing among them, so gaps become NaN."""
    if loaded.scaling is None:
        return loaded
    array = loaded.array
    if np.ma.is_masked(array) and array.dtype.kind in "fc":
        array = array.filled(np.nan)
    return replace(loaded, array=array, no_data=NoData(), scaling=None)


def with_codes(stored: Loaded, missing: Codes) -> Loaded:
    """With further codes for no data, which are given as measurements."""
    codes = listed(missing)
    if stored.scaling:
        _, scale, offset = stored.scaling
        codes = [round((code - offset) / scale) for code in codes if math.isfinite(code)]
    return replace(stored, no_data=stored.no_data.adding(codes, stored.array.dtype))


def gaps_of(loaded: Loaded) -> Array:
    """True where an entry is missing."""
    return missing_entries(loaded.array, None if loaded.scaling else loaded.no_data)


def complete_entries(name: str, array: Array) -> Array:
    """A NumPy array without a mask, unless the mask hides something."""
    if np.ma.is_masked(array):
        raise MissingEntriesError(
            f"{name} has entries that are marked as no data; fill them in first, with "
            "tprod recover or tprod.complete"
        )
    return np.ma.getdata(array)


def without_mask(stored: Loaded, most_codes: float = 0) -> Loaded:
    """For a format that can declare so many codes, with the codes that it must declare.

    Masked entries that do not already read as missing take the first code, or else NaN, or else
    an integer that no other entry has.
    """
    array, no_data = stored.array, stored.no_data
    if most_codes == 1:
        array = np.ma.masked_array(array, no_data.found_in(np.ma.getdata(array)))
        no_data = NoData(no_data.codes[:1])
    values = np.ma.getdata(array)
    if np.ma.is_masked(array) and (hidden := array.mask & ~missing_entries(values, no_data)).any():
        if not no_data.codes:
            no_data = no_data.adding(_new_code(array, can_declare=most_codes > 0), values.dtype)
        values = np.where(hidden, np.array(no_data.codes[0], values.dtype), values)
    return replace(stored, array=values, no_data=no_data)


def _new_code(array: Array, can_declare: bool) -> float:
    if array.dtype.kind in "fc":
        return math.nan
    if can_declare and array.dtype.kind in "iu":
        limits = np.iinfo(array.dtype)
        for code in (limits.min or limits.max, limits.max, limits.min):
            if not np.ma.filled(array == code, False).any():
                return code
    raise ValueError(
        f"there is no way to mark the masked entries of {array.dtype} in it; convert them to "
        "floats, give them values with .filled(...), or write .tif, .nc or .h5"
    )
