"""Files with a row for each node: its features, or its label."""

import os

import numpy as np
import pandas as pd

from tprod.io.loaded import naming_the_file
from tprod.io.tables import cells
from tprod.io.tables.layout import folded
from tprod.io.tables.reading import Table

_ID_NAMES = ("nodeid", "node", "id", "userid", "name", "user")


def read_node_table(path: str | os.PathLike[str]) -> pd.DataFrame:
    """A table for `DynamicGraph.with_features`.

    Args:
        path: A CSV or Excel file with a header. The ids are in the column named `node` or `id`, or
            else in the first. Other columns hold numbers or categories, and may have gaps.

    Returns:
        Those columns, indexed by the ids.
    """
    table = Table(path, lambda row: any(folded(cell) in _ID_NAMES[:4] for cell in row))
    names = [folded(name) for name in table.names]
    place = next((names.index(name) for name in _ID_NAMES if name in names), 0)
    frame = table.read(as_text=[place])
    with naming_the_file(table.path):
        if not table.has_header or len(names) < 2:
            raise ValueError("it needs a header, a column of node ids, and at least one other")
        ids = frame.pop(place).rename(table.names[place])
        if ids.hasnans:
            raise ValueError(f"{cells.place(ids, ids.isna().to_numpy())}; every row needs an id")
    if table.has_row_names and place:
        del frame[0]
    # Numbers are read here, where the file's decimal mark is known.
    for key, column in frame.items():
        numbers, is_text = cells.try_numbers(column)
        if not is_text.any():
            frame[key] = numbers
    return frame.set_axis([table.names[key] for key in frame], axis=1).set_axis(pd.Index(ids))


def read_node_labels(path: str | os.PathLike[str]) -> pd.Series:
    """Labels for `NodeClassifier`.

    Args:
        path: A file as `read_node_table` takes it, with one column beside the ids.

    Returns:
        Each node's label, or None, indexed by the ids.
    """
    table = read_node_table(path)
    if table.shape[1] != 1:
        raise ValueError(
            f"{path} has {table.shape[1]} columns beside the ids; keep only the labels"
        )
    codes, classes = cells.classes(table.iloc[:, 0])
    return pd.Series(np.array([*classes.tolist(), None], object)[codes], table.index)
