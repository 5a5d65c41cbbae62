"""Borrowing torch's own threads.

After each torch operation its OpenMP threads spin for some milliseconds. In a training loop they
never rest, and other threads would have to share the cores with them.
"""

import ctypes
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

_Region = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


@functools.cache
def _entry() -> Any:
    """What compilers call for `omp parallel`, in the runtime that torch is linked to."""
    try:
        entry = ctypes.CDLL(sys.modules["torch"]._C.__file__).GOMP_parallel
    except (AttributeError, OSError):
        return None
    entry.argtypes = _Region, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint
    entry.restype = None
    return entry


def is_available() -> bool:
    return _entry() is not None


def on_torch_threads(work: Callable[[], object]) -> None:
    """Call `work` once on each of them. A smaller team would make the runtime end the others."""
    errors: list[BaseException] = []

    def guarded() -> Iterator[None]:
        try:
            yield
            work()
        except BaseException as error:  # Nothing can be raised through the runtime.
            errors.append(error)

    # A function would lose an interrupt that came before its `try`. These are already within it.
    team = [guarded() for _ in range(sys.modules["torch"].get_num_threads())]
    for member in team:
        next(member)
    _entry()(_Region(functools.partial(next, map(next, team))), None, len(team), 0)
    if errors:
        raise errors[0]
