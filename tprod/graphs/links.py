"""Link prediction: which pairs will have an edge in the next window."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tprod.arrays import Array, require_count
from tprod.arrays.progress import Progress
from tprod.graphs import heuristics, metrics
from tprod.graphs.dynamic import DynamicGraph
from tprod.graphs.history import PairHistory, decayed
from tprod.graphs.models import Design, GraphModel, Name, default_recipe, fit_best, published_recipe
from tprod.graphs.sampling import Items, Kind, NegativeSampler, at_most, edges_as_items
from tprod.graphs.splits import Split, split_windows
from tprod.transforms import TransformLike

NEGATIVES: dict[str, dict[Kind, int]] = {
    "paper": {"uniform": 19},
    "hard": {"active": 10, "past": 9},
}
"""For each edge, under each evaluation."""
GROUP = 20

MOST_EDGES = {"train": 200_000, "validation": 10_000, "test": 100_000}
"""Of a part with more, a random sample of so many is used."""

_TRAINING_NEGATIVES: dict[Kind, int] = {"uniform": 16, "active": 1, "past": 1}
_BUSIEST_NODES, _LATEST_EDGES = 500, 100_000


class LinkResult(NamedTuple):
    """A trained forecaster of links, and its test scores beside the heuristics'."""

    model: GraphModel
    split: Split
    scores: dict[str, dict[str, dict[str, float]]]
    """On the test windows: by method, then by evaluation, then by metric."""
    pairs: Items
    """The test pairs of the paper's evaluation."""
    logits: Array
    """The model's score of each of `pairs`."""
    notes: list[str]

    def predictions(self) -> dict[str, Array]:
        """Columns window, source, target, label and score, under the graph's own ids."""
        (window, source, target, label), ids = self.pairs, self.model.graph.ids
        ends = {"source": ids[source], "target": ids[target]}
        return {"window": window, **ends, "label": label, "score": self.logits}


def predict_links(
    graph: DynamicGraph,
    model: Name = "pairwise",
    split: Sequence[int] | None = None,
    *,
    transform: TransformLike = "banded",
    alphas: Sequence[float] = (0.75, 0.8, 0.85, 0.9, 0.95),
    epochs: int | None = None,
    seed: int = 0,
    device: str = "cpu",
    progress: Progress | None = None,
) -> LinkResult:
    """Train a model to forecast each window's edges, and score it beside the heuristics.

    Args:
        model: "pairwise" is tprod's own. The others are trained as in the paper.
        split: The numbers of training, validation and test windows, from the first.
        transform: The M of "tmgcn": "banded" for M1, "banded-harmonic" for M2, or any causal one.
        alphas: The weights of the edges' class that a published model tries on validation.
    """
    design, parts = Design("links", model, transform), split_windows(graph.windows, split)
    rng = np.random.default_rng(require_count("seed", seed, least=0))
    sampler, notes = NegativeSampler(graph, rng), []

    def pairs_in(part: str, source: DynamicGraph, negatives: dict[Kind, int]) -> Items:
        windows = getattr(parts, part)
        edges = edges_as_items(source, range(max(1, windows.start), windows.stop))
        if not len(edges.window):
            raise ValueError(f"the {part} windows have no edge to predict; choose another split")
        if len(edges.window) > MOST_EDGES[part]:
            notes.append(f"used {MOST_EDGES[part]:,} of the {part} edges, drawn at random")
        return sampler.beside(at_most(edges, MOST_EDGES[part], rng), negatives)

    held, test = (
        {
            name: pairs_in(part, graph.links if name == "paper" else graph, x)
            for name, x in NEGATIVES.items()
        }
        for part in ("validation", "test")
    )
    if ties := len(graph.edges.window) - len(graph.links.edges.window):
        notes.append(f"the paper's evaluation leaves out {ties:,} edges whose values sum to zero")
    if model == "pairwise":
        items, judged = pairs_in("train", graph, _TRAINING_NEGATIVES), list(held.values())
        weights, recipe = np.ones((1, 2)), default_recipe(len(items.window), epochs, seed)
    else:
        items, judged = pairs_in("train", graph.links, NEGATIVES["paper"]), [held["paper"]]
        weights, recipe = class_weights(alphas, 2, 1), published_recipe(epochs or 1000, seed)

    def judge(logits: Array) -> float:
        own = np.split(logits[0], [len(judged[0].window)])
        return float(np.mean([_precision(*both) for both in zip(judged, own, strict=False)]))

    joined = Items(*map(np.concatenate, zip(*judged, strict=True)))
    fitted = fit_best(design, graph, items, weights, joined, judge, recipe, device, progress)
    logits = {name: fitted.logits(pairs)[:, 0] for name, pairs in test.items()}
    scores = {str(model): {name: _scores(test[name], logits[name]) for name in test}}
    scores |= _heuristic_scores(graph, held, test)
    return LinkResult(
        fitted, parts, scores, test["paper"], logits["paper"], list(dict.fromkeys(notes))
    )


def class_weights(alphas: Sequence[float], classes: int, rare: int) -> Array:
    """(alphas, classes): α for the `rare` class, and 1 − α for any other."""
    shares = np.array(alphas, float).reshape(-1, 1)
    if not (len(shares) and ((shares > 0) & (shares < 1)).all()):
        raise ValueError(f"alphas is {alphas}; give weights between 0 and 1")
    return np.where(np.arange(classes) == rare, shares, 1 - shares)


def _precision(pairs: Items, scores: Array) -> float:
    return metrics.mean_average_precision(pairs.window, pairs.label, scores)


def _scores(pairs: Items, scores: Array) -> dict[str, float]:
    return {"MAP": _precision(pairs, scores), **metrics.ranking_scores(scores.reshape(-1, GROUP))}


def _heuristic_scores(
    graph: DynamicGraph, held: dict[str, Items], test: dict[str, Items]
) -> dict[Any, dict[str, dict[str, float]]]:
    """Each heuristic gets the setting that does best in validation under each evaluation."""
    best: dict[tuple[str, str], tuple[float, heuristics.Scorer]] = {}
    for name, scorer in heuristics.candidates(graph):
        for evaluation, pairs in held.items():
            value = _precision(pairs, scorer(pairs))
            if value > best.get((name, evaluation), (-1,))[0]:
                best[name, evaluation] = value, scorer
    scores: dict[str, dict[str, dict[str, float]]] = {}
    for (name, evaluation), (_, scorer) in best.items():
        scores.setdefault(name, {})[evaluation] = _scores(
            test[evaluation], scorer(test[evaluation])
        )
    return scores


def likeliest_links(model: GraphModel, count: int = 10) -> dict[str, Array]:
    """The pairs that have never been an edge and score highest for the window after the last.

    The candidates are all pairs of the 500 lately busiest nodes, and replies to recent edges.
    Gives the columns source, target and score, under the graph's own ids.
    """
    graph, edges = model.graph, model.graph.edges
    if model.design.task != "links":
        raise ValueError("this model classifies; train one with predict_links")
    activity = decayed(graph.count(edges.source) + graph.count(edges.target), 0.8)[-1]
    busiest = np.argsort(-activity, kind="stable")[:_BUSIEST_NODES]
    busiest, latest = busiest[activity[busiest] > 0], edges.take(slice(-_LATEST_EDGES, None))
    replies = latest.target.astype(np.int64) * graph.nodes + latest.source
    source, target = np.divmod(
        np.union1d(busiest[:, None] * graph.nodes + busiest, replies), graph.nodes
    )
    window = np.full_like(source, graph.windows)
    is_new = PairHistory(graph, [1.0], edges.weight).at(window - 1, source, target)[:, 0] == 0
    is_new &= source < target if graph.is_undirected else source != target
    pairs = Items(window, source, target, window).take(is_new)
    scores = model.logits(pairs)[:, 0] if is_new.any() else np.zeros(0)
    top = np.argsort(-scores, kind="stable")[: require_count("count", count)]
    return {
        "source": graph.ids[source[is_new][top]],
        "target": graph.ids[target[is_new][top]],
        "score": scores[top],
    }
