"""A folder of images with one subfolder for each class."""

import os
from pathlib import Path, PurePosixPath

import numpy as np

from tprod.arrays import require_count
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

_TRAIN = ("train", "training")
_VALIDATION = ("val", "valid", "validation")
_TEST = ("test", "testing")
_TEST_SHARE = 0.2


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
    tops = {place[0].lower() for place in places.values() if place}
    is_split = bool(tops & set(_TRAIN)) and tops <= {*_TRAIN, *_VALIDATION, *_TEST}
    left_out["not in a class's folder"] = [n for n in found if len(places[n]) <= is_split]
    names = [name for name in found if len(places[name]) > is_split]
    owners = [places[name][is_split] for name in names]
    classes = sorted(set(owners), key=folders.natural_order)
    if len(classes) < 2:
        raise ValueError(
            f"{path} has images of {len(classes)} classes; give each of two or more a subfolder"
        )
    numbers = {name: number for number, name in enumerate(classes)}
    labels = np.array([numbers[owner] for owner in owners])

    parts = [places[name][0].lower() for name in names]
    is_test = np.isin(parts, _TEST if set(parts) & set(_TEST) else _VALIDATION) & is_split
    if not is_test.any():
        is_test[validation_split(labels, _TEST_SHARE, seed)[1]] = True
    if unseen := [classes[label] for label in np.setdiff1d(labels, labels[~is_test])]:
        raise ValueError(f"{path} has no training image of {abridge(unseen)}")
    if not is_test.any():
        raise ValueError(f"{path} has too few images to set any aside for testing")
    images, notes = to_one_size({name: found[name] for name in names}, None, longest)
    images, notes = as_bytes(images), folders.describe_left_out(left_out) + notes
    return ImageSet(
        images[~is_test], labels[~is_test], images[is_test], labels[is_test], classes, notes
    )
