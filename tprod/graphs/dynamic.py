"""A graph whose edges change from window to window."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from tprod.algebra.sparse import SparseTensor
from tprod.arrays import Array, as_array, require_count, require_finite, to_numpy
from tprod.graphs import windows as windowing
from tprod.graphs.columns import Column
from tprod.graphs.edge_lists import columns_of, read_edge_list
from tprod.graphs.events import Edges, merge
from tprod.graphs.nodes import IdMatch, number_nodes
from tprod.graphs.windows import Window
from tprod.io.loaded import naming_the_file
from tprod.io.tables import dates

MOST_NODE_WINDOWS = 2**28
"""Features take memory for every node in every window."""


@dataclass(frozen=True, repr=False, eq=False)
class DynamicGraph:
    """Directed edges in windows 0, 1, ..., between nodes that are positions in `ids`.

    Build one with `read`, `from_frame`, `from_events` or `from_snapshots`. Repeats within a window
    are one edge. Integer ids give a node for every integer up to the largest, used or not.

    >>> graph = DynamicGraph.from_events(["a", "b", "a"], ["b", "c", "b"], [0, 9, 1], window=5)
    >>> graph, graph.edges.weight
    (DynamicGraph(3 nodes, 2 edges, 2 windows), array([2., 1.], dtype=float32))
    """

    ids: Array
    edges: Edges
    starts: Array
    """When each window begins: a `datetime64` in UTC, or a number if the times are not dates."""
    window: str = "distinct"
    classes: Array = field(default_factory=lambda: np.array([]))
    is_signed: bool = False
    """Whether `classes` are the signs −1, 0 and 1 of each edge's summed values."""
    is_undirected: bool = False
    """If so, `edges` holds each edge in both directions."""
    given_features: Array | None = None
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.nodes * self.windows > MOST_NODE_WINDOWS:
            raise ValueError(
                f"{self.nodes:,} nodes in {self.windows:,} windows are past the limit of "
                f"{MOST_NODE_WINDOWS:,} for their product; choose a longer window"
            )

    @classmethod
    def from_events(
        cls,
        sources: Any,
        targets: Any,
        times: Any,
        values: Any = None,
        *,
        window: Window = None,
        drop_partial: bool = False,
        undirected: bool = False,
        bipartite: bool | None = None,
        match_ids: IdMatch = None,
        date_format: str | None = None,
    ) -> Self:
        """From one entry in each array for each event, in any order.

        Args:
            sources, targets: The ids of each event's two ends.
            times: Dates, Unix times, or any numbers.
            values: Numbers of both signs, whose sum's sign labels an edge, or classes.
            window: A length such as "14d", a number in the times' own unit, or "distinct" for a
                window for each time. By default there are about a hundred windows.
            drop_partial: Leave out the last window, which the events do not fill.
            undirected: Count each event in both directions.
            bipartite: Whether source 1 and target 1 are different nodes. By default they are if
                the columns have names such as user and item.
            match_ids: "loose" if ids such as Ann and ann are one node, and "exact" if they are two.
                By default such a pair is an error.
            date_format: The dates' spelling for `strptime`, or "number" if they are no dates.
        """
        given = {"source": sources, "target": targets, "time": times, "value": values}
        named = {role: _as_column(role, x) for role, x in given.items() if x is not None}
        if len({len(column) for column in named.values()}) != 1 or named["source"].empty:
            lengths = ", ".join(f"{len(column)} {role}s" for role, column in named.items())
            raise ValueError(f"there are {lengths}; give as many of each, and at least one")
        ids, source, target = number_nodes(named["source"], named["target"], bipartite, match_ids)
        cut = windowing.cut(dates.times(named["time"], date_format), window)
        starts, events, notes = cut.starts, np.arange(len(source)), []
        if drop_partial and cut.last_is_partial and len(starts) > 1:
            starts, events = starts[:-1], events[cut.of_events < len(starts) - 1]
            notes.append(
                f"left out the last, partial window and its {len(source) - len(events)} events"
            )
        source, target = source[events], target[events]
        if undirected:
            other = source != target
            events = np.concatenate([events, events[other]])
            source, target = np.append(source, target[other]), np.append(target, source[other])
        labels = None if values is None else named["value"].iloc[events]
        edges, classes, is_signed = merge(len(ids), cut.of_events[events], source, target, labels)
        if cut.are_dates:
            starts = np.round(1000 * starts).astype(np.int64).astype("datetime64[ms]")
        return cls(
            ids, edges, starts, cut.length, classes, is_signed, undirected, None, tuple(notes)
        )

    @classmethod
    def from_frame(
        cls,
        frame: pd.DataFrame,
        source: Column | None = None,
        target: Column | None = None,
        time: Column | None = None,
        value: Column | None = None,
        *,
        window: Window = None,
        drop_partial: bool = False,
        undirected: bool = False,
        bipartite: bool | None = None,
        match_ids: IdMatch = None,
        date_format: str | None = None,
    ) -> Self:
        """From a row for each event. The keyword arguments are those of `from_events`.

        Args:
            source, target, time, value: Each column's name, or its number from 1. Those not given
                are found by their usual names, or else are source, target, [value,] time if their
                cells bear that out.
        """
        chosen = {"source": source, "target": target, "time": time, "value": value}
        return cls.from_events(
            *columns_of(frame, chosen),
            window=window,
            drop_partial=drop_partial,
            undirected=undirected,
            bipartite=bipartite,
            match_ids=match_ids,
            date_format=date_format,
        )

    @classmethod
    def read(
        cls,
        path: str | os.PathLike[str],
        source: Column | None = None,
        target: Column | None = None,
        time: Column | None = None,
        value: Column | None = None,
        *,
        sheet: str | None = None,
        window: Window = None,
        drop_partial: bool = False,
        undirected: bool = False,
        bipartite: bool | None = None,
        match_ids: IdMatch = None,
        date_format: str | None = None,
    ) -> Self:
        """`from_frame` of a CSV, SNAP, KONECT or Excel file, which may be compressed.

        `sheet` names one of a spreadsheet's. The graph's `notes` say how the file was read.
        """
        chosen = {"source": source, "target": target, "time": time, "value": value}
        found = read_edge_list(path, chosen, sheet, times_as_text=date_format is not None)
        with naming_the_file(Path(path)):
            graph = cls.from_events(
                *found.columns,
                window=window,
                drop_partial=drop_partial,
                undirected=undirected or found.is_undirected,
                bipartite=found.is_bipartite if bipartite is None else bipartite,
                match_ids=match_ids,
                date_format=date_format,
            )
        return replace(graph, notes=(*found.notes, *graph.notes))

    @classmethod
    def from_snapshots(cls, snapshots: Sequence[Any], ids: Any = None) -> Self:
        """From a square matrix for each window. Sizes are weights, and signs are labels."""
        tensor = SparseTensor.from_slices(snapshots)
        tensor.tubes.eliminate_zeros()
        entries, ids = (
            tensor.tubes.tocoo(),
            np.arange(tensor.size) if ids is None else np.asarray(ids),
        )
        if ids.shape != (tensor.size,) or len(set(ids.tolist())) != tensor.size or not entries.nnz:
            raise ValueError(f"give {tensor.size} different ids, and snapshots with some edge")
        ends = tensor.rows[entries.col], tensor.columns[entries.col]
        signs = pd.Series(np.sign(entries.data))
        edges, classes, is_signed = merge(tensor.size, entries.row, *ends, signs)
        edges = edges._replace(weight=np.abs(entries.data).astype(np.float32))
        return cls(ids, edges, np.arange(len(snapshots)), "distinct", classes, is_signed)

    @property
    def nodes(self) -> int:
        return len(self.ids)

    @property
    def windows(self) -> int:
        return len(self.starts)

    @cached_property
    def links(self) -> Self:
        """The graph without the edges whose signed values sum to zero, as in the paper."""
        if not (self.is_signed and 0 in self.classes):
            return self
        tie = self.classes.tolist().index(0)
        return replace(self, edges=self.edges.take(self.edges.label != tie))

    def edges_in(self, windows: range) -> Edges:
        return self.edges.take(
            slice(*np.searchsorted(self.edges.window, [windows.start, windows.stop]))
        )

    def with_features(self, features: Any) -> Self:
        """The graph with features (nodes, count) or (nodes, count, windows), in the order of `ids`.

        A DataFrame is matched to the nodes by its index. Ids that no edge uses may be left out.
        """
        if isinstance(features, pd.DataFrame):
            used = self.ids[np.union1d(self.edges.source, self.edges.target)]
            if len(missing := used[~pd.Index(used).isin(features.index)]):
                raise ValueError(
                    f"features has no row for {len(missing)} nodes, such as {missing[0]}"
                )
            features = features.reindex(self.ids, fill_value=0).to_numpy(float)
        features = to_numpy(as_array("features", features))
        if features.ndim < 2 or (len(features), *features.shape[2:]) not in (
            (self.nodes,),
            (self.nodes, self.windows),
        ):
            raise ValueError(
                f"features has shape {features.shape}; "
                f"give ({self.nodes}, count) or ({self.nodes}, count, {self.windows})"
            )
        require_finite("features", features)
        return replace(self, given_features=np.atleast_3d(features).astype(np.float32))

    def with_classes(self, classes: Sequence[Any]) -> Self:
        """The graph with its labels as positions among `classes`, which must hold its own."""
        own = self.classes.tolist()
        if set(classes) <= {-1, 0, 1} and -1 in classes and self.classes.dtype.kind in "if":
            own = np.sign(own).astype(int).tolist()  # Signed values may all be of one sign here.
        spellings = {str(label).casefold(): label for label in classes}
        own = [spellings.get(str(label).casefold(), label) for label in own]
        if unknown := [label for label in own if label not in classes]:
            raise ValueError(f"the graph has the label {unknown[0]!r}, which is none of {classes}")
        positions = np.array([*(list(classes).index(label) for label in own), -1], np.int8)
        edges = self.edges._replace(label=positions[self.edges.label])
        return replace(self, edges=edges, classes=np.array(classes))

    def degrees(self) -> Array:
        """Each node's in-degree and out-degree in each window, as (nodes, 2, windows)."""
        ends = self.edges.target, self.edges.source
        return np.stack([self.count(nodes) for nodes in ends], axis=2).transpose(1, 2, 0)

    def count(self, nodes: Array, weights: Array | None = None) -> Array:
        """(windows, nodes): how often each is among `nodes`, which has an entry for each edge."""
        places = self.edges.window.astype(np.int64) * self.nodes + nodes
        counts = np.bincount(places, weights, self.windows * self.nodes)
        return counts.astype(np.float32).reshape(self.windows, self.nodes)

    def features(self) -> Array:
        """(nodes, count, windows): those of `with_features`, or else `degrees`."""
        given = self.given_features
        return (
            self.degrees()
            if given is None
            else np.broadcast_to(given, (*given.shape[:2], self.windows))
        )

    def adjacency(
        self, life: int = 1, symmetric: bool = False, normalize: bool = True
    ) -> SparseTensor:
        """The tensor (nodes, nodes, windows) whose slice t adds up the last `life` windows.

        `symmetric` takes the mean with the transpose. `normalize` then makes each slice B into
        D^(−1/2) (B + I) D^(−1/2), with D the row sums of B + I.
        """
        window, source, target, weight, _ = self.edges
        if symmetric:
            window, weight = np.tile(window, 2), np.tile(weight / 2, 2)
            source, target = np.append(source, target), np.append(target, source)
        lags = np.subtract.outer(np.arange(self.windows), np.arange(self.windows))
        alive = (lags >= 0) & (lags < require_count("life", life))
        if normalize:  # One further slice holds I, and every window takes that in.
            every = np.arange(self.nodes, dtype=np.int32)
            source, target = np.append(source, every), np.append(target, every)
            window = np.append(window, np.full_like(every, self.windows))
            weight = np.append(weight, np.ones(self.nodes, np.float32))
            alive = np.column_stack([alive, np.ones(self.windows)])
        tensor = SparseTensor.from_entries(
            self.nodes, alive.shape[1], source, target, window, weight
        )
        tensor = tensor.transformed(alive)
        for t in range(self.windows * normalize):
            own = slice(*tensor.tubes.indptr[t : t + 2])
            rows, columns = (
                ends[tensor.tubes.indices[own]] for ends in (tensor.rows, tensor.columns)
            )
            scale = np.bincount(rows, tensor.tubes.data[own], self.nodes) ** -0.5
            tensor.tubes.data[own] *= scale[rows] * scale[columns]
        return tensor

    def __repr__(self) -> str:
        edges = len(self.edges.window)
        return f"DynamicGraph({self.nodes:,} nodes, {edges:,} edges, {self.windows:,} windows)"


def _as_column(role: str, values: Any) -> pd.Series:
    if not isinstance(values, pd.Series):
        values = pd.Series(to_numpy(values) if hasattr(values, "requires_grad") else values)
    return values.rename(role) if values.name is None else values
