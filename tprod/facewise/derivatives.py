"""The derivatives of kernels. Each takes the inputs, the results and the results' gradients.

Vectors of a repeated value can turn freely among themselves. Such turns get no gradient, which
keeps it finite. The formulas are those of Giles (2008) and Seeger et al. (2017), for complex faces.
"""

import functools

import numpy as np

from tprod.arrays import Array, Constant, detach, is_complex, namespace, precision
from tprod.facewise.routines.primitives import Parts, adjoint, linalg_for, triangular_inverse
from tprod.facewise.signs import convention


def is_resolved(gaps: Array, values: Array) -> Array:
    """Which gaps (faces, n or 1, n) between values rounding alone could not have made."""
    xp, sizes = namespace(values), abs(detach(values))
    rounding = 8 * values.shape[-1] ** 0.5 * float(precision(values).eps)
    # A gap is judged beside its own two values, so that one dominant value hides no real gaps.
    local = sizes[:, None, :]
    local = xp.maximum(local, local.mT) if gaps.shape[1] > 1 else local
    return (local > rounding / 4 * xp.max(sizes, axis=1)[:, None, None]) & (
        abs(gaps) > rounding * local
    )


def _reciprocal(gaps: Array, values: Array) -> Array:
    resolved = is_resolved(gaps, values)
    return resolved / namespace(gaps).where(resolved, gaps, 1)


@functools.lru_cache(maxsize=8)
def _masks(size: int) -> tuple[Constant, Constant]:
    """The identity, and the upper triangle with half of the diagonal."""
    return Constant(np.eye(size)), Constant(np.tri(size).T - np.eye(size) / 2)


def joined(stacks: list[Array], axis: int) -> Array:
    """torch can batch gradients through `cat`, but not through its alias."""
    xp = namespace(stacks[0])
    return (np.concatenate if xp is np else xp.cat)(stacks, axis)


def _mirrored(square: Array) -> Array:
    """The Hermitian faces with these upper triangles."""
    half = square * _masks(square.shape[1])[1].like(square)
    return half + adjoint(half)


def _through_phases(vectors: Array, by_vectors: Array, *others: tuple[Array, Array]) -> Array:
    """The gradient by `vectors`, given that the sign convention turns them, and `others` too."""
    if not is_complex(vectors):
        return by_vectors
    weights, pairs = convention(vectors), [(vectors, by_vectors), *others]
    turning: Array = sum((first.conj() * second).sum(-2).imag for first, second in pairs)
    sums = (weights @ vectors).real
    return by_vectors - weights.T * (1j * turning[:, None] / (sums + (sums == 0)))


def svd(
    _: Array, left: Array, values: Array, right_h: Array, *gradients: Array
) -> tuple[Array, ...]:
    (by_left, by_values, by_right_h), right = gradients, adjoint(right_h)
    by_left = _through_phases(left, by_left, (by_right_h.mT, right_h.mT))
    within_left, within_right = adjoint(left) @ by_left, by_right_h @ right
    turn_left, turn_right = within_left - adjoint(within_left), adjoint(within_right) - within_right
    across, down = values[:, None, :], values[:, :, None]
    core = (
        by_values[:, None] * _masks(values.shape[1])[0].like(values)
        + (turn_left + turn_right) * (_reciprocal(across - down, values) / 2)
        + (turn_left - turn_right) * (_reciprocal(across + down, values) / 2)
    )
    # Only the vectors of the longer side can leave their own span.
    inverses = _reciprocal(across, values)
    if left.shape[1] > left.shape[2]:
        return ((left @ (core - within_left * inverses) + by_left * inverses) @ right_h,)
    if right.shape[1] > right.shape[2]:
        inverses = inverses.mT
        return (left @ ((core - inverses * within_right) @ right_h + inverses * by_right_h),)
    return (left @ core @ right_h,)


def eigh(_: Array, values: Array, vectors: Array, by_values: Array, by_vectors: Array) -> Parts:
    inverse = adjoint(vectors)
    within = inverse @ _through_phases(vectors, by_vectors)
    gaps = values[:, None, :] - values[:, :, None]
    core = (within - adjoint(within)) * (_reciprocal(gaps, values) / 2)
    core = core + by_values[:, None] * _masks(values.shape[1])[0].like(values)
    return (vectors @ core @ inverse,)


def qr(stack: Array, basis: Array, upper: Array, by_basis: Array, by_upper: Array) -> Parts:
    side = upper.shape[1]
    if side < upper.shape[2]:  # The columns past the first square are only projected.
        by_basis = by_basis + stack[..., side:] @ adjoint(by_upper[..., side:])
        (first,) = qr(stack, basis, upper[..., :side], by_basis, by_upper[..., :side])
        return (joined([first, basis @ by_upper[..., side:]], 2),)
    lower = adjoint(upper)
    turn = _mirrored(by_upper @ lower - adjoint(basis) @ by_basis)
    return ((by_basis + basis @ turn) @ triangular_inverse(lower),)


def cholesky(_: Array, lower: Array, by_lower: Array) -> Parts:
    inverse = triangular_inverse(lower)
    return (adjoint(inverse) @ (_mirrored(adjoint(by_lower) @ lower) / 2) @ inverse,)


def inverse(_: Array, result: Array, by_result: Array) -> Parts:
    back = adjoint(result)
    return (-(back @ by_result @ back),)


def solve(stack: Array, _: Array, solution: Array, by_solution: Array) -> Parts:
    # Aᴴx = b is Aᵀx̄ = b̄, which needs no conjugate of A.
    by_sides = linalg_for(stack).solve(stack.mT, by_solution.conj()).conj()
    return by_sides @ -adjoint(solution), by_sides


def pseudo_inverse(stack: Array, result: Array, by_result: Array) -> Parts:
    """At constant rank (Golub and Pereyra, 1973). Repeated singular values make no difference."""
    if stack.shape[1] < stack.shape[2]:
        return (pseudo_inverse(stack.mT, result.mT, by_result.mT)[0].mT,)
    back, pull = adjoint(result), adjoint(by_result)
    # The inverse times itself could leave the range.
    scale = namespace(stack).max(abs(detach(result)), axis=(1, 2), keepdims=True)
    scale = scale + (scale == 0)
    outward, inward = pull * scale @ ((unit := result / scale) @ back), result @ pull
    sideways = inward - inward @ (result @ stack)
    return (outward - stack * scale @ (unit @ outward) + back @ (sideways - adjoint(inward)),)
