"""NIfTI and Analyze volumes, with the header that gives their entries a meaning."""

import base64
import gzip
import math
from pathlib import Path
from typing import Any

import numpy as np

from tprod.arrays import Array
from tprod.io.atomic import replacing
from tprod.io.loaded import Loaded, check_size
from tprod.io.scaling import Scaling

SUFFIXES = (".nii", ".nii.gz")
AXES = ("x", "y", "z", "time", "u", "v", "w")

_BEST_GZIP_RATIO = 1032
_LABELS = (1002, 1003)  # The intents of an atlas.


def read_nifti(path: Path) -> Loaded:
    import nibabel

    image: Any = nibabel.load(path, mmap=False)
    array = stored_entries(image, is_packed=path.suffix.lower() == ".gz")
    axes, slope, intercept = AXES[: array.ndim], image.dataobj.slope, image.dataobj.inter
    scaling = Scaling(array.dtype.newbyteorder("="), float(slope), float(intercept))
    is_scaled = (slope, intercept) != (1, 0) and not array.dtype.names
    if array.dtype.kind in "fc" and is_scaled:
        array, is_scaled = nibabel.volumeutils.apply_read_scaling(array, slope, intercept), False
    loaded = Loaded(array, axes, scaling=scaling if is_scaled else None)
    if isinstance(image, nibabel.Cifti2Image):  # Surfaces, with no grid in space.
        return Loaded(array, scaling=loaded.scaling)
    if not isinstance(image, nibabel.Nifti1Image):  # Analyze, or a header apart from its data.
        image = nibabel.Nifti1Image(array, image.affine, image.header, dtype=array.dtype)
    loaded.metadata["nifti"] = as_text(image.header.binaryblock)
    if extensions := [[x.get_code(), as_text(x.content)] for x in image.header.extensions]:
        loaded.metadata["nifti_extensions"] = extensions
    if image.header["intent_code"] in _LABELS:
        loaded.metadata["classes"] = True
    if array.dtype.names:  # RGB or RGBA.
        loaded.array = np.stack([array[name] for name in array.dtype.names], axis=-1)
        loaded.axes = (*axes, "channel")
    return loaded


def stored_entries(image: Any, is_packed: bool) -> Array:
    """Of one of nibabel's images, without its scaling, once its file is known to be whole."""
    check_size(image.shape)
    if not (data := Path(image.file_map["image"].filename)).is_file():
        raise ValueError(f"there is no {data.name} beside it")
    room = data.stat().st_size * _BEST_GZIP_RATIO**is_packed
    if math.prod(map(int, image.shape)) * image.get_data_dtype().itemsize > room:
        raise ValueError("it ends before its array does")
    if not is_packed:
        return np.asarray(image.dataobj.get_unscaled())
    with gzip.open(data) as stream:
        array = np.asarray(type(image).from_stream(stream).dataobj.get_unscaled())
        stream.read(2**20)  # The checksum is tested only at the end.
    return array


def as_text(content: bytes) -> str:
    return base64.b64encode(content).decode()


def header_of(metadata: dict[str, Any]) -> Any:
    """nibabel's header from a NIfTI or MGH source, or None."""
    import nibabel

    if "mgh" in metadata:
        return nibabel.MGHImage.header_class(base64.b64decode(metadata["mgh"]))
    if block := base64.b64decode(metadata.get("nifti", "")):
        is_second = len(block) > nibabel.Nifti1Header.sizeof_hdr
        return (nibabel.Nifti2Header if is_second else nibabel.Nifti1Header)(block)
    return None


def holds_exactly(scaling: Scaling) -> bool:
    """The header has single precision."""
    return np.array(scaling[1:], np.float32).tolist() == list(scaling[1:])


def write_nifti(path: Path, stored: Loaded) -> None:
    import nibabel

    array, header = stored.array, header_of(stored.metadata)
    is_colour = stored.axes[0:1] == ("x",) and stored.axes[-1] == "channel"
    if is_colour and array.dtype == np.uint8:
        fields = [(name, np.uint8) for name in "RGBA"[: array.shape[-1]]]
        array = np.ascontiguousarray(array).view(fields)[..., 0]
    is_second = isinstance(header, nibabel.Nifti2Header) or max(array.shape) >= 2**15
    kind: Any = nibabel.Nifti2Image if is_second else nibabel.Nifti1Image
    affine = np.eye(4) if header is None else header.get_best_affine()
    image = kind(array, affine, header, dtype=array.dtype)
    if stored.scaling:
        image.header.set_slope_inter(*stored.scaling[1:])
    for code, content in stored.metadata.get("nifti_extensions", []):
        image.header.extensions.append(
            nibabel.nifti1.Nifti1Extension(code, base64.b64decode(content))
        )
    with replacing(path) as draft:
        image.to_filename(draft)
