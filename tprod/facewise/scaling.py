"""Bringing faces into the range where their squares are safe."""

import functools
from typing import NamedTuple

import numpy as np

from tprod.arrays import Array, detach, frobenius_norm, namespace, numpy_dtype, squared_norms


class NonFiniteFaceError(ValueError):
    """A face holds NaN or infinity. Whoever has the user's tensor says where."""


class Scaled(NamedTuple):
    stack: Array
    energy: Array
    """The squared Frobenius norm of each face of `stack`."""
    scale: Array | None
    """What each face was divided by: a power of two, or None if none needed it."""

    def restore(self, sizes: Array) -> Array:
        """Sizes of shape (faces,) or (faces, any), back in the units of the original faces."""
        if self.scale is None:
            return sizes
        restored = sizes * (self.scale[:, None] if sizes.ndim > 1 else self.scale)
        require_finite_faces(restored)
        return restored


def require_finite_faces(stack: Array) -> None:
    if not namespace(stack).isfinite(stack).all():
        raise NonFiniteFaceError


def face_norms(stack: Array) -> Array:
    """The Frobenius norm of each face, without a gradient."""
    return frobenius_norm(detach(stack), axis=(1, 2))


@functools.cache
def _safe_energies(dtype: np.dtype) -> tuple[float, float]:
    """LAPACK squares the entries of a Gram matrix again, and its small eigenvalues count too."""
    limits = np.finfo(dtype)
    return float(limits.tiny) ** 0.125, float(limits.max) ** 0.45


def rescale(stack: Array) -> Scaled:
    """Scale the faces if any is very large or very small, and refuse those that are not finite."""
    xp, values = namespace(stack), detach(stack)
    dtype = numpy_dtype(stack.dtype)
    lowest, highest = _safe_energies(dtype)
    energy = squared_norms(values)
    if ((lowest < energy) & (energy < highest)).all():
        return Scaled(stack, energy, None)
    peak = xp.max(xp.abs(values), axis=(1, 2))
    require_finite_faces(peak)
    exponent = xp.floor(xp.log2(xp.clip(peak, min=float(np.finfo(dtype).tiny))))
    scale = 2.0 ** xp.clip(exponent, max=np.finfo(dtype).maxexp - 2)
    stack = stack * (1 / scale)[:, None, None]
    return Scaled(stack, squared_norms(detach(stack)), scale)
