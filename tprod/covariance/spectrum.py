"""The eigenvalues of a covariance are its frequencies, and its eigenvectors the waves."""

from typing import Any

import numpy as np

from tprod.algebra.entry import entry
from tprod.algebra.functions import eigenpairs
from tprod.algebra.operands import operand
from tprod.algebra.products import matmul, transpose
from tprod.arrays import (
    Array,
    as_array,
    as_tensor,
    cast,
    namespace,
    to_numpy,
    working_dtype,
)
from tprod.facewise.polynomial import terms
from tprod.transforms import TransformLike


@entry("C")
def principal_axes(C: Any, transform: TransformLike = "dct") -> tuple[Array, Array]:
    """The falling eigenvalues (m, *tubes) of C (m, m, *tubes), and its eigenvectors as columns."""
    given = operand(as_tensor("C", C), transform)
    values, vectors = eigenpairs(given)
    falling = (namespace(x).flip(x, axis=-1) for x in (values, vectors))
    values, vectors = (x.reshape(*x.shape[:2], -1) for x in falling)
    values, vectors = (given.in_kind(x) for x in (values, vectors))
    return values[:, 0].real, vectors


def fourier_transform(
    X: Any, C: Any, transform: TransformLike = "dct", inverse: bool = False
) -> Array:
    """Uᵀx for each sample of X (samples, m, *tubes), which for centred X is its PCA scores."""
    axes = principal_axes(C, transform)[1]
    X = as_tensor("X", X)
    if X.ndim == axes.ndim == 2 and X.shape[1] == len(axes):
        return matmul(X, axes.T if inverse else axes.conj(), transform)
    axes = axes if inverse else transpose(axes, transform)
    return matmul(axes, X.swapaxes(0, 1), transform).swapaxes(0, 1)


def frequency_response(taps: Any, eigenvalues: Any) -> Array:
    """h(λ) = Σₖ taps[k] λᵏ, the gain that the filter Σₖ taps[k] Cᵏ gives each principal component.

    >>> frequency_response([1, 2], [0, 3])
    array([1., 7.])
    """
    values = as_array("eigenvalues", eigenvalues)
    values = cast(values, working_dtype(values))
    powers = terms(values.__mul__, namespace(values).ones_like(values), len(taps), "monomial")
    return sum(tap * power for tap, power in zip(taps, powers, strict=True))


def narrowband_taps(C: Any) -> Array:
    """Row i holds the taps of the filter that passes principal component i alone (Theorem 1).

    They solve a Vandermonde system, which rounding ruins beyond about eight features.
    """
    values = to_numpy(principal_axes(C)[0]).astype(np.float64)
    powers = np.vander(values / (values[0] or 1), increasing=True)
    if not np.linalg.cond(powers) < 1e10:
        raise ValueError(
            f"the {len(values)} eigenvalues are too many or too close for polynomials to part "
            "them; use tprod.nn.SpectralFilterBank"
        )
    return np.linalg.inv(powers).T / (values[0] or 1) ** np.arange(len(values))
