"""Norms that neither overflow nor underflow."""

import functools

import numpy as np

from tprod.arrays.dtypes import conj, numpy_dtype
from tprod.arrays.host import caller_uses_torch, run_on_host, suits_host
from tprod.arrays.libraries import (
    Array,
    detach,
    is_plain_cpu,
    namespace,
)

# Long sums go in two stages, which keeps the rounding error low.
_STAGE = 2**13


def squared_norms(stack: Array) -> Array:
    """The squared Frobenius norm of each face. It may overflow or underflow."""
    xp = namespace(stack)
    if xp is not np and stack.is_cuda:  # One pass. On the CPU its sum would be too rough.
        return stack.norm(dim=(-2, -1)) ** 2
    if xp is not np:
        return xp.real(xp.sum(conj(stack) * stack, axis=(-2, -1)))
    if stack.strides[-1] > stack.strides[-2]:
        stack = stack.mT
    flat = stack.reshape(len(stack), -1)
    if flat.shape[1] <= _STAGE:
        return np.vecdot(flat, flat).real
    rest = flat.shape[1] % _STAGE
    first, pieces = flat[:, :rest], flat[:, rest:].reshape(len(flat), -1, _STAGE)
    return np.vecdot(first, first).real + np.vecdot(pieces, pieces).real.sum(axis=1)


def frobenius_norm(array: Array, axis: tuple[int, ...] | None = None) -> Array:
    """The root of the sum of squared magnitudes: of all, along one axis, or of each face."""
    if isinstance(array, np.ndarray):
        norm = _unscaled(array, axis)
    elif suits_host(array):
        return run_on_host(frobenius_norm, array, axis)
    else:
        norm = _recorded(array) if axis is None and is_plain_cpu(array) else None
    return _scaled(array, axis) if norm is None else norm


def _recorded(tensor: Array) -> Array | None:
    """torch's own, which has the quickest derivative, unless the squares leave the range."""
    norm = tensor.norm()
    if not _limits(tensor.dtype)[2] < (found := norm.item()) < np.inf:
        return None
    is_rough = norm.itemsize < 8 and tensor.numel() > _STAGE
    return norm * (frobenius_norm(tensor.detach()).item() / found if is_rough else 1)


@np.errstate(all="ignore")
def _unscaled(array: Array, axis: tuple[int, ...] | None) -> Array | None:
    """In one pass, or None where the squares leave the range."""
    lowest = _limits(array.dtype)[2] ** 2
    if axis is None:
        flat = array.ravel("K")
        # One long product is rough in single precision, and wakes BLAS's threads.
        is_staged = flat.size > _STAGE and (flat.real.itemsize < 8 or caller_uses_torch.get())
        energy = squared_norms(flat[None, None])[0] if is_staged else np.vdot(flat, flat).real
        return np.sqrt(energy) if lowest < energy < np.inf else None
    if len(axis) == 1:
        array = array.T if array.ndim == 2 and axis == (0,) else np.moveaxis(array, axis[0], -1)
        energy = np.vecdot(array, array).real
    else:
        energy = squared_norms(array)
    if not np.maximum.reduce(energy, None, initial=0) < np.inf:
        return None
    is_faint = energy <= lowest
    return None if is_faint.any() and array[is_faint].any() else np.sqrt(energy)


def _scaled(array: Array, axis: tuple[int, ...] | None) -> Array:
    xp = namespace(array)
    sizes = xp.abs(array)
    peak = xp.clip(xp.max(detach(sizes), axis=axis, keepdims=True), *_limits(array.dtype)[:2])
    # `sum` adds in pairs, and so stays accurate where torch's `vector_norm` does not.
    energy = xp.sum((sizes / peak) ** 2, axis=axis)
    # The root of zero has no finite derivative.
    norm = xp.sqrt(energy + (energy == 0)) * (energy != 0)
    return norm * xp.reshape(peak, norm.shape)[()]


@functools.cache
def _limits(dtype: object) -> tuple[float, float, float]:
    """The least and the greatest number, and a norm beside which underflows are nothing."""
    limits = np.finfo(numpy_dtype(dtype))
    return float(limits.tiny), float(limits.max), float(limits.tiny) ** 0.25
