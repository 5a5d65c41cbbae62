"""A table's column as times."""

import re
import shlex
import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tprod.arrays import Array
from tprod.io.tables.cells import place, try_numbers

NUMBER = "number"
"""The `date_format` of times that only look like dates."""

# Dates in digits alone, by length. Those that start with %Y%m are taken, and the rest refused.
_IN_DIGITS = {
    6: ("%Y%m", "%y%m%d", "%d%m%y", "%m%d%y"),
    7: ("%Y%j",),
    8: ("%Y%m%d", "%d%m%Y", "%m%d%Y"),
    10: ("%Y%m%d%H",),
    12: ("%Y%m%d%H%M", "%d%m%Y%H%M", "%m%d%Y%H%M"),
    14: ("%Y%m%d%H%M%S", "%d%m%Y%H%M%S", "%m%d%Y%H%M%S"),
}
_FIRST_YEAR, _LAST_YEAR = 1800, 2100
# Unix times from 1973 to 2100, in seconds.
_FIRST_SECOND, _LAST_SECOND = 1e8, 4.1e9
# Spellings that spreadsheets write and pandas does not guess.
_ORDERS = (("%d", "%m", "%y"), ("%m", "%d", "%y"), ("%y", "%m", "%d"))
_SHORT_YEARS = (
    *(mark.join(parts) for mark in "/-." for parts in _ORDERS),
    *("%d-%b-%y", "%d %b %y", "%b-%y"),
)
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_TWITTER = "%a %b %d %H:%M:%S %z %Y"
_LARGEST, _LONGEST = 1e20, 64
_SAMPLE = 200
_HINT = "give their spelling, as in --date-format %d/%m/%Y"


class Times(NamedTuple):
    values: Array
    are_dates: bool
    """If so, `values` are seconds since 1970 in UTC. Otherwise their unit is not known."""


def times(column: pd.Series, date_format: str | None = None) -> Times:
    """Numbers as they are, and dates in any one spelling that can be read in only one way."""
    hint = ""
    if column.dtype.kind != "M" and date_format in (None, NUMBER):
        values, is_text = try_numbers(column)
        if is_text.mean() < 0.5 or date_format == NUMBER:
            if not (is_time := np.abs(values) < _LARGEST).all():
                raise ValueError(f"{place(column, ~is_time)}, which is not a time")
            if date_format or not (date_format := _spelling_in_digits(values, column.name)):
                return Times(values, False)
            column = pd.Series(values, column.index, name=column.name)
            hint = f"; if these are no dates, give --date-format {NUMBER}"
    codes, cells = pd.factorize(column)
    if column.dtype.kind == "M":
        dates = pd.to_datetime(cells, utc=True)
    else:
        if column.dtype.kind in "iuf":
            cells = _in_digits(np.asarray(cells), date_format or "")
            column = pd.Series(
                pd.Categorical.from_codes(codes, cells), column.index, name=column.name
            )
        text = _as_text(cells)
        dates = _parse(text, date_format) if date_format else _in_any_spelling(text, column.name)
        if "%y" in (date_format or ""):
            dates = _in_one_run_of_years(dates)
    seconds = (dates - pd.Timestamp(0, tz="UTC")).total_seconds().to_numpy(float, na_value=np.nan)
    values = np.append(seconds, np.nan)[codes]
    if np.isnan(values).any():
        hint = hint or f"; {_HINT}" * bool(np.isnan(values).mean() > 0.5)
        raise ValueError(f"{place(column, np.isnan(values))}, which is not read as a date{hint}")
    return Times(values, True)


def look_like_dates(column: pd.Series) -> bool:
    """Whether most cells are written dates, or all are years or Unix times, judged by a sample."""
    if column.dtype.kind == "M":
        return True
    sample = column.iloc[:: 1 + len(column) // _SAMPLE].dropna()
    values, is_text = try_numbers(sample)
    if is_text.sum() > len(sample) / 2:
        text = _as_text(sample.iloc[:: 1 + len(sample) // 12])
        return any(_parse(text, x).notna().mean() > 0.5 for x in ["ISO8601", *_spellings(text)])
    if not len(values := values[np.abs(values) < _LARGEST]):
        return False
    ranges = [(_FIRST_SECOND * 1000**power, _LAST_SECOND * 1000**power) for power in range(4)]
    return any(
        low <= values.min() and values.max() <= high
        for low, high in [(_FIRST_YEAR, _LAST_YEAR), *ranges]
    ) or bool(_fitting_digits(values))


def _as_text(cells: Any) -> pd.Index:
    text = pd.Index(np.asarray(cells)).astype(str).str.strip()
    # pandas reads "now" and "today" off the clock.
    text = text.where(text.str.contains(r"\d") & (text.str.len() <= _LONGEST), "?")
    return text.str.replace(r"(?<=\d{4}) \([A-Z]+\)$", "", regex=True)  # As in mail: -0700 (PDT).


def _parse(text: pd.Index, spelling: str) -> pd.DatetimeIndex:
    return pd.to_datetime(text, format=spelling, utc=True, errors="coerce")


def _in_digits(values: Array, spelling: str) -> pd.Index:
    """Numbers as dates of this spelling, with the zero that 01022024 has lost."""
    if "." in spelling:
        raise ValueError(f"as numbers, dates spelt {spelling} lose their zeros; give them as text")
    digits = len(pd.Timestamp(0).strftime(spelling))
    return pd.Index([str(x) if x % 1 else f"{x:0{digits}.0f}" for x in values], object)


def _fitting_digits(values: Array) -> list[str]:
    """The spellings in which these numbers are dates. The usual ones allow for slips."""
    sample = np.unique(np.floor(values[:: 1 + len(values) // _SAMPLE]))
    digits = len(f"{sample[len(sample) // 2]:.0f}")
    fitting = []
    for spelling in (*_IN_DIGITS.get(digits, ()), *_IN_DIGITS.get(digits + 1, ())):
        years = _parse(_in_digits(sample, spelling), spelling).year
        # Unix times of the years 2027 to 2029 start as dates of the 1800s do.
        share = np.mean((years >= _FIRST_YEAR + 100 * (digits == 10)) & (years <= _LAST_YEAR))
        if share >= 0.5 if spelling.startswith("%Y%m%d") else share > 0.95 and len(sample) > 1:
            fitting.append(spelling)
    return fitting


def _spelling_in_digits(values: Array, name: object) -> str | None:
    """That of dates such as 20240131, or None for plain numbers. Any doubt is an error."""
    fitting = _fitting_digits(values)
    if fitting and (fitting == ["%Y%m"] or fitting[0].startswith("%Y%m%d")):
        return fitting[0]
    fitting = fitting or _fitting_around_a_point(values)
    if fitting:
        raise ValueError(
            f"{name} has times such as {values[0]:.15g} that may be dates; give their spelling, "
            f"as in --date-format {fitting[0]}, or else --date-format {NUMBER}"
        )
    return None


def _fitting_around_a_point(values: Array) -> list[str]:
    """As numbers, 2020.1 and 2020.10 are one time, and 11.2023 comes after 01.2024."""
    whole, fraction = np.divmod(np.unique(values[:: 1 + len(values) // _SAMPLE]), 1)
    years, months = np.arange(_FIRST_YEAR, _LAST_YEAR), np.arange(1, 13)
    if (
        np.isin(whole, years).all()
        and np.isin((100 * fraction).round(6), [months, 10 * months]).all()
    ):
        return ["%Y.%m"]
    if np.isin(whole, months).all() and np.isin((1e4 * fraction).round(6), years).all():
        return ["%m.%Y"] * (len(whole) > 1)
    return []


def _in_one_run_of_years(dates: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """Two-digit years as close together as can be, from a year that is not in the future."""
    years = np.unique(dates.dropna().year % 100)
    if not len(years):
        return dates
    now = pd.Timestamp.now().year
    first = now - (now - years[np.argmax((years - np.roll(years, 1)) % 100)]) % 100
    is_late = dates.year - first >= 100
    return dates.where(~is_late, dates - pd.DateOffset(years=100))


def _in_any_spelling(text: pd.Index, name: object) -> pd.DatetimeIndex:
    if text.str.match(r"\d{4}[-/]").mean() > 0.5 and (iso := _parse(text, "ISO8601")).notna().all():
        return iso
    sample = text[:: 1 + len(text) // 12]
    fitting = [x for x in _spellings(sample) if _parse(sample, x).notna().any()]
    readings = {spelling: _parse(text, spelling) for spelling in fitting or ["ISO8601"]}
    whole = [spelling for spelling, dates in readings.items() if dates.notna().all()]
    if not whole:
        return max(readings.values(), key=lambda dates: dates.notna().sum())
    dates, hint = readings[whole[0]], "--date-format " + " or ".join(map(shlex.quote, whole))
    if not all(readings[spelling].equals(dates) for spelling in whole):
        raise ValueError(
            f"{name} has dates such as {text[0]!r} that can be read in two ways; give {hint}"
        )
    if dates.year.max() > pd.Timestamp.now().year and not text.str.contains(r"\d{4}").all():
        raise ValueError(
            f"{name} has dates such as {text[dates.argmax()]!r} whose century is not clear; "
            f"give {hint} to read them as past dates"
        )
    return dates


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
