"""Photos of faces from folders and archives, as grey images of one size."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from tprod.arrays import Array, require_finite
from tprod.io import folders, read
from tprod.io.loaded import abridge
from tprod.io.reading import naming_the_file

LONGEST_SIDE = 256
"""Larger photos are shrunk as they are read: this bounds the time and memory that each takes."""

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


class Photos(NamedTuple):
    images: Array
    """(photos, height, width) in float32, with white at 255."""
    people: Array
    """The name of each photo's folder."""
    names: list[str]
    notes: list[str]


def load_faces(path: str | os.PathLike[str], size: tuple[int, int] | None = None) -> Photos:
    """A folder or archive with one subfolder of photos for each person.

    Photos are cropped about their centre and scaled to `size` = (height, width), by default the
    commonest one. The notes say which files were left out or resized.
    """
    found, left_out = _decode(Path(path))
    parts = {name: PurePosixPath(name).parts[:-1] for name in found}
    # Archives wrap the people's folders in one or more of their own.
    while len({x[0] for x in parts.values() if x}) == 1 and any(len(x) > 1 for x in parts.values()):
        parts = {name: inner[1:] for name, inner in parts.items()}
    left_out["not in a person's folder"] = [name for name in found if not parts[name]]
    left_out["Yale B's shots without a flash"] = [
        name for name in found if parts[name] and name.lower().endswith("_ambient.pgm")
    ]
    unwanted = {name for names in left_out.values() for name in names}
    kept = {name: image for name, image in found.items() if name not in unwanted}
    if not kept:
        raise ValueError(
            f"{path} has no photos in subfolders; give each person a folder of their own"
        )
    images, notes = _to_one_size(kept, size)
    people = np.array([parts[name][0] for name in kept])
    if deeper := [name for name in kept if len(parts[name]) > 1]:
        notes.append(
            f"{len(deeper)} photos lie in deeper folders, so {deeper[0]} counts as "
            f"{parts[deeper[0]][0]}; if that is no person, name the folder that holds the people"
        )
    return Photos(images, people, list(kept), folders.describe_left_out(left_out) + notes)


def load_photos(paths: Sequence[str | os.PathLike[str]], size: tuple[int, int]) -> Photos:
    """Single photos, and all in any folders or archives, prepared as `load_faces` does."""
    named: dict[str, Array] = {}
    notes = []
    for path in map(Path, paths):
        if folders.is_folder_or_archive(path):
            found, left_out = _decode(path)
            named |= {str(path / name): image for name, image in found.items()}
            notes += folders.describe_left_out(left_out)
        else:
            loaded = read(path)
            if loaded.axes not in (("height", "width"), ("height", "width", "channel")):
                raise ValueError(f"{path} is not a single photo")
            with naming_the_file(path):
                named[str(path)] = _small_and_grey(loaded.array)
    if not named:
        raise ValueError(f"there are no photos in {abridge([str(path) for path in paths])}")
    images, resized = _to_one_size(named, size)
    return Photos(
        images, np.array([Path(x).parent.name for x in named]), list(named), notes + resized
    )


def _decode(path: Path) -> tuple[dict[str, Array], dict[str, list[str]]]:
    with naming_the_file(path):
        if not folders.is_folder_or_archive(path):
            raise ValueError("it is not a folder or an archive")
        return folders.decode_images(path, _small_and_grey, skip_damaged=True)


def _small_and_grey(image: Array) -> Array:
    is_fraction = image.dtype.kind == "b" or (image.dtype.kind == "f" and image.max() <= 1)
    white = np.iinfo(image.dtype).max if image.dtype.kind in "iu" else 1 if is_fraction else 255
    channels = np.atleast_3d(image)
    grey = channels[..., :3] @ _LUMA if channels.shape[2] > 2 else channels[..., 0]
    grey = grey.astype(np.float32) * np.float32(255 / white)
    require_finite("the photo", grey)
    height, width = (max(1, round(n * min(1, LONGEST_SIDE / max(grey.shape)))) for n in grey.shape)
    return _fitted(grey, (height, width))


def _fitted(image: Array, size: tuple[int, int]) -> Array:
    if image.shape == size:
        return image
    from PIL import Image, ImageOps

    return np.asarray(ImageOps.fit(Image.fromarray(image), size[::-1], Image.Resampling.BILINEAR))


def _to_one_size(named: dict[str, Array], size: tuple[int, int] | None) -> tuple[Array, list[str]]:
    size = size or Counter(image.shape for image in named.values()).most_common(1)[0][0]
    others = [name for name, image in named.items() if image.shape != size]
    note = f"cropped and scaled {len(others)} to {size[0]}×{size[1]}: {abridge(others)}"
    return np.stack([_fitted(image, size) for image in named.values()]), [note] * bool(others)
