"""From a user's array to a tensor, and from a tensor back to a file like the user's."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tprod import io
from tprod.arrays import Array, as_tensor, lazy, round_to, to_numpy
from tprod.cli.output import by

# No format tells longer axes apart: a picture has at most four channels.
_TRIAL_LENGTH = 5


def order_of(name: str, loaded: io.Loaded, axes: str | None) -> tuple[int, ...]:
    """The axes that become rows, columns and tubes: those of `--axes`, or else the usual ones."""
    as_tensor(name, np.broadcast_to(0, loaded.array.shape))
    if axes is None:
        return loaded.tensor_order()
    pieces, count = axes.replace(",", " ").split(), loaded.array.ndim
    if sorted(pieces) != sorted(map(str, range(count))):
        raise ValueError(
            f"--axes is {axes!r}; name each of the input's axes, 0 to {count - 1}, once"
        )
    return tuple(map(int, pieces))


def keeps_floats(path: Path) -> bool:
    """Every other format gets the input's own dtype."""
    return path.suffix.lower() == ".npy"


def check_format(path: Path, like: io.Loaded) -> None:
    """Refuse a format that cannot hold such an array, by trying it on a small one."""
    shape, dtype = like.array.shape, like.array.dtype
    small = io.Loaded(np.zeros(np.minimum(shape, _TRIAL_LENGTH), dtype), like.axes)
    with tempfile.TemporaryDirectory() as folder:
        try:
            io.write(Path(folder, "trial" if path.is_dir() else path.name), small)
        except ValueError:
            kind = "its format" if path.suffix else "a name without a suffix is a folder, which"
            raise ValueError(
                f"cannot write {path}: {kind} cannot hold {by(shape)} values of {dtype}; "
                ".npy holds any array"
            ) from None


def write_like(path: Path, tensor: Array, like: io.Loaded, order: Sequence[int]) -> None:
    """With the axis order, the headers and the names of the input."""
    values = tensor if lazy.is_dask(tensor) else to_numpy(tensor)
    values = values.transpose(np.argsort(order).tolist())
    if not keeps_floats(path):
        values = round_to(to_numpy(values), like.array.dtype)
    io.write(path, io.Loaded(values, like.axes, metadata=like.metadata))
