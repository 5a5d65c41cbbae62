"""Reading video, through PyAV."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tprod.arrays import Array, extras
from tprod.io.loaded import Loaded, check_size

SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv")
# Named, because FFmpeg would also follow a playlist in disguise to other files and hosts.
_OPTIONS = {"format_whitelist": "mov,avi,matroska,mpeg,mpegvideo,asf", "protocol_whitelist": "file"}
_SLACK_SECONDS = 0.5


def read_video(path: Path) -> Loaded:
    """Axes (frame, height, width[, channel]), in RGB unless every pixel is grey."""
    try:
        import av
    except ImportError:
        raise extras.missing("video", "reading video") from None
    if int(av.__version__.partition(".")[0]) < 17:  # Earlier ones take all colours for BT.601.
        raise extras.missing("video", "reading video in its true colours")

    frames = []
    with path.open("rb") as file, av.open(file, "r", options=_OPTIONS) as container:
        if not container.streams.video:
            raise ValueError("it has no video stream")
        stream = container.streams.video[0]
        check_size((stream.frames, stream.codec_context.height, stream.codec_context.width, 3))
        for frame in _frames(container, stream):
            is_deep = frame.format.components[0].bits > 8
            pixels = frame.to_ndarray(format="rgb48le" if is_deep else "rgb24")
            is_grey = (pixels[..., 1:] == pixels[..., :1]).all()
            pixels = pixels[..., :1].copy() if is_grey else pixels
            frames.append(_as_displayed(pixels, frame))
            check_size((len(frames), *pixels.shape))
    if not frames:
        raise ValueError("it has no frames")
    if len({pixels.shape[:2] for pixels in frames}) > 1:
        raise ValueError("its frames change size")
    channels = max(pixels.shape[2] for pixels in frames)
    array = np.empty((len(frames), *frames[0].shape[:2], channels), frames[0].dtype)
    while frames:  # Each frame is freed as it is copied.
        array[len(frames) - 1] = frames[-1]
        frames.pop()
    array = array[..., 0] if channels == 1 else array
    return Loaded(array, ("frame", "height", "width", "channel")[: array.ndim])


def _as_displayed(pixels: Array, frame: Any) -> Array:
    """The display matrix takes (x, y) to (a·x + c·y, b·x + d·y): it may mirror, as well as turn."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return pixels
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    pixels, across, down = (pixels, a, d) if abs(a) >= abs(b) else (pixels.swapaxes(0, 1), c, b)
    return pixels[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]


def _frames(container: Any, stream: Any) -> Iterator[Any]:
    """FFmpeg plays a file that is cut short as far as it goes, and raises nothing."""
    seconds = 0.0
    for packet in container.demux():
        if packet.is_corrupt:
            raise ValueError("it is cut short or damaged")
        if packet.pts is not None:
            seconds = max(seconds, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        if packet.stream.index == stream.index:
            yield from packet.decode()
    # Matroska drops a partial packet, but states its length, where others may only estimate it.
    stated = (container.duration or 0) / 1e6
    if "matroska" in container.format.name and seconds < 0.99 * stated - _SLACK_SECONDS:
        raise ValueError(f"it is cut short, at {seconds:.1f} of {stated:.1f} seconds")
