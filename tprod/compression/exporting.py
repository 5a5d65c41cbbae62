"""From a compressed file to one that other programs open, and never over the original."""

import math
import os
from pathlib import Path

import numpy as np

from tprod import io
from tprod.arrays import Array, frobenius_norm
from tprod.compression import header
from tprod.compression.decoding import load
from tprod.io.loaded import READ_ONLY, SeveralArraysError


def export(
    path: str | os.PathLike[str],
    output: str | os.PathLike[str],
    index: int | None = None,
    axis: int | str | None = None,
    *,
    overwrite: bool = False,
) -> io.Loaded:
    """Decompress `path` into `output`, in the format that its suffix names, with its headers.

    Args:
        index: With `axis`, one slice, as in `decompress`.
        overwrite: Replace `output` even if it is the original, or holds other arrays too. Any
            other file of that name, such as an earlier result, is replaced in any case.

    Returns:
        What was written.
    """
    path, output = Path(path), Path(output)
    io.check_outputs([output], [path])
    io.check_writable(output)
    loaded = load(path, index, axis)
    if output.is_file() and not overwrite:
        whole = loaded if index is None else None
        if reason := _reason_to_keep(output, path, whole):
            raise ValueError(
                f"cannot write {output}: {reason}; write to another name, or replace it with "
                "--overwrite or overwrite=True"
            )
    io.write(output, loaded)
    return loaded


def _reason_to_keep(output: Path, path: Path, whole: io.Loaded | None) -> str | None:
    """The original is known by its content: it lies at the very distance that the file records."""
    several = "it holds other arrays too, which would be lost"
    try:
        found = io.read(output, on_disk_from=0)
    except ValueError as error:
        return several if isinstance(error.__cause__, SeveralArraysError) else None
    except ImportError as error:
        return f"it may be the original, and checking {error}"
    if any(note.startswith(READ_ONLY) for note in found.notes):
        return several
    described = header.info(path)
    # Nothing is lost of an array that is replaced by an exact copy.
    is_exact = whole is not None and not described.relative_error
    if is_exact or found.array.size != math.prod(described.shape):
        return None
    if found.array.shape == described.shape:
        distance = _relative_distance(found.array[...], whole or load(path))
        is_original = math.isclose(distance, described.relative_error, rel_tol=1e-3)
    else:  # It may have been given a shape, or another order of its axes.
        is_turned = sorted(found.array.shape) == sorted(described.shape)
        is_original = is_turned or found.array.ndim < len(described.shape)
    return (
        "it is the original, and this is only an approximation or a part" if is_original else None
    )


@np.errstate(all="ignore")
def _relative_distance(found: Array, rebuilt: io.Loaded) -> float:
    is_valid = io.observed_entries(rebuilt)
    wide = np.result_type(found.dtype, rebuilt.array.dtype, np.float64)
    original, copy = (np.ma.getdata(x)[is_valid].astype(wide) for x in (found, rebuilt.array))
    copy -= original
    return float(frobenius_norm(copy) / (frobenius_norm(original) or 1))
