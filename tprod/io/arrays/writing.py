"""One way out for arrays. Only formats that hold every entry exactly are written."""

import dataclasses
import os
from collections.abc import Callable, Mapping
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

import numpy as np

from tprod.arrays import Array, lazy
from tprod.io.arrays import instruments
from tprod.io.arrays.reading import HDF5_SUFFIXES, NIFTI_SUFFIXES
from tprod.io.atomic import check_destination, replacing
from tprod.io.loaded import Loaded

NAMED_SUFFIXES = (".npz", ".mat", *HDF5_SUFFIXES)
"""The formats that hold several arrays."""

_TIFF_CODES = {"height": "Y", "width": "X", "channel": "S", "band": "C", "frame": "T"}


def write(path: str | os.PathLike[str], data: Loaded | Array) -> None:
    """Write an array in the format that the suffix names, or with none, as a folder of images."""
    path = Path(path)
    loaded = (
        data
        if isinstance(data, Loaded)
        else Loaded(data if lazy.is_dask(data) else np.asarray(data))
    )
    writer = check_writable(path)
    if lazy.is_dask(loaded.array) and writer is not _write_npy:
        loaded = dataclasses.replace(loaded, array=lazy.compute(loaded.array)[0])
    with replacing(path, is_folder=writer is _write_folder) as draft:
        try:
            writer(draft, loaded)
        except (OSError, MemoryError):
            raise
        except Exception as error:  # Each library has its own for what it cannot hold.
            raise ValueError(f"cannot write {path}: {error}; .npy holds any array") from error


def write_named(path: str | os.PathLike[str], arrays: Mapping[str, Any]) -> None:
    """Write several arrays, or strings, to a .npz, .mat or HDF5 file."""
    with replacing(path) as draft:
        _write_named(draft, arrays)


def check_writable(path: Path) -> Callable[[Path, Loaded], None]:
    """The writer for `path`, if there is one and the place can be written."""
    writers = [writer for ends, writer in _WRITERS.items() if path.name.lower().endswith(ends)]
    if not writers and path.suffix and not path.is_dir():
        known = ", ".join(suffix for ends in _WRITERS for suffix in ends)
        raise ValueError(
            f"cannot write {path}: {path.suffix} is lossy or not known; use {known}, or a name "
            "without a suffix for a folder of images"
        )
    check_destination(path, is_folder=not writers)
    return writers[0] if writers else _write_folder


def _write_named(path: Path, arrays: Mapping[str, Any]) -> None:
    suffix = path.suffix.lower()
    with path.open("w+b") as file:
        if suffix == ".npz":
            np.savez(file, **arrays)
        elif suffix == ".mat":
            import scipy.io

            if any(getattr(array, "dtype", None) == np.float16 for array in arrays.values()):
                raise ValueError("MATLAB has no float16")
            scipy.io.savemat(file, dict(arrays))
        else:
            import h5py

            with h5py.File(file, "w") as container:
                container.update(arrays)


def _write_npy(path: Path, loaded: Loaded) -> None:
    if lazy.is_dask(loaded.array):
        return _stream_npy(path, loaded.array)
    with path.open("wb") as file:
        return np.save(file, loaded.array)


def _stream_npy(path: Path, array: Array) -> None:
    np.lib.format.open_memmap(path, "w+", array.dtype, array.shape)

    def place(region: tuple[slice, ...], block: Array) -> None:
        np.load(path, mmap_mode="r+")[region] = block

    lazy.deliver(array, place)


def _write_tiff(path: Path, loaded: Loaded) -> None:
    import tifffile

    axes, shape = loaded.axes, loaded.array.shape
    codes = "".join(_TIFF_CODES.get(axis, "Q") for axis in axes)
    options: dict[str, Any] = {"photometric": "minisblack", "metadata": {}}
    if codes.endswith(("YXS", "YXC", "SYX")):
        is_interleaved = not codes.endswith("X")
        codes = codes[:-1] + "S" if is_interleaved else codes
        options["planarconfig"] = "contig" if is_interleaved else "separate"
        if "channel" in axes and shape[axes.index("channel")] in (3, 4):
            options["photometric"] = "rgb"
    if "YX" in codes:
        options["metadata"] = {"axes": codes}
    tifffile.imwrite(path, loaded.array, **options)


def _fits_png(image: Array) -> bool:
    is_picture = image.ndim == 2 or (image.ndim == 3 and image.shape[2] in (2, 3, 4))
    return is_picture and image.dtype in (np.uint8, np.uint16)


def _write_picture(path: Path, loaded: Loaded) -> None:
    image, is_png = np.ascontiguousarray(loaded.array), path.suffix.lower() == ".png"
    if loaded.axes == ("channel", "height", "width"):
        image = np.moveaxis(image, 0, 2).copy()
    if is_png and image.ndim == 2 and image.dtype == bool:
        from PIL import Image

        Image.fromarray(image).save(path)
        return
    if not _fits_png(image) or not (is_png or image.shape[2:] in ((), (3,))):
        raise ValueError(
            f"{path.suffix} holds one 8- or 16-bit image, not {image.dtype} of shape {image.shape}"
        )
    if is_png:
        import imagecodecs

        path.write_bytes(imagecodecs.png_encode(image))
    else:
        import netpbmfile

        kind: Any = "P5" if image.ndim == 2 else "P6"
        netpbmfile.imwrite(path, image, magicnumber=kind, maxval=np.iinfo(image.dtype).max)


def _write_folder(folder: Path, loaded: Loaded) -> None:
    if loaded.axes[1:3] != ("height", "width"):
        raise ValueError("a name without a suffix means a folder, but this is not a set of images")
    suffix = ".png" if _fits_png(loaded.array[0]) else ".tif"
    for name, image in zip(_image_names(loaded, suffix), loaded.array, strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        is_tiff = name.lower().endswith((".tif", ".tiff"))
        (_write_tiff if is_tiff else _write_picture)(folder / name, Loaded(image, loaded.axes[1:]))


def _image_names(loaded: Loaded, suffix: str) -> list[str]:
    """The images' own names if they are safe and stay distinct, or else numbers."""
    count, is_grey = len(loaded.array), loaded.array.ndim == 3
    kept = (".tif", ".tiff", suffix, *((".pgm",) if is_grey and suffix == ".png" else ()))
    paths = [PurePosixPath(name) for name in loaded.metadata.get("names", [])]
    names = [
        str(path if path.suffix.lower() in kept else path.with_suffix(suffix)) for path in paths
    ]
    escapes = any(path.anchor or ".." in path.parts for path in map(PureWindowsPath, names))
    if len(names) == len({name.casefold() for name in names}) == count and not escapes:
        return names
    return [f"{index:0{len(str(count - 1))}}{suffix}" for index in range(count)]


_WRITERS: dict[tuple[str, ...], Callable[[Path, Loaded], None]] = {
    (".npy",): _write_npy,
    NAMED_SUFFIXES: lambda path, loaded: _write_named(path, {"data": loaded.array}),
    (".tif", ".tiff"): _write_tiff,
    (".png", ".pgm", ".ppm"): _write_picture,
    NIFTI_SUFFIXES: instruments.write_nifti,
    (".hdr",): instruments.write_envi,
}
