"""The discrete Fourier transform."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.fft

from tprod.arrays import Array, conj, namespace
from tprod.transforms.base import Transform


def fft_library(array: Array) -> Any:
    return scipy.fft if isinstance(array, np.ndarray) else namespace(array).fft


def product_beats_fft(length: int, dtype: np.dtype) -> bool:
    if scipy.fft.next_fast_len(length) != length:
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
        xp = namespace(tubes)
        return conj(xp.concat([tubes[..., :1], xp.flip(tubes[..., 1:], axis=-1)], axis=-1))

    def dense_is_faster(self, length: int, dtype: np.dtype) -> bool:
        return product_beats_fft(length, dtype)
