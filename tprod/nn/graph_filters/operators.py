"""The tensors that filters take powers of: dense, sparse, or implicit in data.

Each holds its faces in the transform domain, and multiplies signals held as
(faces, features, samples, nodes). They are data and not weights, so they follow `.to()` but stay
out of `state_dict`: a model's weights load beside any other graph or covariance.
"""

import warnings
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor, nn

from tprod.algebra.sparse import SparseTensor
from tprod.arrays import as_tensor, is_complex, require_finite, to_numpy
from tprod.nn.tubes import TubeTransform
from tprod.transforms import TransformLike


class Operator(nn.Module):
    """The base of the operators that a filter is a polynomial in."""

    def __init__(self, nodes: int, tubes: int | None, transform: TransformLike) -> None:
        super().__init__()
        self.nodes, self.has_tubes = nodes, tubes is not None
        self.transform = TubeTransform(transform if tubes else "identity", tubes or 1)

    def forward(self, signal: Tensor) -> Tensor:
        return self.transform.settle(self._times(signal))

    def _times(self, signal: Tensor) -> Tensor:
        raise NotImplementedError

    def right_factors(self, like: Tensor) -> list[Any]:
        """Stacks of host matrices that in turn multiply a face's rows from the right."""
        raise NotImplementedError

    def _keep(self, name: str, tensor: Any) -> None:
        """Keep the faces of `tensor` (rows, columns[, tubes])."""
        slices = torch.atleast_3d(tensor).permute(2, 0, 1)
        if not self.transform.is_identity:
            slices = torch.tensordot(
                self.transform.exact["analysis"].to(slices.device), slices.double(), 1
            )
        self.register_buffer(name, slices.contiguous(), persistent=False)

    def extra_repr(self) -> str:
        return f"nodes={self.nodes}"


class DenseOperator(Operator):
    """A (nodes, nodes[, tubes])."""

    faces: Tensor

    def __init__(self, A: Any, transform: TransformLike = "dct") -> None:
        A = real_tensor("A", A)
        if A.shape[0] != A.shape[1]:
            raise ValueError(f"A has shape {tuple(A.shape)}; its faces must be square")
        super().__init__(len(A), A.shape[2] if A.ndim == 3 else None, transform)
        self._keep("faces", A.transpose(0, 1))

    def _times(self, signal: Tensor) -> Tensor:
        return _from_the_right(signal, self.faces)

    def right_factors(self, like: Tensor) -> list[Any]:
        return [self.faces.to(like.dtype).numpy()]


class ImplicitOperator(Operator):
    """F ⋆ Fᵀ for F (nodes, columns[, tubes]), which is never formed."""

    down: Tensor
    up: Tensor

    def __init__(self, F: Any, transform: TransformLike = "dct") -> None:
        F = real_tensor("F", F)
        super().__init__(len(F), F.shape[2] if F.ndim == 3 else None, transform)
        self._keep("up", F)
        if not self.transform.is_real:
            self._keep("down", F.double() @ self.transform.exact["conjugation"].to(F.device).T)

    def _times(self, signal: Tensor) -> Tensor:
        reduced = _from_the_right(signal, self.up if self.transform.is_real else self.down)
        return _from_the_right(self.transform.settle(reduced), self.up.mT)

    def right_factors(self, like: Tensor) -> list[Any]:
        up = self.up.to(like.dtype).numpy()
        return [up, up.mT]


class SparseOperator(Operator):
    """A `SparseTensor`, or one SciPy sparse matrix."""

    def __init__(self, A: Any, transform: TransformLike = "banded") -> None:
        is_matrix = not isinstance(A, SparseTensor)
        A = SparseTensor.from_slices([A]) if is_matrix else A
        super().__init__(A.size, None if is_matrix else A.shape[2], transform)
        faces = A.transformed(to_numpy(self.transform.exact["analysis"]))
        self.matrix = SparseMatrix(faces.block_diagonal())

    def _times(self, signal: Tensor) -> Tensor:
        columns = signal.flatten(1, 2).mT
        # Where one matrix meets many faces, they are further columns.
        if self.transform.tubes == 1:
            return self.matrix(signal.flatten(0, 2).T).T.reshape(signal.shape)
        return self.matrix(columns.flatten(0, 1)).view(columns.shape).mT.reshape(signal.shape)

    def right_factors(self, like: Tensor) -> list[Any]:
        own: Any = self.matrix
        nodes = self.nodes
        parts = own.direct_data.to(like.dtype), own.direct_indices, own.direct_indptr
        matrix = scipy.sparse.csr_array(tuple(part.numpy() for part in parts), own.shape)
        if self.transform.tubes == 1:
            return [[matrix.T]]
        return [[matrix[i : i + nodes, i : i + nodes].T for i in range(0, own.shape[0], nodes)]]


class SparseMatrix(nn.Module):
    """A fixed SciPy matrix times dense columns. Its transpose is kept for the backward pass."""

    def __init__(self, matrix: Any) -> None:
        super().__init__()
        self.shape = matrix.shape
        for side, form in (("direct", matrix.tocsr()), ("transposed", matrix.T.tocsr())):
            for name in ("indptr", "indices", "data"):
                self.register_buffer(f"{side}_{name}", torch.tensor(getattr(form, name)), False)

    def forward(self, columns: Tensor, transposed: bool = False) -> Tensor:
        return _SparseProduct.apply(columns, self, transposed)

    def multiply(self, columns: Tensor, transposed: bool) -> Tensor:
        side, shape = ("transposed", self.shape[::-1]) if transposed else ("direct", self.shape)
        if columns.is_meta:
            return columns.new_empty(shape[0], columns.shape[1])
        starts, places, values = (
            getattr(self, f"{side}_{x}") for x in ("indptr", "indices", "data")
        )
        dtype = torch.promote_types(columns.dtype, torch.float32)
        with (
            warnings.catch_warnings(action="ignore"),
            torch.autocast(columns.device.type, enabled=False),
        ):
            matrix = torch.sparse_csr_tensor(
                starts, places, values.to(dtype), shape, check_invariants=False
            )
            return (matrix @ columns.to(dtype).contiguous()).to(columns.dtype)


class _SparseProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, columns: Tensor, matrix: SparseMatrix, transposed: bool) -> Tensor:
        ctx.matrix, ctx.transposed = matrix, transposed
        return matrix.multiply(columns, transposed)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return ctx.matrix(gradient, not ctx.transposed), None, None


def as_operator(A: Any, transform: TransformLike) -> Operator:
    if isinstance(A, Operator):
        return A
    is_sparse = isinstance(A, SparseTensor) or scipy.sparse.issparse(A)
    return (SparseOperator if is_sparse else DenseOperator)(A, transform)


def _from_the_right(signal: Tensor, faces: Tensor) -> Tensor:
    faces = faces if faces.dtype == signal.dtype else faces.to(signal.dtype)
    product = signal.flatten(1, 2) @ (faces[0] if len(faces) == 1 else faces)
    return product.unflatten(1, signal.shape[1:3])


def real_tensor(name: str, value: Any) -> Tensor:
    value = as_tensor(name, value)
    if value.ndim > 3 or is_complex(value):
        raise ValueError(f"{name} must be real, with at most one tube axis")
    require_finite(name, value)
    return torch.tensor(value.astype(float)) if isinstance(value, np.ndarray) else value.detach()
