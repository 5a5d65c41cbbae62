"""The discrete Fourier transform."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.fft

from tprod.arrays import Array, conj, namespace
from tprod.transforms.base import Transform

_SPARE = np.zeros(64)
_SMALL_PRIMES = 2 * 3 * 5 * 7 * 11 * 13 * 17 * 19


def fft_library(array: Array) -> Any:
    if not isinstance(array, np.ndarray):
        return namespace(array).fft
    # OpenBLAS's complex product leaves the thread's wide vector registers in use, which makes
    # SciPy's FFTs three times slower. Any vectorised NumPy loop ends by clearing them.
    np.add(_SPARE, _SPARE)
    return scipy.fft


def product_beats_fft(length: int, dtype: np.dtype) -> bool:
    if pow(_SMALL_PRIMES, 8, length):  # It has a large factor, which slows the FFT.
        return length <= 256
    return length <= (144 if dtype.char in "fF" else 80)


@dataclass(frozen=True)
class Fourier(Transform):
    """The unnormalised DFT, which gives the classical t-product."""

    def forward(self, tubes: Array) -> Array:
        return fft_library(tubes).fft(tubes)

    def inverse(self, coefficients: Array) -> Array:
        return fft_library(coefficients).ifft(coefficients)

    def forward_half(self, tubes: Array) -> Array:
        """The first `length // 2 + 1` coefficients of real tubes, which fix the rest."""
        return fft_library(tubes).rfft(tubes)

    def inverse_half(self, coefficients: Array, length: int) -> Array:
        return fft_library(coefficients).irfft(coefficients, n=length)

    def gain(self, length: int) -> float:
        return float(length)

    def partners(self, length: int) -> Array:
        return -np.arange(length) % length

    def conjugate(self, tubes: Array) -> Array:
        if not isinstance(tubes, np.ndarray):
            return conj(tubes.flip(-1).roll(1, -1))
        turned = np.empty(tubes.shape, tubes.dtype)
        turned[..., 0], turned[..., 1:] = tubes[..., 0], tubes[..., :0:-1]
        return conj(turned)

    def dense_is_faster(self, length: int, dtype: np.dtype) -> bool:
        return product_beats_fft(length, dtype)
