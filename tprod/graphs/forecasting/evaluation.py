"""A forecaster's errors on the end of a series, beside the baselines'."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tprod.arrays import Array
from tprod.arrays.progress import Progress
from tprod.graphs.forecasting import samples
from tprod.graphs.forecasting.estimator import NodeForecaster


class ForecastResult(NamedTuple):
    """A trained forecaster, and its forecasts of the test steps beside the baselines'."""

    model: NodeForecaster
    scores: dict[str, dict[str, float]]
    """By method, then by metric."""
    forecasts: dict[str, Array]
    """By method, as (samples, horizon, nodes)."""
    truth: Array
    first_step: int
    """The position in the series of the first sample's first forecast step."""


def forecast_next(model: NodeForecaster, series: Any) -> dict[str, Array]:
    """The forecast of the steps that follow a series, as a table.

    Args:
        model: A fitted forecaster.
        series: (times, nodes), of which the last `history` steps are used.

    Returns:
        The columns ahead (in steps), node and forecast.
    """
    forecast = model.predict(series[-model.history :])
    ahead, node = np.indices(forecast.shape).reshape(2, -1)
    names = np.array(model.node_names_ or range(forecast.shape[1]))
    return {"ahead": 1 + ahead, "node": names[node], "forecast": forecast.ravel()}


def forecast_nodes(
    series: Any,
    adjacency: Any,
    model: NodeForecaster | None = None,
    *,
    test_share: float = 0.2,
    progress: Progress | None = None,
) -> ForecastResult:
    """Train on the start of a series, and score on its end beside the last value and ridge.

    Args:
        series, adjacency: As `NodeForecaster.fit` takes them.
        model: The forecaster to fit, by default one with the default settings.
        test_share: The share of the steps that test. Each test sample lies wholly among them.
        progress: Gets the number of epochs done, and their total.

    Returns:
        The model, and every method's errors and forecasts.
    """
    model, values = model or NodeForecaster(), samples.as_series("series", series)
    history, horizon = model.history, model.horizon
    end = int((1 - test_share) * len(values))
    if not (0 < test_share < 1 and len(values) - end >= history + horizon):
        raise ValueError(
            f"a share of {test_share} of {len(values)} steps does not hold one test sample of "
            f"{history + horizon}; give more steps, or a shorter history"
        )
    start = series.iloc[:end] if isinstance(series, pd.DataFrame) else values[:end]
    model.fit(start, adjacency, progress=progress)
    recent, truth = np.split(samples.stretches(values[end:], history + horizon), [history], axis=1)

    mean, spread = samples.standardisation(values[:end])
    known = samples.filled(recent, mean)
    forecasts = {
        "tprod": model.predict(recent),
        "last value": known[:, -1:].repeat(horizon, axis=1),
    }
    for name, shared in {"ridge, one for all nodes": True, "ridge, one for each": False}.items():
        weights = samples.ridge((values[:end] - mean) / spread, history, horizon, shared)
        standard = ((known - mean) / spread).transpose(2, 0, 1) @ weights
        forecasts[name] = standard.transpose(1, 2, 0) * spread + mean
    scores = {name: samples.errors(forecast, truth) for name, forecast in forecasts.items()}
    return ForecastResult(model, scores, forecasts, truth, end + history)
