"""Singular values of all faces first, and then vectors for only the values that are wanted."""

import numpy as np

from tprod.arrays import (
    Array,
    cast,
    convert_like,
    fresh_copy,
    frobenius_norm,
    is_complex,
    namespace,
    narrowed,
    numpy_dtype,
    precision,
    to_numpy,
    widened,
)
from tprod.facewise.gram_svd import gram_resolution, values_from_gram
from tprod.facewise.routines.primitives import (
    Reduced,
    faces_in_a_pack,
    lower_gram,
    reduce_hermitian,
    suits_lanes,
    tridiagonalise,
)
from tprod.facewise.scaling import require_finite_faces, rescale
from tprod.facewise.svd import is_quickest_whole, singular_values, thin_svd, truncated_svd
from tprod.facewise.triplets import Ragged, Truncation
from tprod.runtime.kernels import each_stack, kernel
from tprod.runtime.schedule import map_faces, map_groups

# The two steps here make about this many times the calls of one SVD.
_CALLS = 8
# Faces whose ranks are within this factor share a call, at the largest of their ranks.
_RANK_SPREAD = 1.2


class Spectra:
    """The singular values of a stack, with the work on its Gram matrices kept for the vectors."""

    def __init__(self, stack: Array, real: Array | None = None) -> None:
        self._stack, self._real = stack, real
        self._whole: Truncation | None = None
        if is_quickest_whole(stack, _CALLS):
            self._whole = whole = map_faces(thin_svd, stack, real=real)
            values = whole.values
        else:
            values, self._reduced = map_faces(
                _reduce.using(is_in_lanes=suits_lanes(stack)), stack, real=real
            )
        self.values = to_numpy(values).astype(np.float64)
        """(faces, min(rows, columns)), falling. Those far below a face's largest are rough."""
        self._is_rough = np.full(len(stack), not self.is_exact)
        self._refine(np.isnan(self.values[:, 0]))

    @property
    def is_exact(self) -> bool:
        return self._whole is not None

    def sharpen(self, level: float) -> bool:
        """Make the values near `level` good to three digits. Says whether any had to change."""
        if self.is_exact:
            return False
        noise = self.values[:, 0] * gram_resolution(precision(self._reduced.values))
        return self._refine(self._is_rough & (noise > level))

    def _refine(self, chosen: Array) -> bool:
        if not chosen.any():
            return False
        faces = self._stack[convert_like(chosen, self._stack)]
        self.values[chosen] = to_numpy(map_faces(singular_values, faces))
        self._is_rough[chosen] = False
        return True

    def triplets(self, ranks: Array) -> Ragged:
        """The first `ranks[i]` of face i."""
        if self._whole is not None:
            return self._whole.ragged(ranks)
        stack, xp = self._stack, namespace(self._stack)
        is_real = np.zeros(len(ranks), bool) if self._real is None else self._real

        def factorise(faces: Array) -> tuple[Array, Ragged]:
            index, method = (
                convert_like(faces, stack),
                truncated_svd.using(rank=int(ranks[faces].max())),
            )
            some, reduced = each_stack(lambda x: x[index], (stack, self._reduced))
            if xp is not np:
                found = map_faces(
                    lambda some, *fields: method(some, reduced._make(fields)),
                    *(some, *reduced),
                    real=is_real[faces],
                )
            elif is_real[faces[0]]:
                found = method(*each_stack(_real_part, (some, reduced)))
            else:
                found = method(some, reduced)
            return faces, found.ragged(ranks[faces])

        if xp is np:
            results = map_groups(factorise, _similar_ranks(ranks, is_real), stack)
        else:  # One padded batch takes a device less time than a call for each rank.
            results = [factorise(np.flatnonzero(ranks))] if ranks.any() else []
        return self._in_order(ranks, results)

    def _in_order(self, ranks: Array, groups: list[tuple[Array, Ragged]]) -> Ragged:
        """The triplets of groups of faces as those of the whole stack."""
        stack, remainder = self._stack, frobenius_norm(self.values, axis=(1,))
        owners, found = [np.zeros(0, int)], [(stack[:0, :, 0], stack[:0, 0, 0].real, stack[:0, 0])]
        for faces, some in groups:
            remainder[faces] = some.remainder
            owners.append(np.repeat(faces, some.ranks))
            found.append((some.left, some.values, some.right_h))
        order = convert_like(np.argsort(np.concatenate(owners), kind="stable"), stack)
        left, values, right_h = each_stack(lambda *x: namespace(stack).concat(x)[order], *found)
        return Ragged(ranks, cast(left, numpy_dtype(stack.dtype)), values, right_h, remainder)


@kernel(bound_by="scipy", together=faces_in_a_pack)
def _reduce(stack: Array, *, is_in_lanes: bool) -> tuple[Array, Reduced]:
    scaled = rescale(stack)
    tall = scaled.stack.mT if stack.shape[1] < stack.shape[2] else scaled.stack
    # Every chunk must give the same form, also one that is too short for the lanes.
    reduced = (tridiagonalise if is_in_lanes else reduce_hermitian)(lower_gram(widened(tall)))
    values = values_from_gram(reduced)
    if scaled.scale is not None:
        values = values * scaled.scale[:, None]
        require_finite_faces(narrowed(values[~namespace(stack).isnan(values)], stack))
    return values, reduced


def _real_part(stack: Array) -> Array:
    return fresh_copy(stack.real) if is_complex(stack) else stack


def _similar_ranks(ranks: Array, is_real: Array) -> list[Array]:
    """Groups of faces, each by falling rank, that can share a call with little waste."""
    order = np.argsort(-ranks, kind="stable")
    order = order[ranks[order] > 0]
    classes = 2 * (np.log(ranks[order]) // np.log(_RANK_SPREAD)) + is_real[order]
    return [order[classes == one] for one in np.unique(classes)[::-1]]
