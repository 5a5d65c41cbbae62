"""Reading a compressed array, or one slice of it."""

import operator
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tprod.arrays import Array, round_to
from tprod.compression import header, lossless
from tprod.compression.layout import Layout, Region, as_planar, planar_shape
from tprod.compression.quantised import QuantisedTile
from tprod.io import Loaded, container
from tprod.runtime.threads import for_each, split

_STACK_AXES = ("band", "frame", "image", "page", "time")


def decompress(
    path: str | os.PathLike[str], index: int | None = None, axis: int | str | None = None
) -> Array:
    """The NumPy array that `compress` stored, with its shape, axis order and dtype.

    With `index`, only that slice along `axis`, from only the tiles that hold it. `axis` is a
    number or a name such as "band". By default it is the axis of bands, frames, images, pages or
    time if the source named one, and otherwise the last.
    """
    return load(path, index, axis).array


def load(
    path: str | os.PathLike[str], index: int | None = None, axis: int | str | None = None
) -> Loaded:
    """`decompress`, with the axis names and headers that `tprod.io.write` can restore."""
    with container.reading(Path(path), header.KIND, header.VERSION) as reader:
        described = header.parse(reader)
        shape, axes, layout = described.shape, described.axes, described.layout
        whole = planar_shape(shape, described.dtype)
        wanted = [range(length) for length in whole]
        if index is not None or axis is not None:
            axis, index = _locate(described, index, axis)
            wanted[axis] = range(index, index + 1)

        array = np.empty([len(part) for part in wanted[: len(shape)]], described.dtype)
        planar = as_planar(array)
        for number, region in enumerate(layout.regions(whole)):
            shared = [
                range(max(a.start, b.start), min(a.stop, b.stop))
                for a, b in zip(region, wanted, strict=True)
            ]
            if all(shared):
                tile_shape = tuple(part.stop - part.start for part in region)
                target = planar[_within(shared, wanted)]
                _decode(reader.block(number), layout, tile_shape, _within(shared, region), target)
    if not isinstance(axis, int):
        return Loaded(array, axes, metadata=described.metadata)
    names = (*axes[:axis], *axes[axis + 1 :])
    # Only a time point of a volume still fits its header.
    kept = described.metadata if "nifti" in described.metadata and axis >= 3 else {}
    note = f"took index {index} along {axes[axis]}"
    if not kept and described.metadata.keys() & {"nifti", "envi"}:
        note += ", without the header, which describes the whole array"
    return Loaded(array.squeeze(axis), names, [note], kept)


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


def _decode(block: bytes, layout: Layout, shape: tuple[int, ...], part: Region, out: Array) -> None:
    if block[0] in lossless.METHODS:
        out[...] = lossless.decode(block, shape, out.dtype)[part]
        return
    tile = QuantisedTile.from_bytes(block, layout, shape)
    values = tile.values(part)

    def store(rows: slice) -> None:
        out[rows] = restore(values[rows], tile.exponent, out.dtype)

    for_each(store, split(len(out), 2**16 // out[0].size))


@np.errstate(over="ignore")  # What overflows is clipped.
def restore(values: Array, exponent: int, dtype: np.dtype) -> Array:
    """Values in units of 2 ** exponent, as the nearest entries of `dtype`."""
    scaled = np.ldexp(values, exponent)
    return round_to(np.nan_to_num(scaled, copy=False) if exponent > 1000 else scaled, dtype)
