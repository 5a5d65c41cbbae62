"""What is refused of a job's outputs, before any work is spent on them."""

import os
from collections.abc import Sequence
from pathlib import Path

from tprod.io.arrays import envi, esri, images, video, writing
from tprod.io.atomic import check_destination

_OTHER_SUFFIXES = (
    ".zarr",
    ".gz",
    ".zip",
    ".pdf",
    ".json",
    ".xls",
    ".xlsx",
    ".csv",
    ".txt",
    ".tprod",
)


def check_outputs(paths: Sequence[Path], sources: Sequence[Path] = ()) -> None:
    """Each output needs a place of its own that can be written, and is no part of an input."""
    for path in paths:
        if any(_is_part_of(path, source) for source in sources):
            raise ValueError(
                f"{path} is the input, or would be read as part of it; write to another name"
            )
        if [other.resolve() for other in paths].count(path.resolve()) > 1:
            raise ValueError(f"{path} is named for two outputs; give each its own name")
        for place in (path.resolve().parent, path):
            if place.exists() and not os.access(place, os.W_OK):
                raise ValueError(f"cannot write {path}: {place} is read-only")


def check_suffix(path: Path, *fitting: str) -> None:
    """Refuse a name that promises another format than those of the `fitting` suffixes."""
    check_destination(path)
    known = (*images.SUFFIXES, *video.SUFFIXES, *writing.SUFFIXES, *_OTHER_SUFFIXES)
    if path.suffix.lower() in known and path.suffix.lower() not in fitting:
        raise ValueError(
            f"cannot write {path}: it would not be a {path.suffix} file; "
            f"end the name in {fitting[0]}"
        )


def _is_part_of(path: Path, source: Path) -> bool:
    """Whether writing `path` would change what reading `source` gives."""
    if path.resolve().is_relative_to(source.resolve()):
        return path.exists() or path.suffix.lower() in ("", *images.SUFFIXES)
    if not source.is_file():
        return False
    if path.is_file() and path.samefile(source):  # Another spelling, where case does not count.
        return True
    # A header and its data share a stem, and writing the header writes the data too.
    has_header = source.suffix.lower() in (".img", *esri.SUFFIXES) or envi.header_of(source)
    stems = (source.resolve(), source.resolve().with_suffix(""))
    is_header = path.suffix.lower() == ".hdr" and path.resolve().with_suffix("") in stems
    return is_header and bool(has_header) and source.suffix.lower() != ".tprod"
