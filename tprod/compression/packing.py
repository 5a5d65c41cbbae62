"""Integers to bytes, and bytes through the standard codecs."""

import lzma
import zlib
from typing import Any

import numpy as np

from tprod.arrays import Array
from tprod.io.container import DamagedError

_STORED, _DEFLATE, _LZMA = range(3)
_LZMA_FILTER = {"id": lzma.FILTER_LZMA2, "dict_size": 2**20}
# LZMA saves up to a tenth, but is fifty times slower.
_MOST_LZMA_BYTES = 2**20


def pack(content: bytes, has_repeats: bool = False) -> bytes:
    """The smallest packing, after a byte that names it. Quantised values only have runs."""
    packings = {_STORED: content, _DEFLATE: _deflate(content, has_repeats)}
    if len(content) <= _MOST_LZMA_BYTES:
        packings[_LZMA] = _lzma(content, effort=6)
    elif has_repeats:
        # LZMA sees much further back, which is worth its time only if there is something to see.
        start = content[:_MOST_LZMA_BYTES]
        if len(_lzma(start, effort=1)) < 0.95 * len(_deflate(start, has_repeats)):
            packings[_LZMA] = _lzma(content, effort=1)
    codec = min(packings, key=lambda name: len(packings[name]))
    return bytes([codec]) + packings[codec]


def _deflate(content: bytes, has_repeats: bool) -> bytes:
    strategy = zlib.Z_DEFAULT_STRATEGY if has_repeats else zlib.Z_RLE
    coder = zlib.compressobj(6, wbits=-15, memLevel=7, strategy=strategy)
    return coder.compress(content) + coder.flush()


def _lzma(content: bytes, effort: int) -> bytes:
    options = {**_LZMA_FILTER, "preset": effort, "lc": 4, "pb": 0}
    return lzma.compress(content, lzma.FORMAT_RAW, filters=[options])


def unpack(packed: bytes, most_bytes: int) -> bytes:
    if packed[0] == _STORED:
        return packed[1:]
    decoder: Any = {
        _DEFLATE: lambda: zlib.decompressobj(-15),
        _LZMA: lambda: lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=[_LZMA_FILTER]),
    }[packed[0]]()
    try:
        content = decoder.decompress(packed[1:], most_bytes + 1)
    except lzma.LZMAError as error:
        raise DamagedError(str(error)) from error
    if not decoder.eof:
        raise DamagedError("a tile is cut short, or larger than its shape allows")
    return content


def integers_to_bytes(integers: Array) -> bytes:
    """Seven bits at a time: the lowest of every integer, then the next of those that have more."""
    rest, planes = ((integers << 1) ^ (integers >> 63)).view(np.uint64), []
    while len(rest):
        has_more = rest > 127
        planes.append(rest.astype(np.uint8) & 127 | has_more.view(np.uint8) << 7)
        rest = rest[has_more] >> np.uint64(7)
    return b"".join(plane.tobytes() for plane in planes)


def bytes_to_integers(content: bytes, count: int) -> Array:
    stream = np.frombuffer(content, np.uint8)
    if count > len(stream):
        raise DamagedError("a tile has too few values")
    folded = (stream[:count] & 127).astype(np.int64)
    owners, used = np.flatnonzero(stream[:count] > 127), count
    for shift in range(7, 63, 7):
        plane = stream[used : used + len(owners)]
        if len(plane) < len(owners):
            break
        folded[owners] |= (plane & 127).astype(np.int64) << shift
        owners, used = owners[plane > 127], used + len(plane)
    if len(owners) or used != len(stream):
        raise DamagedError("a tile's values do not fill it")
    return (folded >> 1) ^ -(folded & 1)
