"""Functions of a square tensor, which act on each transformed face as on a matrix."""

import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from tprod.algebra.mtensor import MTensor
from tprod.algebra.operands import Operand, operand
from tprod.algebra.shapes import require_square
from tprod.arrays import Array, cast, detach, namespace, precision, working_dtype
from tprod.faces import factorisations
from tprod.faces.primitives import adjoint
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


def function_of(given: Operand, function: Callable[[Array], Array]) -> MTensor:
    values, vectors, asymmetry = given.map(factorisations.eigh)
    factorisations.require_hermitian(values, asymmetry)
    gains = function(values)
    if np.shape(gains) != values.shape or working_dtype(gains).kind == "c":
        raise ValueError("the function must give one real number for each eigenvalue")
    weighted = cast(vectors * gains[:, None], working_dtype(vectors))
    return MTensor.from_faces(multiply_faces(weighted, adjoint(vectors)), given.domain)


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
    return given.in_kind(MTensor.from_faces(given.map(factorisations.exponential)[0], given.domain))


def cholesky(A: Any, transform: TransformLike | None = None) -> Any:
    """L with A = L ⋆ transpose(L) and lower triangular faces, for positive definite A."""
    given = _square("cholesky", A, transform)
    lower, diagonal, asymmetry = given.map(factorisations.cholesky)
    factorisations.require_hermitian(diagonal, asymmetry)
    if not namespace(lower).isfinite(lower).all():
        raise ValueError("A is not positive definite: a transformed face has an eigenvalue ≤ 0")
    return given.in_kind(MTensor.from_faces(lower, given.domain))


def _square(job: str, A: Any, transform: TransformLike | None) -> Operand:
    given = operand(A, transform)
    require_square(job, given.shape)
    return given
