"""NumPy's .npy and .npz files."""

import io
import math
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from tprod.arrays import Array, lazy
from tprod.io.arrays.meaning import without_mask
from tprod.io.arrays.stored import Stays, stored
from tprod.io.atomic import replacing
from tprod.io.loaded import Loaded, Shape, check_size, choose, is_numeric, notes_on_others

_MOST_HEADER_BYTES = 2**14


def read_npy(path: Path, stays: Stays) -> Loaded:
    with path.open("rb") as file:
        shape, dtype = _header(file)
        if is_numeric(dtype) and stays(shape, dtype):
            _check_length(file, path.stat().st_size, shape, dtype)
            return Loaded(stored(path, _read_part, shape, dtype))
        file.seek(0)
        return Loaded(decode_npy(file, path.stat().st_size))


def _read_part(path: Path, region: Any) -> Array:
    return np.array(np.load(path, mmap_mode="r")[region])


def write_npy(path: Path, loaded: Loaded) -> None:
    """A Dask array is written a block at a time."""
    array = loaded.array
    with replacing(path) as draft:
        if not lazy.is_dask(array):
            with draft.open("wb") as file:
                return np.save(file, array)
        np.lib.format.open_memmap(draft, "w+", array.dtype, array.shape)

        def place(region: tuple[slice, ...], block: Array) -> None:
            np.load(draft, mmap_mode="r+")[region] = without_mask(Loaded(block)).array

        return lazy.deliver(array, place)


def write_npz(path: Path, arrays: Mapping[str, Any]) -> None:
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, **arrays)


def read_npz(path: Path, key: str | None) -> Loaded:
    with zipfile.ZipFile(path) as archive:
        shapes, ragged, others = {}, [], []
        for member in archive.namelist():
            if (name := member.removesuffix(".npy")) != member:
                with archive.open(member) as file:
                    shape, dtype = _header(file)
                # A list of arrays of several shapes is saved as objects, and may be the real data.
                ragged += [name] * (dtype.kind == "O" and math.prod(shape) > 1)
                if is_numeric(dtype) or name in ragged:
                    shapes[name] = shape
                else:
                    others.append(name)
        key, notes = choose(shapes, key, ragged)
        notes = notes or notes_on_others(key, others)
        entry = archive.getinfo(f"{key}.npy")
        with archive.open(entry) as file:
            return Loaded(decode_npy(file, entry.file_size), notes=notes)


def decode_npy(file: IO[bytes], size: int) -> Array:
    """Memory is set aside only once the `size` bytes are known to hold the array."""
    shape, dtype = _header(file)
    if dtype.hasobject:
        raise ValueError("it holds pickled objects, which can run code; save an array of numbers")
    check_size(shape)
    _check_length(file, size, shape, dtype)
    file.seek(0)
    return np.lib.format.read_array(file, allow_pickle=False)


def _header(file: IO[bytes]) -> tuple[Shape, np.dtype]:
    formats = np.lib.format
    # NumPy reads as much as the header claims before it applies its own limit.
    start = io.BytesIO(file.read(_MOST_HEADER_BYTES))
    if not start.getvalue().startswith(formats.MAGIC_PREFIX):
        raise ValueError("it does not start as a .npy file does; check its suffix")
    is_first_version = formats.read_magic(start) == (1, 0)
    reader = formats.read_array_header_1_0 if is_first_version else formats.read_array_header_2_0
    shape, _, dtype = reader(start)
    file.seek(start.tell())
    return shape, dtype


def _check_length(file: IO[bytes], size: int, shape: Shape, dtype: np.dtype) -> None:
    surplus = size - file.tell() - math.prod(shape) * dtype.itemsize
    if surplus < 0:
        raise ValueError("it ends before its array does")
    if surplus:
        raise ValueError("it goes on after its array, as if several were saved to it; stack them")
