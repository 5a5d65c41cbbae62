"""A whole VNN as one autograd operation on the host, for a covariance matrix.

Its products are narrow, and autograd's passes between them cost more than they do. A face is a
member of an ensemble or a covariance of a sweep. A few at a time go through all layers in cache.
"""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tprod.arrays import Array, is_transformed, suits_host
from tprod.facewise.polynomial import terms
from tprod.nn.graph_filters.operators import Operator
from tprod.nn.passes.samples import in_torchs_place
from tprod.nn.passes.slices import activate
from tprod.runtime.threads import split, thread_count

General = Callable[[Sequence[Tensor]], Tensor]

Job = tuple[slice, slice]
"""Faces and samples."""

# Of one layer's signal. With fewer, threads spend their time waiting for the interpreter.
_ENTRIES_FOR_A_THREAD = 2**17
_CACHED_ENTRIES = 2**19
_PADDING = np.array([1, 0], np.float32)
# Beyond these, reading the covariance takes the time, and BLAS shares that out better.
_MANY_NODES = 1000


def suits(signal: Tensor, A: Operator, parameters: Sequence[Tensor]) -> bool:
    """Whether `HostVNN` can take these arguments, and would be quicker than autograd."""
    _, first_weight, _, *later_layers = parameters
    has_many_faces = len(signal) > 1 or len(first_weight) > 1
    return (
        (has_many_faces or len(later_layers) > 0)
        and A.transform.is_identity
        and not torch.compiler.is_compiling()
        and not torch.is_autocast_enabled("cpu")
        and signal.itemsize >= 4
        and signal.numel() > 0
        and suits_host(signal)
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
        factors = A.right_factors(signal)
        arrays = [x.numpy(force=True) for x in (signal, *parameters)]

        def run(job: Job) -> tuple[Array, _Pass | None]:
            inputs, *rest = (x if len(x) == 1 else x[job[0]] for x in arrays)
            own = _Pass([_part(x, job[0]) for x in factors], inputs[:, :, job[1]], *rest)
            return own.forward(), own if general else None

        count = max(map(len, (*factors, *arrays)))
        is_dense = all(isinstance(x, np.ndarray) or len(x) == 1 for x in factors)
        ctx.jobs = _jobs(count, signal, parameters, is_dense)
        outputs, ctx.passes = zip(*_for_faces(run, ctx.jobs, signal), strict=True)
        ctx.general = general
        ctx.save_for_backward(signal, *parameters)
        return torch.from_numpy(np.concatenate(outputs, axis=int(count == 1)))

    @staticmethod
    def backward(ctx: Any, by_outputs: Tensor) -> tuple[Tensor | None, ...]:
        signal, *parameters = ctx.saved_tensors
        if torch.is_grad_enabled() or is_transformed(by_outputs):
            found = torch.func.vjp(ctx.general, parameters)[1](by_outputs)[0]
            return None, None, None, *found
        pulls = by_outputs.numpy(force=True)
        jobs = [(own, pulls[job]) for own, job in zip(ctx.passes, ctx.jobs, strict=True)]
        by_job = _for_faces(lambda job: job[0].backward(job[1]), jobs, signal)
        gradients = (
            torch.from_numpy(x if len(x) == len(own) else x.sum(axis=0, keepdims=True))
            for x, own in zip(
                map(np.concatenate, zip(*by_job, strict=True)), parameters, strict=True
            )
        )
        return None, None, None, *gradients


def _part(factor: Any, faces: slice) -> Any:
    """A stack for these faces, or one matrix for all of them."""
    part = factor if len(factor) == 1 else factor[faces]
    return part[0] if len(part) == 1 else part


def _jobs(count: int, signal: Tensor, parameters: Sequence[Tensor], is_dense: bool) -> list[Job]:
    _, _, samples, nodes = signal.shape
    entries = samples * nodes * max(x.shape[1] for x in parameters[1::2])
    if count > 1:
        most = _CACHED_ENTRIES // entries if is_dense else 1
        parts = split(count, most, 1 if count <= most else thread_count())
        return [(part, slice(None)) for part in parts]
    shares = entries // _ENTRIES_FOR_A_THREAD
    threads = 1 if shares < 2 or nodes > _MANY_NODES else min(thread_count(), shares)
    return [(slice(None), part) for part in split(samples, samples, threads)]


def _for_faces(task: Callable[[Any], Any], jobs: Sequence[Any], signal: Tensor) -> list[Any]:
    return in_torchs_place(task, jobs, "numpy" if signal.shape[3] > _MANY_NODES else None)


class _Pass:
    """Signals are (faces, features, samples, nodes), and weights (faces, out, taps, in)."""

    def __init__(self, factors: list[Any], signal: Array, readout: Array, *rest: Array) -> None:
        self.factors, self.readout = factors, readout
        self.layers = list(zip(rest[::2], rest[1::2], strict=True))
        # The one input feature's powers are the first layer's features, and a row of ones its bias.
        powers = list(_powers(factors, signal, rest[0].shape[2]))
        first = np.ones((len(powers[-1]), len(powers) + 1, *signal.shape[2:]), signal.dtype)
        for tap, power in enumerate(powers):
            first[:, tap : tap + 1] = power
        self.signals = [first]
        is_mean = readout.shape[3] == 1
        self.each_node = np.repeat(readout, signal.shape[3], axis=3) if is_mean else readout

    def forward(self) -> Array:
        for number, (weight, bias) in enumerate(self.layers):
            signal = self.signals[-1]
            if number == 0:
                mixed = _mix(np.concatenate([weight[..., 0], bias[..., None]], axis=2), signal)
            else:
                mixed = _bank(weight, _powers(self.factors, signal, weight.shape[2]))
                mixed += bias[..., None, None]
            activate(mixed.reshape(-1, *mixed.shape[2:]), "relu")
            self.signals.append(mixed)
        return np.add.reduce(self.signals[-1] @ self.each_node.transpose(0, 2, 3, 1), axis=1)

    def backward(self, by_output: Array) -> list[Array]:
        by_readout = (by_output.mT[:, None] @ self.signals[-1]).swapaxes(1, 2)
        if self.readout.shape[3] == 1:
            by_readout = by_readout.sum(axis=3, keepdims=True)
        readout = self.each_node
        if readout.shape[1] == 1:  # A second output of zeros lets BLAS form the outer products.
            by_output, readout = by_output * _PADDING, readout.repeat(2, 1)
        by_signal, gradients = by_output[:, None] @ readout.swapaxes(1, 2), []
        adjoint = [x.T if x.ndim == 2 else x.mT for x in reversed(self.factors)]
        for number in reversed(range(len(self.layers))):
            weight, inputs = self.layers[number][0], _flat(self.signals[number]).mT
            by_signal *= self.signals[number + 1] > 0
            if number == 0:
                both = _flat(by_signal) @ inputs
                gradients += [both[..., -1], both[..., :-1, None]]
                continue
            # The derivative of a filter bank is the bank of transposed weights, on Cᵀ.
            powers = list(_powers(adjoint, by_signal, weight.shape[2]))
            by_weight = np.stack([_flat(power) @ inputs for power in powers], axis=2)
            gradients += [_flat(by_signal) @ self.signals[0][0, -1].ravel(), by_weight]
            by_signal = _bank(weight.swapaxes(1, 3), iter(powers))
        return [by_readout, *reversed(gradients)]


def _powers(factors: list[Any], signal: Array, taps: int) -> Iterator[Array]:
    def times(term: Array) -> Array:
        rows = term.reshape(len(term), -1, term.shape[3])
        for factor in factors:
            if factor.ndim == 2:
                rows = (rows.reshape(-1, rows.shape[2]) @ factor).reshape(*rows.shape[:2], -1)
            else:
                rows = rows @ factor
        return rows.reshape(-1, *term.shape[1:])

    return terms(times, signal, taps, "monomial")


def _bank(weight: Array, powers: Iterator[Array]) -> Array:
    mixed = (_mix(np.ascontiguousarray(weight[:, :, k]), power) for k, power in enumerate(powers))
    return functools.reduce(operator.iadd, mixed)


def _mix(matrices: Array, signal: Array) -> Array:
    return (matrices @ _flat(signal)).reshape(-1, matrices.shape[1], *signal.shape[2:])


def _flat(signal: Array) -> Array:
    return signal.reshape(*signal.shape[:2], -1)
