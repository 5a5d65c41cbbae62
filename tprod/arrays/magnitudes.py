"""Norms that neither overflow nor underflow."""

from tprod.arrays.dtypes import precision
from tprod.arrays.libraries import Array, detach, namespace


def frobenius_norm(array: Array, axis: tuple[int, ...] | None = None) -> Array:
    """The root of the sum of squared magnitudes over `axis`, or over everything."""
    xp = namespace(array)
    sizes = xp.abs(array)
    peak = xp.clip(xp.max(detach(sizes), axis=axis, keepdims=True), *_bounds(array))
    # `sum` adds in pairs, and so stays accurate where torch's `vector_norm` does not.
    energy = xp.sum((sizes / peak) ** 2, axis=axis)
    # The root of zero has no finite derivative.
    norm = xp.sqrt(energy + (energy == 0)) * (energy != 0)
    return norm * xp.reshape(peak, norm.shape)[()]


def _bounds(array: Array) -> tuple[float, float]:
    limits = precision(array)
    return float(limits.tiny), float(limits.max)
