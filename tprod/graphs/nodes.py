"""From users' own ids to numbered nodes."""

from typing import Literal

import numpy as np
import pandas as pd

from tprod.arrays import Array
from tprod.graphs.columns import are_two_sided
from tprod.io.tables import cells

IdMatch = Literal["exact", "loose"] | None

_FEWEST_ON_A_SIDE = 10
_NEARLY_ALL = 0.98


def number_nodes(
    sources: pd.Series, targets: pd.Series, bipartite: bool | None, match_ids: IdMatch
) -> tuple[Array, Array, Array]:
    """The ids, and the position among them of each source and each target."""
    if match_ids not in (None, "exact", "loose"):
        raise ValueError(f"match_ids is {match_ids!r}; use exact or loose")
    ends = [x if sources.dtype == targets.dtype else x.astype(object) for x in (sources, targets)]
    codes, ids = cells.labels(pd.concat(ends, ignore_index=True))
    for column, own in zip((sources, targets), np.split(codes, 2), strict=True):
        if (own < 0).any():
            raise ValueError(f"{cells.place(column, own < 0)}; each edge needs both its ends")
    if ids.dtype.kind == "O":
        _refuse_spoilt_ids(pd.Series(ids), (sources, targets), codes, match_ids)
        if match_ids != "exact":
            codes, ids = _join_near_spellings(codes, ids, is_allowed=match_ids == "loose")
    source, target = np.split(codes, 2)
    if bipartite is None and are_two_sided(sources.name, targets.name):
        bipartite = bool(np.isin(source, target).any())
    elif bipartite is None and ids.dtype.kind in "iu":
        _refuse_separate_numbering(ids, source, target)
    if bipartite:
        sided = np.array([f"{side} {x}" for side in ("left", "right") for x in ids], object)
        codes, ids = cells.labels(pd.Series(sided[np.append(source, target + len(ids))]))
    return ids, codes[: len(sources)], codes[len(sources) :]


def _join_near_spellings(codes: Array, ids: Array, is_allowed: bool) -> tuple[Array, Array]:
    """Ann and ann are one person, but two videos' ids may differ by no more than that."""
    usual = cells.usual_spellings(codes, ids)
    if not (is_respelt := usual != ids).any():
        return codes, ids
    if not is_allowed:
        first = np.argmax(is_respelt)
        raise ValueError(
            f"it has the ids {usual[first][:40]!r} and {ids[first][:40]!r}; give --match-ids loose "
            "if such ids are one node, or --match-ids exact if not (match_ids= in Python)"
        )
    merged, ids = cells.labels(pd.Series(usual))
    return merged[codes], ids


def _refuse_separate_numbering(ids: Array, source: Array, target: Array) -> None:
    """Users 1 to 943 beside films 1 to 1,682 are unlikely to be one set of nodes."""
    sides = [np.bincount(side) > 0 for side in (source, target)]
    fewer, more = sorted(map(len, sides))
    if all(side.all() for side in sides) and _FEWEST_ON_A_SIDE <= fewer < 0.9 * more:
        raise ValueError(
            f"the sources run from {ids[0]} to {ids[source.max()]} and the targets to "
            f"{ids[target.max()]}, like two kinds of node; say whether they are with --bipartite "
            "or --no-bipartite, or bipartite="
        )


def _refuse_spoilt_ids(
    ids: pd.Series, columns: tuple[pd.Series, ...], codes: Array, match_ids: IdMatch
) -> None:
    """They would join different nodes into one, or make a node of a slip."""
    is_number = ids.str.fullmatch(r"-?\d+(\.0+)?")
    is_gap = ids.str.lower().isin(cells.MISSING) | ids.str.fullmatch(r"#[A-Z/0]+[!?]")
    causes = {
        "each edge needs both its ends": is_gap & ((is_number | is_gap).all() and is_number.any()),
        "a spreadsheet has rounded that id": ids.str.fullmatch(r"\d[.,]\d{1,5}E\+\d\d"),
        "nearly all other ids are numbers; correct it, or give --match-ids exact": ~is_number
        & (match_ids is None and is_number.to_numpy(bool)[codes].mean() > _NEARLY_ALL),
    }
    for cause, is_bad in causes.items():
        for column, own in zip(columns, np.split(is_bad.to_numpy(bool)[codes], 2), strict=True):
            if own.any():
                raise ValueError(f"{cells.place(column, own)}; {cause}")
