"""Cutting time into windows."""

import datetime
import math
import re
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from tprod.arrays import Array
from tprod.io.tables import dates

Window: TypeAlias = str | float | datetime.timedelta | None
"""A length such as "14d", a number in the times' own unit, "distinct", or None to choose."""

MOST_WINDOWS = 2**24

# Past this, windows that are nearly all empty point to a mistake.
_MANY_WINDOWS = 4096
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


class TimeAxis(NamedTuple):
    """A graph's windows, and how its times were written.

    Times are held in seconds since 1970 if `are_dates`, and otherwise in their own unit.
    """

    are_dates: bool
    are_written_dates: bool = False
    """As against Unix times."""
    units_per_second: int = 1
    date_format: str | None = None
    window: str = "distinct"
    """As the argument would spell it."""
    is_chosen: bool = True
    """Whether the user left the window to tprod."""
    bounds: Array = np.zeros(0)
    """Where each window starts, and where the last one ends."""

    @classmethod
    def of(cls, times: dates.Times, date_format: str | None) -> "TimeAxis":
        """The axis for these times, not yet cut."""
        middle, units = 0.0 if times.are_dates else float(np.median(times.values)), 1
        while middle / units >= _LATEST:
            units *= 1000
        return cls(times.are_dates or middle >= _EARLIEST, times.are_dates, units, date_format)

    def read(self, column: pd.Series) -> Array:
        """Further times, spelt as the graph's own were, or given as datetimes."""
        is_plain = column.dtype.kind in "iuf" and not self.are_written_dates
        values, are_dates = dates.times(column, dates.NUMBER if is_plain else self.date_format)
        if are_dates and not self.are_dates:
            raise ValueError(f"{column.name} holds dates, but the graph's times are plain numbers")
        if self.are_written_dates and not are_dates and np.median(values) < _EARLIEST:
            raise ValueError(f"{column.name} holds plain numbers, but the graph's times are dates")
        return values if are_dates else values / self.units_per_second

    def show(self, times: Array) -> Array:
        """As `datetime64` in UTC, if they are dates."""
        if not self.are_dates:
            return times
        return np.round(1000 * times).astype(np.int64).astype("datetime64[ms]")

    def window_of(self, times: Array) -> Array:
        """−1 before the first, and their number after the last.

        Where each distinct time is a window, a time between two belongs to the later.
        """
        if self.window == "distinct":
            return np.searchsorted(self.bounds[:-1], times)
        return np.searchsorted(self.bounds, times, "right") - 1

    def length(self, window: str) -> float | None:
        """Of windows that are spelt so, in the unit that times are held in."""
        if window.lower() == "distinct":
            return None
        units = self.units_per_second
        return _length(window, units, self.are_written_dates) / units

    def cut(self, times: Array, window: Window) -> "TimeAxis":
        """Half-open windows from the first of the rising `times`, or one for each distinct time."""
        if isinstance(window, datetime.timedelta):
            window = f"{window.total_seconds():f}s"
        spelt = _choose(times, self.are_dates) if window is None else str(window).strip()
        length, span, has_unit = self.length(spelt), times[-1] - times[0], spelt[-1].isalpha()
        if length is None:
            spelt, starts = "distinct", times[np.diff(times, prepend=-np.inf) > 0]
            _require_few(len(starts), len(starts), spelt)
            bounds = np.append(starts, np.nextafter(times[-1], np.inf))
        elif self.are_dates and has_unit and (months := length / _UNITS["month"]) % 1 == 0:
            bounds = _by_calendar(times, int(months), spelt)
        elif has_unit and not self.are_dates and 0 < span < length:
            raise ValueError(
                f"the times run from {times[0]:g} to {times[-1]:g}, which as seconds is less than "
                f"window {spelt}; give a number in their own unit"
            )
        else:
            bounds = _by_length(times, length, spelt)
        return self._replace(window=spelt, is_chosen=window is None, bounds=bounds)


def _by_length(times: Array, length: float, spelt: str) -> Array:
    # A billionth of a window, so that 0.3 falls in the fourth window of length 0.1.
    index = np.floor((times - times[0]) / length + 1e-9)
    firsts = np.flatnonzero(np.diff(index, prepend=-1))
    _require_few(index[-1] + 1, len(firsts), spelt)
    bounds, used = times[0] + length * np.arange(index[-1] + 2), index[firsts].astype(int)
    bounds[used] = np.minimum(bounds[used], times[firsts])
    return bounds


def _by_calendar(seconds: Array, months: int, spelt: str) -> Array:
    """From the start of the first month, or of the first year for whole years."""
    moments = np.floor(seconds).astype(np.int64).astype("datetime64[s]")
    month = moments.astype("datetime64[M]").astype(np.int64)
    first = month[0] - (month[0] % 12 if months % 12 == 0 else 0)
    index = (month - first) // months
    _require_few(index[-1] + 1, len(np.unique(index)), spelt)
    bounds = (first + months * np.arange(index[-1] + 2)).astype("datetime64[M]")
    return bounds.astype("datetime64[s]").astype(float)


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
    if 1 + np.count_nonzero(np.diff(values)) <= 2 * wanted:
        return "distinct"
    ideal = np.ptp(values) / wanted
    if are_dates:
        return min(_USUAL_LENGTHS.split(), key=lambda x: abs(math.log(_length(x, 1, True) / ideal)))
    return f"{ideal:.1g}" if ideal < 1 else f"{float(f'{ideal:.1g}'):.0f}"


def _require_few(count: float, used: float, spelt: str) -> None:
    if count > MOST_WINDOWS:
        raise ValueError(
            f"window {spelt} gives {count:,.0f} windows, past the limit of {MOST_WINDOWS:,}; "
            "choose a longer one, and check the times for a stray value"
        )
    if count > max(_MANY_WINDOWS, 10 * used):
        raise ValueError(
            f"window {spelt} gives {count:,.0f} windows, of which only {used:,} have events; "
            "choose a longer one, and check the times for a stray value"
        )
