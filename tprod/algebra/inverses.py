"""Inverses and linear systems."""

import functools
from typing import Any

from tprod.algebra.mtensor import MTensor
from tprod.algebra.norms import rank_cutoff
from tprod.algebra.operands import Operand, operand, operands
from tprod.algebra.shapes import require_same_rows
from tprod.arrays import require_finite
from tprod.faces.factorisations import pseudo_inverse
from tprod.faces.svd import truncated_svd
from tprod.transforms import TransformLike


def inv(A: Any, transform: TransformLike | None = None) -> Any:
    """The inverse of A (m, m, *tubes).

    Raises `numpy.linalg.LinAlgError`, a `ValueError`, if a transformed face is singular to working
    precision beside the largest one.

    >>> inv([[[0, 2, 0]]]).round(12) + 0
    array([[[0. , 0. , 0.5]]])
    """
    given = operand(A, transform)
    return given.in_kind(_transformed(given).solve())


def solve(A: Any, B: Any, transform: TransformLike | None = None) -> Any:
    """The X with A ⋆ X = B, for A (m, m, *tubes) and B (m, q, *tubes). It raises as `inv` does."""
    left, right = operands(A, B, transform)
    return left.in_kind(_transformed(left).solve(_transformed(right)))


def pinv(A: Any, transform: TransformLike | None = None, *, rtol: float | None = None) -> Any:
    """The Moore–Penrose inverse (p, m, *tubes) of A (m, p, *tubes).

    Singular values count as zero as in `multirank`.
    """
    given = operand(A, transform)
    return given.in_kind(_pinv(given, rtol))


def lstsq(
    A: Any, B: Any, transform: TransformLike | None = None, *, rtol: float | None = None
) -> Any:
    """`pinv(A) ⋆ B`: the smallest X that minimises the norm of each face of A ⋆ X − B.

    Where M is a multiple of a unitary matrix, that minimises the Frobenius norm of A ⋆ X − B too.
    """
    left, right = operands(A, B, transform)
    require_same_rows(left.shape, right.shape)
    return left.in_kind(_pinv(left, rtol) @ _transformed(right))


def _transformed(given: Operand) -> MTensor:
    require_finite(given.name, given.array)
    return given.transformed()


def _pinv(given: Operand, rtol: float | None) -> MTensor:
    given = given._replace(value=_transformed(given))
    left, values, right_h, _ = given.map(
        functools.partial(truncated_svd, rank=min(given.shape[:2])), bound_by="scipy"
    )
    cutoff = rank_cutoff(given, values, rtol)
    return MTensor.from_faces(
        pseudo_inverse(given.array, left, values, right_h, cutoff), given.domain
    )
