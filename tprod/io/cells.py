"""A table's column as numbers, times or labels. Whatever is none of these is named."""

import re
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

from tprod.arrays import Array

_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "?", ".", "-", "--")


class Times(NamedTuple):
    values: Array
    are_dates: bool
    """If so, `values` are seconds since 1970 in UTC. Otherwise their unit is not known."""


def place(column: pd.Series, is_bad: Array) -> str:
    """The first bad cell, for a message."""
    position = int(np.argmax(is_bad))
    cell, where = column.iloc[position], f"{column.index.name or 'row'} {column.index[position]}"
    return f"{column.name} is {'empty' if pd.isna(cell) else repr(str(cell)[:40])} in {where}"


def try_numbers(column: pd.Series) -> tuple[Array, Array]:
    """Floats, with NaN for missing cells and for text, and which of the cells are text."""
    if column.dtype.kind in "biuf":
        return column.to_numpy(float, na_value=np.nan), np.zeros(len(column), bool)
    codes, cells = pd.factorize(column)
    spelt = pd.Series([*cells, ""], dtype=object)
    if column.attrs.get("decimal") == ",":
        # A point could then only be grouping digits, and is no number unless pandas made it one.
        swap = str.maketrans(",.", ".!")
        spelt = spelt.map(lambda x: x.translate(swap) if isinstance(x, str) and x != "." else x)
    text = spelt.astype(str).str.strip().str.replace("−", "-")
    values = pd.to_numeric(text, errors="coerce").to_numpy(float, na_value=np.nan)
    return values[codes], (np.isnan(values) & ~text.str.lower().isin(_MISSING).to_numpy())[codes]


def labels(column: pd.Series) -> tuple[Array, Array]:
    """Each cell's position among the sorted distinct ones, −1 if it is empty, and those.

    They are integers if all are spelt as integers are, so 7 and 007 stay apart.
    """
    codes, cells = pd.factorize(column)
    distinct = np.asarray(cells)
    if distinct.dtype.kind == "f" and (np.abs(distinct) < 2**53).all() and not (distinct % 1).any():
        distinct = distinct.astype(np.int64)
    if distinct.dtype.kind not in "iub":
        text = pd.Series(distinct, dtype=object).astype(str).str.strip()
        whole = text.str.replace(r"\.0+$", "", regex=True)
        is_whole = whole.str.fullmatch(r"0|-?[1-9][0-9]{0,17}").all() and (
            whole.is_unique or not text.is_unique
        )
        codes = np.where(np.append(text == "", True)[codes], -1, codes)
        distinct = whole.to_numpy().astype(np.int64) if is_whole else text.to_numpy(object)
    merged, distinct = pd.factorize(distinct, sort=True)
    return np.append(merged, -1)[codes], distinct


def times(column: pd.Series, date_format: str | None = None) -> Times:
    """Numbers as they are, and dates in any one spelling that can be read in only one way."""
    if column.dtype.kind != "M" and date_format is None:
        values, is_text = try_numbers(column)
        if is_text.mean() < 0.5:
            if not np.isfinite(values).all():
                raise ValueError(f"{place(column, ~np.isfinite(values))}, which is not a time")
            if not _are_compact_dates(values):
                return Times(values, False)
            date_format = "%Y%m%d"
    if column.dtype.kind == "f":  # Empty rows make floats of integers.
        column = column.map("{:.0f}".format)
    codes, cells = pd.factorize(column)
    if column.dtype.kind == "M":
        dates = pd.to_datetime(cells, utc=True)
    else:
        dates = _dates(
            pd.Index(np.asarray(cells)).astype(str).str.strip(), column.name, date_format
        )
    seconds = (dates - pd.Timestamp(0, tz="UTC")).total_seconds().to_numpy(float, na_value=np.nan)
    values = np.append(seconds, np.nan)[codes]
    if np.isnan(values).any():
        raise ValueError(f"{place(column, np.isnan(values))}, which is not a date like the others")
    return Times(values, True)


def _are_compact_dates(values: Array) -> bool:
    if not 19000101 <= values.min() <= values.max() <= 21001231 or (values % 1).any():
        return False
    distinct = np.unique(values).astype(int).astype(str)
    return bool(pd.to_datetime(distinct, format="%Y%m%d", errors="coerce").notna().all())


def _dates(text: pd.Index, name: object, date_format: str | None) -> pd.DatetimeIndex:
    def parse(spelling: str) -> pd.DatetimeIndex:
        return pd.to_datetime(text, format=spelling, utc=True, errors="coerce")

    if date_format is not None:
        return parse(date_format)
    if text.str.match(r"\d{4}[-/]").mean() > 0.5 and (iso := parse("ISO8601")).notna().all():
        return iso
    readings = [parse(spelling) for spelling in _spellings(text)] or [parse("ISO8601")]
    whole = [dates for dates in readings if dates.notna().all()]
    if not all(dates.equals(whole[0]) for dates in whole):
        raise ValueError(
            f"{name} has dates such as {text[0]!r} that read both day first and month first; "
            "give their spelling, as in --date-format %d/%m/%Y"
        )
    return whole[0] if whole else max(readings, key=lambda dates: dates.notna().sum())


def _spellings(text: pd.Index) -> list[str]:
    found = set()
    for cell, day_first in ((x, first) for x in text[:: 1 + len(text) // 12] for first in (0, 1)):
        with warnings.catch_warnings(action="ignore"):
            spelling = pd.tseries.api.guess_datetime_format(cell, bool(day_first))
            if spelling is None and (long := _with_century(cell)) != cell:
                spelling = pd.tseries.api.guess_datetime_format(long, bool(day_first))
                spelling = spelling and spelling.replace("%Y", "%y")
        # Nobody writes year, day, month.
        if spelling and not (spelling.startswith("%Y") and spelling[3:5] == "%d"):
            found.add(spelling)
    return sorted(found)


def _with_century(cell: str) -> str:
    """pandas does not guess two-digit years, which spreadsheets write."""
    return re.sub(r"^(\d\d?[-/. ]\w+[-/. ])(\d\d)\b", r"\g<1>20\2", cell)
