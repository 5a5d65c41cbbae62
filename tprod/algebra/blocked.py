"""The ⋆M product of Dask arrays."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tprod.algebra.mtensor import MTensor
from tprod.algebra.shapes import require_chained, require_same_tubes
from tprod.arrays import Array, is_torch, lazy, working_dtype
from tprod.transforms import TransformLike, domain_for
from tprod.transforms.product import multiply_tensors


def blocked_product(A: Any, B: Any, transform: TransformLike | None) -> Array:
    """Lazily: each block of the result is a sum of products of blocks with whole tubes."""
    if any(is_torch(x) or isinstance(x, MTensor) for x in (A, B)):
        raise ValueError("one operand is a Dask array; give the other as a Dask or NumPy array")
    A, B = lazy.checked("A", A), lazy.checked("B", B)
    require_same_tubes(A.shape, B.shape)
    require_chained(A.shape, B.shape)
    tubes = A.shape[2:]
    transform = "fft" if transform is None else transform
    domain = domain_for(transform, tubes, working_dtype(A, B), may_project=True)
    rows, inner, columns = A.shape[0], A.shape[1], B.shape[1]
    result_bytes = rows * columns * math.prod(tubes) * domain.dtype.itemsize
    if not lazy.is_small(A, B) or result_bytes > 4 * lazy.block_bytes():
        most = lazy.block_bytes() // (math.prod(tubes) * domain.dtype.itemsize)
        rows, inner, columns = _block_sides([rows, inner, columns], most)
    whole = (-1,) * len(tubes)
    A, B = A.rechunk((rows, inner, *whole)), B.rechunk((inner, columns, *whole))
    axes, arrays = tuple(range(3, 3 + len(tubes))), lazy.import_dask().array
    products = arrays.blockwise(
        _product_of(domain),
        (0, 1, 2, *axes),
        *(A, (0, 1, *axes), B, (1, 2, *axes)),
        adjust_chunks={1: 1},
        meta=np.empty((0,) * (1 + A.ndim), domain.dtype),
    )
    return products[:, 0] if products.shape[1] == 1 else products.sum(axis=1, split_every=2)


def _product_of(domain: Any) -> Callable[[Array, Array], Array]:
    return lambda left, right: multiply_tensors(domain, left, right)[:, None]


def _block_sides(sides: list[int], most: int) -> list[int]:
    """Halve the longest until each of the three blocks has at most so many tubes."""
    while math.prod(sorted(sides)[1:]) > max(1, most):
        sides[sides.index(max(sides))] = -(-max(sides) // 2)
    return sides
