"""Going over an array's tiles: in turn if it is in memory, and otherwise as Dask's tasks."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from tprod.arrays import Array, lazy
from tprod.compression.layout import Region, as_planar, planar_shape


class Tiles:
    """Of a NumPy array, a Dask array or a `StoredArray`, with `planar_shape`."""

    def __init__(self, array: Array) -> None:
        self.array, self.shape = array, planar_shape(array.shape, array.dtype)

    def __getitem__(self, region: Region) -> Array:
        if isinstance(self.array, np.ndarray):
            return as_planar(self.array)[region]
        return lazy.compute(self._task(np.asarray, region))[0]

    def map(
        self, job: Callable[..., Any], regions: Iterable[Region], *each: Sequence[Any]
    ) -> Iterator[Any]:
        """`job(tile, *its entries of each)`, in the order of the regions."""
        work = zip(regions, *each, strict=True)
        if isinstance(self.array, np.ndarray):
            yield from (job(self[region], *own) for region, *own in work)
        else:
            yield from lazy.compute(*(self._task(job, *one) for one in work), is_quiet=True)

    def _task(self, job: Callable[..., Any], region: Region, *arguments: Any) -> Any:
        own, rest = (
            region[: self.array.ndim],
            (slice(None),) * self.array.ndim + region[self.array.ndim :],
        )
        piece = (
            self.array[own] if lazy.is_dask(self.array) else lazy.task(self.array.__getitem__, own)
        )
        return lazy.task(lambda x: job(as_planar(np.ascontiguousarray(x))[rest], *arguments), piece)
