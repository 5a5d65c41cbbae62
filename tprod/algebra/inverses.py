"""Inverses and linear systems."""

from typing import Any

import numpy as np

from tprod.algebra.entry import entry
from tprod.algebra.mtensor import solved
from tprod.algebra.operands import Operand, operand, operands
from tprod.arrays import Array
from tprod.transforms import TransformLike
from tprod.transforms.mapping import NamingNonFinite


@entry("A")
def inv(A: Any, transform: TransformLike | None = None) -> Any:
    """The inverse of A (m, m, *tubes).

    Raises `numpy.linalg.LinAlgError`, a `ValueError`, if a transformed face is singular to within
    the rounding errors of the transform.

    >>> inv([[[0, 2, 0]]]).round(12) + 0
    array([[[0. , 0. , 0.5]]])
    """
    given = operand(A, transform)
    return given.in_kind(_solved(given))


@entry("A", "B")
def solve(A: Any, B: Any, transform: TransformLike | None = None) -> Any:
    """The X with A ⋆ X = B, for A (m, m, *tubes) and B (m, q, *tubes). It raises as `inv` does."""
    left, right = operands(A, B, transform)
    right.require_whole("A ⋆ X = B")
    return left.in_kind(_solved(left, right))


@np.errstate(all="ignore")
def _solved(*given: Operand) -> Array:
    with NamingNonFinite({one.name: one.tensor for one in given}):
        return solved(*(one.transformed() for one in given)).faces
