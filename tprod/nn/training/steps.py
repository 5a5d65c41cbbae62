"""One step of an optimiser, which a CUDA device replays as a graph."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_WARM_UP_STEPS = 3


class Step:
    """`step(*batch)` takes one step of `optimizer` on `loss(*batch)`, and returns that loss.

    The kernels of a small network take less time than Python takes to launch them. With `capture`,
    a step on a CUDA device is recorded after three ordinary ones, once for each shape of batch, and
    then replayed with one launch. `loss` must then do the same work every time and never wait for
    the device, Adam must be `capturable`, and a learning rate that changes must be a tensor.
    """

    def __init__(
        self, loss: Callable[..., Tensor], optimizer: torch.optim.Optimizer, capture: bool = True
    ) -> None:
        self.loss, self.optimizer = loss, optimizer
        self._device = optimizer.param_groups[0]["params"][0].device
        is_captured = capture and self._device.type == "cuda"
        self._stream = torch.cuda.Stream(self._device) if is_captured else None
        self._seen: Counter[Any] = Counter()
        self._graphs: dict[Any, tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]] = {}

    def __call__(self, *batch: Tensor) -> Tensor:
        if self._stream is None:
            return self._take(*batch)
        kind = tuple((part.shape, part.dtype) for part in batch)
        if kind not in self._graphs:
            self._seen[kind] += 1
            if self._seen[kind] <= _WARM_UP_STEPS:
                return self._warm_up(self._stream, *batch)
            self._graphs[kind] = self._record(*batch)
        graph, inputs, loss = self._graphs[kind]
        for recorded, part in zip(inputs, batch, strict=True):
            recorded.copy_(part)
        graph.replay()
        return loss.clone()

    def _take(self, *batch: Tensor) -> Tensor:
        self.optimizer.zero_grad()
        loss = self.loss(*batch)
        loss.backward()
        self.optimizer.step()
        return loss.detach()

    def _warm_up(self, stream: torch.cuda.Stream, *batch: Tensor) -> Tensor:
        """Libraries set up their workspaces for each stream, which they cannot do in a graph."""
        usual = torch.cuda.current_stream(self._device)
        stream.wait_stream(usual)
        with torch.cuda.stream(stream):
            loss = self._take(*batch)
        usual.wait_stream(stream)
        return loss

    def _record(self, *batch: Tensor) -> tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]:
        graph, inputs = torch.cuda.CUDAGraph(), [part.clone() for part in batch]
        with torch.cuda.device(self._device), torch.cuda.graph(graph, stream=self._stream):
            return graph, inputs, self._take(*inputs)
