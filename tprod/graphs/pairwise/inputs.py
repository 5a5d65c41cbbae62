"""From a graph to the default model's inputs: its clock, its time scales and its channels."""

import math
from typing import Any

import numpy as np
import pandas as pd

from tprod.arrays import Array
from tprod.graphs.dynamic import DynamicGraph

_SCALE_RATIO, _MOST_SCALES = 5, 9
_MOST_ONE_HOT = 8
# On a clock that counts windows, "before window w" is this long after window w − 1.
_INSTANT = 1e-6


class Clock:
    """The graph's own times, or with `by_windows`, the numbers of their windows."""

    def __init__(self, graph: DynamicGraph, by_windows: bool) -> None:
        self.axis, self.by_windows = graph.axis, by_windows
        self.window_length = 1.0 if by_windows else float(np.mean(np.diff(self.axis.bounds)))

    def of_events(self, times: Array) -> Array:
        return self.axis.window_of(times).astype(float) if self.by_windows else times

    def before(self, times: Array) -> Array:
        """The readings for queries at these times."""
        return self.at_start(self.axis.window_of(times)) if self.by_windows else times

    def at_start(self, windows: Array) -> Array:
        """The readings for queries as these windows begin."""
        return windows - 1 + _INSTANT if self.by_windows else self.axis.bounds[windows]


def usual_gap(times: Array) -> float:
    """The median time from one event to the next later one."""
    gaps = np.diff(times)
    return float(np.median(gaps[gaps > 0])) if gaps.any() else 1.0


def time_scales(times: Array) -> list[float]:
    """From below the usual gap to half the whole span, and then one that never forgets."""
    shortest = 0.4 * usual_gap(times)
    longest = max((times[-1] - times[0]) / 2, _SCALE_RATIO * shortest)
    count = min(1 + math.ceil(math.log(longest / shortest, _SCALE_RATIO)), _MOST_SCALES)
    return [*np.geomspace(shortest, longest, count).tolist(), math.inf]


def value_coding(graph: DynamicGraph, values: Array | None) -> dict[str, Any]:
    """How events' `values` become channels: one for each common class, or by sign and size."""
    coding: dict[str, Any] = {"classes": [], "signs": [], "unit": 1.0}
    if values is None:
        return coding
    if values.dtype.kind == "O" or (
        not graph.is_signed and 1 < len(graph.classes) <= _MOST_ONE_HOT
    ):
        commonest = pd.Series(values).value_counts().sort_index().nlargest(_MOST_ONE_HOT)
        return coding | {"classes": commonest.index.tolist()}
    known = values[~np.isnan(values)]
    if len(known) and known.min() < known.max():
        coding["signs"] = np.unique(np.sign(known)).astype(int).tolist()
        coding["unit"] = float(np.median(np.abs(known[known != 0])))
    return coding


def count_channels(coding: dict[str, Any]) -> int:
    return len(coding["classes"]) + sum(1 + abs(sign) for sign in coding["signs"])


def value_channels(coding: dict[str, Any], values: Array | None) -> list[Array]:
    """An array for each channel. An event whose value is not known adds to none."""
    if not count_channels(coding):
        return []
    if values is None or (values.dtype.kind == "O" and coding["signs"]):
        raise ValueError(
            f"the model was trained on edges with {'numbers' if coding['signs'] else 'classes'} "
            "as values, and this graph has none; name their column with --value or value="
        )
    if coding["classes"]:
        codes, distinct = pd.factorize(values)
        spelt = np.array([*map(_folded, distinct), None])
        return [(spelt == _folded(one))[codes] for one in coding["classes"]]
    channels = []
    for sign in coding["signs"]:
        channels.append(has_sign := np.sign(values) == sign)
        if sign:
            sizes = np.arcsinh(np.abs(values) / coding["unit"])
            channels.append(np.where(has_sign, sizes, 0).astype(np.float32))
    return channels


def _folded(label: Any) -> Any:
    return label.casefold() if isinstance(label, str) else float(label)


def feature_scaling(features: Array | None, windows: range) -> Array:
    """(2, count): the mean and the spread of each given feature in the training windows."""
    if features is None:
        return np.zeros((2, 0))
    known = features[..., : windows.stop].astype(float)
    spread = known.std(axis=(0, 2))
    return np.stack([known.mean(axis=(0, 2)), np.where(spread > 0, spread, 1)])


def scaled_features(features: Array, scaling: Array) -> Array:
    """(windows, nodes, count), at a unit scale and without wild values."""
    scaled = np.arcsinh((features.transpose(2, 0, 1) - scaling[0]) / scaling[1])
    return np.ascontiguousarray(scaled, np.float32)
