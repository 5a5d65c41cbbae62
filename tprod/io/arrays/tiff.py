"""TIFF files: stacks, and GeoTIFFs with their masks."""

import contextlib
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from tprod.arrays import Array
from tprod.io.arrays import gdal, geotiff, pictures
from tprod.io.arrays.meaning import without_mask
from tprod.io.atomic import replacing
from tprod.io.loaded import Loaded, check_size, choose

SUFFIXES = (".tif", ".tiff")
STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

_AXES = {"Y": "height", "X": "width", "S": "channel", "C": "band", "T": "frame"}
_CODES = {name: code for code, name in _AXES.items()}
_WHITE_IS_ZERO, _RGB, _PALETTE, _CMYK, _YCBCR = 0, 2, 3, 5, 6
_ALPHAS = (1, 2)


def read_tiff(path: Path, key: str | None) -> Loaded:
    """With what GDAL's side files say of its place and its gaps."""
    facts, mask, _ = gdal.side_files(path)
    beside = [other.name for other in (facts, path.with_suffix(".tfw")) if other.is_file()]
    place, code, is_understood = None, None, bool(beside) and gdal.is_installed()
    if is_understood:
        with gdal.library() as rasterio, rasterio.open(path.resolve(), driver="GTiff") as raster:
            is_placed = raster.crs or not raster.transform.is_identity
            place, code = geotiff.tags_like(raster) if is_placed else None, raster.nodata
    with path.open("rb") as file:
        loaded = decode_tiff(file, key, place)
    loaded.no_data = loaded.no_data.adding(code, loaded.array.dtype)
    if beside and not is_understood:
        loaded.notes.append(f'left out {" and ".join(beside)}, for lack of the extra "formats"')
    if mask.is_file():
        with mask.open("rb") as file:
            _hide(loaded, decode_tiff(file, None).array == 0)
    return loaded


def decode_tiff(stream: IO[bytes], key: str | None, place: dict[str, Any] | None = None) -> Loaded:
    """`place` has GeoTIFF's tags, where they come from elsewhere."""
    import tifffile

    # An OME header may name other files, which are not followed.
    with _complaints() as complaints, tifffile.TiffFile(stream, _multifile=False) as file:
        _require_all_pages(file)
        if {*re.findall(r"TiffTag (\d+) ", " ".join(complaints))} & geotiff.CODES:
            raise ValueError("it is cut short, or its tags are damaged")
        series, notes = _choose_series(file, key)
        check_size((len(series), *series[0].shape))
        page, codes = series[0].keyframe, series[0].axes
        tags = place or geotiff.tags_of(page)
        # The values of a map, or of ImageJ's files, are measured, and colours only show them.
        is_map = bool(tags) or geotiff.NO_DATA in page.tags
        # tifffile marks the boolean arrays that it saves as white-is-zero.
        is_picture = not (is_map or file.is_imagej or (file.is_shaped and page.bitspersample == 1))
        is_coded = page.photometric in (_WHITE_IS_ZERO, _PALETTE, _CMYK, _YCBCR)
        if is_picture and is_coded and page.bitspersample <= 8 and key is None:
            stream.seek(0)
            return pictures.decode_picture(stream.read(), ("TIFF",))
        if len(series) > 1:
            array, codes = np.stack([one.asarray() for one in series]), "I" + codes
        else:
            array = series[0].asarray()
        if is_picture and page.photometric == _WHITE_IS_ZERO and array.dtype.kind in "bu":
            array = ~array if array.dtype == bool else 2**page.bitspersample - 1 - array
        if "Y" not in codes or "X" not in codes:
            loaded = Loaded(array, notes=notes)
        else:
            loaded = Loaded(array, tuple(_AXES.get(code, "page") for code in codes), notes)
        if is_map:
            _describe_map(loaded, page, tags)
        elif "height" in loaded.axes:
            loaded = pictures.upright(loaded, page.tags.valueof(pictures.ORIENTATION, 1))
        for other in file.series:
            if other.keyframe.is_mask and not other.keyframe.is_reduced and other not in series:
                _hide(loaded, other.asarray() == 0)
    return loaded


@contextlib.contextmanager
def _complaints() -> Iterator[list[str]]:
    """tifffile only logs a tag that it cannot read, and goes on without it."""
    found: list[str] = []

    def keep_quietly(record: logging.LogRecord) -> bool:
        found.append(record.getMessage())
        return False

    logger = logging.getLogger("tifffile")
    logger.addFilter(keep_quietly)
    try:
        yield found
    finally:
        logger.removeFilter(keep_quietly)


def _choose_series(file: Any, key: str | None) -> tuple[list[Any], list[str]]:
    every = {str(number): one for number, one in enumerate(file.series)}
    # Masks and overviews only accompany an image.
    images = {n: x for n, x in every.items() if not (x.keyframe.is_mask or x.keyframe.is_reduced)}
    images = images if images and key is None else every
    notes = _other_files(file)
    # Pages appended one at a time are series of their own, but the user means a stack.
    if key is None and len({(one.shape, one.dtype) for one in images.values()}) == 1:
        return list(images.values()), notes
    key, choice = choose({name: one.shape for name, one in images.items()}, key)
    return [every[key]], notes + choice


def _other_files(file: Any) -> list[str]:
    header = file.ome_metadata or ""
    count = len({piece.split('"')[0] for piece in header.split(' FileName="')[1:]})
    if count < 2 and "BinaryOnly" not in header:
        return []
    return [
        "this is one file of an OME-TIFF set, and only its own planes were read; "
        "name the folder to read them all"
    ]


def _describe_map(loaded: Loaded, page: Any, tags: dict[str, Any]) -> None:
    code = page.tags[geotiff.NO_DATA].value if geotiff.NO_DATA in page.tags else None
    loaded.no_data = gdal.no_data_from(code, loaded.array.dtype)
    if not tags and page.photometric != _PALETTE:
        return
    if tags:
        loaded.metadata["geotiff"] = tags
    if page.photometric == _PALETTE:
        loaded.metadata |= {"palette": page.colormap.tolist(), "classes": True}
    if "channel" not in loaded.axes:
        return
    samples, extra = loaded.axes.index("channel"), [int(kind) for kind in page.extrasamples]
    is_colour = page.photometric in (_RGB, _YCBCR)
    if not is_colour:
        loaded.axes = (*loaded.axes[:samples], "band", *loaded.axes[samples + 1 :])
    # Without these, a band of infrared would come back as transparency.
    if any(extra) or (is_colour and extra):
        loaded.metadata["extra_samples"] = extra
    if extra and extra[-1] in _ALPHAS and loaded.array.ndim == 3:
        _hide(loaded, loaded.array.take(-1, samples) == 0)


def _hide(loaded: Loaded, gaps: Array) -> None:
    """Mask these pixels in every band."""
    if gaps.shape != loaded.array.shape:
        others = [axis for axis in range(loaded.array.ndim) if axis not in loaded.plane()]
        gaps = np.broadcast_to(np.expand_dims(gaps, others), loaded.array.shape)
    if gaps.any():
        loaded.array = np.ma.masked_array(loaded.array, gaps.copy())


def alpha_is_mask(loaded: Loaded) -> bool:
    """Whether a map's transparency already says all that its mask does."""
    array, extra = loaded.array, loaded.metadata.get("extra_samples", [0])
    if extra[-1] not in _ALPHAS or not np.ma.is_masked(array) or array.ndim != 3:
        return False
    (samples,) = {0, 1, 2} - set(loaded.plane())
    return bool((array.mask == (array.data.take([-1], samples) == 0)).all())


def _require_all_pages(file: Any) -> None:
    """tifffile only logs a chain of pages that breaks off, and returns those before the break."""
    handle, count = file.filehandle, len(file.pages)
    handle.seek(file.pages.next_page_offset or 0)
    link = handle.read(file.tiff.offsetsize)
    following = int.from_bytes(link, "little" if file.byteorder == "<" else "big")
    # ImageJ's largest files have one page, whose entries run on through the whole stack.
    claimed = (file.imagej_metadata or {}).get("images", 1)
    lacks_images = count == 1 and claimed > 1 and file.series[0].size == file.pages[0].size
    if not count or lacks_images or following not in (0, handle.size):
        raise ValueError("it is cut short, or damaged after its first pages")


def write_tiff(path: Path, stored: Loaded) -> None:
    with replacing(path, outdated=gdal.side_files(path)) as draft:
        save_tiff(draft, stored)


def save_tiff(path: Path, stored: Loaded) -> None:
    import tifffile

    options, gaps = _layout(stored), _pixel_mask(stored)
    if gaps is None:
        stored = without_mask(stored, most_codes=1)
    tags = geotiff.to_write(stored.metadata.get("geotiff", {}))
    tags += [(geotiff.NO_DATA, "s", 0, repr(code), False) for code in stored.no_data.codes]
    is_large = stored.array.nbytes * 9 // 8 > 2**32 - 2**25
    with tifffile.TiffWriter(path, bigtiff=is_large) as file:
        if gaps is None:
            file.write(stored.array, extratags=tags, **options)
        else:
            options["metadata"] = None  # tifffile's description would not cover the mask.
            file.write(stored.array.data, extratags=tags, **options)
            file.write(~gaps, photometric="mask", subfiletype=4, metadata=None)


def _layout(stored: Loaded) -> dict[str, Any]:
    """tifffile's options, with which the axes read back under their names."""
    axes, metadata = stored.axes, stored.metadata
    codes = "".join(_CODES.get(axis, "Q") for axis in axes)
    options: dict[str, Any] = {"photometric": "minisblack", "metadata": {}}
    if "geotiff" in metadata and codes == "CYX":  # GDAL would take pages for separate rasters.
        codes = "SYX"
    if codes.endswith(("YXS", "YXC", "SYX")):
        is_interleaved = not codes.endswith("X")
        codes = codes[:-1] + "S" if is_interleaved else codes
        samples, extra = stored.array.shape[codes.rindex("S")], metadata.get("extra_samples")
        if samples > 1:
            options["planarconfig"] = "contig" if is_interleaved else "separate"
            options["extrasamples"] = extra
        if "channel" in axes and (samples in (3, 4) or extra):
            options["photometric"] = "rgb"
    if "palette" in metadata and stored.array.dtype.kind == "u":
        options |= {"photometric": "palette", "colormap": np.array(metadata["palette"], np.uint16)}
    if "YX" in codes:
        options["metadata"] = {"axes": codes}
    return options


def _pixel_mask(stored: Loaded) -> Array | None:
    """GDAL's mask band, for a map that has no code and lacks the same pixels in every band."""
    array = stored.array
    is_map = "geotiff" in stored.metadata and {*stored.axes} <= {
        "height",
        "width",
        "band",
        "channel",
    }
    if stored.no_data or not (is_map and np.ma.is_masked(array)):
        return None
    others = tuple(axis for axis in range(array.ndim) if axis not in stored.plane())
    gaps = array.mask.any(others)
    return gaps if np.array_equal(gaps, array.mask.all(others)) else None
