"""Testing a classifier of edges or nodes on the last windows, beside the trivial ones."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tprod.arrays import Array, require_count
from tprod.arrays.progress import Progress
from tprod.graphs import labels as labelling
from tprod.graphs.dynamic import DynamicGraph
from tprod.graphs.estimators.classifiers import Classifier, EdgeClassifier, NodeClassifier, decide
from tprod.graphs.published.models import Name
from tprod.graphs.sampling import Items, edges_as_items
from tprod.graphs.splits import Split, split_windows
from tprod.transforms import TransformLike


class ClassResult(NamedTuple):
    """A trained classifier of edges or nodes, and its test scores beside the baselines'."""

    model: Classifier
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
    *,
    transform: TransformLike | None = None,
    graph_filter: bool = True,
    alphas: Sequence[float] | None = None,
    epochs: int | None = None,
    seed: int = 0,
    device: str = "cpu",
    progress: Progress | None = None,
) -> ClassResult:
    """Fit an `EdgeClassifier` on the first windows, and score it beside the majority class.

    The arguments are those of `predict_links`. With a rare class, validation picks by its F1, and
    otherwise by accuracy.

    Returns:
        The model, and each method's scores on the test windows.
    """
    parts = split_windows(graph.windows, split)
    test = _require_some(labelling.of_edges(graph).within(parts.test), len(graph.classes) > 1)
    fitted = EdgeClassifier(
        model,
        tube_transform=transform,
        graph_filter=graph_filter,
        alphas=alphas,
        max_epochs=epochs,
        random_state=seed,
        device=device,
    )
    return _tested(fitted.fit(graph, parts.for_fit, progress=progress), parts, test)


def classify_nodes(
    graph: DynamicGraph,
    labels: Any,
    model: Name = "pairwise",
    split: Sequence[int] | None = None,
    *,
    transform: TransformLike | None = None,
    graph_filter: bool = True,
    alphas: Sequence[float] | None = None,
    epochs: int | None = None,
    seed: int = 0,
    device: str = "cpu",
    progress: Progress | None = None,
) -> ClassResult:
    """The same for a `NodeClassifier`, with `labels` as its `fit` takes them.

    A label that never changes could be learned by heart. So with one for each node, the nodes are
    split as the windows are.

    Returns:
        The model, and each method's scores on the test windows.
    """
    parts = split_windows(graph.windows, split)
    codes, classes = labelling.of_nodes(graph, labels)
    known = tested = codes
    if codes.ndim == 1 and len(classes) > 1:
        rng = np.random.default_rng([require_count("seed", seed, least=0), 2])
        known, tested = labelling.hold_out(codes, len(parts.test) / parts.test.stop, rng)
    test = _require_some(labelling.as_items(tested, np.array(parts.test)), len(classes) > 1)
    fitted = NodeClassifier(
        model,
        tube_transform=transform,
        graph_filter=graph_filter,
        alphas=alphas,
        max_epochs=epochs,
        random_state=seed,
        device=device,
    )
    names = np.array([*classes, None], object)
    fitted.fit(graph, names[known], parts.for_fit, progress=progress)
    if unseen := [x for x in classes if x not in fitted.facts_["classes"]]:
        raise ValueError(f"only the test's nodes have the label {unseen[0]!r}; label more of them")
    return _tested(fitted, parts, test)


def label_edges(model: EdgeClassifier, graph: DynamicGraph | None = None) -> dict[str, Array]:
    """Predictions for the edges that have no label, or if all have one, for the last window's.

    Args:
        model: A fitted classifier.
        graph: By default, the model's own.

    Returns:
        The columns window, source, target, label and predicted, under the graph's own ids.
    """
    if not isinstance(model, EdgeClassifier):
        raise ValueError("this model does not classify edges; train one with classify_edges")
    network = model._on(graph)
    items = edges_as_items(network.graph, range(network.graph.windows))
    is_open = items.label < 0
    items = items.take(is_open if is_open.any() else items.window == items.window[-1])
    return _columns(model, items, decide(model._logits(network, items)), graph)


def _require_some(test: Items, has_classes: bool) -> Items:
    """Without classes, `fit` has more to say."""
    if has_classes and not len(test.window):
        raise ValueError("nothing in the test windows has a label; choose another split")
    return test


def _tested(model: Classifier, parts: Split, test: Items) -> ClassResult:
    predicted, facts = decide(model._logits(model._on(None), test)), model.facts_
    guesses = {
        model.model: predicted,
        "majority class": np.full_like(predicted, facts["commonest"]),
    }
    if facts["rare"] is not None:
        guesses["always the rare class"] = np.full_like(predicted, facts["rare"])
    scores = {name: model._measures(test.label, guess) for name, guess in guesses.items()}
    return ClassResult(model, parts, scores, test, predicted, model.rare_class_, parts.notes)


def _columns(
    model: Classifier, items: Items, predicted: Array, graph: DynamicGraph | None = None
) -> dict[str, Array]:
    ids, classes = model._graph(graph).ids, np.array([*model.facts_["classes"], ""], object)
    names = ["node"] if items.target is None else ["source", "target"]
    return {
        "window": items.window,
        **{name: ids[nodes] for name, nodes in zip(names, items.ends, strict=True)},
        "label": classes[items.label],
        "predicted": classes[predicted],
    }
