"""Gradient boosting on the usual features of link prediction: the rival that users would build."""

import math
from collections.abc import Mapping

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from tprod.arrays import Array
from tprod.graphs.dynamic import DynamicGraph
from tprod.graphs.heuristics import Decayed, pair_keys
from tprod.graphs.pairwise.meetings import Meetings
from tprod.graphs.sampling import Items, Kind, NegativeSampler
from tprod.graphs.tubes import Tubes
from tprod.runtime.threads import split

_RATES = (0.0, 0.8, 1.0)
_MEETINGS, _PAIRS_AT_ONCE = 200, 2**15
_NEGATIVES = 6


class Boosting:
    """scikit-learn's histogram boosting with its default settings, on 26 features.

    Each end has its in-degree and out-degree under three decays, its age, and the time since its
    last event. The pair has its counts each way under those decays, the time since it last met,
    its common neighbours, their Adamic-Adar sum, and the product of its ends' degrees.
    """

    def __init__(self, graph: DynamicGraph) -> None:
        self.graph, (window, source, target, weight, _) = graph, graph.edges
        self._degrees = [Decayed(x, window, np.ones(len(x)), _RATES) for x in (source, target)]
        self._counts = Decayed(pair_keys(graph, source, target), window, weight, _RATES)
        events = graph.events
        times, slots = np.unique(events.time, return_inverse=True)
        self._meetings = Meetings(graph.nodes, *events[1:3], slots, times, [math.inf])
        ends = np.append(events.source, events.target)
        self._activity = Tubes(ends, np.tile(slots, 2), [np.ones(len(ends))], times, [math.inf])
        self._births = np.full(graph.nodes, np.inf)
        np.minimum.at(self._births, ends, np.tile(events.time, 2))

    def fit(
        self, edges: Items, sampler: NegativeSampler, shares: Mapping[Kind, float], seed: int
    ) -> "Boosting":
        """Learn to tell `edges` from a blend of negatives with these `shares`."""
        pairs = sampler.beside(edges, dict.fromkeys(shares, _NEGATIVES))
        group = [1, *np.repeat([3 * share for share in shares.values()], _NEGATIVES)]
        self._trees = HistGradientBoostingClassifier(random_state=seed)
        self._trees.fit(self._features(pairs), pairs.label, np.tile(group, len(edges.window)))
        return self

    def scores(self, pairs: Items) -> Array:
        return self._trees.decision_function(self._features(pairs))

    def _features(self, pairs: Items) -> Array:
        parts = split(len(pairs.window), _PAIRS_AT_ONCE)
        return np.concatenate([np.column_stack(self._columns(pairs.take(x))) for x in parts])

    def _columns(self, pairs: Items) -> list[Array]:
        window, (source, target) = pairs.window, pairs.ends
        now, meetings = self.graph.axis.bounds[window], self._meetings
        slots = np.searchsorted(meetings.tubes.times, now)

        def since_last(tubes: Tubes, which: Array) -> Array:
            entries = tubes.last_before(which, slots)
            return np.where(entries >= 0, now - tubes.times[tubes.slots[entries]], np.nan)

        degrees = [sums.before(window, x) for x in pairs.ends for sums in self._degrees]
        row, middle, _ = meetings.partners(source, slots, _MEETINGS)
        pair = meetings.pair_numbers(middle, target[row])
        is_common = (
            (pair >= 0) & (meetings.first_slots[pair] < slots[row]) & (middle != target[row])
        )
        row, middle = row[is_common], middle[is_common]
        rarity = 1 / np.log(1 + meetings.listed(middle, slots[row])[1])
        both_ways = (source, target), (target, source)
        return [
            *degrees,
            *((now - self._births[x]).clip(min=0) for x in pairs.ends),
            *(since_last(self._activity, x) for x in pairs.ends),
            *(self._counts.before(window, pair_keys(self.graph, *x)) for x in both_ways),
            since_last(meetings.tubes, meetings.pair_numbers(source, target)),
            *(np.bincount(row, weights, len(now)) for weights in (None, rarity)),
            (degrees[0] + degrees[1])[:, -1] * (degrees[2] + degrees[3])[:, -1],
        ]
