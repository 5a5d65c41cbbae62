"""The one idea of "missing": NaN, masked entries, and values that are declared to mean no data."""

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from tprod.arrays.libraries import Array

Codes: TypeAlias = float | Sequence[float] | None
"""What a user passes as `missing`: one value that stands for no data, or several."""


@dataclass(frozen=True)
class NoData:
    """The values that stand for no measurement. Make one with `NoData.of`."""

    codes: tuple[float, ...] = ()
    valid_range: tuple[float, float] | None = None
    """The least and the greatest value that is a measurement, where a file declares them."""

    @classmethod
    def of(
        cls, codes: Any, dtype: np.dtype, valid_range: Sequence[float] | None = None
    ) -> "NoData":
        """With each code as `dtype` holds it, and without those that it cannot hold.

        A header's 1e20 is not the float32 that stands for it, so codes are compared in the dtype.
        """
        held = {repr(x): x for code in listed(codes) for x in _as_held(code, dtype)}
        if valid_range is None:
            return cls(tuple(held.values()))
        least, greatest = np.array(valid_range, dtype).tolist()
        return cls(tuple(held.values()), (least, greatest) if least < greatest else None)

    def __bool__(self) -> bool:
        return bool(self.codes or self.valid_range)

    def adding(self, codes: Codes, dtype: np.dtype) -> "NoData":
        return NoData.of([*self.codes, *listed(codes)], dtype, self.valid_range)

    def found_in(self, values: Array) -> Array:
        """Where a NumPy array holds one of the codes, or leaves the valid range."""
        found = np.zeros_like(values, bool, subok=False)
        for code in self.codes:
            found |= values == code
        if self.valid_range:
            found |= (values < self.valid_range[0]) | (values > self.valid_range[1])
        return found

    def steer_clear(self, values: Array) -> Array:
        """Move computed values, in place, to the nearest ones that will not be taken for missing.

        A dark pixel of 1 that is rebuilt as 0 would otherwise become a hole.
        """
        if self.valid_range:
            np.clip(values, *self.valid_range, out=values)
        for code in self.codes:
            if (is_code := values == code).any():
                values[is_code] = self._nearest_valid(code, values.dtype)
        return values

    def _nearest_valid(self, code: float, dtype: np.dtype) -> Any:
        """The first of one step up, one down, two up, and so on."""
        above = below = code
        for _ in self.codes:
            above, below = _step(above, +1, dtype), _step(below, -1, dtype)
            for value in (above, below):
                is_held = math.isfinite(value) and _as_held(value, dtype)
                if is_held and not self.found_in(np.array([value], dtype)).any():
                    return value
        return code


def missing_entries(array: Array, no_data: NoData | None = None) -> Array:
    """True where a NumPy array is NaN, is masked, or holds what `no_data` declares."""
    values = np.ma.getdata(array)
    is_inexact = values.dtype.kind in "fc"
    found = np.isnan(values) if is_inexact else np.zeros_like(values, bool)
    if np.ma.is_masked(array):
        found |= array.mask
    if no_data:
        found |= no_data.found_in(values)
    return np.asarray(found)


def listed(codes: Any) -> list[Any]:
    """A user's `missing` as a list of Python numbers."""
    given = [] if codes is None else np.ravel(np.array(codes, object)).tolist()
    if not all(isinstance(code, numbers.Real) for code in given):
        raise ValueError(f"missing is {codes!r}; give a number, such as -9999, or several")
    return [code.item() if isinstance(code, np.generic) else code for code in given]


def _as_held(code: float, dtype: np.dtype) -> list[float]:
    if dtype.kind in "biu":
        is_bool = dtype.kind == "b"
        least, greatest = (0, 1) if is_bool else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        return [int(code)] if least <= code <= greatest and code == int(code) else []
    limits = np.finfo(dtype)
    with np.errstate(over="ignore"):
        held = float(limits.dtype.type(code))
    found = [held] if math.isinf(held) == math.isinf(code) else []
    # Headers print the greatest float with too few digits, as in -3.40282e+38.
    if math.isclose(abs(code), float(limits.max), rel_tol=1e-5):
        return [math.copysign(float(limits.max), code), *found]
    return found


@np.errstate(over="ignore", under="ignore")
def _step(value: float, direction: int, dtype: np.dtype) -> float:
    if dtype.kind in "biu":
        return value + direction
    return float(np.nextafter(np.finfo(dtype).dtype.type(value), direction * math.inf))
