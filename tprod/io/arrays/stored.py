"""Arrays in .npy, HDF5 and Zarr files, of which only the parts that are asked for are read."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tprod.arrays import Array, lazy
from tprod.arrays.missing import NoData
from tprod.io.loaded import Shape, naming_the_file

Stays = Callable[[Shape, np.dtype], bool]
"""Whether an array of this shape and dtype is left on disk."""
PartReader = Callable[[Path, Any], Array]
"""Opens a file, and reads a region of its array."""


@dataclass(frozen=True)
class StoredArray:
    """It holds a path and no open file, so that a cluster's workers can read it too."""

    path: Path
    read_part: PartReader = field(repr=False)
    shape: Shape
    dtype: np.dtype
    no_data: NoData = field(default_factory=NoData)
    """If the file declares any, its parts come as masked arrays."""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __getitem__(self, region: Any) -> Array:
        with naming_the_file(self.path):
            return self._masked(np.asarray(self.read_part(self.path, region), self.dtype))

    def _masked(self, part: Array) -> Array:
        return np.ma.masked_array(part, self.no_data.found_in(part)) if self.no_data else part

    def to_dask(self, axis: int) -> Array:
        """In blocks that cut only this axis."""
        chunks = tuple(lazy.lengths_along(self, i) if i == axis else -1 for i in range(self.ndim))
        meta = self._masked(np.empty((0,) * self.ndim, self.dtype))
        arrays = lazy.import_dask().array
        return arrays.from_array(self, chunks, name=False, asarray=False, meta=meta)


def stored(path: Path, read_part: PartReader, shape: Shape, dtype: np.dtype) -> StoredArray:
    return StoredArray(path.resolve(), read_part, tuple(shape), dtype.newbyteorder("="))
