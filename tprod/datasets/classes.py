"""A folder of images with one subfolder for each class."""

import os
from pathlib import Path, PurePosixPath

import numpy as np

from tprod.arrays import Array, require_count
from tprod.arrays.splits import validation_split
from tprod.datasets.labelled import ImageSet
from tprod.datasets.photos import (
    LONGEST_SIDE,
    as_bytes,
    decode_folder,
    to_one_size,
    without_wrappers,
)
from tprod.io import folders
from tprod.io.loaded import abridge
from tprod.io.tables.layout import words_of

_ROLES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_TEST_SHARE = 0.2
_FEWEST_LEVELS = 32


def load_image_folder(path: str | os.PathLike[str], longest: int = 32, seed: int = 0) -> ImageSet:
    """The images of a folder or archive, at their commonest size once shrunk to `longest` pixels.

    If it holds folders `train` and `test`, or `train` and `val`, the classes are within those.
    Otherwise a fifth of each class is set aside for testing. Classes are numbered in the order of
    their names, with 2 before 10, and so are the images.
    """
    found, left_out = decode_folder(
        Path(path), min(LONGEST_SIDE, 3 * require_count("longest", longest)), colour=True
    )
    places = without_wrappers({name: PurePosixPath(name).parts[:-1] for name in found})
    roles = {name: _role(place[0]) if place else None for name, place in places.items()}
    # Alone, and with images directly in it, "train" is a class.
    is_split = any(role == "train" and len(places[name]) > 1 for name, role in roles.items())
    if is_split:
        left_out["outside the folders for training and testing"] = [
            x for x in found if not roles[x]
        ]
        # Archives often repeat the folder's name within it.
        places = {
            name: place[1 + (place[1:2] == place[:1]) :]
            for name, place in places.items()
            if roles[name]
        }
    left_out["not in a class's folder"] = [name for name, place in places.items() if not place]
    names = [name for name, place in places.items() if place]
    owners = [places[name][0] for name in names]
    classes = sorted(set(owners), key=folders.natural_order)
    if len(classes) < 2:
        raise ValueError(
            f"{path} has images of {len(classes)} classes; give each of two or more a subfolder"
        )
    numbers = {name: number for number, name in enumerate(classes)}
    labels = np.array([numbers[owner] for owner in owners])

    parts = [roles[name] for name in names]
    is_test = np.isin(np.array(parts, str), "test" if "test" in parts else "validation") & is_split
    if not is_test.any():
        is_test[validation_split(labels, _TEST_SHARE, seed)[1]] = True
    if unseen := [classes[label] for label in np.setdiff1d(labels, labels[~is_test])]:
        raise ValueError(f"{path} has no training image of {abridge(unseen)}")
    if not is_test.any():
        raise ValueError(f"{path} has too few images to set any aside for testing")
    _require_range_of_bytes(path, [found[name] for name in names])
    images, notes = to_one_size({name: found[name] for name in names}, None, longest)
    if deeper := [name for name in names if len(places[name]) > 1]:
        notes.append(
            f"{len(deeper)} images lie deeper, so {deeper[0]} counts as {places[deeper[0]][0]}"
        )
    images, notes = as_bytes(images), folders.describe_left_out(left_out) + notes
    return ImageSet(
        images[~is_test], labels[~is_test], images[is_test], labels[is_test], classes, notes
    )


def _require_range_of_bytes(path: str | os.PathLike[str], images: list[Array]) -> None:
    """Rounding would flatten 12-bit values in 16-bit files, and clip those past white."""
    low, high = min(image.min() for image in images), max(image.max() for image in images)
    is_flattened = high < _FEWEST_LEVELS and any((image % 1).any() for image in images)
    if is_flattened or low < -1 or high > 256:
        raise ValueError(
            f"{path} has values from {low / 255:.2g} to {high / 255:.2g} of white, which bytes "
            "cannot hold well; rescale its images to the full range of 8 or 16 bits"
        )


def _role(folder: str) -> str | None:
    return next((_ROLES[word] for word in words_of(folder) if word in _ROLES), None)
