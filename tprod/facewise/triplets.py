"""Singular triplets (u, σ, v) of a stack of faces, in the forms that kernels pass them on."""

from typing import NamedTuple

import numpy as np

from tprod.arrays import Array, convert_like, detach, frobenius_norm, namespace, to_numpy


class Triplets(NamedTuple):
    """Equally many of each face, by falling σ."""

    left: Array
    """U: (faces, rows, rank)."""
    values: Array
    """σ: (faces, rank)."""
    right_h: Array
    """Vᴴ: (faces, rank, columns)."""

    def cut(self, rank: int) -> "Triplets":
        return Triplets(self.left[..., :rank], self.values[:, :rank], self.right_h[:, :rank])

    def transposed(self) -> "Triplets":
        """Those of the faces' transposes."""
        return Triplets(self.right_h.mT, self.values, self.left.mT)


class Truncation(NamedTuple):
    """`Triplets`, and the norm of what they leave of each face."""

    left: Array
    values: Array
    right_h: Array
    remainder: Array
    """‖A − UΣVᴴ‖: (faces,)."""

    @property
    def triplets(self) -> Triplets:
        return Triplets(self.left, self.values, self.right_h)

    def cut(self, rank: int) -> "Truncation":
        """The same at a lower rank."""
        if rank == self.values.shape[1]:
            return self
        dropped = [detach(self.values)[:, rank:], self.remainder[:, None]]
        remainder = frobenius_norm(namespace(self.values).concat(dropped, axis=1), axis=(1,))
        return Truncation(*self.triplets.cut(rank), remainder)

    def ragged(self, ranks: Array) -> "Ragged":
        """The first `ranks[i]` triplets of face i."""
        is_kept = np.arange(self.values.shape[1]) < ranks[:, None]
        dropped = np.hypot.reduce(to_numpy(self.values) * ~is_kept, axis=1, dtype=np.float64)
        kept = _slots(ranks, self.values)
        return Ragged(
            ranks,
            self.left.mT[kept],
            self.values[kept],
            self.right_h[kept],
            np.hypot(dropped, to_numpy(self.remainder)),
        )


class Ragged(NamedTuple):
    """The triplets of all faces, face after face, with `ranks[i]` of them for face i."""

    ranks: Array
    """(faces,), in NumPy."""
    left: Array
    """(triplets, rows): the columns of U."""
    values: Array
    right_h: Array
    """(triplets, columns): the rows of Vᴴ."""
    remainder: Array
    """(faces,), in NumPy."""

    def padded(self) -> Truncation:
        """With zeros up to the largest rank."""
        left, values, right_h = map(self.pad, (self.left, self.values, self.right_h))
        return Truncation(left.mT, values, right_h, self.remainder)

    def pad(self, packed: Array) -> Array:
        """One of the arrays (triplets, ...) as (faces, largest rank, ...)."""
        shape = (len(self.ranks), max(1, int(self.ranks.max())), *packed.shape[1:])
        padded = namespace(packed).zeros(shape, dtype=packed.dtype, device=packed.device)
        padded[_slots(self.ranks, packed)] = packed
        return padded


def _slots(ranks: Array, like: Array) -> tuple[Array, ...]:
    """The face and the column of each kept triplet."""
    is_kept = np.arange(ranks.max()) < ranks[:, None]
    return tuple(convert_like(index, like) for index in is_kept.nonzero())
