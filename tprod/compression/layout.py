"""How an array is cut into tiles, and which of a tile's axes are rows, columns and tubes."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tprod.arrays import Array

if TYPE_CHECKING:
    from tprod.transforms import Domain

TRANSFORMS = ("hosvd", "dct", "haar", "identity")

MOST_TILE_ENTRIES = 2**24
"""Bounds the memory that a tile takes, whatever the size of the array."""
MOST_TUBE_ENTRIES = 1024
"""Bounds M. With the limit on a face's shorter side, it keeps the time per entry bounded."""
_MOST_SHORT_SIDE = 1024
# Quantising a face takes several copies of it.
_MOST_FACE_ENTRIES = 2**21

Region = tuple[slice, ...]


def planar_shape(shape: Sequence[int], dtype: np.dtype) -> tuple[int, ...]:
    """The shape as it is coded: at least two axes, then one for real and imaginary parts."""
    return (*shape, *(1,) * (2 - len(shape)), *(2,) * (dtype.kind == "c"))


def as_planar(array: Array) -> Array:
    """A real view of `array` with `planar_shape`."""
    array = array[(..., *(None,) * (2 - array.ndim))]
    return array[..., None].view(array.real.dtype) if array.dtype.kind == "c" else array


def shrink(shape: Sequence[int], axes: Sequence[int], most: int) -> tuple[int, ...]:
    """`shape` cut into equal parts, the longest of `axes` first, until they multiply to `most`."""
    parts, lengths = [1] * len(shape), list(shape)
    while math.prod(lengths[axis] for axis in axes) > most:
        longest = max(axes, key=lengths.__getitem__)
        parts[longest] += 1 + parts[longest] // 16
        lengths[longest] = -(-shape[longest] // parts[longest])
    return tuple(lengths)


@dataclass(frozen=True)
class Layout:
    rows: int
    columns: int
    transform: str
    tile: tuple[int, ...]

    @classmethod
    def for_shape(cls, shape: Sequence[int], rows: int, columns: int, transform: str) -> "Layout":
        tubes = [axis for axis in range(len(shape)) if axis not in (rows, columns)]
        tile = shrink(shape, tubes, MOST_TUBE_ENTRIES)
        tile = shrink(tile, [min(rows, columns, key=tile.__getitem__)], _MOST_SHORT_SIDE)
        room = min(_MOST_FACE_ENTRIES, MOST_TILE_ENTRIES // math.prod(tile[axis] for axis in tubes))
        return cls(rows, columns, transform, shrink(tile, [rows, columns], room))

    @property
    def tube_axes(self) -> tuple[int, ...]:
        return tuple(i for i in range(len(self.tile)) if i not in (self.rows, self.columns))

    @property
    def order(self) -> tuple[int, ...]:
        return (self.rows, self.columns, *self.tube_axes)

    def is_within_limits(self) -> bool:
        return math.prod(self.tile) <= MOST_TILE_ENTRIES and self.has_short_tubes(self.tile)

    def has_short_tubes(self, shape: Sequence[int]) -> bool:
        return math.prod(shape[axis] for axis in self.tube_axes) <= MOST_TUBE_ENTRIES

    def domain(self, tubes: tuple[int, ...]) -> "Domain":
        """The fixed transform. The rows of "hosvd" come on top of a DCT, where they are sparse."""
        from tprod.transforms import domain_for  # Describing a file should not load SciPy.

        name = "dct" if self.transform == "hosvd" else self.transform
        return domain_for(name, tubes, np.dtype(np.float64))

    def count_tiles(self, shape: Sequence[int]) -> int:
        return math.prod(-(-length // step) for length, step in zip(shape, self.tile, strict=True))

    def regions(self, shape: Sequence[int]) -> Iterator[Region]:
        """The tiles, in row-major order."""
        return itertools.product(
            *(
                [slice(start, min(start + step, length)) for start in range(0, length, step)]
                for length, step in zip(shape, self.tile, strict=True)
            )
        )
