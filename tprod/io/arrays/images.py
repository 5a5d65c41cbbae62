"""Reading one image file at its full depth, the right way up."""

import io
from pathlib import Path
from typing import IO, Any

import numpy as np

from tprod.arrays import Array
from tprod.io.loaded import Loaded, check_bytes, check_size, choose, no_data_notes

SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".gif", ".bmp", ".webp", ".tif", ".tiff"),
    *(".pgm", ".ppm", ".pnm", ".pbm"),
)
MOST_BYTES = 2**31
"""Of an image as it is stored. A TIFF on its own may be larger, since it is read in parts."""

# Named, because some of Pillow's other plugins hand the file to an outside program.
_PILLOW_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "WEBP", "PPM")
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_TIFF_AXES = {"Y": "height", "X": "width", "S": "channel", "C": "band", "T": "frame"}
_PLANE = ("height", "width", "channel")
_ORIENTATION, _NO_DATA = 274, 42113
_CODED_COLOURS = (0, 3, 5, 6)  # White is zero, palette, CMYK, YCbCr.


def read_image(path: Path, key: str | None = None) -> Loaded:
    """Axes (height, width[, channel]), after an axis of frames or pages if there are several."""
    with path.open("rb") as file:
        is_tiff = file.read(4) in _TIFF_STARTS
        file.seek(0)
        if is_tiff:
            return _decode_tiff(file, key)
        check_bytes(path.stat().st_size, MOST_BYTES)
        return decode_image(file.read())


def decode_image(content: bytes) -> Loaded:
    if content.startswith(_TIFF_STARTS):
        return _decode_tiff(io.BytesIO(content), None)
    if content[:2] in (b"P2", b"P3", b"P5", b"P6"):
        return _decode_netpbm(content)
    return _decode_with_pillow(content, _PILLOW_FORMATS)


def _decode_netpbm(content: bytes) -> Loaded:
    import netpbmfile  # Pillow rescales the values, and cuts colour to 8 bits.

    with netpbmfile.NetpbmFile(io.BytesIO(content)) as file:
        check_size(file.shape)
        if content[:2] in (b"P5", b"P6"):
            size = file.height * file.width * file.depth * file.dtype.itemsize
            surplus = len(content) - file.dataoffset - size
            # The header ends with one byte, but programs on Windows write two.
            has_crlf = content.startswith(b"\r\n", file.dataoffset - 1) and surplus > 0
            if has_crlf and surplus == 1:
                file.dataoffset += 1
            elif surplus < 0 or has_crlf or content[file.dataoffset + size :].strip(b"\r\n\0 "):
                raise ValueError(
                    f"its header describes {size:,} bytes of pixels, and it has {size + surplus:,}"
                )
        array = np.require(file.asarray(), requirements="W")
    return _labelled(array, has_channels=content[:2] in (b"P3", b"P6"))


def _decode_with_pillow(content: bytes, formats: tuple[str, ...]) -> Loaded:
    from PIL import Image, UnidentifiedImageError

    try:
        image = Image.open(io.BytesIO(content), formats=formats)
    except UnidentifiedImageError:
        raise ValueError("it is not an image, or its start is damaged") from None
    # A camera's JPEG may carry a preview or a depth map as a second frame.
    count = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
    check_size((count, *image.size, 4))
    if image.format == "PNG" and content[24] == 16:
        import imagecodecs  # Pillow cuts colour to 8 bits.

        is_animated = count > 1
        frames = (
            imagecodecs.apng_decode(content)
            if is_animated
            else imagecodecs.png_decode(content)[None]
        )
    else:
        frames = _frames(image, count)
    loaded = _labelled(frames if len(frames) > 1 else frames[0], has_channels=frames.ndim == 4)
    return _upright(loaded, image.getexif().get(_ORIENTATION, 1))


def _frames(image: Any, count: int) -> Array:
    is_indexed = image.mode in ("P", "PA") or image.format == "GIF"
    mode = "RGBA" if is_indexed else "RGB" if image.mode in ("CMYK", "YCbCr") else image.mode
    frames = []
    for index in range(count):
        image.seek(index)
        frames.append(np.asarray(image if image.mode == mode else image.convert(mode)))
    stack = np.array(frames)
    # A palette says nothing of how many channels the picture really has.
    if is_indexed and (stack[..., 3] == 255).all():
        is_grey = (stack[..., 1:3] == stack[..., :1]).all()
        return np.ascontiguousarray(stack[..., 0] if is_grey else stack[..., :3])
    return stack


def _labelled(array: Array, has_channels: bool) -> Loaded:
    plane = _PLANE[: 2 + has_channels]
    return Loaded(array, ("frame",) * (array.ndim - len(plane)) + plane)


def _upright(loaded: Loaded, orientation: int) -> Loaded:
    """Apply an EXIF orientation, as every viewer does."""
    height, width = loaded.axes.index("height"), loaded.axes.index("width")
    if orientation in (5, 6, 7, 8):
        loaded.array = loaded.array.swapaxes(height, width)
    if orientation in (2, 3, 6, 7):
        loaded.array = np.flip(loaded.array, width)
    if orientation in (3, 4, 7, 8):
        loaded.array = np.flip(loaded.array, height)
    return loaded


def _decode_tiff(stream: IO[bytes], key: str | None) -> Loaded:
    import tifffile

    # An OME header may name other files, which are not followed.
    with tifffile.TiffFile(stream, _multifile=False) as file:
        _require_all_pages(file)
        series = list(file.series)
        notes: list[str] = []
        # Pages appended one at a time are series of their own, but the user means a stack.
        if key is not None or len({(one.shape, one.dtype) for one in series}) != 1:
            key, notes = choose({str(i): one.shape for i, one in enumerate(series)}, key)
            series = [series[int(key)]]
        check_size((len(series), *series[0].shape))
        page, codes = series[0].keyframe, series[0].axes
        # These store codes for colours. In ImageJ's files a palette only shows measured values.
        is_coded = page.photometric in _CODED_COLOURS and page.bitspersample <= 8
        # tifffile marks the boolean arrays that it saves as white-is-zero.
        is_mask = file.is_shaped and page.bitspersample == 1
        if is_coded and key is None and not file.is_imagej and not is_mask:
            stream.seek(0)
            return _decode_with_pillow(stream.read(), ("TIFF",))
        if len(series) > 1:
            array, codes = np.stack([one.asarray() for one in series]), "I" + codes
        else:
            array = series[0].asarray()
        orientation = page.tags.valueof(_ORIENTATION, 1)
        notes += no_data_notes(array, page.tags[_NO_DATA].value if _NO_DATA in page.tags else None)
    if "Y" not in codes or "X" not in codes:
        return Loaded(array, notes=notes)
    axes = tuple(_TIFF_AXES.get(code, "page") for code in codes)
    return _upright(Loaded(array, axes, notes), orientation)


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
