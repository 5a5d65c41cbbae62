"""Tiles stored exactly, for data that t-SVDMII cannot make smaller."""

import math
import zlib

import numpy as np

from tprod.arrays import Array
from tprod.compression.packing import pack, unpack
from tprod.io.container import DamagedError

RAW, SHUFFLED, DIFFERENCED = METHODS = (1, 2, 3)

_SAMPLE_RUNS, _SAMPLE_RUN_BYTES = 8, 2**14


def encode(tile: Array, to_beat: float = math.inf) -> bytes | None:
    """The tile's block, or None if it is not smaller than `to_beat` bytes."""
    length = max(1, _SAMPLE_RUN_BYTES // tile.itemsize)
    starts = np.linspace(0, max(0, tile.size - length), _SAMPLE_RUNS).astype(int)
    sample = tile.flat[np.unique(starts[:, None] + np.arange(min(length, tile.size)))]
    stride = _stride(tile.shape)
    sizes = {how: len(zlib.compress(_filter(sample, how, stride), 1)) for how in METHODS}
    method = min(sizes, key=sizes.__getitem__)
    # A sample at the lowest effort overestimates, most of all for data that hardly varies.
    if (sizes[method] / sample.nbytes - 0.02) * tile.nbytes > 2 * to_beat + 64:
        return None

    def block_by(method: int) -> bytes:
        return bytes([method]) + pack(_filter(tile, method, stride), has_repeats=True)

    block = block_by(method)
    if 20 * len(block) < tile.nbytes:  # Repeats that the sample cannot see, and that pack quickly.
        block = min(block, *(block_by(other) for other in METHODS if other != method), key=len)
    return block if len(block) < to_beat else None


def _stride(shape: tuple[int, ...]) -> int:
    """The distance to the previous entry of the same colour channel."""
    return shape[-1] if shape[-1] <= 4 else 1


def _filter(values: Array, method: int, stride: int) -> bytes:
    words = np.array(values, values.dtype.newbyteorder("<"), order="C").ravel()
    words = words.view(f"<u{values.itemsize}")
    if method == DIFFERENCED:
        words[stride:] = words[stride:] - words[:-stride]
    planes = words.view(np.uint8).reshape(-1, values.itemsize)
    return (planes if method == RAW else planes.T).tobytes()


def decode(block: bytes, shape: tuple[int, ...], dtype: np.dtype) -> Array:
    size = math.prod(shape) * dtype.itemsize
    content = np.frombuffer(unpack(block[1:], size), np.uint8)
    if len(content) != size:
        raise DamagedError("a tile has the wrong size")
    if block[0] != RAW:
        content = content.reshape(dtype.itemsize, -1).T.ravel()
    words = content.view(f"<u{dtype.itemsize}")
    if block[0] == DIFFERENCED:
        words = np.cumsum(words.reshape(-1, _stride(shape)), axis=0, dtype=words.dtype)
    return words.view(dtype.newbyteorder("<")).reshape(shape)
