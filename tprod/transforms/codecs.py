"""Linear maps between a block of tubes (tubes, entries) and its coefficients (faces, tubes).

Given `out`, which only NumPy callers pass, a codec writes its result there.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

import numpy as np

from tprod.arrays import Array, Constant, conj, fresh_copy, is_complex, namespace
from tprod.transforms.base import Transform
from tprod.transforms.fourier import Fourier
from tprod.transforms.pairing import Pairing

BLOCK_BYTES = 2**19
"""A block of tubes and its coefficients fit a core's own cache."""


class Codec(ABC):
    count: int
    """The number of faces."""
    face_dtype: np.dtype
    dtype: np.dtype
    tubes_per_block: int

    @abstractmethod
    def encode(self, tubes: Array, out: Array = None) -> Array: ...

    @abstractmethod
    def decode(self, coefficients: Array, out: Array = None) -> Array: ...


def _deliver(result: Array, out: Array) -> Array:
    if out is not None:
        out[...] = result
        return out
    return fresh_copy(result)


class Staged(Codec):
    """Each axis's own fast algorithm in turn."""

    def __init__(
        self,
        transforms: tuple[Transform, ...],
        lengths: tuple[int, ...],
        pairing: Pairing,
        half_axis: int | None,
        dtypes: tuple[np.dtype, np.dtype],
    ) -> None:
        self.dtype, self.face_dtype = dtypes
        self.count, self.lengths, self.pairing = len(pairing.stored), lengths, pairing
        # Shorter blocks would waste cache lines, or the reading of an explicit matrix.
        fewest = max(16, 256 * max(one.length or 0 for one in transforms) // len(pairing.source))
        self.tubes_per_block = max(
            fewest, BLOCK_BYTES // (len(pairing.source) * self.dtype.itemsize)
        )
        self._stages: list[tuple[int, Callable[[Array], Array], Callable[[Array], Array]]] = []
        for axis, transform in enumerate(transforms):
            if axis == half_axis and isinstance(transform, Fourier):
                undo = partial(transform.inverse_half, length=lengths[axis])
                self._stages.insert(0, (axis + 1, transform.forward_half, undo))
            else:
                self._stages.append((axis + 1, transform.forward, transform.inverse))

        self._has_spares = self.count < len(pairing.computed)
        self._keep = Constant(np.searchsorted(pairing.computed, pairing.stored))
        self._fill = Constant(pairing.source[pairing.computed])
        self._flip = Constant(pairing.is_conjugated[pairing.computed])
        self._is_real = Constant(pairing.multiplicity == 1)
        # A lone real FFT gives exactly real faces. Anything more leaves rounding errors in them.
        self._needs_cleaning = self.dtype != self.face_dtype and (
            half_axis is None or len(lengths) > 1
        )

    def encode(self, tubes: Array, out: Array = None) -> Array:
        block = tubes.reshape(-1, *self.lengths)
        for axis, forward, _ in self._stages:
            block = forward(block.swapaxes(axis, -1)).swapaxes(axis, -1)
        block = block.reshape(len(tubes), -1)
        if self._has_spares:
            block = block[:, self._keep.like(block)]
        if self.face_dtype.kind == "f":
            block = block.real
        elif self._needs_cleaning:
            block = namespace(block).where(self._is_real.like(block), block.real + 0j, block)
        return _deliver(block.T, out)

    def decode(self, coefficients: Array, out: Array = None) -> Array:
        block = fresh_copy(coefficients.T)
        if self._has_spares:
            block = block[:, self._fill.like(block)]
            block = namespace(block).where(self._flip.like(block), conj(block), block)
        block = block.reshape(-1, *self.pairing.computed_shape)
        for axis, _, inverse in reversed(self._stages):
            block = inverse(block.swapaxes(axis, -1)).swapaxes(axis, -1)
        if self.dtype.kind == "f" and is_complex(block):
            block = fresh_copy(block.real)
        block = block.reshape(len(block), -1)
        return block if out is None else _deliver(block, out)


class Slices(Codec):
    """M = I, which only transposes."""

    def __init__(self, count: int, dtype: np.dtype) -> None:
        self.count, self.dtype, self.face_dtype = count, dtype, dtype
        self.tubes_per_block = max(16, BLOCK_BYTES // (2 * count * dtype.itemsize))

    def encode(self, tubes: Array, out: Array = None) -> Array:
        return _deliver(tubes.T, out)

    def decode(self, coefficients: Array, out: Array = None) -> Array:
        return _deliver(coefficients.T, out)


class Weighted(Codec):
    """Another codec, with each face multiplied by a weight either way while it is in cache."""

    def __init__(self, codec: Codec, weights: Array) -> None:
        self._codec, self._weights = codec, Constant(weights[:, None])
        self.count, self.dtype, self.face_dtype = codec.count, codec.dtype, codec.face_dtype
        self.tubes_per_block = codec.tubes_per_block

    def encode(self, tubes: Array, out: Array = None) -> Array:
        coefficients = self._codec.encode(tubes, out)
        coefficients *= self._weights.like(coefficients)
        return coefficients

    def decode(self, coefficients: Array, out: Array = None) -> Array:
        return self._codec.decode(coefficients * self._weights.like(coefficients), out)


def _tubes_per_product(matrix: Array, dtype: np.dtype) -> int:
    """Up to a million multiplications, OpenBLAS has kernels that skip the packing of operands."""
    in_cache = max(128, BLOCK_BYTES // (max(matrix.shape) * dtype.itemsize))
    unpacked = 10**6 // matrix.size
    return min(in_cache, unpacked) if unpacked >= 128 else in_cache


class Dense(Codec):
    """One matrix product, which also does the transposing."""

    def __init__(self, analysis: Array, synthesis: Array, dtype: np.dtype) -> None:
        """Both matrices have shape (faces, entries)."""
        self.analysis = Constant(np.ascontiguousarray(analysis))
        self.synthesis = Constant(np.ascontiguousarray(synthesis))
        self.count, self.dtype, self.face_dtype = len(analysis), dtype, dtype
        self.tubes_per_block = _tubes_per_product(self.analysis.values, dtype)

    def encode(self, tubes: Array, out: Array = None) -> Array:
        matrix = self.analysis.like(tubes)
        return matrix @ tubes.T if out is None else np.matmul(matrix, tubes.T, out=out)

    def decode(self, coefficients: Array, out: Array = None) -> Array:
        matrix = self.synthesis.like(coefficients)
        return (
            coefficients.T @ matrix if out is None else np.matmul(coefficients.T, matrix, out=out)
        )


class DensePairs(Codec):
    """Complex faces of real tubes from one real product, whose columns pair up as complex ones."""

    def __init__(
        self, analysis: Array, from_real: Array, from_imag: Array, dtype: np.dtype
    ) -> None:
        """All have shape (faces, entries). The last two give the tubes of a unit in each part."""
        self.count, self.dtype = len(analysis), dtype
        self.face_dtype = np.promote_types(dtype, np.complex64)
        self.analysis = Constant(np.ascontiguousarray(analysis.T).view(np.float64))
        self.synthesis = Constant(np.stack([from_real, from_imag], 1).reshape(2 * self.count, -1))
        self.tubes_per_block = _tubes_per_product(self.analysis.values, dtype)

    def encode(self, tubes: Array, out: Array = None) -> Array:
        parts = tubes @ self.analysis.like(tubes)
        if isinstance(parts, np.ndarray):
            return _deliver(parts.view(self.face_dtype).T, out)
        return _deliver(namespace(parts).view_as_complex(parts.reshape(-1, self.count, 2)).T, out)

    def decode(self, coefficients: Array, out: Array = None) -> Array:
        block = fresh_copy(coefficients.T)
        if isinstance(block, np.ndarray):
            parts = block.view(self.dtype)
            return np.matmul(parts, self.synthesis.like(parts), out=out)
        parts = namespace(block).view_as_real(block).reshape(len(block), -1)
        return parts @ self.synthesis.like(parts)


def densify(staged: Staged) -> Dense | DensePairs:
    """The same maps as matrices, found by putting unit vectors through the stages."""
    entries = np.eye(len(staged.pairing.source), dtype=np.promote_types(staged.dtype, np.float64))
    analysis = staged.encode(entries)
    units = np.eye(staged.count, dtype=analysis.dtype)
    if staged.dtype == staged.face_dtype:
        return Dense(analysis, staged.decode(units), staged.dtype)
    paired = staged.pairing.multiplicity == 2
    return DensePairs(
        analysis, staged.decode(units), staged.decode(1j * units * paired), staged.dtype
    )


def three_real_products(pairs: DensePairs, paired: Array) -> Dense:
    """A codec whose real faces multiply to give the complex products, three for each pair.

    (a + ib)(c + id) = (ac − bd) + i((a + b)(c + d) − ac − bd), with the sums folded into the
    matrices. Decoding is meant for such products, and does not undo encoding.
    """
    real, imag = pairs.analysis.values.T[0::2], pairs.analysis.values.T[1::2]
    from_real, from_imag = pairs.synthesis.values[0::2], pairs.synthesis.values[1::2]
    analysis = [real, imag[paired], (real + imag)[paired]]
    synthesis = [from_real - from_imag, -(from_real + from_imag)[paired], from_imag[paired]]
    return Dense(np.concatenate(analysis), np.concatenate(synthesis), pairs.dtype)
