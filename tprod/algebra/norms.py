"""Norms and ranks."""

from typing import Any, Literal

import numpy as np

from tprod.algebra.operands import Operand, operand
from tprod.arrays import Array, cast, frobenius_norm, namespace, working_dtype
from tprod.transforms import TransformLike


def norm(
    A: Any,
    ord: Literal["fro", "spectral", 2, "nuclear", "nuc"] = "fro",
    transform: TransformLike | None = None,
) -> Array:
    """A norm of A, as a scalar of A's library.

    With σ̂ the singular values of all transformed faces and MᴴM = ℓI:

    - "fro": the root of the sum of squared entries, whatever the transform;
    - "spectral" or 2: the largest σ̂;
    - "nuclear" or "nuc": Σσ̂ / ℓ, which is defined only where such an ℓ exists.

    >>> [round(float(norm([[[3, 4]]], kind)), 12) for kind in ("fro", "spectral", "nuclear")]
    [5.0, 7.0, 4.0]
    """
    given = operand(A, transform, may_derive=True)
    if ord == "fro":
        tensor = given.tensor()
        return given.export(frobenius_norm(cast(tensor, working_dtype(tensor))))
    if ord in ("spectral", 2):
        return given.export(given.singular_values().max())
    if ord in ("nuclear", "nuc"):
        gain = given.domain.require_unitary("the nuclear norm")
        return given.export((given.domain.over_all_faces(given.singular_values()) / gain).sum())
    raise ValueError(f"ord is {ord!r}; use 'fro', 'spectral' or 'nuclear'")


def svdvals(A: Any, transform: TransformLike | None = None) -> Array:
    """The singular values of every transformed face, of shape (min(m, p), *tubes)."""
    given = operand(A, transform, may_derive=True)
    return given.export(given.domain.over_all_faces(given.singular_values()))


def multirank(
    A: Any, transform: TransformLike | None = None, *, rtol: float | None = None
) -> Array:
    """The rank of every transformed face, of shape `tubes`.

    Singular values up to `rtol` times the largest of all faces count as zero. The default is
    max(m, p, 10) times the precision.

    >>> multirank(np.ones((2, 2, 3)))
    array([1, 0, 0])
    """
    given = operand(A, transform, may_derive=True)
    values = given.untracked().singular_values()
    ranks = namespace(values).sum(values > rank_tolerance(given, rtol) * values.max(), axis=1)
    return given.export(given.domain.over_all_faces(ranks))


def tubal_rank(A: Any, transform: TransformLike | None = None, *, rtol: float | None = None) -> int:
    """The number of non-zero singular tubes, which is the largest entry of `multirank`."""
    return int(multirank(A, transform, rtol=rtol).max())


def rank_tolerance(given: Operand, rtol: float | None) -> float:
    """Of the largest value of all faces, so that a face of only rounding errors has rank zero."""
    if rtol is None:
        return max(*given.shape[:2], 10) * float(np.finfo(given.domain.dtype).eps)
    if not rtol >= 0:
        raise ValueError(f"rtol is {rtol!r}; it must be zero or more")
    return rtol
