"""Measuring a face recogniser beside its baselines."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from tprod.arrays import Array, require_count
from tprod.arrays.progress import Progress
from tprod.arrays.splits import stratified_order
from tprod.estimators.faces.recogniser import TensorFaces

# Eigenfaces have one coefficient a component where the tensor method has a tube, so they also get
# ten times the components.
_MORE_EIGENFACES = 10


class Comparison(NamedTuple):
    accuracies: dict[str, list[float]]
    """Of each method, in each trial."""
    illuminations: list[str | None]
    """What each trial chose from its training images."""


def split_per_person(people: Any, train: int, seed: Any = 0) -> tuple[Array, Array]:
    """Indices of `train` random images of each person, and of the rest.

    Someone with no more than that is only trained on.
    """
    people, train = np.asarray(people), require_count("train", train)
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
    train: int,
    trials: int = 5,
    seed: int = 0,
    progress: Progress | None = None,
) -> Comparison:
    """Test accuracies over random splits. Eigenfaces get the preprocessing that `model` chose."""
    people, comparison = np.asarray(people), Comparison({}, [])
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
        scores["always the commonest person"] = np.unique_counts(people[unseen]).counts.max() / len(
            unseen
        )
        for name, score in scores.items():
            comparison.accuracies.setdefault(name, []).append(float(score))
        comparison.illuminations.append(fitted.illumination_)
    return comparison
