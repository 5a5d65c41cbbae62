"""One tile as the smallest block that is within its share of the error."""

import math
from dataclasses import dataclass

import numpy as np

from tprod.arrays import Array
from tprod.arrays.missing import NoData, missing_entries
from tprod.compression import gaps, lossless
from tprod.compression.decoding import restore
from tprod.compression.filling import filled
from tprod.compression.layout import Layout
from tprod.compression.quantised import QuantisedTile
from tprod.compression.quantiser import Quantiser
from tprod.compression.tiles import Tile
from tprod.io.arrays.offsets import AS_STORED, Zero
from tprod.runtime.threads import for_each, split

# The search for the step ends once this much of the allowed squared error is used.
_FULL_ENOUGH = 0.99
_MOST_TRIALS = 10


@dataclass(frozen=True)
class TileCoder:
    """What all tiles of a file share. Errors are squared, in units of (2 ** exponent)²."""

    layout: Layout
    exponent: int
    no_data: NoData
    device: str = "cpu"

    def encode(self, tile: Tile, allowed: float) -> tuple[bytes, float]:
        """The smaller of the lossy and the exact block, and its error."""
        found = self._search_step(tile, allowed) if allowed > 0 else None
        lossy = found[0].to_bytes() if found else None
        if lossy is not None and tile.gaps is not None:
            lossy = gaps.wrap(lossy, gaps.Gaps(tile.gaps, tile.values[tile.gaps]))
        exact = lossless.encode(tile.values, math.inf if lossy is None else len(lossy) + 1)
        if exact is None:
            assert found and lossy
            return lossy, found[1]
        # NaN and codes speak for themselves, so only a mask over other values has to be stored.
        if (
            tile.gaps is not None
            and (tile.gaps != missing_entries(tile.values, self.no_data)).any()
        ):
            exact = gaps.wrap(exact, gaps.Gaps(tile.gaps, None))
        return exact, 0.0

    def energy(self, tile: Tile, zero: Zero = AS_STORED) -> float:
        """Of the valid entries, each measured from the nearest value that may be its zero."""
        return self._distance(tile, None, zero)

    def _distance(self, tile: Tile, rebuilt: Array | None, zero: Zero = AS_STORED) -> float:
        """From `rebuilt` as the user will get it, or `zero`. In blocks that stay in cache."""
        axis = int(np.argmax(np.abs(tile.values.strides) * (np.array(tile.values.shape) > 4)))
        values = np.moveaxis(tile.values, axis, 0)

        @np.errstate(over="ignore", invalid="ignore")  # Gaps may hold anything.
        def measure(part: slice) -> float:
            difference = np.ldexp(values[part], -self.exponent, dtype=np.float64)
            if rebuilt is not None:
                own = np.moveaxis(rebuilt, axis, 0)[part]
                stored = restore(own, self.exponent, values.dtype, self.no_data)
                difference -= np.ldexp(stored, -self.exponent, dtype=np.float64)
            elif zero != AS_STORED:
                difference -= difference.clip(*np.ldexp(zero, -self.exponent))
            if tile.gaps is not None:
                np.copyto(difference, 0, where=np.moveaxis(tile.gaps, axis, 0)[part])
            flat = difference.ravel(order="K")
            return float(flat @ flat)

        return sum(for_each(measure, split(len(values), 2**16 // values[0].size)))

    def _search_step(self, tile: Tile, allowed: float) -> tuple[QuantisedTile, float] | None:
        """The coarsest quantisation that is measured to be within `allowed`, if there is one."""
        valid = tile.valid()
        if not valid.any():
            return None
        values = tile.scaled(self.exponent)
        if tile.gaps is not None:
            values = filled(values, tile.gaps, self.layout, math.sqrt(allowed / valid.size))
        quantiser = Quantiser(values, self.layout, self.device)
        del values, valid
        step = quantiser.step_for(allowed)
        quantiser.prepare(0.8 * step)
        goal, best = allowed * (1 + _FULL_ENOUGH) / 2, None
        low, high, slope, last = 0.0, math.inf, 1.0, None
        for _ in range(_MOST_TRIALS):
            faces, _, _ = quantiser.quantise(step)
            candidate = QuantisedTile(self.layout, tile.values.shape, step, self.exponent, faces)
            used = self._distance(tile, candidate.values())
            if used <= allowed:
                low, best = step, (candidate, used)
                if used >= _FULL_ENOUGH * allowed or all(face.is_empty() for face in faces):
                    break
            else:
                high = step
            # The error grows as a power of the step: the secant method on logarithms.
            point = math.log(step), math.log(max(used, goal / 16) / goal)
            if last is not None:
                slope = min(max((point[1] - last[1]) / (point[0] - last[0]), 0.05), 8)
            last, step = point, step * math.exp(min(max(-point[1] / slope, -1), 1))
            if not low < step < high:
                step = math.sqrt(low * high)
            if high < 1.002 * low:
                break
        return best
