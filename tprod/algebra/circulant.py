"""The matrices by which the classical t-product is defined."""

import math
from typing import Any

import numpy as np

from tprod.algebra.shapes import tube_lengths
from tprod.arrays import Array, as_array, as_tensor, convert_like, namespace


def unfold(A: Any) -> Array:
    """The frontal slices of A (m, p, n) stacked downwards, as a matrix (n·m, p).

    The slices of several tube axes are taken in row-major order.
    """
    A = as_tensor("A", A)
    return _slices(A).reshape(-1, A.shape[1])


def fold(matrix: Any, tubes: int | tuple[int, ...]) -> Array:
    """The inverse of `unfold`: a matrix (n·m, p) as a tensor (m, p, *tubes) with n slices.

    >>> fold(np.arange(6).reshape(6, 1), 3)[:, 0]
    array([[0, 2, 4],
           [1, 3, 5]])
    """
    matrix = as_array("matrix", matrix)
    lengths = tube_lengths(tubes)
    count = math.prod(lengths)
    if matrix.ndim != 2 or matrix.shape[0] % count:
        raise ValueError(
            f"matrix has shape {tuple(matrix.shape)}; it must be a matrix whose rows divide into "
            f"{count} slices"
        )
    slices = matrix.reshape(count, -1, matrix.shape[1])
    return namespace(matrix).moveaxis(slices, 0, 2).reshape(*slices.shape[1:], *lengths)


def bcirc(A: Any) -> Array:
    """The block-circulant matrix (n·m, n·p) whose first block column is `unfold(A)`.

    With several tube axes the circulants are nested. It takes n times the memory of A, so it is
    for checking and teaching: `matmul` never forms it.

    >>> bcirc([[[1, 2, 3]]])
    array([[1, 3, 2],
           [2, 1, 3],
           [3, 2, 1]])
    """
    A = as_tensor("A", A)
    lengths = tuple(A.shape[2:]) or (1,)
    positions = np.indices(lengths).reshape(len(lengths), -1)
    lags = np.ravel_multi_index(tuple(positions[..., None] - positions[:, None]), lengths, "wrap")
    blocks = _slices(A)[convert_like(lags, A)]
    return blocks.swapaxes(1, 2).reshape(len(lags) * A.shape[0], -1)


def _slices(A: Array) -> Array:
    return namespace(A).moveaxis(A.reshape(*A.shape[:2], -1), 2, 0)
