"""A second reader of compressed files, which follows docs/format.md and uses nothing of tprod."""

import itertools
import json
import lzma
import math
import struct
import zlib

import numpy as np

from tests import oracles


def split(path):
    content = path.read_bytes()
    (length,) = struct.unpack("<I", content[-12:-8])
    header = json.loads(zlib.decompress(content[-12 - length : -12]))
    ends = list(itertools.accumulate((size for size, _ in header["blocks"]), initial=14))
    return header, [content[start:stop] for start, stop in itertools.pairwise(ends)]


def unpack(packed):
    if packed[0] == 2:
        filters = [{"id": lzma.FILTER_LZMA2, "dict_size": 2**24}]
        return lzma.decompress(packed[1:], lzma.FORMAT_RAW, filters=filters)
    return zlib.decompress(packed[1:], -15) if packed[0] == 1 else packed[1:]


def integers(content, count):
    stream, folded, unfinished, shift = iter(content), [0] * count, range(count), 0
    while unfinished:
        pairs = [(index, next(stream)) for index in unfinished]
        for index, byte in pairs:
            folded[index] += (byte % 128) << shift
        unfinished, shift = [index for index, byte in pairs if byte >= 128], shift + 7
    return iter(-(z + 1) // 2 if z % 2 else z // 2 for z in folded)


def exact_tile(block, shape, dtype):
    content = np.frombuffer(unpack(block[1:]), np.uint8)
    if block[0] > 1:
        content = content.reshape(dtype.itemsize, -1).T
    words = np.frombuffer(content.tobytes(), f"<u{dtype.itemsize}")
    if block[0] == 3:
        words = words.reshape(-1, shape[-1] if shape[-1] <= 4 else 1).cumsum(0, words.dtype)
    return words.view(dtype).reshape(shape)


def quantised_tile(block, shape, dtype, header):
    exponent, step, count = struct.unpack("<hdI", block[1:15])
    stream = integers(unpack(block[15:]), count)
    order = [*header["faces"], *(i for i in range(len(shape)) if i not in header["faces"])]
    m, p, *tubes = (shape[axis] for axis in order)
    fixed = {"haar": oracles.haar, "identity": np.eye}.get(header["transform"], oracles.dct)
    T, n = oracles.kronecker([fixed(length) for length in tubes or [1]]), math.prod(tubes)

    def take(number):
        return np.array([next(stream) for _ in range(number)], float)

    def unit(vector):
        return vector / max(np.linalg.norm(vector), 1)

    scan = sorted(itertools.product(range(m), range(p)), key=lambda at: at[0] * p + at[1] * m)
    total = np.zeros((m, p, n))
    for index, (rank, length) in enumerate(take(2 * n).astype(int).reshape(n, 2)):
        face = np.zeros((m, p))
        for _ in range(rank):
            face += np.outer(unit(take(m)), take(p))
        for at, value in zip(scan, take(length), strict=False):
            face[at] += value
        has_row = header["transform"] == "hosvd" and rank + length
        row = unit(take(n)) @ T if has_row else T[index]
        total += (oracles.dct(m).T @ face @ oracles.dct(p))[..., None] * row
    values = np.ldexp(total * step, exponent).reshape(m, p, *tubes).transpose(np.argsort(order))
    if dtype.kind == "b":
        return values > 0.5
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    highest = np.nextafter(float(limits.max), 0) if dtype.itemsize == 8 else limits.max
    return np.clip(values if dtype.kind == "f" else np.rint(values), limits.min, highest)


def missing_in(values, header):
    declared = header.get("missing", {})
    low, high = declared.get("range", (-math.inf, math.inf))
    is_outside = (values.real < low) | (values.real > high)
    return (values != values) | np.isin(values, declared.get("codes", [])) | is_outside


def clear_of_codes(tile, header):
    declared = header.get("missing", {})
    if "range" in declared:
        tile[...] = np.clip(tile, *declared["range"])
    for code in declared.get("codes", []):
        others, up, down = [], code, code
        for _ in declared["codes"]:
            if tile.dtype.kind == "f":
                up, down = np.nextafter(
                    np.array([up, down], tile.dtype), np.array([np.inf, -np.inf], tile.dtype)
                )
                others += [x for x in (up, down) if np.isfinite(x)]
            else:
                up, down = up + 1, down - 1
                low, high = (
                    (0, 1)
                    if tile.dtype == bool
                    else (np.iinfo(tile.dtype).min, np.iinfo(tile.dtype).max)
                )
                others += [x for x in (up, down) if low <= x <= high]
        valid = [x for x in others if not missing_in(np.array(x, tile.dtype), header)]
        tile[tile == code] = valid[0] if valid else code


def tile_with_gaps(block, tile, header):
    """Fills `tile`, and returns its mask."""
    mask_bytes, count, hidden_bytes = struct.unpack("<III", block[1:13])
    ways, rest = block[13 : 13 + tile.ndim], block[13 + mask_bytes :]
    shape = [1 if way == 1 else length for way, length in zip(ways, tile.shape, strict=True)]
    bits = np.frombuffer(unpack(block[13 + tile.ndim : 13 + mask_bytes]), np.uint8)
    mask = np.unpackbits(bits)[: math.prod(shape)].reshape(shape)
    for axis, way in enumerate(ways):
        mask = mask.cumsum(axis) % 2 if way == 2 else mask
    mask = np.broadcast_to(mask == 1, tile.shape)
    plain_tile(rest[hidden_bytes:], tile, header)
    if count:
        tile[mask] = exact_tile(rest[:hidden_bytes], (count, 1), tile.dtype)[:, 0]
    return mask


def plain_tile(block, tile, header):
    if block[0] == 0:
        tile[...] = quantised_tile(block, tile.shape, tile.dtype, header)
        clear_of_codes(tile, header)
    else:
        tile[...] = exact_tile(block, tile.shape, tile.dtype)


def read(path):
    header, blocks = split(path)
    dtype, shape = np.dtype(header["dtype"]), header["shape"]
    is_complex = dtype.kind == "c"
    coded_shape = [*shape, *[1] * (2 - len(shape)), *[2] * is_complex]
    coded = np.zeros(coded_shape, np.finfo(dtype).dtype if is_complex else dtype)
    gaps = np.zeros(coded_shape, bool)
    cuts = [
        [slice(start, start + step) for start in range(0, length, step)]
        for length, step in zip(coded_shape, header["tile"], strict=True)
    ]
    for region, block in zip(itertools.product(*cuts), blocks, strict=True):
        if block[0] == 128:
            gaps[region] = tile_with_gaps(block, coded[region], header)
        else:
            plain_tile(block, coded[region], header)
    array = stored = coded.view(dtype).reshape(shape)
    if "scaling" in header:
        array = stored * float(header["scaling"][0]) + header["scaling"][1]
    if not header.get("missing", {}).get("masked"):
        return array
    gaps = (gaps[..., 0] if is_complex else gaps).reshape(shape)
    return np.ma.masked_array(array, gaps | missing_in(stored, header))
