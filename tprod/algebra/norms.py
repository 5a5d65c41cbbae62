"""Norms and singular values."""

from typing import Any, Literal

from tprod.algebra.entry import entry
from tprod.algebra.operands import operand, operands
from tprod.arrays import Array, Constant, cast, frobenius_norm, namespace, working_dtype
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


@entry("A", "B")
def vdot(A: Any, B: Any) -> Array:
    """The Frobenius inner product Σ conj(a) · b. The one whose value is a tube is `A.H @ B`.

    Args:
        A: A tensor or an `MTensor`, which under a unitary M is not transformed back.
        B: Another of the same shape.

    Returns:
        A scalar of their library.

    >>> float(vdot([[[1, 2]]], [[[3, 4]]]))
    11.0
    """
    left, right = operands(A, B, None)
    if left.shape != right.shape:
        raise ValueError(f"A has shape {left.shape} and B has shape {right.shape}; they must agree")
    domain, xp = left.domain, namespace(left.array)
    if not left.is_transformed or domain.row_gain is None or domain.is_trainable:
        return xp.vecdot(*(cast(x.tensor(), domain.dtype).reshape(-1) for x in (left, right)))
    each = xp.vecdot(*(x.faces.reshape(domain.count, -1) for x in (left, right)))
    each = each.real if domain.dtype.kind == "f" else each
    return each @ Constant(domain.pairing.multiplicity / domain.row_gain).like(each)


@entry("A")
def svdvals(A: Any, transform: TransformLike | None = None) -> Array:
    """The singular values of every transformed face, of shape (min(m, p), *tubes)."""
    given = operand(A, transform, may_derive=True)
    return given.domain.over_all_faces(given.singular_values())
