"""Independent tasks on the CPU's cores, with one BLAS thread each."""

import contextlib
import contextvars
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar

from tprod.arrays import caller_uses_torch
from tprod.runtime.internals import allocator, blas_threads, openmp
from tprod.runtime.internals.blas_threads import Library as Library
from tprod.runtime.internals.blas_threads import OneThread

Item = TypeVar("Item")
Result = TypeVar("Result")

# A product of fewer multiplications than this does not wake BLAS's threads.
QUIET_WORK = 2**16


class _Cores:
    """The worker threads and the BLAS limit, which one caller holds at a time.

    The limit is process-wide, so the caller that sets it must be the one to restore it. Callers
    that come meanwhile, nested ones included, work in their own thread.
    """

    def __init__(self, is_forked: bool) -> None:
        self.is_forked = is_forked
        self.lock = threading.Lock()
        self.pool = ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="tprod")
        self.limit: OneThread | None = None


def _was_forked() -> bool:
    """This module may be first imported in a child."""
    processes = sys.modules.get("multiprocessing")
    is_child = processes is not None and processes.parent_process() is not None
    return is_child and sys.modules["multiprocessing"].get_start_method(allow_none=True) != "spawn"


_cores = _Cores(_was_forked())


def may_use_torchs_threads() -> bool:
    """OpenMP hangs in the child of a process that has used it."""
    return caller_uses_torch.get() and not _cores.is_forked


def _start_afresh() -> None:
    """A forked child has no workers, and must not inherit a limit that nobody will lift."""
    global _cores
    inherited, _cores = _cores, _Cores(is_forked=True)
    if inherited.limit is not None:
        inherited.limit.lift_after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)


def thread_count() -> int:
    """How many threads may run: the lowest limit set on the process, on BLAS or on torch."""
    return min(limit or 1 for limit in _limits())


def _limits() -> list[int | None]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [cores, *(library.get_num_threads() for library in blas_threads.libraries())]
    if sys.platform == "darwin":  # Accelerate does not report these, as other libraries do.
        asked = (os.environ.get(x, "") for x in ("OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"))
        limits += [int(count) for count in asked if count.isdecimal()]
    if "torch" in sys.modules:
        limits.append(sys.modules["torch"].get_num_threads())
    return limits


def for_each(
    task: Callable[[Item], Result],
    items: Sequence[Item],
    most_at_once: int | None = None,
    bound_by: Library | None = "numpy",
) -> list[Result]:
    """`task(item)` for every item. Where tasks run one at a time, BLAS gets the threads.

    The wheels of NumPy and SciPy each bring a BLAS, and the idle threads of one can slow the other
    tenfold. So only the one that the tasks are `bound_by` is left its threads. Tasks for a
    caller of torch run on torch's threads: see `openmp`.
    """
    if len(items) > 1:
        allocator.expect_large_temporaries()
    cores = _cores
    if not cores.lock.acquire(blocking=False):
        return [task(item) for item in items]
    try:
        threads = 1 if len(items) == 1 and bound_by is None else thread_count()
        workers = min(threads, len(items) or 1, most_at_once or threads)
        cores.limit = OneThread()
        with cores.limit:
            if workers == 1 and bound_by is not None:
                for library in blas_threads.libraries_of(bound_by):
                    blas_threads.set_threads(library, threads)
            if workers == 1:
                return [task(item) for item in items]
            borrows = may_use_torchs_threads() and openmp.is_available()
            return _share_out(task, items, workers, None if borrows else cores.pool)
    except KeyboardInterrupt:  # It may have come while the limit was being set or lifted.
        if cores.limit is not None:
            cores.limit.__exit__()
        raise
    finally:
        cores.limit = None
        cores.lock.release()


def on_one_thread(task: Callable[[], Result]) -> Result:
    """Run a small job without waking BLAS's threads, which would then spin beside ours."""
    return for_each(lambda _: task(), [None], bound_by=None)[0]


def without_blas_threads(work: int, task: Callable[..., Result], *arguments: Any) -> Result:
    """The same, unless its largest product has too few multiplications to wake them."""
    return task(*arguments) if work < QUIET_WORK else on_one_thread(lambda: task(*arguments))


def _share_out(
    task: Callable[[Item], Result],
    items: Sequence[Item],
    workers: int,
    pool: ThreadPoolExecutor | None,
) -> list[Result]:
    results: list[Any] = [None] * len(items)
    waiting = deque(enumerate(items))

    def work() -> None:
        try:
            while True:
                try:
                    position, item = waiting.popleft()
                except IndexError:
                    return
                results[position] = task(item)
        finally:
            waiting.clear()  # After an error or an interrupt, the others stop too.

    def assist() -> None:
        with blas_threads.one_for_this_thread():
            work()

    if pool is None:
        free = iter([contextvars.copy_context() for _ in range(workers)])
        openmp.on_torch_threads(lambda: (seat := next(free, None)) is None or seat.run(assist))
        return results
    helpers = []
    try:
        with contextlib.suppress(RuntimeError):  # No thread starts once the main one has ended.
            for _ in range(workers - 1):
                helpers.append(pool.submit(contextvars.copy_context().run, assist))
        work()
    finally:
        waiting.clear()
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()
    return results


def split(length: int, most: int, multiple: int = 1) -> list[slice]:
    """Nearly equal slices of `range(length)`, at most `most` long, a `multiple` in number."""
    pieces = -(-length // max(1, most))
    pieces = min(length, -(-pieces // multiple) * multiple)
    return [slice(i * length // pieces, (i + 1) * length // pieces) for i in range(pieces)]
