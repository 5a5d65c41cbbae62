"""One image file, whose format is told from its first bytes, since suffixes are often wrong."""

import io
from pathlib import Path

from tprod.io.arrays import netpbm, pictures, tiff
from tprod.io.loaded import Loaded, check_bytes

SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".gif", ".bmp", ".webp", *tiff.SUFFIXES),
    *(".pgm", ".ppm", ".pnm", ".pbm"),
)
MOST_BYTES = 2**31
"""Of an image as it is stored. A TIFF on its own may be larger, since it is read in parts."""


def start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(8)


def read_image(path: Path, key: str | None = None) -> Loaded:
    """Axes (height, width[, channel]), after an axis of frames or pages if there are several."""
    if start_of(path).startswith(tiff.STARTS):
        return tiff.read_tiff(path, key)
    check_bytes(path.stat().st_size, MOST_BYTES)
    return decode_image(path.read_bytes())


def decode_image(content: bytes) -> Loaded:
    if content.startswith(tiff.STARTS):
        return tiff.decode_tiff(io.BytesIO(content), None)
    if content.startswith(netpbm.STARTS):
        return netpbm.decode_netpbm(content)
    return pictures.decode_picture(content)
