"""The baseline of the VNN paper: a model on the leading principal components."""

import copy
from typing import Any, Self

import numpy as np
import scipy.linalg
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.utils.validation import check_is_fitted, validate_data

from tprod.arrays import Array
from tprod.estimators.samples import as_targets, unmasked
from tprod.estimators.saving import SavableEstimator
from tprod.estimators.vnn.covariances import standardization
from tprod.io.models import Shaped, require_like

_TRIED = (1, 2, 3, 5, 8, 12, 19, 30, 49)
# All that these learn is their weights. scikit-learn can store any other only as a pickle.
_SAVABLE_HEADS = {head.__name__: head for head in (LinearRegression, Ridge, LogisticRegression)}


class PCAModel(SavableEstimator):
    """`head`, by default least squares, on the scores of standardised features.

    Cross-validation picks the number of components, up to `most`. `save` takes the heads
    `LinearRegression`, `Ridge` and `LogisticRegression`.
    """

    _saved = ("n_features_in_", "mean_", "scale_", "axes_")
    n_features_in_: int

    def __init__(self, head: Any = None, most: int = 19) -> None:
        self.head = head
        self.most = most

    def fit(self, X: Any, y: Any) -> Self:
        X, y = self._checked(X, reset=True), as_targets(y)
        head = LinearRegression() if self.head is None else self.head
        self.mean_, self.scale_ = standardization(X)
        axes = self._axes(X, self.most)
        scores = (X - self.mean_) / self.scale_ @ axes
        count = min(5, np.unique(y, return_counts=True)[1].max() if is_classifier(head) else len(y))
        dealer = StratifiedKFold if is_classifier(head) else KFold
        folds = list(dealer(count, shuffle=True, random_state=0).split(X, y))

        def error(k: int) -> float:
            fitted = (
                (clone(head).fit(scores[a, :k], y[a]).predict(scores[b, :k]), y[b])
                for a, b in folds
            )
            return sum((p != t if is_classifier(head) else np.abs(p - t)).sum() for p, t in fitted)

        self.axes_ = axes[:, : min((k for k in _TRIED if k <= axes.shape[1]), key=error)]
        self.head_ = clone(head).fit(scores[:, : self.axes_.shape[1]], y)
        return self

    def transform(self, X: Any) -> Array:
        return (self._checked(X) - self.mean_) / self.scale_ @ self.axes_

    def predict(self, X: Any) -> Array:
        scores = self.transform(X)
        return self.head_.predict(scores)

    def score(self, X: Any, y: Any) -> float:
        """That of the head: R², or a classifier's accuracy."""
        return float(self.head_.score(self.transform(X), as_targets(y)))

    def transfer(self, X: Any) -> Self:
        """The same head on the components of X's covariance, with their signs matched."""
        other, axes = copy.copy(self), self._axes(self._checked(X), self.axes_.shape[1])
        axes = np.pad(axes, ((0, 0), (0, self.axes_.shape[1] - axes.shape[1])))
        other.axes_ = axes * np.where((axes * self.axes_).sum(axis=0) < 0, -1, 1)
        return other

    def _checked(self, X: Any, reset: bool = False) -> Array:
        if not reset:
            check_is_fitted(self)
        return validate_data(self, unmasked("X", X), reset=reset, dtype=np.float64)

    def _axes(self, X: Array, count: int) -> Array:
        Z = (X - X.mean(axis=0)) / self.scale_
        samples, features = Z.shape
        if samples < features:
            return np.linalg.svd(Z, full_matrices=False).Vh[:count].T
        wanted = max(0, features - count), features - 1
        return scipy.linalg.eigh(Z.T @ Z, subset_by_index=wanted)[1][:, ::-1]

    def _state(self) -> dict[str, Any]:
        state, head = super()._state(), self.head_
        state["parameters"]["head"] = None if self.head is None else _settings_of(self.head)
        classes = head.classes_.tolist() if is_classifier(head) else None
        return state | {
            "head_": _settings_of(head),
            "weights": (head.coef_, np.asarray(head.intercept_, float), classes),
        }

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        model = super()._from_state(state)
        model.head = None if model.head is None else _head_from(*model.head)
        head = model.head_ = _head_from(*state["head_"])
        head.coef_, head.intercept_, classes = state["weights"]
        outputs: tuple[int, ...] = ()
        if is_classifier(head):
            head.classes_, outputs = np.array(classes), (1 if len(classes) == 2 else len(classes),)
        head.n_features_in_ = model.axes_.shape[1]
        expected = Shaped((*outputs, head.n_features_in_)), Shaped(outputs)
        require_like("weights", (head.coef_, head.intercept_), expected)
        return model

    def _check_loaded(self) -> None:
        each = Shaped((self.n_features_in_,))
        self._require(mean_=each, scale_=each, axes_=Shaped((*each.shape, "components")))


def _settings_of(head: Any) -> tuple[str, dict[str, Any]]:
    if type(head) not in _SAVABLE_HEADS.values():
        raise ValueError(
            f"a {type(head).__name__} cannot be saved without code; "
            f"use one of {', '.join(_SAVABLE_HEADS)} as the head"
        )
    usual = type(head)().get_params()  # Names and defaults change with scikit-learn's releases.
    return type(head).__name__, {k: x for k, x in head.get_params().items() if x != usual[k]}


def _head_from(name: str, settings: dict[str, Any]) -> Any:
    return _SAVABLE_HEADS[name](**settings)
