"""Reading a compressed array, or one slice of it."""

import operator
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tprod.arrays import Array, round_to
from tprod.arrays.missing import NoData, missing_entries
from tprod.compression import gaps, header, lossless
from tprod.compression.layout import Region, as_planar, planar_shape
from tprod.compression.quantised import QuantisedTile
from tprod.io import container
from tprod.io.arrays import headers, meaning
from tprod.io.arrays.data_arrays import as_given
from tprod.io.loaded import Loaded
from tprod.runtime.threads import for_each, split

_STACK_AXES = ("band", "frame", "image", "page", "time")


def decompress(
    path: str | os.PathLike[str], index: int | None = None, axis: int | str | None = None
) -> Array:
    """The array that `compress` stored, with its shape, axis order and dtype.

    Args:
        index: Read only this slice along `axis`, from only the tiles that hold it.
        axis: A number, or a name such as "band". By default the axis of bands, frames, images,
            pages or time if the source named one, and otherwise the last.

    Returns:
        A NumPy array, which is masked if the input was, or an xarray `DataArray` if that was.
    """
    return as_given(load(path, index, axis))


def load(
    path: str | os.PathLike[str], index: int | None = None, axis: int | str | None = None
) -> Loaded:
    """`decompress`, with the axis names and headers that `tprod.io.write` can restore."""
    with container.reading(Path(path), header.KIND, header.VERSION) as reader:
        described = header.parse(reader)
        axes, metadata, notes = described.axes, described.metadata, []
        wanted = [range(n) for n in planar_shape(described.shape, described.stored_dtype)]
        if index is None and axis is None:
            array = _read_part(reader, described, wanted)
        else:
            axis, index = _locate(described, index, axis)
            wanted[axis] = range(index, index + 1)
            array = _read_part(reader, described, wanted).squeeze(axis)
            metadata = headers.of_slice(metadata, axes, axis, index)
            notes.append(f"took index {index} along {axes[axis]}")
            if lost := headers.contents(described.metadata, but=[*metadata, "names", "each"]):
                notes[0] += f", without what describes the whole array: {'; '.join(lost)}"
            axes = (*axes[:axis], *axes[axis + 1 :])
    stored = Loaded(array, axes, notes, metadata, described.no_data, described.scaling)
    return meaning.interpreted(stored) if described.is_masked or stored.scaling else stored


def _read_part(reader: container.Reader, described: header.FileInfo, wanted: list[range]) -> Array:
    """As it is stored, from only the tiles that hold it."""
    shape, dtype = described.shape, described.stored_dtype
    array = np.empty([len(part) for part in wanted[: len(shape)]], dtype)
    planar = as_planar(array)
    mask = np.zeros(planar.shape, bool) if described.is_masked else None
    for number, region in enumerate(described.layout.regions(planar_shape(shape, dtype))):
        shared = [
            range(max(a.start, b.start), min(a.stop, b.stop))
            for a, b in zip(region, wanted, strict=True)
        ]
        if all(shared):
            tile_shape = tuple(part.stop - part.start for part in region)
            part, place = _within(shared, region), _within(shared, wanted)
            block, found = gaps.unwrap(reader.block(number), tile_shape, planar.dtype)
            _decode(block, described, tile_shape, part, planar[place])
            if found is not None:
                found.put_back(part, planar[place])
                if mask is not None:
                    mask[place] = found.mask[part]
    if mask is None:
        return array
    is_hidden = mask.reshape(*array.shape, -1).any(-1)
    return np.ma.masked_array(array, is_hidden | missing_entries(array, described.no_data))


def _locate(
    described: header.FileInfo, index: int | None, axis: int | str | None
) -> tuple[int, int]:
    names, shape = described.axes, described.shape
    if index is None:
        raise ValueError("axis is given without index; say which slice to read")
    if axis is None:
        axis = next((name for name in _STACK_AXES if name in names), -1)
    number = names.index(axis) if axis in names else axis
    if isinstance(number, str) or not -len(shape) <= number < len(shape):
        raise ValueError(f"axis is {axis!r}, but its axes are: {', '.join(names) or 'none'}")
    if not isinstance(index, int | np.integer) or not -shape[number] <= index < shape[number]:
        raise ValueError(
            f"index is {index}, but {names[number]} runs from 0 to {shape[number] - 1}"
        )
    return operator.index(number) % len(shape), int(index) % shape[number]


def _within(parts: list[range], outer: Sequence[Any]) -> Region:
    return tuple(
        slice(a.start - b.start, a.stop - b.start) for a, b in zip(parts, outer, strict=True)
    )


def _decode(
    block: bytes, described: header.FileInfo, shape: tuple[int, ...], part: Region, out: Array
) -> None:
    if block[0] in lossless.METHODS:
        out[...] = lossless.decode(block, shape, out.dtype)[part]
        return
    tile = QuantisedTile.from_bytes(block, described.layout, shape)
    values = tile.values(part)

    def store(rows: slice) -> None:
        out[rows] = restore(values[rows], tile.exponent, out.dtype, described.no_data)

    for_each(store, split(len(out), 2**16 // out[0].size))


@np.errstate(over="ignore")  # What overflows is clipped.
def restore(values: Array, exponent: int, dtype: np.dtype, no_data: NoData) -> Array:
    """Values in units of 2 ** exponent, as the nearest entries of `dtype` that are no codes."""
    scaled = np.ldexp(values, exponent)
    scaled = np.nan_to_num(scaled, copy=False) if exponent > 1000 else scaled
    return no_data.steer_clear(round_to(scaled, dtype))
