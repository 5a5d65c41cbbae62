"""ENVI cubes and NIfTI volumes, with the headers that give their entries a meaning."""

import base64
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from tprod.io.loaded import Loaded, check_size

# The writer sets these from the array.
_ENVI_LAYOUT = (
    "samples",
    "lines",
    "bands",
    "header offset",
    "data type",
    "interleave",
    "byte order",
)


def envi_header_of(path: Path) -> Path | None:
    """`path` if it is an ENVI header, or else the one beside it."""
    for suffix in (".hdr", ".HDR"):
        for header in (path.with_suffix(suffix), path.with_name(path.name + suffix)):
            if header.is_file():
                with header.open("rb") as file:
                    if b"ENVI" in file.read(16):
                        return header
    return None


def read_envi(header: Path, data: Path | None) -> Loaded:
    from spectral.io import envi

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Parameters with non-lowercase names")
        image = envi.open(str(header.resolve()), data and str(data.resolve()))
    with image.fid:
        check_size(image.shape)
        needed = image.offset + image.sample_size * image.nrows * image.ncols * image.nbands
        if (size := Path(image.filename).stat().st_size) < needed:
            raise ValueError(f"the header describes {needed:,} bytes, but the data has {size:,}")
        # spectral takes a spelling such as "Bil" for BSQ.
        order = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}
        stored = order[image.metadata["interleave"].strip().lower()]
        flat = np.fromfile(image.filename, image.dtype, np.prod(image.shape), offset=image.offset)
    array = flat.reshape([image.shape[axis] for axis in stored]).transpose(np.argsort(stored))
    kept = {name: value for name, value in image.metadata.items() if name not in _ENVI_LAYOUT}
    return Loaded(array, ("height", "width", "band"), metadata={"envi": kept})


def write_envi(header: Path, loaded: Loaded) -> None:
    from spectral.io import envi

    array = (
        loaded.array.transpose(loaded.tensor_order()) if "height" in loaded.axes else loaded.array
    )
    if array.ndim != 3 or array.shape != loaded.array.shape:
        raise ValueError("ENVI holds height × width × band cubes only")
    envi.save_image(str(header), array, metadata=dict(loaded.metadata.get("envi", {})))


def read_nifti(path: Path) -> Loaded:
    import nibabel

    image: Any = nibabel.load(path, mmap=False)
    check_size(image.shape)
    array = np.asarray(image.dataobj)  # This applies the header's slope and intercept.
    if not isinstance(image, nibabel.Nifti1Image):  # Analyze, or a header apart from its data.
        image = nibabel.Nifti1Image(array, image.affine, image.header, dtype=array.dtype)
    metadata = {"nifti": base64.b64encode(image.header.binaryblock).decode()}
    return Loaded(array, ("x", "y", "z", "time", "u", "v", "w")[: array.ndim], metadata=metadata)


def write_nifti(path: Path, loaded: Loaded) -> None:
    import nibabel

    block = base64.b64decode(loaded.metadata.get("nifti", ""))
    is_second = len(block) > nibabel.Nifti1Header.sizeof_hdr or max(loaded.array.shape) >= 2**15
    kind: Any = nibabel.Nifti2Image if is_second else nibabel.Nifti1Image
    header = kind.header_class(block) if block else None
    affine = np.eye(4) if header is None else header.get_best_affine()
    kind(loaded.array, affine, header, dtype=loaded.array.dtype).to_filename(path)
