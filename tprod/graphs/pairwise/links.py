"""How the default network learns links.

It answers two questions: whether a pair has an edge within one window from a given time, and
whether it has an event at that very time. For each, it learns to tell edges from three kinds of
negative, and each kind from the others. A score then sets an edge against one blend of the kinds,
whose shares need not be those of the examples.

The `Items` here hold times in place of windows. Label 0 is an edge, and the others are the kinds.
"""

import math
from collections.abc import Mapping
from typing import Literal

import numpy as np
import scipy.special

from tprod.arrays import Array
from tprod.arrays.progress import Progress
from tprod.graphs import metrics
from tprod.graphs.pairwise import training
from tprod.graphs.pairwise.model import PairwiseModel
from tprod.graphs.sampling import Items, Kind, NegativeSampler, at_most, joined
from tprod.graphs.splits import Parts
from tprod.nn.training.trainer import History

Horizon = Literal["window", "instant"]
Shares = Mapping[Kind, float]

NEGATIVES: dict[Horizon, dict[Kind, int]] = {
    "window": {"uniform": 1, "active": 3, "past": 2},
    "instant": {"uniform": 1, "target": 3, "past": 1},
}
"""For each edge in training."""
SHARES: dict[Horizon, Shares] = {
    "window": {"uniform": 0.6, "active": 0.2, "past": 0.2},
    "instant": {"uniform": 0.02, "target": 0.96, "past": 0.02},
}
"""In the blend that a score sets an edge against."""
MOST_EDGES: dict[Horizon, int] = {"window": 80_000, "instant": 50_000}
OUTPUTS = 6

_MOST_HELD_EDGES = 5_000
_FEWEST_SHIFTS, _MOST_SHIFTS = 2, 8


def log_odds(outputs: Array, horizon: Horizon, is_given: bool = False) -> Array:
    """How much likelier an edge looks than a negative. `is_given` is for users' own negatives."""
    own = outputs.reshape(len(outputs), 2, OUTPUTS // 2)[:, list(NEGATIVES).index(horizon)]
    if is_given and horizon == "instant":
        return -own[:, 0]
    weights = [SHARES[horizon][kind] / count for kind, count in NEGATIVES[horizon].items()]
    return -scipy.special.logsumexp(own + np.log(weights, dtype=np.float32), axis=1)


def fit(
    model: PairwiseModel,
    masks: Parts,
    given: Items | None,
    epochs: int | None,
    seed: int,
    progress: Progress | None,
) -> History:
    """Train on some windows, and let others choose the epoch.

    `given` are users' own negatives for the instant question, with times in place of windows.
    """
    rng = np.random.default_rng([seed, 1])
    usual = sum(MOST_EDGES[x] * (1 + sum(NEGATIVES[x].values())) for x in NEGATIVES)
    share = min(1, training.MOST_NUMBERS / (usual * model.row_size()))
    most = {
        x: (math.ceil(share * n), math.ceil(share * _MOST_HELD_EDGES))
        for x, n in MOST_EDGES.items()
    }
    parts = {"window": _in_windows(model, masks, most["window"], rng)}
    if given is not None or model.graph.window != "distinct":
        parts["instant"] = _at_instants(model, masks, most["instant"], given, rng)

    known, held = (joined(*(both[i] for both in parts.values())) for i in (0, 1))
    heads, held_heads = (
        np.repeat(range(len(parts)), [len(both[i].label) for both in parts.values()])
        for i in (0, 1)
    )

    def judge(outputs: Array) -> float:
        precisions = [
            metrics.average_precision(
                held.label[held_heads == head] == 0,
                log_odds(outputs[held_heads == head], horizon, given is not None),  # type: ignore[arg-type]
            )
            for head, horizon in enumerate(parts)
        ]
        return float(np.mean(precisions))

    examples = training.Examples(model.ahead(known.ends, known.window), known.label, heads)
    recipe = training.default_recipe(len(heads), epochs, seed)
    judged, weights = model.ahead(held.ends, held.window), np.ones(1 + OUTPUTS // 2)
    return training.fit(model, examples, weights, judged, judge, recipe, progress)


def _in_windows(
    model: PairwiseModel, masks: Parts, most: tuple[int, ...], rng: np.random.Generator
) -> list[Items]:
    """Edges of windows, each with the time at which its window starts.

    The windows are also shifted, since a forecast may start at any hour of any day.
    """
    graph, bounds = model.graph, model.graph.axis.bounds
    edges = len(graph.edges_in(range(len(masks[0]))).window)
    count = int(np.clip(math.ceil(most[0] / edges), _FEWEST_SHIFTS, _MOST_SHIFTS))
    # In whole gaps, so that times that are dates without hours stay on the windows' starts.
    gap, length = model.settings.gap, 0 if model.settings.by_windows else np.diff(bounds).min()
    shifts = np.unique(np.floor(np.arange(count) / count * length / gap) * gap)
    events, parts = graph.directed_events().before(bounds[len(masks[0])]), []
    for shift in shifts:
        starts = bounds[: len(masks[0]) + 1] + shift
        window = np.searchsorted(starts, events.time, "right") - 1
        keys = np.sort((window * graph.nodes + events.source) * graph.nodes + events.target)
        keys = keys[np.diff(keys, prepend=-1) != 0]
        window, pair = np.divmod(keys[keys >= 0], graph.nodes**2)
        shifted = Items(window, *np.divmod(pair, graph.nodes), np.zeros(len(pair), np.int8))
        if not len(pair):
            continue
        sampler, own = NegativeSampler(graph, rng, shifted), []
        for mask, limit in zip(masks, most, strict=True):
            # A shifted window reaches into the next, and the first has no past.
            is_usable = mask & (np.append(mask[1:], False) | (shift == 0))
            is_usable[0] = False
            chosen = at_most(shifted.take(is_usable[window]), math.ceil(limit / len(shifts)), rng)
            own.append(_with_negatives(sampler, chosen, "window", starts))
        parts.append(own)
    return [joined(*own) for own in zip(*parts, strict=True)]


def _at_instants(
    model: PairwiseModel,
    masks: Parts,
    most: tuple[int, ...],
    given: Items | None,
    rng: np.random.Generator,
) -> list[Items]:
    """Events, each with its own time."""
    axis = model.graph.axis
    events = model.graph.directed_events().before(axis.bounds[len(masks[0])])
    times, slots = np.unique(events.time, return_inverse=True)
    every = Items(slots, events.source, events.target, np.zeros(len(slots), np.int8))
    sampler, parts = NegativeSampler(model.graph, rng, every), []
    for mask, limit in zip(masks, most, strict=True):
        chosen = at_most(every.take(mask[axis.window_of(events.time)]), limit, rng)
        if given is None:
            parts.append(_with_negatives(sampler, chosen, "instant", times))
            continue
        windows = axis.window_of(given.window).clip(0, len(mask))
        own = at_most(given.take(np.append(mask, False)[windows]), 4 * limit, rng)
        parts.append(joined(chosen._replace(window=times[chosen.window]), own))
    if given is not None and not parts[0].label.any():
        raise ValueError("none of the negatives has its time in the training windows")
    return parts


def _with_negatives(
    sampler: NegativeSampler, edges: Items, horizon: Horizon, times: Array
) -> Items:
    counts = NEGATIVES[horizon]
    items = sampler.beside(edges, counts)
    kinds = np.repeat(np.arange(1 + len(counts), dtype=np.int8), [1, *counts.values()])
    return items._replace(window=times[items.window], label=np.tile(kinds, len(edges.window)))
