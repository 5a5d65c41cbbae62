"""What becomes of a file's headers in a slice of its array, and in another format."""

import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tprod.io.arrays import envi, gdal, geotiff, labels, tiff
from tprod.io.loaded import Loaded, abridge

Metadata = dict[str, Any]

_CONTENTS = {
    "geotiff": "the coordinate system, transform, and names and scales of the bands",
    "palette": "the colours of the classes",
    "nifti": "the NIfTI header",
    "nifti_extensions": "the NIfTI extensions",
    "mgh": "the FreeSurfer header",
    "labels": "the names, coordinates and attributes",
    "names": "the names of the images",
    "each": "the headers of the images",
}
_ENVI_IN_GEOTIFF = (
    *("map info", "coordinate system string", "projection info", "band names"),
    *("wavelength", "wavelength units", "data gain values", "data offset values"),
)
_OF_EVERY_BAND = ("palette", "classes")


def contents(metadata: Metadata, but: Collection[str] = ()) -> list[str]:
    """In words, what the metadata holds beside these keys."""
    fields = [name for name in metadata.get("envi", {}) if name != "file type"]
    words = _CONTENTS | ({"envi": f"the ENVI fields {abridge(fields, 6)}"} if fields else {})
    return [words[key] for key in metadata if key in words and key not in but]


def of_slice(metadata: Metadata, axes: Sequence[str], axis: int, index: int) -> Metadata:
    """What still holds for one band, time or image."""
    kept = {key: metadata[key] for key in _OF_EVERY_BAND if key in metadata}
    is_band = axes[axis] in ("band", "channel")
    if "labels" in metadata:
        kept["labels"] = labels.of_slice(metadata["labels"], axis, index)
    if "envi" in metadata and is_band:
        kept["envi"] = envi.of_band(metadata["envi"], index)
    if "geotiff" in metadata and axes[axis] not in ("height", "width"):
        tags = metadata["geotiff"]
        kept["geotiff"] = geotiff.of_band(tags, index) if is_band else tags
    if "each" in metadata and axis == 0:
        kept |= metadata["each"][index]
    if axis >= 3:  # The first three are space.
        kept |= {key: x for key, x in metadata.items() if key.startswith(("nifti", "mgh"))}
    return kept


def translated(loaded: Loaded, wanted: Collection[str]) -> Metadata:
    """With its place on the map as ENVI's fields or GeoTIFF's tags, if GDAL is there to do it."""
    metadata, fields = loaded.metadata, loaded.metadata.get("envi", {})
    to_tags = "geotiff" in wanted and any(name in fields for name in _ENVI_IN_GEOTIFF)
    to_fields = "envi" in wanted and "geotiff" in metadata
    if not (to_tags or to_fields) or not gdal.is_installed():
        return metadata
    # GDAL translates files, and one of a single pixel has the same header.
    bands = loaded.array.size // np.prod([loaded.array.shape[axis] for axis in loaded.plane()])
    source = "envi" if to_tags else "geotiff"
    values = np.zeros((1, 1, bands), np.int16)
    pixel = Loaded(values, ("height", "width", "band"), metadata={source: metadata[source]})
    rest = {key: value for key, value in metadata.items() if key != source}
    with tempfile.TemporaryDirectory() as folder, gdal.library() as rasterio:
        header, data, image = (Path(folder, name) for name in ("a.hdr", "a.img", "b.tif"))
        if to_tags:
            envi.write_envi(header, pixel)
            with rasterio.open(data, driver="ENVI") as raster:
                left = {name: x for name, x in fields.items() if name not in _ENVI_IN_GEOTIFF}
                return rest | {"geotiff": geotiff.tags_like(raster), "envi": left}
        tiff.save_tiff(image, pixel)
        rasterio.shutil.copy(image, data, driver="ENVI")
        written = envi.read_fields(header)
    return rest | {"envi": {name: x for name, x in written.items() if name in _ENVI_IN_GEOTIFF}}
