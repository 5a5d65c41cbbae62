"""Derivatives of the SVD and of eigh that stay finite at repeated and zero values.

Vectors of a repeated value can turn freely among themselves, and so can a complex vector's
phase. Such turns get no gradient. This module is imported only when torch is recording.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Factorise = Callable[[Tensor], tuple[Tensor, ...]]


def _reciprocal(gaps: Tensor, values: Tensor) -> Tensor:
    """1 / gaps, and 0 for the gaps that rounding alone could have made."""
    sizes = values.detach().abs()
    rounding = 8 * values.shape[-1] ** 0.5 * torch.finfo(values.dtype).eps
    # A gap is judged beside its own two values, so that one dominant value hides no real gaps.
    local = sizes[:, None, :]
    local = torch.maximum(local, local.mT) if gaps.shape[1] > 1 else local
    is_zero = local <= rounding / 4 * sizes.amax(dim=-1)[:, None, None]
    resolved = ~is_zero & (gaps.abs() > rounding * local)
    return resolved / torch.where(resolved, gaps, 1)


class _Factorisation(torch.autograd.Function):
    """Runs the fast factorisation that it is given, and keeps the factors for the derivative."""

    @staticmethod
    def forward(stack: Tensor, factorise: Factorise) -> tuple[Tensor, ...]:
        return tuple(factor.clone() for factor in factorise(stack.detach()))

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: tuple[Tensor, ...]) -> None:
        ctx.save_for_backward(*output)


class ThinSVD(_Factorisation):
    """U, σ and Vᴴ of tall faces."""

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        left, values, right_h = ctx.saved_tensors
        by_left, by_values, by_right_h = gradients
        within_left, within_right = left.mH @ by_left, right_h @ by_right_h.mH
        turn_left, turn_right = within_left - within_left.mH, within_right - within_right.mH
        across, down = values[:, None, :], values[:, :, None]
        core = (
            torch.diag_embed(by_values)
            + (turn_left + turn_right) * _reciprocal(across - down, values) / 2
            + (turn_left - turn_right) * _reciprocal(across + down, values) / 2
        )
        outside = (by_left - left @ within_left) * _reciprocal(across, values)
        return (left @ core + outside) @ right_h, None


class Eigh(_Factorisation):
    """Eigenvalues and eigenvectors of Hermitian faces."""

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        values, vectors = ctx.saved_tensors
        by_values, by_vectors = gradients
        within = vectors.mH @ by_vectors
        gaps = values[:, None, :] - values[:, :, None]
        core = torch.diag_embed(by_values) + (within - within.mH) * _reciprocal(gaps, values) / 2
        return vectors @ core @ vectors.mH, None
