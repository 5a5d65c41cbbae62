"""Events between numbered nodes, and the edges that they merge into."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tprod.arrays import Array, to_numpy
from tprod.io.tables import cells

MOST_CLASSES = 50


class Events(NamedTuple):
    """Single events, by time."""

    time: Array
    """In seconds since 1970 for dates, and otherwise in the times' own unit."""
    source: Array
    target: Array
    value: Array | None
    """Floats with NaN, or classes as text with None, where an event has no value."""

    def take(self, which: Array | slice) -> "Events":
        return Events(*(None if column is None else column[which] for column in self))

    def before(self, time: float) -> "Events":
        return self.take(slice(np.searchsorted(self.time, time)))

    def joined(self, other: "Events") -> "Events":
        """Both, by time. Where only one has values, the other's are missing."""
        both, value = (self, other), None
        known = {x.value.dtype for x in both if x.value is not None and pd.notna(x.value).any()}
        if len(known) > 1:
            raise ValueError("the values must be all numbers or all classes, as the graph's are")
        if known:
            value = np.full(len(self.time) + len(other.time), None, known.pop())
            for part, own in zip(np.split(value, [len(self.time)]), both, strict=True):
                if own.value is not None:
                    part[pd.notna(own.value)] = own.value[pd.notna(own.value)]
        joined = Events(*map(np.append, self[:3], other[:3]), value)  # type: ignore[call-arg]
        return joined.take(np.argsort(joined.time, kind="stable"))

    def mirrored(self) -> "Events":
        """Each event followed by its reverse, unless it is a loop."""
        twice = np.repeat(np.arange(len(self.time)), 1 + (self.source != self.target))
        both, is_reverse = self.take(twice), np.diff(twice, prepend=-1) == 0
        source, target = np.where(is_reverse, [both.target, both.source], both[1:3])
        return both._replace(source=source, target=target)


class Edges(NamedTuple):
    """One entry for each ordered pair with events in a window, by window, source and target."""

    window: Array
    source: Array
    target: Array
    weight: Array
    """The number of events."""
    label: Array
    """A position among the graph's `classes`, or −1."""

    def take(self, which: Array) -> "Edges":
        return Edges(*(column[which] for column in self))


class Merged(NamedTuple):
    edges: Edges
    classes: Array
    """What the edges' labels stand for."""
    is_signed: bool
    amounts: Array | None
    """Each edge's summed values, where they measure something and are no labels."""


def as_column(role: str, values: Any) -> pd.Series:
    """Any sequence, or one value, as a column with a name for messages."""
    if not isinstance(values, pd.Series):
        values = pd.Series(to_numpy(values) if hasattr(values, "requires_grad") else values)
    return values.rename(role) if values.name is None else values


def event_columns(sources: Any, targets: Any, times: Any, values: Any) -> dict[str, pd.Series]:
    given = {"source": sources, "target": targets, "time": times, "value": values}
    named = {role: as_column(role, x) for role, x in given.items() if x is not None}
    if len({len(column) for column in named.values()}) != 1 or named["source"].empty:
        lengths = ", ".join(f"{len(column)} {role}s" for role, column in named.items())
        raise ValueError(f"there are {lengths}; give as many of each, and at least one")
    return named


def read_values(column: pd.Series) -> Array:
    """A column as `Events.value`."""
    amounts, is_text = cells.try_numbers(column)
    if np.isinf(amounts).any():
        raise ValueError(f"{cells.place(column, np.isinf(amounts))}, which is not finite")
    if not is_text.any():
        return amounts
    if np.mean(~np.isnan(amounts)) > 0.9 or (amounts < 0).any():
        raise ValueError(f"{cells.place(column, is_text)}, which is not a number like the rest")
    codes, classes = cells.classes(column)
    return np.array([*classes.tolist(), None], object)[codes]


def merge(nodes: int, window: Array, events: Events) -> Merged:
    """One edge for each pair's events in a window.

    Numbers of both signs label an edge by the sign of their sum. Other values label it by the
    commonest among its events, unless they are too many to be classes.
    """
    keys = (window.astype(np.int64) * nodes + events.source) * nodes + events.target
    keys, edge, counts = np.unique(keys, return_inverse=True, return_counts=True)
    label, classes, is_signed, amounts = np.full(len(keys), -1), np.array([]), False, None
    if (values := events.value) is not None:
        are_numbers = values.dtype.kind == "f"
        is_signed = bool(are_numbers and (values < 0).any() and (values > 0).any())
        if is_signed:
            is_labelled = np.bincount(edge, ~np.isnan(values)) > 0
            totals = np.bincount(edge, np.nan_to_num(values))
            signs = np.sign(totals.clip(-1, 1).round(12)).astype(int)
            classes, label[is_labelled] = np.unique(signs[is_labelled], return_inverse=True)
        elif 0 < (kinds := pd.Series(values).nunique()) <= MOST_CLASSES:
            label, classes = _commonest(edge, pd.Series(values))
        elif are_numbers and kinds:
            sizes = np.abs(values)
            amounts = np.bincount(edge, np.nan_to_num(sizes, nan=np.nanmedian(sizes)))
    parts = keys // nodes**2, keys // nodes % nodes, keys % nodes
    edges = Edges(
        *(x.astype(np.int32) for x in parts), counts.astype(np.float32), label.astype(np.int8)
    )  # type: ignore[call-arg]
    return Merged(edges, classes, is_signed, amounts)


def _commonest(edge: Array, values: pd.Series) -> tuple[Array, Array]:
    label = np.full(edge.max() + 1, -1)
    codes, classes = cells.classes(values)
    keys, counts = np.unique((edge * len(classes) + codes)[codes >= 0], return_counts=True)
    rising = keys[np.lexsort((-keys, counts))]  # The last to be written is the commonest.
    label[rising // len(classes)] = rising % len(classes)
    return label, classes
