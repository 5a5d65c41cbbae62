"""The truncated higher-order SVD, which t-SVDs are measured against."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tensorly.tucker_tensor import TuckerTensor

from tprod.algebra.mtensor import MTensor
from tprod.algebra.products import mode3_product
from tprod.arrays import (
    Array,
    as_tensor,
    cast,
    conj,
    detach,
    fresh_copy,
    frobenius_norm,
    namespace,
    precision,
    require_count,
    to_numpy,
    tracks_gradients,
    working_dtype,
)
from tprod.facewise.svd import svd_kernel
from tprod.runtime.schedule import map_faces
from tprod.transforms import domain_for
from tprod.transforms.hosvd import from_basis
from tprod.transforms.mapping import NamingNonFinite


@dataclass
class HOSVD(TuckerTensor):  # type: ignore[misc]
    """A ≈ core ×₁ factors[0] ×₂ factors[1] ×₃ ..., where each factor has orthonormal columns.

    It is one of tensorly's Tucker tensors, and unpacks as `core, factors`.
    """

    core: Array
    factors: tuple[Array, ...]
    relative_error: float

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(factor) for factor in self.factors)

    @property
    def rank(self) -> tuple[int, ...]:
        return tuple(self.core.shape)

    def __iter__(self) -> Iterator[Any]:
        # tensorly overwrites the list that it is given, which would make `relative_error` untrue.
        return iter((self.core, list(self.factors)))

    @property
    def storage(self) -> int:
        """How many numbers define the approximation."""
        return sum(math.prod(part.shape) for part in (self.core, *self.factors))

    def to_tensor(self) -> Array:
        return _multiply_modes(self.core, self.factors)

    def star_m(self) -> tuple[MTensor, MTensor, MTensor]:
        """Q, C and W with `to_tensor()` = Q ⋆ C ⋆ transpose(W), under M = factors[2]ᴴ completed.

        Every face of Q is the first factor and every face of W the conjugate of the second. The
        faces of C are the slices of the core, then zeros. So the tubal rank is at most the smaller
        of the first two ranks, and the t-SVD of that rank under this M is at least as accurate.
        """
        xp, (first, second, *others) = namespace(self.core), self.factors
        transforms = tuple(from_basis(to_numpy(factor)) for factor in others) or "identity"
        tubes = tuple(len(factor) for factor in others)
        domain = domain_for(transforms, tubes, working_dtype(self.core))
        padded = xp.zeros(
            (*self.core.shape[:2], *tubes), dtype=self.core.dtype, device=self.core.device
        )
        padded[tuple(map(slice, self.core.shape))] = self.core
        faces = xp.moveaxis(padded.reshape(*padded.shape[:2], -1), 2, 0)
        left, right = (xp.broadcast_to(x, (len(faces), *x.shape)) for x in (first, conj(second)))
        Q, C, W = (MTensor.from_faces(stack, domain) for stack in (left, faces, right))
        return Q, C, W


def hosvd(A: Any, ranks: Sequence[int]) -> HOSVD:
    """The HOSVD of A truncated to one rank for each axis, from the SVD of each unfolding.

    Args:
        A: A tensor with any number of axes, from two.
        ranks: How many singular vectors to keep of each axis.

    Returns:
        An `HOSVD`, with the core of shape `ranks`.

    >>> import numpy as np
    >>> fit = hosvd(np.ones((4, 5, 6)), (1, 1, 1))
    >>> fit.storage, fit.relative_error < 1e-14
    (16, True)

    Reference: De Lathauwer, De Moor and Vandewalle, "A multilinear singular value decomposition",
    2000.
    """
    A = as_tensor("A", A)
    A = cast(A, working_dtype(A))
    if not hasattr(ranks, "__len__") or len(ranks) != A.ndim:
        raise ValueError(f"ranks is {ranks!r}; give one rank for each of A's {A.ndim} axes")
    for axis, (rank, length) in enumerate(zip(ranks, A.shape, strict=True)):
        most = min(length, math.prod(A.shape) // length)
        if require_count(f"ranks[{axis}]", rank) > most:
            raise ValueError(f"ranks[{axis}] is {rank}, but that unfolding has rank at most {most}")

    factors = []
    with NamingNonFinite({"A": lambda: A}):
        for axis, rank in enumerate(ranks):
            unfolding = namespace(A).moveaxis(A, axis, 0).reshape(1, A.shape[axis], -1)
            kernel = svd_kernel(int(rank), tracks_gradients(A))
            factors.append(map_faces(kernel, unfolding).left[0, :, :rank])
    core = cast(_multiply_modes(A, [conj(factor).T for factor in factors]), working_dtype(A))
    kept, whole = (float(frobenius_norm(detach(x))) for x in (core, A))
    error = math.sqrt(max(0, 1 - (kept / whole) ** 2)) if whole else 0.0
    if whole and error < precision(A).eps ** 0.125:  # Cancellation has taken too many digits.
        error = float(frobenius_norm(detach(A - _multiply_modes(core, factors)))) / whole
    return HOSVD(core, tuple(map(fresh_copy, factors)), error)


def _multiply_modes(tensor: Array, matrices: Sequence[Array]) -> Array:
    product = tensor
    for axis, matrix in enumerate(matrices):
        product = mode3_product(product, matrix, axis)
    return product[..., 0] if tensor.ndim == 2 else product
