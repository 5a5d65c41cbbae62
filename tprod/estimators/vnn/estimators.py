"""Covariance neural networks as estimators."""

from typing import Any, ClassVar, Self

import numpy as np
import scipy.special
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets

from tprod.arrays import Array
from tprod.arrays.progress import Progress
from tprod.estimators.samples import ScoresKnownTargets
from tprod.estimators.vnn import linear
from tprod.estimators.vnn.base import BaseVNN
from tprod.io.models import Shaped


class VNNRegressor(ScoresKnownTargets, RegressorMixin, BaseVNN):  # type: ignore[misc]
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
            Or a symmetric matrix (features, features) of your own, dense or sparse, in any units:
            it is scaled to correlations, as the features are standardised.
        n_members: Each is validated on another fold of the samples, and keeps its best epoch.
        max_epochs: The number of passes over the samples.
        learning_rate: The highest of the schedule.
        batch_size: Raised to a hundredth of the samples where that is more.
        random_state: The seed of the first weights, the folds and the batches.
        device: Where to fit and predict, such as "cuda". Results and attributes are NumPy's.

    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(300, noise=0.5, random_state=0)
    >>> model = VNNRegressor().fit(X[:200], y[:200])
    >>> bool(model.score(X[200:], y[200:]) > 0.7), model.contributions(X[200:]).shape
    (True, (100, 10))

    Reference: Sihag, Mateos, McMillan and Ribeiro, "coVariance neural networks", 2022.
    """

    def fit(self, X: Any, y: Any, *, progress: Progress | None = None) -> Self:
        """Train on X (samples, features) and numbers y. `progress` gets the epochs done, of all."""
        X, y = self._checked(X, y, is_numeric=True)
        return self._fit(X, y.astype(np.float64), progress)

    def predict(self, X: Any) -> Array:
        """A number for each sample of X."""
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


class VNNClassifier(ScoresKnownTargets, ClassifierMixin, BaseVNN):  # type: ignore[misc]
    """The same for classes, with the arguments of `VNNRegressor`.

    The "nodes" readout starts from logistic regression.
    """

    _saved: ClassVar[tuple[str, ...]] = (*BaseVNN._saved, "_labels")

    def fit(self, X: Any, y: Any, *, progress: Progress | None = None) -> Self:
        """Train on X (samples, features) and labels y. `progress` gets the epochs done, of all."""
        X, y = self._checked(X, y, is_numeric=False)
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise ValueError("y has one class; a classifier needs at least two")
        self._labels = classes.tolist(), classes.dtype.str
        return self._fit(X, codes, progress)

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
        """The probabilities (samples, classes), in the order of `classes_`."""
        return scipy.special.softmax(linear.all_logits(self._outputs(X)), axis=1)

    def predict(self, X: Any) -> Array:
        """One of `classes_` for each sample of X."""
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
