"""Measurements that a file stores as integers, with a scale and an offset."""

from typing import NamedTuple

import numpy as np

from tprod.arrays import Array, round_to


class Scaling(NamedTuple):
    """A measurement is `scale` × the stored integer + `offset`, in double precision."""

    dtype: np.dtype
    """Of the stored integers."""
    scale: float
    offset: float

    def measurements(self, stored: Array) -> Array:
        values = stored.astype(np.float64)
        values *= self.scale
        values += self.offset
        return values

    def integers(self, measurements: Array) -> Array | None:
        """Those that give exactly these measurements, or None if there are none."""
        with np.errstate(invalid="ignore", over="ignore"):
            stored = round_to((measurements - self.offset) / self.scale, self.dtype)
        return stored if np.array_equal(self.measurements(stored), measurements) else None
