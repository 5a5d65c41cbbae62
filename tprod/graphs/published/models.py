"""A network that works on whole windows, on one graph."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, get_args

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from tprod.arrays import Array, to_numpy
from tprod.arrays.devices import torch_device
from tprod.arrays.progress import Progress
from tprod.graphs.dynamic import DynamicGraph
from tprod.graphs.published import networks, recurrent
from tprod.graphs.sampling import Items
from tprod.graphs.version1.features import Features
from tprod.graphs.version1.network import Version1Network
from tprod.nn.training.recipe import Recipe
from tprod.nn.training.trainer import History, train
from tprod.runtime.threads import split
from tprod.transforms import TransformLike

Name = Literal["pairwise", "tmgcn", "gcn", "evolvegcn", "wdgcn"]
Task = Literal["links", "edges", "nodes"]

_ROWS_AT_ONCE = 2**17
_MOST_MEMBERS = 1024


@dataclass(frozen=True)
class Design:
    """All that fixes a network, but for its weights."""

    task: Task
    name: Name
    """Here "pairwise" is the default network of version 0.3.0."""
    transform: TransformLike = "banded"
    """The M of "tmgcn"."""
    classes: Sequence[Any] = (0, 1)
    members: int = 1

    def __post_init__(self) -> None:
        if self.name not in get_args(Name):
            raise ValueError(f"model is {self.name!r}; use one of {', '.join(get_args(Name))}")
        if not 1 <= self.members <= _MOST_MEMBERS:
            raise ValueError(f"members is {self.members}; it must be from 1 to {_MOST_MEMBERS}")

    def build(self, graph: DynamicGraph, seed: int) -> networks.Network:
        generator = torch.Generator().manual_seed(seed)
        sizes = 1 if self.task == "nodes" else 2, len(self.classes)
        if self.name == "pairwise":
            features = Features(graph, sees_labels=self.task == "edges")
            return Version1Network(features, *sizes)
        if self.task == "links":  # In classification, leaving out the ties would give them away.
            graph = dataclasses.replace(graph, given_features=graph.links.features())
        if self.name in ("tmgcn", "gcn"):
            faces = networks.propagated(
                graph, self.transform if self.name == "tmgcn" else "identity"
            )
            return networks.LinearNetwork(faces, *sizes, self.members, generator)
        encoder = (
            recurrent.WDGCN(graph, generator)
            if self.name == "wdgcn"
            else recurrent.EvolveGCN(graph, 1 if self.task == "links" else 2, generator)
        )
        return networks.EmbeddingNetwork(encoder, graph.nodes, *sizes, generator)


class WindowModel:
    """A trained network on its `graph`. It knows no node by name, so it fits any other too."""

    def __init__(
        self, design: Design, graph: DynamicGraph, seed: int = 0, device: str = "cpu"
    ) -> None:
        self.design, self.graph, self.history = design, graph, History()
        self.network = design.build(graph, seed).to(torch_device(device))
        self.member = 0
        """The member of the network that did best in validation."""

    def inputs(self, items: Items) -> list[Tensor]:
        """A link in window t is forecast from the windows before it."""
        known = items.window - (self.design.task == "links")
        bounds = [
            (known, self.graph.windows),
            *((x, self.graph.nodes) for x in items.ends),
        ]
        if not all(0 <= values.min() <= values.max() < bound for values, bound in bounds):
            raise ValueError(
                "an item is outside the graph's nodes, or the windows that it can score"
            )
        return self.network.inputs(known, items)

    @torch.no_grad()
    def logits(self, items: Items) -> Array:
        """(items, classes − 1): the log odds of each later class against the first."""
        count = len(items.window)
        most = count if isinstance(self.network, networks.EmbeddingNetwork) else _ROWS_AT_ONCE
        parts = [
            self.network(*self.inputs(items.take(part)))[self.member] for part in split(count, most)
        ]
        return to_numpy(torch.cat(parts, dim=1)).T

    def fit(
        self,
        items: Items,
        weights: Array,
        held: Items,
        judge: Callable[[Array], float],
        recipe: Recipe,
        progress: Progress | None = None,
    ) -> Self:
        """Minimise cross-entropy with `weights` (members, items), and keep what `judge` likes best.

        `judge` scores logits (classes − 1, items) of the `held` items.
        """
        held_rows = self.inputs(held)

        def scores() -> Tensor:
            logits = to_numpy(self.network(*held_rows))
            return torch.tensor(
                [judge(x) if np.isfinite(x).all() else np.nan for x in logits], dtype=torch.float64
            )

        loss = self.objective(items, weights)
        self.history = train(
            self.network, loss, [], recipe, scores, progress=progress, capture=True
        )
        with torch.no_grad():
            self.member = int(scores().nan_to_num(-1).argmax())
        return self

    def objective(self, items: Items, weights: Array) -> Callable[[], Tensor]:
        """The loss on all the items at once."""
        network, rows, labels = self.network, self.inputs(items), items.label.astype(np.int64)
        weights = weights / weights.sum(axis=1, keepdims=True)
        if isinstance(network, networks.LinearNetwork):
            rows, labels, weights = _merge_equal(rows[0], labels, weights)
        targets = torch.tensor(labels, device=rows[0].device)
        signs = 1 - 2 * targets.float()
        shares = torch.tensor(weights).to(signs)
        is_sparse = isinstance(network, networks.EmbeddingNetwork)
        logits = network.over(*rows) if is_sparse else lambda: network(*rows)  # type: ignore[operator]
        return lambda: _cross_entropy(logits(), targets, signs).flatten() @ shares.flatten()


def _merge_equal(rows: Tensor, labels: Array, weights: Array) -> tuple[list[Tensor], Array, Array]:
    """Most random pairs are of idle nodes, with the same features. One row does for all."""
    table = np.column_stack([to_numpy(rows), labels.astype(np.float32)])
    _, first, group = np.unique(
        table.view(f"V{table[0].nbytes}"), return_index=True, return_inverse=True
    )
    merged = np.array([np.bincount(group.ravel(), own) for own in weights])
    return [rows[first].T.contiguous().T], labels[first], merged


def _cross_entropy(logits: Tensor, targets: Tensor, signs: Tensor) -> Tensor:
    """(members, rows). `signs` is −1 for the second of two classes."""
    if logits.shape[1] == 1:
        return softplus(logits.squeeze(1) * signs)
    logs = torch.nn.functional.pad(logits, (0, 0, 1, 0)).log_softmax(1)
    return -logs.gather(1, targets.expand(len(logs), 1, -1)).squeeze(1)


def class_weights(alphas: Sequence[float], classes: int, rare: int) -> Array:
    """(alphas, classes): α for the `rare` class, and 1 − α for any other."""
    shares = np.array(alphas, float).reshape(-1, 1)
    if not (len(shares) and ((shares > 0) & (shares < 1)).all()):
        raise ValueError(f"alphas is {alphas}; give weights between 0 and 1")
    return np.where(np.arange(classes) == rare, shares, 1 - shares)


def published_recipe(iterations: int, seed: int) -> Recipe:
    return Recipe(
        epochs=iterations,
        batch_size=None,
        learning_rate=0.01,
        optimizer="sgd",
        schedule="constant",
        validate_every=100,
        seed=seed,
    )


def fit_best(
    design: Design,
    graph: DynamicGraph,
    items: Items,
    class_weights: Array,
    held: Items,
    judge: Callable[[Array], float],
    recipe: Recipe,
    device: str,
    progress: Progress | None,
) -> WindowModel:
    """The best of one model for each row of `class_weights`. Linear ones train side by side."""
    together = len(class_weights) if design.name in ("tmgcn", "gcn") else 1
    design = dataclasses.replace(design, members=together)
    fitted = (
        WindowModel(design, graph, recipe.seed, device).fit(
            items, class_weights[part][:, items.label], held, judge, recipe, progress
        )
        for part in split(len(class_weights), together)
    )
    return max(fitted, key=lambda model: model.history.best_score)
