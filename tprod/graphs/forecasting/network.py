"""The forecaster's network: a learned M along time, then graph filters."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, silu

from tprod.nn.tensor_nets.heads import uniform_parameter

_FACES, _LAYERS = 32, 3
# Below this share of all pairs, passing messages along the edges beats a dense product.
_DENSE_SHARE = 0.01
# The logarithm of an edge's weight has further to move than a network's weights have.
_EDGE_SPEED = 5.0


class ForecastNetwork(nn.Module):
    """From standardised (samples, nodes, history) to (samples, nodes, horizon).

    It corrects a linear forecast from each node's own past, which is all that it starts as.

    Args:
        edges: (2, count): each edge's receiving node and its sending one.
        strengths: The edges' positive weights, which each layer learns to rescale.
        own_past: (history, horizon): the linear forecast.
    """

    edges: Tensor
    strengths: Tensor
    own_past: Tensor

    def __init__(
        self, nodes: int, edges: Tensor, strengths: Tensor, own_past: Tensor, seed: int
    ) -> None:
        super().__init__()
        for name, data in {"edges": edges, "strengths": strengths, "own_past": own_past}.items():
            self.register_buffer(name, data, persistent=False)
        (history, horizon), generator = own_past.shape, torch.Generator().manual_seed(seed)
        self.M = uniform_parameter((_FACES, 2 * history), 2 * history, generator)
        self.of_nodes = uniform_parameter((nodes, 1, _FACES), _FACES, generator)
        self.taps = uniform_parameter((_LAYERS, _FACES, 2 * _FACES), 2 * _FACES, generator)
        self.biases = nn.Parameter(torch.zeros(_LAYERS, _FACES))
        self.rescaling = nn.Parameter(torch.zeros(_LAYERS, len(strengths)))
        self.readout = nn.Parameter(torch.zeros(horizon, _FACES))

    def forward(self, recent: Tensor) -> Tensor:
        tubes = recent.transpose(0, 1)
        # Neighbouring steps are nearly equal, so M is easier to learn on their differences too.
        signal = torch.cat([tubes, 2 * (tubes - tubes[..., -1:])], dim=2)
        faces = silu(linear(signal, self.M) + self.of_nodes)
        for taps, bias, rescaling in zip(self.taps, self.biases, self.rescaling, strict=True):
            spread = self._neighbours_mean(faces.flatten(1), rescaling).view_as(faces)
            faces = faces + silu(linear(torch.cat([faces, spread], dim=2), taps, bias))
        return (tubes @ self.own_past + linear(faces, self.readout)).transpose(0, 1)

    def _neighbours_mean(self, signal: Tensor, rescaling: Tensor) -> Tensor:
        (receiver, sender), nodes = self.edges, len(signal)
        weights = self.strengths * (_EDGE_SPEED * rescaling).exp()
        weights = weights / weights.new_zeros(nodes).index_add(0, receiver, weights)[receiver]
        if len(weights) > _DENSE_SHARE * nodes**2:
            return weights.new_zeros(nodes, nodes).index_put((receiver, sender), weights) @ signal
        messages = weights[:, None] * signal.index_select(0, sender)
        return torch.zeros_like(signal).index_add(0, receiver, messages)
