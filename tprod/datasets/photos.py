"""Photos from folders and archives, as images of one size."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from tprod.arrays import Array, require_finite, round_to
from tprod.io import Loaded, folders, read
from tprod.io.arrays.images import SUFFIXES
from tprod.io.arrays.meaning import complete_entries
from tprod.io.loaded import abridge, naming_the_file

LONGEST_SIDE = 256
"""Larger photos are shrunk as they are read: this bounds the time and memory that each takes."""

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


class Photos(NamedTuple):
    """Photos of one size, with each one's person and file name."""

    images: Array
    """(photos, height, width) in float32, with white at 255."""
    people: Array
    """The name of each photo's person."""
    names: list[str]
    notes: list[str]


def load_faces(path: str | os.PathLike[str], size: tuple[int, int] | None = None) -> Photos:
    """A folder or archive with one subfolder of photos for each person.

    One folder of files named `person.mood`, as in the Yale Face Database, is taken too.
    Photos are cropped about their centre and scaled to `size` = (height, width), by default the
    commonest one. The notes say which files were left out or resized.
    """
    found, left_out = decode_folder(Path(path))
    parts = without_wrappers({name: PurePosixPath(name).parts[:-1] for name in found})
    if not any(parts.values()) or len(set(parts.values())) == 1:
        parts = _people_by_name(list(found)) or parts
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
    images, notes = to_one_size(kept, size)
    people = np.array([parts[name][0] for name in kept])
    if deeper := [name for name in kept if len(parts[name]) > 1]:
        notes.append(
            f"{len(deeper)} photos lie in deeper folders, so {deeper[0]} counts as "
            f"{parts[deeper[0]][0]}; if that is no person, name the folder that holds the people"
        )
    return Photos(images, people, list(kept), folders.describe_left_out(left_out) + notes)


def _people_by_name(names: list[str]) -> dict[str, tuple[str, ...]]:
    """The Yale Face Database is one folder of files named person.mood. Empty for other names."""
    files = {name: PurePosixPath(name).name for name in names}
    people: dict[str, tuple[str, ...]]
    people = {name: (file.partition(".")[0],) for name, file in files.items()}
    moods = {person for name, person in people.items() if not name.lower().endswith(SUFFIXES)}
    return people if len(moods) > 1 and moods == set(people.values()) else {}


def load_photos(paths: Sequence[str | os.PathLike[str]], size: tuple[int, ...]) -> Photos:
    """Single photos, and all in any folders or archives, prepared as `load_faces` does.

    A `size` of (height, width, 3) keeps their colour.
    """
    longest, colour = LONGEST_SIDE, len(size) == 3
    named: dict[str, Array] = {}
    notes = []
    for path in map(Path, paths):
        if folders.is_folder_or_archive(path):
            found, left_out = decode_folder(path, longest, colour)
            named |= {str(path / name): image for name, image in found.items()}
            notes += folders.describe_left_out(left_out)
        else:
            loaded = read(path)
            if loaded.axes not in (("height", "width"), ("height", "width", "channel")):
                raise ValueError(f"{path} is not a single photo")
            with naming_the_file(path):
                named[str(path)] = _shrunk(loaded, longest, colour)
    if not named:
        raise ValueError(f"there are no photos in {abridge([str(path) for path in paths])}")
    images, resized = to_one_size(named, size)
    return Photos(
        images, np.array([Path(x).parent.name for x in named]), list(named), notes + resized
    )


def without_wrappers(places: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
    """Each file's folders, less those that an archive wraps around all of them."""
    while len({x[0] for x in places.values() if x}) == 1 and any(
        len(x) > 1 for x in places.values()
    ):
        places = {name: inner[1:] for name, inner in places.items()}
    return places


def decode_folder(
    path: Path, longest: int = LONGEST_SIDE, colour: bool = False
) -> tuple[dict[str, Array], dict[str, list[str]]]:
    with naming_the_file(path):
        if not folders.is_folder_or_archive(path):
            raise ValueError("it is not a folder or an archive")
        return folders.decode_images(path, lambda x: _shrunk(x, longest, colour), skip_damaged=True)


def as_bytes(images: Array) -> Array:
    return round_to(images, np.dtype(np.uint8))


def _shrunk(photo: Loaded, longest: int, colour: bool) -> Array:
    image = complete_entries("it", photo.array)
    is_fraction = image.dtype.kind == "b" or (image.dtype.kind == "f" and image.max() <= 1)
    white = np.iinfo(image.dtype).max if image.dtype.kind in "iu" else 1 if is_fraction else 255
    channels = np.atleast_3d(image)
    if channels.shape[2] in (2, 4) and (channels[..., :-1] == channels[0, 0, :-1]).all():
        channels = _ink_on_paper(channels, white)
    if channels.shape[2] > 2:
        image = channels[..., :3] if colour else channels[..., :3] @ _LUMA
    else:
        image = channels[..., 0]
    image = image.astype(np.float32) * np.float32(255 / white)
    require_finite("the photo", image)
    return _fitted(image, _within(image.shape[:2], longest))


def _ink_on_paper(channels: Array, white: float) -> Array:
    """A drawing in one colour on a clear background is all in its alpha channel."""
    ink, opacity = channels[..., :-1], channels[..., -1:] / white
    paper = white if ink[0, 0].mean() < white / 2 else 0
    return opacity * ink + (1 - opacity) * paper


def _within(size: tuple[int, ...], longest: int) -> tuple[int, ...]:
    return tuple(max(1, round(length * min(1, longest / max(size)))) for length in size)


def _fitted(image: Array, size: tuple[int, ...]) -> Array:
    if image.ndim == 3 and image.shape[:2] != size[:2]:
        return np.stack([_fitted(plane, size) for plane in np.moveaxis(image, 2, 0)], axis=2)
    if image.shape[:2] == size[:2]:
        return image
    from PIL import Image, ImageOps

    fitted = ImageOps.fit(Image.fromarray(image), (size[1], size[0]), Image.Resampling.BILINEAR)
    return np.asarray(fitted)


def to_one_size(
    named: dict[str, Array], size: tuple[int, ...] | None, longest: int = LONGEST_SIDE
) -> tuple[Array, list[str]]:
    """Without `size`, the commonest one within `longest`, in colour if any photo is."""
    if size is None:
        size = Counter(image.shape[:2] for image in named.values()).most_common(1)[0][0]
        size = _within(size, longest) + (3,) * any(image.ndim == 3 for image in named.values())
    others = [name for name, image in named.items() if image.shape[:2] != size[:2]]
    note = f"cropped and scaled {len(others)} to {size[0]}×{size[1]}: {abridge(others)}"
    stack = np.empty((len(named), *size), np.float32)
    for target, image in zip(stack, named.values(), strict=True):
        np.atleast_3d(target)[:] = np.atleast_3d(_fitted(image, size))
    return stack, [note] * bool(others)
