"""Checking the samples that an estimator is given."""

import math
from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from tprod.arrays import Array, require_finite
from tprod.runtime.threads import for_each, split

_ENTRIES_FOR_A_DEVICE = 2**26


def as_samples(estimator: Any, X: Any, reset: bool) -> Array:
    """X as (samples, height, *tubes), in its own dtype. With `reset`, its shape is remembered.

    Rows of a table are folded to the estimator's `image_shape`, or to the shape seen in `fit`.
    """
    if isinstance(X, list | tuple) and len(shapes := {np.shape(sample) for sample in X}) > 1:
        raise ValueError(f"X has samples of shapes {sorted(shapes)[:3]}; resize them to one size")
    shape = X.shape if hasattr(X, "shape") else np.asarray(X).shape
    if len(shape) > 2:
        # scikit-learn counts the second axis as the features, so it is shown a table of pixels.
        X = np.asarray(X)
        _check_sample_shape(estimator, shape[1:], reset)
        X = X.reshape(len(X), math.prod(shape[1:]))
    elif (
        not reset
        and shape == estimator.sample_shape_
        and shape[1:] != (estimator.n_features_in_,)
        and len(shape) == 2
    ):
        raise ValueError(f"X has the shape of one sample, {shape}; pass [X] or X[None]")
    X = validate_data(estimator, X, reset=reset, ensure_all_finite=False)
    if reset:
        estimator._is_table = len(shape) == 2
        estimator.sample_shape_ = tuple(estimator.image_shape or shape[1:])
        if math.prod(estimator.sample_shape_) != X.shape[1]:
            raise ValueError(
                f"image_shape is {estimator.image_shape}, but X has {X.shape[1]} features"
            )
    X = X.reshape(len(X), *estimator.sample_shape_)
    if X.dtype.kind == "f" and (
        X.size < 2**20 or not all(for_each(lambda part: np.isfinite(X[part]).all(), chunks_of(X)))
    ):
        require_finite("X", X)
    return X


def chunks_of(X: Array, device: str = "cpu") -> list[slice]:
    """Samples are worked on a few at a time, in cache, whatever their number."""
    if device != "cpu":
        return split(len(X), _ENTRIES_FOR_A_DEVICE // X[0].size)
    return split(len(X), min(max(16, 2**20 // X[0].size), 4096), 2 if X.size > 2**16 else 1)


def _check_sample_shape(estimator: Any, found: tuple[int, ...], reset: bool) -> None:
    expected = estimator.image_shape if reset else estimator.sample_shape_
    if expected is not None and tuple(found) != tuple(expected):
        raise ValueError(
            f"X has samples of shape {tuple(found)}, but {tuple(expected)} is expected"
        )
