"""The ⋆M product, the transpose and the identity, and the two products that ⋆M is made of."""

from typing import Any

import numpy as np

from tprod.algebra.blocked import blocked_product
from tprod.algebra.mtensor import MTensor
from tprod.algebra.operands import operand, operands
from tprod.algebra.shapes import require_chained, tube_lengths
from tprod.arrays import (
    Array,
    as_array,
    as_tensor,
    cast,
    convert_like,
    fresh_copy,
    is_torch,
    namespace,
    numpy_dtype,
    require_count,
    same_library,
    working_dtype,
)
from tprod.arrays.lazy import is_dask
from tprod.transforms import TransformLike, domain_for
from tprod.transforms.product import multiply_tensors


def matmul(A: Any, B: Any, transform: TransformLike | None = None) -> Any:
    """The ⋆M product of A (m, p, *tubes) and B (p, q, *tubes), of shape (m, q, *tubes).

    The default transform, "fft", gives the classical t-product `fold(bcirc(A) @ unfold(B))`, in
    which tubes multiply by circular convolution:

    >>> matmul([[[1, 2, 3]]], [[[0, 1, 0]]]).round(12)
    array([[[3., 1., 2.]]])

    Reference: Kernfeld, Kilmer and Aeron, "Tensor–tensor products with invertible linear
    transforms", 2015.
    """
    if is_dask(A) or is_dask(B):
        return blocked_product(A, B, "fft" if transform is None else transform)
    left, right = operands(A, B, transform)
    if left.is_transformed:
        return left.value @ right.value
    require_chained(left.value.shape, right.value.shape)
    return multiply_tensors(left.domain, left.value, right.value)


def facewise_product(A: Any, B: Any) -> Array:
    """Each frontal slice of A (m, p, *tubes) times the same slice of B (p, q, *tubes)."""
    return matmul(A, B, "identity")


def mode3_product(A: Any, M: Any, axis: int = 2) -> Array:
    """A ×₃ M: the matrix M (k, n) applied to every tube of A (m, p, n), giving (m, p, k).

    `axis` picks another tube axis of a tensor that has several.
    """
    A, M = as_tensor("A", A), as_array("M", M)
    if isinstance(M, np.ndarray) and is_torch(A):
        M = convert_like(np.array(M, working_dtype(M)), A)
    same_library(A, M)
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
    tubes = cast(A, dtype).swapaxes(axis, -1)
    product = tubes.reshape(-1, M.shape[1]) @ cast(M, dtype).T
    return product.reshape(*tubes.shape[:-1], len(M)).swapaxes(axis, -1)


def transpose(A: Any, transform: TransformLike | None = None) -> Any:
    """The tensor (p, m, *tubes) whose faces are the conjugate transposes of A's.

    Under "fft" this also reverses the order of all frontal slices but the first:

    >>> transpose([[[1, 2, 3]]])
    array([[[1., 3., 2.]]])
    """
    given = operand(A, transform)
    if given.is_transformed:
        return given.value.H
    domain, (rows, columns) = given.domain, given.shape[:2]
    tensor = cast(given.value, domain.dtype).reshape(rows, columns, *(domain.tubes or (1,)))
    xp = namespace(tensor)
    # Conjugating along one axis conjugates the others' entries too, which the next must undo.
    for axis, one in enumerate(domain.transforms, start=2):
        tensor = tensor if axis == 2 else xp.conj(tensor)
        tensor = one.conjugate(tensor.swapaxes(axis, -1)).swapaxes(axis, -1)
    tensor = tensor.real if domain.dtype.kind == "f" else tensor
    return given.export(fresh_copy(tensor.swapaxes(0, 1)).reshape(columns, rows, *domain.tubes))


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
    if type(dtype).__module__ == "torch" or device is not None:
        import torch

        is_numpy = type(dtype).__module__ != "torch"
        dtype = getattr(torch, numpy_dtype(np.dtype(dtype)).name) if is_numpy else dtype
        identity: Array = torch.eye(size, dtype=dtype, device=device)
    else:
        identity = np.eye(size, dtype=dtype)
    domain = domain_for(transform, lengths, working_dtype(identity))
    ones = namespace(identity).broadcast_to(identity[:1, :1], (domain.count, 1, 1))
    tube = MTensor.from_faces(ones, domain).to_tensor()
    return cast(identity, domain.dtype).reshape(size, size, *(1 for _ in lengths)) * tube
