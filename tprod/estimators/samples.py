"""Checking the samples and targets that an estimator is given."""

import math
import warnings
from typing import Any

import numpy as np
from sklearn.utils import (
    assert_all_finite,
    check_array,
    check_consistent_length,
    check_random_state,
    column_or_1d,
)
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from tprod.arrays import Array, is_torch, lazy, require_finite, to_numpy
from tprod.runtime.threads import for_each, split

_ENTRIES_FOR_A_DEVICE = 2**26


class ScoresKnownTargets:
    """Comes before scikit-learn's mixins, whose `score` would read through a mask."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of a classifier, or the R² of a regressor, on samples X with targets y."""
        y, weights = unmasked("y", y), unmasked("sample_weight", sample_weight)
        return float(super().score(X, y, weights))  # type: ignore[misc]


def unmasked(name: str, values: Any) -> Any:
    """`values` in memory, unless some are masked. scikit-learn would use what lies beneath."""
    if is_torch(values):
        return to_numpy(values)
    values = lazy.computed(values)
    if isinstance(values, list | tuple):
        for sample in values:
            if isinstance(sample, np.ma.MaskedArray) or lazy.is_dask(sample):
                unmasked(name, sample)
    if not isinstance(values, np.ma.MaskedArray):
        return values
    if np.ma.is_masked(values):
        raise ValueError(
            f"{name} has masked entries; leave out those samples, or give the entries values with "
            f"{name}.filled(...) or tprod.complete"
        )
    return values.data


def as_samples(estimator: Any, X: Any, reset: bool) -> Array:
    """X as (samples, height, *tubes), in its own dtype. With `reset`, its shape is remembered.

    Rows of a table are folded to the estimator's `image_shape`, or to the shape seen in `fit`.
    """
    X = unmasked("X", X)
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


def checked_blocks(X: Array) -> Array:
    """A Dask array whose blocks refuse masked entries and NaN as they are read."""

    def check(block: Array) -> Array:
        block = unmasked("X", block)
        require_finite("a block of X", block)
        return block

    return X.map_blocks(check, meta=np.empty((0,) * X.ndim, X.dtype))


def as_labels(estimator: Any, X: Array, y: Any) -> Array:
    """y as one class label for each sample of X."""
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None"
        )
    y = as_targets(y)
    check_consistent_length(X, y)
    with warnings.catch_warnings():
        # One or two images a person is usual, and no sign of a regression target.
        warnings.filterwarnings("ignore", "The number of unique classes")
        check_classification_targets(y)
    return y


def as_table(X: Any) -> Array:
    """X as finite numbers (samples, features), for code that keeps no names of features."""
    return check_array(unmasked("X", X), dtype=np.float64, input_name="X")


def as_targets(y: Any) -> Array:
    """y as a vector of numbers or labels, none of which is missing."""
    y = column_or_1d(unmasked("y", y), warn=True)
    assert_all_finite(y, input_name="y")
    return y


def draw_seed(random_state: Any) -> int:
    """A seed from a seed, a generator or None, and never from NumPy's global state."""
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31))
    return int(check_random_state(random_state).randint(2**31))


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
