"""Cutting time into windows."""

import datetime
import math
import re
from typing import NamedTuple, TypeAlias

import numpy as np

from tprod.arrays import Array
from tprod.io.tables.dates import Times

Window: TypeAlias = str | float | datetime.timedelta | None
"""A length such as "14d", a number in the times' own unit, "distinct", or None to choose."""

MOST_WINDOWS = 4096

_DAY = 86400
_UNITS = {
    **dict.fromkeys(("s", "sec", "second"), 1),
    **dict.fromkeys(("min", "minute"), 60),
    **dict.fromkeys(("h", "hr", "hour"), 3600),
    **dict.fromkeys(("d", "day"), _DAY),
    **dict.fromkeys(("w", "wk", "week"), 7 * _DAY),
    **dict.fromkeys(("mo", "month"), 365.25 * _DAY / 12),
    **dict.fromkeys(("y", "yr", "year"), 365.25 * _DAY),
}
_USUAL_LENGTHS = "1s 10s 1min 10min 1h 6h 1d 2d 7d 14d 30d 91d 365d"
_USUAL_COUNT, _FEWEST_EVENTS = 100, 30
# Unix times from 1973 to 5138 lie between these in seconds, and a thousand times higher in each
# finer unit.
_EARLIEST, _LATEST = 1e8, 1e11


class Windows(NamedTuple):
    of_events: Array
    starts: Array
    """In seconds since 1970 if `are_dates`, and otherwise in the times' own unit."""
    are_dates: bool
    length: str
    """As `window` would spell it."""
    last_is_partial: bool


def cut(times: Times, window: Window) -> Windows:
    """Half-open windows from the earliest time, or one for each distinct time."""
    values, are_dates = times
    units_per_second = 1
    if not are_dates and (middle := float(np.median(values))) >= _EARLIEST:
        are_dates = True
        while middle / units_per_second >= _LATEST:
            units_per_second *= 1000
    if isinstance(window, datetime.timedelta):
        window = f"{window.total_seconds():f}s"
    spelt = _choose(values / units_per_second, are_dates) if window is None else str(window).strip()
    if spelt.lower() == "distinct":
        starts, index = np.unique(values, return_inverse=True)
        _require_few(len(starts), spelt)
        return Windows(index, starts / units_per_second, are_dates, "distinct", False)
    length = _length(spelt, units_per_second, times.are_dates)
    first, span = values.min(), np.ptp(values)
    months = length / units_per_second / _UNITS["month"]
    has_unit = spelt[-1].isalpha()
    if are_dates and has_unit and months % 1 == 0:
        return _by_calendar(values / units_per_second, int(months), spelt)
    if has_unit and not are_dates and 0 < span < length:
        raise ValueError(
            f"the times run from {first:g} to {first + span:g}, which as seconds is less than "
            f"window {spelt}; give a number in their own unit"
        )
    _require_few(span // length + 1, spelt)
    # A billionth of a window, so that 0.3 falls in the fourth window of length 0.1.
    index = np.floor((values - first) / length + 1e-9).astype(np.int64)
    starts = (first + length * np.arange(index.max() + 1)) / units_per_second
    return Windows(index, starts, are_dates, spelt, True)


def _by_calendar(seconds: Array, months: int, spelt: str) -> Windows:
    """From the start of the first month, or of the first year for whole years."""
    month = (
        np.floor(seconds)
        .astype(np.int64)
        .astype("datetime64[s]")
        .astype("datetime64[M]")
        .astype(np.int64)
    )
    first = month.min() - (month.min() % 12 if months % 12 == 0 else 0)
    index = (month - first) // months
    _require_few(index.max() + 1, spelt)
    starts = (first + months * np.arange(index.max() + 1)).astype("datetime64[M]")
    return Windows(index, starts.astype("datetime64[s]").astype(float), True, spelt, True)


def _length(spelt: str, units_per_second: int, are_written_dates: bool) -> float:
    match = re.fullmatch(r"([\d.]+(?:e[-+]?\d+)?)?\s*([a-z]*)", spelt.lower())
    number, unit = match.groups() if match else ("0", "")
    unit = unit if unit == "s" else unit.removesuffix("s")
    try:
        length = float(number or (1 if unit else 0)) * (
            _UNITS[unit] * units_per_second if unit else 1
        )
    except (KeyError, ValueError):
        length = 0
    if not 0 < length < math.inf or (are_written_dates and not unit):
        raise ValueError(
            f"window is {spelt!r}; give a length in s, min, h, d, w, mo or y, as in 14d, "
            + ("" if are_written_dates else "a number in the times' own unit, ")
            + "or distinct for one window for each time"
        )
    return length


def _choose(values: Array, are_dates: bool) -> str:
    wanted = float(np.clip(len(values) / _FEWEST_EVENTS, 10, _USUAL_COUNT))
    if len(np.unique(values)) <= 2 * wanted:
        return "distinct"
    ideal = np.ptp(values) / wanted
    if are_dates:
        return min(_USUAL_LENGTHS.split(), key=lambda x: abs(math.log(_length(x, 1, True) / ideal)))
    return f"{ideal:.1g}" if ideal < 1 else f"{float(f'{ideal:.1g}'):.0f}"


def _require_few(count: float, spelt: str) -> None:
    if count > MOST_WINDOWS:
        raise ValueError(
            f"window {spelt} gives {count:,.0f} windows, past the limit of {MOST_WINDOWS:,}; "
            "choose a longer one, and check the times for a stray value"
        )
