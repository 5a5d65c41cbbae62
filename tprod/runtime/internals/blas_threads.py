"""Limiting the threads of the BLAS libraries in this process, and undoing only that."""

import contextlib
import ctypes
import functools
import os
import sys
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Literal

import scipy.linalg  # noqa: F401  (SciPy's BLAS must be loaded before it can be found)
from threadpoolctl import ThreadpoolController

Library = Literal["numpy", "scipy"]

_is_our_work = ContextVar("is_our_work", default=False)


class Accelerate:
    """Apple's BLAS, which threadpoolctl does not know. Each thread chooses one thread or many."""

    filepath = "/System/Library/Frameworks/Accelerate.framework/Accelerate"
    _MANY, _ONE = 0, 1

    def __init__(self, framework: Any) -> None:
        # Both came with macOS 15.
        self._get, self._set = framework.BLASGetThreading, framework.BLASSetThreading

    def get_num_threads(self) -> int:
        return 1 if self._get() == self._ONE else os.cpu_count() or 1

    def set_num_threads(self, count: int) -> None:
        self._set(self._ONE if count == 1 else self._MANY)


@functools.cache
def libraries() -> list[Any]:
    """A controller for each BLAS, with `get_num_threads` and `set_num_threads`."""
    found = list(ThreadpoolController().select(user_api="blas").lib_controllers)
    if sys.platform == "darwin":
        with contextlib.suppress(OSError, AttributeError):
            found.append(Accelerate(ctypes.CDLL(Accelerate.filepath)))
    return found


@functools.cache
def libraries_of(owner: Library) -> list[Any]:
    """The BLAS that came with this package, or else the ones that all packages share."""
    # Wheels keep it in `<package>.libs` or `<package>/.dylibs`.
    folders = {owner, f"{owner}.libs"}
    return [x for x in libraries() if folders & set(Path(x.filepath).parts[-3:-1])] or libraries()


def set_threads(library: Any, count: int) -> None:
    """threadpoolctl 3.8 ignores every thread but the one that set OpenBLAS's limit first."""
    release = getattr(library, "clear_controlling_thread", lambda force: None)
    release(force=True)
    library.set_num_threads(count)
    release(force=True)


def is_process_wide(library: Any) -> bool:
    """Whether all threads share its limit. MKL, OpenMP and Accelerate keep one for each."""
    return getattr(library, "threading_layer", None) == "pthreads"


@contextlib.contextmanager
def one_for_this_thread() -> Iterator[None]:
    """What `OneThread` leaves for each worker to do: the limits that are not process-wide."""
    before = [(x, x.get_num_threads()) for x in libraries() if not is_process_wide(x)]
    try:
        for library, _ in before:
            set_threads(library, 1)
        yield
    finally:
        for library, count in before:
            set_threads(library, count)


class OneThread:
    """A limit of one thread, which one caller may hold at a time.

    A `threadpool_limits` that another thread entered meanwhile would take our limit for the
    process's own, and put it back for good at its end. So while we hold the limit, threadpoolctl
    shows other threads the one that we will restore, and lets them change that.
    """

    def __init__(self) -> None:
        self._restored = {x.filepath: x.get_num_threads() for x in libraries()}
        self._shared = {x.filepath: type(x) for x in libraries() if is_process_wide(x)}
        self._methods = {
            kind: (kind.get_num_threads, kind.set_num_threads) for kind in self._shared.values()
        }
        self._lock, self._is_held = threading.RLock(), False

    def __enter__(self) -> None:
        _is_our_work.set(True)
        self._is_held = True
        for kind, methods in self._methods.items():
            kind.get_num_threads, kind.set_num_threads = self._stand_ins(*methods)
        for library in libraries():
            set_threads(library, 1)

    def __exit__(self, *error: object) -> None:
        _is_our_work.set(False)
        with self._lock:
            self._is_held = False
            for library in libraries():
                set_threads(library, self._restored[library.filepath])
        for kind, methods in self._methods.items():
            kind.get_num_threads, kind.set_num_threads = methods

    def lift_after_fork(self) -> None:
        """The child has none of the threads that would lift the limit, or release the lock."""
        self._lock = threading.RLock()
        self.__exit__()

    def _stand_ins(self, real_get: Any, real_set: Any) -> tuple[Any, Any]:
        def is_asked_by_others(library: Any) -> bool:
            return self._is_held and not _is_our_work.get() and library.filepath in self._shared

        def get_num_threads(library: Any) -> int:
            with self._lock:
                is_hidden = is_asked_by_others(library)
                return self._restored[library.filepath] if is_hidden else real_get(library)

        def set_num_threads(library: Any, num_threads: int) -> None:
            with self._lock:
                if is_asked_by_others(library):
                    self._restored[library.filepath] = num_threads
                    num_threads = min(num_threads, real_get(library))
                real_set(library, num_threads)

        return get_num_threads, set_num_threads
