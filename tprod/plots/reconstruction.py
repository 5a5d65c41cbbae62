"""An original beside its approximations."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from tprod.arrays import Array, lazy, to_numpy
from tprod.io.arrays.labels import has_rows_upwards
from tprod.io.arrays.stored import StoredArray
from tprod.io.loaded import Loaded
from tprod.plots.labels import short

_PANEL_INCHES = 3.4
_GAP_COLOUR = "tan"


def comparison_figure(
    loaded: Loaded,
    approximations: Mapping[str, Array],
    axes: Sequence[int] | None = None,
    title: str = "",
    *,
    label: str = "Original",
    show_differences: bool = True,
) -> Figure:
    """`reconstruction_figure` for what `tprod.io.read` returned, with its names and north up.

    Args:
        approximations: Tensors by their titles, each with the file's axes in the order `axes`.
        axes: By default `loaded.tensor_order()`.
    """
    order = loaded.tensor_order(axes)
    array = loaded.array
    original = array.to_dask(order[0]) if isinstance(array, StoredArray) else array
    return reconstruction_figure(
        original.transpose(order),
        approximations,
        [loaded.axes[axis] for axis in order],
        title,
        label=label,
        show_differences=show_differences,
        rows_upwards=order[0] == loaded.plane()[0] and has_rows_upwards(loaded),
    )


def reconstruction_figure(
    original: Array,
    approximations: Mapping[str, Array],
    axes: Sequence[str] = (),
    title: str = "",
    index: int | None = None,
    *,
    label: str = "Original",
    show_differences: bool = True,
    rows_upwards: bool = False,
) -> Figure:
    """One slice of `original` and of each approximation, with the differences below.

    `axes` names the axes as `tprod.io.read` does, so that the slice is a picture, in colour where
    there is colour. Other axes are cut at `index`, by default in the middle. Entries that are
    masked or not finite are drawn in tan.

    Args:
        label: The title of the original's panel.
        rows_upwards: Put the first row at the bottom, as for latitudes that rise.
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
        view = array[tuple(cuts.get(i, slice(None)) for i in range(array.ndim))]
        view = lazy.computed(view)
        view = view if np.ma.isMaskedArray(view) else to_numpy(view)
        view = view.transpose(np.argsort(np.argsort(kept)))[:: -1 if rows_upwards else 1]
        view = np.abs(view) if view.dtype.kind == "c" else view.astype(np.float64)
        view = np.ma.masked_invalid(view).filled(np.nan)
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
    if not show_differences:
        columns, rows, differences = 1 + len(pictures), 1, []
    height = _PANEL_INCHES * rows * float(np.clip(shape, 0.5, 1.5)) + 0.8
    figure = Figure(figsize=(_PANEL_INCHES * columns + 0.8, height), layout="constrained")
    panels = figure.subplots(rows, columns, squeeze=False).ravel()
    greys, signs = (colormaps[name].with_extremes(bad=_GAP_COLOUR) for name in ("gray", "RdBu_r"))
    for panel in panels:
        panel.set_axis_off()
    for panel, (name, image) in zip(panels, {label: reference, **pictures}.items(), strict=False):
        shown = np.clip((image - low) / (high - low or 1), 0, 1)
        if shown.ndim == 3:
            shown[np.isnan(shown).any(axis=2)] = to_rgb(_GAP_COLOUR)
        panel.imshow(shown, cmap=greys, vmin=0, vmax=1, aspect=aspect)
        panel.set_title(short(name, 40), parse_math=False)
    lower = panels[len(panels) - len(differences) :]
    for panel, difference in zip(lower, differences, strict=True):
        drawn = panel.imshow(difference, cmap=signs, vmin=-reach, vmax=reach, aspect=aspect)
        panel.set_title(f"Difference from the {label.lower()}", parse_math=False)
    if differences:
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
