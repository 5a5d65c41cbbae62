"""ESRI's rasters, through GDAL: binary ones beside a header, and grids of text."""

from pathlib import Path

import numpy as np

from tprod.arrays.missing import NoData
from tprod.io.arrays import gdal, geotiff
from tprod.io.loaded import Loaded, check_size

_BINARY = (".bil", ".bip", ".bsq", ".flt")
SUFFIXES = (*_BINARY, ".asc")


def data_of(path: Path) -> Path | None:
    """`path` if it is such a raster, or the one whose header it is."""
    if path.suffix.lower() != ".hdr":
        return path if path.suffix.lower() in SUFFIXES else None
    beside = (path.with_suffix(suffix) for suffix in (*_BINARY, *map(str.upper, _BINARY)))
    return next((data for data in beside if data.is_file()), None)


def read_esri(data: Path) -> Loaded:
    """Axes (height, width[, band]). Its place on the map is kept as GeoTIFF's tags."""
    is_text = data.suffix.lower() == ".asc"
    if not is_text and not any(data.with_suffix(x).is_file() for x in (".hdr", ".HDR")):
        raise ValueError(f"there is no {data.stem}.hdr beside it; give --shape and --dtype")
    # The driver is named, because others would follow a file in disguise to other files and hosts.
    driver = "AAIGrid" if is_text else "EHdr"
    with gdal.library() as rasterio, rasterio.open(data.resolve(), driver=driver) as raster:
        shape = (raster.count, *raster.shape)
        check_size(shape)
        least = np.prod(shape) * (1 if is_text else np.dtype(raster.dtypes[0]).itemsize)
        if least > data.stat().st_size:
            raise ValueError(f"its header describes more than the {data.stat().st_size:,} bytes")
        try:
            array = np.moveaxis(raster.read(), 0, 2)
        except rasterio.errors.RasterioIOError:
            raise ValueError("it is cut short or damaged") from None
        no_data, tags = NoData.of(raster.nodata, array.dtype), geotiff.tags_like(raster)
    array = array[..., 0] if array.shape[2] == 1 else array
    axes = ("height", "width", "band")[: array.ndim]
    return Loaded(array, axes, [], {"geotiff": tags} if tags else {}, no_data)
