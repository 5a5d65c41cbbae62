"""`LinkPredictor`."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from tprod.arrays import Array, require_count
from tprod.arrays.progress import Progress
from tprod.graphs import candidates, metrics
from tprod.graphs.dynamic import DynamicGraph
from tprod.graphs.estimators.base import GraphModel, Model, broadcast
from tprod.graphs.pairwise import links as pairwise
from tprod.graphs.pairwise.links import Horizon
from tprod.graphs.pairwise.model import PairwiseModel, Settings
from tprod.graphs.published.models import class_weights, fit_best, published_recipe
from tprod.graphs.sampling import (
    EVALUATIONS,
    MOST_EDGES,
    Items,
    NegativeSampler,
    at_most,
    edges_as_items,
)
from tprod.graphs.splits import Parts, last_windows, parts_for_fit
from tprod.io.models import require_like
from tprod.nn.training.trainer import tracking_gradients

PUBLISHED_ALPHAS = (0.75, 0.8, 0.85, 0.9, 0.95)


class LinkPredictor(GraphModel):
    """Forecasts which pairs of nodes will have an edge. Its settings are those of `GraphModel`.

    >>> from tprod.datasets import block_model
    >>> links = LinkPredictor(max_epochs=1).fit(block_model(nodes=20, windows=6)[0])
    >>> links.score_pairs([0, 1], [2, 3], time=5).shape, list(links.predict(source=4, count=3))
    ((2,), ['source', 'target', 'score'])
    """

    _task = "links"

    @tracking_gradients()
    def fit(
        self,
        graph: DynamicGraph,
        split: Sequence[int] | None = None,
        *,
        negatives: Sequence[Any] | None = None,
        progress: Progress | None = None,
    ) -> Self:
        """Learn to tell each edge from pairs without one, given the events before it.

        Args:
            graph: The events.
            split: The numbers of training and of validation windows, from the first. By default
                every tenth window validates, which chooses the epoch, and the others train.
            negatives: Sources, targets and times of your own. The scores of `horizon="instant"`
                then set events against these, in place of drawn ones.
            progress: Gets the number of epochs done, and their total.

        Returns:
            The fitted model.
        """
        rng, used = self._begin(graph), graph.edges.window
        parts = parts_for_fit(graph.windows, used[used > 0], split)
        if self.model != "pairwise":
            if negatives is not None:
                raise ValueError(f"the model {self.model} draws the paper's negatives; give none")
            return self._fit_published(graph, parts, rng, progress)
        model = self._new_pairwise(graph, parts, pairwise.OUTPUTS)
        given = None if negatives is None else self._as_items(model, *_three(negatives))
        self.facts_["own_negatives"] = given is not None
        seed = self.random_state
        return self._keep(model, pairwise.fit(model, parts, given, self.max_epochs, seed, progress))

    def score_pairs(
        self,
        source: Any,
        target: Any,
        time: Any = None,
        *,
        graph: DynamicGraph | None = None,
        horizon: Horizon | None = None,
    ) -> Array:
        """Score any pairs at any times, from the events strictly before each time.

        Args:
            source, target: Ids as in the data. One that the graph lacks is a node without a past.
            time: As in the data, one for all or one for each. By default, after the last event.
            graph: The events.
            horizon: "instant" asks for an event at that very time, and is the default if `time` is
                given. "window" asks for one within a window's length from then.

        Returns:
            For each pair, the log of how much likelier it looks as an edge than as a negative.
        """
        if horizon not in (None, "instant", "window"):
            raise ValueError(f"horizon is {horizon!r}; use 'instant' or 'window'")
        model = self._on(graph)
        usual: Horizon = "window" if time is None else "instant"
        return self._scores(model, self._as_items(model, source, target, time), horizon or usual)

    def predict(
        self,
        graph: DynamicGraph | None = None,
        *,
        source: Any = None,
        count: int = 10,
        repeats: bool = False,
    ) -> dict[str, Array]:
        """The likeliest links within a window's length after the last event.

        Args:
            graph: The events.
            source: One id or several, each of which gets its best among all targets. By default,
                the best among all pairs of the 500 lately busiest nodes, and of recent partners.
            count: How many links to list, for each source if those are given.
            repeats: Whether a pair that has been an edge may be listed.

        Returns:
            The columns source, target and score, under the graph's own ids, from the best.
        """
        model, count = self._on(graph), require_count("count", count)
        graph, now = model.graph, self._times(model, None)
        listed = []
        for ends in candidates.groups(graph, source, repeats):
            pairs = Items(now.repeat(len(ends[0])), *ends, ends[0])
            scores = self._scores(model, pairs, "window")
            top = np.argsort(-scores, kind="stable")[:count]
            listed.append([*(graph.ids[nodes[top]] for nodes in ends), scores[top]])
        columns = map(np.concatenate, zip(*listed, strict=True))
        return dict(zip(("source", "target", "score"), columns, strict=True))

    def score(
        self,
        graph: DynamicGraph | None = None,
        windows: range | None = None,
        *,
        negatives: Sequence[Any] | None = None,
    ) -> float:
        """The mean average precision under the hard evaluation, or against your own negatives.

        Args:
            graph: The events.
            windows: Those whose edges are scored, by default the last 15%.
            negatives: Sources, targets and times. The result is then the average precision of the
                events in `windows` against those of these that fall there, each at its own time.
        """
        model, rng = self._on(graph), np.random.default_rng(self.random_state)
        graph = model.graph
        windows = last_windows(graph.windows, windows)
        windows = range(max(1, windows.start), windows.stop)
        if not len((edges := edges_as_items(graph, windows)).window):
            raise ValueError(f"the windows of {windows} have no edge with a past; choose others")
        if negatives is None:
            edges = at_most(edges, MOST_EDGES["test"], rng)
            pairs = NegativeSampler(graph, rng).beside(edges, EVALUATIONS["hard"])
            scores = self._in_windows(model, pairs)
            return metrics.mean_average_precision(pairs.window, pairs.label, scores)
        time, source, target, _ = graph.events
        both = [Items(time, source, target, time), self._as_items(model, *_three(negatives))]
        both = [x.take(np.isin(graph.axis.window_of(x.window), windows)) for x in both]
        if not len(both[1].window):
            raise ValueError(f"none of the negatives has its time in the windows of {windows}")
        scores = [self._scores(model, pairs, "instant") for pairs in both]
        return metrics.average_precision(
            np.repeat([1, 0], [*map(len, scores)]), np.concatenate(scores)
        )

    def _in_windows(self, model: Model, pairs: Items) -> Array:
        """Scores of pairs in windows, from the windows before."""
        starts = model.graph.axis.bounds[pairs.window]
        return self._scores(model, pairs._replace(window=starts), "window")

    def _scores(self, model: Model, pairs: Items, horizon: Horizon) -> Array:
        """Of items that hold times in place of windows."""
        if isinstance(model, PairwiseModel):
            is_given = self.facts_["own_negatives"]
            horizon = horizon if is_given or model.graph.window != "distinct" else "window"
            outputs = model.outputs(model.ahead(pairs.ends, pairs.window))
            return pairwise.log_odds(outputs, horizon, is_given)
        if not len(pairs.window):
            return np.zeros(0, np.float32)
        return model.logits(pairs._replace(window=model.graph.axis.window_of(pairs.window)))[:, 0]

    def _as_items(self, model: Model, source: Any, target: Any, time: Any) -> Items:
        """A user's pairs, with times in place of windows."""
        source, target, _ = model.graph.positions(source, target)
        source, target, time = broadcast(
            source=source, target=target, time=self._times(model, time)
        )
        # Nodes without a past differ only in whether they are each other.
        spare = model.graph.nodes
        target = np.where(target < spare, target, spare + (target != source))
        return Items(time, np.minimum(source, spare), target, np.ones(len(time), np.int8))

    def _fit_published(
        self, graph: DynamicGraph, parts: Parts, rng: np.random.Generator, progress: Progress | None
    ) -> Self:
        sampler, edges = (
            NegativeSampler(graph, rng),
            edges_as_items(graph.links, range(1, len(parts[0]))),
        )
        known, held = (
            sampler.beside(at_most(edges.take(mask[edges.window]), most, rng), EVALUATIONS["paper"])
            for mask, most in zip(parts, MOST_EDGES.values(), strict=False)
        )
        del sampler, edges

        def judge(logits: Array) -> float:
            return metrics.mean_average_precision(held.window, held.label, logits[0])

        weights = class_weights(PUBLISHED_ALPHAS if self.alphas is None else self.alphas, 2, 1)
        recipe, design = (
            published_recipe(self.max_epochs or 1000, self.random_state),
            self._new_design(),
        )
        model = fit_best(design, graph, known, weights, held, judge, recipe, self.device, progress)
        return self._keep(model, model.history)

    def _check_loaded(self) -> None:
        super()._check_loaded()
        if isinstance(self.design_, Settings):
            require_like("settings.outputs", self.design_.outputs, pairwise.OUTPUTS)
            require_like("facts_.own_negatives", self.facts_["own_negatives"], bool)


def _three(negatives: Sequence[Any]) -> Sequence[Any]:
    if len(negatives) != 3 or hasattr(negatives, "columns"):
        raise ValueError(
            "negatives must be three sequences: the sources, the targets and the times"
        )
    return negatives
