"""A table of series, and the file of their graph."""

import os
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse

from tprod.arrays import Array
from tprod.graphs.columns import is_header
from tprod.graphs.ids import comparable
from tprod.io.loaded import naming_the_file
from tprod.io.tables import cells, dates
from tprod.io.tables.layout import folded, words_of
from tprod.io.tables.reading import Table

_TIME_NAMES = {
    "time",
    "timestamp",
    "datetime",
    "date",
    "step",
    "t",
    "day",
    "month",
    "year",
    "index",
}
_DISTANCES = {"distance", "dist", "cost", "length", "km", "miles"}
_MOST_STEPS_PER_ROW = 2


class SeriesFiles(NamedTuple):
    """What `read_series` found."""

    series: pd.DataFrame
    """(times, nodes), with the nodes' names as its columns."""
    adjacency: Any
    """A SciPy sparse (nodes, nodes), or None."""
    notes: list[str]


def read_series(
    path: str | os.PathLike[str],
    graph: str | os.PathLike[str] | None = None,
    *,
    date_format: str | None = None,
    sheet: str | None = None,
) -> SeriesFiles:
    """Read the inputs of a `NodeForecaster`.

    Args:
        path: A table with a row for each step and a column for each node. If the first column
            holds times, rows are put in their order, and steps without a row are missing readings.
        graph: A square matrix of weights, with or without the nodes' names, or a list of edges as
            source, target and perhaps weight. Weights named like `distance` become exp(−d² / σ²).
        date_format: The times' spelling for `strptime`.
        sheet: One of a spreadsheet's.

    Returns:
        The series, the adjacency in the order of their columns, and notes on how they were read.
    """
    table = Table(path, lambda row: folded(row[0]) in _TIME_NAMES, sheet)
    frame, notes = table.read(as_text=[0] if date_format else []), list(table.notes)
    with naming_the_file(table.path):
        frame.columns = pd.Index(table.names)
        frame = _moved(frame, {"time", "timestamp", "datetime", "date"}, 0)
        first = frame.iloc[:, 0]
        is_timed = bool(date_format) or folded(first.name) in _TIME_NAMES or table.has_row_names
        is_timed = is_timed or bool(cells.try_numbers(first)[1].mean() > 0.5)
        series = pd.DataFrame(
            _numbers(frame.iloc[:, is_timed * 1 :]), columns=frame.columns[is_timed * 1 :]
        )
        if not (table.has_header or is_timed) and _holds_ids(series.to_numpy()):
            series = series[1:].set_axis([f"{x:.0f}" for x in series.iloc[0]], axis=1)
            notes.append("took the first row for the nodes' ids")
        if series.columns.has_duplicates:
            raise ValueError(
                f"two columns are named {series.columns[series.columns.duplicated()][0]!r}"
            )
        if is_timed:
            series = _evenly_spaced(series, dates.times(first, date_format).values, notes)
    series = series.reset_index(drop=True)
    return SeriesFiles(series, None if graph is None else _read_graph(graph, series, notes), notes)


def _moved(frame: pd.DataFrame, names: set[str], place: int) -> pd.DataFrame:
    """With the column that has one of these names, if any has, at its usual place."""
    order = list(range(frame.shape[1]))
    for found in [i for i in order if folded(frame.columns[i]) in names][:1]:
        order.insert(place, order.pop(found))
    return frame.iloc[:, order]


def _numbers(frame: pd.DataFrame) -> Array:
    if not frame.shape[1]:
        raise ValueError("it has no column of readings")
    columns = []
    for _, column in frame.items():
        values, is_text = cells.try_numbers(column)
        if is_text.any():
            raise ValueError(f"{cells.place(column, is_text)}, which is not a number")
        columns.append(values)
    return np.column_stack(columns)


def _holds_ids(values: Array) -> bool:
    """Whether the first row is different whole numbers that count up, or are unlike the rest."""
    first, rest = values[0], pd.DataFrame(values[1:])
    if len(first) < 3 or len(set(first)) < len(first) or not (first % 1 == 0).all():
        return False
    is_outside = (first < rest.min()) | (first > rest.max())
    return bool(
        (np.diff(first) == 1).all()
        or is_outside.mean() > 0.5
        or (rest % 1 > 0).mean(axis=None) > 0.9
    )


def _evenly_spaced(series: pd.DataFrame, times: Array, notes: list[str]) -> pd.DataFrame:
    order = np.argsort(times, kind="stable")
    gaps = np.diff(times[order])
    if not gaps.all():
        raise ValueError(
            "two rows have the same time; give each step one row, and each node a column"
        )
    # Months differ in length, so gaps are rounded to whole steps.
    steps = np.round(gaps / np.median(gaps)) if len(gaps) else gaps
    if not steps.all() or steps.sum() > _MOST_STEPS_PER_ROW * len(times):
        raise ValueError("its times are not evenly spaced; resample it, or check for a stray time")
    if absent := int(steps.sum()) - len(steps):
        notes.append(f"{absent:,} steps have no row, and count as missing readings")
    places = np.append(0, np.cumsum(steps)).astype(int)
    return series.iloc[order].set_axis(places).reindex(range(places[-1] + 1))


def _read_graph(path: str | os.PathLike[str], series: pd.DataFrame, notes: list[str]) -> Any:
    names = np.array(series.columns, object)
    table = Table(path, lambda row: is_header(row) or set(names) <= {x.strip() for x in row})
    frame, nodes = table.read(as_text=[0, 1][: len(table.names)]), len(names)
    frame.columns = pd.Index(table.names)
    with naming_the_file(table.path):
        is_list = table.has_header and is_header(table.names)
        if not is_list and len(frame) == nodes and frame.shape[1] in (nodes, nodes + 1):
            matrix, order = _numbers(frame.iloc[:, -nodes:]), np.arange(nodes)
            columns = (
                _positions(names, pd.Series(table.names[-nodes:])) if table.has_header else order
            )
            has_names = frame.shape[1] > nodes and not frame.iloc[:, 0].astype(str).equals(
                pd.Series(order, frame.index).astype(str)
            )
            rows = _positions(names, frame.iloc[:, 0]) if has_names else columns
            if len(set(rows)) < nodes or len(set(columns)) < nodes:
                raise ValueError("it names a node twice")
            return scipy.sparse.csr_array(
                np.nan_to_num(matrix)[np.argsort(rows)][:, np.argsort(columns)]
            )
        frame = _moved(frame.iloc[:, table.has_row_names * 1 :], {"weight", *_DISTANCES}, 2)
        if frame.shape[1] not in (2, 3):
            raise ValueError(
                f"it has {len(frame)} rows of {frame.shape[1]}; give {nodes} of {nodes}, as the "
                "series has nodes, or rows of source, target and perhaps weight"
            )
        ends = [_positions(names, frame.iloc[:, end]) for end in (0, 1)]
        weights = _numbers(frame.iloc[:, 2:])[:, 0] if frame.shape[1] == 3 else np.ones(len(frame))
    if _DISTANCES & set(words_of(frame.columns[-1])):
        weights = np.exp(-((weights / (np.sqrt(np.mean(weights**2)) or 1)) ** 2))
        notes.append(f"took {frame.columns[-1]} for distances, so that near nodes weigh more")
    return scipy.sparse.coo_array((weights, ends), shape=(nodes, nodes)).tocsr()


def _positions(names: Array, column: pd.Series) -> Array:
    """Of these ids among the series' columns, whose letter case need not match."""
    (own, ids), (codes, listed) = cells.labels(pd.Series(names)), cells.labels(column)
    known, wanted = (pd.Index(x).astype(str) for x in comparable(ids[own], listed))
    if not known.str.casefold().has_duplicates:
        known, wanted = known.str.casefold(), wanted.str.casefold()
    places = np.append(known.get_indexer(wanted), -1)[codes]
    if (places < 0).any():
        raise ValueError(f"{cells.place(column, places < 0)}, which names no column of the series")
    return places
