"""Rows that sum up the others, such as a total or a mean."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from tprod.arrays import Array
from tprod.io.tables.layout import words_of

_SURE = "total|totals|subtotal|sum|mean|means|average|avg|median|stdev|stddev|std|variance"
# These are also names, states or codes, so they count only in the rows that close a table.
_CLOSING = (
    r"sd|s d|se|sem|s e m|var|cv|iqr|q[13]|(25|50|75)%|n|count|range|mode|all|overall|"
    r"(st|standard) (dev|deviation|error)|min|minimum|max|maximum"
)
_MOST_CLOSING_ROWS, _FEWEST_SAMPLES, _COLUMNS_COMPARED = 12, 10, 8
_COLUMNS_SEEN = 64
_TOLERANCE = 0.005


def summary_rows(frame: pd.DataFrame, ids: Collection[int]) -> Array:
    """Which rows are no samples, by their labels or their numbers. `ids` are columns of ids."""
    frame = frame[sorted({*frame.columns[:_COLUMNS_SEEN], *ids})]
    is_summary = _named_among_ids(frame, ids)
    numbers = frame.select_dtypes("number").drop(columns=list(ids), errors="ignore")
    values = numbers.iloc[:, :_COLUMNS_COMPARED].to_numpy(float)
    end = _first_named_closing_row(frame, values)
    rest = np.flatnonzero(~is_summary[:end])
    if (closing := _first_sum_or_mean(values[rest])) is not None:
        end = rest[closing]
    is_summary[end:] = True
    return is_summary


def _label(cell: object) -> str:
    """In lower-case words."""
    return " ".join(words_of(cell)) + "%" * cell.endswith("%") if isinstance(cell, str) else ""


def _is_sure(label: str) -> bool:
    """As are "grand total", "site A mean" and "mean of all"."""
    return bool(re.fullmatch(rf"({_SURE})( \D*)?|.* ({_SURE})", label))


def _named_among_ids(frame: pd.DataFrame, ids: Collection[int]) -> Array:
    """Anywhere in the table, a row that has "Total" for its id, or has it and no id."""
    is_named, mention = np.zeros(len(frame), bool), re.compile(_SURE)
    if ids:
        for position, column in (
            frame.iloc[:, :_COLUMNS_COMPARED].select_dtypes(exclude="number").items()
        ):
            rows = np.arange(len(frame))
            if position not in ids:
                rows = rows[frame[list(ids)].isna().all(axis=1)]
            cells = column.iloc[rows].to_numpy(object, na_value="")
            if mention.search(" ".join(map(str, cells)).lower()):
                is_named[rows] |= [_is_sure(_label(cell)) for cell in cells]
    # Where most ids read so, the samples are themselves averages.
    return is_named if is_named.mean() < 0.5 else np.zeros_like(is_named)


def _first_named_closing_row(frame: pd.DataFrame, values: Array) -> int:
    """A word such as "mean" that its column has further up as well is one of the values."""
    named = {}
    for position in range(len(frame) - 1, max(0, len(frame) - _MOST_CLOSING_ROWS - 1), -1):
        row = frame.iloc[position]
        if (column := row.first_valid_index()) is None:
            break
        label = _label(row[column])
        is_named = _is_sure(label) or re.fullmatch(_CLOSING, label)
        if is_named and (frame[column] == row[column]).sum() == 1:
            named[position] = label
        elif row.count() > 1:  # One cell alone may be a footnote below the summary.
            break
    first = min(named, default=len(frame))
    if len(named) == 1 and not _is_sure(named[first]) and not _is_statistic(values[: first + 1]):
        return len(frame)  # The last sample is called Max, or is South Dakota.
    # A longer run is of samples with names such as "week 1 mean".
    return first if len(named) < _MOST_CLOSING_ROWS else len(frame)


def _is_statistic(values: Array) -> bool:
    """Whether in each column the last row is the spread of the others, or at or past an end."""
    above, last = pd.DataFrame(values[:-1]), values[-1]
    is_spread = np.isclose(above.std(), last, rtol=0.1)
    return bool((is_spread | ~((above.min() < last) & (last < above.max()))).all())


def _first_sum_or_mean(values: Array) -> int | None:
    """The first closing row that holds the sum or mean of those above, whatever it is called."""
    start = max(_FEWEST_SAMPLES, len(values) - _MOST_CLOSING_ROWS)
    if len(values) <= start:
        return None
    top = pd.DataFrame(values[:start]).replace([np.inf, -np.inf], np.nan)
    sums, counts, spreads = top.sum().to_numpy(), top.count().to_numpy(), top.std().to_numpy()
    for position in range(start, len(values)):
        row = values[position]
        is_known = np.isfinite(row)
        is_telling = is_known & (spreads > 0)
        # By chance one column in 250 would match, so rows further up must match in more of them.
        if is_telling.sum() >= (2 if position == len(values) - 1 else 3):
            for statistic in (sums, sums / np.maximum(counts, 1)):
                if (np.abs(row - statistic) <= _TOLERANCE * spreads)[is_telling].all():
                    return position
        sums, counts = sums + np.where(is_known, row, 0), counts + is_known
    return None
