"""Labelled images to train on: public sets by name, or a folder with one subfolder a class."""

import os
import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from tprod.arrays import Array
from tprod.datasets import formats
from tprod.datasets.downloads import Source, download
from tprod.io import folders, streams
from tprod.io.loaded import abridge, check_bytes, naming_the_file
from tprod.runtime.threads import for_each


class ImageSet(NamedTuple):
    """Images are bytes (samples, height, width), with a last axis of 3 if they have colour."""

    train_images: Array
    train_labels: Array
    """Positions in `classes`."""
    test_images: Array
    test_labels: Array
    classes: list[str]
    notes: list[str]

    @property
    def majority_accuracy(self) -> float:
        """The test accuracy of always answering the commonest class of the training images."""
        return float((self.test_labels == np.bincount(self.train_labels).argmax()).mean())


_IDX = [
    f"{part}-{kind}-ubyte" for part in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")
]
_BATCHES = [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]
_MOST_BYTES = 2**29


def _idx_source(url: str, *checksums: str) -> Source:
    return Source(url, {f"{file}.gz": f"md5:{x}" for file, x in zip(_IDX, checksums, strict=True)})


SOURCES = {
    "mnist": _idx_source(
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        "f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "d53e105ee54ea40749a09fcbcd1e9432",
        "9fb629c4189551a2d022fa330f9573f3",
        "ec29112dd5afa0611ce80d1b7f02629c",
    ),
    "fashion-mnist": _idx_source(
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "25c81989df183df01b3e8a0aad5dffbe",
        "bef4ecab320f06d8554ea6380940ec79",
        "bb300cfdad3c16e7a12a480ee83cd310",
    ),
    "cifar10": Source(
        "https://www.cs.toronto.edu/~kriz/",
        {"cifar-10-binary.tar.gz": "md5:c32a1d4ab5d03f1284b67883e8d87530"},
    ),
}
CLASSES = {
    "digits": list("0123456789"),
    "mnist": list("0123456789"),
    "fashion-mnist": [
        *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
        *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
    ],
    "cifar10": [
        *("airplane", "automobile", "bird", "cat", "deer"),
        *("dog", "frog", "horse", "ship", "truck"),
    ],
}
# The two sets' files have the same names, so only their contents tell them apart.
_FIRST_LABELS = {"mnist": [5, 0, 4, 1, 9, 2, 1, 3], "fashion-mnist": [9, 0, 0, 3, 0, 2, 7, 2]}


def known_name(name: str | os.PathLike[str]) -> str | None:
    """The key in `CLASSES` that `name` spells, as "CIFAR-10" spells "cifar10"."""
    keys = {_squeezed(key): key for key in CLASSES}
    return keys.get(_squeezed(name)) if isinstance(name, str) else None


def load_images(name: str, folder: str | os.PathLike[str] | None = None) -> ImageSet:
    """ "digits", "mnist", "fashion-mnist" or "cifar10", in the makers' order.

    scikit-learn bundles the digits, whose last 360 are the test set here. The others are read from
    `folder`, which may hold them unpacked, compressed or archived, or else are downloaded.

    Credits: Alpaydin and Kaynak, 1998; LeCun, Cortes and Burges, 1998; Xiao, Rasul and Vollgraf,
    2017; Krizhevsky, Nair and Hinton, 2009.
    """
    key = known_name(name)
    if key is None:
        raise ValueError(f"there is no data set {name!r}; use one of {', '.join(CLASSES)}")
    if key == "digits":
        if folder is not None:
            raise ValueError("the digits come with scikit-learn, and are not read from a folder")
        from sklearn.datasets import load_digits

        digits = load_digits()
        images, labels = np.rint(digits.images * 255 / 16).astype(np.uint8), digits.target
        return ImageSet(
            images[:-360], labels[:-360], images[-360:], labels[-360:], CLASSES[key], []
        )
    path = download(key, SOURCES[key]) if folder is None else Path(folder)
    with naming_the_file(path):
        # One folder may hold several of the sets, each under its name.
        own = next((x for x in path.glob("*") if known_name(x.name) == key), path)
        parts = _read_cifar(own) if key == "cifar10" else _read_idx(key, own)
        if parts[0].shape[1:] != parts[2].shape[1:]:
            raise ValueError("its images for training and testing differ in size")
        for images, labels in (parts[:2], parts[2:]):
            if labels.shape != images.shape[:1] or not np.isin(labels, range(10)).all():
                raise ValueError("its files do not hold one label from 0 to 9 for each image")
    images, labels, test_images, test_labels = parts
    return ImageSet(
        images, labels.astype(int), test_images, test_labels.astype(int), CLASSES[key], []
    )


def _squeezed(name: str) -> str:
    return re.sub("[-_ ]", "", name.lower())


def _read_idx(key: str, path: Path) -> list[Array]:
    parts = _decode(path, _IDX, lambda name, x: formats.decode_idx(x, 3 if "images" in name else 1))
    for other, first in _FIRST_LABELS.items():
        if other != key and parts[1][: len(first)].tolist() == first:
            raise ValueError(f"it holds {other}, not {key}")
    return parts


def _read_cifar(path: Path) -> list[Array]:
    images, labels = zip(*_decode(path, _BATCHES, formats.decode_cifar), strict=True)
    return [np.concatenate(images[:5]), np.concatenate(labels[:5]), images[5], labels[5]]


def _decode(path: Path, stems: list[str], decode: Callable[[str, bytes], Any]) -> list[Any]:
    """The files with these stems, from anywhere under `path` or else from an archive in it."""
    if not folders.is_folder_or_archive(path):
        raise ValueError("it is not a folder or an archive")
    places = [path]
    found: dict[str, tuple[str, bytes]] = {}
    while places and len(found) < len(stems):
        place = places.pop(0)
        for name, size, read in folders.files(place):
            stem = streams.plain_name(name).replace(".idx", "-idx")
            stem = stem.removesuffix(".bin").removesuffix(".mat")
            if stem in stems and stem not in found:
                check_bytes(size, _MOST_BYTES)
                found[stem] = name, read()
            elif place.is_dir() and re.search(
                "cifar-?10(?!0)|mnist", PurePosixPath(name.lower()).name
            ):
                places += [place / name] * folders.is_folder_or_archive(place / name)
    if missing := [stem for stem in stems if stem not in found]:
        raise ValueError(f"it has no {abridge(missing)}")

    def unpacked(stem: str) -> Any:
        name, content = found.pop(stem)
        try:
            return decode(streams.plain_name(name), streams.unpack(name, content, _MOST_BYTES))
        except Exception as error:  # Each library has exceptions of its own for a damaged file.
            raise ValueError(f"{name}: {error}") from error

    return for_each(unpacked, stems)
