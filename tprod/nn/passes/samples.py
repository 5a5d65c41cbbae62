"""Running a deep kernel over a batch of torch slices (tubes, samples, rows).

Samples are independent. On the host, each thread takes some of them through every layer in NumPy,
whose calls cost less than torch's and whose products are quicker on small faces. Elsewhere the
kernel gets the whole batch.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tprod.arrays import Array, suits_host
from tprod.arrays.host import for_torch, to_torch
from tprod.runtime.threads import Library, for_each, split, thread_count

# With wider faces, each thread's copy of the weights' gradient costs more than is gained.
_MOST_ROWS = 256
# Below this many entries, the threads spend their time waiting for the interpreter.
_FEWEST_ENTRIES = 2**15
_FEWEST_SAMPLES = 12
_CACHED_ENTRIES = 2**17


def in_torchs_place(
    task: Callable[[Any], Any], jobs: Sequence[Any], bound_by: Library | None = None
) -> list[Any]:
    """NumPy's work on torch's threads. As in torch, an overflow just shows in the result."""
    with np.errstate(all="ignore"):
        return for_torch(for_each, task, jobs, bound_by=bound_by)


class SampleSchedule:
    def __init__(self, batch: Array, weights: Array, is_trained: bool) -> None:
        tubes, samples, rows = batch.shape
        self.on_host = (
            tubes > 1
            and rows <= _MOST_ROWS
            and batch.dtype == weights.dtype
            and batch.itemsize >= 4
            and batch.numel() > 0
            and suits_host(batch)
            and suits_host(weights)
        )
        self._parts = [slice(None)]
        shares = min(batch.numel() // _FEWEST_ENTRIES, samples // _FEWEST_SAMPLES)
        if self.on_host and shares > 1:
            shares = min(shares, thread_count())
            longest = samples if is_trained else _CACHED_ENTRIES // (tubes * rows)
            self._parts = split(samples, max(longest, _FEWEST_SAMPLES), shares)

    def view(self, tensor: Array | None) -> Array:
        return tensor.numpy(force=True) if self.on_host and tensor is not None else tensor

    def factor(self, faces: Array) -> Array:
        """A right factor of many products. OpenBLAS's small kernels want it in row-major order."""
        return self.view(faces.contiguous()) if self.on_host else faces

    def export(self, array: Array) -> Array:
        return to_torch(array)

    def split(self, batches: Sequence[Array]) -> list[list[Array]]:
        views = [self.view(batch) for batch in batches]
        return [[view[:, part] for view in views] for part in self._parts]

    def map(self, task: Callable[[Any], Any], jobs: Sequence[Any]) -> list[Any]:
        if not self.on_host:
            return [task(job) for job in jobs]
        return in_torchs_place(task, jobs)

    def join(self, parts: Sequence[Sequence[Array]]) -> list[Array]:
        if len(parts) == 1:
            return [self.export(batch) for batch in parts[0]]
        return [self.export(np.concatenate(pieces, axis=1)) for pieces in zip(*parts, strict=True)]

    def sum(self, parts: Sequence[Array]) -> Array:
        return functools.reduce(operator.iadd, map(self.export, parts))
