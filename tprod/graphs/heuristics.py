"""Link scores that need no training, which a model has to beat to be of any use."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from tprod.arrays import Array
from tprod.graphs.dynamic import DynamicGraph
from tprod.graphs.history import PairHistory, decayed
from tprod.graphs.sampling import Items

Scorer = Callable[[Items], Array]

RATES = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 1.0)
_PAIR_RATES = (0.0, 0.5, 0.8, 0.95, 1.0)


def degree_product(degrees: Array, rate: float) -> Scorer:
    """(d(i) + 0.001)(d(j) + 0.001), where d is the decayed degree up to the window before."""
    sums = decayed(degrees, rate)

    def score(pairs: Items) -> Array:
        first, second = (sums[pairs.window - 1, x].astype(float) for x in pairs[1:3])
        return (first + 1e-3) * (second + 1e-3)

    return score


def candidates(graph: DynamicGraph) -> Iterator[tuple[str, Scorer]]:
    """Each heuristic under each of its settings, for validation to choose among.

    EdgeBank says whether a pair has been an edge (Poursafaei et al., 2022). Its decayed form
    counts the pair's events, and lets them fade.
    """
    for version in dict.fromkeys((graph, graph.links)):
        degrees = version.degrees().sum(axis=1).T
        yield from (("degree product", degree_product(degrees, rate)) for rate in RATES)
    history = PairHistory(graph, _PAIR_RATES, graph.edges.weight)

    def counts(pairs: Items, column: int) -> Array:
        return history.at(pairs.window - 1, pairs.source, pairs.target)[:, column]

    yield "EdgeBank", lambda pairs: np.sign(counts(pairs, -1))
    yield from (("decayed EdgeBank", partial(counts, column=i)) for i in range(len(_PAIR_RATES)))
