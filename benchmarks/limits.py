"""The machine's arithmetic and memory limits, and the least that each job asks of them."""

import functools

import numpy as np

from benchmarks.timing import interleave
from tprod.runtime.threads import for_each, split, thread_count


@functools.cache
def flops_per_second(dtype):
    square = np.ones((2000, 2000), dtype)
    return 2 * 2000**3 / interleave({"": lambda: square @ square}, 3)[""].min()


@functools.cache
def bytes_per_second():
    """Read and written, by a copy on all threads between arrays far larger than the cache."""
    source, target = np.ones((2, 2**25))
    parts = split(len(source), len(source), thread_count())

    def copy():
        for_each(lambda part: np.copyto(target[part], source[part]), parts)

    return 2 * source.nbytes / interleave({"": copy}, 3)[""].min()


def least_seconds(job, A, transform, rank, width):
    """The times that the faces' arithmetic, and moving inputs and outputs once, would take."""
    m, p, n = A.shape
    short, long = sorted((m, p))
    # A complex face costs four times a real one, and stands for two.
    faces = n if transform == "dct" else 4 * ((n - 1) // 2) + 2 - n % 2
    flops, entries = {
        "product": (2 * m * p * short, m * p + p * short + m * short),
        # Golub and Van Loan's counts, without and with a QR first.
        "thin": (
            min(14 * long * short**2 + 8 * short**3, 6 * long * short**2 + 20 * short**3) / 2,
            m * p + (m + p + short) * short,
        ),
        # The Gram matrix, its reduction to a tridiagonal one, and the other side's vectors.
        "truncated": (
            long * short**2 + 4 / 3 * short**3 + 2 * m * p * rank,
            m * p + (m + p) * rank,
        ),
        "randomized": (12 * m * p * width, m * p + (m + p) * rank),
        "randomized-q1": (8 * m * p * width, m * p + (m + p) * rank),
    }["truncated" if job == "multirank" else job]
    return faces * flops / flops_per_second(A.dtype), entries * n * A.itemsize / bytes_per_second()
