"""The Cholesky factor L of each face, and its inverse. Every variable is a pack."""

import math
from typing import Any

from tprod.facewise.routines.lanes import LANES
from tprod.facewise.routines.lanes.packs import (
    as_packs,
    compiled,
    filled,
    load,
    real,
    sqrt,
    step,
    store,
    where,
)
from tprod.facewise.routines.lanes.vectors import dot, subtract, triangle_row


@step
def _factor(L: Any, inverse: Any, size: int) -> None:
    """Overwrite the lower triangle `L` with its factor, and fill `inverse`, row after row."""
    zero = filled(L, 0)
    for i in range(size):
        row, undo = triangle_row(L, i), triangle_row(inverse, i)
        for j in range(i):
            earlier = triangle_row(inverse, j)
            row[j] = (row[j] - dot(triangle_row(L, j)[:j], row)) * real(earlier[j])
            undo[j] = zero
            subtract(earlier, row[j], undo)
        square = real(row[i] - dot(row[:i], row))
        root = where(-square < 0, sqrt(square), square * math.nan)
        row[i], undo[i], scale = zero + root, zero + 1, 1 / root
        for j in range(i + 1):
            undo[j] *= scale


@compiled
def factor_stack(lower: Any, factor: Any, inverse: Any, room: Any) -> None:
    both, size = as_packs(room), lower.shape[1]
    for first in range(0, len(lower), LANES):
        for i in range(size):
            load(triangle_row(both[0], i), lower[:, i], first)
        _factor(both[0], both[1], size)
        for i in range(size):
            store(triangle_row(both[0], i), factor[:, i], first)
            store(triangle_row(both[1], i), inverse[:, i], first)
