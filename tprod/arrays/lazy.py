"""Dask arrays: telling them, cutting them into blocks, and running their graphs."""

import contextlib
import contextvars
import functools
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tprod.arrays import extras
from tprod.arrays.checks import unmasked
from tprod.arrays.dtypes import numpy_dtype
from tprod.arrays.libraries import Array

BLOCK_BYTES = "64 MiB"
WHOLE_BYTES = "384 MiB"
"""Up to this, one task takes the whole array. Both are defaults for keys of Dask's config."""

_shows_progress = contextvars.ContextVar("shows_progress", default=False)


def is_dask(value: object) -> bool:
    arrays = sys.modules.get("dask.array")
    return arrays is not None and isinstance(value, arrays.Array)


def import_dask() -> Any:
    try:
        import dask.array
    except ImportError:
        raise extras.missing("dask", "this") from None
    return dask


def _setting(key: str, default: str) -> int:
    dask = import_dask()
    return dask.utils.parse_bytes(dask.config.get(f"tprod.{key}", default))


def block_bytes() -> int:
    return _setting("block-size", BLOCK_BYTES)


def is_small(*arrays: Array) -> bool:
    size = sum(math.prod(x.shape) * numpy_dtype(x.dtype).itemsize for x in arrays)
    return size <= _setting("whole-size", WHOLE_BYTES)


def wrapped(array: Array, chunks: int | str = "auto") -> Array:
    """`array` as a Dask array, unless it is one."""
    if is_dask(array):
        return array
    # Dask would otherwise name it by hashing every entry.
    return import_dask().array.from_array(np.asanyarray(array), chunks, name=False)


def checked(name: str, array: Array) -> Array:
    """A Dask or NumPy tensor as a Dask array, which raises where it meets a masked entry."""
    array = wrapped(array)
    if array.ndim < 2 or not all(length > 0 for length in array.shape):
        raise ValueError(
            f"{name} has shape {array.shape}; it must be (rows, columns, tubes), and not empty. "
            "compute_chunk_sizes() finds lengths that are not known"
        )
    numpy_dtype(array.dtype)
    if isinstance(import_dask().array.utils.meta_from_array(array), np.ma.MaskedArray):
        plain = np.empty((0,) * array.ndim, array.dtype)
        return array.map_blocks(functools.partial(unmasked, name), meta=plain)
    return array


def lengths_along(array: Array, axis: int, fewest: int = 1) -> tuple[int, ...]:
    """Parts of an axis, each at least `fewest` long, that make blocks of the usual size."""
    length = array.shape[axis]
    slice_bytes = math.prod(array.shape) // length * numpy_dtype(array.dtype).itemsize
    count = max(1, min(-(-length * slice_bytes // block_bytes()), length // fewest))
    return tuple((i + 1) * length // count - i * length // count for i in range(count))


def in_blocks(array: Array, axis: int, fewest: int = 1) -> Array:
    """`array` in chunks that cut only `axis`. Chunks that do so already, and are of use, stay."""
    own, wanted = array.chunks[axis], lengths_along(array, axis, fewest)
    is_usable = array.npartitions == len(own) and min(own) >= max(fewest, min(wanted) // 2)
    if is_usable and max(own) <= 2 * max(wanted):
        return array
    return array.rechunk(tuple(wanted if i == axis else -1 for i in range(array.ndim)))


def map_samples(function: Callable[[Array], Array], samples: Array) -> Array:
    """Lazily, for a function that treats the entries of the first axis independently."""
    samples, first = in_blocks(samples, 0), function(samples[:1].compute())
    shape, kind = np.shape(first)[1:], np.asarray(first).dtype
    blocks = zip(samples.to_delayed().ravel(), samples.chunks[0], strict=True)
    arrays, node = import_dask().array, shared(lambda block: np.asarray(function(block)))
    return arrays.concatenate([arrays.from_delayed(node(x), (n, *shape), kind) for x, n in blocks])


def reduce_in_pairs(merge: Callable[[Any, Any], Any], tasks: Sequence[Any]) -> Any:
    """A fixed tree, so that the result does not depend on which task ends first."""
    if len(tasks) == 1:
        return tasks[0]
    halves = tasks[: len(tasks) // 2], tasks[len(tasks) // 2 :]
    return task(merge, *(reduce_in_pairs(merge, half) for half in halves))


def task(function: Callable[..., Any], *arguments: Any) -> Any:
    return import_dask().delayed(function, traverse=False)(*arguments)


def shared(value: Any) -> Any:
    """`value` as one node of a graph, and not a copy within each task that takes it."""
    return import_dask().delayed(value, traverse=False)


def _client() -> Any:
    """That of the cluster in force, if there is one."""
    client = getattr(import_dask().base.get_scheduler(), "__self__", None)
    return client if hasattr(client, "gather") else None


def deliver(array: Array, take: Callable[[tuple[slice, ...], Array], None]) -> None:
    """Call `take` on this machine with each block and its place, holding few blocks at a time."""
    regions = import_dask().array.core.slices_from_chunks(array.chunks)
    work, client = list(zip(regions, array.to_delayed().ravel(), strict=True)), _client()
    if client is None:
        compute(*(task(take, *one) for one in work))
        return
    at_once = max(1, 2 * sum(client.nthreads().values()))
    for start in range(0, len(work), at_once):
        regions, tasks = zip(*work[start : start + at_once], strict=True)
        for one in zip(regions, compute(*tasks, is_quiet=True), strict=True):
            take(*one)


def compute(*tasks: Any, is_quiet: bool = False) -> tuple[Any, ...]:
    """On whichever scheduler is in force."""
    dask = import_dask()
    if is_quiet or not _shows_progress.get():
        return dask.compute(*tasks)
    if (client := _client()) is None:
        from dask.diagnostics.progress import ProgressBar

        with ProgressBar(minimum=2, dt=1, out=sys.stderr):
            return dask.compute(*tasks)
    import distributed

    futures = client.compute(list(tasks))
    with contextlib.redirect_stdout(sys.stderr):
        distributed.progress(futures, notebook=False)
    return tuple(client.gather(futures))


def computed(value: Any) -> Any:
    """A Dask array in memory, with its mask if it has one. Anything else stays as it is."""
    return compute(value)[0] if is_dask(value) else value


@contextlib.contextmanager
def scheduling(address: str | None, shows_progress: bool) -> Iterator[None]:
    """Run graphs on the cluster whose scheduler has this address, or else on local threads."""
    with contextlib.ExitStack() as stack:
        stack.callback(_shows_progress.reset, _shows_progress.set(shows_progress))
        if address is not None:
            import_dask()
            import distributed

            try:
                stack.enter_context(distributed.Client(address, timeout=10))
            except (OSError, ValueError):
                raise ValueError(
                    f"no scheduler answers at {address}; start one with: dask scheduler"
                ) from None
        yield
