"""One way out for arrays. Only formats that hold every entry exactly are written."""

import contextlib
import math
import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from tprod.arrays import lazy
from tprod.io.arrays import (
    envi,
    hdf5,
    headers,
    image_folders,
    matlab,
    meaning,
    mgh,
    netcdf,
    netpbm,
    nifti,
    numpy_files,
    pictures,
    tiff,
)
from tprod.io.arrays.data_arrays import as_loaded
from tprod.io.arrays.stored import StoredArray
from tprod.io.atomic import check_destination, replacing
from tprod.io.loaded import Loaded
from tprod.io.scaling import Scaling

Writer = Callable[[Path, Loaded], None]


class NotKeptWarning(UserWarning):
    """The format that was written has no place for something that came with the array."""


class Format(NamedTuple):
    """A writer, and what it has a place for."""

    write: Writer
    keeps: tuple[str, ...] = ()
    """Keys of `Loaded.metadata`."""
    most_codes: float | None = 0
    """How many codes for no data it can declare. None if the writer takes masked arrays."""
    holds_scaling: Callable[[Scaling], bool] = lambda scaling: False


def write(path: str | os.PathLike[str], data: Any) -> None:
    """Write an array in the format that the suffix names, or with none, as a folder of images.

    Masked entries are written as the format's code for no data, or as NaN. What the format has no
    place for is named in a `NotKeptWarning`.

    Args:
        data: An array, which may be masked, Dask's or xarray's, or what `read` returned.
    """
    path, loaded = Path(path), as_loaded("data", data)
    form = check_writable(path)
    if isinstance(loaded.array, StoredArray):
        loaded = replace(loaded, array=loaded.array[...])
    elif lazy.is_dask(loaded.array) and (form.write is not numpy_files.write_npy or loaded.no_data):
        loaded = replace(loaded, array=lazy.compute(loaded.array)[0])
    if tiff.alpha_is_mask(loaded):
        loaded = replace(loaded, array=loaded.array.data)
    with _naming_the_output(path):
        is_scaled = loaded.scaling is not None and form.holds_scaling(loaded.scaling)
        stored = meaning.as_stored(loaded) if is_scaled else meaning.unscaled(loaded)
        stored = replace(stored, metadata=headers.translated(stored, form.keeps))
        if form.most_codes is not None and not lazy.is_dask(stored.array):
            stored = meaning.without_mask(stored, form.most_codes)
        form.write(path, stored)
    lost = headers.contents(stored.metadata, but=form.keeps)
    if form.most_codes == 0 and stored.no_data and stored.no_data.found_in(stored.array).any():
        codes = " or ".join(f"{code:g}" for code in stored.no_data.codes) or "out of range"
        lost.append(f"the code for no data, so the entries that are {codes} look like values")
    if lost:
        warnings.warn(f"{path} has no place for {'; '.join(lost)}", NotKeptWarning, stacklevel=2)


def write_named(path: str | os.PathLike[str], arrays: Mapping[str, Any]) -> None:
    """Write several arrays, or strings, to a .npz, .mat or HDF5 file."""
    path = Path(path)
    with _naming_the_output(path):
        plain = {
            name: meaning.without_mask(Loaded(x)).array if hasattr(x, "mask") else x
            for name, x in arrays.items()
        }
        _NAMED_WRITERS.get(path.suffix.lower(), hdf5.write_named_hdf5)(path, plain)


def check_writable(path: Path) -> Format:
    """The format of `path`, if there is one and the place can be written."""
    forms = [form for ends, form in _FORMATS.items() if path.name.lower().endswith(ends)]
    if not forms and path.suffix and not path.is_dir():
        raise ValueError(
            f"cannot write {path}: {path.suffix} is lossy or not known; use {', '.join(SUFFIXES)}, "
            "or a name without a suffix for a folder of images"
        )
    check_destination(path, is_folder=not forms)
    if forms and forms[0].write is envi.write_envi:
        with _naming_the_output(path, remedy=""):
            envi.data_to_write(path)
    return forms[0] if forms else _FOLDER


@contextlib.contextmanager
def _naming_the_output(path: Path, remedy: str = "; .npy holds any array") -> Iterator[None]:
    try:
        yield
    except (OSError, MemoryError, ImportError):
        raise
    except Exception as error:  # Each library has its own for what it cannot hold.
        cause = str(error).removeprefix(f"cannot write {path}: ")
        raise ValueError(f"cannot write {path}: {cause}{remedy * (';' not in cause)}") from error


def _whole(save: Writer) -> Writer:
    def write_whole(path: Path, loaded: Loaded) -> None:
        with replacing(path) as draft:
            save(draft, loaded)

    return write_whole


_NAMED_WRITERS = {".npz": numpy_files.write_npz, ".mat": matlab.write_mat}
_OF_VOLUMES = ("nifti", "mgh")
_FOLDER = Format(image_folders.write_folder, ("names", "each"), None)
_FORMATS = {
    (".npy",): Format(numpy_files.write_npy),
    tuple(_NAMED_WRITERS): Format(lambda path, loaded: write_named(path, {"data": loaded.array})),
    hdf5.SUFFIXES: Format(hdf5.write_hdf5, ("labels",), math.inf),
    netcdf.SUFFIXES: Format(netcdf.write_netcdf, ("labels",), math.inf, lambda scaling: True),
    tiff.SUFFIXES: Format(tiff.write_tiff, ("geotiff", "palette"), None),
    (".png",): Format(_whole(pictures.save_png)),
    (".pgm", ".ppm"): Format(_whole(netpbm.save_netpbm)),
    nifti.SUFFIXES: Format(
        nifti.write_nifti, (*_OF_VOLUMES, "nifti_extensions"), 0, nifti.holds_exactly
    ),
    mgh.SUFFIXES: Format(mgh.write_mgh, _OF_VOLUMES),
    (".hdr",): Format(envi.write_envi, ("envi",), 1),
}

SUFFIXES = tuple(suffix for ends in _FORMATS for suffix in ends)
NAMED_SUFFIXES = (*_NAMED_WRITERS, *hdf5.SUFFIXES)
"""The formats that hold several arrays."""
