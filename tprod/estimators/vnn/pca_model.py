"""The baseline of the VNN paper: a model on the leading principal components."""

import copy
from typing import Any, Self

import numpy as np
import scipy.linalg
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, StratifiedKFold

from tprod.arrays import Array
from tprod.estimators.samples import as_table, as_targets
from tprod.estimators.vnn.covariances import standardization

_TRIED = (1, 2, 3, 5, 8, 12, 19, 30, 49)


class PCAModel(BaseEstimator):  # type: ignore[misc]
    """`head`, by default least squares, on the scores of standardised features.

    Cross-validation picks the number of components, up to `most`.
    """

    def __init__(self, head: Any = None, most: int = 19) -> None:
        self.head = head
        self.most = most

    def fit(self, X: Any, y: Any) -> Self:
        X, y = as_table(X), as_targets(y)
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
        self.head_ = clone(head).fit(self.transform(X), y)
        return self

    def transform(self, X: Any) -> Array:
        return (as_table(X) - self.mean_) / self.scale_ @ self.axes_

    def predict(self, X: Any) -> Array:
        return self.head_.predict(self.transform(X))

    def score(self, X: Any, y: Any) -> float:
        """That of the head: R², or a classifier's accuracy."""
        return float(self.head_.score(self.transform(X), as_targets(y)))

    def transfer(self, X: Any) -> Self:
        """The same head on the components of X's covariance, with their signs matched."""
        other, axes = copy.copy(self), self._axes(as_table(X), self.axes_.shape[1])
        axes = np.pad(axes, ((0, 0), (0, self.axes_.shape[1] - axes.shape[1])))
        other.axes_ = axes * np.where((axes * self.axes_).sum(axis=0) < 0, -1, 1)
        return other

    def _axes(self, X: Array, count: int) -> Array:
        Z = (X - X.mean(axis=0)) / self.scale_
        samples, features = Z.shape
        if samples < features:
            return np.linalg.svd(Z, full_matrices=False).Vh[:count].T
        wanted = max(0, features - count), features - 1
        return scipy.linalg.eigh(Z.T @ Z, subset_by_index=wanted)[1][:, ::-1]
