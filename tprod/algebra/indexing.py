"""From an index of an MTensor's rows and columns to one of its stack of faces."""

import operator
from typing import Any

import numpy as np

from tprod.arrays import to_numpy

_ALL = slice(None)


def face_index(key: Any, shape: tuple[int, ...]) -> tuple[Any, ...]:
    """For a stack of this shape. It keeps both axes, and two lists pick a block."""
    rows, columns, *tubes = (*key, _ALL, _ALL) if isinstance(key, tuple) else (key, _ALL)
    for index in tubes:
        if not (isinstance(index, slice) and index == _ALL):
            raise _only_rows_and_columns()
    rows, columns = _along(rows, shape[1]), _along(columns, shape[2])
    if not (isinstance(rows, slice) or isinstance(columns, slice)):
        rows = rows[:, None]
    return _ALL, rows, columns


def _along(index: Any, length: int) -> Any:
    """A slice, or positions in NumPy."""
    if isinstance(index, slice):
        return index
    if not isinstance(index, int | np.integer):
        if index is None or index is Ellipsis or np.ndim(index) > 1:
            raise _only_rows_and_columns()
        if np.ndim(index) == 1:
            return np.arange(length)[to_numpy(index) if len(index) else []]
    position = operator.index(index)
    if not -length <= position < length:
        raise IndexError(f"index {position} is out of bounds for an axis of length {length}")
    return slice(position, position + 1 or None)


def _only_rows_and_columns() -> ValueError:
    return ValueError("only rows and columns can be indexed; slice tubes in .to_tensor()")
