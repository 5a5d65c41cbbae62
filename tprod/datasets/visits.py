"""The rows of a long table: whose each is, from when, and where it goes in the tensor."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from tprod.arrays import Array
from tprod.io.loaded import abridge
from tprod.io.tables import dates
from tprod.io.tables.cells import classes, labels, place, try_numbers, usual_spellings

# As in "week 2" or "T10". A dash after a letter is a hyphen, and not a minus.
_NUMBERED = re.compile(r"(\D*?)((?:(?<![^\W\d])-)?\d+(?:\.\d+)?)(\D*)")
# With fewer of the visits than this, the subjects do not share a schedule.
_LEAST_ATTENDED = 0.2


def subjects_of(column: pd.Series) -> tuple[Array, pd.Index]:
    """Each row's position among the sorted subjects, and those."""
    codes, names = labels(column)
    if (codes < 0).any():
        raise ValueError(f"{place(column, codes < 0)}; every row needs its subject")
    if names.dtype.kind == "O":
        names = usual_spellings(codes, names)
    codes, names = pd.factorize(names[codes], sort=True)
    return codes, pd.Index(names, name=column.name)


def times_of(
    column: pd.Series, wanted: Sequence[Any], date_format: str | None
) -> tuple[Array, pd.Index]:
    """Each row's position among the times, or −1 if it is not `wanted`, and the times in order."""
    if column.hasnans:
        raise ValueError(f"{place(column, column.isna())}; every row needs its time")
    if isinstance(column.dtype, pd.CategoricalDtype):
        if column.cat.ordered and not len(wanted):
            wanted = column.cat.remove_unused_categories().cat.categories
        column = column.astype(column.cat.categories.dtype)
    if column.dtype.kind == "m":
        column = (column / pd.Timedelta(days=1)).rename(column.name)
    is_named = try_numbers(column)[1].any() and not (date_format or dates.look_like_dates(column))
    codes, names = _named(column, not len(wanted)) if is_named else _measured(column, date_format)
    if len(wanted):
        places = [_position(names, one) for one in wanted]
        if len(set(places)) < len(places):
            raise ValueError("times names a visit twice")
        codes, names = pd.Index(places).get_indexer(codes), names[places]
    return codes, names.rename(column.name)


def _measured(column: pd.Series, date_format: str | None) -> tuple[Array, pd.Index]:
    values, are_dates = dates.times(column, date_format)
    distinct, codes = np.unique(values, return_inverse=True)
    if are_dates:
        return codes, pd.to_datetime(distinct, unit="s")
    is_whole = not (distinct % 1).any() and np.abs(distinct).max() < 2**53
    return codes, pd.Index(distinct.astype(int) if is_whole else distinct)


def _named(column: pd.Series, needs_order: bool) -> tuple[Array, pd.Index]:
    codes, names = classes(column)
    if (codes < 0).any():
        raise ValueError(f"{place(column, codes < 0)}; every row needs its time")
    if not needs_order:
        return codes, pd.Index(names)
    matches = [match for name in names if (match := _NUMBERED.fullmatch(str(name)))]
    wordings = {(x[1].strip().lower(), x[3].strip().lower().removesuffix("s")) for x in matches}
    if len(matches) < len(names) or len(wordings) > 1:
        raise ValueError(
            f"{column.name} has the visits {abridge([*map(str, names)], 12)}, whose order is not "
            "known; list them in order with --times or times="
        )
    _, firsts, places = np.unique([float(x[2]) for x in matches], True, True)
    return places[codes], pd.Index(names[firsts])


def _position(names: pd.Index, wanted: Any) -> int:
    text = str(wanted).strip()
    if names.dtype.kind == "M":
        is_same = names == pd.to_datetime(text, format="ISO8601", errors="coerce")
    elif names.dtype.kind in "iuf":
        is_same = names == pd.to_numeric(text, errors="coerce")
    else:
        is_same = names.str.casefold() == text.casefold()
    if not is_same.any():
        raise ValueError(f"there is no time {text!r}, only {abridge([*map(str, names)], 12)}")
    return int(is_same.argmax())


def require_schedule(who: Array, when: Array, times: pd.Index) -> None:
    attended = len(np.unique(who * len(times) + when)) / ((who.max() + 1) * len(times))
    if attended < _LEAST_ATTENDED:
        raise ValueError(
            f"{times.name} has {len(times)} values, and a subject has only {attended:.1%} of them; "
            "use a column of times that the subjects share, such as the number of the visit"
        )


def extremes(values: Array, groups: Array) -> tuple[Array, Array, Array]:
    """The distinct groups of the rows, and the least and the greatest value in each."""
    order = np.argsort(groups, kind="stable")
    distinct, starts = np.unique(groups[order], return_index=True)
    ordered = np.ascontiguousarray(values)[order]
    return distinct, np.fmin.reduceat(ordered, starts), np.fmax.reduceat(ordered, starts)


def refuse_repeats(keys: pd.DataFrame, cells: Array, values: Array) -> None:
    """Rows of one visit that are copies, or that fill each other's gaps, are no conflict."""
    if len(np.unique(cells)) == len(cells):
        return
    distinct, lowest, highest = extremes(values, cells)
    if (differs := (lowest < highest).any(axis=1)).any():
        rows = keys[cells == distinct[differs.argmax()]]
        raise ValueError(
            f"{keys.index.name or 'row'}s {abridge([*map(str, rows.index)])} differ, but are all "
            f"of subject {rows.iloc[0, 0]} at time {rows.iloc[0, 1]}; "
            "to average them, pass --repeats mean or repeats='mean'"
        )


def gathered(values: Array, cells: Array, subjects: int, times: int) -> Array:
    """The tensor of the rows' means, where `cells` is each row's subject × times + time."""
    if len(np.unique(cells)) < len(cells):
        means = pd.DataFrame(values).groupby(cells).mean()
        values, cells = means.to_numpy(), means.index.to_numpy()
    X = np.full((subjects, values.shape[1], times), np.nan)
    X[cells // times, :, cells % times] = values
    return X
