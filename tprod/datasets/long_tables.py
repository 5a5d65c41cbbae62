"""Reading a long table, with a row for each subject and time, as a `Study`."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from tprod.datasets.studies import Study
from tprod.io.loaded import abridge, naming_the_file

if TYPE_CHECKING:
    import pandas as pd


def load_study(
    table: "str | os.PathLike[str] | pd.DataFrame",
    subject: str,
    time: str,
    features: Sequence[str] = (),
    exclude: Sequence[str] = (),
    *,
    times: Sequence[Any] = (),
    repeats: Literal["refuse", "mean"] = "refuse",
    missing: Sequence[float] = (),
    date_format: str | None = None,
    sheet: str | None = None,
) -> Study:
    """A table with a row for each visit, as subjects × features × times.

    Args:
        table: A CSV, TSV or Excel file, or a DataFrame, whose index may hold subject and time.
        subject: The column that says whose each row is.
        time: The column of numbers, dates or names of visits.
        features: Names, which may have * as a wildcard. By default all columns of numbers but ids,
            dates, and those that differ only between subjects, which become labels.
        exclude: Names of columns that are no features, also with wildcards.
        times: The visits to keep, in order. Names need it, unless they differ only in a number.
        repeats: What to do with different rows for one subject and time.
        missing: Numbers that stand for no value.
        date_format: The spelling of dates, as in "%d/%m/%Y", where that is ambiguous.
        sheet: One of a spreadsheet's.

    Returns:
        The `Study`, with sorted subjects and rising times.

    >>> import pandas as pd
    >>> visits = pd.DataFrame({"mouse": list("aab"), "day": [0, 7, 7], "mass": [20, 22, 19]})
    >>> load_study(visits, "mouse", "day", ["mass"]).X[:, 0]
    array([[20., 22.],
           [nan, 19.]])
    """
    import pandas as pd

    from tprod.datasets import visits
    from tprod.datasets.measurements import Measurements
    from tprod.io.tables.reading import column_named

    if repeats not in ("refuse", "mean"):
        raise ValueError(f"repeats is {repeats!r}; use 'refuse' or 'mean'")
    path = Path(table) if isinstance(table, str | os.PathLike) else None
    frame, notes = _read(path, subject, time, sheet) if path else (_flattened(table), [])
    with naming_the_file(path) if path else contextlib.nullcontext():
        names = list(frame.columns)
        keys = [column_named(names, name) for name in (subject, time)]
        if keys[0] == keys[1]:
            raise ValueError(f"subject and time are both {names[keys[0]]!r}; name two columns")
        when, time_names = visits.times_of(frame.iloc[:, keys[1]], times, date_format)
        if (when < 0).any():
            notes.append(f"left out {(when < 0).sum()} rows at other times")
            frame, when = frame[when >= 0], when[when >= 0]
        who, subjects = visits.subjects_of(frame.iloc[:, keys[0]])
        visits.require_schedule(who, when, time_names)

        columns = Measurements(frame, missing, notes)
        labels = columns.labels(who, keys)
        chosen = columns.features(features, exclude, keys, labels)
        values, cells = columns.values[:, chosen], who * len(time_names) + when
        if repeats == "refuse":
            visits.refuse_repeats(frame.iloc[:, keys], cells, values)
        X = visits.gathered(values, cells, len(subjects), len(time_names))

    about = pd.DataFrame({names[i]: x for i, x in labels.items() if i not in chosen}, subjects)
    if not (has_values := ~np.isnan(X).all(axis=(1, 2))).all():
        notes.append(f"left out as having no values: {abridge([*map(str, subjects[~has_values])])}")
        X, subjects, about = X[has_values], subjects[has_values], about[has_values]
    return Study(X, subjects, frame.columns[chosen].rename("feature"), time_names, about, notes)


def _read(
    path: Path, subject: str, time: str, sheet: str | None
) -> tuple["pd.DataFrame", list[str]]:
    from tprod.io.tables.layout import folded
    from tprod.io.tables.reading import Table, column_named
    from tprod.io.tables.summaries import summary_rows

    table = Table(
        path, lambda row: bool({folded(subject), folded(time)} & {*map(folded, row)}), sheet
    )
    with naming_the_file(table.path):
        if not table.has_header:
            raise ValueError(f"it has no header that names {subject!r} and {time!r}")
        position, timing = (column_named(table.names, name) for name in (subject, time))
    frame = table.read(as_text=[position])
    if (is_summary := summary_rows(frame, {position})).any():
        lines = abridge([f"line {number}" for number in frame.index[is_summary]], 8)
        table.notes.append(f"left out as summing up the other rows: {lines}")
        frame = frame[~is_summary]
    if table.has_row_names and position and timing:
        frame, table.names = frame.iloc[:, 1:], table.names[1:]
    return frame.set_axis(table.names, axis=1), table.notes


def _flattened(table: Any) -> "pd.DataFrame":
    if not hasattr(table, "columns") or not len(table):
        raise ValueError("table must be the path of a file, or a pandas DataFrame with rows")
    levels = [name for name in table.index.names if name is not None and name not in table.columns]
    return (table.reset_index(levels) if levels else table).rename(columns=str)
