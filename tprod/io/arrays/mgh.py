"""FreeSurfer's volumes, MGH and its packed form MGZ."""

from pathlib import Path
from typing import Any

import numpy as np

from tprod.io.arrays import nifti
from tprod.io.atomic import replacing
from tprod.io.loaded import Loaded

SUFFIXES = (".mgz", ".mgh")
_DTYPES = ("uint8", "int16", "uint16", "int32", "float32")


def read_mgh(path: Path) -> Loaded:
    import nibabel

    image: Any = nibabel.load(path, mmap=False)
    array = nifti.stored_entries(image, is_packed=path.suffix.lower() == ".mgz")
    metadata = {"mgh": nifti.as_text(image.header.binaryblock)}
    return Loaded(array, nifti.AXES[: array.ndim], metadata=metadata)


def write_mgh(path: Path, stored: Loaded) -> None:
    import nibabel

    array, header = stored.array, nifti.header_of(stored.metadata)
    if array.dtype.name not in _DTYPES or array.ndim not in (3, 4):
        raise ValueError(f"it holds only volumes of {', '.join(_DTYPES)}")
    affine = np.eye(4) if header is None else header.get_best_affine()
    image: Any = nibabel.MGHImage(array, affine, header if "mgh" in stored.metadata else None)
    image.set_data_dtype(array.dtype)
    with replacing(path) as draft:
        image.to_filename(draft)
