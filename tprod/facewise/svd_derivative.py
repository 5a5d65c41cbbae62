"""The derivative of the thin SVD (Seeger et al., 2017), for complex faces.

Here and in the other derivatives, `by_x` is the gradient of the loss by x.
"""

from tprod.arrays import Array
from tprod.facewise.gaps import is_resolved, on_diagonal, over_differences, reciprocal
from tprod.facewise.routines.primitives import adjoint
from tprod.facewise.signs import through_convention


def pull_back(_: Array, left: Array, values: Array, right_h: Array, *gradients: Array) -> Array:
    by_left, by_values, by_right_h = gradients
    by_left = through_convention(left, by_left, (by_right_h.mT, right_h.mT))
    within_left, within_right = adjoint(left) @ by_left, by_right_h @ adjoint(right_h)
    turn_left, turn_right = within_left - adjoint(within_left), adjoint(within_right) - within_right
    across = values[:, None, :]
    sums = across + across.mT
    core = on_diagonal(by_values) + 0.5 * (
        over_differences(turn_left + turn_right, values, by_left, by_right_h)
        + (turn_left - turn_right) * reciprocal(sums, is_resolved(sums, values))
    )
    # Only the vectors of the longer side can leave their own span.
    inverses = reciprocal(across, is_resolved(across, values))
    if left.shape[1] > left.shape[2]:
        return (left @ (core - within_left * inverses) + by_left * inverses) @ right_h
    if right_h.shape[2] > right_h.shape[1]:
        inverses = inverses.mT
        return left @ ((core - inverses * within_right) @ right_h + inverses * by_right_h)
    return left @ core @ right_h
