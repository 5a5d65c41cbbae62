"""One way in for every kind of file."""

import math
import os
from pathlib import Path

import numpy as np

from tprod.io import folders
from tprod.io.arrays import hdf5, images, instruments, matlab, numpy_files, stored, video
from tprod.io.loaded import Loaded, Shape, check_size, is_numeric, naming_the_file

HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf", ".he5")
NIFTI_SUFFIXES = (".nii", ".nii.gz")


def read(
    path: str | os.PathLike[str], key: str | None = None, *, on_disk_from: float = math.inf
) -> Loaded:
    """The array in a file, a folder of images or an archive of images, as it is stored there.

    `key` names the array where a file holds several. docs/files.md lists the formats. Whatever
    is wrong with the file is raised as a `ValueError` that names it and the cause. An array of
    `on_disk_from` bytes or more in a .npy, HDF5 or Zarr file is not read, and comes as a
    `StoredArray`.
    """
    path = Path(path)

    def stays(shape: Shape, dtype: np.dtype) -> bool:
        return len(shape) > 1 and max(1, math.prod(shape) * dtype.itemsize) >= on_disk_from

    with naming_the_file(path):
        loaded = _read(path, key, stays)
        if not is_numeric(loaded.array.dtype):
            raise ValueError(f"it holds {loaded.array.dtype} values, not numbers")
    if isinstance(loaded.array, np.ndarray):
        loaded.array = loaded.array.astype(loaded.array.dtype.newbyteorder("="), copy=False)
    return loaded


def is_part_of(path: Path, source: Path) -> bool:
    """Whether writing `path` would change what reading `source` gives."""
    if path.resolve().is_relative_to(source.resolve()):
        return path.exists() or path.suffix.lower() in ("", *images.SUFFIXES)
    if not source.is_file():
        return False
    # A header and its data share a stem, and writing the header writes the data too.
    has_header = source.suffix.lower() == ".img" or instruments.envi_header_of(source) is not None
    stems = (source.resolve(), source.resolve().with_suffix(""))
    is_header = path.suffix.lower() == ".hdr" and path.resolve().with_suffix("") in stems
    return is_header and has_header and source.suffix.lower() != ".tprod"


def _read(path: Path, key: str | None, stays: stored.Stays) -> Loaded:
    if stored.is_zarr(path):
        loaded = stored.open_zarr(path, key)
        if not stays(loaded.array.shape, loaded.array.dtype):
            check_size(loaded.array.shape)
            loaded.array = loaded.array[...]
        return loaded
    name = "" if path.is_dir() else path.name.lower()
    if name and path.stat().st_size == 0:
        raise ValueError("it is empty")
    if name.endswith(".npz"):
        return numpy_files.read_npz(path, key)
    if name.endswith(".mat"):
        return matlab.read_mat(path, key)
    if name.endswith(HDF5_SUFFIXES):
        return hdf5.read_hdf5(path, key, stays)
    if name.endswith((".tif", ".tiff")):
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
    if header := None if name.endswith(NIFTI_SUFFIXES) else instruments.envi_header_of(path):
        return instruments.read_envi(header, None if name.endswith(".hdr") else path)
    if name.endswith((*NIFTI_SUFFIXES, ".hdr", ".img")):
        return instruments.read_nifti(path)
    raise ValueError(
        "its kind is not known from its name; use an image, a folder or archive of images, "
        "a video, .npy, .npz, .mat, .h5, Zarr, .nii, or ENVI data with its .hdr"
    )
