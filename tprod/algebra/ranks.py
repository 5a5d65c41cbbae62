"""Ranks, and which singular values count as zero."""

from typing import Any

import numpy as np

from tprod.algebra.entry import entry
from tprod.algebra.operands import Operand, operand
from tprod.arrays import Array, detach, namespace
from tprod.facewise.rank import Cutoff, ranks
from tprod.facewise.scaling import face_norms, require_finite_faces
from tprod.facewise.svd import truncated_svd
from tprod.runtime.schedule import map_faces
from tprod.transforms import TransformLike


@entry("A")
@np.errstate(all="ignore")
def multirank(
    A: Any, transform: TransformLike | None = None, *, rtol: float | None = None
) -> Array:
    """The rank of every transformed face.

    Args:
        A: A tensor (m, p, *tubes).
        transform: M, which is "fft" unless A is an `MTensor`.
        rtol: Singular values up to this times the largest of all faces count as zero. By default
            only those do that rounding could have made, in the entries, the transform or the SVD.

    Returns:
        An array of integers, of shape `tubes`.

    >>> multirank(np.ones((2, 2, 3)))
    array([1, 0, 0])
    """
    given = operand(A, transform, may_derive=True)
    with given.naming_non_finite():
        floors, cutoff = cutoffs(given, rtol)
        counts = map_faces(
            ranks.using(cutoff=cutoff), detach(given.faces), floors, real=given.domain.real_faces
        )
    return given.domain.over_all_faces(counts)


def tubal_rank(A: Any, transform: TransformLike | None = None, *, rtol: float | None = None) -> int:
    """The number of non-zero singular tubes: `multirank(A, transform, rtol=rtol).max()`."""
    return int(multirank(A, transform, rtol=rtol).max())


def cutoffs(given: Operand, rtol: float | None) -> tuple[Array, Cutoff]:
    """Each face's floor, up to which its singular values are zero, and the rest of the rule."""
    faces, domain = detach(given.faces), given.domain
    if rtol is None:
        require_finite_faces(norms := face_norms(faces))
        if given.outside:  # Even faces that should be zero hold the rounding of what M drops.
            norms = norms + given.outside * (domain.row_gain or 1) ** 0.5
        return domain.rounding_errors(norms), Cutoff.of_rounding(*given.shape[:2])
    if not rtol >= 0:
        raise ValueError(f"rtol is {rtol!r}; it must be zero or more")
    largest = map_faces(truncated_svd.using(rank=1), faces, real=domain.real_faces).values[:, 0]
    return namespace(largest).ones_like(largest) * (rtol * largest.max()), Cutoff(0)
