"""A check of the elements of a MATLAB file of version 5 to 7, before SciPy reads them.

SciPy looks up an element's type without checking it, so one wrong byte ends the whole process.
"""

import io
import math
import struct
import zlib
from typing import IO

_HEADER_BYTES, _TAG_BYTES = 128, 8
_MATRIX, _COMPRESSED = 14, 15
_OF_NUMBERS = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_NESTING, _CHAR, _SPARSE, _NUMERIC = (1, 2, 3), 4, 5, range(6, 16)
_IS_COMPLEX = 0x800
_DAMAGED = "it is cut short, or damaged"


def check_elements(file: IO[bytes]) -> None:
    """Only tags are read, so the numbers of a plain array are not unpacked twice."""
    file.seek(0)
    header = file.read(_HEADER_BYTES)
    if 0 in header[:4]:  # Version 4 has no elements.
        return
    order = "<" if header.endswith(b"IM") else ">"
    while tag := file.read(_TAG_BYTES):
        start = file.tell()
        try:
            kind, size = struct.unpack(f"{order}II", tag)
            if kind == _COMPRESSED:
                _Elements(_Inflated(file), order).check_next()
            else:
                file.seek(start - _TAG_BYTES)
                _Elements(file, order).check_next()
        except (struct.error, zlib.error, RecursionError):
            raise ValueError(_DAMAGED) from None
        file.seek(start + size)


class _Elements:
    def __init__(self, stream: "IO[bytes] | _Inflated", order: str) -> None:
        self._stream, self._order = stream, order

    def check_next(self) -> int:
        """Go past one element, and give its type."""
        kind, size = self._integers(2)
        if kind >> 16:  # A small element has its size and its content within the tag.
            kind, size = kind & 0xFFFF, 0
            if kind == _MATRIX:
                raise ValueError(_DAMAGED)
        if kind == _MATRIX and size:
            self._check_matrix(self._stream.tell() + size)
        elif kind == _MATRIX or kind in _OF_NUMBERS:
            self._stream.seek(size + -size % _TAG_BYTES, io.SEEK_CUR)
        else:
            raise ValueError(_DAMAGED)
        return kind

    def _check_matrix(self, end: int) -> None:
        flags = self._integers(4)[2]
        form, parts = flags & 0xFF, []
        if form in _NESTING:  # SciPy sets memory aside for all cells or structs at once.
            self._check_count(end)
        while self._stream.tell() < end:
            parts.append(self.check_next())
        if form in (_CHAR, _SPARSE, *_NUMERIC):
            values = 1 + (form != _CHAR and bool(flags & _IS_COMPLEX))
            expected = 2 + 2 * (form == _SPARSE) + values  # After its shape, name and indices.
            if _MATRIX in parts or len(parts) != expected:
                raise ValueError(_DAMAGED)

    def _check_count(self, end: int) -> None:
        kind, size = self._integers(2)
        axes = size // 4
        if kind >> 16 or axes > 32:
            raise ValueError(_DAMAGED)
        shape = self._integers(axes + axes % 2)[:axes]
        if math.prod(shape) > max(end - self._stream.tell(), 2**20):
            raise ValueError(_DAMAGED)

    def _integers(self, count: int) -> tuple[int, ...]:
        return struct.unpack(f"{self._order}{count}I", self._stream.read(4 * count))


class _Inflated:
    """A zlib stream, which is unpacked only as far as it is read."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._zlib = file, zlib.decompressobj()
        self._position = self._unpacked = 0

    def tell(self) -> int:
        return self._position

    def seek(self, distance: int, whence: int) -> None:
        self._position += distance

    def read(self, size: int) -> bytes:
        found, start = b"", self._position
        self._position += size
        while self._unpacked < self._position and not self._zlib.eof:
            packed = self._zlib.unconsumed_tail or self._file.read(2**16)
            piece = self._zlib.decompress(packed, min(self._position - self._unpacked, 2**20))
            if not (piece or packed):
                break
            found += piece[max(0, start - self._unpacked) :]
            self._unpacked += len(piece)
        return found
