"""Figures of face recognition."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from tprod.arrays import Array
from tprod.plots.labels import short
from tprod.transforms import Fourier

if TYPE_CHECKING:
    from tprod.estimators import Matches, TensorFaces

_MOST_COLUMNS, _MOST_QUERIES = 8, 8

Tile = tuple[Array, str]


def basis_figure(model: "TensorFaces", images: Array) -> Figure:
    """The mean and the first basis images, and some of `images` above their reconstructions."""
    shown = images[np.linspace(0, len(images) - 1, min(len(images), _MOST_COLUMNS)).astype(int)]
    # A basis image is a filter centred on its first column, so it is drawn with that in the middle.
    basis = model.pca_.basis_images(_MOST_COLUMNS - 1)
    if model.energy is None and isinstance(model.pca_.tube_transform_, Fourier):
        basis = np.roll(basis, basis.shape[2] // 2, axis=2)
    rows = {
        "Basis": [(model.pca_.mean_, "mean"), *((x, str(i + 1)) for i, x in enumerate(basis))],
        "Photo": [(image, "") for image in shown],
        "Normalized": [(image, "") for image in model.preprocess(shown)],
        "Reconstructed": [(image, "") for image in model.reconstruct(shown)],
    }
    if model.illumination_ is None:
        del rows["Normalized"]
    return _grid(list(rows.values()), list(rows))


def matches_figure(
    model: "TensorFaces", queries: Array, names: Sequence[str], matches: "Matches"
) -> Figure:
    """The first queries, each beside what the model holds of its nearest people."""
    rows, verdicts = [], model.decide(matches)
    for query, name, verdict, people, distances, images in zip(
        queries[:_MOST_QUERIES], names, verdicts, *matches, strict=False
    ):
        labels = [
            f"{short(x)}\ndistance {distance:.4g}"
            for x, distance in zip(people, distances, strict=True)
        ]
        found = list(zip(model.gallery_images(images), labels, strict=True))[: _MOST_COLUMNS - 2]
        own = [
            (query, f"{short(name)}\nis {short(verdict)}"),
            (model.reconstruct(query[None])[0], "as the model\nsees it"),
        ]
        rows.append(own + found)
    return _grid(rows, [""] * len(rows))


def accuracy_figure(accuracies: Mapping[str, Sequence[float]], title: str = "") -> Figure:
    """Each method's mean as a bar, and its trials as dots."""
    figure = Figure(figsize=(7, 1.2 + 0.45 * len(accuracies)), layout="constrained")
    plot = figure.subplots()
    means = [np.mean(x) for x in accuracies.values()]
    plot.barh(list(accuracies), means, color="lightsteelblue")
    side = plot.secondary_yaxis("right")
    side.set_yticks(range(len(means)), [f"{mean:.1%}" for mean in means])
    for row, trials in enumerate(accuracies.values()):
        plot.plot(trials, [row] * len(trials), "k.", alpha=0.6, clip_on=False)
    plot.set(xlim=(0, 1), xlabel="Test accuracy: the mean, and a dot for each trial")
    plot.xaxis.set_major_formatter(PercentFormatter(1))
    plot.set_title(title, parse_math=False)
    plot.invert_yaxis()
    return figure


def _grid(rows: Sequence[Sequence[Tile]], headings: Sequence[str]) -> Figure:
    columns, (height, width) = max(map(len, rows)), rows[0][0][0].shape[:2]
    row_inches = 1.4 * float(np.clip(height / width, 0.5, 2)) + 0.4
    figure = Figure(figsize=(1.6 * columns + 0.3, row_inches * len(rows)), layout="constrained")
    for panels, tiles, heading in zip(
        figure.subplots(len(rows), columns, squeeze=False), rows, headings, strict=True
    ):
        for panel in panels:
            panel.set(xticks=[], yticks=[], frame_on=False)
        panels[0].set_ylabel(heading)
        for panel, (image, label) in zip(panels, tiles, strict=False):
            low, high = np.percentile(image, [0.5, 99.5])
            panel.imshow(np.clip((image - low) / (high - low or 1), 0, 1), cmap="gray")
            panel.set_title(label, parse_math=False, fontsize=8)
    return figure
