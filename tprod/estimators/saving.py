"""The base of the estimators that can be saved."""

from sklearn.base import BaseEstimator

from tprod.io.models import Savable
from tprod.transforms.saving import describe, rebuild


class SavableEstimator(Savable, BaseEstimator):  # type: ignore[misc]
    """An estimator whose parameters may be transforms."""

    _conversions = describe, rebuild

    def _forget(self, name: str) -> None:
        """Become unfitted, so that a fit that fails does not leave half of a model."""
        if hasattr(self, name):
            delattr(self, name)
