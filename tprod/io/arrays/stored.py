"""Arrays in .npy, HDF5 and Zarr files, of which only the parts that are asked for are read."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tprod.arrays import Array, lazy
from tprod.io.loaded import Loaded, Shape, choose, is_numeric, naming_the_file

Stays = Callable[[Shape, np.dtype], bool]
"""Whether an array of this shape and dtype is left on disk."""


@dataclass(frozen=True)
class StoredArray:
    """It holds a path and no open file, so that a cluster's workers can read it too."""

    path: Path
    key: str | None
    """Within an HDF5 file or a Zarr group. None for a .npy file."""
    shape: Shape
    dtype: np.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __getitem__(self, region: Any) -> Array:
        with naming_the_file(self.path):
            return self._read(region)

    def _read(self, region: Any) -> Array:
        if self.key is None:
            return np.array(np.load(self.path, mmap_mode="r")[region], self.dtype)
        if self.path.is_dir():
            return np.asarray(_open_zarr(self.path, self.key)[region], self.dtype)
        import h5py

        with h5py.File(self.path, "r") as file:
            return np.asarray(file[self.key][region], self.dtype)

    def to_dask(self, axis: int) -> Array:
        """In blocks that cut only this axis."""
        chunks = tuple(lazy.lengths_along(self, i) if i == axis else -1 for i in range(self.ndim))
        meta = np.empty((0,) * self.ndim, self.dtype)
        return lazy.import_dask().array.from_array(self, chunks, name=False, meta=meta)


def stored(path: Path, key: str | None, shape: Shape, dtype: np.dtype) -> StoredArray:
    return StoredArray(path.resolve(), key, tuple(shape), dtype.newbyteorder("="))


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zarray", ".zgroup"))


def open_zarr(path: Path, key: str | None) -> Loaded:
    root, name, notes = _open_zarr(path, ""), "", list[str]()
    if hasattr(root, "members"):
        arrays = {n: x for n, x in root.members(max_depth=None) if hasattr(x, "shape")}
        name, notes = choose({n: x.shape for n, x in arrays.items() if is_numeric(x.dtype)}, key)
        root = arrays[name]
    elif key is not None:
        raise ValueError("it holds only one array; leave the key out")
    if "pickle" in str(root.metadata.to_dict() | {"attributes": None}).lower():
        raise ValueError("its chunks are pickles, which can run code; save it with another codec")
    return Loaded(stored(path, name, root.shape, root.dtype), notes=notes)


def _open_zarr(path: Path, key: str) -> Any:
    lazy.import_dask()
    import zarr

    return zarr.open(str(path), mode="r", path=key or None)
