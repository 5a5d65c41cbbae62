"""An original beside its approximations."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from tprod.arrays import Array, to_numpy
from tprod.plots.labels import short

_PANEL_INCHES = 3.4


def reconstruction_figure(
    original: Array,
    approximations: Mapping[str, Array],
    axes: Sequence[str] = (),
    title: str = "",
    index: int | None = None,
    *,
    label: str = "Original",
) -> Figure:
    """One slice of `original` and of each approximation, with the differences below.

    `axes` names the axes as `tprod.io.read` does, so that the slice is a picture, in colour where
    there is colour. Other axes are cut at `index`, by default in the middle.
    """
    names = list(axes) or [f"axis {i}" for i in range(original.ndim)]
    plane = ["height", "width"] if "height" in names else names[:2]
    kept = [names.index(name) for name in plane]
    if "channel" in names and original.shape[names.index("channel")] in (3, 4):
        kept.append(names.index("channel"))
    cuts = {
        i: n // 2 if index is None else index for i, n in enumerate(original.shape) if i not in kept
    }

    def picture(array: Array) -> Array:
        # Cut first, since the array may be Dask's and larger than memory.
        view = to_numpy(array[tuple(cuts.get(i, slice(None)) for i in range(array.ndim))])
        view = view.transpose(np.argsort(np.argsort(kept)))
        view = np.abs(view) if view.dtype.kind == "c" else view.astype(np.float64)
        view = np.where(np.isfinite(view), view, np.nan)  # Drawn as gaps.
        return view[..., :3] if view.ndim == 3 else view

    reference = picture(original)
    pictures = {label: picture(array) for label, array in approximations.items()}
    differences = [np.atleast_3d(x - reference).mean(axis=2) for x in pictures.values()]
    low, high = _span(reference)
    reach = max(_span(np.abs(difference))[1] for difference in differences) or 1
    shape = reference.shape[0] / reference.shape[1]
    aspect = "equal" if 0.25 < shape < 4 else "auto"

    # A single approximation gets its difference beside it, and several get theirs below.
    columns, rows = (3, 1) if len(pictures) == 1 else (1 + len(pictures), 2)
    height = _PANEL_INCHES * rows * float(np.clip(shape, 0.5, 1.5)) + 0.8
    figure = Figure(figsize=(_PANEL_INCHES * columns + 0.8, height), layout="constrained")
    panels = figure.subplots(rows, columns, squeeze=False).ravel()
    for panel in panels:
        panel.set_axis_off()
    for panel, (name, image) in zip(panels, {label: reference, **pictures}.items(), strict=False):
        shown = np.clip((image - low) / (high - low or 1), 0, 1)
        panel.imshow(shown, cmap="gray", vmin=0, vmax=1, aspect=aspect)
        panel.set_title(short(name, 40), parse_math=False)
    lower = panels[-len(differences) :]
    for panel, difference in zip(lower, differences, strict=True):
        drawn = panel.imshow(difference, cmap="RdBu_r", vmin=-reach, vmax=reach, aspect=aspect)
        panel.set_title(f"Difference from the {label.lower()}", parse_math=False)
    figure.colorbar(drawn, ax=lower[-1], shrink=0.8)
    where = [f"{names[i]}{' =' * names[i].startswith('axis')} {at}" for i, at in cuts.items()]
    figure.suptitle(", ".join(filter(None, [short(title, 80), *where])), parse_math=False)
    return figure


def _span(image: Array) -> tuple[float, float]:
    """The range of the values without the outliers, unless they are all that there is to see."""
    values = image[~np.isnan(image)]
    if not values.size:
        return 0, 0
    low, high = np.percentile(values, [0.5, 99.5])
    return (low, high) if low < high else (values.min(), values.max())
