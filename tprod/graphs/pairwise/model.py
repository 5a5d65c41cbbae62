"""The default network with all that it was built for, and the same put on a graph."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from tprod.arrays import Array, to_numpy
from tprod.graphs.dynamic import DynamicGraph
from tprod.graphs.pairwise import inputs
from tprod.graphs.pairwise.network import WIDTH, PairwiseNetwork
from tprod.graphs.pairwise.timeline import Moments, Stream, Timeline
from tprod.graphs.sampling import Items
from tprod.io.models import Shaped, require_like
from tprod.nn.graph_filters.memory import CausalBank
from tprod.runtime.threads import for_each, split

TRANSFORMS = ("learned", "fixed", "harmonic", "identity")
"""The bank as it is trained; as it starts; one M with weights near 1 / lag; and M = I."""

# The first decay leaves nothing of any window but the last. The others, mixed as a bank's first M
# starts out, weigh a lag of j windows by about 1 / (j + 1), as the paper's M2 does.
_SCALES_IN_WINDOWS = {"identity": [0.02], "harmonic": [1.0, 5.0, 25.0, 125.0]}
_BANK_SIZE = 8
_ROWS_AT_ONCE, _ITEMS_AT_ONCE = 2**13, 2**20
# Before its first event, a node that the graph lacks is like any other. A pair may need two.
SPARE_NODES = 2


@dataclass(frozen=True)
class Settings:
    """All that fixes the network, but for its weights."""

    ends: int
    outputs: int
    transform: str
    filtered: bool
    by_windows: bool
    scales: list[float]
    gap: float
    """The usual time between events."""
    values: dict[str, Any]
    scaling: Array
    features_change: bool

    @classmethod
    def choose(
        cls,
        graph: DynamicGraph,
        train: range,
        shape: tuple[int, int],
        transform: str,
        filtered: bool,
    ) -> Self:
        """From the events of the `train` windows. `shape` is the numbers of ends and outputs."""
        by_windows = graph.window == "distinct" or transform == "identity"
        events = graph.events.before(graph.axis.bounds[train.stop])
        clock, given = inputs.Clock(graph, by_windows), graph.given_features
        scales = inputs.time_scales(clock.of_events(events.time))
        if transform in _SCALES_IN_WINDOWS:
            scales = [clock.window_length * scale for scale in _SCALES_IN_WINDOWS[transform]]
        return cls(
            *shape,
            transform,
            bool(filtered),
            by_windows,
            scales,
            inputs.usual_gap(events.time),
            inputs.value_coding(graph, events.value),
            inputs.feature_scaling(given, train),
            given is not None and given.shape[2] > 1,
        )

    def check(self) -> None:
        """Refuse what a damaged file might hold."""
        expected = dict.fromkeys(("filtered", "by_windows", "features_change"), bool) | {
            "ends": {1, 2},
            "outputs": range(1, 100),
            "transform": set(TRANSFORMS),
            "scales": [float] * min(len(self.scales), 20),
            "gap": float,
            "values": {"classes": list, "signs": list, "unit": float},
            "scaling": Shaped((2, "features")),
        }
        require_like("settings", vars(self), expected)

    def build(self, seed: int) -> PairwiseNetwork:
        is_single = self.transform in _SCALES_IN_WINDOWS
        bank = CausalBank(self.scales, 1 if is_single else _BANK_SIZE)
        bank.requires_grad_(self.transform == "learned")
        latest = self.scaling.shape[1]
        features = latest * (1 + self.features_change), latest
        generator = torch.Generator().manual_seed(seed)
        values = inputs.count_channels(self.values)
        return PairwiseNetwork(bank, values, features, self.ends, self.outputs, generator)


class Queries(NamedTuple):
    """Nodes (queries, ends), and what may be known for each query."""

    ends: Array
    moments: Moments

    def take(self, which: Array | slice) -> "Queries":
        return Queries(self.ends[which], self.moments.take(which))


class Rows(NamedTuple):
    """The network's inputs for some queries. A node at one moment has one row, however used."""

    of_nodes: list[Tensor]
    places: Tensor
    """(queries, ends): each end's position in `of_nodes`."""
    of_pairs: list[Tensor]


class PairwiseModel:
    """The network on one graph, whose events it may look up at any time."""

    def __init__(self, settings: Settings, network: PairwiseNetwork, graph: DynamicGraph) -> None:
        self.settings, self.network, self.graph = settings, network, graph
        self.clock, events = inputs.Clock(graph, settings.by_windows), graph.directed_events()
        features = None
        if graph.given_features is not None:
            features = inputs.scaled_features(graph.given_features, settings.scaling)
            if settings.features_change != (len(features) > 1):
                raise ValueError(
                    "the model was trained with other node features than this graph has"
                )
            features = np.pad(features, ((0, 0), (0, SPARE_NODES), (0, 0)))
        stream = Stream(
            graph.nodes + SPARE_NODES,
            self.clock.of_events(events.time),
            events.source,
            events.target,
            inputs.value_channels(settings.values, events.value),
            features,
            self.clock.window_length,
        )
        self.timeline = Timeline(stream, settings.scales, settings.filtered)

    def ahead(self, ends: Sequence[Array], times: Array) -> Queries:
        """Queries that know the events before their `times`."""
        now = self.clock.before(times)
        return Queries(
            np.column_stack(ends), Moments(now, now, self.graph.axis.window_of(times) - 1)
        )

    def within(self, items: Items) -> Queries:
        """Queries that know the events of their own window too, but not those events' values."""
        window = items.window.astype(int)
        moments = Moments(self.clock.at_start(window + 1), self.clock.at_start(window), window)
        return Queries(np.column_stack(items.ends), moments)

    def rows(self, queries: Queries) -> Rows:
        """For training, which keeps them all, and so in half the precision."""
        nodes, places = _distinct_nodes(queries)

        def stacked(rows_of: Callable[[Queries], list[Array]], own: Queries) -> list[Tensor]:
            tables = [
                torch.empty((len(own.ends), *x.shape[1:]), dtype=torch.bfloat16)
                for x in rows_of(own.take(slice(1)))
            ]

            def fill(part: slice) -> None:
                for table, rows in zip(tables, rows_of(own.take(part)), strict=True):
                    table[part] = torch.from_numpy(rows)

            for_each(fill, split(len(own.ends), _ROWS_AT_ONCE))
            return [table.to(self._device) for table in tables]

        of_pairs = stacked(self._pair_rows, queries) if self.settings.ends == 2 else []
        return Rows(stacked(self._node_rows, nodes), places.to(self._device), of_pairs)

    def row_size(self) -> int:
        """How many numbers `rows` takes for one query, at most."""
        query = self.ahead([np.zeros(1, int)] * 2, np.zeros(1))
        return sum(x.size for x in [*self._node_rows(query) * 2, *self._pair_rows(query)])

    def outputs(self, queries: Queries) -> Array:
        """(queries, outputs)."""
        parts = [self._outputs(queries.take(x)) for x in split(len(queries.ends), _ITEMS_AT_ONCE)]
        return np.concatenate(parts) if parts else np.zeros((0, self.settings.outputs), np.float32)

    def embeddings(self, nodes: Queries) -> Array:
        """(queries, `WIDTH`), of each query's first end."""
        embedded = np.empty((len(nodes.ends), WIDTH), np.float32)

        def embed(part: slice) -> None:
            embedded[part] = self._call(self.network.embed, self._node_rows(nodes.take(part)))

        for_each(embed, split(len(embedded), _ROWS_AT_ONCE))
        return embedded

    def _outputs(self, queries: Queries) -> Array:
        nodes, places = _distinct_nodes(queries)
        embedded = self.embeddings(nodes)

        def score(part: slice) -> Array:
            of_pairs = self._pair_rows(queries.take(part)) if self.settings.ends == 2 else []
            return self._call(self.network, [embedded[places.numpy()[part]], *of_pairs])

        return np.concatenate(for_each(score, split(len(places), _ROWS_AT_ONCE)))

    def _call(self, function: Callable[..., Tensor], rows: Sequence[Array]) -> Array:
        with torch.no_grad():
            return to_numpy(function(*(torch.from_numpy(x).to(self._device) for x in rows)))

    @property
    def _device(self) -> torch.device:
        return self.network.given.device

    def _node_rows(self, nodes: Queries) -> list[Array]:
        return self.timeline.node_rows(nodes.ends[:, 0], nodes.moments)

    def _pair_rows(self, pairs: Queries) -> list[Array]:
        source, target = pairs.ends.T
        return [*self.timeline.pair_rows(source, target, pairs.moments), source == target]


def _distinct_nodes(queries: Queries) -> tuple[Queries, Tensor]:
    """A query for each different node and moment, and each end's position among those."""
    moments = queries.moments
    order = np.lexsort(moments)
    is_new = np.logical_or.reduce([np.diff(x[order], prepend=math.inf) != 0 for x in moments])
    moment = np.empty(len(order), np.int64)
    moment[order] = np.cumsum(is_new) - 1
    count = int(is_new.sum())
    keys, places = np.unique(queries.ends * np.int64(count) + moment[:, None], return_inverse=True)
    nodes = Queries(keys[:, None] // count, moments.take(order[is_new][keys % count]))
    return nodes, torch.from_numpy(places.reshape(queries.ends.shape))
