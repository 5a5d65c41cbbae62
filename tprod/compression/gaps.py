"""A tile's missing entries, in a wrapper around its block. It knows nothing of the coder."""

import math
import struct
import zlib
from typing import NamedTuple

import numpy as np

from tprod.arrays import Array
from tprod.compression import lossless
from tprod.compression.layout import Region
from tprod.compression.packing import pack, unpack
from tprod.io.container import DamagedError

METHOD = 128
_START = struct.Struct("<BIII")
# How the mask is stored along an axis.
_PLAIN, _ONCE, _CHANGES = range(3)


class Gaps(NamedTuple):
    mask: Array
    hidden: Array | None
    """What the masked entries hold: one value for all, or one each. None if the block has them."""

    def put_back(self, part: Region, out: Array) -> None:
        """Into `out`, which is this part of the tile."""
        if self.hidden is None:
            return
        values = self.hidden[0]
        if len(self.hidden) > 1:
            whole = np.empty(self.mask.shape, out.dtype)
            whole[self.mask] = self.hidden
            values = whole[part]
        np.copyto(out, values, where=self.mask[part])


def wrap(block: bytes, gaps: Gaps) -> bytes:
    mask, hidden, count = _encode_mask(gaps.mask), b"", 0
    if gaps.hidden is not None:
        words = gaps.hidden.view(f"u{gaps.hidden.itemsize}")  # NaN is not equal to itself.
        count = 1 if (words == words[0]).all() else len(words)
        hidden = lossless.encode(gaps.hidden[:count, None]) or b""
    return _START.pack(METHOD, len(mask), count, len(hidden)) + mask + hidden + block


def unwrap(block: bytes, shape: tuple[int, ...], dtype: np.dtype) -> tuple[bytes, Gaps | None]:
    if block[0] != METHOD:
        return block, None
    _, mask_bytes, count, hidden_bytes = _START.unpack_from(block)
    middle = _START.size + mask_bytes
    mask, end = _decode_mask(block[_START.size : middle], shape), middle + hidden_bytes
    if count not in (0, 1, np.count_nonzero(mask)) or (
        count and block[middle] not in lossless.METHODS
    ):
        raise DamagedError("a tile's missing entries do not match its mask")
    hidden = lossless.decode(block[middle:end], (count, 1), dtype).ravel() if count else None
    return block[end:], Gaps(mask, hidden)


def _encode_mask(mask: Array) -> bytes:
    """Land is the same at all times, and a cloud is quicker to describe by its edge."""
    ways = [_PLAIN] * mask.ndim
    for axis in range(mask.ndim):
        if (mask == (first := mask.take([0], axis))).all():
            mask, ways[axis] = first, _ONCE

    def cost(bits: Array) -> int:
        return len(zlib.compress(np.packbits(bits).tobytes(), 1))

    least = cost(mask)
    for axis in reversed([axis for axis, way in enumerate(ways) if way == _PLAIN]):
        changes = np.diff(mask, axis=axis, prepend=False)
        if (size := cost(changes)) < least:
            mask, least, ways[axis] = changes, size, _CHANGES
    return bytes(ways) + pack(np.packbits(mask).tobytes(), has_repeats=True)


def _decode_mask(content: bytes, shape: tuple[int, ...]) -> Array:
    ways = content[: len(shape)]
    stored = [1 if way == _ONCE else length for way, length in zip(ways, shape, strict=False)]
    size = -(-math.prod(stored) // 8)
    bits = np.frombuffer(unpack(content[len(shape) :], size), np.uint8)
    if len(bits) != size or max(ways) > _CHANGES:
        raise DamagedError("a tile's mask has the wrong size")
    mask = np.unpackbits(bits, count=math.prod(stored)).view(bool).reshape(stored)
    for axis, way in enumerate(ways):
        if way == _CHANGES:
            mask = np.logical_xor.accumulate(mask, axis)
    return np.broadcast_to(mask, shape)
