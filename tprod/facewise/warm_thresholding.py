"""Singular value thresholding of faces that change little from one call to the next."""

from typing import NamedTuple

from tprod.arrays import Array, namespace, precision
from tprod.facewise.gram_svd import reduce_gram, values_from_gram
from tprod.facewise.orthonormal import orthonormalise
from tprod.facewise.routines.primitives import adjoint, eigenvectors, faces_in_a_pack
from tprod.facewise.svd import leading_triplets
from tprod.runtime.kernels import kernel, redo_rejected

MARGIN = 5
"""Vectors carried beyond the rank, from which a value that rises past the level is found."""


class Shrunk(NamedTuple):
    faces: Array
    start: Array
    """This and `ranks` are for the next call."""
    ranks: Array


def widest_start(rows: int, columns: int) -> int:
    """Beyond this many vectors, a step of subspace iteration saves nothing."""
    return min(rows, columns) // 3


@kernel(bound_by="scipy", together=faces_in_a_pack)
def shrink(stack: Array, start: Array, ranks: Array, *, level: float, accuracy: float) -> Shrunk:
    """The faces with `level` taken off each singular value.

    `start` holds the right vectors that the last call found, on the shorter side, and `ranks` how
    many of them were above its level. One step of subspace iteration from those gives the result,
    which is exact once the faces stop changing. A rank of −1 asks for an exact result, to within
    `accuracy` times the largest value. Faces must be of moderate size and in double precision.
    """
    if stack.shape[1] < stack.shape[2]:
        shrunk = shrink(stack.mT, start, ranks, level=level, accuracy=accuracy)
        return shrunk._replace(faces=shrunk.faces.mT)

    def exactly(faces: Array, start: Array) -> Shrunk:
        return _packed(faces, start, level, *_from_gram(faces, level, accuracy))

    width = int(ranks.max()) + MARGIN
    if width > start.shape[2] or int(ranks.min()) < 0:
        return exactly(stack, start)
    small = adjoint(orthonormalise(stack @ start[..., :width])) @ stack
    _, values, right_h = leading_triplets(small, width)
    shrunk = _packed(stack, start, level, values, adjoint(right_h))
    return redo_rejected(shrunk.ranks < width - 1, shrunk, exactly, stack, start)


def _from_gram(tall: Array, level: float, accuracy: float) -> tuple[Array, Array]:
    """The values and right vectors down to the level, and a few more."""
    xp, side = namespace(tall), tall.shape[2]
    reduced = reduce_gram(tall)
    values = values_from_gram(reduced)
    count = min(side, int((values > level).sum(1).max()) + MARGIN)
    # The Gram matrix moves a value σ by eps × σ₁² / σ. A failure's NaN fails this test too.
    if (float(precision(tall).eps) * values[:, 0] < accuracy * level).all():
        right = eigenvectors(reduced, count)
        if xp.isfinite(right).all():
            return values[:, :count], right
    _, values, right_h = leading_triplets(tall, side)
    return values, adjoint(right_h)


def _packed(tall: Array, start: Array, level: float, values: Array, right: Array) -> Shrunk:
    xp, ranks = namespace(tall), (values > level).sum(1)
    kept = right[..., : int(ranks.max())]
    gains = 1 - level / xp.clip(values[:, : kept.shape[2]], min=level)
    weighted = gains[..., None] * adjoint(kept)
    is_tall = len(tall[0]) * (2 * kept.shape[2] - len(kept[0])) > kept.shape[2] * len(kept[0])
    shrunk = tall @ (kept @ weighted) if is_tall else tall @ kept @ weighted
    # Beyond the vectors that were found, the old ones stay, as directions that are not zero.
    following = xp.concat([right[..., : start.shape[2]], start[..., right.shape[2] :]], axis=2)
    return Shrunk(shrunk, following, ranks)
