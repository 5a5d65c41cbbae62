"""Q f(Λ) Qᴴ for Hermitian faces A = QΛQᴴ, with the true derivative at repeated eigenvalues too.

Q has no derivative there, but the product has. It depends on Q only through the divided differences
(f(λᵢ) − f(λⱼ)) / (λᵢ − λⱼ), which become f's slope (Daleckii and Krein, 1965).
"""

from collections.abc import Callable

from tprod.arrays import Array, cast, detach, fresh_copy, precision, working_dtype
from tprod.facewise.gaps import identity, reciprocal, rounding
from tprod.facewise.routines.primitives import adjoint
from tprod.runtime.internals.torch_modes import may_be_within_torch_func
from tprod.runtime.kernels import Derivative, kernel

Function = Callable[[Array], Array]


def divided_differences(function: Function, values: Array, gains: Array, errors: Array) -> Array:
    """(faces, n, n), with zeros on the diagonal, for torch's `values` and their `gains`.

    Rounding has moved the values of each face by up to its entry of `errors`.
    """
    across, heights, eps = values[:, None], gains[:, None], float(precision(values).eps)
    gaps, rises = across - across.mT, heights - heights.mT
    is_pair, errors = identity(values.shape[1]).like(values) == 0, errors[:, None, None]
    is_narrow = is_pair & (abs(gaps) <= errors / eps**0.5)
    is_flat = is_pair & (abs(rises) <= eps**0.5 * abs(heights))
    if not (is_narrow | is_flat).any():
        return rises * reciprocal(gaps, is_pair)
    slopes = _slopes(function, detach(values)).nan_to_num(0, 0, 0)[:, None]
    slopes = (slopes + slopes.mT) / 2
    # The slope stands in where the gap is only rounding, or the quotient has no digits to add.
    is_tangent = is_pair & (
        (abs(gaps) <= errors / 4)
        | (abs(gaps) <= rounding(values) * abs(across).maximum(abs(across).mT))
        | (abs(slopes * gaps - rises) <= 4 * eps * (abs(heights) + abs(heights).mT))
    )
    return rises * reciprocal(gaps, is_pair & ~is_tangent) + slopes * is_tangent


def _slopes(function: Function, values: Array) -> Array:
    import torch

    if may_be_within_torch_func():
        return torch.func.grad(lambda x: function(x).sum())(values).detach()
    # Hooks of its own keep this graph out of any checkpoint.
    with torch.autograd.graph.saved_tensors_hooks(detach, detach):
        total = function(leaf := values.clone().requires_grad_()).sum()
    slopes = torch.autograd.grad(total, leaf, allow_unused=True)[0] if total.requires_grad else None
    return torch.zeros_like(values) if slopes is None else slopes


def _scores(vectors: Array, signal: tuple[Array, ...]) -> Array:
    return adjoint(vectors) @ signal[0] if signal else adjoint(vectors)


def _pull_back(
    _: Array, gains: Array, divided: Array, vectors: Array, *rest: Array
) -> tuple[Array | None, ...]:
    signal, gradient = rest[:-2], rest[-1]
    pulled = adjoint(vectors) @ gradient
    within = pulled @ adjoint(_scores(vectors, signal))
    by_faces = vectors @ (divided * (within + adjoint(within)) / 2) @ adjoint(vectors)
    by_signal = vectors @ (gains[..., None] * pulled) if signal else None
    found = by_faces, fresh_copy(within.diagonal(0, 1, 2).real), None, None, by_signal
    return found[: 4 + len(signal)]


@kernel(derivative=Derivative(_pull_back, on_any_device=True))
def compose(_: Array, gains: Array, divided: Array, vectors: Array, *signal: Array) -> Array:
    """Q diag(gains) Qᴴ, times the signal if there is one. A and `divided` serve the derivative."""
    return vectors @ cast(gains[..., None] * _scores(vectors, signal), working_dtype(vectors))
