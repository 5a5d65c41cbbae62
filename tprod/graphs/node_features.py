"""A table of node features as numbers, in a way that a model can repeat on a later table."""

from typing import Any

import numpy as np
import pandas as pd

from tprod.arrays import Array
from tprod.io.models import require_like
from tprod.io.tables import cells
from tprod.io.tables.layout import folded

Coding = list[dict[str, Any]]
"""For each column, its `name` and either its commonest `levels`, or the `fill` for missing numbers
and whether it `has_gaps`, which then get a feature of their own."""

_MOST_LEVELS = 32
_MOSTLY = 0.9


def coding_of(table: pd.DataFrame) -> Coding:
    coding: Coding = []
    for name, column in table.items():
        values, is_text = cells.try_numbers(column)
        is_known = ~np.isnan(values)
        is_category = isinstance(column.dtype, pd.CategoricalDtype) or column.dtype.kind == "M"
        if is_category or is_known.sum() < _MOSTLY * (is_known | is_text).sum():
            counts = _levels(column).value_counts().sort_index()
            # A level that one node has, such as its name, says nothing about any other.
            levels = counts[counts > 1].nlargest(_MOST_LEVELS).index.tolist()
            coding.append({"name": str(name), "levels": levels})
        elif is_known.any():
            fill = float(np.median(values[is_known]))
            coding.append({"name": str(name), "fill": fill, "has_gaps": not is_known.all()})
    coding = [entry for entry in coding if entry.get("levels") != []]
    if not coding:
        raise ValueError("features has no column of numbers, or of categories that nodes share")
    return coding


def encode(coding: Coding, table: pd.DataFrame) -> Array:
    """(nodes, count, 1). A level that is rare, new or missing sets no feature."""
    names = [str(name) for name in table.columns]
    if len(set(names)) < len(names):
        raise ValueError("features has two columns of one name; rename one")
    places = {folded(name): i for i, name in enumerate(names)} | {x: i for i, x in enumerate(names)}
    features = []
    for entry in coding:
        place = places.get(entry["name"], places.get(folded(entry["name"])))
        if place is None:
            raise ValueError(f"the model needs the node feature {entry['name']!r}, which is absent")
        column = table.iloc[:, place]
        if "levels" in entry:
            levels = _levels(column).to_numpy()
            features += [levels == level for level in entry["levels"]]
            continue
        values, is_text = cells.try_numbers(column)
        if (is_bad := is_text | np.isinf(values)).any():
            named = column.rename_axis("the row of node")
            raise ValueError(f"{cells.place(named, is_bad)}, which is not a number like the rest")
        features.append(np.where(np.isnan(values), entry["fill"], values))
        features += [np.isnan(values)] * entry["has_gaps"]
    return np.column_stack(features).astype(np.float32)[..., None]


def check(coding: Any) -> None:
    """Refuse what a damaged file might hold."""
    numbers = {"name": str, "fill": float, "has_gaps": bool}
    expected = [{"name": str, "levels": list} if "levels" in x else numbers for x in coding]
    require_like("feature_coding_", coding, expected)


def _levels(column: pd.Series) -> pd.Series:
    codes, classes = cells.classes(column.astype(object))
    return pd.Series(np.array([*(str(x).casefold() for x in classes), None], object)[codes])
