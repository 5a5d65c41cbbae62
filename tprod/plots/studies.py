"""The figure of a longitudinal study's components."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tprod.plots.labels import short

if TYPE_CHECKING:
    import pandas as pd

    from tprod.estimators import Components

_MOST_GROUPS, _MOST_LOADINGS, _MOST_TICKS = 10, 10, 12
_MARKERS = "os^DvPX<>*"


def study_figure(components: "Components", groups: "pd.Series | None" = None) -> Figure:
    """The subjects' first two scores, those components' courses, and their largest loadings.

    Args:
        components: From `TensorPCA.tables`.
        groups: A label for each subject, as from `Study.label`. Many numbers get a colour scale.

    Returns:
        The figure.
    """
    names = list(components.scores)[:2]
    if not names:
        raise ValueError("there are no components to draw, since the subjects do not differ")
    figure = Figure(figsize=(12, 7.5), layout="constrained")
    top, bottom = figure.subfigures(2, 1, squeeze=False, height_ratios=(3, 2))[:, 0]
    scores, courses = top.subplots(1, 2)
    _draw_scores(scores, components, groups)

    times = components.courses.index
    for name, colour, plot in zip(
        names, ("dimgrey", "C4"), bottom.subplots(1, len(names), squeeze=False)[0], strict=False
    ):
        courses.plot(
            components.courses[name].to_numpy(),
            "o-" if name == "PC1" else ".--",
            color=colour,
            label=name,
        )
        loadings = components.loadings[name]
        largest = loadings.iloc[np.argsort(loadings.abs().to_numpy())[-_MOST_LOADINGS:]]
        plot.barh(range(len(largest)), largest, color=colour)
        plot.set_yticks(
            range(len(largest)), [short(x, 36) for x in largest.index], parse_math=False
        )
        plot.set(title=f"Largest loadings of {name}")
    ticks = range(0, len(times), 1 + (len(times) - 1) // _MOST_TICKS)
    labels = [short(x, 16) for x in times.astype(str)[ticks]]
    courses.set_xticks(ticks, labels, parse_math=False, rotation=30 * (max(map(len, labels)) > 5))
    courses.set_xlabel(short(times.name or "Time"), parse_math=False)
    courses.axhline(0, color="grey", linewidth=0.5)
    courses.set(title="Courses over time", ylabel="Weight")
    courses.legend()
    return figure


def _draw_scores(plot: Axes, components: "Components", groups: "pd.Series | None") -> None:
    scores = components.scores
    titles = [f"{name} ({share:.1%})" for name, share in components.explained.iloc[:2].items()]
    across = scores.iloc[:, 0].to_numpy()
    up = scores.iloc[:, 1].to_numpy() if len(titles) > 1 else np.arange(1, len(scores) + 1)
    plot.set(title="Scores", xlabel=titles[0], ylabel=[*titles, "Subject"][1])
    plot.grid(alpha=0.3)
    if groups is None:
        plot.scatter(across, up)
        return
    groups, title = groups.reindex(scores.index), short(groups.name)
    kinds = groups.value_counts().index
    if groups.dtype.kind in "iuf" and len(kinds) > _MOST_GROUPS:
        plot.scatter(across, up, color="lightgrey")
        dots = plot.scatter(across, up, c=groups.to_numpy(float, na_value=np.nan))
        plot.figure.colorbar(dots).set_label(title, parse_math=False)
        return
    shown = kinds[:_MOST_GROUPS].sort_values()
    handles, labels = [], [short(kind) for kind in shown]
    for kind, marker in zip(shown, _MARKERS, strict=False):
        is_in = groups.isin([kind]).to_numpy(bool)
        handles.append(plot.scatter(across[is_in], up[is_in], marker=marker))
    if (is_other := ~groups.isin(shown).to_numpy(bool)).any():
        handles.append(plot.scatter(across[is_other], up[is_other], color="lightgrey"))
        labels.append("other or unknown")
    legend = plot.legend(handles, labels, title=title, loc="upper left", bbox_to_anchor=(1, 1))
    for text in (*legend.get_texts(), legend.get_title()):
        text.set_parse_math(False)
