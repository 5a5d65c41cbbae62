"""Running many entrywise steps over large arrays: in cache on the host, at once elsewhere."""

from collections.abc import Callable, Sequence

import numpy as np

from tprod.arrays import Array
from tprod.runtime.threads import for_each, split

_BLOCK_BYTES = 2**17


def sum_over_blocks(kernel: Callable[..., Sequence[Array]], *arrays: Array) -> list[float]:
    """The totals of the numbers that `kernel` gives for blocks of rows, which it may overwrite."""
    if not isinstance(arrays[0], np.ndarray):
        return [float(total) for total in kernel(*arrays)]
    flat = [array.reshape(-1) for array in arrays]
    blocks = split(len(flat[0]), _BLOCK_BYTES // flat[0].itemsize)
    return np.sum(
        for_each(lambda part: kernel(*(x[part] for x in flat)), blocks, bound_by=None), axis=0
    ).tolist()
