"""Training the default network on queries that each have a class."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, pad

from tprod.arrays import Array, to_numpy
from tprod.arrays.progress import Progress
from tprod.graphs.pairwise.model import PairwiseModel, Queries
from tprod.nn.training.recipe import Recipe
from tprod.nn.training.trainer import History, train

MOST_NUMBERS = 2**29
"""In the rows that training keeps, at two bytes each."""

_STEPS, _ROWS_AT_ONCE = 2000, 2**14


class Examples(NamedTuple):
    queries: Queries
    labels: Array
    heads: Array
    """The network's outputs fall into equal groups, and each example is for one of those."""


def default_recipe(examples: int, epochs: int | None, seed: int) -> Recipe:
    """About two thousand steps, however many examples there are."""
    batch_size = int(np.clip(2 ** np.round(np.log2(examples / 500)), 64, 1024))
    epochs = epochs or int(np.clip(round(_STEPS * batch_size / examples), 2, 30))
    return Recipe(
        epochs=epochs, batch_size=batch_size, learning_rate=5e-3, weight_decay=0.05, seed=seed
    )


def fit(
    model: PairwiseModel,
    examples: Examples,
    class_weights: Array,
    held: Queries,
    judge: Callable[[Array], float],
    recipe: Recipe,
    progress: Progress | None,
) -> History:
    """Minimise cross-entropy, and keep the epoch whose outputs for `held` `judge` likes best.

    An output is the log odds of a later class against the first.
    """
    network, known, judged = model.network, model.rows(examples.queries), model.rows(held)
    labels, heads, weights = (
        torch.tensor(x, dtype=dtype, device=known.places.device)
        for x, dtype in [
            (examples.labels, torch.long),
            (examples.heads, torch.long),
            (class_weights, torch.float32),
        ]
    )

    def outputs(of_nodes: list[Tensor], places: Tensor, *of_pairs: Tensor) -> Tensor:
        rows = (table.index_select(0, places.flatten()) for table in of_nodes)
        return network(network.embed(*rows).unflatten(0, places.shape), *of_pairs)

    def loss(batch: Tensor) -> Tensor:
        rows = (x.index_select(0, batch) for x in (known.places, *known.of_pairs))
        logits = outputs(known.of_nodes, *rows).unflatten(1, (-1, len(weights) - 1))
        own = logits.take_along_dim(heads[batch, None, None], 1)[:, 0]
        return cross_entropy(pad(own, (1, 0)), labels[batch], weights)

    def score() -> float:
        parts = zip(
            *(x.split(_ROWS_AT_ONCE) for x in (judged.places, *judged.of_pairs)), strict=True
        )
        return judge(to_numpy(torch.cat([outputs(judged.of_nodes, *part) for part in parts])))

    every = torch.arange(len(labels), device=labels.device)
    return train(network, loss, [every], recipe, score, progress=progress)
