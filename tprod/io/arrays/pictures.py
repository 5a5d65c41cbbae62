"""PNG, JPEG, GIF, BMP and WebP, at their full depth and the right way up."""

import io
from pathlib import Path
from typing import Any

import numpy as np

from tprod.arrays import Array
from tprod.io.loaded import Loaded, check_size

ORIENTATION = 274
# Named, because some of Pillow's other plugins hand the file to an outside program.
_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "WEBP", "PPM")
_STARTS = (b"\x89PNG\r\n", b"\xff\xd8\xff", b"GIF87a", b"GIF89a")
_PLANE = ("height", "width", "channel")


def is_picture(start: bytes) -> bool:
    """Whether a file begins as a PNG, JPEG or GIF does."""
    return start.startswith(_STARTS)


def decode_picture(content: bytes, formats: tuple[str, ...] = _FORMATS) -> Loaded:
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
    loaded = labelled(frames if len(frames) > 1 else frames[0], has_channels=frames.ndim == 4)
    return upright(loaded, image.getexif().get(ORIENTATION, 1))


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


def labelled(array: Array, has_channels: bool) -> Loaded:
    plane = _PLANE[: 2 + has_channels]
    return Loaded(array, ("frame",) * (array.ndim - len(plane)) + plane)


def upright(loaded: Loaded, orientation: int) -> Loaded:
    """Apply an EXIF orientation, as every viewer does."""
    height, width = loaded.axes.index("height"), loaded.axes.index("width")
    if orientation in (5, 6, 7, 8):
        loaded.array = loaded.array.swapaxes(height, width)
    if orientation in (2, 3, 6, 7):
        loaded.array = np.flip(loaded.array, width)
    if orientation in (3, 4, 7, 8):
        loaded.array = np.flip(loaded.array, height)
    return loaded


def fits_png(image: Array) -> bool:
    is_plane = image.ndim == 2 or (image.ndim == 3 and image.shape[2] in (2, 3, 4))
    return is_plane and image.dtype in (np.uint8, np.uint16)


def pixels_of(loaded: Loaded, suffix: str) -> Array:
    """As (height, width[, channel]), for a format that holds one 8- or 16-bit image."""
    is_planar = loaded.axes in (("channel", "height", "width"), ("band", "height", "width"))
    image = np.ascontiguousarray(np.moveaxis(loaded.array, 0, 2) if is_planar else loaded.array)
    if not fits_png(image) or not (suffix.lower() == ".png" or image.shape[2:] in ((), (3,))):
        raise ValueError(
            f"{suffix} holds one 8- or 16-bit image, not {image.dtype} of shape {image.shape}"
        )
    return image


def save_png(path: Path, loaded: Loaded) -> None:
    if loaded.array.ndim == 2 and loaded.array.dtype == bool:
        from PIL import Image

        Image.fromarray(np.ascontiguousarray(loaded.array)).save(path)
    else:
        import imagecodecs

        path.write_bytes(imagecodecs.png_encode(pixels_of(loaded, ".png")))
