"""Sparing each chunk's temporaries their page faults."""

import functools

import numpy as np

# The largest block that glibc takes as a hint.
_BLOCK_BYTES = 2**25 - 2**16


@functools.cache
def expect_large_temporaries() -> None:
    """Free one large block, which is never touched, before the first job that is cut into chunks.

    glibc returns freed memory to the system until it has seen a large block freed, as it soon has
    in most programs. Before that, a product of a few megabytes takes over twice as long. To other
    allocators this is nothing.
    """
    np.empty(_BLOCK_BYTES, np.uint8)
