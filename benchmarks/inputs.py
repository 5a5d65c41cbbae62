"""The tensors that are timed. Real ones come from packages and from the folder TPROD_DATA."""

import functools
import io
import os
import re
import tarfile
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image

import tprod


def synthetic(*shape):
    """Singular values that fall as 1 / i over a noise floor, as those of measured data do."""
    rng, side = np.random.default_rng(0), min(shape[:2])
    left = rng.standard_normal((shape[0], side)) / np.arange(1, side + 1)
    signal = np.tensordot(left, rng.standard_normal((side, *shape[1:])), 1)
    return signal + 0.05 * rng.standard_normal(shape)


def data_folder():
    if "TPROD_DATA" not in os.environ:
        raise SystemExit("Set TPROD_DATA to the data folder, or choose other inputs.")
    return Path(os.environ["TPROD_DATA"])


def yale():
    """The first 30 images of each of the 38 people, as lateral slices."""
    people = {}
    with tarfile.open(data_folder() / "yaleb/CroppedYale.tar.xz") as archive:
        for member in archive:
            if re.search(r"E[+-]\d+\.pgm$", member.name):
                image = np.asarray(Image.open(io.BytesIO(archive.extractfile(member).read())))
                people.setdefault(Path(member.name).parent, {})[member.name] = image
    chosen = [images[n] for _, images in sorted(people.items()) for n in sorted(images)[:30]]
    return np.stack(chosen, axis=1)


def video():
    return np.moveaxis(np.load(data_folder() / "video/escalator.npz")["frames"], 0, 2)


INPUTS = {
    "photo": skimage.data.hubble_deep_field,
    "cube": tprod.datasets.indian_pines,
    "yale": yale,
    "video": video,
    "tall": functools.partial(synthetic, 5000, 60, 16),
    "wide": functools.partial(synthetic, 100, 2000, 31),
    "tiny": functools.partial(synthetic, 16, 12, 8),
    "long": functools.partial(synthetic, 30, 24, 4096),
}


PHOTOS = {
    name: getattr(skimage.data, name) for name in ("astronaut", "chelsea", "coffee", "rocket")
} | {"temple": tprod.datasets.temple_photo}
INPUTS |= PHOTOS


def drawn(seed, count=4):
    """Names of shapes drawn afresh: sides from 20 to 600, and one to three million entries."""
    rng = np.random.default_rng(seed)
    sides = np.exp(rng.uniform(np.log(20), np.log(600), (count, 2))).astype(int)
    return [f"{m}x{p}x{max(2, round(rng.uniform(1e6, 3e6) / (m * p)))}" for m, p in sides]


def load(name):
    """A named input, or a synthetic one for a shape such as 300x200x50."""
    return INPUTS[name]() if name in INPUTS else synthetic(*map(int, name.split("x")))
