"""A table's column as times."""

import re
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

from tprod.arrays import Array
from tprod.io.tables.cells import place, try_numbers

_COMPACT = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
# Spellings that spreadsheets write and pandas does not guess.
_SHORT_YEARS = (
    *(mark.join(parts) for mark in "/-." for parts in (("%d", "%m", "%y"), ("%m", "%d", "%y"))),
    *("%y-%m-%d", "%d-%b-%y", "%d %b %y", "%b-%y"),
)
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_TWITTER = "%a %b %d %H:%M:%S %z %Y"
_LARGEST, _LONGEST = 1e20, 64
_HINT = "give their spelling, as in --date-format %d/%m/%Y"


class Times(NamedTuple):
    values: Array
    are_dates: bool
    """If so, `values` are seconds since 1970 in UTC. Otherwise their unit is not known."""


def times(column: pd.Series, date_format: str | None = None) -> Times:
    """Numbers as they are, and dates in any one spelling that can be read in only one way."""
    if column.dtype.kind != "M" and date_format is None:
        values, is_text = try_numbers(column)
        if is_text.mean() < 0.5:
            if not (is_time := np.abs(values) < _LARGEST).all():
                raise ValueError(f"{place(column, ~is_time)}, which is not a time")
            date_format = _spelling_in_digits(values, column.name)
            if date_format is None:
                return Times(values, False)
    if column.dtype.kind in "if":
        digits = len(pd.Timestamp(0).strftime(date_format or ""))
        column = column.map(lambda x: f"{x:0{digits}.0f}" if x % 1 == 0 else x)
    codes, cells = pd.factorize(column)
    if column.dtype.kind == "M":
        dates = pd.to_datetime(cells, utc=True)
    else:
        text = pd.Index(np.asarray(cells)).astype(str).str.strip()
        # pandas reads "now" and "today" off the clock.
        text = text.where(text.str.contains(r"\d") & (text.str.len() <= _LONGEST), "?")
        dates = _parse(text, date_format) if date_format else _in_any_spelling(text, column.name)
    seconds = (dates - pd.Timestamp(0, tz="UTC")).total_seconds().to_numpy(float, na_value=np.nan)
    values = np.append(seconds, np.nan)[codes]
    if np.isnan(values).any():
        hint = f"; {_HINT}" if np.isnan(values).mean() > 0.5 else ""
        raise ValueError(f"{place(column, np.isnan(values))}, which is not read as a date{hint}")
    return Times(values, True)


def _parse(text: pd.Index, spelling: str) -> pd.DatetimeIndex:
    return pd.to_datetime(text, format=spelling, utc=True, errors="coerce")


def _spelling_in_digits(values: Array, name: object) -> str | None:
    """That of dates such as 20240131. With the year last, as numbers they are out of order."""
    sample = np.unique(values[:: 1 + len(values) // 1000])
    is_whole = not (sample % 1).any()
    for digits, spelling in _COMPACT.items():
        is_year_first = (
            1900 <= values.min() / 10 ** (digits - 4) <= values.max() / 10 ** (digits - 4) < 2101
        )
        if (
            is_whole
            and is_year_first
            and _parse(pd.Index(sample.astype(int).astype(str)), spelling).notna().all()
        ):
            return spelling
    years = (sample if is_whole else np.round(sample * 1e4, 6)) % 1e4
    low, high = (1010000, 31130000) if is_whole else (1, 13)
    if (
        len(sample) > 1
        and low < sample[0]
        and sample[-1] < high
        and np.isin(years, range(1950, 2051)).all()
    ):
        raise ValueError(
            f"{name} has times such as {sample[0]:.8g} that seem to end in a year; {_HINT}"
        )
    return None


def _in_any_spelling(text: pd.Index, name: object) -> pd.DatetimeIndex:
    text = text.str.replace(r"(?<=\d{4}) \([A-Z]+\)$", "", regex=True)  # As in mail: -0700 (PDT).
    if text.str.match(r"\d{4}[-/]").mean() > 0.5 and (iso := _parse(text, "ISO8601")).notna().all():
        return iso
    sample = text[:: 1 + len(text) // 12]
    fitting = [x for x in _spellings(sample) if _parse(sample, x).notna().any()]
    readings = [_parse(text, spelling) for spelling in fitting or ["ISO8601"]]
    whole = [dates for dates in readings if dates.notna().all()]
    if not all(dates.equals(whole[0]) for dates in whole):
        raise ValueError(
            f"{name} has dates such as {text[0]!r} that can be read in two ways; {_HINT}"
        )
    return whole[0] if whole else max(readings, key=lambda dates: dates.notna().sum())


def _spellings(sample: pd.Index) -> list[str]:
    def guesses(cells: list[str]) -> set[str]:
        with warnings.catch_warnings(action="ignore"):
            found = {
                pd.tseries.api.guess_datetime_format(x, first)
                for x in cells
                for first in (False, True)
            }
        # Nobody writes year, day, month.
        return {x for x in found if x and "%Y" in x and not re.match("%Y.?%d", x)}

    days = guesses([re.sub(r" \d\d?:\d\d.*", "", cell) for cell in sample]) | set(_SHORT_YEARS)
    return sorted(
        guesses(list(sample)) | {_TWITTER} | {x + clock for x in days for clock in _CLOCKS}
    )
