"""A graph whose edges change from window to window."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse

from tprod.algebra.sparse import SparseTensor
from tprod.arrays import Array, as_array, require_count, require_finite, to_numpy
from tprod.graphs import node_features
from tprod.graphs.columns import Column
from tprod.graphs.edge_lists import columns_of, read_edge_list
from tprod.graphs.events import MOST_CLASSES, Edges, Events, event_columns, merge, read_values
from tprod.graphs.ids import look_up, renumber, rows_for
from tprod.graphs.nodes import IdMatch, number_nodes
from tprod.graphs.windows import TimeAxis, Window
from tprod.io.loaded import naming_the_file
from tprod.io.tables import dates

MOST_NODE_WINDOWS = 2**28
"""For arrays with an entry for every node in every window, which the published models need."""


@dataclass(frozen=True, repr=False, eq=False)
class DynamicGraph:
    """Timestamped events, and their directed edges in windows 0, 1, ...

    Build one with `read`, `from_frame`, `from_events` or `from_snapshots`. Nodes are positions in
    `ids`. Repeats within a window are one edge.

    >>> graph = DynamicGraph.from_events(["a", "b", "a"], ["b", "c", "b"], [0, 9, 1], window=5)
    >>> graph, graph.edges.weight
    (DynamicGraph(3 nodes, 2 edges, 2 windows), array([2., 1.], dtype=float32))
    """

    ids: Array
    events: Events
    axis: TimeAxis
    edges: Edges
    classes: Array
    is_signed: bool
    """Whether `classes` are the signs −1, 0 and 1 of each edge's summed values."""
    amounts: Array | None
    """Each edge's summed values, if those are continuous. They then weigh it in `adjacency`."""
    is_undirected: bool = False
    """If so, `edges` holds each edge in both directions."""
    given_features: Array | None = None
    feature_table: pd.DataFrame | None = None
    """What `given_features` was made from, with a row for each node."""
    notes: tuple[str, ...] = ()

    @classmethod
    def _merging(cls, ids: Array, events: Events, axis: TimeAxis, undirected: bool) -> Self:
        directed = events.mirrored() if undirected else events
        merged = merge(len(ids), axis.window_of(directed.time), directed)
        return cls(ids, events, axis, *merged, undirected)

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
        keep_unused_ids: bool = False,
        undirected: bool = False,
        bipartite: bool | None = None,
        match_ids: IdMatch = None,
        date_format: str | None = None,
    ) -> Self:
        """From one entry in each array for each event, in any order.

        Args:
            sources, targets: The ids of each event's two ends.
            times: Dates, Unix times, or any numbers.
            values: Numbers of both signs, whose sum's sign labels an edge, classes, or amounts.
            window: A length such as "14d", a number in the times' own unit, or "distinct" for a
                window for each time. By default there are about a hundred windows.
            drop_partial: Leave out the last window, which the events do not fill.
            keep_unused_ids: Make a node of every integer up to the largest id, as the TM-GCN
                paper does. Such nodes are easy negatives, which flatter every score.
            undirected: Count each event in both directions.
            bipartite: Whether source 1 and target 1 are different nodes. By default they are if
                the columns have names such as user and item.
            match_ids: "loose" if ids such as Ann and ann are one node, and "exact" if they are two.
                By default such a pair is an error.
            date_format: The dates' spelling for `strptime`, or "number" if they are no dates.
        """
        named = event_columns(sources, targets, times, values)
        numbered = number_nodes(named["source"], named["target"], bipartite, match_ids)
        ids, source, target = renumber(*numbered, keep_unused_ids)
        written = dates.times(named["time"], date_format)
        axis = TimeAxis.of(written, date_format)
        value = None if values is None else read_values(named["value"])
        events = Events(written.values / axis.units_per_second, source, target, value)
        events = events.take(np.argsort(events.time, kind="stable"))
        axis, notes = axis.cut(events.time, window), []
        if drop_partial and axis.window != "distinct" and len(axis.bounds) > 2:
            axis, events = axis._replace(bounds=axis.bounds[:-1]), events.before(axis.bounds[-2])
            left_out = len(source) - len(events.time)
            notes.append(f"left out the last, partial window and its {left_out} events")
        graph = cls._merging(ids, events, axis, undirected)
        if value is not None and value.dtype.kind == "O" and not len(graph.classes):
            notes.append(f"the values are more than {MOST_CLASSES} kinds of text, so no labels")
        return replace(graph, notes=tuple(notes))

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
        keep_unused_ids: bool = False,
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
            keep_unused_ids=keep_unused_ids,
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
        keep_unused_ids: bool = False,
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
                keep_unused_ids=keep_unused_ids,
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
        events = Events(entries.row.astype(float), *ends, entries.data)
        axis = TimeAxis(False, is_chosen=False, bounds=np.arange(len(snapshots) + 1.0))
        signs = cls._merging(ids, events._replace(value=np.sign(entries.data)), axis, False)
        edges = signs.edges._replace(weight=np.abs(entries.data).astype(np.float32))
        return replace(signs, events=events, edges=edges)

    @property
    def nodes(self) -> int:
        return len(self.ids)

    @property
    def windows(self) -> int:
        return len(self.axis.bounds) - 1

    @property
    def window(self) -> str:
        """The windows' length as it was spelt, or "distinct"."""
        return self.axis.window

    @property
    def starts(self) -> Array:
        """When each window begins: a `datetime64` in UTC, or a number if times are no dates."""
        return self.axis.show(self.axis.bounds[:-1])

    @cached_property
    def sides(self) -> Array | None:
        """If no node is both a source and a target of events, whether each is a target."""
        is_target = np.bincount(self.events.target, minlength=self.nodes) > 0
        return None if is_target[self.events.source].any() else is_target

    def directed_events(self) -> Events:
        """`events`, each in both directions if the graph is undirected."""
        return self.events.mirrored() if self.is_undirected else self.events

    def positions(self, sources: Any, targets: Any = ()) -> tuple[Array, Array, Array]:
        """The nodes with these ids, which may be spelt as they were in the data.

        Returns:
            The sources' positions, the targets', and the ids that the graph lacks. Those get the
            positions from `nodes` on.
        """
        return look_up(self.ids, sources, targets)

    def with_window(self, window: Window) -> Self:
        """The same events in other windows."""
        if self.given_features is not None and self.given_features.shape[2] > 1:
            raise ValueError(f"the node features belong to windows of {self.window}, not {window}")
        return self._with(self.ids, self.events, self.axis.cut(self.events.time, window))

    def with_events(self, sources: Any, targets: Any, times: Any, values: Any = None) -> Self:
        """The graph with further events, given as to `from_events`. New ids come last in `ids`.

        New nodes have missing features, which only a table of features allows.
        """
        named = event_columns(sources, targets, times, values)
        source, target, new_ids = self.positions(named["source"], named["target"])
        value = None if values is None else read_values(named["value"])
        more = Events(self.axis.read(named["time"]), source, target, value)
        events, given = self.events.joined(more), self.given_features
        axis = self.axis.cut(events.time, self.window)._replace(is_chosen=self.axis.is_chosen)
        is_array = given is not None and self.feature_table is None
        if is_array and (len(new_ids) or given.shape[2] not in (1, len(axis.bounds) - 1)):  # type: ignore[union-attr]
            raise ValueError(
                "the array of node features has no entries for the new nodes or windows; add "
                "the events to the graph without features, and then call with_features"
            )
        ids = self.ids if new_ids.dtype == self.ids.dtype else self.ids.astype(object)
        return self._with(np.append(ids, new_ids) if len(new_ids) else self.ids, events, axis)

    def _with(self, ids: Array, events: Events, axis: TimeAxis) -> Self:
        graph = self._merging(ids, events, axis, self.is_undirected)
        if self.feature_table is not None:
            return graph.with_features(self.feature_table)
        return replace(graph, given_features=self.given_features)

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

        A DataFrame is matched to the nodes by its index. Its columns may hold numbers or
        categories, and cells and whole rows may be missing.
        """
        if isinstance(features, pd.DataFrame):
            table = rows_for(self.ids, features, "features")
            encoded = node_features.encode(node_features.coding_of(table), table)
            notes = self.notes
            if absent := int(table.isna().all(axis=1).sum()):
                notes = (*notes, f"{absent:,} of the {self.nodes:,} nodes have no features")
            return replace(self, given_features=encoded, feature_table=table, notes=notes)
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
        features = np.atleast_3d(features).astype(np.float32)
        return replace(self, given_features=features, feature_table=None)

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
        if self.nodes * self.windows > MOST_NODE_WINDOWS:
            raise ValueError(
                f"{self.nodes:,} nodes in {self.windows:,} windows are past the limit of "
                f"{MOST_NODE_WINDOWS:,} for their product; choose a longer window"
            )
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
        weight = weight if self.amounts is None else self.amounts.astype(np.float32)
        if symmetric:
            window, weight = np.tile(window, 2), np.tile(weight / 2, 2)
            source, target = np.append(source, target), np.append(target, source)
        lags = range(min(require_count("life", life), self.windows))
        alive: Any = sum(scipy.sparse.eye_array(self.windows, k=-lag, format="csr") for lag in lags)
        if normalize:  # One further slice holds I, and every window takes that in.
            every = np.arange(self.nodes, dtype=np.int32)
            source, target = np.append(source, every), np.append(target, every)
            window = np.append(window, np.full_like(every, self.windows))
            weight = np.append(weight, np.ones(self.nodes, np.float32))
            alive = scipy.sparse.hstack([alive, np.ones((self.windows, 1))])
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
