"""The matrix exponential of a stack, by a Taylor polynomial and squaring.

SciPy's takes the faces one by one under the GIL. Faces are scaled by the roots of their powers'
norms, which keeps those far from normal from being scaled too much (Al-Mohy and Higham, 2009).
"""

import math

import numpy as np
import scipy.linalg

from tprod.arrays import Array, joined, namespace, precision
from tprod.facewise.routines.primitives import adjoint
from tprod.facewise.scaling import require_finite_faces
from tprod.runtime.kernels import Derivative, kernel, redo_rejected

# Up to this norm, the terms past the 16th power are below double precision.
_REACH = 0.78
_COEFFICIENTS = np.array([1 / math.factorial(k) for k in range(17)])
# Each squaring doubles the error. SciPy's Padé approximant needs three fewer.
_MOST_SQUARINGS = 6


def _of_any(stack: Array) -> Array:
    if not isinstance(stack, np.ndarray):
        return stack.matrix_exp()
    powers = np.empty((4, *stack.shape), stack.dtype)
    powers[0] = stack
    for k in range(3):
        np.matmul(powers[k], stack, out=powers[k + 1])
    norms = np.abs(powers[2:]).sum(axis=2).max(axis=2)
    sizes = np.maximum(norms[0] ** (1 / 3), norms[1] ** (1 / 4)) / _REACH
    is_moderate = sizes <= 2**_MOST_SQUARINGS
    squarings = np.ceil(np.log2(np.where(is_moderate, np.maximum(sizes, 1), 1)))
    powers *= (0.5 ** (np.arange(1, 5)[:, None] * squarings)).astype(norms.dtype)[..., None, None]
    faces = _taylor(powers)
    for done in range(int(squarings.max())):
        is_left = squarings > done
        some = faces if is_left.all() else faces[is_left]
        faces[is_left] = some @ some
    return redo_rejected(is_moderate, faces, scipy.linalg.expm, stack)


def _taylor(powers: Array) -> Array:
    """Horner's rule in A⁴, from A to A⁴ (Paterson and Stockmeyer, 1973)."""
    size, weights = powers.shape[2], _COEFFICIENTS[1:].reshape(4, 4).astype(powers.real.dtype)
    real_view = powers.reshape(4, -1).view(weights.dtype)
    *blocks, total = (weights @ real_view).view(powers.dtype).reshape(powers.shape)
    for block in reversed(blocks):
        total = total @ powers[3]
        total += block
    total += np.eye(size, dtype=total.dtype)
    return total


def _pull_back(stack: Array, _: Array, gradient: Array) -> Array:
    """The exponential of [[Aᴴ, G], [0, Aᴴ]] has the derivative in its corner."""
    xp, size, back = namespace(stack), stack.shape[1], adjoint(stack)
    scale = abs(gradient).sum((1, 2))[:, None, None] / size + float(precision(stack).tiny) ** 0.5
    rows = ([back, gradient / scale], [xp.zeros_like(back), back])
    block = joined([joined(row, 2) for row in rows], 1)
    return _of_any(block)[:, :size, size:] * scale


@kernel(derivative=Derivative(_pull_back), is_one_call=True)
def exponential(stack: Array) -> Array:
    require_finite_faces(stack)
    faces = _of_any(stack)
    require_finite_faces(faces)
    return faces
