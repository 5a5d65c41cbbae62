"""From a file's array to a tensor, and from a tensor back to a file like that one."""

import functools
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tprod.arrays import Array, as_tensor, lazy, require_finite, round_to, to_numpy
from tprod.arrays.missing import NoData
from tprod.io.arrays.meaning import complete_entries
from tprod.io.arrays.offsets import without_offsets
from tprod.io.arrays.stored import StoredArray
from tprod.io.arrays.writing import write
from tprod.io.loaded import Loaded

# No format tells longer axes apart: a picture has at most four channels.
_TRIAL_LENGTH = 5


def to_tensor(loaded: Loaded, axes: Sequence[int] | None = None, name: str = "the input") -> Array:
    """What `read` returned as (rows, columns, tubes...), for work that needs every entry.

    Args:
        axes: Those that become rows, columns and tubes. By default `loaded.tensor_order()`.
        name: What to call the array, if it is refused for entries that are missing or infinite.

    Returns:
        A NumPy array, or a Dask array if it was left on disk.
    """
    array = loaded.array
    as_tensor(name, np.broadcast_to(0, array.shape))
    order = loaded.tensor_order(axes)
    if not isinstance(array, StoredArray):
        array = complete_entries(name, array)
        try:
            require_finite(name, array)
        except ValueError as error:
            raise ValueError(f"{error}, as tprod recover does") from None
        return array.transpose(order)
    blocks = array.to_dask(max(order[:2], key=array.shape.__getitem__))
    if array.no_data:
        meta = np.empty((0,) * array.ndim, array.dtype)
        blocks = blocks.map_blocks(functools.partial(complete_entries, name), meta=meta)
    return blocks.transpose(order)


def write_like(
    path: str | os.PathLike[str],
    tensor: Array,
    like: Loaded,
    axes: Sequence[int] | None = None,
    *,
    is_difference: bool = False,
) -> None:
    """Write a result with the axis order, dtype, headers and names of the file that it came from.

    A .npy file keeps the tensor's own dtype.

    Args:
        like: What `read` returned.
        axes: As they were given to `to_tensor`.
        is_difference: Whether it holds changes to the input, such as a sparse part. An unsigned
            dtype then gets their sizes, and the input's codes, classes and offsets do not apply.
    """
    path, dtype = Path(path), like.array.dtype
    values = tensor if lazy.is_dask(tensor) or np.ma.isMaskedArray(tensor) else to_numpy(tensor)
    values = values.transpose(np.argsort(like.tensor_order(axes)).tolist())
    no_data, metadata = NoData(), like.metadata
    if is_difference:
        metadata = {key: x for key, x in metadata.items() if key not in ("palette", "classes")}
        metadata = without_offsets(metadata)
    if path.suffix.lower() != ".npy":
        values = lazy.computed(values)
        if "classes" in metadata and not np.isin(values, like.array[...]).all():
            raise ValueError(
                f"cannot write {path}: the input holds codes of classes, and rounding the result "
                "would make up others; .npy holds it as it is"
            )
        values = round_to(np.abs(values) if is_difference and dtype.kind in "ub" else values, dtype)
        if like.no_data and not (is_difference or like.scaling):
            no_data, values = like.no_data, like.no_data.steer_clear(values.copy())
    write(path, Loaded(values, like.axes, metadata=metadata, no_data=no_data))


def check_format(path: Path, like: Loaded) -> None:
    """Refuse a format that cannot hold such an array, by trying it on a small one."""
    shape, dtype = like.array.shape, like.array.dtype
    small = Loaded(np.zeros(np.minimum(shape, _TRIAL_LENGTH), dtype), like.axes)
    with tempfile.TemporaryDirectory() as folder:
        try:
            write(Path(folder, "trial" if path.is_dir() else path.name), small)
        except ValueError:
            kind = "its format" if path.suffix else "a name without a suffix is a folder, which"
            raise ValueError(
                f"cannot write {path}: {kind} cannot hold {' × '.join(map(str, shape))} values of "
                f"{dtype}; .npy holds any array"
            ) from None
