"""Norms and singular values."""

from typing import Any, Literal

from tprod.algebra.entry import entry
from tprod.algebra.operands import operand
from tprod.arrays import Array, cast, frobenius_norm, working_dtype
from tprod.transforms import TransformLike


@entry("A")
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
        return frobenius_norm(cast(tensor, working_dtype(tensor)))
    if ord in ("spectral", 2):
        return given.singular_values().max()
    if ord in ("nuclear", "nuc"):
        gain = given.domain.require_unitary("the nuclear norm")
        return (given.domain.over_all_faces(given.singular_values()) / gain).sum()
    raise ValueError(f"ord is {ord!r}; use 'fro', 'spectral' or 'nuclear'")


@entry("A")
def svdvals(A: Any, transform: TransformLike | None = None) -> Array:
    """The singular values of every transformed face, of shape (min(m, p), *tubes)."""
    given = operand(A, transform, may_derive=True)
    return given.domain.over_all_faces(given.singular_values())
