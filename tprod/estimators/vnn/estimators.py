"""Covariance neural networks as estimators."""

from typing import Any, ClassVar, Self

import numpy as np
import scipy.special
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from tprod.arrays import Array
from tprod.estimators.vnn import linear
from tprod.estimators.vnn.base import BaseVNN
from tprod.io.models import Shaped


class VNNRegressor(RegressorMixin, BaseVNN):  # type: ignore[misc]
    """Regression by an ensemble of covariance neural networks, on standardised features.

    Args:
        widths: The number of features after each layer. By default (16,), or (16, 16) for "mean".
        taps: The filters have the powers of C from 0 to taps − 1.
        readout: "nodes" weighs each feature's node. It starts from ridge regression, and the
            network learns what that leaves. "mean" sees only means over the nodes, so it can
            `transfer` to other features, but fits only targets that follow the shared variation.
        covariance: "dense"; "implicit", which goes through the data and never forms C; a number,
            for a sparse C of the correlations at least that large; or "identity", to see what C
            adds. "auto" is implicit where features outnumber samples twice, and otherwise dense.
        n_members: Each is validated on another fold of the samples, and keeps its best epoch.
        batch_size: Raised to a hundredth of the samples where that is more.

    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(300, noise=0.5, random_state=0)
    >>> model = VNNRegressor().fit(X[:200], y[:200])
    >>> bool(model.score(X[200:], y[200:]) > 0.7), model.contributions(X[200:]).shape
    (True, (100, 10))

    Reference: Sihag, Mateos, McMillan and Ribeiro, "coVariance neural networks", 2022.
    """

    def fit(self, X: Any, y: Any) -> Self:
        self._forget("weights_")
        X, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=2)
        return self._fit(X, y.astype(np.float64))

    def predict(self, X: Any) -> Array:
        return self._outputs(X)[:, 0]

    def _start(self, Z: Array, y: Array) -> tuple[Array, Array]:
        self.intercept_, left = np.array([y.mean()]), y - y.mean()
        if self.readout == "nodes":
            self.coef_, held_out = linear.ridge(Z, left)
            left = left - held_out
        self.output_scale_ = float(left.std())
        return (left / (self.output_scale_ or 1)).astype(np.float32), np.zeros((len(y), 1))

    def _losses(self, outputs: Any, targets: Any) -> Any:
        return (outputs.squeeze(2) - targets).square().mean(1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = self.readout == "mean"
        return tags


class VNNClassifier(ClassifierMixin, BaseVNN):  # type: ignore[misc]
    """The same for classes, with the arguments of `VNNRegressor`.

    The "nodes" readout starts from logistic regression.
    """

    _saved: ClassVar[tuple[str, ...]] = (*BaseVNN._saved, "_labels")

    def fit(self, X: Any, y: Any) -> Self:
        self._forget("weights_")
        X, y = validate_data(self, X, y, dtype=np.float64, ensure_min_samples=2)
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise ValueError("y has one class; a classifier needs at least two")
        self._labels = classes.tolist(), classes.dtype.str
        return self._fit(X, codes)

    @property
    def classes_(self) -> Array:
        return np.array(*self._labels)

    @property
    def _output_count(self) -> int:
        return 1 if len(self.classes_) == 2 else len(self.classes_)

    def _check_loaded(self) -> None:
        self._require(_labels=(list, str), classes_=Shaped(("classes",), "biufUSOMm"))
        super()._check_loaded()

    def decision_function(self, X: Any) -> Array:
        """Logits (samples, classes), or for two classes the second's log odds."""
        outputs = self._outputs(X)
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs

    def predict_proba(self, X: Any) -> Array:
        return scipy.special.softmax(linear.all_logits(self._outputs(X)), axis=1)

    def predict(self, X: Any) -> Array:
        best = linear.all_logits(self._outputs(X)).argmax(axis=1)
        return self.classes_[best]

    def _start(self, Z: Array, y: Array) -> tuple[Array, Array]:
        if self.readout == "nodes":
            self.coef_, self.intercept_, held_out = linear.logistic(Z, y)
            return y, held_out
        logs = np.log(np.bincount(y))
        self.intercept_ = np.diff(logs) if len(logs) == 2 else logs - logs.mean()
        return y, np.tile(self.intercept_, (len(y), 1))

    def _losses(self, outputs: Any, targets: Any) -> Any:
        from torch.nn import functional

        logits = functional.pad(outputs, (1, 0)) if outputs.shape[2] == 1 else outputs
        return functional.cross_entropy(logits.mT, targets, reduction="none").mean(1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = self.readout == "mean"
        return tags


def vnn_for(y: Array, task: str = "auto") -> tuple[VNNRegressor | VNNClassifier, Array]:
    """A model for a table's target, and that target. "auto" classifies text, or two values."""
    is_text = y.dtype.kind not in "iuf"
    if len(y) > 1 and (y == y[0]).all():
        raise ValueError(f"the target is {y.tolist()[0]!r} in every row; choose one that varies")
    if is_text and task == "regression":
        raise ValueError(f"the target has text such as {str(y[0])!r}, so it cannot be regressed")
    if task == "regression" or (task == "auto" and not is_text and len(np.unique(y)) != 2):
        return VNNRegressor(), y
    return VNNClassifier(), y if is_text else y.astype(str if (y % 1).any() else int)
