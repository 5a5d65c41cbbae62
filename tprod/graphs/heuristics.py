"""Link scores that need no training, which a model has to beat to be of any use."""

import math
from collections.abc import Sequence

import numpy as np

from tprod.arrays import Array
from tprod.graphs.dynamic import DynamicGraph
from tprod.graphs.sampling import Items
from tprod.graphs.tubes import Tubes, find

RATES = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 1.0)
_PAIR_RATES = (0.0, 0.5, 0.8, 0.95, 1.0)


class Decayed:
    """dₜ = rate · dₜ₋₁ + amountsₜ over windows, for each key and each of some rates."""

    def __init__(self, keys: Array, window: Array, amounts: Array, rates: Sequence[float]) -> None:
        self._keys, tubes = np.unique(keys, return_inverse=True)
        scales = [math.inf if x == 1 else -1 / math.log(max(x, 1e-30)) for x in rates]
        self._tubes = Tubes(tubes, window, [amounts], np.arange(window.max() + 1.0), scales)

    def before(self, window: Array, keys: Array) -> Array:
        """(keys, rates), up to and including the window before each."""
        places, is_known = find(self._keys, keys)
        return self._tubes.at(np.where(is_known, places, -1), window - 1.0, window)[:, 0]


def pair_keys(graph: DynamicGraph, source: Array, target: Array | None) -> Array:
    return source.astype(np.int64) * graph.nodes + target


def scores(graph: DynamicGraph, pairs: Items) -> dict[str, Array]:
    """Each heuristic's scores (settings, pairs), for validation to choose a setting among.

    The degree product is (d(i) + 0.001)(d(j) + 0.001), of decayed degrees. EdgeBank says whether a
    pair has been an edge (Poursafaei et al., 2022). Its decayed form counts the pair's events, and
    lets them fade.
    """
    edges = graph.edges
    counts = Decayed(pair_keys(graph, *edges[1:3]), edges.window, edges.weight, _PAIR_RATES)
    met = counts.before(pairs.window, pair_keys(graph, *pairs[1:3])).T
    del counts
    products = [_degree_products(x, pairs) for x in dict.fromkeys((graph, graph.links))]
    return {
        "degree product": np.concatenate(products),
        "EdgeBank": np.sign(met[-1:]),
        "decayed EdgeBank": met,
    }


def _degree_products(graph: DynamicGraph, pairs: Items) -> Array:
    """One pass through the windows, which holds each node's degree under each rate."""
    rates, degrees = np.array(RATES, np.float32), np.zeros((graph.nodes, len(RATES)), np.float32)
    updated, products = (
        np.zeros(graph.nodes, np.int32),
        np.empty((len(pairs.window), len(RATES)), np.float32),
    )

    def faded(nodes: Array, window: int) -> Array:
        lags, which = np.unique(window - updated[nodes], return_inverse=True)
        return degrees[nodes] * (rates ** lags[:, None].astype(np.float32))[which]

    order = np.argsort(pairs.window, kind="stable")
    asked = np.searchsorted(pairs.window[order], np.arange(graph.windows + 2))
    for window in range(pairs.window.max() + 1):
        if len(own := order[asked[window] : asked[window + 1]]):
            source, target = (faded(x[own], max(window - 1, 0)) for x in pairs.ends)
            products[own] = (source + 1e-3) * (target + 1e-3)
        nodes, new = np.unique(graph.edges_in(range(window, window + 1))[1:3], return_counts=True)
        degrees[nodes], updated[nodes] = faded(nodes, window) + new[:, None], window
    return products.T
