"""A whole VNN as one autograd operation on the host, for a covariance matrix.

Its products are narrow, and autograd's passes between them cost more than they do. Here each face,
which is a member of an ensemble or one covariance of a sweep, goes through all layers in cache.
"""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tprod.arrays import Array, host_view, is_transformed
from tprod.faces.polynomial import terms
from tprod.faces.samples import in_torchs_place
from tprod.faces.slices import activate, times_slope
from tprod.faces.threads import split, thread_count
from tprod.nn.operators import Operator

General = Callable[[Sequence[Tensor]], Tensor]

_ENTRIES_FOR_A_THREAD = 2**17
# Beyond these, reading the covariance takes the time, and BLAS shares that out better.
_MANY_NODES = 1000


def suits(signal: Tensor, A: Operator, parameters: Sequence[Tensor]) -> bool:
    return (
        A.transform.is_identity
        and not torch.compiler.is_compiling()
        and not torch.is_autocast_enabled("cpu")
        and signal.itemsize >= 4
        and signal.numel() > 0
        and host_view(signal) is not None
        and all(x.is_cpu and x.dtype == signal.dtype and not is_transformed(x) for x in parameters)
    )


class HostVNN(torch.autograd.Function):
    """From a signal (faces, 1, samples, nodes) to outputs (faces, samples, outputs).

    The parameters are the readout (faces, outputs, features, nodes or 1), and then each layer's
    weight and bias. Any of these, and the operator, may have one face for all.
    """

    @staticmethod
    def forward(
        ctx: Any, general: General | None, A: Operator, signal: Tensor, *parameters: Tensor
    ) -> Tensor:
        """`general` does the same in autograd. It is None where no gradient will be asked for."""
        groups = A.right_factors(signal), [x.numpy(force=True) for x in (signal, *parameters)]

        def run(job: tuple[int, slice]) -> tuple[Array, _Face | None]:
            factors, (inputs, *rest) = ([x[job[0] % len(x)] for x in group] for group in groups)
            own = _Face(factors, inputs[:, job[1]], *rest)
            return own.forward(), own if general else None

        count = max(len(x) for group in groups for x in group)
        ctx.jobs = _jobs(count, signal, parameters)
        outputs, ctx.faces = zip(*_for_faces(run, ctx.jobs, signal), strict=True)
        ctx.general = general
        ctx.save_for_backward(signal, *parameters)
        return torch.from_numpy(np.concatenate(outputs).reshape(count, signal.shape[2], -1))

    @staticmethod
    def backward(ctx: Any, by_outputs: Tensor) -> tuple[Tensor | None, ...]:
        signal, *parameters = ctx.saved_tensors
        if torch.is_grad_enabled() or is_transformed(by_outputs):
            found = torch.func.vjp(ctx.general, parameters)[1](by_outputs)[0]
            return None, None, None, *found
        pulls = by_outputs.numpy(force=True)
        jobs = [(face, pulls[job]) for face, job in zip(ctx.faces, ctx.jobs, strict=True)]
        by_face = _for_faces(lambda job: job[0].backward(job[1]), jobs, signal)
        gradients = (
            torch.from_numpy(np.array(parts if len(parts) == len(own) else [sum(parts)]))
            for parts, own in zip(zip(*by_face, strict=True), parameters, strict=True)
        )
        return None, None, None, *gradients


def _jobs(count: int, signal: Tensor, parameters: Sequence[Tensor]) -> list[tuple[int, slice]]:
    """A face and its samples for each task. A lone face shares its samples among the threads."""
    _, _, samples, nodes = signal.shape
    entries = samples * nodes * parameters[0].shape[2]
    if count > 1 or entries < 2 * _ENTRIES_FOR_A_THREAD or nodes > _MANY_NODES:
        return [(face, slice(None)) for face in range(count)]
    threads = min(thread_count(), entries // _ENTRIES_FOR_A_THREAD)
    return [(0, part) for part in split(samples, samples, threads)]


def _for_faces(task: Callable[[Any], Any], jobs: Sequence[Any], signal: Tensor) -> list[Any]:
    return in_torchs_place(task, jobs, "numpy" if signal.shape[3] > _MANY_NODES else None)


class _Face:
    """Signals are (features, samples, nodes), and weights (out, taps, in)."""

    def __init__(self, factors: list[Any], signal: Array, readout: Array, *rest: Array) -> None:
        self.factors, self.readout = factors, readout
        self.layers = list(zip(rest[::2], rest[1::2], strict=True))
        # The one input feature's powers are the first layer's features, and a row of ones its bias.
        powers = _powers(factors, signal, rest[0].shape[1])
        self.signals = [np.concatenate([*powers, np.ones_like(signal)])]

    def forward(self) -> Array:
        for number, (weight, bias) in enumerate(self.layers):
            signal = self.signals[-1]
            if number == 0:
                mixed = _mix(np.column_stack([weight[..., 0], bias]), signal)
            else:
                mixed = _bank(weight, _powers(self.factors, signal, weight.shape[1]))
                mixed += bias[:, None, None]
            self.signals.append(activate(mixed, "relu"))
        return np.add.reduce(self.signals[-1] @ self._each_node().transpose(1, 2, 0))

    def backward(self, by_output: Array) -> list[Array]:
        by_readout = (by_output.T @ self.signals[-1]).swapaxes(0, 1)
        if self.readout.shape[2] == 1:
            by_readout = by_readout.sum(axis=2, keepdims=True)
        # With one output, a second of zeros lets BLAS form the outer products.
        padding = [np.zeros_like(by_output)] * (len(self.readout) == 1)
        readout = np.repeat(self._each_node(), 1 + len(padding), axis=0).swapaxes(0, 1)
        by_signal, gradients = np.hstack([by_output, *padding]) @ readout, []
        adjoint = [factor.T for factor in reversed(self.factors)]
        for number in reversed(range(len(self.layers))):
            weight, inputs = self.layers[number][0], _flat(self.signals[number])
            by_mixed = times_slope(by_signal, self.signals[number + 1], "relu")
            if number == 0:
                both = _flat(by_mixed) @ inputs.T
                gradients += [both[:, -1], both[:, :-1, None]]
                continue
            # The derivative of a filter bank is the bank of transposed weights, on Cᵀ.
            powers = list(_powers(adjoint, by_mixed, weight.shape[1]))
            by_weight = np.stack([_flat(power) @ inputs.T for power in powers], axis=1)
            gradients += [_flat(by_mixed) @ self.signals[0][-1].ravel(), by_weight]
            by_signal = _bank(weight.T, iter(powers))
        return [by_readout, *reversed(gradients)]

    def _each_node(self) -> Array:
        nodes = self.signals[0].shape[2]
        return (
            np.repeat(self.readout, nodes, axis=2) if self.readout.shape[2] == 1 else self.readout
        )


def _powers(factors: list[Any], signal: Array, taps: int) -> Iterator[Array]:
    def times(term: Array) -> Array:
        rows = term.reshape(-1, term.shape[2])
        return functools.reduce(operator.matmul, factors, rows).reshape(term.shape)

    return terms(times, signal, taps, "monomial")


def _bank(weight: Array, powers: Iterator[Array]) -> Array:
    mixed = (_mix(np.ascontiguousarray(weight[:, k]), power) for k, power in enumerate(powers))
    return functools.reduce(operator.iadd, mixed)


def _mix(matrix: Array, signal: Array) -> Array:
    return (matrix @ _flat(signal)).reshape(-1, *signal.shape[1:])


def _flat(signal: Array) -> Array:
    return signal.reshape(len(signal), -1)
