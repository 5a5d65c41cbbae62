"""What is refused of a command's outputs, before any work is spent on them."""

import os
from collections.abc import Sequence
from pathlib import Path

Paths = Sequence[Path | None]

_TABLE_SUFFIXES = (".csv", ".txt")
_OTHER_SUFFIXES = (".npy", ".nii", ".hdr", ".zarr", ".gz", ".zip", ".pdf", ".json", ".xls", ".xlsx")


def check(
    sources: Paths,
    *,
    arrays: Paths = (),
    models: Paths = (),
    compressed: Path | None = None,
    table: Path | None = None,
    plot: Path | None = None,
) -> None:
    """Each output needs a place of its own that can be written, and a name that fits its kind."""
    from tprod import io
    from tprod.io.arrays.reading import is_part_of

    paths = list(filter(None, (*arrays, *models, compressed, table, plot)))
    for path in paths:
        if any(is_part_of(path, source) for source in filter(None, sources)):
            raise ValueError(
                f"{path} is the input, or would be read as part of it; write to another name"
            )
        if [other.resolve() for other in paths].count(path.resolve()) > 1:
            raise ValueError(f"{path} is named for two outputs; give each its own name")
        for place in (path.resolve().parent, path):
            if place.exists() and not os.access(place, os.W_OK):
                raise ValueError(f"cannot write {path}: {place} is read-only")
    for path in filter(None, arrays):
        io.check_writable(path)
    for path in filter(None, models):
        from tprod.io.models import KIND, VERSION

        _check_own_format(path, "a model", KIND, VERSION)
    if compressed is not None:
        from tprod.compression import header

        _check_own_format(compressed, "a compressed array", header.KIND, header.VERSION)
    if table is not None:
        _check_name(table, ".csv", (".tprod",))
    if plot is not None:
        from tprod.plots import check_figure_path

        check_figure_path(plot)


def _check_name(path: Path, suffix: str, misleading: Sequence[str]) -> None:
    from tprod.io.arrays import images, video, writing
    from tprod.io.atomic import check_destination

    check_destination(path)
    others = (*images.SUFFIXES, *video.SUFFIXES, *writing.NAMED_SUFFIXES, *_OTHER_SUFFIXES)
    if path.suffix.lower() in (*others, *misleading):
        raise ValueError(
            f"cannot write {path}: it would not be a {path.suffix} file; end the name in {suffix}"
        )


def _check_own_format(path: Path, what: str, kind: bytes, version: int) -> None:
    """A run may replace what an earlier run wrote, and nothing else."""
    from tprod.io import container

    _check_name(path, ".tprod", _TABLE_SUFFIXES)
    if not path.exists() or not path.stat().st_size:
        return
    try:
        with container.reading(path, kind, version):
            pass
    except ValueError:
        raise ValueError(
            f"cannot write {path}: it exists, and does not hold {what}; remove it, or write to "
            "another name"
        ) from None
