"""`EdgeClassifier` and `NodeClassifier`."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import scipy.special

from tprod.arrays import Array
from tprod.arrays.progress import Progress
from tprod.graphs import labels as labelling
from tprod.graphs import metrics
from tprod.graphs.dynamic import DynamicGraph
from tprod.graphs.estimators.base import GraphModel, Model
from tprod.graphs.events import MOST_CLASSES
from tprod.graphs.pairwise import training
from tprod.graphs.pairwise.model import PairwiseModel, Settings
from tprod.graphs.published.models import class_weights, fit_best, published_recipe
from tprod.graphs.sampling import Items, at_most, edges_as_items
from tprod.graphs.splits import Parts, last_windows, parts_for_fit
from tprod.io.models import require_like
from tprod.nn.training.trainer import tracking_gradients

PUBLISHED_ALPHAS = tuple(np.arange(75, 96) / 100)
MOST_ITEMS = {"train": 2_000_000, "validation": 200_000}
"""Of a part with more, a random sample of so many is used."""

_STRAY_SHARE = 0.01


class Classifier(GraphModel):
    """What the two classifiers share."""

    @property
    def classes_(self) -> Array:
        """The labels, in the order of `predict_proba`'s columns."""
        return np.array(self.facts_["classes"])

    @property
    def rare_class_(self) -> Any:
        """The smaller of two classes, if it is under a third of the training labels, or None."""
        rare = self.facts_["rare"]
        return None if rare is None else self.facts_["classes"][rare]

    def _fit(
        self,
        graph: DynamicGraph,
        classes: list[Any],
        items: Sequence[Items],
        parts: Parts,
        rng: np.random.Generator,
        progress: Progress | None,
    ) -> Self:
        """`items` are those that train, and those that validate."""
        known, held = (
            at_most(x, most, rng) for x, most in zip(items, MOST_ITEMS.values(), strict=True)
        )
        counts = np.bincount(known.label, minlength=len(classes))
        rare = _rare_class(counts)
        self.facts_ |= {"classes": classes, "rare": rare, "commonest": int(counts.argmax())}
        weights, seed = np.ones((1, len(classes))), self.random_state

        def judge(logits: Array) -> float:
            return self._headline(held.label, decide(logits))

        if self.model != "pairwise":
            alphas = PUBLISHED_ALPHAS if self.alphas is None else self.alphas
            weights = weights if rare is None else class_weights(alphas, len(classes), rare)
            recipe, design = (
                published_recipe(self.max_epochs or 10_000, seed),
                self._new_design(classes),
            )
            best = fit_best(
                design,
                graph,
                known,
                weights,
                held,
                lambda x: judge(x.T),
                recipe,
                self.device,
                progress,
            )
            return self._keep(best, best.history)
        if rare is not None:
            weights[0, rare] = (counts.max() / max(1, counts[rare])) ** 0.5
        model = self._new_pairwise(graph, parts, len(classes) - 1)
        most = training.MOST_NUMBERS // model.row_size()
        known, held = at_most(known, most, rng), at_most(held, max(1, most // 4), rng)
        examples = training.Examples(model.within(known), known.label, np.zeros_like(known.label))
        recipe = training.default_recipe(len(known.label), self.max_epochs, seed)
        history = training.fit(
            model, examples, weights[0], model.within(held), judge, recipe, progress
        )
        return self._keep(model, history)

    def _logits(self, model: Model, items: Items) -> Array:
        """(items, classes − 1): the log odds of each later class against the first."""
        if isinstance(model, PairwiseModel):
            return model.outputs(model.within(items))
        return model.logits(items) if len(items.window) else np.zeros((0, len(self.classes_) - 1))

    def _probabilities(self, model: Model, items: Items) -> Array:
        return scipy.special.softmax(np.pad(self._logits(model, items), ((0, 0), (1, 0))), axis=1)

    def _measures(self, labels: Array, predicted: Array) -> dict[str, float]:
        rare = self.facts_["rare"]
        wanted = np.unique(labels) if rare is None else [rare]
        f1 = float(np.mean([metrics.f1_score(labels, predicted, one) for one in wanted]))
        return {
            "accuracy": float(np.mean(predicted == labels)),
            "macro F1" if rare is None else "F1": f1,
        }

    def _headline(self, labels: Array, predicted: Array) -> float:
        measures = self._measures(labels, predicted)
        return measures.get("F1", measures["accuracy"])

    def _score(self, model: Model, items: Items, windows: range | None) -> float:
        items = items.within(windows := last_windows(model.graph.windows, windows))
        if not len(items.window):
            raise ValueError(f"nothing in the windows of {windows} has a label; choose others")
        return self._headline(items.label, decide(self._logits(model, items)))

    def _check_loaded(self) -> None:
        super()._check_loaded()
        design = self.design_
        count = design.outputs + 1 if isinstance(design, Settings) else len(design.classes)
        require_like("facts_.classes", self.facts_["classes"], [str | int | float] * count)
        require_like("facts_.rare", self.facts_["rare"], {None, *range(count)})


class EdgeClassifier(Classifier):
    """Tells each edge's label. Its settings are those of `GraphModel`.

    It sees the edges up to and including the edge's window, but only earlier windows' labels.
    """

    _task = "edges"

    @tracking_gradients()
    def fit(
        self,
        graph: DynamicGraph,
        split: Sequence[int] | None = None,
        *,
        progress: Progress | None = None,
    ) -> Self:
        """Learn from the edges that have a label.

        Args:
            graph: Events with values of both signs, or with classes.
            split, progress: As in `LinkPredictor.fit`.

        Returns:
            The fitted model.
        """
        rng = self._begin(graph)
        if len(graph.classes) < 2:
            raise ValueError(
                f"the edges need labels: values of both signs, or 2 to {MOST_CLASSES} classes; "
                "name their column with --value or value="
            )
        items = labelling.of_edges(graph)
        parts = parts_for_fit(graph.windows, items.window, split)
        items = items.within(range(len(parts.is_held)))
        both = [items.take(mask[items.window]) for mask in parts]
        return self._fit(graph, graph.classes.tolist(), both, parts, rng, progress)

    def predict_proba(
        self, graph: DynamicGraph | None = None, windows: range | None = None
    ) -> Array:
        """Each class's probability, with a rare class weighted up as it was in training.

        Args:
            graph: The events.
            windows: Those whose edges are wanted, by default all.

        Returns:
            An array (edges, classes), in the order of `graph.edges`.
        """
        model = self._on(graph)
        every = range(model.graph.windows)
        windows = every if windows is None else last_windows(len(every), windows)
        return self._probabilities(model, edges_as_items(model.graph, windows))

    def predict(self, graph: DynamicGraph | None = None, windows: range | None = None) -> Array:
        """The likeliest label of each edge. The arguments are those of `predict_proba`."""
        return self.classes_[self.predict_proba(graph, windows).argmax(axis=1)]

    def score(self, graph: DynamicGraph | None = None, windows: range | None = None) -> float:
        """The F1 of `rare_class_`, or if there is none, the accuracy.

        Args:
            graph: The events, with their labels.
            windows: Those whose edges are scored, by default the last 15%.
        """
        model = self._on(graph)
        return self._score(model, labelling.of_edges(model.graph), windows)

    def _as_trained(self, graph: DynamicGraph) -> DynamicGraph:
        return super()._as_trained(graph).with_classes(self.facts_["classes"])


class NodeClassifier(Classifier):
    """Tells each node's label in a window. Its settings are those of `GraphModel`.

    It sees the edges and the node features up to and including that window, and no node's label.
    """

    _task = "nodes"

    @tracking_gradients()
    def fit(
        self,
        graph: DynamicGraph,
        labels: Any,
        split: Sequence[int] | None = None,
        *,
        progress: Progress | None = None,
    ) -> Self:
        """Learn from the nodes that have a label.

        Args:
            graph: The events, and perhaps node features.
            labels: (nodes,) or (nodes, windows), with None or NaN where unknown. A Series or
                DataFrame is matched to the nodes by its index. A label that never changes could
                be learned by heart, so then other nodes validate than train.
            split, progress: As in `LinkPredictor.fit`.

        Returns:
            The fitted model.
        """
        rng = self._begin(graph)
        codes, classes = labelling.of_nodes(graph, labels)
        if not 2 <= len(classes) <= MOST_CLASSES:
            raise ValueError(f"labels has {len(classes)} classes; give from 2 to {MOST_CLASSES}")
        is_fixed = codes.ndim == 1
        used = np.arange(graph.windows) if is_fixed else np.flatnonzero((codes >= 0).any(axis=0))
        parts = parts_for_fit(graph.windows, used, split)
        own = [codes, codes]
        if is_fixed:
            own = labelling.hold_out(codes, max(0.15, parts.is_held.mean()), rng)
        both = [
            labelling.as_items(x, np.flatnonzero(mask), most, rng)
            for x, mask, most in zip(own, parts, MOST_ITEMS.values(), strict=True)
        ]
        return self._fit(graph, classes, both, parts, rng, progress)

    def predict_proba(self, graph: DynamicGraph | None = None, window: int = -1) -> Array:
        """Each class's probability, with a rare class weighted up as it was in training.

        Args:
            graph: The events.
            window: The one to classify the nodes in, by default the last.

        Returns:
            An array (nodes, classes), in the order of `graph.ids`.
        """
        model = self._on(graph)
        nodes, count = np.arange(model.graph.nodes), model.graph.windows
        if window not in range(-count, count):
            raise ValueError(f"window is {window}, and the graph has {count}")
        return self._probabilities(
            model, Items(np.full_like(nodes, window % count), nodes, None, nodes)
        )

    def predict(self, graph: DynamicGraph | None = None, window: int = -1) -> Array:
        """The likeliest label of each node. The arguments are those of `predict_proba`."""
        return self.classes_[self.predict_proba(graph, window).argmax(axis=1)]

    def score(self, graph: DynamicGraph | None, labels: Any, windows: range | None = None) -> float:
        """The F1 of `rare_class_`, or if there is none, the accuracy.

        Args:
            graph: The events, or None for `graph_`.
            labels: As in `fit`.
            windows: Those in which the nodes are scored, by default the last 15%.
        """
        model = self._on(graph)
        windows = last_windows(model.graph.windows, windows)
        codes, _ = labelling.of_nodes(model.graph, labels, self.facts_["classes"])
        return self._score(model, labelling.as_items(codes, np.array(windows)), windows)


def decide(logits: Array) -> Array:
    """The likeliest class, from logits (items, classes − 1)."""
    return np.where(logits.max(axis=1) > 0, 1 + logits.argmax(axis=1), 0)


def _rare_class(counts: Array) -> int | None:
    """The smaller of two classes, if it is under a third. The odd tie of signs is no class."""
    common = (
        np.flatnonzero(counts > _STRAY_SHARE * counts.sum()) if len(counts) > 2 else np.arange(2)
    )
    if len(common) != 2 or 3 * counts[common].min() >= counts.sum():
        return None
    return int(common[counts[common].argmin()])
