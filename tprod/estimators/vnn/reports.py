"""A VNN beside its baselines: accuracy, stability and transfer."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn import metrics
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression, RidgeClassifierCV, RidgeCV
from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tprod.arrays import Array, require_count
from tprod.arrays.progress import Progress
from tprod.estimators.samples import as_table, as_targets, unmasked
from tprod.estimators.vnn.covariances import is_given, require_same_features
from tprod.estimators.vnn.linear import PENALTIES
from tprod.estimators.vnn.pca_model import PCAModel

Scores = dict[str, float]

FEWEST_SAMPLES = 10


class Stability(NamedTuple):
    sizes: list[int]
    """How many of the training samples C was rebuilt from."""
    changes: dict[str, list[float]]
    """By model: the root mean square change of the held-out predictions, or of logits."""


def compare_with_baselines(
    model: Any,
    X: Any,
    y: Any,
    folds: int = 5,
    seed: int = 0,
    progress: Progress | None = None,
    groups: Any = None,
) -> dict[str, Scores]:
    """Each method's scores over all held-out predictions of a shuffled cross-validation.

    Samples with the same entry in `groups`, such as a subject's visits, stay in one fold.
    """
    require_same_features(model.covariance, X)
    X, y = as_table(X), as_targets(y)
    has_classes = is_classifier(model)
    ridge = (RidgeClassifierCV if has_classes else RidgeCV)(PENALTIES)
    methods = {
        "VNN": model,
        "VNN with C = I": clone(model).set_params(covariance="identity"),
        "ridge": make_pipeline(StandardScaler(), ridge),
        "PCA": _pca_beside(model),
        "constant": DummyClassifier() if has_classes else DummyRegressor(),
    }
    predicted = {name: np.empty(len(y), y.dtype if has_classes else float) for name in methods}
    for number, (kept, held) in enumerate(_folds(model, y, folds, seed, groups)):
        if progress is not None:
            progress(number, folds)
        for name, method in methods.items():
            predicted[name][held] = _fitted(method, X[kept], y[kept]).predict(X[held])
    return {name: _scores(model, y, values) for name, values in predicted.items()}


def stability_report(
    model: Any,
    X: Any,
    y: Any,
    shares: Sequence[float] = (0.05, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9),
    draws: int = 5,
    seed: int = 0,
) -> Stability:
    """How far predictions move when the weights are frozen and C comes from fewer samples.

    The VNN and PCA are fitted on four fifths of the samples. C is then rebuilt from `draws` random
    subsets of each of these `shares` of them. A constant would not move at all, so read this
    beside the scores.
    """
    require_same_features(model.covariance, X)
    X, y, rng = as_table(X), as_targets(y), np.random.default_rng(seed)
    fewest = np.unique(y, return_counts=True)[1].min() if is_classifier(model) else 5
    kept, held = _folds(model, y, int(np.clip(fewest, 2, 5)), seed)[0]
    sizes = [max(2, round(share * len(kept))) for share in shares]
    subsets = [X[rng.choice(kept, size, replace=False)] for size in sizes for _ in range(draws)]
    vnn, pca = (_fitted(method, X[kept], y[kept]) for method in (model, _pca_beside(model)))
    respond = pca.head_.decision_function if is_classifier(model) else pca.head_.predict
    outputs = {
        "VNN": vnn.sweep(X[held], [X[kept], *subsets]),
        "PCA": np.array([respond(pca.transfer(x).transform(X[held])) for x in [X[kept], *subsets]]),
    }
    changes = {
        name: np.square(x[1:] - x[0]).reshape(len(sizes), -1).mean(1) ** 0.5
        for name, x in outputs.items()
    }
    return Stability(sizes, {name: x.tolist() for name, x in changes.items()})


def transfer_report(
    model: Any, sets: Mapping[str, tuple[Any, Any]], folds: int = 5, seed: int = 0
) -> dict[str, dict[str, Scores]]:
    """The scores of the mean readout, by the set (X, y) it is fitted on and then the one it meets.

    Samples are told apart by the index of a DataFrame, or else by position. One that is in several
    sets is in the same fold of each, so no model is scored on a sample that it was fitted on.
    """
    if is_given(model.covariance):
        raise ValueError("each set has its own covariance, so the model cannot be given a matrix")
    model = clone(model).set_params(readout="mean")
    data = {name: (as_table(X), as_targets(y)) for name, (X, y) in sets.items()}
    if is_classifier(model) and len({frozenset(y.tolist()) for _, y in data.values()}) > 1:
        raise ValueError("the sets have different classes; spell their targets alike")
    keys = {
        name: np.array(X.index if hasattr(X, "iloc") else range(len(X)), str)
        for name, (X, _) in sets.items()
    }
    every = np.unique(np.concatenate(list(keys.values())))
    folds = require_count("folds", folds, least=2)
    fold_of_key = np.random.default_rng(seed).permutation(len(every)) % folds
    parts = {}
    for name, own in keys.items():
        fold = fold_of_key[np.searchsorted(every, own)]
        if len(np.unique(fold)) < folds:
            raise ValueError(f"{name} has too few samples for {folds} folds")
        parts[name] = [(np.flatnonzero(fold != i), np.flatnonzero(fold == i)) for i in range(folds)]
    report: dict[str, dict[str, Scores]] = {}
    for source, (X, y) in data.items():
        fitted = [_fitted(model, X[kept], y[kept]) for kept, _ in parts[source]]
        for target, (X_other, y_other) in data.items():
            values = [
                one.transfer(X_other[kept], True).predict(X_other[held])
                for one, (kept, held) in zip(fitted, parts[target], strict=True)
            ]
            order = np.concatenate([held for _, held in parts[target]])
            report.setdefault(source, {})[target] = _scores(
                model, y_other[order], np.concatenate(values)
            )
    return report


def _pca_beside(model: Any) -> PCAModel:
    return PCAModel(LogisticRegression(max_iter=1000) if is_classifier(model) else None)


def _fitted(method: Any, X: Array, y: Array) -> Any:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        return clone(method).fit(X, y)


def _folds(
    model: Any, y: Array, count: int, seed: int, groups: Any = None
) -> list[tuple[Array, Array]]:
    if len(y) < max(FEWEST_SAMPLES, require_count("folds", count, least=2)):
        raise ValueError(f"there are {len(y)} samples; {max(FEWEST_SAMPLES, count)} are needed")
    groups = unmasked("groups", groups)
    if groups is not None and (subjects := len(np.unique(groups))) < count:
        raise ValueError(
            f"the rows are of {subjects} subjects, too few for {count} folds; "
            "give a lower --folds or folds="
        )
    if is_classifier(model):
        classes, sizes = np.unique(y, return_counts=True)
        if sizes.min() < count:
            raise ValueError(
                f"class {classes[sizes.argmin()].item()!r} has {sizes.min()} samples for "
                f"{count} folds; check its spelling, merge it with another, or use fewer folds"
            )
    kinds = (KFold, StratifiedKFold) if groups is None else (GroupKFold, StratifiedGroupKFold)
    dealer = kinds[is_classifier(model)](count, shuffle=True, random_state=seed)
    return list(dealer.split(y, y, groups))


def _scores(model: Any, y: Array, predicted: Array) -> Scores:
    if is_classifier(model):
        balanced = np.mean([np.mean(predicted[y == one] == one) for one in np.unique(y)])
        return {"accuracy": float(np.mean(predicted == y)), "balanced accuracy": float(balanced)}
    return {
        "MAE": metrics.mean_absolute_error(y, predicted),
        "RMSE": metrics.root_mean_squared_error(y, predicted),
        "R²": metrics.r2_score(y, predicted),
    }
