"""Measuring a face recogniser beside its baselines."""

import statistics
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from tprod.arrays import Array, require_count
from tprod.arrays.progress import Progress
from tprod.arrays.splits import stratified_order
from tprod.estimators.faces.recogniser import TensorFaces
from tprod.estimators.samples import as_targets, unmasked

# Eigenfaces have one coefficient a component where the tensor method has a tube, so they also get
# ten times the components.
_MORE_EIGENFACES = 10


class Comparison(NamedTuple):
    accuracies: dict[str, list[float]]
    """Of each method, in each trial."""
    illuminations: list[str | None]
    """What each trial chose from its training images."""


def usual_train_count(people: Any) -> int:
    """How many images of each person to train on: half of the median person's, and at most 15."""
    counts = np.unique_counts(as_targets(people)).counts
    return min(15, (statistics.median_low(counts.tolist()) + 1) // 2)


def split_per_person(people: Any, train: int, seed: Any = 0) -> tuple[Array, Array]:
    """Indices of `train` random images of each person, and of the rest.

    Someone with no more than that is only trained on.
    """
    people, train = as_targets(people), require_count("train", train)
    grouped, _, place = stratified_order(people, seed)
    if place.max() < train:
        raise ValueError(
            f"train is {train}, but nobody has more than {place.max() + 1} images to test on"
        )
    return np.sort(grouped[place < train]), np.sort(grouped[place >= train])


def compare_with_eigenfaces(
    model: TensorFaces,
    images: Array,
    people: Any,
    train: int | None = None,
    trials: int = 5,
    seed: int = 0,
    progress: Progress | None = None,
) -> Comparison:
    """Test accuracies over random splits. Eigenfaces get the preprocessing that `model` chose.

    Args:
        model: The settings to try. It is left as it is.
        images: (samples, height, width[, channel]).
        people: Who is in each.
        train: The training images of each person, by default `usual_train_count`.
        trials: The number of splits.
        seed: Of the splits.
        progress: Gets the number of trials done, and their total.

    Returns:
        Each method's accuracy in each trial, and the illumination that each trial chose.
    """
    images = np.asarray(unmasked("images", images))
    train = usual_train_count(people) if train is None else train
    people, comparison = as_targets(people), Comparison({}, [])
    for trial in range(require_count("trials", trials)):
        if progress is not None:
            progress(trial, trials)
        known, unseen = split_per_person(people, train, [seed, trial])
        fitted = clone(model).fit(images[known], people[known])
        scores = {"tensor faces": fitted.score(images[unseen], people[unseen])}

        table = fitted.preprocess(images).reshape(len(images), -1)
        for count in (model.n_components, _MORE_EIGENFACES * model.n_components):
            count = min(count, len(known), table.shape[1])
            matrix_model = TensorFaces(count, illumination=None).fit(table[known], people[known])
            scores[f"eigenfaces, {count} components"] = matrix_model.score(
                table[unseen], people[unseen]
            )
        commonest = np.unique_counts(people[unseen]).counts.max()
        scores["always the commonest person"] = commonest / len(unseen)
        for name, score in scores.items():
            comparison.accuracies.setdefault(name, []).append(float(score))
        comparison.illuminations.append(fitted.illumination_)
    return comparison
