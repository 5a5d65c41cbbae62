"""Our own routines as single operations of autograd, imported only while torch is recording.

Within one nothing is recorded, so a CPU tensor takes the host's route both ways. For a second
derivative the backward pass is recorded in its turn.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from tprod.runtime.internals.torch_modes import may_be_within_torch_func
from tprod.runtime.kernels import Stacks, each_stack, flattened

Step = Callable[..., Stacks]


class Multilinear(torch.autograd.Function):
    """A map that is linear in each operand. Its adjoints take the gradient and the others."""

    @staticmethod
    def forward(
        ctx: Any,
        compute: Callable[..., Tensor],
        adjoints: Sequence[Callable[..., Tensor]],
        *operands: Tensor,
    ) -> Tensor:
        ctx.adjoints = adjoints
        if len(operands) > 1:
            ctx.save_for_backward(*operands)
        return compute(*operands)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        operands, needed = ctx.saved_tensors, ctx.needs_input_grad[2:]
        found = [
            adjoint(gradient, *operands[:i], *operands[i + 1 :]) if needed[i] else None
            for i, adjoint in enumerate(ctx.adjoints)
        ]
        return None, None, *found


def record(compute: Step, pull_back: Step, count: int, *inputs: Tensor) -> Stacks:
    """`compute(*inputs)`, whose first `count` results have derivatives.

    `pull_back` takes the inputs, those results and their gradients, and gives the inputs'. It may
    leave out the last inputs, which then get none.
    """
    forms = []

    def compute_flat(*inputs: Tensor) -> tuple[Tensor, ...]:
        results = compute(*inputs)
        forms.append(each_stack(lambda _: True, results))
        return tuple(flattened(results))

    operation = _Transformable if may_be_within_torch_func() else _Recorded
    outputs = iter(operation.apply((compute_flat, pull_back, count), *inputs))
    return each_stack(lambda _: next(outputs), forms[0])


def _compute(rule: tuple[Step, Step, int], *inputs: Tensor) -> tuple[Tensor, ...]:
    return rule[0](*inputs)


def _keep(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    _, ctx.pull_back, ctx.count = inputs[0]
    ctx.mark_non_differentiable(*output[ctx.count :])
    ctx.save_for_backward(*inputs[1:], *output[: ctx.count])
    ctx.set_materialize_grads(False)


class _Recorded(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> tuple[Tensor, ...]:
        _keep(ctx, inputs, outputs := _compute(*inputs))
        return outputs

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        if all(gradient is None for gradient in gradients):  # Nothing used the results.
            return (None,) * len(ctx.needs_input_grad)
        saved = ctx.saved_tensors
        filled = [
            torch.zeros_like(result) if gradient is None else gradient
            for result, gradient in zip(saved[-ctx.count :], gradients, strict=False)
        ]
        found = ctx.pull_back(*saved, *filled)
        found = found if isinstance(found, tuple) else (found,)
        return None, *found, *(None,) * (len(saved) - ctx.count - len(found))


class _Transformable(_Recorded):
    """The form that `torch.func` needs, whose every call costs as much as a small SVD."""

    forward = staticmethod(_compute)  # type: ignore[assignment]
    setup_context = staticmethod(_keep)
