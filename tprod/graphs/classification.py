"""Classifying the edges or the nodes of each window."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tprod.arrays import Array, require_count
from tprod.arrays.progress import Progress
from tprod.graphs import metrics
from tprod.graphs.dynamic import DynamicGraph
from tprod.graphs.events import MOST_CLASSES
from tprod.graphs.links import class_weights
from tprod.graphs.models import Design, GraphModel, Name, default_recipe, fit_best, published_recipe
from tprod.graphs.sampling import Items, at_most, edges_as_items
from tprod.graphs.splits import Split, split_windows

PUBLISHED_ALPHAS = tuple(np.arange(75, 96) / 100)
MOST_ITEMS = {"train": 2_000_000, "validation": 200_000}
"""Of a part with more, a random sample of so many is used."""

_STRAY_SHARE = 0.01


class ClassResult(NamedTuple):
    """A trained classifier of edges or nodes, and its test scores beside the baselines'."""

    model: GraphModel
    split: Split
    scores: dict[str, dict[str, float]]
    """On the test windows: by method, then by metric. F1 is the rare class's, if one of two is."""
    items: Items
    predicted: Array
    rare_class: Any
    notes: list[str]

    def predictions(self) -> dict[str, Array]:
        """The test items under the graph's own ids, with their labels and predictions."""
        return _columns(self.model, self.items, self.predicted)


def classify_edges(
    graph: DynamicGraph,
    model: Name = "pairwise",
    split: Sequence[int] | None = None,
    **options: Any,
) -> ClassResult:
    """Train a model to tell each edge's label, and score it beside the majority class.

    The model sees the edges of the same window, but only earlier windows' labels. The arguments
    are those of `predict_links`. With a rare class, validation picks by its F1, and otherwise by
    accuracy.
    """
    items = edges_as_items(graph, range(graph.windows))
    if len(graph.classes) < 2:
        raise ValueError(
            f"the edges need labels: values of both signs, or from 2 to {MOST_CLASSES} classes; "
            "name their column with --value or value="
        )
    design = Design("edges", model, options.pop("transform", "banded"), graph.classes.tolist())
    return _classify(design, graph, items.take(items.label >= 0), split, **options)


def classify_nodes(
    graph: DynamicGraph,
    labels: Any,
    model: Name = "pairwise",
    split: Sequence[int] | None = None,
    **options: Any,
) -> ClassResult:
    """The same for nodes. `labels` is (nodes,) or (nodes, windows), with None or NaN if unknown.

    A Series or DataFrame is matched to the nodes by its index. A label that never changes could be
    learned by heart, so with one for each node, the nodes are split as the windows are.
    """
    if isinstance(labels, pd.Series | pd.DataFrame):
        labels = labels.astype(object).reindex(graph.ids)
    labels = np.asarray(labels, None if isinstance(labels, np.ndarray) else object)
    if labels.shape not in ((graph.nodes,), (graph.nodes, graph.windows)):
        raise ValueError(
            f"labels has shape {labels.shape}; give ({graph.nodes},) or ({graph.nodes}, "
            f"{graph.windows}), in the order of the graph's ids"
        )
    codes, classes = pd.factorize(labels.ravel(), sort=True)
    if not 2 <= len(classes) <= MOST_CLASSES:
        raise ValueError(f"labels has {len(classes)} classes; give from 2 to {MOST_CLASSES}")
    codes = np.broadcast_to(codes.reshape(graph.nodes, -1), (graph.nodes, graph.windows)).T
    is_used = codes >= 0
    if labels.ndim == 1:
        lengths = list(map(len, split_windows(graph.windows, split)))
        part_of_window = np.repeat(range(4), lengths)
        order = np.random.default_rng(options.get("seed", 0)).permutation(graph.nodes)
        is_used &= (
            part_of_window[:, None] == part_of_window[order * sum(lengths[:3]) // graph.nodes]
        )
    window, nodes = np.nonzero(is_used)
    design = Design("nodes", model, options.pop("transform", "banded"), classes.tolist())
    return _classify(
        design, graph, Items(window, nodes, None, codes[window, nodes]), split, **options
    )


def label_edges(model: GraphModel) -> dict[str, Array]:
    """Predictions for the edges that have no label, or if all have one, for the last window's."""
    if model.design.task != "edges":
        raise ValueError("this model does not classify edges; train one with classify_edges")
    items = edges_as_items(model.graph, range(model.graph.windows))
    items = items.take(
        items.label < 0 if (items.label < 0).any() else items.window == items.window[-1]
    )
    return _columns(model, items, _decide(model.logits(items).T))


def _classify(
    design: Design,
    graph: DynamicGraph,
    items: Items,
    split: Sequence[int] | None,
    *,
    alphas: Sequence[float] = PUBLISHED_ALPHAS,
    epochs: int | None = None,
    seed: int = 0,
    device: str = "cpu",
    progress: Progress | None = None,
) -> ClassResult:
    parts, classes = split_windows(graph.windows, split), len(design.classes)
    rng = np.random.default_rng(require_count("seed", seed, least=0))
    notes: list[str] = []

    def within(part: str) -> Items:
        windows = getattr(parts, part)
        own = items.take((items.window >= windows.start) & (items.window < windows.stop))
        if not len(own.window):
            raise ValueError(f"nothing in the {part} windows has a label; choose another split")
        most = MOST_ITEMS.get(part, len(own.window))
        notes.extend(
            [f"used {most:,} of the {part} labels, drawn at random"] * (len(own.window) > most)
        )
        return at_most(own, most, rng)

    known, held, test = map(within, ("train", "validation", "test"))
    counts = np.bincount(known.label, minlength=classes)
    rare = _rare_class(counts)

    def measure(labels: Array, predicted: Array) -> dict[str, float]:
        wanted = np.unique(labels) if rare is None else [rare]
        f1 = float(np.mean([metrics.f1_score(labels, predicted, one) for one in wanted]))
        return {
            "accuracy": float(np.mean(predicted == labels)),
            "macro F1" if rare is None else "F1": f1,
        }

    def judge(logits: Array) -> float:
        return measure(held.label, _decide(logits))["accuracy" if rare is None else "F1"]

    weights = np.ones((1, classes))
    if design.name == "pairwise":
        recipe = default_recipe(len(known.window), epochs, seed)
        weights[0, [] if rare is None else rare] = (counts.max() / max(1, counts[rare or 0])) ** 0.5
    else:
        recipe = published_recipe(epochs or 10_000, seed)
        weights = weights if rare is None else class_weights(alphas, classes, rare)
    fitted = fit_best(design, graph, known, weights, held, judge, recipe, device, progress)
    predicted = _decide(fitted.logits(test).T)
    guesses = {design.name: predicted, "majority class": np.full_like(predicted, counts.argmax())}
    if rare is not None:
        guesses["always the rare class"] = np.full_like(predicted, rare)
    scores = {name: measure(test.label, guess) for name, guess in guesses.items()}
    rare_class = None if rare is None else design.classes[rare]
    return ClassResult(fitted, parts, scores, test, predicted, rare_class, notes)


def _rare_class(counts: Array) -> int | None:
    """The smaller of two classes, if it is under a third. The odd tie of signs is no class."""
    common = (
        np.flatnonzero(counts > _STRAY_SHARE * counts.sum()) if len(counts) > 2 else np.arange(2)
    )
    if len(common) != 2 or 3 * counts[common].min() >= counts.sum():
        return None
    return int(common[counts[common].argmin()])


def _decide(logits: Array) -> Array:
    return np.where(logits.max(axis=0) > 0, 1 + logits.argmax(axis=0), 0)


def _columns(model: GraphModel, items: Items, predicted: Array) -> dict[str, Array]:
    ids, classes = model.graph.ids, np.array([*model.design.classes, ""], object)
    ends = {"node": ids[items.source]}
    if items.target is not None:
        ends = {"source": ends["node"], "target": ids[items.target]}
    return {
        "window": items.window,
        **ends,
        "label": classes[items.label],
        "predicted": classes[predicted],
    }
