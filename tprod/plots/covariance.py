"""Figures of covariance neural networks."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from tprod.plots.labels import short

if TYPE_CHECKING:
    from tprod.estimators.vnn.reports import Scores, Stability

_MOST_FEATURES = 12


def vnn_figure(
    scores: Mapping[str, "Scores"],
    importances: Mapping[str, float],
    stability: "Stability",
    transfer: Mapping[str, Mapping[str, "Scores"]] | None = None,
) -> Figure:
    """The scores, the features that count most, the stability, and any transfer report."""
    figure = Figure(figsize=(11, 7.5) if transfer else (14, 4), layout="constrained")
    plots = figure.subplots(*((2, 2) if transfer else (1, 3))).ravel()
    metric = next(iter(scores["VNN"]))
    _bars(
        plots[0], {name: own[metric] for name, own in scores.items()}, f"Cross-validated {metric}"
    )
    _bars(plots[1], dict(list(importances.items())[:_MOST_FEATURES]), "Mean size of contribution")
    for name, changes in stability.changes.items():
        plots[2].plot(stability.sizes, changes, "o-", label=name)
    if min(map(min, stability.changes.values())) > 0:
        plots[2].set_yscale("log")
    plots[2].set(
        title="Stability",
        xlabel="Samples that C is rebuilt from",
        ylabel="RMS change of the output",
    )
    plots[2].legend()
    plots[2].grid(alpha=0.3)
    if transfer:
        _matrix(plots[3], transfer, metric)
    return figure


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"


def _bars(plot: Any, values: Mapping[str, float], title: str) -> None:
    bars = plot.barh(range(len(values)), list(values.values()), color="lightsteelblue")
    plot.bar_label(bars, fmt=_figure, padding=2)
    plot.set_yticks(range(len(values)), [short(name, 30) for name in values], parse_math=False)
    plot.set(title=title, xmargin=0.2)
    plot.invert_yaxis()


def _matrix(plot: Any, transfer: Mapping[str, Mapping[str, "Scores"]], metric: str) -> None:
    values = np.array([[own[metric] for own in row.values()] for row in transfer.values()])
    edges = np.arange(len(values) + 1) - 0.5
    plot.pcolormesh(edges, edges, values, cmap="Blues", vmin=0, vmax=2 * values.max(), ec="white")
    plot.invert_yaxis()
    for (row, column), value in np.ndenumerate(values):
        plot.text(column, row, _figure(value), ha="center", va="center")
    for ticks in (plot.set_xticks, plot.set_yticks):
        ticks(
            range(len(transfer)),
            [short(name, 44 // len(transfer)) for name in transfer],
            parse_math=False,
        )
    plot.set(
        title=f"Transfer of the mean readout: {metric}", xlabel="Scored on", ylabel="Fitted on"
    )
