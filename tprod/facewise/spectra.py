"""Singular values of all faces first, and then vectors for only the values that are wanted."""

from typing import NamedTuple

import numpy as np

from tprod.arrays import (
    Array,
    cast,
    convert_like,
    fresh_copy,
    frobenius_norm,
    is_complex,
    namespace,
    numpy_dtype,
    precision,
    to_numpy,
    tracks_gradients,
    widened,
)
from tprod.facewise.routines.primitives import (
    Parts,
    is_below_call_overhead,
    lower_gram,
    narrowed,
    reduce_hermitian,
)
from tprod.facewise.scaling import require_finite_faces, rescale
from tprod.facewise.svd import is_one_kernel, singular_values, thin_svd, truncated_svd
from tprod.runtime.schedule import map_faces, map_groups


class Ragged(NamedTuple):
    """The triplets of all faces, face after face, with `ranks[i]` of them for face i."""

    ranks: Array
    left: Array
    """(triplets, rows): the columns of U."""
    values: Array
    right_h: Array
    """(triplets, columns): the rows of Vᴴ."""
    remainders: Array
    """(faces,): the norm of what the triplets leave of each face, in NumPy."""


class Spectra:
    """The singular values of a stack, with the work on its Gram matrices kept for the vectors."""

    def __init__(self, stack: Array, real: Array | None = None) -> None:
        self._stack, self._real = stack, real
        self._reduced: list[Array] = []
        self._whole: Parts = ()
        if (
            is_below_call_overhead(stack, times=8)
            or is_one_kernel(stack)
            or tracks_gradients(stack)
        ):
            self._whole = map_faces(thin_svd, stack, real=real, bound_by="scipy")
            values = self._whole[1]
        else:
            values, *self._reduced = map_faces(_reduce, stack, real=real, bound_by="scipy")
        self.values = to_numpy(values).astype(np.float64)
        """(faces, min(rows, columns)), falling. Those far below a face's largest are rough."""
        self._is_rough = np.full(len(stack), bool(self._reduced))
        if self._reduced:
            self._refine(np.isnan(self.values[:, 0]))

    @property
    def is_exact(self) -> bool:
        return not self._reduced

    def sharpen(self, level: float) -> bool:
        """Make the values near `level` good to three digits. Says whether any had to change."""
        if self.is_exact:
            return False
        eps = float(precision(self._reduced[0]).eps)
        noise = self.values[:, 0] * (1e3 * eps) ** 0.5
        return self._refine(self._is_rough & (noise > level))

    def _refine(self, chosen: Array) -> bool:
        if chosen.any():
            faces = self._stack[convert_like(chosen, self._stack)]
            self.values[chosen] = to_numpy(map_faces(singular_values, faces)[0])
            self._is_rough[chosen] = False
        return bool(chosen.any())

    def triplets(self, ranks: Array) -> Ragged:
        if self._whole:
            left, values, right_h, _ = self._whole
            is_kept = np.arange(values.shape[1]) < ranks[:, None]
            rest = np.hypot.reduce(self.values * ~is_kept, axis=1)
            kept = tuple(convert_like(index, values) for index in is_kept.nonzero())
            return Ragged(ranks, left.mT[kept], values[kept], right_h[kept], rest)
        stack, xp = self._stack, namespace(self._stack)
        is_real = np.zeros(len(ranks), bool) if self._real is None else self._real

        def factorise(faces: Array) -> Parts:
            rank, index = int(ranks[faces].max()), convert_like(faces, stack)
            inputs = [x[index] for x in (stack, *self._reduced)]

            def kernel(some: Array, *reduced: Array) -> Parts:
                return truncated_svd(some, rank, reduced)

            if xp is not np:
                left, values, right_h, rest = map_faces(kernel, *inputs, real=is_real[faces])
            else:
                if is_real[faces[0]]:
                    inputs = [fresh_copy(x.real) if is_complex(x) else x for x in inputs]
                left, values, right_h, rest = kernel(*inputs)
            wanted = np.arange(rank) < ranks[faces, None]
            dropped = np.hstack([to_numpy(values) * ~wanted, to_numpy(rest)])
            remainders[faces] = frobenius_norm(dropped, axis=(1,))
            kept = tuple(convert_like(np.array(wanted.nonzero()), stack))
            owners = np.repeat(faces, ranks[faces])
            return owners, left.mT[kept], values[kept], right_h[kept]

        remainders = frobenius_norm(self.values, axis=(1,))
        nothing = np.zeros(0, int), stack[:0, :, 0], stack[:0, 0, 0].real, stack[:0, 0]
        if xp is np:
            results = map_groups(factorise, _similar_ranks(ranks, is_real), stack)
        else:  # One padded batch takes a device less time than a call for each rank.
            results = [factorise(np.flatnonzero(ranks))] if ranks.any() else []
        owners, *parts = zip(nothing, *results, strict=True)
        order = convert_like(np.argsort(np.concatenate(owners), kind="stable"), stack)
        left, values, right_h = (xp.concat(pieces)[order] for pieces in parts)
        return Ragged(ranks, cast(left, numpy_dtype(stack.dtype)), values, right_h, remainders)


def _reduce(stack: Array) -> Parts:
    xp, scaled = namespace(stack), rescale(stack)
    tall = scaled.stack.mT if stack.shape[1] < stack.shape[2] else scaled.stack
    reduced = reduce_hermitian(lower_gram(widened(tall)))
    values = xp.sqrt(xp.clip(xp.flip(reduced[0], axis=1), min=0))
    if scaled.scale is not None:
        values = values * scaled.scale[:, None]
        require_finite_faces(narrowed((values[~xp.isnan(values)],), stack)[0])
    return values, *reduced


def _similar_ranks(ranks: Array, is_real: Array) -> list[Array]:
    """Groups of faces, each by falling rank, that can share a call with little waste."""
    order = np.argsort(-ranks, kind="stable")
    order = order[ranks[order] > 0]
    classes = 2 * (np.log(ranks[order]) // np.log(1.2)) + is_real[order]
    return [order[classes == one] for one in np.unique(classes)[::-1]]
