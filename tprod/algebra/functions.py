"""Functions of a square tensor, which act on each transformed face as on a matrix."""

import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from tprod.algebra.mtensor import MTensor
from tprod.algebra.operands import Operand, operand
from tprod.algebra.shapes import require_square
from tprod.arrays import (
    Array,
    cast,
    detach,
    is_within_torch_func,
    namespace,
    precision,
    to_numpy,
    tracks_gradients,
    working_dtype,
)
from tprod.facewise import factorisations
from tprod.facewise.derivatives import is_resolved
from tprod.facewise.exponential import exponential
from tprod.facewise.routines.primitives import adjoint
from tprod.transforms import TransformLike
from tprod.transforms.product import multiply_faces


def funm(A: Any, function: Callable[[Array], Array], transform: TransformLike | None = None) -> Any:
    """Q ⋆ f(D) ⋆ Qᵀ, where A = Q ⋆ D ⋆ Qᵀ is Hermitian.

    `function` takes the transformed faces' eigenvalues (faces, m), and gives real numbers.

    >>> funm([[0, 0], [0, 3]], lambda values: 1 / (1 + values))
    array([[1.  , 0.  ],
           [0.  , 0.25]])
    """
    given = _square("funm", A, transform)
    return given.in_kind(function_of(given, function))


def eigenpairs(given: Operand) -> tuple[Array, Array]:
    """The rising eigenvalues and the eigenvectors of the faces, which must be Hermitian."""
    require_square("eigh", given.shape)
    values, vectors, asymmetry = given.map(factorisations.eigh)
    factorisations.require_hermitian(values, asymmetry)
    return values, vectors


def function_of(
    given: Operand, function: Callable[[Array], Array], signal: Array | None = None
) -> MTensor:
    """f(A), or its product with the faces `signal`, for which it is not formed."""
    values, vectors = eigenpairs(given)
    gains = function(given.export(values))
    if np.shape(gains) != values.shape or working_dtype(gains).kind == "c":
        raise ValueError("the function must give one real number for each eigenvalue")
    if given.was_torch and tracks_gradients(gains):
        vectors, signal = given.export(vectors), signal if signal is None else given.export(signal)
    elif given.was_torch:
        gains = to_numpy(gains)
    back = adjoint(vectors)
    scores = back if signal is None else multiply_faces(back, signal)
    filtered = cast(scores * gains[..., None], working_dtype(vectors))
    if given.is_tracked:
        filtered = _with_repeats(filtered, given, function, values, vectors, scores)
    return MTensor.from_faces(multiply_faces(vectors, filtered), given.domain)


def _with_repeats(
    filtered: Array,
    given: Operand,
    function: Callable[[Array], Array],
    values: Array,
    vectors: Array,
    scores: Array,
) -> Array:
    """Adds a zero whose derivative is the part that repeated eigenvalues' vectors cannot carry.

    There the divided difference of f is its slope (Daleckii and Krein, 1965).
    """
    values, vectors = values.detach(), vectors.detach()
    is_repeated = ~is_resolved(values[:, None] - values[..., None], values)
    is_repeated.diagonal(0, 1, 2).fill_(False)
    if not is_repeated.any():
        return filtered
    slopes = _slopes(function, values).nan_to_num(0, 0, 0)
    faces = given.transformed().faces
    change = vectors.mH @ (faces - faces.detach()) @ vectors
    weights = is_repeated * (slopes[:, None] + slopes[..., None]) / 4
    return filtered + (weights * (change + change.mH)) @ scores.detach()


def _slopes(function: Callable[[Array], Array], values: Array) -> Array:
    import torch

    if is_within_torch_func():
        return torch.func.grad(lambda x: function(x).sum())(values).detach()
    # Hooks of its own keep this graph out of any checkpoint.
    with torch.autograd.graph.saved_tensors_hooks(detach, detach):
        total = function(leaf := values.clone().requires_grad_()).sum()
    slopes = torch.autograd.grad(total, leaf, allow_unused=True)[0] if total.requires_grad else None
    return torch.zeros_like(values) if slopes is None else slopes


def matrix_power(A: Any, exponent: float, transform: TransformLike | None = None) -> Any:
    """A ⋆ A ⋆ ... for an integer. For any other exponent, A must be positive semidefinite."""
    given = _square("matrix_power", A, transform)
    if not (isinstance(exponent, numbers.Real) and np.isfinite(float(exponent))):
        raise ValueError(f"exponent is {exponent!r}; it must be a real number")
    if exponent % 1 == 0:
        return given.in_kind(given.transformed() ** int(exponent))

    def power(values: Array) -> Array:
        noise = 4 * values.shape[1] ** 0.5 * precision(values).eps * abs(detach(values)).max()
        if values.min() < -noise or (exponent < 0 and values.min() <= noise):
            kind = "definite" if exponent < 0 else "semidefinite"
            raise ValueError(f"A is not positive {kind}, so it has no real power {exponent}")
        return namespace(values).clip(values, min=0) ** exponent

    return given.in_kind(function_of(given, power))


def sqrtm(A: Any, transform: TransformLike | None = None) -> Any:
    """The positive semidefinite X with X ⋆ X = A."""
    return matrix_power(A, 0.5, transform)


def expm(A: Any, transform: TransformLike | None = None) -> Any:
    """I + A + A ⋆ A / 2 + ..., for any square A."""
    given = _square("expm", A, transform)
    return given.in_kind(MTensor.from_faces(given.map(exponential)[0], given.domain))


def cholesky(A: Any, transform: TransformLike | None = None) -> Any:
    """L with A = L ⋆ transpose(L) and lower triangular faces, for positive definite A."""
    given = _square("cholesky", A, transform)
    lower, diagonal, asymmetry = given.map(factorisations.cholesky, bound_by="scipy")
    factorisations.require_hermitian(diagonal, asymmetry)
    if not namespace(lower).isfinite(detach(lower).diagonal(0, 1, 2)).all():
        raise ValueError("A is not positive definite: a transformed face has an eigenvalue ≤ 0")
    return given.in_kind(MTensor.from_faces(lower, given.domain))


def _square(job: str, A: Any, transform: TransformLike | None) -> Operand:
    given = operand(A, transform)
    require_square(job, given.shape)
    return given
