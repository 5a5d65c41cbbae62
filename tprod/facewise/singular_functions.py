"""U f(Σ) Vᴴ under autograd, with the true derivative at repeated and zero singular values too.

U and V have no derivative there, but the product has. It depends on them only through the divided
differences (f(σᵢ) − f(σⱼ)) / (σᵢ − σⱼ), which stay finite (Lewis and Sendov, 2005).
"""

from collections.abc import Callable
from typing import NamedTuple

from tprod.arrays import Array, namespace
from tprod.facewise.gaps import reciprocal
from tprod.facewise.routines.primitives import adjoint
from tprod.facewise.svd import thin_svd
from tprod.runtime.kernels import Derivative, kernel
from tprod.runtime.schedule import map_faces


class Rule(NamedTuple):
    """A function f that is smooth on the singular values that it keeps, and 0 on the others."""

    keeps: Callable[[Array], Array]
    """From the values of all faces."""
    gain: Callable[[Array], Array]
    """f of kept values."""
    divided_difference: Callable[[Array, Array], Array | float]
    """Of two kept values, in a form that holds when they are equal."""


def singular_function(faces: Array, real: Array | None, rule: Rule) -> Array:
    """U f(Σ) Vᴴ for each of the faces."""
    left, values, right_h, _ = map_faces(thin_svd, faces, real=real)
    return map_faces(_compose.using(rule=rule), faces, left, values, right_h, rule.keeps(values))


def _gains(values: Array, is_kept: Array, rule: Rule) -> Array:
    return rule.gain(namespace(values).where(is_kept, values, 1)) * is_kept


def _pull_back(*arguments: Array, rule: Rule) -> Array:
    _, left, values, right_h, is_kept, _, gradient = arguments
    xp, gains = namespace(values), _gains(values, is_kept, rule)[:, None]
    across, kept = values[:, None], is_kept[:, None]
    safe, sums = xp.where(kept, across, 1), across + across.mT
    on_hermitian = (gains - gains.mT) * reciprocal(across - across.mT, kept != kept.mT)
    on_hermitian = on_hermitian + (kept & kept.mT) * rule.divided_difference(safe, safe.mT)
    # f is odd, so this is its divided difference at σᵢ and −σⱼ. At two zeros that is its slope.
    on_skew = xp.where(sums > 0, (gains + gains.mT) * reciprocal(sums, sums > 0), on_hermitian)
    on_outside = on_skew.diagonal(0, 1, 2)

    is_tall = left.shape[1] > left.shape[2]
    half = gradient @ adjoint(right_h) if is_tall else adjoint(left) @ gradient
    within = adjoint(left) @ half if is_tall else half @ adjoint(right_h)
    core = (on_hermitian * (within + adjoint(within)) + on_skew * (within - adjoint(within))) / 2
    # The last terms are for the part of the gradient outside the span of the longer vectors.
    if is_tall:
        on_outside = on_outside[:, None]
        return (left @ (core - within * on_outside) + half * on_outside) @ right_h
    on_outside = on_outside[..., None]
    return left @ ((core - on_outside * within) @ right_h + on_outside * half)


@kernel(derivative=Derivative(_pull_back, on_any_device=True))
def _compose(
    _: Array, left: Array, values: Array, right_h: Array, is_kept: Array, *, rule: Rule
) -> Array:
    return left * _gains(values, is_kept, rule)[:, None] @ right_h
