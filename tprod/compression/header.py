"""What a compressed file says about itself."""

import math
import operator
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tprod.arrays.missing import NoData
from tprod.compression.layout import TRANSFORMS, Layout, planar_shape
from tprod.io import container
from tprod.io.container import DamagedError
from tprod.io.loaded import check_size
from tprod.io.scaling import Scaling

KIND, VERSION = b"ARRY", 2
DTYPES = (
    "bool",
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *("float16", "float32", "float64", "complex64", "complex128"),
)


@dataclass(frozen=True)
class FileInfo:
    """The description of a compressed file."""

    shape: tuple[int, ...]
    stored_dtype: np.dtype
    axes: tuple[str, ...]
    """What each axis means, where the source said so."""
    error: float
    """The relative error that was asked for."""
    relative_error: float
    """The one that was measured, which is never larger. Both are of the valid entries."""
    layout: Layout
    file_bytes: int
    version: int
    metadata: dict[str, Any] = field(repr=False)
    missing: int = 0
    """How many entries are missing, and come back exactly as they were."""
    is_masked: bool = False
    """Whether they come back under a mask."""
    no_data: NoData = field(default_factory=NoData)
    scaling: Scaling | None = None
    """How the stored integers become the array's values, if its source scaled them."""

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.float64) if self.scaling else self.stored_dtype

    @property
    def transform(self) -> str:
        return self.layout.transform

    @property
    def tube_axes(self) -> tuple[int, ...]:
        return tuple(axis for axis in self.layout.tube_axes if axis < len(self.shape))

    @property
    def array_bytes(self) -> int:
        return math.prod(self.shape) * self.stored_dtype.itemsize

    @property
    def ratio(self) -> float:
        return self.array_bytes / self.file_bytes


def info(path: str | os.PathLike[str]) -> FileInfo:
    """Describe a file that `compress` wrote, after checking all of its checksums."""
    with container.reading(Path(path), KIND, VERSION) as reader:
        described = parse(reader)
        for index in range(len(reader.blocks)):
            reader.block(index)
    return described


def parse(reader: container.Reader) -> FileInfo:
    """Nothing is allocated on a header's word until it has passed here."""
    header = reader.header
    shape, tile, axes = tuple(header["shape"]), tuple(header["tile"]), tuple(header["axes"])
    rows, columns = header["faces"]
    if header["dtype"] not in DTYPES or header["transform"] not in TRANSFORMS:
        raise DamagedError("its dtype or transform is not known")
    if max(len(shape), len(tile)) > 64 or not all(type(n) is int and n > 0 for n in shape + tile):
        raise DamagedError("its shape is not valid")
    check_size(shape)
    dtype, layout = np.dtype(header["dtype"]), Layout(rows, columns, header["transform"], tile)
    planar = planar_shape(shape, dtype)
    if not (
        all(type(axis) is int for axis in (rows, columns))
        and sorted(layout.order) == list(range(len(planar)))
        and layout.is_within_limits()
        and layout.count_tiles(planar) == len(reader.blocks)
    ):
        raise DamagedError(f"its tiles do not make up the shape {shape}")
    if len(axes) not in (0, len(shape)) or not all(isinstance(name, str) for name in axes):
        raise DamagedError("its axis names do not match its shape")
    axes = axes or tuple(f"axis {i}" for i in range(len(shape)))
    errors = float(header["error"]), float(header["reached"])
    if not all(0 <= error < math.inf for error in errors):
        raise DamagedError("its errors are not valid")
    gaps = header.get("missing", {})
    no_data = NoData.of(gaps.get("codes"), dtype, gaps.get("range"))
    count, is_masked = operator.index(gaps.get("count", 0)), bool(gaps.get("masked"))
    scaling = Scaling(dtype, *map(float, header["scaling"])) if "scaling" in header else None
    if scaling and not (dtype.kind in "iu" and np.isfinite(scaling[1:]).all()):
        raise DamagedError("its scaling is not valid")
    return FileInfo(
        *(shape, dtype, axes, *errors, layout, reader.size, reader.version),
        *(dict(header["metadata"]), count, is_masked, no_data, scaling),
    )
