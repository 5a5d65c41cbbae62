"""The steps on vectors of packs that the routines share."""

from typing import Any

from tprod.facewise.routines.lanes.packs import conj, filled, step


@step
def dot(x: Any, y: Any) -> Any:
    """xᴴy."""
    total = filled(y, 0)
    for i in range(len(x)):
        total += conj(x[i]) * y[i]
    return total


@step
def subtract(x: Any, factor: Any, y: Any) -> None:
    """y −= factor · x."""
    for i in range(len(x)):
        y[i] -= factor * x[i]


@step
def triangle_row(triangle: Any, i: int) -> Any:
    """Row i of a lower triangle that is held row after row."""
    start = i * (i + 1) // 2
    return triangle[start : start + i + 1]
