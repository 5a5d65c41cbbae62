"""A table's columns as sources, targets, times and values, where their roles are beyond doubt."""

import itertools
import os
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from tprod.graphs.columns import Column, Roles, find_columns, is_header
from tprod.io.loaded import naming_the_file
from tprod.io.tables import cells, dates
from tprod.io.tables.layout import folded
from tprod.io.tables.reading import Table

Chosen = Mapping[str, Column | None]
"""The user's column, if any, for the source, target, time and value, in that order."""

# Logs are often a little out of order.
_LEAST_RISING_SHARE = 0.9
_OVERLAP_MARGIN = 0.1
_MANY_SECONDS = 1e6


class EdgeList(NamedTuple):
    columns: list[pd.Series]
    """Sources, targets, times and perhaps values."""
    is_undirected: bool
    is_bipartite: bool | None
    """None unless the file says."""
    notes: list[str]


class _Likeness(NamedTuple):
    """Signs that a column holds times, from the strongest."""

    is_dated: bool = False
    rises: bool = False
    fills_a_long_span: bool = False
    """As seconds since the start of a log do. Amounts crowd at the low end."""


def columns_of(frame: pd.DataFrame, chosen: Chosen) -> list[pd.Series]:
    """Sources, targets, times and perhaps values."""
    roles = find_columns(list(frame.columns), chosen, [*frame[:1].to_numpy(object).ravel(), *frame])
    columns = {role: frame.iloc[:, roles.places[role]] for role in chosen if role in roles.places}
    _require_usual_order(columns, roles)
    return list(columns.values())


def read_edge_list(
    path: str | os.PathLike[str], chosen: Chosen, sheet: str | None, times_as_text: bool
) -> EdgeList:
    """`times_as_text` keeps the zeros of 01022024 and 2020.10."""
    table = Table(path, lambda row: is_header(row) or _holds(row, chosen["source"]), sheet)
    # KONECT's first line says whether edges have a direction, and if the sides share their ids.
    mark, kind, *_ = *"".join(table.comments[:1]).split(), "", ""
    konect = kind if mark == "%" and kind in ("sym", "asym", "bip") else None
    with naming_the_file(table.path):
        if konect and len(table.names) == 3 and not table.has_header and chosen["time"] is None:
            raise ValueError(
                "KONECT's third column holds weights; if these are times, give --time 3"
            )
        roles = find_columns(table.names, chosen, table.first_row, table.has_row_names)
    places = {role: roles.places[role] for role in chosen if role in roles.places}
    spelt = ("source", "target", "time") if times_as_text else ("source", "target")
    frame = table.read(as_text=[places[role] for role in spelt])
    columns = {role: frame[place].rename(table.names[place]) for role, place in places.items()}
    if not konect:
        with naming_the_file(table.path):
            _require_usual_order(columns, roles)
    reading = ", ".join(f"{column.name} as {role}" for role, column in columns.items())
    notes, is_bipartite = [*table.notes, f"read {reading}"], konect == "bip" if konect else None
    return EdgeList(list(columns.values()), konect == "sym", is_bipartite, notes)


def _holds(row: list[str], name: Column | None) -> bool:
    return not str(name).isdecimal() and name is not None and folded(name) in map(folded, row)


def _require_usual_order(columns: Mapping[str, pd.Series], roles: Roles) -> None:
    """The cells must bear out each role that was given by nothing but a column's place."""
    assumed = {role: columns[role] for role in roles.assumed if not columns[role].empty}
    if "time" in assumed:
        likeness = {role: _likeness_to_times(column) for role, column in assumed.items()}
        own = likeness.pop("time")
        if own <= max(likeness.values(), default=_Likeness()):
            raise ValueError(
                f"nothing shows that {columns['time'].name} holds the times; name their column "
                "with --time or time=, by its name or its number from 1"
            )
        if own.is_dated:
            del assumed["time"]
    if len(assumed) > 2 and {"source", "target"} <= set(assumed):
        ids = {role: pd.Series(column.dropna().unique()) for role, column in assumed.items()}
        overlaps = {(a, b): _overlap(ids[a], ids[b]) for a, b in itertools.combinations(ids, 2)}
        a, b = max(overlaps, key=overlaps.__getitem__)
        if overlaps[a, b] > overlaps["source", "target"] + _OVERLAP_MARGIN:
            raise ValueError(
                f"{columns[a].name} and {columns[b].name} share more ids than "
                f"{columns['source'].name} and {columns['target'].name}; name the columns with "
                "--source, --target and --time, or the arguments of those names"
            )


def _likeness_to_times(column: pd.Series) -> _Likeness:
    is_dated = dates.look_like_dates(column)
    if is_dated and column.dtype.kind not in "iuf":
        return _Likeness(is_dated)
    values = cells.try_numbers(column)[0]
    if not len(values := values[np.isfinite(values)]):
        return _Likeness(is_dated)
    ups, downs = (values[1:] > values[:-1]).sum(), (values[1:] < values[:-1]).sum()
    fills = values.max() > _MANY_SECONDS and 0.25 < np.median(values) / values.max() < 0.75
    return _Likeness(is_dated, ups > _LEAST_RISING_SHARE * (ups + downs), fills)


def _overlap(first: pd.Series, second: pd.Series) -> float:
    """The share of all their entries that both have."""
    codes, ids = cells.labels(pd.concat([first, second]))
    return (len(codes) - len(ids)) / max(len(ids), 1)
