"""Functions of a square tensor, which act on each transformed face as on a matrix."""

import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from tprod.algebra.entry import entry
from tprod.algebra.operands import Operand, operand
from tprod.algebra.shapes import require_square
from tprod.arrays import Array, beside, cast, detach, namespace, precision, working_dtype
from tprod.facewise import cholesky as cholesky_kernels
from tprod.facewise.eigen_functions import compose, divided_differences
from tprod.facewise.eigh import eigh
from tprod.facewise.exponential import exponential
from tprod.facewise.routines.primitives import adjoint
from tprod.runtime.schedule import map_faces
from tprod.transforms import TransformLike
from tprod.transforms.product import multiply_faces


# The caller's function must get the caller's kind of array, so this takes no `entry`.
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
    values, vectors, asymmetry = given.map(eigh)
    _require_hermitian(given, values, asymmetry)
    return values, vectors


def _largest(values: Array) -> Array:
    """The largest size among each face's values (faces, m)."""
    return namespace(values).max(abs(detach(values)), axis=1)


def _require_hermitian(given: Operand, values: Array, asymmetry: Array) -> None:
    """Each face is judged by its own size, so that a large mean in one excuses no other."""
    sizes, side = _largest(values), values.shape[1]
    own = (side * float(precision(values).eps)) ** 0.5 * sizes
    if (asymmetry > own + side**0.5 * given.domain.rounding_errors(sizes)).any():
        raise ValueError(
            "A is not Hermitian: it differs from tprod.transpose(A) under this transform; "
            "pass the mean of the two, or use svd"
        )


def function_of(
    given: Operand, function: Callable[[Array], Array], signal: Array | None = None
) -> Array:
    """The faces of f(A), or their products with the faces `signal`, for which it is not formed."""
    values, vectors = eigenpairs(given)
    gains = function(values)
    if np.shape(gains) != values.shape or working_dtype(gains).kind == "c":
        raise ValueError("the function must give one real number for each eigenvalue")
    gains = cast(beside("the function's result", gains, values), working_dtype(values))
    if given.is_tracked:
        errors = given.domain.rounding_errors(_largest(values))
        divided = divided_differences(function, values, gains, errors)
        signals = () if signal is None else (signal,)
        vectors = cast(vectors, given.domain.face_dtype)
        return map_faces(compose, given.faces, gains, divided, vectors, *signals)
    scores = adjoint(vectors) if signal is None else multiply_faces(adjoint(vectors), signal)
    return multiply_faces(vectors, scores * gains[..., None])


@entry("A")
def matrix_power(A: Any, exponent: float, transform: TransformLike | None = None) -> Any:
    """A ⋆ A ⋆ ... for an integer. For any other exponent, A must be positive semidefinite."""
    given = _square("matrix_power", A, transform)
    if not (isinstance(exponent, numbers.Real) and np.isfinite(float(exponent))):
        raise ValueError(f"exponent is {exponent!r}; it must be a real number")
    if 0 < exponent <= 1:
        given.require_whole("that A is a power of the result")
    if exponent % 1 == 0:
        return given.in_kind((given.transformed() ** int(exponent)).faces)

    def power(values: Array) -> Array:
        noise = given.domain.rounding_errors(_largest(values)) * values.shape[1] ** 0.5 / 4
        if (values[:, 0] <= noise if exponent < 0 else values[:, 0] < -noise).any():
            kind = "definite" if exponent < 0 else "semidefinite"
            raise ValueError(f"A is not positive {kind}, so it has no real power {exponent}")
        return namespace(values).clip(values, min=0) ** exponent

    return given.in_kind(function_of(given, power))


def sqrtm(A: Any, transform: TransformLike | None = None) -> Any:
    """The positive semidefinite X with X ⋆ X = A."""
    return matrix_power(A, 0.5, transform)


@entry("A")
def expm(A: Any, transform: TransformLike | None = None) -> Any:
    """I + A + A ⋆ A / 2 + ..., for any square A."""
    given = _square("expm", A, transform)
    return given.in_kind(given.map(exponential))


@entry("A")
def cholesky(A: Any, transform: TransformLike | None = None) -> Any:
    """L with A = L ⋆ transpose(L) and lower triangular faces, for positive definite A."""
    given = _square("cholesky", A, transform)
    given.require_whole("A = L ⋆ transpose(L)")
    lower, diagonal, asymmetry = given.map(cholesky_kernels.cholesky)
    _require_hermitian(given, diagonal, asymmetry)
    if not namespace(lower).isfinite(detach(lower).diagonal(0, 1, 2)).all():
        raise ValueError("A is not positive definite: a transformed face has an eigenvalue ≤ 0")
    return given.in_kind(lower)


def _square(job: str, A: Any, transform: TransformLike | None) -> Operand:
    given = operand(A, transform)
    require_square(job, given.shape)
    return given
