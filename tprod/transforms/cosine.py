"""The discrete cosine transform."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tprod.arrays import Array, Constant, conj, is_complex, namespace
from tprod.transforms.base import Transform
from tprod.transforms.fourier import fft_library, product_beats_fft


@dataclass(frozen=True)
class Cosine(Transform):
    """The orthonormal DCT-II."""

    def forward(self, tubes: Array) -> Array:
        if isinstance(tubes, np.ndarray):
            return fft_library(tubes).dct(tubes, norm="ortho")
        return _by_parts(_ThroughFFT.of(tubes.shape[-1]).forward, tubes)

    def inverse(self, coefficients: Array) -> Array:
        if isinstance(coefficients, np.ndarray):
            return fft_library(coefficients).idct(coefficients, norm="ortho")
        return _by_parts(_ThroughFFT.of(coefficients.shape[-1]).inverse, coefficients)

    def gain(self, length: int) -> float:
        return 1.0

    def conjugate(self, tubes: Array) -> Array:
        return conj(tubes)

    def dense_is_faster(self, length: int, dtype: np.dtype) -> bool:
        # Half as long again as for the FFT, because a real product needs no transposing after it.
        return length <= (192 if dtype.char in "fF" else 112) or product_beats_fft(length, dtype)


def _by_parts(real_map: Callable[[Array], Array], tubes: Array) -> Array:
    if is_complex(tubes):
        return real_map(tubes.real) + 1j * real_map(tubes.imag)
    return real_map(tubes)


class _ThroughFFT:
    """Makhoul's DCT from one real FFT of the same length, for torch, which has no DCT."""

    @staticmethod
    @functools.lru_cache(maxsize=16)
    def of(length: int) -> "_ThroughFFT":
        return _ThroughFFT(length)

    def __init__(self, length: int) -> None:
        order = np.concatenate([np.arange(0, length, 2), np.arange(1, length, 2)[::-1]])
        twiddle = np.exp(-0.5j * np.pi * np.arange(length // 2 + 1) / length) * np.sqrt(2 / length)
        twiddle[0] /= np.sqrt(2)
        self.length = length
        self.order, self.unorder = Constant(order), Constant(np.argsort(order))
        self.twiddle, self.untwiddle = Constant(twiddle), Constant(1 / twiddle)

    def forward(self, tubes: Array) -> Array:
        xp = namespace(tubes)
        half = xp.fft.rfft(tubes[..., self.order.like(tubes)]) * self.twiddle.like(tubes)
        upper = xp.flip(half.imag[..., 1 : (self.length + 1) // 2], axis=-1)
        return xp.concat([half.real, -upper], axis=-1)

    def inverse(self, coefficients: Array) -> Array:
        xp, kept = namespace(coefficients), self.length // 2
        upper = xp.flip(coefficients[..., self.length - kept :], axis=-1)
        imaginary = xp.concat([xp.zeros_like(coefficients[..., :1]), -upper], axis=-1)
        half = xp.complex(coefficients[..., : kept + 1], imaginary)
        shuffled = xp.fft.irfft(half * self.untwiddle.like(half), n=self.length)
        return shuffled[..., self.unorder.like(shuffled)]
