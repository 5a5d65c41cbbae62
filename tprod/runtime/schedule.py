"""Running a kernel over all faces: chunks on threads on the host, batched calls elsewhere."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tprod.arrays import (
    Array,
    convert_like,
    export,
    host_view,
    is_complex,
    namespace,
    serves_torch,
    to_numpy,
)
from tprod.arrays.devices import free_bytes
from tprod.runtime.kernels import Differentiable, Kernel, Parts
from tprod.runtime.threads import (
    Library,
    for_each,
    may_use_torchs_threads,
    on_one_thread,
    split,
    thread_count,
)

# Work is counted in multiplications. This much takes about as long as the Python in one call of a
# kernel.
_WORTH_A_CALL = 2**19
# The threads of NumPy's BLAS, of SciPy's and of torch wait about 8 ms for each other's cores.
_WORTH_A_CLASH = 2**28
# Past this, LAPACK's eigh wakes BLAS's threads.
_LONGEST_QUIET_SIDE = 25
# A chunk stays in the outer cache, and is long enough to hide the cost of the calls.
_CHUNK_BYTES = 2**22
# Asking a GPU how much of its memory is free takes longer than a small job does.
_WORKSPACE_COPIES, _ALWAYS_FREE_BYTES = 16, 2**29


# glibc returns freed memory to the system until it has seen a large block freed. Showing it one
# spares every chunk's temporaries their page faults. The block itself is never touched.
np.empty(2**25 - 2**16, np.uint8)


class OnDemand:
    """A stack of NumPy faces that are made only when a chunk of them is asked for."""

    def __init__(self, make: Callable[[slice], Array], shape: tuple[int, ...], dtype: Any) -> None:
        self.make, self.shape, self.dtype = make, shape, np.dtype(dtype)

    def __getitem__(self, chunk: slice) -> Array:
        return self.make(chunk)


def map_faces(
    kernel: Kernel,
    *stacks: Any,
    real: Array | None = None,
    most_at_once: int | None = None,
    bound_by: Library = "numpy",
) -> Parts:
    """`kernel(*stacks)`, for a kernel that treats faces independently and returns stacks.

    `real` marks the faces of complex stacks that have no imaginary part. Unless they are too small
    to be worth a call of their own, the kernel gets those as real arrays, which is four times less
    work. `most_at_once` limits how many faces the host works on at a time, and so its memory.
    `bound_by` says whose BLAS does most of the kernel's work, as in `for_each`.
    """
    first = stacks[0]
    if isinstance(first, np.ndarray | OnDemand):
        return _on_host(kernel, stacks, real, most_at_once, bound_by)
    if isinstance(kernel, Differentiable) and kernel.is_recorded(stacks):
        from tprod.runtime.recording import record

        compute = functools.partial(map_faces, kernel, real=real, bound_by=bound_by)
        is_lone = len(first) == 1 and _work_per_face(first) > _WORTH_A_CALL
        pull_back = kernel.pull_back if is_lone else functools.partial(map_faces, kernel.pull_back)
        return record(compute, pull_back, kernel.results, *stacks)
    views = tuple(host_view(stack) for stack in stacks)
    if any(view is None for view in views):
        return _in_batches(kernel, stacks, real)
    return tuple(
        convert_like(x, first) for x in _on_host(kernel, views, real, most_at_once, bound_by)
    )


@np.errstate(all="ignore")  # Kernels find and replace the faces that break down.
def _on_host(
    kernel: Kernel, stacks: Parts, real: Array | None, most: int | None, bound_by: Library
) -> Parts:
    count, rows, columns = stacks[0].shape
    work = _work_per_face(stacks[0])
    if work < _WORTH_A_CALL:
        real = None  # Complex LAPACK keeps a zero imaginary part zero.
    if count * work < 2 * _WORTH_A_CALL:
        is_quiet = work < 2**16 and min(rows, columns) <= _LONGEST_QUIET_SIDE
        whole = functools.partial(kernel, stacks[0][:], *stacks[1:])
        return whole() if is_quiet else on_one_thread(whole)

    is_one_call = isinstance(kernel, Differentiable) and kernel.is_one_call
    if count == 1 and is_one_call and may_use_torchs_threads():
        tensors = (export(np.require(x, requirements=["C", "W"]), as_torch=True) for x in stacks)
        return tuple(map(to_numpy, kernel(*tensors)))

    threads = thread_count()
    length = min(_CHUNK_BYTES // (rows * columns * stacks[0].dtype.itemsize), -(-count // threads))
    if most is not None:
        length = min(length, most // threads)
    length = max(1, length)

    def run(chunk: slice) -> Parts:
        pieces = [stack[chunk] for stack in stacks]
        if real is not None and real[chunk.start]:
            pieces = [x.real.copy(order="K") if is_complex(x) else x for x in pieces]
        return kernel(*pieces)

    chunks = _chunks(count, real, length, threads)
    # The longest tasks go first, so that the threads finish together.
    order = sorted(chunks, key=lambda c: (real is not None and real[c.start], c.start - c.stop))
    at_once = None if most is None else max(1, most // length)
    results = for_each(run, order, at_once, _threaded(bound_by, count * work))
    by_start = {chunk.start: result for chunk, result in zip(order, results, strict=True)}
    pieces = zip(*(by_start[chunk.start] for chunk in chunks), strict=True)
    return tuple(np.concatenate(piece) for piece in pieces)


def _threaded(library: Library, work: int) -> Library | None:
    """The BLAS that may have threads. A short job uses only those that its caller does."""
    if serves_torch.get():  # Its next operations would clash too.
        return library if work >= 8 * _WORTH_A_CLASH else None
    return library if library == "numpy" or work >= _WORTH_A_CLASH else None


def _work_per_face(stack: Any) -> int:
    _, rows, columns = stack.shape
    return max(rows, 16) * max(columns, 16) * max(min(rows, columns), 8)


def _chunks(count: int, real: Array | None, length: int, threads: int) -> list[slice]:
    """Slices of at most `length` faces, each all real or all complex."""
    changes = [] if real is None else (np.flatnonzero(real[1:] != real[:-1]) + 1).tolist()
    return [
        slice(start + part.start, start + part.stop)
        for start, stop in itertools.pairwise([0, *changes, count])
        for part in split(stop - start, length, math.gcd(threads, 4))
    ]


def _in_batches(kernel: Kernel, stacks: Parts, real: Array | None) -> Parts:
    length = _faces_that_fit(stacks[0])
    if length < len(stacks[0]):
        results = [
            _in_batches(
                kernel, tuple(x[part] for x in stacks), None if real is None else real[part]
            )
            for part in split(len(stacks[0]), length)
        ]
        return tuple(map(namespace(stacks[0]).concat, zip(*results, strict=True)))
    if real is None or not real.any():
        return kernel(*stacks)
    if not (
        stacks[0].is_cpu and stacks[0].requires_grad and _work_per_face(stacks[0]) >= _WORTH_A_CALL
    ):
        # A second call would take as long as the first. Complex routines keep a zero imaginary
        # part zero, but none promises to.
        parts, reals = kernel(*stacks), convert_like(np.flatnonzero(real), stacks[0])
        strays = [part.detach()[reals].imag.any() for part in parts if part.is_complex()]
        if not (strays and namespace(reals).stack(strays).any()):
            return parts
    return _real_faces_apart(kernel, stacks, real)


def _real_faces_apart(kernel: Kernel, stacks: Parts, real: Array) -> Parts:
    xp = namespace(stacks[0])
    order = np.argsort(~real, kind="stable")
    forth, back = (convert_like(index, stacks[0]) for index in (order, np.argsort(order)))
    reals, others = forth[: real.sum()], forth[real.sum() :]
    from_reals = kernel(*(x[reals].real.contiguous() for x in stacks))
    if not len(others):
        return from_reals
    from_others = kernel(*(x[others] for x in stacks))
    return tuple(xp.concat(pair)[back] for pair in zip(from_reals, from_others, strict=True))


def _faces_that_fit(stack: Array) -> int:
    """How many a GPU has the workspace for, which is in double precision."""
    workspace = _WORKSPACE_COPIES * stack[0].numel() * (16 if stack.is_complex() else 8)
    if workspace * len(stack) < _ALWAYS_FREE_BYTES:
        return len(stack)
    return max(1, int(min(free_bytes(stack) / workspace, len(stack))))


def map_groups(task: Callable[[Array], Parts], groups: list[Array], stack: Array) -> list[Parts]:
    """`task(indices)` for groups of the faces of a NumPy `stack`, in chunks."""
    length = min(_CHUNK_BYTES // stack[0].nbytes, -(-len(stack) // (2 * thread_count())))
    chunks = [group[part] for group in groups for part in split(len(group), length)]
    with np.errstate(all="ignore"):
        if (work := len(stack) * _work_per_face(stack)) < 8 * _WORTH_A_CALL:
            return on_one_thread(lambda: [task(group) for group in groups])
        return for_each(task, chunks, bound_by=_threaded("scipy", work))
