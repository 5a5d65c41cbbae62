"""ENVI cubes and NIfTI volumes, with the headers that give their entries a meaning."""

import base64
import gzip
import math
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from tprod.io.loaded import Loaded, check_bytes, check_size, no_data_notes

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
_ENVI_ORDERS = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}
_ENVI_SUFFIXES = ("", ".img", ".dat", ".sli", ".hyspex", ".raw", ".bin", ".bsq", ".bil", ".bip")
_MOST_ENVI_HEADER_BYTES = 2**22
_BEST_GZIP_RATIO = 1032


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

    fields = _envi_fields(header)
    envi.check_compatibility(fields)
    if fields["data type"] not in envi.envi_to_dtype or fields.get("file compression", "0") != "0":
        raise ValueError("its data type is not known, or its data is compressed")
    if (stored := _ENVI_ORDERS.get(fields["interleave"].lower())) is None:
        raise ValueError(f"its interleave is {fields['interleave']!r}, not bsq, bil or bip")
    layout, data = envi.gen_params(fields), data or _envi_data_of(header)
    shape, dtype = (layout.nrows, layout.ncols, layout.nbands), np.dtype(layout.dtype)
    if min(shape) < 1:
        raise ValueError(f"its header gives the shape {shape}")
    check_size(shape)
    needed, size = math.prod(shape) * dtype.itemsize, data.stat().st_size - layout.offset
    # Room for one more line, or band, shows a wrong header. Less is only padding.
    if not needed <= size < needed + needed // max(layout.nrows, layout.nbands):
        raise ValueError(
            f"the header describes {needed + layout.offset:,} bytes, "
            f"but {data.name} has {size + layout.offset:,}"
        )
    flat = np.fromfile(data, dtype, math.prod(shape), offset=layout.offset)
    array = flat.reshape([shape[axis] for axis in stored]).transpose(np.argsort(stored))
    kept = {name: value for name, value in fields.items() if name not in _ENVI_LAYOUT}
    notes = no_data_notes(array, kept.get("data ignore value"))
    return Loaded(array, ("height", "width", "band"), notes, {"envi": kept})


def _envi_fields(header: Path) -> dict[str, Any]:
    from spectral.io import envi

    check_bytes(header.stat().st_size, _MOST_ENVI_HEADER_BYTES)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Parameters with non-lowercase names")
        # spectral takes only a file in the locale's encoding, which a camera's µm may not be in.
        copy = Path(folder, "copy.hdr")
        copy.write_text(header.read_text("utf-8-sig", errors="replace"), errors="replace")
        return envi.read_envi_header(copy)


def _envi_data_of(header: Path) -> Path:
    for suffix in (*_ENVI_SUFFIXES, *map(str.upper, _ENVI_SUFFIXES)):
        if (data := header.with_name(header.stem + suffix)).is_file():
            return data
    raise ValueError(f"there is no {header.stem}.img or the like beside it; name the data file")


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
    is_packed = path.suffix.lower() == ".gz"
    if not (data := Path(image.file_map["image"].filename)).is_file():
        raise ValueError(f"there is no {data.name} beside it")
    room = data.stat().st_size * _BEST_GZIP_RATIO**is_packed
    if math.prod(image.shape) * image.get_data_dtype().itemsize > room:
        raise ValueError("it ends before its array does")
    # `dataobj` applies the header's slope and intercept.
    if is_packed:
        with gzip.open(path) as stream:
            array = np.asarray(type(image).from_stream(stream).dataobj)
            stream.read(2**20)  # The checksum is tested only at the end.
    else:
        array = np.asarray(image.dataobj)
    if isinstance(image, nibabel.Cifti2Image):  # Surfaces, with no grid in space.
        return Loaded(array)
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
