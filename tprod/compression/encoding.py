"""Compressing an array to within a relative error."""

import math
import numbers
import operator
import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tprod.arrays import Array
from tprod.arrays.devices import to_device
from tprod.arrays.missing import Codes
from tprod.arrays.progress import Progress
from tprod.compression import header
from tprod.compression.choosing import choose_layout
from tprod.compression.layout import TRANSFORMS, Layout
from tprod.compression.tile_coding import TileCoder
from tprod.compression.tiles import Tile, Tiles
from tprod.io import container
from tprod.io.arrays import meaning
from tprod.io.arrays.data_arrays import as_loaded
from tprod.io.arrays.offsets import AS_STORED, Zero, declared_zeros
from tprod.io.arrays.stored import StoredArray
from tprod.io.atomic import check_destination
from tprod.io.loaded import MOST_ENTRIES, Loaded
from tprod.runtime.threads import split

# Below this, double precision cannot promise the error, and the array is stored exactly.
_LEAST_LOSSY_ERROR = 1e-11
# Room for another machine's rounding when it rebuilds the array, or measures the error.
_SAFETY = 1 - 2e-4
# A wave's tiles can be coded at once, and the error that they leave unspent goes to later waves.
_WAVES = 16


class _Survey(NamedTuple):
    """Of one tile."""

    valid: int
    peak: float
    """The greatest size of a valid entry."""
    is_masked: bool


def compress(
    data: Any,
    path: str | os.PathLike[str],
    error: float,
    *,
    missing: Codes = None,
    transform: str | None = None,
    tube_axis: int | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    device: str = "cpu",
) -> header.FileInfo:
    """Write `data` to `path`, so that what `decompress` returns is within `error` of it.

    The error is ‖data − result‖ / ‖data‖ in the Frobenius norm, over the valid entries, and is
    measured on the result in the data's own dtype. Single entries have no bound. Entries that are
    NaN, masked or declared missing come back exactly as they were. An error of 0 stores all of
    the data exactly, and is the only one that takes infinity. Class codes are always stored so.
    Where a header has an offset that the values lack, the error also holds after it is applied.

    Args:
        data: An array of any shape, which may be masked, Dask's or xarray's, or what
            `tprod.io.read` returned. Its axis names, coordinates and headers are kept.
        missing: A value, or several, that marks further entries as missing.
        transform: "hosvd", "dct", "haar" or "identity". By default the better of the first two.
        tube_axis: An axis that the transform must run along. By default the best is found.
        overwrite: Replace `path` even if it is not an earlier compressed array.
        progress: Called with the number of tiles that are done, and their total.
        device: Where the faces' SVDs run. Quantising and packing are the host's work.

    Returns:
        The description of the file, with its size and the error that was reached.
    """
    path, stored = Path(path), meaning.as_stored(as_loaded("data", data))
    _check(stored.array, error, transform, tube_axis)
    stored = meaning.with_codes(stored, missing)
    check_destination(path)
    if not overwrite:
        container.check_replaceable(path, header.KIND)
    container.header_text(stored.metadata)  # Too many coordinates are refused before any work.
    to_device(np.zeros(1), device)  # An absent one is named before any work.

    tiles = Tiles(stored.array, stored.no_data)
    plain = Layout.for_shape(tiles.shape, 0, 1, "dct")
    surveys = list(tiles.map(_survey, plain.regions(tiles.shape)))
    # Between two classes there is no third, so an approximate code would be a wrong one.
    is_lossy = error >= _LEAST_LOSSY_ERROR and not stored.metadata.get("classes")
    coder = TileCoder(plain, _exponent(surveys) if is_lossy else 0, stored.no_data, device)
    valid = sum(survey.valid for survey in surveys)

    def energies_of(layout: Layout, zero: Zero = AS_STORED) -> Array:
        if not is_lossy:  # No norm is needed, so infinity can be stored too.
            return np.zeros(layout.count_tiles(tiles.shape))
        measure = partial(coder.energy, zero=zero)
        return np.array(list(tiles.map(measure, layout.regions(tiles.shape))))

    energies = energies_of(plain)
    energy = energies.sum()
    if stored.scaling and stored.scaling.offset:  # The error is relative to the measurements.
        zero = -stored.scaling.offset / stored.scaling.scale
        energy = energies_of(plain, (zero, zero)).sum()
    # The error must still hold once another program has applied the header's offset.
    with_offsets = [energies_of(plain, zero).sum() for zero in declared_zeros(stored.metadata)]
    allowed = _SAFETY * error**2 * min([energy, *with_offsets])
    tube_axis = None if tube_axis is None else tube_axis % stored.array.ndim
    layout = choose_layout(tiles, coder.exponent, allowed / (valid or 1), transform, tube_axis)
    regions = list(layout.regions(tiles.shape))
    if layout.tile != plain.tile:
        energies = energies_of(layout)
    if valid < math.prod(tiles.shape):
        counts = surveys if layout.tile == plain.tile else tiles.map(_survey, regions)
        sizes = np.array([survey.valid or 1 for survey in counts])
    else:
        sizes = np.array([math.prod(x.stop - x.start for x in region) for region in regions])
    encode = replace(coder, layout=layout).encode

    spent = 0.0
    with container.writing(path, header.KIND, header.VERSION) as writer:
        for wave in split(len(regions), 1 + len(regions) // _WAVES):
            shares = _shares(max(0, allowed - spent), energies[wave.start :], sizes[wave.start :])
            blocks = tiles.map(encode, regions[wave], shares[: wave.stop - wave.start])
            for index in range(wave.start, wave.stop):
                if progress is not None:
                    progress(index, len(regions))
                block, used = next(blocks)
                writer.add(block)
                spent += used
        reached = math.sqrt(spent / (energy or 1))
        writer.header = _header(stored, layout, float(error), reached, surveys)
    return header.info(path)


def _header(
    stored: Loaded, layout: Layout, error: float, reached: float, surveys: list[_Survey]
) -> dict[str, Any]:
    array = stored.array
    count = array.size - sum(survey.valid for survey in surveys) // (1 + (array.dtype.kind == "c"))
    # As from `read`, an array on disk is masked only if something is missing.
    is_masked = any(survey.is_masked for survey in surveys)
    gaps = {
        "count": count,
        "masked": is_masked and (count > 0 or not isinstance(array, StoredArray)),
        "codes": stored.no_data.codes,
        "range": stored.no_data.valid_range,
    }
    optional = {
        "missing": {key: value for key, value in gaps.items() if value},
        "scaling": stored.scaling and stored.scaling[1:],
    }
    return {
        "shape": array.shape,
        "dtype": array.dtype.name,
        "axes": stored.axes if stored.axes != Loaded(array).axes else [],
        "error": error,
        "reached": reached,
        "faces": [layout.rows, layout.columns],
        "transform": layout.transform,
        "tile": layout.tile,
        "metadata": stored.metadata,
        **{key: value for key, value in optional.items() if value},
    }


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


def _survey(tile: Tile) -> _Survey:
    valid = tile.valid()
    peak = max(-float(valid.min()), float(valid.max())) if valid.size else 0.0
    return _Survey(valid.size, peak, tile.is_masked)


def _exponent(surveys: list[_Survey]) -> int:
    """The power of two that brings the largest entry near 1."""
    peak = max(survey.peak for survey in surveys)
    if math.isinf(peak):
        raise ValueError(
            "data holds infinity; name it as missing (--missing inf), or store it with error 0"
        )
    return math.frexp(peak)[1]


def _shares(allowed: float, energies: Array, sizes: Array) -> list[float]:
    """Each tile's squared error, if all get the same per entry but none more than it has."""
    order = np.argsort(energies / sizes)
    dropped = np.cumsum(energies[order]) - energies[order]
    levels = (allowed - dropped) / np.cumsum(sizes[order][::-1])[::-1]
    # A tile that is dropped whole must not miss its share by rounding.
    return np.minimum(levels.max() * sizes, np.minimum(allowed, (1 + 1e-9) * energies)).tolist()
