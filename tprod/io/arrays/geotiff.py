"""The tags that put a TIFF on a map, kept as they are so that nothing is lost in translation."""

import io
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tprod.io.arrays import gdal

NO_DATA = 42113
_BAND_FACTS = "42112"
# Each tag's type: pixel scale, tie points, transform, the three of keys, and a satellite's RPCs.
_OF_PLACE = {33550: "d", 33922: "d", 34264: "d", 34735: "H", 34736: "d", 34737: "s", 50844: "d"}
_TYPES = _OF_PLACE | {int(_BAND_FACTS): "s"}
CODES = {str(code) for code in (*_TYPES, NO_DATA)}
_ITEM = re.compile(r"\s*<Item\b([^>]*)>(.*?)</Item>", re.DOTALL)


def tags_of(page: Any) -> dict[str, Any]:
    """Of one of tifffile's pages, as JSON."""
    found = {code: page.tags[code].value for code in _TYPES if code in page.tags}
    tags = {str(n): x if isinstance(x, str) else np.ravel(x).tolist() for n, x in found.items()}
    if _BAND_FACTS in tags:  # Statistics would be those of other values than the ones written.
        tags[_BAND_FACTS] = _ITEM.sub(
            lambda x: x[0] * ("STATISTICS_" not in x[1]), tags[_BAND_FACTS]
        )
    return tags


def to_write(tags: Mapping[str, Any]) -> list[tuple[Any, ...]]:
    """As tifffile's `extratags`."""
    return [
        (int(code), _TYPES[int(code)], len(x), x.encode() if isinstance(x, str) else x, False)
        for code, x in tags.items()
    ]


def of_band(tags: Mapping[str, Any], index: int) -> dict[str, Any]:
    def kept(item: re.Match[str]) -> str:
        own = f'sample="{index}"'
        return item[0].replace(own, 'sample="0"') * (own in item[1] or "sample=" not in item[1])

    return _keeping(tags, kept)


def scales_and_offsets(tags: Mapping[str, Any]) -> tuple[list[str], list[str]]:
    """Of the bands that have either, as text."""
    bands: dict[str, dict[str, str]] = {}
    for item in _ITEM.finditer(tags.get(_BAND_FACTS, "")):
        facts = dict(re.findall(r'(\w+)="([^"]*)"', item[1]))
        if facts.get("role") in ("scale", "offset"):
            bands.setdefault(facts.get("sample", ""), {})[facts["role"]] = item[2]
    scales = [band.get("scale", "1") for band in bands.values()]
    return scales, [band.get("offset", "0") for band in bands.values()]


def without_offsets(tags: Mapping[str, Any]) -> dict[str, Any]:
    return _keeping(tags, lambda item: item[0] * ('role="offset"' not in item[1]))


def _keeping(tags: Mapping[str, Any], kept: Callable[[re.Match[str]], str]) -> dict[str, Any]:
    return {code: _ITEM.sub(kept, x) if code == _BAND_FACTS else x for code, x in tags.items()}


def tags_like(raster: Any) -> dict[str, Any]:
    """Those that GDAL writes for an open raster's place and bands, from a GeoTIFF of one pixel."""
    import tifffile

    place = {"crs": raster.crs}
    if not raster.transform.is_identity:
        place["transform"] = raster.transform
    with gdal.library() as rasterio, rasterio.MemoryFile() as memory:
        with memory.open("GTiff", 1, 1, raster.count, dtype="int16", **place) as pixel:
            pixel.descriptions, pixel.units = raster.descriptions, raster.units
            pixel.scales, pixel.offsets = raster.scales, raster.offsets
            for band in raster.indexes:
                pixel.update_tags(band, **raster.tags(band))
        with tifffile.TiffFile(io.BytesIO(memory.read())) as file:
            return tags_of(file.pages[0])
