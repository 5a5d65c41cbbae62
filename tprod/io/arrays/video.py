"""Reading video, through PyAV."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tprod.arrays import extras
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
            frames.append(np.rot90(pixels, round(frame.rotation / 90)))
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
