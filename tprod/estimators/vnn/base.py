"""What the VNN regressor and classifier share. torch is imported only when one is used."""

import copy
import itertools
from collections.abc import Sequence
from typing import Any, ClassVar, Literal, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

from tprod.arrays import Array, to_numpy
from tprod.arrays.devices import torch_device
from tprod.arrays.progress import Progress
from tprod.estimators.samples import unmasked
from tprod.estimators.saving import SavableEstimator
from tprod.estimators.vnn import covariances
from tprod.io.models import Shaped
from tprod.runtime.threads import split

_ENTRIES_AT_ONCE, _CACHED_ENTRIES = 2**22, 2**19


class BaseVNN(SavableEstimator):
    _saved: ClassVar[tuple[str, ...]] = (
        *("n_features_in_", "mean_", "scale_", "covariance_", "readout_", "taps_"),
        *("coef_", "intercept_", "output_scale_", "weights_", "best_epoch_", "missing_codes_"),
        "as_is_",
    )
    n_features_in_: int

    def __init__(
        self,
        widths: Sequence[int] | None = None,
        taps: int = 3,
        *,
        readout: Literal["nodes", "mean"] = "nodes",
        covariance: covariances.Form = "auto",
        n_members: int = 5,
        max_epochs: int = 60,
        learning_rate: float = 0.02,
        batch_size: int = 40,
        random_state: Any = 0,
        device: str = "cpu",
    ) -> None:
        self.widths = widths
        self.taps = taps
        self.readout = readout
        self.covariance = covariance
        self.n_members = n_members
        self.max_epochs = max_epochs
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.random_state = random_state
        self.device = device

    def _start(self, Z: Array, y: Array) -> tuple[Array, Array]:
        """Set the linear part. Gives the network's targets, and what is added to its outputs."""
        raise NotImplementedError

    def _losses(self, outputs: Any, targets: Any) -> Any:
        """Each member's mean loss, from outputs (members, samples, outputs)."""
        raise NotImplementedError

    def _checked(self, X: Any, y: Any, is_numeric: bool) -> tuple[Array, Array]:
        """The samples and targets of a new fit, which leaves nothing of an earlier one."""
        self._forget("weights_")
        covariances.require_same_features(self.covariance, X)
        X, y = unmasked("X", X), unmasked("y", y)
        return validate_data(
            self, X, y, dtype=np.float64, y_numeric=is_numeric, ensure_min_samples=2
        )

    def _fit(self, X: Array, y: Array, progress: Progress | None) -> Self:
        from tprod.estimators.vnn.training import train_ensemble  # It imports torch.

        if self.readout not in ("nodes", "mean"):
            raise ValueError(f"readout is {self.readout!r}; use 'nodes' or 'mean'")
        self.mean_, self.scale_ = covariances.standardization(X)
        Z = (X - self.mean_) / self.scale_
        self.covariance_ = covariances.estimate(Z, self.covariance)
        self.readout_, self.taps_ = self.readout, self.taps
        self.coef_: Array = None
        self.intercept_: Array
        self.output_scale_ = 1.0
        self.missing_codes_: list[float] = []
        """What `tprod vnn` read as no value, so that it reads new rows alike."""
        self.as_is_: list[str] = []
        """The columns in which it took every number for a value."""
        trained = train_ensemble(self, Z, *self._start(Z, y), progress)
        self.output_scale_ *= trained.damping
        self.best_epoch_, self.weights_ = trained.best_epoch, trained.weights
        return self

    def _build(self, widths: Sequence[int], members: int, outputs: int, generator: Any) -> Any:
        from tprod import nn

        covariance = covariances.operator_of(self.covariance_)
        return nn.VNN(
            covariance,
            widths,
            self.taps_,
            outputs,
            self.readout_,
            members=members,
            generator=generator,
        )

    def network(self) -> Any:
        """The fitted ensemble as a `tprod.nn.VNN` in double precision, on standardised features."""
        check_is_fitted(self)
        device = torch_device(self.device)  # Without torch, this says what to install.
        import torch

        weights = {name: torch.tensor(x, dtype=torch.float64) for name, x in self.weights_.items()}
        widths = [weights[f"layers.{i}.bias"].shape[1] for i in range(self._depth)]
        members, outputs = weights["weight"].shape[:2]
        network = self._build(widths, members, outputs, torch.Generator()).double()
        network.load_state_dict(weights, strict=False)
        return network.requires_grad_(False).to(device)

    def _state(self) -> dict[str, Any]:
        state = super()._state()
        if covariances.is_given(self.covariance):  # `covariance_` is the same but for its scaling.
            state["parameters"]["covariance"] = None
        return state

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        model = super()._from_state({"as_is_": [], **state})  # Version 0.3.0 had none.
        if model.covariance is None:
            model.covariance = covariances.matrix_of(model.covariance_)
        return model

    def _check_loaded(self) -> None:
        nodes, outputs = self.n_features_in_, self._output_count
        has_nodes = self.readout_ == "nodes"
        self._require(n_features_in_=int, taps_=int, readout_={"nodes", "mean"}, weights_=dict)
        widths: list[int | str] = [1, *(f"width {i}" for i in range(max(1, self._depth)))]
        weights = {
            "weight": Shaped(("members", outputs, widths[-1], nodes if has_nodes else 1)),
            "bias": Shaped(("members", 1, outputs)),
        }
        for i, (before, after) in enumerate(itertools.pairwise(widths)):
            weights[f"layers.{i}.weight"] = Shaped(("members", after, self.taps_, before))
            weights[f"layers.{i}.bias"] = Shaped(("members", after))
        self._require(
            mean_=Shaped((nodes,)),
            scale_=Shaped((nodes,)),
            coef_=Shaped((outputs, nodes)) if has_nodes else None,
            intercept_=Shaped((outputs,)),
            output_scale_=float,
            weights_=weights,
            best_epoch_=int,
            missing_codes_=[int | float] * len(self.missing_codes_),
            as_is_=[str] * len(self.as_is_),
        )
        covariances.check_loaded(self.covariance_, nodes)

    @property
    def _depth(self) -> int:
        """Each layer has a weight and a bias, and so has the readout."""
        return len(self.weights_) // 2 - 1

    @property
    def _output_count(self) -> int:
        return 1

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "weights_")

    def _standardized(self, X: Any) -> Array:
        check_is_fitted(self)
        X = validate_data(self, unmasked("X", X), reset=False, dtype=np.float64)
        return (X - self.mean_) / self.scale_

    def _through(self, Z: Array, method: Any) -> Array:
        """`method(network, batch)` in batches. It gives (members, samples, ...)."""
        network = self.network()
        import torch

        entries = _CACHED_ENTRIES if network.weight.is_cpu else _ENTRIES_AT_ONCE
        size = 16 + entries // (Z.shape[1] * network.weight[:, 0, :, 0].numel())
        batches = torch.tensor(Z, device=network.weight.device).split(size)
        return self.output_scale_ * to_numpy(
            torch.cat([method(network, x).mean(0) for x in batches])
        )

    def _linear(self, Z: Array) -> Array:
        return self.intercept_ + (0 if self.coef_ is None else Z @ self.coef_.T)

    def _outputs(self, X: Any) -> Array:
        Z = self._standardized(X)
        return self._linear(Z) + self._through(Z, lambda network, batch: network(batch))

    def sweep(self, X: Any, samples: Sequence[Any]) -> Array:
        """The outputs (sets, len(X), outputs) with C rebuilt from each of the sets of `samples`.

        They are predictions, or a classifier's logits. Dense covariances go through together.
        """
        Z = self._standardized(X)
        if "matrix" not in self.covariance_:
            return np.array([self.transfer(one, False)._outputs(X) for one in samples])
        found = []
        for part in split(len(samples), _ENTRIES_AT_ONCE // Z.shape[1] ** 2):
            subsets = map(self._standardized, samples[part])
            stack = np.array([covariances.estimate(x, "dense")["matrix"] for x in subsets])
            found.append(
                self._through(
                    Z, lambda network, batch, C=stack: network.sweep(batch, C).permute(1, 2, 0, 3)
                )
            )
        return self._linear(Z) + np.concatenate(found, axis=1).swapaxes(0, 1)

    def contributions(self, X: Any) -> Array:
        """Each feature's part (samples, features[, classes]) in each prediction, or in its logits.

        A sample's parts add up to its prediction less that of a sample at the mean. A part is what
        the readout takes from that feature's node, which C also feeds from related features.
        """
        Z = np.vstack([self._standardized(X), np.zeros(self.n_features_in_)])
        parts = self._through(Z, lambda network, batch: network.shares(batch))
        parts = (
            parts[:-1] - parts[-1] + (0 if self.coef_ is None else Z[:-1, :, None] * self.coef_.T)
        )
        return parts[..., 0] if parts.shape[2] == 1 else parts

    def importances(self, X: Any) -> Array:
        """The mean size of each feature's `contributions`, over about a thousand of the samples."""
        X = unmasked("X", X)
        sizes = np.abs(self.contributions(X[:: 1 + len(X) // 1000]))
        return sizes.reshape(*sizes.shape[:2], -1).mean(axis=(0, 2))

    def transfer(self, X: Any, rescale: bool | None = None) -> Self:
        """A copy of the fitted model on the covariance of X, with no retraining and no targets.

        X may have other features, and any number of them, if `readout` is "mean". They are then
        standardised by X's own statistics, which `rescale` can also ask for or forbid. Columns
        without names count as other features if there are more or fewer, or their scale differs.
        """
        check_is_fitted(self)
        names = list(getattr(self, "feature_names_in_", []))
        if names and set(names) == set(getattr(X, "columns", [])):
            X = X[names]
        other = copy.copy(self)
        values = validate_data(other, unmasked("X", X), dtype=np.float64, ensure_min_samples=2)
        others = list(getattr(other, "feature_names_in_", []))
        is_same = values.shape[1] == self.n_features_in_ and (
            names == others or not (names and others)
        )
        if not is_same and self.readout_ == "nodes":
            raise ValueError(
                f"readout 'nodes' has weights for the {self.n_features_in_} features that it was "
                f"fitted on, and X has {values.shape[1]} others; fit with readout='mean', which "
                "transfers to any"
            )
        if is_same and names:
            other.feature_names_in_ = self.feature_names_in_
        if rescale is None:
            rescale = not is_same or (not (names and others) and self._is_unlike(values))
        if rescale or values.shape[1] != len(self.mean_):
            other.mean_, other.scale_ = covariances.standardization(values)
        if covariances.is_given(self.covariance):
            other.covariance = "auto"
        other.covariance_ = covariances.estimate(
            (values - other.mean_) / other.scale_, other.covariance
        )
        return other

    def _is_unlike(self, X: Array) -> bool:
        """Whether most columns lie or spread so differently that they must be other features."""
        Z, doubt = (X - self.mean_) / self.scale_, 1 + 4 / len(X) ** 0.5
        spread = float(np.median(Z.std(axis=0)))
        is_shifted = np.median(np.abs(Z.mean(axis=0))) > doubt / 2
        return bool(is_shifted or (len(X) >= 10 and not 1 / doubt <= spread <= doubt))
