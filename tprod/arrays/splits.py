"""Setting samples aside."""

from typing import Any

import numpy as np

from tprod.arrays.libraries import Array


def stratified_order(labels: Array, seed: Any) -> tuple[Array, Array, Array]:
    """The samples by label and otherwise shuffled, each label's count, and the places within it."""
    order = np.random.default_rng(seed).permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    _, starts, counts = np.unique(labels[order], return_index=True, return_counts=True)
    return order, counts, np.arange(len(labels)) - np.repeat(starts, counts)


def validation_split(labels: Array, share: float, seed: int = 0) -> tuple[Array, Array]:
    """Indices to train on and to validate on. Each label gives its share, and keeps a sample."""
    if not 0 <= share < 1:
        raise ValueError(f"the validation share is {share}; it must be at least 0 and below 1")
    order, counts, place = stratified_order(labels, seed)
    wanted = np.diff(np.round(np.cumsum(counts) * share), prepend=0)
    is_held = place < np.repeat(np.minimum(wanted, counts - 1), counts)
    return np.sort(order[~is_held]), np.sort(order[is_held])
