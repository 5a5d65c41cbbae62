"""Writing tables that a spreadsheet can open safely."""

import csv
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from tprod.io.atomic import replacing

_STARTS_A_FORMULA = ("=", "+", "-", "@", "\t", "\r")
_ROWS_AT_ONCE = 2**16


def write_csv(path: str | os.PathLike[str], columns: Mapping[str, Any]) -> None:
    """Text that a spreadsheet would run as a formula is written with an apostrophe before it."""
    arrays = [np.asarray(values) for values in columns.values()]
    with (
        replacing(path) as draft,
        draft.open("w", encoding="utf-8", errors="replace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(_as_text, columns))
        for start in range(0, len(arrays[0]), _ROWS_AT_ONCE):
            pieces = [array[start : start + _ROWS_AT_ONCE] for array in arrays]
            cells = [
                x.tolist() if x.dtype.kind in "biuf" else map(_as_text, x.tolist()) for x in pieces
            ]
            writer.writerows(zip(*cells, strict=True))


def _as_text(cell: Any) -> Any:
    is_formula = isinstance(cell, str) and cell.startswith(_STARTS_A_FORMULA)
    return f"'{cell}" if is_formula and not cell[1:].isdigit() else cell
