"""PGM and PPM files, whose values Pillow would rescale, and cut to 8 bits in colour."""

import io
from pathlib import Path
from typing import Any

import numpy as np

from tprod.io.arrays.pictures import labelled, pixels_of
from tprod.io.loaded import Loaded, check_size

STARTS = (b"P2", b"P3", b"P5", b"P6")


def decode_netpbm(content: bytes) -> Loaded:
    import netpbmfile

    with netpbmfile.NetpbmFile(io.BytesIO(content)) as file:
        check_size(file.shape)
        if content[:2] in (b"P5", b"P6"):
            size = file.height * file.width * file.depth * file.dtype.itemsize
            surplus = len(content) - file.dataoffset - size
            # The header ends with one byte, but programs on Windows write two.
            has_crlf = content.startswith(b"\r\n", file.dataoffset - 1) and surplus > 0
            if has_crlf and surplus == 1:
                file.dataoffset += 1
            elif surplus < 0 or has_crlf or content[file.dataoffset + size :].strip(b"\r\n\0 "):
                raise ValueError(
                    f"its header describes {size:,} bytes of pixels, and it has {size + surplus:,}"
                )
        array = np.require(file.asarray(), requirements="W")
    return labelled(array, has_channels=content[:2] in (b"P3", b"P6"))


def save_netpbm(path: Path, loaded: Loaded) -> None:
    import netpbmfile

    image = pixels_of(loaded, path.suffix)
    kind: Any = "P5" if image.ndim == 2 else "P6"
    netpbmfile.imwrite(path, image, magicnumber=kind, maxval=np.iinfo(image.dtype).max)
