"""A flow as one autograd operation."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from tprod.arrays import Array, is_transformed
from tprod.nn.passes.flow import Flow, Side, Trace
from tprod.nn.passes.samples import SampleSchedule
from tprod.runtime.internals.torch_modes import never_compiled


def is_autocast(device: str) -> bool:
    return device != "meta" and torch.is_autocast_enabled(device)


def integrate(flow: Flow, start: Sequence[Tensor], reversible: bool = False) -> Sequence[Tensor]:
    """The final states. With `reversible`, the backward pass keeps nothing but those."""
    faces, device = flow.sides[0].faces, start[0].device.type
    inputs = (faces, flow.bias, *start)
    if is_autocast(device):
        return flow.run(start)
    if torch.compiler.is_compiling():
        return _integrate_eagerly(flow, start, True) if reversible else flow.run(start)
    if any(is_transformed(x) for x in inputs if x is not None):
        return flow.run(start)
    is_recorded = torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in inputs)
    return _Integration.apply(flow, (is_recorded, reversible), *inputs)


_integrate_eagerly = never_compiled(integrate)


class _Integration(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        flow: Flow,
        mode: tuple[bool, bool],
        faces: Tensor,
        bias: Tensor | None,
        *start: Tensor,
    ) -> tuple[Tensor, ...]:
        is_recorded, reversible = mode
        keeps_traces = is_recorded and not reversible
        schedule = ctx.schedule = SampleSchedule(start[0], faces, is_recorded)
        ctx.flow, local = flow, _within(schedule, flow)

        def run(states: list[Array]) -> tuple[list[Array], list[Trace]]:
            traces: list[Trace] = []
            return local.run(states, traces if keeps_traces else None), traces

        ends, traces = zip(*schedule.map(run, schedule.split(start)), strict=True)
        end = schedule.join(ends)
        kept = [schedule.export(x) for part in traces for trace in part for x in trace]
        ctx.local, ctx.keeps_traces = local, keeps_traces
        ctx.save_for_backward(faces, bias, *start, *(kept or end))
        return tuple(end)

    @staticmethod
    def backward(ctx: Any, *by_end: Tensor) -> tuple[Tensor | None, ...]:
        schedule, count, saved = ctx.schedule, 2 + len(by_end), ctx.saved_tensors
        inputs, kept, needed = saved[:count], saved[count:], ctx.needs_input_grad[2:]
        if torch.is_grad_enabled() or any(map(is_transformed, by_end)):
            return None, None, *_by_autograd(ctx.flow, inputs, needed, by_end)

        parts = schedule.split(by_end)
        work: list[Any]
        if ctx.keeps_traces:
            views = map(schedule.view, kept)
            traces = [[(next(views), next(views)) for _ in ctx.flow.kicks] for _ in parts]
            work = [(part, trace, ()) for part, trace in zip(parts, traces, strict=True)]
        else:
            work = [(part, (), end) for part, end in zip(parts, schedule.split(kept), strict=True)]
        wants_start = any(needed[2:])
        results = schedule.map(lambda job: ctx.local.pull_back(*job, wants_start), work)
        by_start, by_faces, by_bias = zip(*results, strict=True)
        bias = inputs[1]
        return (
            None,
            None,
            schedule.sum(by_faces),
            None if bias is None else schedule.sum(by_bias).sum_to_size(bias.shape),
            *(schedule.join(by_start) if wants_start else [None] * len(by_end)),
        )


def _within(schedule: SampleSchedule, flow: Flow) -> Flow:
    direct, transposed = (
        Side(schedule.view(analysis), schedule.factor(faces), schedule.view(synthesis))
        for analysis, faces, synthesis in flow.sides
    )
    return flow._replace(sides=(direct, transposed), bias=schedule.view(flow.bias))


def _by_autograd(
    flow: Flow, inputs: Sequence[Tensor], needed: Sequence[bool], by_end: Sequence[Tensor]
) -> list[Tensor | None]:
    """For second derivatives and batched gradients, which must see each operation."""
    is_recorded = torch.is_grad_enabled()
    with torch.enable_grad():
        # Fresh views, so that nothing that led to one input counts towards another.
        faces, bias, *start = inputs = [x if x is None else x.view_as(x) for x in inputs]
        sides = flow.sides[0]._replace(faces=faces), flow.sides[1]._replace(faces=faces.mT)
        end = flow._replace(sides=sides, bias=bias).run(start)
    wanted = [x for x, is_needed in zip(inputs, needed, strict=True) if is_needed]
    found = iter(torch.autograd.grad(end, wanted, by_end, create_graph=is_recorded))
    return [next(found) if is_needed else None for is_needed in needed]
