"""Which of a table's columns hold the sources, targets, values and times."""

from collections.abc import Mapping, Sequence

from tprod.io.layout import folded
from tprod.io.loaded import abridge
from tprod.io.tables import column_named

Column = str | int
"""A name, or a position counted from 1."""

# In order of preference. A name may go on with "id", "node", "nodeid" or "name".
_USUAL = {
    "source": "source src from sender rater origin white head tx node1 id1 user1 u i user "
    "sourcesubreddit",
    "target": "target dst dest destination to receiver recipient ratee black tgt tail rx node2 id2 "
    "user2 v j item targetsubreddit",
    "time": "time timestamp datetime date ts unixts unixtime epoch createdat created when "
    "day month year week step timestep snapshot window t",
    "value": "value rating weight sign label class score result sentiment linksentiment type w",
}
_ENDINGS = ("", "id", "node", "nodeid", "name")


def find_columns(
    names: Sequence[object], chosen: Mapping[str, Column | None], has_row_names: bool = False
) -> dict[str, int]:
    """Each role's position: as `chosen`, or by a usual name, or else in the usual order."""
    found = {role: _position(names, x) for role, x in chosen.items() if x is not None}
    if len(set(found.values())) < len(found):
        raise ValueError("one column is given two roles")
    spelt = [folded(name) for name in names]
    for role, usual in _USUAL.items():
        for name in (stem + ending for stem in usual.split() for ending in _ENDINGS):
            if role not in found and name in spelt and spelt.index(name) not in found.values():
                found[role] = column_named(spelt, name)
    for parts in ({"date", "time"}, {"year", "month", "week", "day"}):
        own = sorted(parts & set(spelt))
        if len(own) > 1 and chosen.get("time") is None and spelt[found["time"]] in parts:
            raise ValueError(
                f"its times are in parts ({', '.join(own)}); join them, or choose one with --time"
            )
    if {"source", "target", "time"} <= set(found):
        return found

    first = int(has_row_names or spelt[0] in ("unnamed0", "index", "edgeid", "eventid"))
    free = [position for position in range(first, len(names)) if position not in found.values()]
    roles = [role for role in ("source", "target", "value", "time") if role not in found]
    if len(free) == len(roles) - 1 and "value" in roles:
        roles.remove("value")
    if len(free) != len(roles):
        raise ValueError(
            f"its columns are {abridge(list(map(str, names)), 8)}, not source, target, [value,] "
            "time; choose them with --source, --target and --time, or the arguments of those names"
        )
    return found | dict(zip(roles, free, strict=True))


def _position(names: Sequence[object], column: Column) -> int:
    if column in names or not str(column).isdecimal():
        return column_named(names, column)
    if not 1 <= int(column) <= len(names):
        raise ValueError(f"there is no column {column}; they count from 1 to {len(names)}")
    return int(column) - 1
