"""When a job is large enough for compiled routines, which take up to a second to load."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

FEWEST_ENTRIES = 2**16
"""A smaller stack is done in a millisecond or two, however often it is asked for."""

FEWEST_ENTRIES_ONCE = 2**24
"""For a command, whose one call must repay the loading."""

entries_in_job = ContextVar("entries_in_job", default=0)
"""While a kernel has one chunk of a stack, the size of the whole."""

_fewest_entries = ContextVar("fewest_entries", default=float(FEWEST_ENTRIES))


@contextlib.contextmanager
def only_from(entries: float) -> Iterator[None]:
    """Use compiled routines only on stacks of this many entries."""
    token = _fewest_entries.set(entries)
    try:
        yield
    finally:
        _fewest_entries.reset(token)


def is_worthwhile(entries: int) -> bool:
    """For a stack of this size, or for the one that it is a chunk of."""
    return max(entries, entries_in_job.get()) >= _fewest_entries.get()
