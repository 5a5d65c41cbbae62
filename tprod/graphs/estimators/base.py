"""What the estimators on dynamic graphs share: their settings, their graph, and their files."""

import dataclasses
import math
import os
from collections.abc import Sequence
from typing import Any, ClassVar, Self, get_args

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from tprod.arrays import Array, require_count
from tprod.arrays.devices import torch_device
from tprod.graphs import node_features
from tprod.graphs.dynamic import DynamicGraph
from tprod.graphs.events import as_column
from tprod.graphs.pairwise.model import TRANSFORMS, PairwiseModel, Settings
from tprod.graphs.published.models import Design, Name, Task, WindowModel
from tprod.graphs.splits import Parts
from tprod.io.models import model_in, require_like
from tprod.nn.training import saving
from tprod.nn.training.trainer import History
from tprod.transforms import TransformLike

Model = PairwiseModel | WindowModel

_VERSION1_NAME = "GraphModel"


class GraphModel(saving.Savable, BaseEstimator):  # type: ignore[misc]
    """The base of `LinkPredictor`, `EdgeClassifier` and `NodeClassifier`.

    A model knows no node by name, so it works on later events and on other graphs. Its methods
    take a `graph`, which by default is `graph_`, the one that it was fitted on. A saved model
    holds none of that graph's ids or events.

    Args:
        model: "pairwise" is tprod's own. "tmgcn", "gcn", "evolvegcn" and "wdgcn" are those of the
            TM-GCN paper, trained as they are there.
        tube_transform: The M. For "pairwise" it is "learned", the default, or an ablation: "fixed",
            "harmonic" or "identity". For "tmgcn" it is "banded" (M1, the default),
            "banded-harmonic" (M2), or any other causal one.
        graph_filter: False leaves out the products with the adjacency tensor, as an ablation.
        alphas: The weights of the rare class that a published model tries on validation.
        max_epochs: By default, what suits the model and the number of examples.
        random_state: The seed of the first weights and of the negatives.
        device: Where the network runs.
    """

    _task: ClassVar[Task]
    _saved = ("reading_", "feature_coding_", "weights_", "member_", "facts_")

    def __init__(
        self,
        model: Name = "pairwise",
        *,
        tube_transform: TransformLike | None = None,
        graph_filter: bool = True,
        alphas: Sequence[float] | None = None,
        max_epochs: int | None = None,
        random_state: int = 0,
        device: str = "cpu",
    ) -> None:
        self.model, self.tube_transform, self.graph_filter = model, tube_transform, graph_filter
        self.alphas, self.max_epochs = alphas, max_epochs
        self.random_state, self.device = random_state, device

    @property
    def best_epoch_(self) -> int:
        """The epoch whose weights were kept."""
        return self.history_.best_epoch

    def add_events(self, sources: Any, targets: Any, times: Any, values: Any = None) -> Self:
        """Let the model see further events, without training it again.

        Args:
            sources, targets, times, values: As `DynamicGraph.from_events` takes them.

        Returns:
            The model, whose `graph_` now has these events too.
        """
        self.graph_: DynamicGraph | None = self._graph(None).with_events(
            sources, targets, times, values
        )
        return self

    def embed(
        self, nodes: Any = None, time: Any = None, *, graph: DynamicGraph | None = None
    ) -> Array:
        """The TM-GCN layer's output for nodes, from the events before some time.

        Args:
            nodes: Their ids. By default, all the graph's, in the order of its `ids`.
            time: One for all, or one for each. By default, just after the last event.
            graph: The events.

        Returns:
            An array (nodes, 48).
        """
        model = self._on(graph)
        if not isinstance(model, PairwiseModel):
            raise ValueError("only a default model of this release has embeddings; fit one")
        count = model.graph.nodes
        places = np.arange(count) if nodes is None else model.graph.positions(nodes)[0]
        places, times = broadcast(nodes=places, time=self._times(model, time))
        return model.embeddings(model.ahead([np.minimum(places, count)], times))

    def memory(self) -> dict[str, Array]:
        """The learned M's.

        Returns:
            `scales`, and `mixture` (M's, scales): Mₖ weighs an event at some lag by
            Σ mixture[k] · exp(−lag / scales). Scales are in seconds if times are dates, in windows
            if those are "distinct", and otherwise in the times' own unit.
        """
        check_is_fitted(self)
        if not isinstance(self.design_, Settings):
            raise ValueError("only a default model of this release learns its M's; fit one")
        bank = self._network().layer.bank
        return {"scales": np.array(bank.scales), "mixture": bank.mixture.detach().cpu().numpy()}

    @classmethod
    def load(  # type: ignore[override]
        cls, path: str | os.PathLike[str], graph: DynamicGraph | None = None, device: str = "cpu"
    ) -> Any:
        """Open a saved model, of this release or an earlier one.

        Args:
            path: Its file.
            graph: Becomes its `graph_`. Without one, each method must be given a graph.
            device: Where the network is to run.

        Returns:
            A `LinkPredictor`, an `EdgeClassifier` or a `NodeClassifier`.
        """
        kinds = {x._task: x for x in _descendants(GraphModel) if "_task" in vars(x)}
        name = model_in(path)
        with saving.loading(path, name) as state:
            if name == _VERSION1_NAME:
                own, state = kinds[state["design"]["task"]], _migrated(state)
            else:
                own = {x.__name__: x for x in _descendants(GraphModel)}.get(name, GraphModel)
            if own is GraphModel or not issubclass(own, cls):
                raise ValueError(f"its model is {name}, not {cls.__name__}")
            model = own._from_state(state)
        model.device, model.graph_ = device, graph
        if graph is not None:
            model._on(graph)
        return model

    def _begin(self, graph: DynamicGraph) -> np.random.Generator:
        """Check the settings, and note how `graph` was read."""
        if not isinstance(graph, DynamicGraph):
            raise ValueError(f"graph is a {type(graph).__name__}; give a DynamicGraph")
        if self.model not in get_args(Name):
            raise ValueError(f"model is {self.model!r}; use one of {', '.join(get_args(Name))}")
        transform, is_default = self.tube_transform, self.model == "pairwise"
        is_ablation = isinstance(transform, str) and transform in TRANSFORMS
        if transform is not None and self.model != "tmgcn" and not (is_default and is_ablation):
            choices = f"one of {', '.join(TRANSFORMS)}" if is_default else "none"
            raise ValueError(
                f"the model {self.model} takes {choices} as its transform; for the paper's M1 or "
                "M2, or an M of your own, use the model tmgcn"
            )
        if (self.alphas is not None) if is_default else not self.graph_filter:
            name = "alphas" if is_default else "graph_filter"
            raise ValueError(f"{name} has no effect on the model {self.model}; leave it out")
        if self.max_epochs is not None:
            require_count("max_epochs", self.max_epochs)
        table = graph.feature_table
        self.feature_coding_ = None if table is None else node_features.coding_of(table)
        self.reading_: dict[str, Any] = {"window": graph.window, "undirected": graph.is_undirected}
        self.facts_: dict[str, Any] = {"version1": False}
        return np.random.default_rng(require_count("random_state", self.random_state, least=0))

    def _new_pairwise(self, graph: DynamicGraph, parts: Parts, outputs: int) -> PairwiseModel:
        shape = 1 if self._task == "nodes" else 2, outputs
        transform = str(self.tube_transform or "learned")
        settings = Settings.choose(graph, parts.seen, shape, transform, self.graph_filter)
        network = settings.build(self.random_state).to(torch_device(self.device))
        return PairwiseModel(settings, network, graph)

    def _new_design(self, classes: Sequence[Any] = (0, 1)) -> Design:
        transform = "banded" if self.tube_transform is None else self.tube_transform
        return Design(self._task, self.model, transform, classes)

    def _keep(self, model: Model, history: History) -> Self:
        is_pairwise = isinstance(model, PairwiseModel)
        self.design_: Settings | Design = model.settings if is_pairwise else model.design  # type: ignore[union-attr]
        self.member_: int = getattr(model, "member", 0)
        self.weights_ = {name: x.cpu() for name, x in model.network.state_dict().items()}
        self.history_, self.graph_ = history, model.graph
        self._latest: tuple[DynamicGraph, str, Model] | None = model.graph, self.device, model
        return self

    def _graph(self, graph: DynamicGraph | None) -> DynamicGraph:
        check_is_fitted(self, "design_")
        graph = self.graph_ if graph is None else graph
        if not isinstance(graph, DynamicGraph):
            raise ValueError("a saved model holds no events; give it a DynamicGraph with graph=")
        return graph

    def _on(self, graph: DynamicGraph | None) -> Model:
        """The network on a graph. The last is kept, since indexing its events takes a while."""
        graph = self._graph(graph)
        if self._latest is None or self._latest[:2] != (graph, self.device):
            self._latest = None  # Two indexes at once would double the memory.
            self._latest = graph, self.device, self._put_on(self._as_trained(graph))
        return self._latest[2]

    def _put_on(self, graph: DynamicGraph) -> Model:
        if isinstance(self.design_, Settings):
            width = 0 if graph.given_features is None else graph.given_features.shape[1]
            if width == self.design_.scaling.shape[1]:
                return PairwiseModel(self.design_, self._network(), graph)
        else:
            model = WindowModel(self.design_, graph, device=self.device)
            shapes = {name: x.shape for name, x in model.network.state_dict().items()}
            if shapes == {name: x.shape for name, x in self.weights_.items()}:
                saving.load_weights(model.network, self.weights_)
                model.member = self.member_
                return model
        raise ValueError("the model was trained with other node features than this graph has")

    def _as_trained(self, graph: DynamicGraph) -> DynamicGraph:
        """The graph, read as the training graph was, or else refused."""
        window, axis = self.reading_["window"], graph.axis
        if not math.isclose(axis.length(window) or 0, axis.length(graph.window) or 0):
            if not axis.is_chosen:
                raise ValueError(
                    f"the model was trained on windows of {window}, and the graph has windows of "
                    f"{graph.window}; read it with the model's, or train another"
                )
            graph = graph.with_window(window)
        if graph.is_undirected != self.reading_["undirected"]:
            raise ValueError(
                f"read the graph with undirected={not graph.is_undirected}, as in training"
            )
        if self.feature_coding_ is not None:
            if graph.feature_table is None:
                raise ValueError(
                    "the model was trained with a table of node features; give one with --features "
                    "or with_features"
                )
            features = node_features.encode(self.feature_coding_, graph.feature_table)
            graph = dataclasses.replace(graph, given_features=features)
        return dataclasses.replace(graph, amounts=None) if self.facts_["version1"] else graph

    def _network(self) -> Any:
        network = self.design_.build(0)  # type: ignore[arg-type, call-arg]
        saving.load_weights(network, self.weights_)
        return network.to(torch_device(self.device))

    def _times(self, model: Model, time: Any) -> Array:
        """A user's times, or else the next time at which an event might come."""
        graph = model.graph
        if time is not None:
            return graph.axis.read(as_column("time", time))
        if isinstance(model, WindowModel) or model.settings.by_windows:
            return graph.axis.bounds[-1:]
        last = graph.events.time[-1:]
        return np.maximum(last + model.settings.gap, np.nextafter(last, np.inf))

    def _state(self) -> dict[str, Any]:
        key = "settings" if isinstance(self.design_, Settings) else "design"
        history = dataclasses.asdict(self.history_)
        return super()._state() | {key: vars(self.design_), "history": history}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        model = cls(**state["parameters"])
        for name in cls._saved:
            setattr(model, name, state[name])
        is_pairwise = "settings" in state
        model.design_ = Settings(**state["settings"]) if is_pairwise else Design(**state["design"])
        model.history_, model.graph_, model._latest = (
            History.from_saved(state["history"]),
            None,
            None,
        )
        model._check_loaded()
        return model

    def _check_loaded(self) -> None:
        self._require(reading_={"window": str, "undirected": bool}, weights_=dict, facts_=dict)
        require_like("facts_.version1", self.facts_["version1"], bool)
        if self.feature_coding_ is not None:
            node_features.check(self.feature_coding_)
        if isinstance(self.design_, Settings):
            self.design_.check()
            require_like("settings.ends", self.design_.ends, 1 if self._task == "nodes" else 2)
            self._network()
        else:  # Its weights' shapes depend on the graph, and are checked against that.
            require_like("design.task", self.design_.task, self._task)
            self._require(member_=range(self.design_.members))


def _descendants(kind: type[GraphModel]) -> list[type[GraphModel]]:
    import tprod.graphs.estimators.classifiers
    import tprod.graphs.estimators.links  # noqa: F401

    return [x for child in kind.__subclasses__() for x in (child, *_descendants(child))]


def _migrated(state: dict[str, Any]) -> dict[str, Any]:
    """A state of version 0.3.0 as one of today's."""
    design = state["design"]
    transform = design["transform"] if design["name"] == "tmgcn" else None
    return {
        "parameters": {"model": design["name"], "tube_transform": transform},
        "design": design,
        "history": state["history"],
        "reading_": state["reading"],
        "feature_coding_": None,
        "weights_": state["weights"],
        "member_": state["member"],
        "facts_": {"version1": True, "classes": list(design["classes"]), "rare": None},
    }


def broadcast(**columns: Array) -> tuple[Array, ...]:
    """Columns of one length, to which those of one entry are stretched."""
    if len({len(x) for x in columns.values()} - {1}) > 1:
        lengths = ", ".join(f"{len(x)} for {name}" for name, x in columns.items())
        raise ValueError(f"there are {lengths}; give as many of each, or one")
    return tuple(np.broadcast_arrays(*columns.values()))
