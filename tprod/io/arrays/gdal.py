"""What the raster formats owe to GDAL: its codes for no data, its side files, and the library."""

import contextlib
import importlib.util
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tprod.arrays import extras
from tprod.arrays.missing import NoData


def is_installed() -> bool:
    return importlib.util.find_spec("rasterio") is not None


@contextlib.contextmanager
def library() -> Iterator[Any]:
    """rasterio, without its warning of every raster that has no place on a map."""
    try:
        import rasterio
        import rasterio.shutil
    except ImportError:
        raise extras.missing("formats", "this kind of raster") from None
    with warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning):
        yield rasterio


def side_files(raster: Path) -> list[Path]:
    """GDAL prefers what these say to the raster itself: its place, its mask, its overviews."""
    return [raster.with_name(raster.name + suffix) for suffix in (".aux.xml", ".msk", ".ovr")]


def no_data_from(text: Any, dtype: np.dtype) -> NoData:
    """From a header's word for it."""
    if not text:
        return NoData()
    word = str(text[0] if isinstance(text, list) else text).strip()
    try:
        return NoData.of(int(word) if word.lstrip("-").isdecimal() else float(word), dtype)
    except ValueError:
        raise ValueError(f"its code for no data, {word!r}, is not a number") from None
