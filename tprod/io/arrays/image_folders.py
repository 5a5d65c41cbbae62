"""Writing a set of images as a folder. `tprod.io.folders` reads one."""

from dataclasses import replace
from pathlib import Path, PurePosixPath, PureWindowsPath

import numpy as np

from tprod.io.arrays import netpbm, pictures, tiff
from tprod.io.atomic import replacing
from tprod.io.loaded import Loaded


def write_folder(path: Path, stored: Loaded) -> None:
    if stored.axes[1:3] != ("height", "width"):
        raise ValueError("a name without a suffix means a folder, but this is not a set of images")
    headers = stored.metadata.get("each", [{}] * len(stored.array))
    # Only TIFF has a place for gaps and headers.
    is_plain = not (stored.no_data or any(headers) or np.ma.is_masked(stored.array))
    suffix = ".png" if is_plain and pictures.fits_png(stored.array[0]) else ".tif"
    savers = {".png": pictures.save_png, ".pgm": netpbm.save_netpbm}
    names = _image_names(stored, suffix)
    with replacing(path, is_folder=True) as folder:
        for name, array, header in zip(names, stored.array, headers, strict=True):
            file = folder / name
            file.parent.mkdir(parents=True, exist_ok=True)
            image = replace(stored, array=array, axes=stored.axes[1:], metadata=header)
            savers.get(file.suffix.lower(), tiff.save_tiff)(file, image)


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
