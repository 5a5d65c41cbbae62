"""The sign convention of singular vectors and eigenvectors.

Each vector u is turned so that Σᵢ (1 + sin i²) uᵢ is real and positive, counting i from 1. The
weights are positive, so a vector of one sign comes out positive. They are irregular, so that
symmetric data cannot produce the ties on which "largest entry positive" depends on rounding.
"""

import functools

import numpy as np

from tprod.arrays import Array, Constant, conj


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
    """values / |values|, and 1 for 0."""
    values = values + (values == 0)
    return values / abs(values)
