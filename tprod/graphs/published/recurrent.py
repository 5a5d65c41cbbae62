"""The recurrent baselines of the TM-GCN paper. Each makes one pass through the windows."""

import torch
from torch import Tensor, nn

from tprod.graphs.dynamic import DynamicGraph
from tprod.graphs.published.networks import EDGE_LIFE, WIDTH, propagated
from tprod.nn.graph_filters.operators import SparseMatrix
from tprod.nn.tensor_nets.heads import uniform_parameter


class _OnSnapshots(nn.Module):
    first: Tensor
    """Cₜ Xₜ, as (windows, features, nodes)."""

    def __init__(self, graph: DynamicGraph) -> None:
        super().__init__()
        self.register_buffer(
            "first", torch.tensor(propagated(graph, "identity")).mT.contiguous(), False
        )


class WDGCN(_OnSnapshots):
    """ReLU(Cₜ Xₜ W), then a shared LSTM with a sigmoid candidate (Manessi et al., 2020)."""

    def __init__(self, graph: DynamicGraph, generator: torch.Generator) -> None:
        super().__init__(graph)
        self.W = nn.Parameter(torch.randn(WIDTH, self.first.shape[1], generator=generator))
        self.gates = nn.Parameter(torch.randn(4 * WIDTH, 2 * WIDTH + 1, generator=generator))

    def forward(self, windows: int) -> Tensor:
        hidden = cell = self.first.new_zeros(WIDTH, self.first.shape[2])
        weights, bias, outputs = self.gates[:, :-1], self.gates[:, -1:], []
        for inputs in (self.W @ self.first[:windows]).relu().unbind():
            gates = torch.addmm(bias, weights, torch.cat([inputs, hidden])).sigmoid()
            keep, admit, candidate, show = gates.chunk(4)
            cell = torch.addcmul(keep * cell, admit, candidate)
            hidden = show * cell.tanh()
            outputs.append(hidden)
        return torch.stack(outputs)


class EvolvingWeights(nn.Module):
    """A GRU whose state is a layer's W, and whose input is the nodes that rank highest."""

    start: Tensor

    def __init__(self, features: int, generator: torch.Generator) -> None:
        super().__init__()
        self.direction = uniform_parameter((features,), features, generator)
        self.from_input = uniform_parameter((3, features, features), features, generator)
        self.from_state = uniform_parameter((3, features, features), features, generator)
        self.bias = nn.Parameter(torch.zeros(3, features, WIDTH))
        self.register_buffer("start", torch.randn(features, WIDTH, generator=generator))

    def forward(self, inputs: Tensor) -> Tensor:
        """Wₜᵀ (windows, width, features), for inputs (windows, features, nodes)."""
        unit = self.direction / self.direction.norm()
        top = (unit.detach() @ inputs.detach()).topk(min(WIDTH, inputs.shape[2])).indices
        chosen = inputs.gather(2, top[:, None].expand(-1, inputs.shape[1], -1))
        summary = nn.functional.pad(chosen * (unit @ chosen)[:, None], (0, WIDTH - top.shape[1]))
        state, states, (gating, proposing) = self.start, [], self.from_state.split(2)
        driven = self.from_input @ summary[:, None] + self.bias
        for gates, proposal in zip(driven[:, :2].unbind(), driven[:, 2].unbind(), strict=True):
            update, reset = (gates + gating @ state).sigmoid()
            state = torch.lerp(state, (proposal + proposing[0] @ (reset * state)).tanh(), update)
            states.append(state)
        return torch.stack(states).mT


class EvolveGCN(_OnSnapshots):
    """EvolveGCN-H with one linear layer, or two with a ReLU between (Pareja et al., 2020)."""

    features: Tensor

    def __init__(self, graph: DynamicGraph, layers: int, generator: torch.Generator) -> None:
        super().__init__(graph)
        self.register_buffer("features", torch.tensor(graph.features().T.copy()), False)
        sizes = (self.first.shape[1], WIDTH)[:layers]
        self.weights = nn.ModuleList(EvolvingWeights(size, generator) for size in sizes)
        if layers > 1:
            self.adjacency = SparseMatrix(graph.adjacency(EDGE_LIFE).block_diagonal())

    def forward(self, windows: int) -> Tensor:
        if len(self.weights) == 1:
            return self.weights[0](self.features[:windows]) @ self.first[:windows]
        hidden = (self.weights[0](self.features) @ self.first).relu()
        spread = self.adjacency(hidden.mT.flatten(0, 1)).view(hidden.mT.shape).mT
        return self.weights[1](hidden[:windows]) @ spread[:windows]
