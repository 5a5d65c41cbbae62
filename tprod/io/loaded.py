"""What every reader returns, and the rules that all of them follow."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tprod.arrays import Array

MOST_ENTRIES = 2**32
"""Larger arrays are refused from their headers, before any memory is set aside for them."""

Shape = tuple[int, ...]


@dataclass
class Loaded:
    """An array as its file holds it: same axis order, same dtype."""

    array: Array
    axes: tuple[str, ...] = ()
    """What each axis means, where the format says so."""
    notes: list[str] = field(default_factory=list)
    """What a user should know about the reading, such as files that were left out."""
    metadata: dict[str, Any] = field(default_factory=dict)
    """Headers and names that `write` restores, as JSON values."""

    def __post_init__(self) -> None:
        self.axes = self.axes or tuple(f"axis {i}" for i in range(self.array.ndim))

    def tensor_order(self) -> tuple[int, ...]:
        """The axes that become rows, columns and tubes.

        Each of a set of images becomes a lateral slice, as in tensor PCA. The frames of a video or
        the pages of a stack become frontal slices. Anything else keeps its order.
        """
        rest = tuple(range(3, self.array.ndim))
        if self.axes[:3] == ("image", "height", "width"):
            return (1, 0, 2, *rest)
        if "height" in self.axes and "width" in self.axes:
            plane = (self.axes.index("height"), self.axes.index("width"))
            return (*plane, *(i for i in range(self.array.ndim) if i not in plane))
        return tuple(range(self.array.ndim))


def check_size(shape: Sequence[int]) -> None:
    if math.prod(int(length) for length in shape) > MOST_ENTRIES:
        raise ValueError(
            f"its shape {tuple(shape)} is past the limit of {MOST_ENTRIES:,} entries; split it up"
        )


def check_bytes(size: int, most: int) -> None:
    if size > most:
        raise ValueError(f"its size is past the limit of {most:,} bytes")


def no_data_notes(array: Array, code: str | None) -> list[str]:
    """A header may name a number, such as −9999, that stands for no value."""
    try:
        count = np.count_nonzero(array == float(code or "nan"))
    except (TypeError, ValueError):
        return []
    note = f"{count:,} entries are {code}, the header's code for no data, and count as values"
    return [note] * bool(count)


def is_numeric(dtype: np.dtype) -> bool:
    return dtype.kind in "biufc"


def choose(
    shapes: Mapping[str, Shape], key: str | None, rivals: Sequence[str] = ()
) -> tuple[str, list[str]]:
    """The array to read, and a note on the others. A lone tensor among vectors is taken.

    `rivals` count as tensors whatever their shape.
    """
    if not shapes:
        raise ValueError("it holds no array of numbers")
    names = [
        f"{name} ({'×'.join(map(str, shape))})" if shape else name for name, shape in shapes.items()
    ]
    listing = abridge(names, 20)
    if key is not None:
        key = key if key in shapes else key.strip("/")
        if key not in shapes:
            raise ValueError(f"it has no array {key!r}, only {listing}")
        notes = []
    else:
        tensors = [name for name, shape in shapes.items() if sum(n > 1 for n in shape) > 1]
        tensors += [name for name in rivals if name not in tensors]
        if len(tensors or shapes) > 1:
            raise ValueError(f"it holds several arrays: {listing}; choose one with --key or key=")
        key = next(iter(tensors or shapes))
        notes = [f"read only {key}, out of {listing}"] if len(shapes) > 1 else []
    return key, notes


def abridge(names: Sequence[str], most: int = 3) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


@contextmanager
def naming_the_file(path: Path) -> Iterator[None]:
    if not path.exists():
        raise ValueError(f"cannot read {path}: there is no such file or folder")
    try:
        yield
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # Each library has exceptions of its own for a damaged file.
        cause = getattr(error, "strerror", None) or str(error) or "it is damaged"
        first_line = cause.strip().partition("\n")[0].rstrip(":")
        raise ValueError(f"cannot read {path}: {first_line}") from error
