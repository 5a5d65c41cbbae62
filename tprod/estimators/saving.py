"""Saving fitted estimators."""

import os
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from tprod.io import models
from tprod.transforms.saving import describe, rebuild


class SavableEstimator(BaseEstimator):  # type: ignore[misc]
    """An estimator that is its parameters and the attributes that `_saved` names."""

    _saved: ClassVar[tuple[str, ...]]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to a versioned, checksummed file that holds no code."""
        check_is_fitted(self)
        models.save_state(path, type(self).__name__, self._state(), describe)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a model that `save` wrote."""
        with models.loading_state(path, cls.__name__, rebuild) as state:
            return cls._from_state(state)

    def _forget(self, name: str) -> None:
        """Become unfitted, so that a fit that fails does not leave half of a model."""
        if hasattr(self, name):
            delattr(self, name)

    def _state(self) -> dict[str, Any]:
        parameters = self.get_params(deep=False)
        parameters.pop("device")  # A file must open on a machine without it.
        if isinstance(parameters["random_state"], np.random.RandomState | np.random.Generator):
            parameters["random_state"] = None  # It has done its work, and is not a value.
        state = {"parameters": parameters, **{name: getattr(self, name) for name in self._saved}}
        if hasattr(self, "feature_names_in_"):
            state["feature_names"] = self.feature_names_in_.tolist()
        return state

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        model = cls(**state["parameters"])
        for name in cls._saved:
            setattr(model, name, state[name])
        if "feature_names" in state:
            model.feature_names_in_ = np.array(state["feature_names"], object)
        return model
