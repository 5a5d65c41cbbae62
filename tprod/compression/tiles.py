"""Going over an array's tiles: in turn if it is in memory, and otherwise as Dask's tasks."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tprod.arrays import Array, lazy
from tprod.arrays.missing import NoData, missing_entries
from tprod.compression.layout import Region, as_planar, planar_shape


class Tile(NamedTuple):
    values: Array
    """Real, in the array's own dtype, with whatever the missing entries hold."""
    gaps: Array | None
    """True where an entry is missing, or None if none is."""
    is_masked: bool
    """Whether it is part of a masked array."""

    def valid(self) -> Array:
        return self.values if self.gaps is None else self.values[~self.gaps]

    def scaled(self, exponent: int) -> Array:
        """In double precision and units of 2 ** exponent, with zeros in the gaps."""
        values = self.values if self.gaps is None else np.where(self.gaps, False, self.values)
        return np.ldexp(values, -exponent, dtype=np.float64)


class Tiles:
    """Of a NumPy array, a Dask array or a `StoredArray`, with `planar_shape`."""

    def __init__(self, array: Array, no_data: NoData) -> None:
        self.array, self.no_data = array, no_data
        self.shape = planar_shape(array.shape, array.dtype)

    def __getitem__(self, region: Region) -> Tile:
        return next(self.map(lambda tile: tile, [region]))

    def map(
        self, job: Callable[..., Any], regions: Iterable[Region], *each: Sequence[Any]
    ) -> Iterator[Any]:
        """`job(tile, *its entries of each)`, in the order of the regions."""
        work = zip(regions, *each, strict=True)
        if not isinstance(self.array, np.ndarray):
            yield from lazy.compute(*(self._task(job, *one) for one in work), is_quiet=True)
            return
        for region, *arguments in work:
            own, rest = self._split(region)
            piece: Any = (*own, ...)  # The dots keep an array without axes an array.
            yield job(_tile_of(self.array[piece], rest, self.no_data), *arguments)

    def _split(self, region: Region) -> tuple[Region, Region]:
        """Along the array's own axes, and then along those that only the planar shape has."""
        count = self.array.ndim
        return region[:count], (slice(None),) * count + region[count:]

    def _task(self, job: Callable[..., Any], region: Region, *arguments: Any) -> Any:
        (own, rest), no_data = self._split(region), self.no_data
        is_dask = lazy.is_dask(self.array)
        piece = self.array[own] if is_dask else lazy.task(self.array.__getitem__, own)
        return lazy.task(
            lambda x: job(_tile_of(np.asanyarray(x, order="C"), rest, no_data), *arguments), piece
        )


def _tile_of(piece: Array, rest: Region, no_data: NoData) -> Tile:
    values, gaps = (
        as_planar(np.ma.getdata(piece, subok=False))[rest],
        missing_entries(piece, no_data),
    )
    gaps = np.expand_dims(gaps, tuple(range(gaps.ndim, values.ndim)))
    found = np.broadcast_to(gaps, values.shape) if gaps.any() else None
    return Tile(values, found, np.ma.isMaskedArray(piece))
