"""The t-SVDs' memory, on two cores and on a laptop's twelve."""

import tracemalloc

import numpy as np
import pytest

import tprod
from tests.factories import pretending_cores, random


@pytest.mark.parametrize(
    "shape",
    [
        (512, 512, 3),
        (500, 500, 4),
        (900, 900),
        (200, 200, 16),
        (100, 100, 120),
        (3000, 40, 12),
        (8000, 40, 3),
        (30, 30, 2000),
    ],
)
@pytest.mark.parametrize("decompose", [tprod.svd, tprod.randomized_svd])
@pytest.mark.parametrize("transform", ["fft", "dct"])
@pytest.mark.parametrize("cores", [2, 12])
@pytest.mark.parametrize("is_rank_one", [False, True])
def test_extra_memory_is_at_most_one_and_a_half_times_the_input(
    shape, decompose, transform, is_rank_one, cores
):
    A = (
        np.repeat(random((shape[0], 1, *shape[2:])), shape[1], axis=1)
        if is_rank_one
        else random(shape)
    )
    A = A.astype(np.float32 if shape[-1] >= 1000 else np.float64)
    # Imports, constants and compiling are not the job's memory.
    decompose(A[:2, :2], 1, transform)
    decompose(random((40, 40, 90), A.dtype), 2, transform)
    with pretending_cores(cores):
        tracemalloc.start()
        outputs = tuple(decompose(A, min(shape[:2]) // 10, transform))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak - sum(output.nbytes for output in outputs) <= 1.5 * A.nbytes
