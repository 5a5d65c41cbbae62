"""Compressing an array to within a relative error."""

import math
import numbers
import operator
import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tprod.arrays import Array, as_array, lazy, require_finite, to_numpy
from tprod.arrays.devices import to_device
from tprod.arrays.progress import Progress
from tprod.compression import header, lossless
from tprod.compression.choosing import choose_layout
from tprod.compression.decoding import restore
from tprod.compression.layout import TRANSFORMS, Layout
from tprod.compression.quantised import QuantisedTile
from tprod.compression.quantiser import Quantiser
from tprod.compression.tiles import Tiles
from tprod.io import Loaded, container
from tprod.io.atomic import check_destination
from tprod.io.loaded import MOST_ENTRIES
from tprod.runtime.threads import for_each, split

# Below this, double precision cannot promise the error, and the array is stored exactly.
_LEAST_LOSSY_ERROR = 1e-11
# Room for another machine's rounding when it rebuilds the array, or measures the error.
_SAFETY = 1 - 2e-4
# The search for the step ends once this much of the allowed squared error is used.
_FULL_ENOUGH = 0.99
_MOST_TRIALS = 10
# A wave's tiles can be coded at once, and the error that they leave unspent goes to later waves.
_WAVES = 16


def compress(
    data: Any,
    path: str | os.PathLike[str],
    error: float,
    *,
    transform: str | None = None,
    tube_axis: int | None = None,
    progress: Progress | None = None,
    device: str = "cpu",
) -> header.FileInfo:
    """Write `data` to `path`, so that what `decompress` returns is within `error` of it.

    The error is ‖data − result‖ / ‖data‖ in the Frobenius norm, and is measured on the result in
    the data's own dtype. Single entries have no bound. An error of 0 stores the data exactly,
    and is the only one that takes NaN or infinity.

    Args:
        data: An array of any shape, which may be Dask's, or what `tprod.io.read` returned, whose
            axis names and headers are then kept.
        transform: "hosvd", "dct", "haar" or "identity". By default the better of the first two.
        tube_axis: An axis that the transform must run along. By default the best is found.
        progress: Called with the number of tiles that are done, and their total.
        device: Where the faces' SVDs run. Quantising and packing are the host's work.
    """
    loaded = (
        data
        if isinstance(data, Loaded)
        else Loaded(data if lazy.is_dask(data) else to_numpy(as_array("data", data)))
    )
    array = loaded.array
    _check(array, error, transform, tube_axis)
    check_destination(Path(path))
    to_device(np.zeros(1), device)  # An absent one is named before any work.
    tiles, is_lossy = Tiles(array), error >= _LEAST_LOSSY_ERROR
    plain = Layout.for_shape(tiles.shape, 0, 1, "dct")
    exponent = _exponent(tiles, plain) if is_lossy else 0

    def energies_of(layout: Layout) -> Array:
        if not is_lossy:  # No norm is needed, so NaN can be stored too.
            return np.zeros(layout.count_tiles(tiles.shape))
        return np.array(
            list(
                tiles.map(
                    partial(_squared_distance, exponent=exponent), layout.regions(tiles.shape)
                )
            )
        )

    energies = energies_of(plain)
    energy = energies.sum()
    allowed = _SAFETY * error**2 * energy
    tube_axis = None if tube_axis is None else tube_axis % array.ndim
    layout = choose_layout(tiles, exponent, allowed / math.prod(tiles.shape), transform, tube_axis)
    energies = energies if layout.tile == plain.tile else energies_of(layout)
    regions = list(layout.regions(tiles.shape))
    sizes = np.array([math.prod(x.stop - x.start for x in region) for region in regions])
    encode = partial(_encode_tile, layout=layout, exponent=exponent, device=device)

    spent = 0.0
    with container.writing(Path(path), header.KIND, header.VERSION) as writer:
        for wave in split(len(regions), 1 + len(regions) // _WAVES):
            shares = _shares(max(0, allowed - spent), energies[wave.start :], sizes[wave.start :])
            blocks = tiles.map(encode, regions[wave], shares[: wave.stop - wave.start])
            for index in range(wave.start, wave.stop):
                if progress is not None:
                    progress(index, len(regions))
                block, used = next(blocks)
                writer.add(block)
                spent += used
        is_named = loaded.axes != Loaded(array).axes
        writer.header = {
            "shape": array.shape,
            "dtype": array.dtype.name,
            "axes": loaded.axes if is_named else [],
            "error": float(error),
            "reached": math.sqrt(spent / (energy or 1)),
            "faces": [layout.rows, layout.columns],
            "transform": layout.transform,
            "tile": layout.tile,
            "metadata": loaded.metadata,
        }
    return header.info(path)


def _check(array: Array, error: Any, transform: Any, tube_axis: int | None) -> None:
    if not (isinstance(error, numbers.Real) and 0 <= float(error) < 1):
        raise ValueError(f"error is {error!r}; it must be from 0 to below 1, as in 0.03 for 3%")
    if not (transform is None or (isinstance(transform, str) and transform in TRANSFORMS)):
        raise ValueError(
            f"transform is {transform!r}; files need a real orthogonal one: {', '.join(TRANSFORMS)}"
        )
    if array.dtype.name not in header.DTYPES:
        raise ValueError(f"data has dtype {array.dtype}; use one of {', '.join(header.DTYPES)}")
    if not 0 < array.size <= MOST_ENTRIES:
        raise ValueError(
            f"data has shape {array.shape}; it must have 1 to {MOST_ENTRIES:,} entries"
        )
    if tube_axis is not None and not (
        array.ndim > 2 and -array.ndim <= operator.index(tube_axis) < array.ndim
    ):
        raise ValueError(
            f"tube_axis is {tube_axis}, but data has {array.ndim} axes, two of which make the faces"
        )


def _exponent(tiles: Tiles, layout: Layout) -> int:
    """The power of two that brings the largest entry near 1."""
    extremes = np.array(
        list(
            tiles.map(
                lambda tile: (float(tile.min()), float(tile.max())), layout.regions(tiles.shape)
            )
        )
    )
    if not np.isfinite(extremes).all():
        if isinstance(tiles.array, np.ndarray):
            require_finite("data", tiles.array)
        raise ValueError("data holds NaN or infinity; replace them, or store it with error 0")
    return math.frexp(np.abs(extremes).max())[1]


def _squared_distance(tile: Array, exponent: int, rebuilt: Array | None = None) -> float:
    """From zero, or from `rebuilt` as the user will get it. In blocks that stay in cache."""
    axis = int(np.argmax(np.abs(tile.strides) * (np.array(tile.shape) > 4)))
    tile = np.moveaxis(tile, axis, 0)

    def measure(part: slice) -> float:
        difference = np.ldexp(tile[part], -exponent, dtype=np.float64)
        if rebuilt is not None:
            stored = restore(np.moveaxis(rebuilt, axis, 0)[part], exponent, tile.dtype)
            difference -= np.ldexp(stored, -exponent, dtype=np.float64)
        flat = difference.ravel(order="K")
        return float(flat @ flat)

    return sum(for_each(measure, split(len(tile), 2**16 // tile[0].size)))


def _shares(allowed: float, energies: Array, sizes: Array) -> list[float]:
    """Each tile's squared error, if all get the same per entry but none more than it has."""
    order = np.argsort(energies / sizes)
    dropped = np.cumsum(energies[order]) - energies[order]
    levels = (allowed - dropped) / np.cumsum(sizes[order][::-1])[::-1]
    # A tile that is dropped whole must not miss its share by rounding.
    return np.minimum(levels.max() * sizes, np.minimum(allowed, (1 + 1e-9) * energies)).tolist()


def _encode_tile(
    tile: Array, allowed: float, *, layout: Layout, exponent: int, device: str
) -> tuple[bytes, float]:
    """The smaller of the lossy and the exact block, and its squared error."""
    found = _search_step(tile, layout, exponent, allowed, device) if allowed > 0 else None
    lossy = found[0].to_bytes() if found else None
    exact = lossless.encode(tile, math.inf if lossy is None else len(lossy) + 1)
    if exact is not None:
        return exact, 0.0
    assert found and lossy
    return lossy, found[1]


def _search_step(
    tile: Array, layout: Layout, exponent: int, allowed: float, device: str
) -> tuple[QuantisedTile, float] | None:
    """The coarsest quantisation that is measured to be within `allowed`, if there is one."""
    if not tile.any():
        return None
    quantiser = Quantiser(np.ldexp(tile, -exponent, dtype=np.float64), layout, device)
    step = quantiser.step_for(allowed)
    quantiser.prepare(0.8 * step)
    goal, best = allowed * (1 + _FULL_ENOUGH) / 2, None
    low, high, slope, last = 0.0, math.inf, 1.0, None
    for _ in range(_MOST_TRIALS):
        faces, _, _ = quantiser.quantise(step)
        candidate = QuantisedTile(layout, tile.shape, step, exponent, faces)
        used = _squared_distance(tile, exponent, candidate.values())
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
