"""Training the ensemble of a VNN estimator."""

from typing import Any, NamedTuple

from tprod import nn  # Before torch, since it says what to install.

# isort: split
import numpy as np
import torch
from torch import Tensor

from tprod.arrays import Array, require_count, to_numpy
from tprod.arrays.devices import torch_device
from tprod.arrays.progress import Progress
from tprod.estimators.samples import draw_seed
from tprod.nn.training.trainer import tracking_gradients

_VALIDATED_ENTRIES = 2**22
_WIDTHS = {"nodes": (16,), "mean": (16, 16)}
# A group lasso on each node's weights, which lets the readout drop the nodes that are noise.
_NODE_PENALTY = 0.02
# It costs a little accuracy, and buys stability and transfer, which the mean readout is for.
_MEAN_WEIGHT_DECAY = 0.4


class Trained(NamedTuple):
    weights: dict[str, Array]
    best_epoch: int
    damping: float
    """What the network's outputs were multiplied by."""


@tracking_gradients()
def train_ensemble(
    model: Any, Z: Array, targets: Array, offsets: Array, progress: Progress | None
) -> Trained:
    """Fit `offsets` plus the network's outputs to `targets`, by the settings of a `BaseVNN`.

    Each member is validated on a fold of its own, and keeps its best epoch.
    """
    device, members = torch_device(model.device), require_count("n_members", model.n_members)
    seed, weighs_nodes = draw_seed(model.random_state), model.readout == "nodes"
    widths = _WIDTHS[model.readout] if model.widths is None else model.widths
    network = model._build(widths, members, offsets.shape[1], torch.Generator().manual_seed(seed))
    network.to(device, torch.float32)
    damping = 1.0
    if weighs_nodes:
        # It starts as no change to the linear part, and moves no faster for more features.
        network.weight.data.zero_()
        damping = Z.shape[1] ** -0.5
    inputs, added = (torch.tensor(x, dtype=torch.float32, device=device) for x in (Z, offsets))
    wanted = torch.tensor(targets, device=device)
    kept, held = (torch.tensor(x, device=device) for x in _folds(len(Z), members, seed))

    def losses(rows: Tensor) -> Any:
        outputs = torch.add(added[rows], network(inputs[rows]), alpha=damping)
        return model._losses(outputs, wanted[rows])

    def loss(rows: Tensor) -> Tensor:
        total = losses(rows.T).sum()
        if not weighs_nodes:
            return total
        node_sizes = network.weight.square().sum(2).add(1e-12).sqrt()
        return total + _NODE_PENALTY * damping * node_sizes.sum()

    def scores() -> Any:
        parts = held.split(1 + _VALIDATED_ENTRIES // (Z.shape[1] * max(widths)), dim=1)
        return -sum(losses(rows) * rows.shape[1] for rows in parts) / held.shape[1]

    recipe = nn.Recipe(
        epochs=require_count("max_epochs", model.max_epochs),
        batch_size=max(require_count("batch_size", model.batch_size), len(Z) // 100),
        learning_rate=model.learning_rate,
        weight_decay=0 if weighs_nodes else _MEAN_WEIGHT_DECAY,
        seed=seed,
    )
    history = nn.train(network, loss, [kept.T], recipe, scores, progress=progress, capture=True)
    weights = {name: to_numpy(x) for name, x in network.named_parameters()}
    return Trained(weights, history.best_epoch, damping)


def _folds(samples: int, members: int, seed: int) -> tuple[Array, Array]:
    """For each member, the samples to train on in an order of its own, and those to validate on."""
    rng, size = np.random.default_rng(seed), max(1, samples // max(5, members))
    order = rng.permutation(samples)
    turned = np.array([np.roll(order, -member * size) for member in range(members)])
    return rng.permuted(turned[:, size:], axis=1), turned[:, :size]
