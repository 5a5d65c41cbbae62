"""Which of a table's columns hold the sources, targets, values and times."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tprod.io.loaded import abridge
from tprod.io.tables.layout import folded, words_of
from tprod.io.tables.reading import column_named

Column = str | int
"""A name, or a position counted from 1."""

# In order of preference. A name may go on with "id", "node", "nodeid" or "name".
_USUAL = {
    "source": "source src from sender rater caller origin white head tx node1 id1 user1 u i user",
    "target": "target dst dest destination to receiver recipient ratee callee black tgt tail rx "
    "node2 id2 user2 v j i item",
    "time": "time timestamp datetime date ts unixts unixtime epoch created when "
    "day month year week step timestep snapshot window t",
    "value": "value rating weight sign label class score result sentiment type w",
}
_ENDINGS = ("", "id", "node", "nodeid", "name")
# These give a role as one word among several too, as in from_user.
_TELLING = {
    "source": {"source", "src", "from", "sender"},
    "target": {"target", "dst", "dest", "destination", "to", "receiver", "recipient"},
    "time": {"time", "timestamp", "datetime", "date", "at"},
    "value": {"rating", "weight", "sign", "label", "sentiment"},
}
_ROW_NAMES = ("unnamed0", "index", "edgeid", "eventid", "id", "no", "nr", "row")
_DATE = re.compile(r"\d{1,4}[-/.]\w{1,3}[-/.]\d{2,4}\b.*")
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d)?")
_JOIN = "join them, or choose one with --time"


class Roles(NamedTuple):
    places: dict[str, int]
    """The position of each role's column."""
    assumed: list[str]
    """The roles that only the usual order gave."""


def is_header(cells: Sequence[str]) -> bool:
    return {"source", "target"} <= set(_by_name(cells, {}))


def are_two_sided(source: object, target: object) -> bool:
    """Whether columns of these names number two kinds of node, each from its own start."""
    kinds = [folded(name).removesuffix("id") for name in (source, target)]
    return kinds[0] in ("user", "customer") and kinds[1] in ("item", "movie", "product")


def find_columns(
    names: Sequence[object],
    chosen: Mapping[str, Column | None],
    first_row: Sequence[object],
    has_row_names: bool = False,
) -> Roles:
    """Each role's position: as `chosen`, or by a usual name, or else in the usual order."""
    given = {role: _position(names, x) for role, x in chosen.items() if x is not None}
    if len(set(given.values())) < len(given):
        raise ValueError("one column is given two roles")
    found, spelt = _by_name(names, given), [folded(name) for name in names]
    for parts in ({"date", "time"}, {"year", "month", "week", "day"}):
        own = sorted(parts & set(spelt))
        if len(own) > 1 and "time" not in given and spelt[found["time"]] in parts:
            raise ValueError(f"its times are in parts ({', '.join(own)}); {_JOIN}")
    free = [position for position in range(len(names)) if position not in found.values()]
    dates = [position for position in free if _DATE.fullmatch(str(first_row[position]))]
    if "time" not in found and len(dates) == 1:
        if any(_CLOCK.fullmatch(str(first_row[position])) for position in free):
            raise ValueError(f"its times are in parts (date, time); {_JOIN}")
        found["time"] = free.pop(free.index(dates[0]))
    if {"source", "target", "time"} <= set(found):
        return Roles(found, [])

    roles = [role for role in ("source", "target", "value", "time") if role not in found]
    is_spare = len(free) > len(roles) - ("value" in roles)
    if free[:1] == [0] and (has_row_names or (spelt[0] in _ROW_NAMES and is_spare)):
        free.pop(0)
    if len(free) == len(roles) - 1 and "value" in roles:
        roles.remove("value")
    if len(free) != len(roles):
        raise ValueError(
            f"its columns are {abridge(list(map(str, names)), 8)}, not source, target, [value,] "
            "time; choose them with --source, --target and --time, or the arguments of those names"
        )
    return Roles(found | dict(zip(roles, free, strict=True)), roles)


def _by_name(names: Sequence[object], given: Mapping[str, int]) -> dict[str, int]:
    found, spelt = dict(given), [folded(name) for name in names]
    for role, usual in _USUAL.items():
        for name in (stem + ending for stem in usual.split() for ending in _ENDINGS):
            if role not in found and name in spelt and spelt.index(name) not in found.values():
                found[role] = column_named(spelt, name)
    for role in ("time", "value", "source", "target"):
        own = [i for i, name in enumerate(names) if _TELLING[role] & set(words_of(name))]
        own = [position for position in own if position not in found.values()]
        if role not in found and len(own) == 1:
            found[role] = own[0]
    return found


def _position(names: Sequence[object], column: Column) -> int:
    if column in names or not str(column).isdecimal():
        return column_named(names, column)
    if not 1 <= int(column) <= len(names):
        raise ValueError(f"there is no column {column}; they count from 1 to {len(names)}")
    return int(column) - 1
