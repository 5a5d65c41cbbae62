"""Steps on a batch held as frontal slices (tubes, samples, rows), in the fewest passes.

Each may overwrite its first argument, and says so by returning the result.
"""

import sys
from typing import Literal

import numpy as np

from tprod.arrays import Array

Activation = Literal["tanh", "relu"]


def own(slices: Array) -> Array:
    """A copy that the other steps may overwrite. torch's steps leave a state as it is."""
    if isinstance(slices, np.ndarray):
        return slices.swapaxes(0, 1).copy().swapaxes(0, 1)
    return slices.contiguous()


def mix(matrix: Array | None, slices: Array) -> Array:
    """`matrix` times each tube, where None is the identity. Overwrites nothing."""
    if matrix is None:
        return slices
    if isinstance(slices, np.ndarray):
        # One sample's product is small enough for OpenBLAS's kernels that skip the packing.
        return (matrix @ slices.swapaxes(0, 1)).swapaxes(0, 1)
    return (matrix @ slices.flatten(1)).unflatten(1, slices.shape[1:])


def add_scaled(state: Array, change: Array, scale: float) -> Array:
    if isinstance(state, np.ndarray):
        state += change if scale == 1 else scale * change
        return state
    return state.add(change, alpha=scale)


def add_product(total: Array, left: Array, right: Array, scale: float, is_first: bool) -> None:
    """total += scale · left @ right, where the first call finds `total` unset."""
    if not isinstance(total, np.ndarray):
        total.baddbmm_(left, right, beta=0 if is_first else 1, alpha=scale)
    elif is_first:
        np.matmul(left, right, out=total)
        total *= scale
    else:
        add_scaled(total, left @ right, scale)


def sum_samples(slices: Array) -> Array:
    if isinstance(slices, np.ndarray):
        return np.ones((1, slices.shape[1]), slices.dtype) @ slices
    return slices.sum(1, keepdim=True)


def activate(inputs: Array, activation: Activation) -> Array:
    if not isinstance(inputs, np.ndarray):
        return inputs.tanh() if activation == "tanh" else inputs.relu()
    if activation == "tanh":
        return np.tanh(inputs, inputs)
    # NumPy's maximum is vectorised against an array, but not against a number.
    outermost = inputs[:, :1] if inputs.strides[1] > inputs.strides[0] else inputs[0]
    return np.maximum(inputs, np.zeros_like(outermost), out=inputs)


def times_slope(gradient: Array, outputs: Array, activation: Activation) -> Array:
    """`gradient` times the derivative of the activation that gave `outputs`. Overwrites nothing."""
    if not isinstance(outputs, np.ndarray):
        aten = sys.modules["torch"].ops.aten
        if activation == "tanh":
            return aten.tanh_backward(gradient, outputs)
        return aten.threshold_backward(gradient, outputs, 0)
    if activation == "relu":
        return gradient * (outputs > 0)
    slope = np.square(outputs)
    return np.multiply(np.subtract(1, slope, slope), gradient, slope)
