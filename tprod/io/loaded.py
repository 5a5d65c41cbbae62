"""What every reader returns, and the rules that all of them follow."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tprod.arrays import Array
from tprod.arrays.missing import NoData
from tprod.io.scaling import Scaling

MOST_ENTRIES = 2**32
"""Larger arrays are refused from their headers, before any memory is set aside for them."""

READ_ONLY = "read only"
"""How the note starts that a file holds further arrays."""

Shape = tuple[int, ...]


class SeveralArraysError(ValueError):
    """Nothing says which of a file's arrays is meant."""


@dataclass
class Loaded:
    """An array as its file holds it: same axis order, and same dtype unless the file scales it."""

    array: Array
    """A masked array where the file declares some of its entries missing."""
    axes: tuple[str, ...] = ()
    """What each axis means, where the format says so."""
    notes: list[str] = field(default_factory=list)
    """What a user should know about the reading, such as files that were left out."""
    metadata: dict[str, Any] = field(default_factory=dict)
    """Headers and names that `write` restores, as JSON values."""
    no_data: NoData = field(default_factory=NoData)
    """The stored values that stand for no measurement."""
    scaling: Scaling | None = None
    """How the file stores `array` as integers, if it does."""

    def __post_init__(self) -> None:
        self.axes = self.axes or tuple(f"axis {i}" for i in range(self.array.ndim))

    def plane(self) -> tuple[int, ...]:
        """The two axes that make a picture or a map."""
        if "height" in self.axes and "width" in self.axes:
            return self.axes.index("height"), self.axes.index("width")
        count = len(self.axes)
        if count > 2 and self.axes[0].lower() == "time":  # As in (time, level, lat, lon).
            return count - 2, count - 1
        return (0, 1)[:count]

    def tensor_order(self, axes: Sequence[int] | None = None) -> tuple[int, ...]:
        """The axes that become rows, columns and tubes: `axes`, once checked, or the usual ones.

        Each of a set of images becomes a lateral slice, as in tensor PCA. The frames of a video,
        the pages of a stack and the times of a field become frontal slices. Anything else keeps
        its order.
        """
        every = range(self.array.ndim)
        if axes is not None:
            if sorted(axes) != list(every):
                raise ValueError(
                    f"--axes or axes= is {tuple(axes)}; name each of the input's axes, "
                    f"0 to {len(every) - 1}, once"
                )
            return tuple(axes)
        first = (1, 0, 2) if self.axes[:3] == ("image", "height", "width") else self.plane()
        return (*first, *(axis for axis in every if axis not in first))


def check_size(shape: Sequence[int]) -> None:
    if math.prod(int(length) for length in shape) > MOST_ENTRIES:
        raise ValueError(
            f"its shape {tuple(shape)} is past the limit of {MOST_ENTRIES:,} entries; split it up"
        )


def check_bytes(size: int, most: int) -> None:
    if size > most:
        raise ValueError(f"its size is past the limit of {most:,} bytes")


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
            raise SeveralArraysError(
                f"it holds several arrays: {listing}; choose one with --key or key="
            )
        key = next(iter(tensors or shapes))
        notes = [f"{READ_ONLY} {key}, out of {listing}"] if len(shapes) > 1 else []
    return key, notes


def notes_on_others(key: str, others: Sequence[str]) -> list[str]:
    """For what a file holds beside its one array of numbers, such as text."""
    return [f"{READ_ONLY} {key}, and not {abridge(others, 20)}"] if others else []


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
