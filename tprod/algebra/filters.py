"""Filtering signals by a function of a tensor, such as a graph's adjacency or a covariance."""

from collections.abc import Callable
from typing import Any

from tprod.algebra.entry import entry
from tprod.algebra.functions import function_of
from tprod.algebra.operands import Operand, operands
from tprod.algebra.shapes import require_chained, require_square
from tprod.arrays import Array, as_array, beside, cast, working_dtype
from tprod.facewise.polynomial import Basis, require_basis, terms
from tprod.transforms import TransformLike
from tprod.transforms.product import multiply_faces


@entry("A", "X")
def polynomial_filter(
    A: Any,
    X: Any,
    coefficients: Any,
    transform: TransformLike | None = None,
    *,
    basis: Basis = "monomial",
) -> Any:
    """Σₖ Pₖ(A) ⋆ X ⋆ θₖ for A (m, m, *tubes) and signals X (m, p, *tubes), from k = 0.

    Each coefficient θₖ is a number, or a tube if `coefficients` has shape (taps, *tubes). Pₖ is the
    kth power or Chebyshev polynomial. For matrices this is the ordinary graph or covariance filter:

    >>> polynomial_filter([[0, 1], [1, 0]], [[1], [0]], [1, 2])
    array([[1.],
           [2.]])

    Reference: Malik, Ubaru, Horesh, Kilmer and Avron, "Dynamic graph convolutional networks using
    the tensor M-product", 2021.
    """
    require_basis(basis)
    shift, signal = _checked("polynomial_filter", A, X, transform)
    domain, faces, signals = shift.domain, shift.faces, signal.faces
    taps = as_array("coefficients", coefficients)
    if taps.ndim == 0 or len(taps) == 0 or tuple(taps.shape[1:]) not in ((), domain.tubes):
        raise ValueError(
            f"coefficients has shape {tuple(taps.shape)}; give (taps,) or {('taps', *domain.tubes)}"
        )
    if working_dtype(taps).kind == "c" and domain.dtype.kind == "f":
        raise ValueError("coefficients are complex but A and X are real; make one of those complex")
    taps = cast(beside("coefficients", taps, faces), domain.dtype)
    gains = domain.to_faces(taps[:, None]).swapaxes(0, 1)[..., None] if taps.ndim > 1 else taps
    powers = terms(lambda x: multiply_faces(faces, x), signals, len(taps), basis)
    total = sum(gain * power for gain, power in zip(gains, powers, strict=True))
    return shift.in_kind(total)


def spectral_filter(
    A: Any, X: Any, response: Callable[[Array], Array], transform: TransformLike | None = None
) -> Any:
    """Q ⋆ g(D) ⋆ Qᵀ ⋆ X, where A = Q ⋆ D ⋆ Qᵀ is Hermitian.

    `response` is g. It takes the transformed faces' eigenvalues (faces, m), and gives their gains.

    >>> spectral_filter([[4, 0], [0, 9]], [[1], [1]], lambda values: values**0.5)
    array([[2.],
           [3.]])
    """
    shift, signal = _checked("spectral_filter", A, X, transform)
    return shift.in_kind(function_of(shift, response, signal.faces))


def _checked(job: str, A: Any, X: Any, transform: TransformLike | None) -> tuple[Operand, Operand]:
    shift, signal = operands(A, X, transform)
    require_square(job, shift.shape)
    require_chained(shift.shape, signal.shape)
    return shift, signal
