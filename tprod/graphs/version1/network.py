"""The network, whose weights come from a file."""

import numpy as np
import torch
from torch import Tensor, nn

from tprod.arrays import Array
from tprod.graphs.published.networks import Network
from tprod.graphs.sampling import Items
from tprod.graphs.version1.features import Features

_WIDTH = 32


class Version1Network(Network):
    """A small network on hand-made features of both ends and of the pair."""

    def __init__(self, features: Features, ends: int, classes: int) -> None:
        super().__init__()
        self.features, nothing = features, np.zeros(1, int)
        inputs = features.of_nodes(nothing, nothing).shape[1]
        joint = _WIDTH if ends == 1 else 3 * _WIDTH + features.of_pairs(*[nothing] * 3).shape[1]
        sizes = [(inputs, _WIDTH), (joint, 2 * _WIDTH), (2 * _WIDTH, _WIDTH), (_WIDTH, classes - 1)]
        self.weights = nn.ParameterList(torch.zeros(outputs, inputs) for inputs, outputs in sizes)
        self.biases = nn.ParameterList(torch.zeros(outputs) for _, outputs in sizes)

    def inputs(self, window: Array, items: Items) -> list[Tensor]:
        rows = [np.stack([self.features.of_nodes(window, x) for x in items.ends], axis=1)]
        if items.target is not None:
            rows.append(self.features.of_pairs(window, items.source, items.target))
        return [self._beside_weights(part) for part in rows]

    def forward(self, nodes: Tensor, pairs: Tensor | None = None) -> Tensor:
        def layer(number: int, values: Tensor) -> Tensor:
            return nn.functional.linear(values, self.weights[number], self.biases[number])

        ends = layer(0, nodes.float() - 1).relu()
        joint = [ends.flatten(1)]
        if pairs is not None:
            joint += [torch.mul(*ends.unbind(1)), pairs.float()]
        return layer(3, layer(2, layer(1, torch.cat(joint, dim=1)).relu()).relu()).T[None]
