"""The one versioned, checksummed container of tprod's own files. docs/format.md has the layout."""

import json
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from tprod.io.atomic import check_destination, replacing

# The first byte and the line ending catch a transfer that took the file for text.
_MAGIC = b"\x89TPROD\r\n"
_START = struct.Struct("<8s4sH")
_END = struct.Struct("<II4s")
_END_MARK = b"DONE"
_MOST_HEADER_BYTES = 2**26
_KINDS = {b"ARRY": "a compressed array", b"MODL": "a model"}


class DamagedError(ValueError):
    """Content that no release of tprod would have written."""


# torch raises RuntimeError for weights that do not fit their model.
_OF_FALSE_CONTENT = (
    *(DamagedError, json.JSONDecodeError, struct.error, zlib.error),
    *(ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError),
)


class Writer:
    """Takes blocks one at a time, so that no more than one is ever in memory."""

    def __init__(self, file: BinaryIO) -> None:
        self.header: dict[str, Any] = {}
        self.blocks: list[tuple[int, int]] = []
        self._file = file

    def add(self, block: bytes) -> None:
        self._file.write(block)
        self.blocks.append((len(block), zlib.crc32(block)))


def check_replaceable(path: Path, kind: bytes) -> None:
    """One of tprod's own files takes the place of another of its kind, and of nothing else."""
    check_destination(path)
    if path.exists():
        with path.open("rb") as file:
            start = file.read(len(_MAGIC + kind))
        if start not in (b"", _MAGIC + kind):
            raise ValueError(
                f"cannot write {path}: it exists, and does not hold {_KINDS[kind]}; remove it, or "
                "write to another name"
            )


def header_text(header: dict[str, Any]) -> str:
    text = json.dumps(header, separators=(",", ":"))
    if len(text) > _MOST_HEADER_BYTES:
        raise ValueError(f"the metadata is past the limit of {_MOST_HEADER_BYTES:,} bytes")
    return text


@contextmanager
def writing(path: Path, kind: bytes, version: int) -> Iterator[Writer]:
    """The file appears, whole, when the block of code ends without an error."""
    start = _START.pack(_MAGIC, kind, version)
    with replacing(path) as draft, draft.open("wb") as file:
        file.write(start)
        writer = Writer(file)
        yield writer
        text = header_text({**writer.header, "blocks": writer.blocks})
        header = zlib.compress(text.encode(), 9)
        file.write(header + _END.pack(len(header), zlib.crc32(start + header), _END_MARK))


class Reader:
    def __init__(self, file: BinaryIO, kind: bytes, newest_version: int) -> None:
        start, self.size = file.read(_START.size), file.seek(0, 2)
        if not start or not _MAGIC.startswith(start[: len(_MAGIC)]):
            raise ValueError("it is not a tprod file")
        if self.size < _START.size + _END.size:
            raise ValueError("it is truncated")
        _, found_kind, self.version = _START.unpack(start)
        if found_kind != kind:
            raise ValueError(f"it holds {_KINDS.get(found_kind, found_kind)}, not {_KINDS[kind]}")
        if self.version > newest_version:
            raise ValueError(
                f"it has format version {self.version}, and this release reads up to "
                f"{newest_version}; upgrade tprod"
            )

        end = file.seek(-_END.size, 2)
        length, checksum, mark = _END.unpack(file.read(_END.size))
        if mark != _END_MARK:
            raise ValueError("it is truncated, or its end is damaged")
        if length > min(end - _START.size, _MOST_HEADER_BYTES):
            raise DamagedError("its header does not fit in it")
        file.seek(end - length)
        packed = file.read(length)
        if zlib.crc32(start + packed) != checksum:
            raise DamagedError("the header fails its checksum")
        self.header = json.loads(zlib.decompressobj().decompress(packed, _MOST_HEADER_BYTES))

        self._file, offset = file, _START.size
        self.blocks: list[tuple[int, int, int]] = []
        for size, checksum in self.header["blocks"]:
            self.blocks.append((offset, size, checksum))
            offset += size
        if offset != end - length or any(size < 0 for _, size, _ in self.blocks):
            raise DamagedError("its blocks do not add up to its size")

    def block(self, index: int) -> bytes:
        offset, size, checksum = self.blocks[index]
        self._file.seek(offset)
        content = self._file.read(size)
        if zlib.crc32(content) != checksum:
            raise DamagedError(f"block {index} fails its checksum")
        return content


@contextmanager
def reading(path: Path, kind: bytes, newest_version: int) -> Iterator[Reader]:
    """Whatever goes wrong with the content, here or in the caller, names the file."""
    try:
        with path.open("rb") as file:
            yield Reader(file, kind, newest_version)
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror or error}") from error
    except _OF_FALSE_CONTENT as error:
        cause = str(error).strip().partition("\n")[0]
        raise ValueError(f"cannot read {path}: it is damaged ({cause})") from error
    except ValueError as error:
        raise ValueError(f"cannot read {path}: {error}") from error
