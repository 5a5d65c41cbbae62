"""A network fitted to items of a graph, which can be saved and put on another graph."""

import dataclasses
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, get_args

import tprod.nn  # noqa: F401  (Without torch, it says what to install.)

# isort: split
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from tprod.arrays import Array, to_numpy
from tprod.arrays.devices import torch_device
from tprod.arrays.progress import Progress
from tprod.graphs import networks, recurrent
from tprod.graphs.dynamic import DynamicGraph
from tprod.graphs.features import Features
from tprod.graphs.sampling import Items
from tprod.nn.training import saving
from tprod.nn.training.recipe import Recipe
from tprod.nn.training.trainer import History, train
from tprod.runtime.threads import split
from tprod.transforms import TransformLike

Name = Literal["pairwise", "tmgcn", "gcn", "evolvegcn", "wdgcn"]
Task = Literal["links", "edges", "nodes"]

_ROWS_AT_ONCE = 2**17
_WIDTH = 32
_MOST_MEMBERS = 1024


@dataclass(frozen=True)
class Design:
    """All that fixes a network, but for its weights."""

    task: Task
    name: Name = "pairwise"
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
            return networks.PairwiseNetwork(features, *sizes, _WIDTH, generator)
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


class GraphModel:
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
            *((x, self.graph.nodes) for x in networks.ends_of(items)),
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

        loss, data = self.objective(items, weights, recipe.batch_size)
        self.history = train(
            self.network, loss, data, recipe, scores, progress=progress, capture=True
        )
        with torch.no_grad():
            self.member = int(scores().nan_to_num(-1).argmax())
        return self

    def objective(
        self, items: Items, weights: Array, batch_size: int | None
    ) -> tuple[Callable[..., Tensor], list[Tensor]]:
        """The loss and the data for `train`."""
        network, rows, labels = self.network, self.inputs(items), items.label.astype(np.int64)
        weights = weights / weights.sum(axis=1, keepdims=True)
        if isinstance(network, networks.LinearNetwork):
            rows, labels, weights = _merge_equal(rows[0], labels, weights)
        targets = torch.tensor(labels, device=rows[0].device)
        signs = 1 - 2 * targets.float()
        shares = torch.tensor(weights).to(signs)
        if batch_size is not None:
            data = [targets, signs, shares.T * len(targets), *rows]
            return lambda y, s, w, *x: (_cross_entropy(network(*x), y, s) * w.T).mean(), data
        is_sparse = isinstance(network, networks.EmbeddingNetwork)
        logits = network.over(*rows) if is_sparse else lambda: network(*rows)  # type: ignore[operator]
        return lambda: _cross_entropy(logits(), targets, signs).flatten() @ shares.flatten(), []

    def save(self, path: str | os.PathLike[str]) -> None:
        state = {
            "design": {x.name: getattr(self.design, x.name) for x in dataclasses.fields(Design)},
            "reading": {"window": self.graph.window, "undirected": self.graph.is_undirected},
            "member": self.member,
            "history": dataclasses.asdict(self.history),
            "weights": self.network.state_dict(),
        }
        saving.save(path, "GraphModel", state)

    @staticmethod
    def reading_options(path: str | os.PathLike[str]) -> dict[str, Any]:
        """The `window` and `undirected` of the graph that a saved model was trained on."""
        with saving.loading(path, "GraphModel") as state:
            return state["reading"]

    @classmethod
    def load(cls, path: str | os.PathLike[str], graph: DynamicGraph, device: str = "cpu") -> Self:
        """A saved model, on `graph`."""
        with saving.loading(path, "GraphModel") as state:
            design = Design(**state["design"])
            weights, member = state["weights"], state["member"]
            history = History(**state["history"])
            if design.task == "edges":
                graph = graph.with_classes(design.classes)
            model = cls(design, graph, device=device)
            own = model.network.state_dict()
            if {name: x.shape for name, x in own.items()} != {
                name: x.shape for name, x in weights.items()
            }:
                raise ValueError("it was trained with other node features than this graph has")
            model.network.load_state_dict(weights)
        model.member, model.history = member, history
        return model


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


def default_recipe(rows: int, epochs: int | None, seed: int) -> Recipe:
    """About three thousand steps, however many rows there are."""
    batch_size = int(np.clip(2 ** np.round(np.log2(rows / 300)), 64, 4096))
    epochs = epochs or int(np.clip(round(3000 * batch_size / rows), 3, 30))
    return Recipe(
        epochs=epochs, batch_size=batch_size, learning_rate=3e-3, weight_decay=0.05, seed=seed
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
) -> GraphModel:
    """The best of one model for each row of `class_weights`. Linear ones train side by side."""
    together = len(class_weights) if design.name in ("tmgcn", "gcn") else 1
    design = dataclasses.replace(design, members=together)
    fitted = (
        GraphModel(design, graph, recipe.seed, device).fit(
            items, class_weights[part][:, items.label], held, judge, recipe, progress
        )
        for part in split(len(class_weights), together)
    )
    return max(fitted, key=lambda model: model.history.best_score)
