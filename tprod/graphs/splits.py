"""Which windows train, validate and test."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tprod.arrays import Array, require_count

_HELD_SHARE = 0.15


class Split(NamedTuple):
    train: range
    validation: range
    test: range
    leftover: range
    """Windows after the test's, which are not scored."""

    @property
    def for_fit(self) -> tuple[int, int]:
        return len(self.train), len(self.validation)

    @property
    def notes(self) -> list[str]:
        count = len(self.leftover)
        return [f"{count} windows after the split are left over, and not scored"] * bool(count)


class Parts(NamedTuple):
    """For each window up to the last that a fit may see, whether it trains or chooses the epoch."""

    is_trained: Array
    is_held: Array

    @property
    def seen(self) -> range:
        """The windows up to the last that trains."""
        return range(np.flatnonzero(self.is_trained)[-1] + 1)


def parts_for_fit(windows: int, used: Array, sizes: Sequence[int] | None) -> Parts:
    """The first `sizes` windows train and validate. By default, every tenth validates.

    `used` has the window of each item that there is to learn.
    """
    if sizes is None:
        filled = np.flatnonzero(np.bincount(used))
        if len(filled) < 2:
            raise ValueError("too few windows have anything to learn from; choose a shorter window")
        is_held = np.isin(
            np.arange(windows), filled[-1::-10] if len(filled) < 20 else filled[5::10]
        )
        return Parts(~is_held, is_held)
    if len(sizes) != 2:
        raise ValueError(f"split is {sizes}; give the numbers of training and validation windows")
    train, validation = (require_count("each part of split", size) for size in sizes)
    if train + validation > windows:
        raise ValueError(f"split takes {train + validation} windows, but there are {windows}")
    is_trained = np.arange(train + validation) < train
    for name, mask in {"train": is_trained, "validation": ~is_trained}.items():
        if not np.isin(used, np.flatnonzero(mask)).any():
            raise ValueError(f"the {name} windows have nothing to predict; choose another split")
    return Parts(is_trained, ~is_trained)


def last_windows(windows: int, wanted: range | None) -> range:
    """`wanted`, or by default the last 15%."""
    if wanted is None:
        return range(windows - max(1, round(_HELD_SHARE * windows)), windows)
    if not (
        isinstance(wanted, range)
        and wanted.step == 1
        and 0 <= wanted.start < wanted.stop <= windows
    ):
        raise ValueError(f"windows is {wanted}; give a range within range({windows})")
    return wanted


def split_windows(windows: int, sizes: Sequence[int] | None = None) -> Split:
    """Consecutive parts of these `sizes` from the first window; by default 70%, 15% and 15%."""
    if sizes is None:
        if windows < 4:
            raise ValueError(f"there are {windows} windows, and 4 are needed; choose a shorter one")
        held = max(1, round(_HELD_SHARE * windows))
        sizes = windows - 2 * held, held, held
    if len(sizes) != 3:
        raise ValueError(f"split is {sizes}; give three numbers of windows, as in 95,20,20")
    train, validation, test = (require_count("each part of split", size) for size in sizes)
    end = train + validation + test
    if end > windows:
        raise ValueError(
            f"split takes {end} windows, but there are {windows}; choose fewer, or a shorter window"
        )
    return Split(
        range(train), range(train, end - test), range(end - test, end), range(end, windows)
    )
