"""Which entries of a file's array are known."""

import numpy as np

from tprod.arrays import Array
from tprod.io.arrays.meaning import gaps_of
from tprod.io.loaded import Loaded


def observed_entries(loaded: Loaded, mask: Loaded | None = None) -> Array:
    """False where the array is missing, or where `mask` is white or not 0.

    A mask that is one picture holds for every frame, band, time and channel.
    """
    array = loaded.array
    observed = ~gaps_of(loaded)
    if mask is None:
        return observed
    marks = np.ma.getdata(mask.array)  # A raster of 0 and 1 often declares 0 as no data.
    if mask.axes[-1:] == ("band",) and marks.shape[-1] == 1:
        marks = marks[..., 0]
    elif mask.axes[-1:] == ("channel",):
        opacity = marks[..., -1] / (marks[..., -1].max() or 1) if marks.shape[-1] in (2, 4) else 1
        marks = marks[..., : 3 if marks.shape[-1] > 2 else 1].max(axis=-1) * opacity
    # A drawn mask has soft edges and, as a JPEG, faint noise in its black. A map of labels
    # 1, 2, 3 has nothing near white.
    is_drawn = "height" in mask.axes and (mask.array.dtype.kind == "f" or marks.max() >= 64)
    is_missing = marks > marks.max() / 4 if is_drawn else marks != 0
    if marks.ndim == 2:
        others = [axis for axis in range(array.ndim) if axis not in loaded.plane()]
    else:
        others = list(range(marks.ndim, array.ndim))
    if marks.shape != tuple(n for i, n in enumerate(array.shape) if i not in others):
        raise ValueError(f"the mask has shape {marks.shape}, and the input {array.shape}")
    if not is_missing.any():
        raise ValueError("the mask marks nothing; make it white where the input is missing")
    return observed & ~np.expand_dims(is_missing, others)
