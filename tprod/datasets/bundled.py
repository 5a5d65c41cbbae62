"""Data that is installed with tprod's dependencies, and so needs no network."""

import numpy as np

from tprod.arrays import Array


def indian_pines() -> Array:
    """The AVIRIS Indian Pines cube as tensorly ships it: 145 × 145 pixels × 200 bands, uint16.

    Baumgardner, Biehl and Landgrebe, Purdue University Research Repository, 2015,
    doi:10.4231/R7RX991C, under CC BY 3.0.
    """
    from tensorly.datasets import load_indian_pines

    return np.asarray(load_indian_pines().tensor, np.uint16)
