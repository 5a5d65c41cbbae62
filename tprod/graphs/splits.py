"""Which windows train, validate and test."""

from collections.abc import Sequence
from typing import NamedTuple

from tprod.arrays import require_count

_HELD_SHARE = 0.15


class Split(NamedTuple):
    train: range
    validation: range
    test: range
    leftover: range
    """Windows after the test's, which are not scored."""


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
