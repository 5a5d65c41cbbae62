"""`NodeForecaster`."""

import dataclasses
from typing import Any, Self

import tprod.nn  # noqa: F401  (Without torch, it says what to install.)

# isort: split
import numpy as np
import pandas as pd
import scipy.sparse
import torch
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from tprod.arrays import Array, require_count, to_numpy
from tprod.arrays.devices import torch_device
from tprod.arrays.progress import Progress
from tprod.graphs.forecasting import samples
from tprod.graphs.forecasting.network import ForecastNetwork
from tprod.io.models import Shaped
from tprod.nn.training import saving
from tprod.nn.training.recipe import Recipe
from tprod.nn.training.trainer import History, tracking_gradients, train
from tprod.runtime.threads import split

_HELD_SHARE = 1 / 8
_STEPS, _ROWS_AT_ONCE = 1400, 2**15


class NodeForecaster(saving.Savable, BaseEstimator):  # type: ignore[misc]
    """Forecasts a series on each node of a fixed graph, from its own past and its neighbours'.

    A learned M turns each node's recent tube into faces, three graph filters with learned edge
    weights mix those among neighbours, and the result corrects a ridge forecast. NaN is a missing
    reading, which is bridged in the input and left out of the loss.

    Args:
        history: How many steps a forecast starts from.
        horizon: How many steps it reaches ahead.
        max_epochs: By default, enough for about 1,400 steps. The last eighth of the series is not
            trained on, and chooses the epoch to keep.
        learning_rate: The highest of AdamW's one cycle.
        batch_size: Samples in a step, each with all nodes.
        random_state: The seed of the first weights and of the order of samples.
        device: Where to train and predict.

    >>> series = np.random.default_rng(0).normal(size=(60, 4)).cumsum(axis=0)
    >>> model = NodeForecaster(history=5, horizon=2, max_epochs=1).fit(series, np.ones((4, 4)))
    >>> model.predict(series[None, -5:]).shape
    (1, 2, 4)
    """

    _saved = ("mean_", "spread_", "edges_", "strengths_", "own_past_", "weights_", "node_names_")

    def __init__(
        self,
        history: int = 12,
        horizon: int = 3,
        *,
        max_epochs: int | None = None,
        learning_rate: float = 6e-3,
        batch_size: int = 16,
        random_state: int = 0,
        device: str = "cpu",
    ) -> None:
        self.history, self.horizon, self.max_epochs = history, horizon, max_epochs
        self.learning_rate, self.batch_size = learning_rate, batch_size
        self.random_state, self.device = random_state, device

    @tracking_gradients()
    def fit(self, series: Any, adjacency: Any, *, progress: Progress | None = None) -> Self:
        """Learn from one stretch of evenly spaced readings.

        Args:
            series: (times, nodes), as an array or a DataFrame.
            adjacency: (nodes, nodes), dense or sparse, with larger weights for closer nodes. An
                edge counts in both directions. Two DataFrames are matched by their labels.
            progress: Gets the number of epochs done, and their total.

        Returns:
            The fitted model.
        """
        history, horizon = (require_count(x, getattr(self, x)) for x in ("history", "horizon"))
        names = [*map(str, series.columns)] if isinstance(series, pd.DataFrame) else None
        values = samples.as_series("series", series)
        least = history + 2 * horizon + 1
        if values.ndim != 2 or len(values) < least or not values.shape[1]:
            raise ValueError(
                f"series has shape {values.shape}; give (times, nodes), with at least {least} times"
            )
        self.edges_, self.strengths_ = _edges(adjacency, values.shape[1], names)
        end = len(values) - max(horizon, int(_HELD_SHARE * len(values)))
        if end < history + horizon or np.isnan(values[:end]).all():
            raise ValueError("series has too few readings before its last eighth; give more")
        self.mean_, self.spread_ = samples.standardisation(values[:end])
        standard = (values - self.mean_) / self.spread_
        self.own_past_ = samples.ridge(standard[:end], history, horizon, shared=True)[0]
        self.node_names_, network = names, self._network()
        known = samples.stretches(standard[:end], history + horizon)
        held = samples.stretches(values[end - history :], history + horizon)

        def loss(batch: Tensor) -> Tensor:
            own = known[batch.numpy()]
            forecast = network(self._as_tubes(samples.filled(own[:, :history], np.zeros(1))))
            truth = self._as_tubes(own[:, history:])
            misses = torch.where(truth.isnan(), 0, forecast - truth) * importance
            return torch.nn.functional.huber_loss(misses, torch.zeros_like(misses))

        def score() -> float:
            forecast = self._forecast(network, held[:, :history])
            return -samples.errors(forecast, held[:, history:])["RMSE"]

        # Errors count in the series' own unit, but no node so little that it is not learned.
        shares = (self.spread_ / np.median(self.spread_)).clip(0.3, 3)
        importance = self._as_tubes(shares[None, None])
        steps = len(known) / require_count("batch_size", self.batch_size)
        usual = int(np.clip(round(_STEPS / steps), 2, 40))
        recipe = Recipe(
            epochs=usual if self.max_epochs is None else self.max_epochs,
            batch_size=self.batch_size,
            learning_rate=self.learning_rate,
            weight_decay=0.05,
            seed=self.random_state,
        )
        every = [torch.arange(len(known))]
        self.history_ = train(network, loss, every, recipe, score, progress=progress)
        self.weights_ = {name: x.cpu() for name, x in network.state_dict().items()}
        return self

    @property
    def best_epoch_(self) -> int:
        """The epoch whose weights were kept."""
        return self.history_.best_epoch

    def predict(self, recent: Any) -> Array:
        """Forecast the steps that follow `recent`.

        Args:
            recent: (samples, history, nodes), or one (history, nodes).

        Returns:
            (samples, horizon, nodes), or one (horizon, nodes).
        """
        values, wanted = self._in_order("recent", recent), (len(self.own_past_), len(self.mean_))
        if values.ndim not in (2, 3) or values.shape[-2:] != wanted:
            raise ValueError(f"recent has shape {values.shape}; give {wanted}, or a batch of those")
        network = self._network()
        network.load_state_dict(self.weights_)
        forecast = self._forecast(network, values.reshape(-1, *wanted))
        return forecast if values.ndim == 3 else forecast[0]

    def score(self, series: Any) -> float:
        """Minus the RMSE of the forecasts from every step of `series`, so that higher is better.

        Args:
            series: (times, nodes), of which the first `history` steps are only started from.
        """
        values = self._in_order("series", series)
        history, horizon = self.own_past_.shape
        if values.ndim != 2 or len(values) < history + horizon:
            raise ValueError(
                f"series has shape {values.shape}; give at least {history + horizon} times of nodes"
            )
        both = samples.stretches(values, history + horizon)
        return -samples.errors(self.predict(both[:, :history]), both[:, history:])["RMSE"]

    def _in_order(self, name: str, series: Any) -> Array:
        check_is_fitted(self)
        if isinstance(series, pd.DataFrame) and self.node_names_ is not None:
            series = _by_names(name, series, self.node_names_)
        return samples.as_series(name, series)

    def _network(self) -> ForecastNetwork:
        strengths, own_past = (torch.tensor(x).float() for x in (self.strengths_, self.own_past_))
        edges, seed = torch.tensor(self.edges_), require_count("random_state", self.random_state, 0)
        network = ForecastNetwork(len(self.mean_), edges, strengths, own_past, seed)
        return network.to(torch_device(self.device))

    def _as_tubes(self, values: Array) -> Tensor:
        return torch.tensor(values.swapaxes(1, 2), dtype=torch.float32, device=self.device)

    @torch.no_grad()
    def _forecast(self, network: ForecastNetwork, recent: Array) -> Array:
        forecast = np.empty((len(recent), self.own_past_.shape[1], len(self.mean_)))
        for part in split(len(recent), max(1, _ROWS_AT_ONCE // len(self.mean_))):
            standard = (samples.filled(recent[part], self.mean_) - self.mean_) / self.spread_
            forecast[part] = to_numpy(network(self._as_tubes(standard))).swapaxes(1, 2)
        return forecast * self.spread_ + self.mean_

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"history": dataclasses.asdict(self.history_)}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        model = super()._from_state(state)
        model.history_ = History.from_saved(state["history"])
        return model

    def _check_loaded(self) -> None:
        self._require(mean_=Shaped(("nodes",)), spread_=Shaped(("nodes",)))
        nodes = len(self.mean_)
        self._require(
            edges_=Shaped((2, "edges"), "i", below=nodes),
            strengths_=Shaped(("edges",)),
            own_past_=Shaped(("history", "horizon")),
            node_names_=None if self.node_names_ is None else [str] * nodes,
        )
        saving.load_weights(self._network(), self.weights_)


def _by_names(name: str, frame: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    frame = frame.rename(columns=str)
    if [*frame.columns] == names:
        return frame
    if missing := [one for one in names if one not in frame.columns]:
        raise ValueError(f"{name} has no column for {len(missing)} nodes, such as {missing[0]!r}")
    return frame[names]


def _edges(adjacency: Any, nodes: int, names: list[str] | None) -> tuple[Array, Array]:
    """The ends and the weights of A + Aᵀ, without its diagonal."""
    if isinstance(adjacency, pd.DataFrame):
        if names is not None and [*adjacency.columns] != [*range(nodes)]:
            if isinstance(adjacency.index, pd.RangeIndex) and len(adjacency) == adjacency.shape[1]:
                adjacency = adjacency.set_axis(adjacency.columns)
            adjacency = _by_names("adjacency", _by_names("adjacency", adjacency, names).T, names).T
        adjacency = adjacency.to_numpy(float)
    if not scipy.sparse.issparse(adjacency):
        adjacency = samples.as_series("adjacency", adjacency)
    if adjacency.shape != (nodes, nodes):
        raise ValueError(f"adjacency has shape {adjacency.shape}, and series has {nodes} nodes")
    matrix = scipy.sparse.csr_array(adjacency, dtype=float)
    if not (np.isfinite(matrix.data) & (matrix.data >= 0)).all():
        raise ValueError(
            "adjacency has a negative or missing weight; give 0 where there is no edge"
        )
    both = (matrix + matrix.T).tocoo()
    strengths = both.data / both.data.max(initial=0)
    is_kept = (both.row != both.col) & (strengths > 1e-12)
    return np.stack([both.row, both.col]).astype(np.int64)[:, is_kept], strengths[is_kept]
