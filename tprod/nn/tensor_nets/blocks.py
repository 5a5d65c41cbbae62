"""Stacks of ⋆M layers that are steps of a differential equation (Newman et al., 2018)."""

import math
from collections.abc import Sequence
from typing import get_args

import torch
from torch import Tensor

from tprod.arrays import require_count
from tprod.nn.passes.flow import Flow, Kick
from tprod.nn.passes.integration import integrate, is_autocast
from tprod.nn.passes.slices import Activation
from tprod.nn.tensor_nets.linear import Bias, TensorWeights, along_tubes
from tprod.transforms import TransformLike


class Block(TensorWeights):
    """`depth` layers on (samples, rows, tubes), each with a W and a B of its own.

    Args:
        step: The h of the layers' formula.
        bias: True for a whole slice B, "tube" for one tube that all rows share, or False.
        activation: "tanh" or "relu".
        generator: The source of the first weights, in place of torch's global one.
    """

    def __init__(
        self,
        rows: int,
        tubes: int,
        depth: int = 1,
        step: float = 0.5,
        transform: TransformLike = "dct",
        bias: Bias = True,
        *,
        activation: Activation = "tanh",
        generator: torch.Generator | None = None,
    ) -> None:
        self.depth = require_count("depth", depth)
        if not 0 < step < math.inf:
            raise ValueError(f"step is {step!r}; it must be positive")
        if activation not in get_args(Activation):
            raise ValueError(f"activation is {activation!r}; use 'tanh' or 'relu'")
        super().__init__(
            (depth,), require_count("rows", rows), rows, tubes, transform, bias, generator
        )
        self.step, self.activation = float(step), activation

    def kicks(self, layer: int) -> list[Kick]:
        raise NotImplementedError

    def effective_weights(self) -> Tensor:
        """What the layers multiply by, in the form of `weight_faces`."""
        return self.weight_faces

    def forward(self, batch: Tensor) -> Tensor:
        return self._integrate(self._all_kicks(), self._start(batch))[0]

    def trajectory(self, batch: Tensor) -> list[Tensor]:
        """The input, and the activations after each layer."""
        states = self._start(batch)
        visited = [states[0]]
        for layer in range(self.depth):
            states = self._integrate(self.kicks(layer), states, only=layer)
            visited.append(states[0])
        return visited

    def _start(self, batch: Tensor) -> Sequence[Tensor]:
        return [batch]

    def _all_kicks(self) -> list[Kick]:
        return [kick for layer in range(self.depth) for kick in self.kicks(layer)]

    def _integrate(
        self,
        kicks: list[Kick],
        states: Sequence[Tensor],
        reversible: bool = False,
        only: int | None = None,
    ) -> list[Tensor]:
        device = states[0].device.type
        if reversible and is_autocast(device):  # Undoing a kick takes the full precision.
            with torch.autocast(device, enabled=False):
                widened = [state.to(self.weight_faces.dtype) for state in states]
                return self._integrate(kicks, widened, reversible)
        faces = self._faces(self.effective_weights())
        bias: Tensor | None = self.bias_slices
        if only is not None:
            kicks = [kick._replace(layer=0) for kick in kicks]
            faces, bias = faces[only : only + 1], None if bias is None else bias[only : only + 1]
        flow = Flow(kicks, self.activation, self.transform.sides(faces), bias)
        end = integrate(flow, [self._slices(state) for state in states], reversible)
        return [state.permute(1, 2, 0) for state in end]

    def extra_repr(self) -> str:
        return f"rows={self.in_rows}, depth={self.depth}, step={self.step}, {self.activation}"


class PlainBlock(Block):
    """A ← σ(W ⋆ A + B). It has no use for `step`."""

    def kicks(self, layer: int) -> list[Kick]:
        return [Kick(layer, 0, 0, None)]


class ResidualBlock(Block):
    """A ← A + h σ(W ⋆ A + B)."""

    def kicks(self, layer: int) -> list[Kick]:
        return [Kick(layer, 0, 0, self.step)]


class AntisymmetricBlock(ResidualBlock):
    """A ← A + h σ((W − Wᵀ − γI) ⋆ A + B), where γ is the attribute `damping`."""

    damping = 1e-4

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, damping={self.damping}"

    def effective_weights(self) -> Tensor:
        stored, transform = self.weight_faces, self.transform
        transposed = stored.mT
        # The identity tube is the one whose faces are all 1.
        unit = torch.ones_like(stored[0, :, 0, 0])
        if not transform.is_real:
            transposed = along_tubes(transform.conjugation, transposed)
            unit = transform.unit * transform.gain**0.5
        diagonal = torch.diag_embed(unit[:, None].expand(-1, self.in_rows))
        return stored - transposed - self.damping * diagonal


class LeapfrogBlock(Block):
    """Z ← Z − h σ(Wᵀ ⋆ A + B), then A ← A + h σ(W ⋆ Z + B), from Z = 0. It returns A.

    The map of (A, Z) preserves volume, and `inverse` undoes it. Setting the attribute `reversible`
    makes the backward pass undo each layer to find its activations again. Their memory then does
    not grow with depth, for about a third more time.

    >>> block, A = LeapfrogBlock(6, 5, depth=20).double(), torch.ones(2, 6, 5).double()
    >>> torch.allclose(block.inverse(*block.evolve(A))[0], A)
    True
    """

    reversible = False

    def kicks(self, layer: int) -> list[Kick]:
        return [Kick(layer, 0, 1, -self.step, transposed=True), Kick(layer, 1, 0, self.step)]

    def forward(self, batch: Tensor) -> Tensor:
        return self.evolve(batch)[0]

    def evolve(self, A: Tensor, Z: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """A and Z after the last layer."""
        start = self._start(A) if Z is None else [A, Z]
        A, Z = self._integrate(self._all_kicks(), start, self.reversible)
        return A, Z

    def inverse(self, A: Tensor, Z: Tensor) -> tuple[Tensor, Tensor]:
        """The A and Z that `evolve` takes to these."""
        kicks = [kick._replace(step=-(kick.step or 0)) for kick in reversed(self._all_kicks())]
        A, Z = self._integrate(kicks, [A, Z], self.reversible)
        return A, Z

    def _start(self, batch: Tensor) -> Sequence[Tensor]:
        return [batch, batch.new_zeros(()).expand_as(batch)]
