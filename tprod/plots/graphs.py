"""Figures of forecasts on graphs, and of what a model remembers."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tprod.plots.labels import short

if TYPE_CHECKING:
    from tprod.graphs import ForecastResult, GraphModel

_MOST_STEPS = 200


def forecast_figure(result: "ForecastResult") -> Figure:
    """Each method's error by how far it looks ahead, and its forecasts of two nodes.

    Args:
        result: What `tprod.graphs.forecast_nodes` gave.

    Returns:
        The figure. The nodes are those whose readings vary most, and a usual amount.
    """
    figure = Figure(figsize=(12, 5.5), layout="constrained")
    plots = figure.subplot_mosaic([["error", "most"], ["error", "usual"]], width_ratios=[1, 2.6])
    truth, horizon = np.ma.masked_invalid(result.truth), result.truth.shape[1]
    for name, forecast in result.forecasts.items():
        errors = np.sqrt(((forecast - truth) ** 2).mean(axis=(0, 2)))
        plots["error"].plot(range(1, horizon + 1), errors, marker="o", label=name)
    plots["error"].set(xlabel="Steps ahead", ylabel="RMSE on the test steps")
    plots["error"].xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    plots["error"].legend()

    shown = truth[-_MOST_STEPS:, -1]
    steps = result.first_step + horizon - 1 + np.arange(len(truth))[-_MOST_STEPS:]
    ranked = np.argsort(shown.std(axis=0).filled(0))
    for key, node in {"most": ranked[-1], "usual": ranked[len(ranked) // 2]}.items():
        plots[key].plot(steps, shown[:, node], color="black", linewidth=1.6, label="readings")
        for number, forecast in enumerate(result.forecasts.values()):
            style = {"zorder": 3} if number == 0 else {"linewidth": 0.7, "alpha": 0.6}
            plots[key].plot(steps, forecast[-_MOST_STEPS:, -1, node], color=f"C{number}", **style)
        name = short(result.model.node_names_[node] if result.model.node_names_ else node)
        plots[key].set_title(f"Node {name}, forecast {horizon} ahead", parse_math=False)
    plots["most"].legend()
    plots["usual"].set_xlabel("Step")
    for plot in plots.values():
        plot.grid(alpha=0.3)
    return figure


def memory_figure(model: "GraphModel") -> Figure:
    """How much each learned M makes of an event, by how long ago that was.

    Args:
        model: A fitted default model.

    Returns:
        The figure.
    """
    memory = model.memory()
    scales, figure = memory["scales"], Figure(figsize=(6.5, 4), layout="constrained")
    lags = np.geomspace(scales[0] / 3, 3 * scales[np.isfinite(scales)].max(), 200)
    plot = figure.subplots()
    plot.loglog(lags, np.exp(-lags[:, None] / scales) @ memory["mixture"].T)
    plot.set(xlabel="Lag, in the unit of the model's scales", ylabel="Weight", ylim=(1e-5, 1.5))
    plot.grid(alpha=0.3)
    return figure
