"""Reading one image file at its full depth, the right way up."""

import io
from typing import Any

import numpy as np

from tprod.arrays import Array
from tprod.io.loaded import Loaded, check_size, choose

SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".gif", ".bmp", ".webp", ".tif", ".tiff"),
    *(".pgm", ".ppm", ".pnm", ".pbm"),
)
# Named, because some of Pillow's other plugins hand the file to an outside program.
_PILLOW_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "WEBP", "PPM")
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_TIFF_AXES = {"Y": "height", "X": "width", "S": "channel", "C": "band", "T": "frame"}
_PLANE = ("height", "width", "channel")
_ORIENTATION = 274
_CODED_COLOURS = (0, 3, 5, 6)  # White is zero, palette, CMYK, YCbCr.


def decode_image(content: bytes, key: str | None = None) -> Loaded:
    """Axes (height, width[, channel]), after an axis of frames or pages if there are several."""
    if content.startswith(_TIFF_STARTS):
        return _decode_tiff(content, key)
    if content[:2] in (b"P2", b"P3", b"P5", b"P6"):
        import netpbmfile  # Pillow rescales the values, and cuts colour to 8 bits.

        with netpbmfile.NetpbmFile(io.BytesIO(content)) as file:
            check_size(file.shape)
            return _labelled(file.asarray(), has_channels=content[:2] in (b"P3", b"P6"))

    return _decode_with_pillow(content, _PILLOW_FORMATS)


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

        frames = imagecodecs.png_decode(content)[None]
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
        frames.append(np.asarray(image.convert(mode)))
    stack = np.stack(frames)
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


def _decode_tiff(content: bytes, key: str | None) -> Loaded:
    import tifffile

    with tifffile.TiffFile(io.BytesIO(content)) as file:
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
        if is_coded and key is None and not file.is_imagej:
            return _decode_with_pillow(content, ("TIFF",))
        if len(series) > 1:
            array, codes = np.stack([one.asarray() for one in series]), "I" + codes
        else:
            array = series[0].asarray()
        orientation = page.tags.valueof(_ORIENTATION, 1)
    if "Y" not in codes or "X" not in codes:
        return Loaded(array, notes=notes)
    axes = tuple(_TIFF_AXES.get(code, "page") for code in codes)
    return _upright(Loaded(array, axes, notes), orientation)
