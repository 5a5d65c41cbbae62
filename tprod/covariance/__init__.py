"""Covariance matrices and tensors, their Fourier transform, and the stability of their filters.

`tprod.polynomial_filter(C, X.T, taps)` applies a covariance filter.
"""

from tprod.covariance.estimation import RunningCovariance, sample_covariance, thresholded_covariance
from tprod.covariance.spectrum import (
    fourier_transform,
    frequency_response,
    narrowband_taps,
    principal_axes,
)
from tprod.covariance.stability import (
    FilterStability,
    filter_distance,
    filter_stability,
    network_bound,
)

__all__ = [
    "FilterStability",
    "RunningCovariance",
    "filter_distance",
    "filter_stability",
    "fourier_transform",
    "frequency_response",
    "narrowband_taps",
    "network_bound",
    "principal_axes",
    "sample_covariance",
    "thresholded_covariance",
]
