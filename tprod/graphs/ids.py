"""Finding a graph's nodes by the ids that users know them by."""

from typing import Any

import numpy as np
import pandas as pd

from tprod.arrays import Array
from tprod.graphs.events import as_column
from tprod.io.tables import cells

_SIDES = ("left ", "right ")
_MOST_UNUSED_IDS = 2**26


def renumber(ids: Array, source: Array, target: Array, keep_unused: bool) -> tuple[Array, ...]:
    """The ids that events use, or else all integers up to the largest, and the ends among those."""
    is_used = np.bincount(np.append(source, target), minlength=len(ids)) > 0
    kept, places = ids[is_used], np.cumsum(is_used) - 1
    if keep_unused and ids.dtype.kind in "iu" and 0 <= ids[0] <= ids[-1] <= _MOST_UNUSED_IDS:
        first = min(int(ids[0]), 1)
        kept, places = np.arange(first, int(ids[-1]) + 1), ids.astype(np.int64) - first
    return kept, *(places.astype(np.int32)[ends] for ends in (source, target))


def look_up(ids: Array, sources: Any, targets: Any) -> tuple[Array, Array, Array]:
    """As `DynamicGraph.positions`."""
    columns = as_column("source", sources), as_column("target", targets)
    is_sided = ids.dtype.kind == "O" and all(str(one).startswith(_SIDES) for one in ids)
    spelt = []
    for side, column in zip(_SIDES, columns, strict=True):
        codes, own = cells.labels(column) if len(column) else (np.zeros(0, int), ids[:0])
        if (codes < 0).any():
            raise ValueError(f"{cells.place(column, codes < 0)}; every node needs an id")
        if is_sided:
            own = np.array([x if x.startswith(_SIDES) else side + x for x in map(str, own)], object)
        spelt.append((codes, own))
    known, *asked = comparable(ids, *(own for _, own in spelt))
    every = pd.Index(pd.unique(np.concatenate([known, *asked])))
    source, target = (
        every.get_indexer(own)[codes] for (codes, _), own in zip(spelt, asked, strict=True)
    )
    return source, target, np.asarray(every[len(ids) :])


def comparable(*lists: Array) -> list[Array]:
    """Lists of ids as integers if all are, and otherwise as text, so that 7 is "7"."""
    if all(ids.dtype.kind in "iu" for ids in lists):
        return [ids.astype(np.int64) for ids in lists]
    return [ids.astype(str).astype(object) for ids in lists]


def rows_for(ids: Array, table: pd.DataFrame, name: str) -> pd.DataFrame:
    """The row of each node, which the table's index names. It is empty if there is none."""
    codes, labels = cells.labels(table.index.to_series())
    known, listed = comparable(ids, labels)
    table, listed = table[codes >= 0], pd.Index(listed[codes[codes >= 0]])
    if listed.has_duplicates:
        raise ValueError(f"{name} has several rows for {listed[listed.duplicated()][0]}; keep one")
    if not listed.isin(known).any():
        raise ValueError(
            f"{name} has a row for none of the nodes, such as {ids[0]}; index it by their ids"
        )
    return table.set_axis(listed).reindex(known)
