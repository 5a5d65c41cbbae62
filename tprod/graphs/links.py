"""Testing a `LinkPredictor` on the last windows, beside the heuristics."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tprod.arrays import Array, require_count
from tprod.arrays.progress import Progress
from tprod.graphs import heuristics, metrics
from tprod.graphs.boosting import Boosting
from tprod.graphs.dynamic import DynamicGraph
from tprod.graphs.estimators.links import LinkPredictor
from tprod.graphs.pairwise.links import SHARES
from tprod.graphs.published.models import Name
from tprod.graphs.sampling import (
    EVALUATIONS,
    MOST_EDGES,
    Items,
    NegativeSampler,
    at_most,
    edges_as_items,
    joined,
)
from tprod.graphs.splits import Split, split_windows
from tprod.transforms import TransformLike

Scores = dict[str, dict[str, dict[str, float]]]
"""By method, then by evaluation, then by metric."""

GROUP = 20
"""An edge and its negatives."""


class LinkResult(NamedTuple):
    """A trained forecaster of links, and its test scores beside the heuristics'."""

    model: LinkPredictor
    split: Split
    scores: Scores
    """On the test windows: by method, then by evaluation, then by metric."""
    pairs: Items
    """The test pairs of the paper's evaluation."""
    logits: Array
    """The model's score of each of `pairs`."""
    notes: list[str]

    def predictions(self) -> dict[str, Array]:
        """Columns window, source, target, label and score, under the graph's own ids."""
        (window, source, target, label), ids = self.pairs, self.model._graph(None).ids
        ends = {"source": ids[source], "target": ids[target]}
        return {"window": window, **ends, "label": label, "score": self.logits}


def predict_links(
    graph: DynamicGraph,
    model: Name = "pairwise",
    split: Sequence[int] | None = None,
    *,
    transform: TransformLike | None = None,
    graph_filter: bool = True,
    boosting: bool = False,
    alphas: Sequence[float] | None = None,
    epochs: int | None = None,
    seed: int = 0,
    device: str = "cpu",
    progress: Progress | None = None,
) -> LinkResult:
    """Fit a `LinkPredictor` on the first windows, and score it beside the heuristics.

    Args:
        graph: The events.
        model, graph_filter, alphas, device: As in `GraphModel`.
        split: The numbers of training, validation and test windows, from the first.
        transform, epochs, seed: Its `tube_transform`, `max_epochs` and `random_state`.
        boosting: Also train and score gradient boosting on the usual features.
        progress: Gets the number of epochs done, and their total.

    Returns:
        The model, and each method's scores on the test windows.
    """
    parts = split_windows(graph.windows, split)
    rng = np.random.default_rng([require_count("seed", seed, least=0), 2])
    sampler, notes = NegativeSampler(graph, rng), parts.notes
    held, test = (pairs_to_rank(graph, sampler, parts, x, notes) for x in ("validation", "test"))
    if ties := len(graph.edges.window) - len(graph.links.edges.window):
        notes.append(f"the paper's evaluation leaves out {ties:,} edges whose values sum to zero")
    baselines = _heuristic_scores(graph, held, test)
    if boosting:
        edges = at_most(edges_as_items(graph, parts.train[1:]), MOST_EDGES["train"], rng)
        rival = Boosting(graph).fit(edges, sampler, SHARES["window"], seed)
        baselines["gradient boosting"] = {k: measure(x, rival.scores(x)) for k, x in test.items()}
        del rival
    del sampler

    fitted = LinkPredictor(
        model,
        tube_transform=transform,
        graph_filter=graph_filter,
        alphas=alphas,
        max_epochs=epochs,
        random_state=seed,
        device=device,
    ).fit(graph, parts.for_fit, progress=progress)
    logits = {name: fitted._in_windows(fitted._on(None), pairs) for name, pairs in test.items()}
    scores = {str(model): {name: measure(test[name], logits[name]) for name in test}, **baselines}
    notes = list(dict.fromkeys(notes))
    return LinkResult(fitted, parts, scores, test["paper"], logits["paper"], notes)


def likeliest_links(model: LinkPredictor, count: int = 10) -> dict[str, Array]:
    """The likeliest new links in the model's own graph. `LinkPredictor.predict` has more choices.

    Args:
        model: A fitted predictor.
        count: How many.

    Returns:
        The columns source, target and score, under the graph's own ids.
    """
    if not isinstance(model, LinkPredictor):
        raise ValueError("this model classifies; train one with predict_links")
    return model.predict(count=count)


def pairs_to_rank(
    graph: DynamicGraph, sampler: NegativeSampler, parts: Split, part: str, notes: list[str]
) -> dict[str, Items]:
    """For each evaluation, the edges of one part, each followed by its negatives."""
    pairs = {}
    for name, negatives in EVALUATIONS.items():
        edges = edges_as_items(graph.links if name == "paper" else graph, getattr(parts, part))
        if not len(edges.window):
            raise ValueError(f"the {part} windows have no edge to predict; choose another split")
        if len(edges.window) > MOST_EDGES[part]:
            notes.append(f"used {MOST_EDGES[part]:,} of the {part} edges, drawn at random")
        pairs[name] = sampler.beside(at_most(edges, MOST_EDGES[part], sampler.rng), negatives)
    return pairs


def measure(pairs: Items, scores: Array) -> dict[str, float]:
    precision = metrics.mean_average_precision(pairs.window, pairs.label, scores)
    return {"MAP": precision, **metrics.ranking_scores(scores.reshape(-1, GROUP))}


def _heuristic_scores(
    graph: DynamicGraph, held: Mapping[str, Items], test: Mapping[str, Items]
) -> Scores:
    """Each heuristic gets the setting that does best in validation under each evaluation."""
    parts = [*held.values(), *test.values()]
    cuts = np.cumsum([len(pairs.window) for pairs in parts])[:-1]
    scores: Scores = {}
    for name, settings in heuristics.scores(graph, joined(*parts)).items():
        own, scores[name] = np.split(settings, cuts, axis=1), {}
        for number, (evaluation, pairs) in enumerate(held.items()):
            best = np.argmax([measure(pairs, x)["MAP"] for x in own[number]])
            scores[name][evaluation] = measure(test[evaluation], own[len(held) + number][best])
    return scores
