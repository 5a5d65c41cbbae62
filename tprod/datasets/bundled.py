"""Data that is installed with tprod's dependencies, and so needs no network."""

import numpy as np

from tprod.arrays import Array, as_array
from tprod.datasets.tables import FeatureTable


def indian_pines() -> Array:
    """The AVIRIS Indian Pines cube as tensorly ships it: 145 × 145 pixels × 200 bands, uint16.

    Baumgardner, Biehl and Landgrebe, Purdue University Research Repository, 2015,
    doi:10.4231/R7RX991C, under CC BY 3.0.
    """
    from tensorly.datasets import load_indian_pines

    return np.asarray(load_indian_pines().tensor, np.uint16)


def diabetes() -> FeatureTable:
    """Ten measurements of 442 patients, and how far their diabetes had gone a year later.

    scikit-learn bundles it. Credit: Efron, Hastie, Johnstone and Tibshirani, 2004.
    """
    from sklearn.datasets import load_diabetes

    X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    return FeatureTable(X, y.to_numpy(), X[[]], ["this is scikit-learn's diabetes data"])


def temple_photo() -> Array:
    """A colour photo (214, 320, 3) in bytes: scikit-learn's china.jpg, at half its size.

    Credit: danielbuechele on Flickr, under CC BY 2.0.
    """
    from PIL import Image
    from sklearn.datasets import load_sample_image

    return np.array(Image.fromarray(load_sample_image("china.jpg")).reduce(2))


def corrupt(image: Array, share: float, seed: int = 0) -> Array:
    """A copy of an image in bytes, with this share of its values drawn anew at random."""
    image, rng = as_array("image", image), np.random.default_rng(seed)
    noise = rng.integers(0, 256, image.shape, np.uint8)
    return np.where(rng.random(image.shape) < share, noise, image)
