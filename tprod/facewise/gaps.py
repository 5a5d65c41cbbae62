"""Dividing by the gaps between values, as the derivatives of vectors do.

The vectors of a repeated value can turn freely among themselves, and have no derivative. Such turns
get no gradient. That keeps it finite, and it is exact for all that depends only on their span.
"""

import functools

import numpy as np

from tprod.arrays import Array, Constant, detach, namespace, precision


def rounding(values: Array) -> float:
    """The relative error of a face's singular values or eigenvalues, (faces, n)."""
    return 8 * values.shape[-1] ** 0.5 * float(precision(values).eps)


def is_resolved(gaps: Array, values: Array, least: float | None = None) -> Array:
    """Which gaps (faces, n or 1, n) are above rounding, or above this share of the values."""
    xp, sizes = namespace(values), abs(detach(values))
    # A gap is judged beside its own two values, so that one dominant value hides no real gaps.
    local = sizes[:, None, :]
    local = xp.maximum(local, local.mT) if gaps.shape[1] > 1 else local
    is_nonzero = local > rounding(values) / 4 * xp.max(sizes, axis=1)[:, None, None]
    return is_nonzero & (abs(gaps) > (least or rounding(values)) * local)


def reciprocal(gaps: Array, is_used: Array) -> Array:
    """1 / gaps where they are used, and 0 elsewhere."""
    return is_used / namespace(gaps).where(is_used, gaps, 1)


def over_differences(turns: Array, values: Array, *gradients: Array) -> Array:
    """turns[i, j] / (values[j] − values[i]), where `turns` comes from the vectors' `gradients`."""
    xp, gaps = namespace(values), values[:, None, :] - values[:, :, None]
    is_used = is_resolved(gaps, values)
    is_narrow = is_used & ~is_resolved(gaps, values, float(precision(values).eps) ** 0.5)
    if is_narrow.any():
        # A turn that should cancel leaves its rounding error, which a narrow gap would magnify.
        sizes = sum(xp.max(abs(x), axis=(1, 2), keepdims=True) for x in gradients)
        longest = max(max(x.shape[1:]) for x in gradients)
        is_used = is_used & ~(is_narrow & (abs(turns) <= rounding(values) * longest**0.5 * sizes))
    return turns * reciprocal(gaps, is_used)


@functools.lru_cache(maxsize=8)
def identity(size: int) -> Constant:
    return Constant(np.eye(size))


def on_diagonal(values: Array) -> Array:
    """The diagonal faces with these values (faces, n)."""
    return values[:, None] * identity(values.shape[1]).like(values)
