"""The ⋆M product, the transpose and the identity, and the two products that ⋆M is made of."""

import math
from typing import Any

import numpy as np

from tprod.algebra.blocked import blocked_product
from tprod.algebra.diagonal import diagonal_tensor
from tprod.algebra.entry import DaskRoute, entry
from tprod.algebra.operands import operand, operands
from tprod.algebra.shapes import require_chained, tube_lengths
from tprod.arrays import (
    Array,
    as_array,
    as_tensor,
    beside,
    cast,
    namespace,
    require_count,
    working_dtype,
)
from tprod.arrays.devices import placed, requested_dtype
from tprod.transforms import TransformLike, domain_for
from tprod.transforms.product import multiply_tensors


@entry("A", "B", dask=DaskRoute(blocked_product))
def matmul(A: Any, B: Any, transform: TransformLike | None = None) -> Any:
    """The ⋆M product of A (m, p, *tubes) and B (p, q, *tubes), of shape (m, q, *tubes).

    The default transform, "fft", gives the classical t-product `fold(bcirc(A) @ unfold(B))`, in
    which tubes multiply by circular convolution:

    >>> matmul([[[1, 2, 3]]], [[[0, 1, 0]]]).round(12)
    array([[[3., 1., 2.]]])

    Reference: Kernfeld, Kilmer and Aeron, "Tensor–tensor products with invertible linear
    transforms", 2015.
    """
    left, right = operands(A, B, transform)
    if left.is_transformed:
        return left.value @ right.value
    require_chained(left.shape, right.shape)
    return multiply_tensors(left.domain, left.value, right.value)


def facewise_product(A: Any, B: Any) -> Array:
    """Each frontal slice of A (m, p, *tubes) times the same slice of B (p, q, *tubes)."""
    return matmul(A, B, "identity")


def mode3_product(A: Any, M: Any, axis: int = 2) -> Array:
    """A ×₃ M: the matrix M (k, n) applied to every tube of A (m, p, n), giving (m, p, k).

    `axis` picks another tube axis of a tensor that has several.
    """
    A = as_tensor("A", A)
    M = beside("M", as_array("M", M), A)
    A = A[..., None] if A.ndim == 2 else A
    if not -A.ndim <= axis < A.ndim:
        raise ValueError(f"axis is {axis}, but A has {A.ndim} axes")
    if M.ndim != 2 or M.shape[1] != A.shape[axis]:
        raise ValueError(
            f"M has shape {tuple(M.shape)}; it must be a matrix with {A.shape[axis]} columns, "
            f"one for each entry on axis {axis} of A"
        )
    # Like any transform, M does not widen the tensor's precision.
    dtype = working_dtype(A)
    dtype = np.promote_types(dtype, np.complex64) if working_dtype(M).kind == "c" else dtype
    A, M, (before, after) = cast(A, dtype), cast(M, dtype), (A.shape[:axis], A.shape[axis:][1:])
    if after:
        product = M @ A.reshape(math.prod(before), M.shape[1], -1)
    else:
        product = A.reshape(-1, M.shape[1]) @ M.T
    return product.reshape(*before, M.shape[0], *after)


@entry("A")
def transpose(A: Any, transform: TransformLike | None = None) -> Any:
    """The tensor (p, m, *tubes) whose faces are the conjugate transposes of A's.

    Under "fft" this also reverses the order of all frontal slices but the first:

    >>> transpose([[[1, 2, 3]]])
    array([[[1., 3., 2.]]])
    """
    given = operand(A, transform)
    return given.value.H if given.is_transformed else given.domain.transposed(given.value)


def eye(
    size: int,
    tubes: int | tuple[int, ...],
    transform: TransformLike = "fft",
    *,
    dtype: Any = None,
    device: Any = None,
) -> Array:
    """The identity of ⋆M, of shape (size, size, *tubes): every transformed face is I.

    It is a NumPy array in float64, unless `dtype` says otherwise. A torch `dtype` or a `device`
    gives a torch tensor.

    >>> eye(1, 3)
    array([[[1., 0., 0.]]])
    """
    size = require_count("size", size)
    lengths = tube_lengths(tubes)
    domain = domain_for(transform, lengths, requested_dtype(dtype), may_project=True)
    ones = placed(np.ones((domain.count, 1, 1), domain.face_dtype), dtype, device)
    unit = domain.to_tensor(ones)[0]
    return diagonal_tensor(namespace(unit).broadcast_to(unit, (size, *lengths)), size, size)
