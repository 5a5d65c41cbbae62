"""Scores of rankings and of classifications."""

import numpy as np

from tprod.arrays import Array

HITS_AT = (1, 3, 10)


def average_precision(labels: Array, scores: Array) -> float:
    """Without interpolation, and with equal scores taken together."""
    positives, every = np.sort(scores[labels == 1]), np.sort(scores)
    found = len(positives) - np.searchsorted(positives, positives)
    return float(np.mean(found / (len(every) - np.searchsorted(every, positives))))


def mean_average_precision(windows: Array, labels: Array, scores: Array) -> float:
    """Each window's average precision, weighted by its number of pairs. `windows` is sorted."""
    starts = np.flatnonzero(np.diff(windows)) + 1
    parts = zip(np.split(labels, starts), np.split(scores, starts), strict=True)
    return sum(len(own) * average_precision(own, x) for own, x in parts) / len(labels)


def ranking_scores(groups: Array) -> dict[str, float]:
    """MRR and Hits@k of each row's first score among that row's. Ties are broken at random.

    The figures are the expectations over those draws, so a constant scores as chance does.
    """
    above, level = (groups > groups[:, :1]).sum(axis=1), (groups == groups[:, :1]).sum(axis=1)
    harmonic = np.append(0, np.cumsum(1 / np.arange(1, groups.shape[1] + 1)))
    scores = {"MRR": float(np.mean((harmonic[above + level] - harmonic[above]) / level))}
    return scores | {f"Hits@{k}": float(np.clip((k - above) / level, 0, 1).mean()) for k in HITS_AT}


def f1_score(labels: Array, predicted: Array, wanted: int) -> float:
    claimed, actual = predicted == wanted, labels == wanted
    return float(2 * (claimed & actual).sum() / max(1, claimed.sum() + actual.sum()))
