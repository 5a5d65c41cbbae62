"""Files that may be compressed."""

import bz2
import gzip
import io
import lzma
from pathlib import PurePath
from typing import Any

from tprod.io.loaded import check_bytes

_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def plain_name(name: str) -> str:
    """The file's own name in lower case, without a suffix of compression."""
    path = PurePath(name.lower())
    return path.stem if path.suffix in _OPENERS else path.name


def unpack(name: str, content: bytes, most_bytes: int) -> bytes:
    """`content`, decompressed if `name` says so."""
    opener = _OPENERS.get(PurePath(name.lower()).suffix)
    if opener is None:
        return content
    unpacked = io.BytesIO()
    with opener(io.BytesIO(content)) as stream:
        while piece := stream.read(2**24):
            check_bytes(unpacked.tell() + len(piece), most_bytes)
            unpacked.write(piece)
    return unpacked.getvalue()
