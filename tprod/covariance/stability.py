"""The quantities in Theorems 2 and 3 of Sihag, Mateos, McMillan and Ribeiro (2022)."""

from typing import Any, NamedTuple

import numpy as np

from tprod.algebra.filters import polynomial_filter
from tprod.arrays import Array, as_array, require_finite, to_numpy
from tprod.covariance.estimation import sample_covariance
from tprod.covariance.spectrum import frequency_response, principal_axes


class FilterStability(NamedTuple):
    """The constants of Theorem 2 for one filter on one sample."""

    eigenvalues: Array
    kurtoses: Array
    """kᵢ = √(E‖xxᵀvᵢ‖² − λᵢ²) for each eigenvector vᵢ."""
    k_min: float
    """The least kᵢ of a positive eigenvalue."""
    kappa: float
    """The largest kᵢ² / |λᵢ − λⱼ|."""
    lipschitz: float
    """The least M with |h(λᵢ) − h(λⱼ)| ≤ M |λᵢ − λⱼ| / kᵢ."""

    def bound(self, samples: Any, epsilon: float = 0.1) -> Array:
        """Theorem 2's ‖H(Ĉ) − H(C)‖ for so many samples, but for its unknown constant."""
        n, m = np.asarray(samples, float), len(self.eigenvalues)
        tail = self.eigenvalues[0] * np.sqrt(np.log(m * n)) / (self.k_min * n ** (2 * epsilon))
        return self.lipschitz * n ** (epsilon - 0.5) * (np.sqrt(m) + tail)

    def probability(self, samples: Any, epsilon: float = 0.1) -> Array:
        """With at least which `bound` holds. It is 0 where the theorem promises nothing."""
        n, m = np.asarray(samples, float), len(self.eigenvalues)
        return np.clip(1 - n ** (-2 * epsilon) - 2 * self.kappa * m / n, 0, 1)


def filter_stability(X: Any, taps: Any) -> FilterStability:
    """Of the filter Σₖ taps[k] Cᵏ, with X (samples, m) standing for its population."""
    X = to_numpy(as_array("X", X)).astype(np.float64)
    values, axes = principal_axes(sample_covariance(X) * (1 - 1 / len(X)))
    X = X - X.mean(axis=0)
    kurtoses = np.sqrt(((X**2).sum(axis=1) @ (X @ axes) ** 2 / len(X) - values**2).clip(min=0))
    gains, noise = frequency_response(to_numpy(taps), values), len(values) * 1e-15 * values[0]
    gaps, is_positive = np.abs(values[:, None] - values), values > noise
    inverse_gaps = (gaps > noise) / np.maximum(gaps, noise or 1)
    slopes = np.abs(gains[:, None] - gains) * inverse_gaps * np.outer(is_positive, is_positive)
    return FilterStability(
        values,
        kurtoses,
        float(kurtoses.min(where=is_positive, initial=np.inf)),
        float((kurtoses[:, None] ** 2 * inverse_gaps).max()),
        float((kurtoses[:, None] * slopes).max()),
    )


def filter_distance(taps: Any, C: Any, other: Any) -> float:
    """α = ‖H(other) − H(C)‖₂ for the filter H with these taps."""
    filters = []
    for name, given in (("C", C), ("other", other)):
        matrix = to_numpy(as_array(name, given))
        require_finite(name, matrix)
        filters.append(polynomial_filter(matrix, np.eye(len(matrix)), to_numpy(taps)))
    return float(np.linalg.norm(filters[1] - filters[0], 2))


def network_bound(layers: int, features: int, distance: float) -> float:
    """Theorem 3's L F^(L − 1) α, for how far each output feature of a VNN can move.

    It holds for ‖x‖ ≤ 1, no biases, gains within ±1, and filters that all move by at most α.
    """
    return layers * features ** (layers - 1) * distance
