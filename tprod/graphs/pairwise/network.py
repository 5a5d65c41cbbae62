"""The default network: a TM-GCN layer under a learned bank of M's, and a head on both ends."""

import itertools

import torch
from torch import Tensor, nn

from tprod.graphs.pairwise import timeline
from tprod.nn.graph_filters.memory import CausalBank, MemoryLayer, logarithm, side_by_side
from tprod.nn.tensor_nets.heads import uniform_parameter

WIDTH = 48
_HIDDEN = (96, 48)


class PairwiseNetwork(nn.Module):
    """From the rows of a `Timeline` to logits.

    Args:
        bank: The M's.
        values: The number of the events' value channels.
        features: The numbers of means of given features, and of latest ones, in a node's row.
        ends: 2 to score pairs, and 1 to score nodes.
        outputs: The number of logits.
    """

    def __init__(
        self,
        bank: CausalBank,
        values: int,
        features: tuple[int, int],
        ends: int,
        outputs: int,
        generator: torch.Generator,
    ) -> None:
        super().__init__()
        counts, (means, latest) = timeline.NODE_COUNTS + 2 * values, features
        self.layer = MemoryLayer(counts, WIDTH, bank, counts=True, generator=generator)
        self.given = uniform_parameter((WIDTH, means * bank.size + latest), 1 + latest, generator)
        of_pairs = timeline.PAIR_COUNTS + 2 * values + timeline.PAIR_PRODUCTS
        joint = WIDTH if ends == 1 else 3 * WIDTH + of_pairs * bank.size + 1
        sizes = list(itertools.pairwise((joint, *_HIDDEN, outputs)))
        self.weights = nn.ParameterList(
            uniform_parameter((after, before), before / 3, generator) for before, after in sizes
        )
        self.biases = nn.ParameterList(torch.zeros(after) for _, after in sizes)

    def embed(self, counts: Tensor, products: Tensor, means: Tensor, latest: Tensor) -> Tensor:
        """(..., WIDTH), from `Timeline.node_rows`."""
        signal = self.layer.at_rows(counts.float(), products.float())
        if latest.shape[-1]:
            given = [side_by_side(self.layer.bank.mix(means.float())), latest.float()]
            signal = signal + torch.cat(given, dim=-1) @ self.given.T
        return nn.functional.silu(signal)

    def forward(self, ends: Tensor, *pair_rows: Tensor) -> Tensor:
        """(items, outputs), from embeddings (items, ends, WIDTH).

        Pairs also have their `Timeline.pair_rows`, and whether their two ends are one node.
        """
        joint = [ends.flatten(1)]
        if pair_rows:
            (counts, paths, is_loop), bank = pair_rows, self.layer.bank
            faces = torch.cat([bank.mix(counts.float()), bank.mix_products(paths.float())], dim=2)
            joint += [
                ends[:, 0] * ends[:, 1],
                logarithm(side_by_side(faces)),
                is_loop[:, None].float(),
            ]
        signal = torch.cat(joint, dim=1)
        for number, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            signal = nn.functional.linear(
                nn.functional.silu(signal) if number else signal, weight, bias
            )
        return signal
