"""The sign convention of singular vectors and eigenvectors.

Each vector u is turned so that Σᵢ (1 + sin i²) uᵢ is real and positive, counting i from 1. The
weights are positive, so a vector of one sign comes out positive. They are irregular, so that
symmetric data cannot produce the ties on which "largest entry positive" depends on rounding.
"""

import functools

import numpy as np

from tprod.arrays import Array, Constant, conj, is_complex, precision


def sign_weights(rows: slice) -> Array:
    return 1 + np.sin(np.arange(rows.start + 1.0, rows.stop + 1) ** 2)


@functools.lru_cache(maxsize=32)
def _weights(length: int) -> Constant:
    return Constant(sign_weights(slice(0, length))[None])


def convention(vectors: Array) -> Array:
    """The weights (1, rows) for these vectors."""
    return _weights(vectors.shape[1]).like(vectors)


def conventional_phases(vectors: Array) -> Array:
    """The unit numbers, of shape (faces, 1, columns), to multiply the columns by."""
    return conj(phases(convention(vectors) @ vectors))


def with_conventional_signs(left: Array, right_h: Array) -> tuple[Array, Array]:
    """U by the convention, and Vᴴ turned to match."""
    turns = phases(convention(left) @ left)
    return left * conj(turns), right_h * turns.mT


def phases(values: Array) -> Array:
    """values / |values|, and 1 for 0 and for subnormal numbers, whose reciprocals overflow."""
    values = values + (abs(values) < float(precision(values).tiny))
    return values / abs(values)


def through_convention(vectors: Array, by_vectors: Array, *others: tuple[Array, Array]) -> Array:
    """The gradient by `vectors`, given that the convention turns them, and `others` with them."""
    if not is_complex(vectors):
        return by_vectors
    weights, pairs = convention(vectors), [(vectors, by_vectors), *others]
    turning: Array = sum((first.conj() * second).sum(-2).imag for first, second in pairs)
    sums = (weights @ vectors).real
    return by_vectors - weights.T * (1j * turning[:, None] / (sums + (sums == 0)))
