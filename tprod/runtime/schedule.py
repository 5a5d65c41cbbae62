"""Running a kernel over all faces: chunks on threads on the host, batched calls elsewhere."""

import functools
import itertools
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from tprod.arrays import (
    Array,
    caller_uses_torch,
    convert_like,
    is_complex,
    is_plain_cpu,
    namespace,
    run_on_host,
    suits_host,
    to_numpy,
    tracks_gradients,
)
from tprod.arrays.devices import free_bytes
from tprod.arrays.host import to_torch
from tprod.runtime.compiling import entries_in_job
from tprod.runtime.internals.torch_modes import may_be_within_torch_func
from tprod.runtime.kernels import Derivative, Kernel, Stacks, each_stack, flattened
from tprod.runtime.threads import (
    QUIET_WORK,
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


class OnDemand:
    """A stack of NumPy faces that are made only when a chunk of them is asked for."""

    def __init__(self, make: Callable[[slice], Array], shape: tuple[int, ...], dtype: Any) -> None:
        self.make, self.shape, self.dtype = make, shape, np.dtype(dtype)

    def __getitem__(self, chunk: slice) -> Array:
        return self.make(chunk)


def map_faces(
    kernel: Callable[..., Stacks],
    *stacks: Any,
    real: Array | None = None,
    most_at_once: int | None = None,
) -> Stacks:
    """`kernel(*stacks)`, run in the way that suits where the stacks are.

    `real` marks the faces of complex stacks that have no imaginary part. Unless they are too small
    to be worth a call of their own, the kernel gets those as real arrays, which is four times less
    work. `most_at_once` limits how many faces the host works on at a time, and so its memory.
    A plain function is taken as a `Kernel` that declares nothing.
    """
    kernel = kernel if isinstance(kernel, Kernel) else Kernel(kernel)
    if isinstance(stacks[0], np.ndarray | OnDemand):
        return _on_host(kernel, real, most_at_once, *stacks)
    if kernel.derivative is not None and _is_recorded(kernel.derivative, stacks):
        from tprod.runtime.recording import record

        pull_back = functools.partial(kernel.derivative.pull_back, **kernel.settings)
        is_lone = len(stacks[0]) == 1 and _work_per_face(stacks[0]) > _WORTH_A_CALL
        return record(
            functools.partial(map_faces, kernel, real=real),
            pull_back if is_lone else functools.partial(map_faces, pull_back),
            kernel.derivative.results,
            *stacks,
        )
    if all(map(suits_host, stacks)):
        return run_on_host(functools.partial(_on_host, kernel, real, most_at_once), *stacks)
    return _in_batches(kernel, stacks, real)


def _is_recorded(derivative: Derivative, stacks: tuple[Array, ...]) -> bool:
    if derivative.on_any_device:
        return any(map(tracks_gradients, stacks))
    return len(stacks[0]) > 1 and is_recorded_on_host(*stacks)


def is_recorded_on_host(*tensors: Array) -> bool:
    """Whether ordinary autograd is all that keeps these tensors from the host."""
    if isinstance(tensors[0], np.ndarray) or not any(tensor.requires_grad for tensor in tensors):
        return False
    torch = sys.modules["torch"]
    return (
        torch.is_grad_enabled()
        and all(map(is_plain_cpu, tensors))
        and not (may_be_within_torch_func() or torch.is_autocast_enabled("cpu"))
    )


@np.errstate(all="ignore")  # Kernels find and replace the faces that break down.
def _on_host(kernel: Kernel, real: Array | None, most: int | None, *stacks: Any) -> Stacks:
    count, rows, columns = stacks[0].shape
    work = _work_per_face(stacks[0])
    if work < _WORTH_A_CALL:
        real = None  # Complex LAPACK keeps a zero imaginary part zero.
    if count * work < 2 * _WORTH_A_CALL:
        is_quiet = work < QUIET_WORK and min(rows, columns) <= _LONGEST_QUIET_SIDE
        whole = functools.partial(kernel, stacks[0][:], *stacks[1:])
        return whole() if is_quiet else on_one_thread(whole)

    if count == 1 and kernel.is_one_call and may_use_torchs_threads():
        tensors = (to_torch(np.require(x, requirements=["C", "W"])) for x in stacks)
        return each_stack(to_numpy, kernel(*tensors))

    threads = thread_count()
    unit = kernel.together(*stacks[0].shape, stacks[0].dtype) if kernel.together else 1
    in_cache = _CHUNK_BYTES // (rows * columns * stacks[0].dtype.itemsize)
    length = min(max(in_cache, unit), -(-count // threads))
    if most is not None:
        length = min(length, most // threads)
    length = max(1, length)

    def run(chunk: slice) -> Stacks:
        pieces = [stack[chunk] for stack in stacks]
        if real is not None and real[chunk.start]:
            pieces = [x.real.copy(order="K") if is_complex(x) else x for x in pieces]
        return kernel(*pieces)

    chunks = _chunks(count, real, length, threads, unit if length >= unit else 1)
    # The longest tasks go first, so that the threads finish together.
    order = sorted(chunks, key=lambda c: (real is not None and real[c.start], c.start - c.stop))
    at_once = None if most is None else max(1, most // length)
    results = _for_chunks(stacks[0], run, order, at_once, _threaded(kernel.bound_by, count * work))
    by_start = {chunk.start: result for chunk, result in zip(order, results, strict=True)}
    return each_stack(_concatenated, *(by_start[chunk.start] for chunk in chunks))


def _for_chunks(stack: Any, *arguments: Any) -> list[Stacks]:
    """`for_each` over chunks of this stack."""
    token = entries_in_job.set(math.prod(stack.shape))
    try:
        return for_each(*arguments)
    finally:
        entries_in_job.reset(token)


def _concatenated(*stacks: Array) -> Array:
    return namespace(stacks[0]).concat(stacks)


def _threaded(library: Library, work: int) -> Library | None:
    """The BLAS that may have threads. A short job uses only those that its caller does."""
    if caller_uses_torch.get():  # Its next operations would clash too.
        return library if work >= 8 * _WORTH_A_CLASH else None
    return library if library == "numpy" or work >= _WORTH_A_CLASH else None


def _work_per_face(stack: Any) -> int:
    _, rows, columns = stack.shape
    return max(rows, 16) * max(columns, 16) * max(min(rows, columns), 8)


def _chunks(count: int, real: Array | None, length: int, threads: int, unit: int) -> list[slice]:
    """Slices of at most `length` faces, each all real or all complex, in whole `unit`s."""
    changes = [] if real is None else (np.flatnonzero(real[1:] != real[:-1]) + 1).tolist()
    return [
        slice(start + unit * part.start, min(stop, start + unit * part.stop))
        for start, stop in itertools.pairwise([0, *changes, count])
        for part in split(-((start - stop) // unit), length // unit, math.gcd(threads, 4))
    ]


def _in_batches(kernel: Kernel, stacks: tuple[Array, ...], real: Array | None) -> Stacks:
    length = _faces_that_fit(stacks[0])
    if length < len(stacks[0]):
        results = [
            _in_batches(
                kernel, tuple(x[part] for x in stacks), None if real is None else real[part]
            )
            for part in split(len(stacks[0]), length)
        ]
        return each_stack(_concatenated, *results)
    if real is None or not real.any():
        return kernel(*stacks)
    if not (
        stacks[0].is_cpu and stacks[0].requires_grad and _work_per_face(stacks[0]) >= _WORTH_A_CALL
    ):
        # A second call would take as long as the first. Complex routines keep a zero imaginary
        # part zero, but none promises to.
        results, reals = kernel(*stacks), convert_like(np.flatnonzero(real), stacks[0])
        strays = [x.detach()[reals].imag.any() for x in flattened(results) if x.is_complex()]
        if not (strays and namespace(reals).stack(strays).any()):
            return results
    return _real_faces_apart(kernel, stacks, real)


def _real_faces_apart(kernel: Kernel, stacks: tuple[Array, ...], real: Array) -> Stacks:
    order = np.argsort(~real, kind="stable")
    forth, back = (convert_like(index, stacks[0]) for index in (order, np.argsort(order)))
    reals, others = forth[: real.sum()], forth[real.sum() :]
    from_reals = kernel(*(x[reals].real.contiguous() for x in stacks))
    if not len(others):
        return from_reals
    from_others = kernel(*(x[others] for x in stacks))
    return each_stack(lambda *pair: _concatenated(*pair)[back], from_reals, from_others)


def _faces_that_fit(stack: Array) -> int:
    """How many a GPU has the workspace for, which is in double precision."""
    workspace = _WORKSPACE_COPIES * stack[0].numel() * (16 if stack.is_complex() else 8)
    if workspace * len(stack) < _ALWAYS_FREE_BYTES:
        return len(stack)
    return max(1, int(min(free_bytes(stack) / workspace, len(stack))))


def map_groups(task: Callable[[Array], Stacks], groups: list[Array], stack: Array) -> list[Stacks]:
    """`task(indices)` for groups of the faces of a NumPy `stack`, in chunks."""
    length = min(_CHUNK_BYTES // stack[0].nbytes, -(-len(stack) // (2 * thread_count())))
    chunks = [group[part] for group in groups for part in split(len(group), length)]
    with np.errstate(all="ignore"):
        if (work := len(stack) * _work_per_face(stack)) < 8 * _WORTH_A_CALL:
            return on_one_thread(lambda: [task(group) for group in groups])
        return _for_chunks(stack, task, chunks, None, _threaded("scipy", work))
