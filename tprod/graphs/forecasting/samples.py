"""Series as samples of a past and a future, and the linear forecasts that any model must beat."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from tprod.arrays import Array, to_numpy

_RIDGE = 1.0
_ENTRIES_AT_ONCE = 2**22


def as_series(name: str, series: Any) -> Array:
    """Floats in which NaN stands for a missing reading, as a masked one does."""
    if isinstance(series, pd.DataFrame):
        series = series.to_numpy(float, na_value=np.nan)
    series = to_numpy(series) if hasattr(series, "requires_grad") else series
    if np.iscomplexobj(series):
        raise ValueError(f"{name} is complex; give real numbers")
    values: Array = np.ma.filled(np.ma.asarray(series, float), np.nan)
    if np.isinf(values).any():
        raise ValueError(f"{name} holds an infinite value; mark a missing reading with NaN")
    return values


def stretches(series: Array, length: int) -> Array:
    """A view (samples, length, nodes) of every run of so many steps."""
    return sliding_window_view(series, length, axis=0).swapaxes(1, 2)


def filled(recent: Array, fallback: Array) -> Array:
    """(samples, history, nodes), with each gap filled by the reading before it, or else after."""
    if not np.isnan(recent).any():
        return recent
    recent, steps = recent.copy(), range(1, recent.shape[1])
    for step, other in [*((t, t - 1) for t in steps), *((t - 1, t) for t in reversed(steps))]:
        recent[:, step] = np.where(np.isnan(recent[:, step]), recent[:, other], recent[:, step])
    return np.where(np.isnan(recent), fallback, recent)


def ridge(standard: Array, history: int, horizon: int, shared: bool) -> Array:
    """(nodes or 1, history, horizon): ridge regression of standardised series on their own past."""
    samples, size = stretches(standard, history + horizon), history + horizon
    moments = np.zeros((standard.shape[1], size, size))
    for part in np.array_split(samples, 1 + samples.size // _ENTRIES_AT_ONCE):
        rows = np.concatenate([filled(part[:, :history], np.zeros(1)), part[:, history:]], axis=1)
        rows = np.where(np.isnan(rows).any(axis=1, keepdims=True), 0, rows).transpose(2, 0, 1)
        moments += rows.mT @ rows
    moments = moments.sum(axis=0, keepdims=True) if shared else moments
    gram = moments[:, :history, :history] + _RIDGE * np.eye(history)
    return np.linalg.solve(gram, moments[:, :history, history:])


def standardisation(series: Array) -> tuple[Array, Array]:
    """Each node's mean and spread. One that never varies, or is never read, gets the others'."""
    frame = pd.DataFrame(series)
    mean, spread = frame.mean(), frame.std(ddof=0)
    spread = spread.where(spread > 1e-12 * mean.abs())
    return mean.fillna(mean.mean()).to_numpy(), spread.fillna(spread.median()).fillna(1).to_numpy()


def errors(forecast: Array, truth: Array) -> dict[str, float]:
    """RMSE and MAE over the readings that are not missing."""
    differences = (forecast - truth)[~np.isnan(truth)]
    if not len(differences):
        raise ValueError("every reading to be forecast is missing; give more of the series")
    return {
        "RMSE": float(np.sqrt(np.mean(differences**2))),
        "MAE": float(np.abs(differences).mean()),
    }
