"""One way in for every kind of file."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tprod.arrays import require_count
from tprod.arrays.missing import Codes, listed
from tprod.io import folders
from tprod.io.arrays import (
    envi,
    esri,
    hdf5,
    images,
    matlab,
    meaning,
    mgh,
    netcdf,
    nifti,
    numpy_files,
    pictures,
    raw,
    tiff,
    video,
    zarr_files,
)
from tprod.io.arrays.stored import Stays, StoredArray
from tprod.io.loaded import Loaded, Shape, is_numeric, naming_the_file


def read(
    path: str | os.PathLike[str],
    key: str | None = None,
    *,
    missing: Codes = None,
    shape: Sequence[int] | None = None,
    dtype: Any = None,
    order: str | None = None,
    on_disk_from: float = math.inf,
) -> Loaded:
    """The array in a file, a folder of images or an archive of images, as it is stored there.

    docs/files.md lists the formats. Whatever is wrong with the file is raised as a `ValueError`
    that names it and the cause.

    Args:
        key: The array to read, where a file holds several.
        missing: A value, or several, that stands for no data, beside any that the file declares.
        shape: That of raw binary, or of the cube that a vector or matrix holds.
        dtype: That of raw binary, such as "float32" or ">i2".
        order: With `shape`, "C" if the last axis runs fastest and "F" if the first does. By
            default "F" for MATLAB's files, and otherwise "C".
        on_disk_from: An array of this many bytes or more in a .npy, HDF5 or Zarr file is not read,
            and comes as a `StoredArray`.

    Returns:
        The array with its axis names and headers. It is masked where entries are declared missing.
    """
    path, codes = Path(path), listed(missing)
    lengths = None if shape is None else tuple(require_count("shape", n) for n in shape)
    if lengths is None and (dtype is not None or order is not None):
        raise ValueError("a dtype or an order needs --shape or shape= too")
    if order not in (None, "C", "F"):
        raise ValueError(f"order is {order!r}; use C for row-major, or F for column-major")

    def stays(found: Shape, kind: np.dtype) -> bool:
        size = max(1, math.prod(found) * kind.itemsize)
        return lengths is None and len(found) > 1 and size >= on_disk_from

    with naming_the_file(path):
        if lengths is not None and dtype is not None:
            loaded = raw.read_raw(path, lengths, dtype)
        else:
            loaded = _read(path, key, stays)
        if not is_numeric(loaded.array.dtype):
            raise ValueError(f"it holds {loaded.array.dtype} values, not numbers")
        if lengths is not None:
            usual = "F" if path.suffix.lower() == ".mat" else "C"
            loaded = raw.reshaped(loaded, lengths, order or usual)
        return _with_meaning(loaded, codes)


def _with_meaning(stored: Loaded, codes: list[float]) -> Loaded:
    stored = meaning.with_codes(stored, codes)
    if isinstance(stored.array, StoredArray):
        return replace(stored, array=replace(stored.array, no_data=stored.no_data))
    stored.array = stored.array.astype(stored.array.dtype.newbyteorder("="), copy=False)
    loaded = meaning.interpreted(stored)
    if loaded.scaling and loaded.scaling.dtype.kind == "f":  # There are no integers to go back to.
        loaded = meaning.unscaled(loaded)
    if count := np.count_nonzero(np.ma.getmask(loaded.array)):
        coded = " or ".join(f"{code:g}" for code in stored.no_data.codes)
        loaded.notes.append(
            f"{count:,} entries are marked as no data" + f" ({coded})" * bool(coded)
        )
    elif others := [f"{code:g}" for code in codes if code == code]:
        loaded.notes.append(f"no entry is {' or '.join(others)}, which was given as missing")
    return loaded


def _read(path: Path, key: str | None, stays: Stays) -> Loaded:
    if zarr_files.is_zarr(path):
        return zarr_files.read_zarr(path, key, stays)
    name = "" if path.is_dir() else path.name.lower()
    if name and path.stat().st_size == 0:
        raise ValueError("it is empty")
    if name.endswith(".npz"):
        return numpy_files.read_npz(path, key)
    if name.endswith(".mat"):
        return matlab.read_mat(path, key)
    if name.endswith(hdf5.SUFFIXES):
        return hdf5.read_hdf5(path, key, stays)
    if name.endswith(netcdf.SUFFIXES):
        return netcdf.read_netcdf(path, key)
    if name.endswith(tiff.SUFFIXES):
        return images.read_image(path, key)

    if key is not None:
        raise ValueError("it holds only one array; leave the key out")
    if folders.is_folder_or_archive(path):
        return folders.read_images(path)
    if name.endswith(".npy"):
        return numpy_files.read_npy(path, stays)
    if name.endswith(images.SUFFIXES):
        return images.read_image(path)
    if name.endswith(video.SUFFIXES):
        return video.read_video(path)
    if name.endswith(nifti.SUFFIXES):
        return nifti.read_nifti(path)
    if name.endswith(mgh.SUFFIXES):
        return mgh.read_mgh(path)
    if header := envi.header_of(path):
        return envi.read_envi(header, None if name.endswith(".hdr") else path)
    if data := esri.data_of(path):
        return esri.read_esri(data)
    if name.endswith((".hdr", ".img")):
        return nifti.read_nifti(path)
    if name.endswith(raw.SUFFIXES):
        raise ValueError("it has no header; give --shape and --dtype, or shape= and dtype=")
    if name.endswith(folders.DICOM_SUFFIXES):
        raise ValueError(folders.DICOM_REFUSAL)
    if pictures.is_picture(images.start_of(path)):
        return images.read_image(path)
    raise ValueError(
        "its kind is not known from its name; use an image, a folder or archive of images, a "
        "video, .npy, .npz, .mat, .h5, .nc, Zarr, .nii, .mgz, or ENVI or ESRI data with its .hdr. "
        "Raw binary needs --shape and --dtype, and DICOM converting to NIfTI"
    )
