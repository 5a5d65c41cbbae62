"""Neural networks on a covariance (Sihag, Mateos, McMillan and Ribeiro, 2022)."""

import copy
import itertools
from collections.abc import Sequence
from typing import Any, Literal, Self, get_args

import torch
from torch import Tensor, nn

from tprod.arrays import require_count
from tprod.covariance.spectrum import principal_axes
from tprod.nn.graph_filters.bank import FilterBank, as_signal
from tprod.nn.graph_filters.operators import DenseOperator, Operator, as_operator
from tprod.nn.passes import vnn_host
from tprod.nn.tensor_nets.heads import uniform_parameter
from tprod.transforms import TransformLike

Readout = Literal["nodes", "mean", "fixed"]


class Perceptron(FilterBank):
    """ReLU of a `FilterBank`: one layer of a VNN."""

    def combine(self, powers: Tensor, A: Operator) -> Tensor:
        return super().combine(powers, A).relu()


class VNN(nn.Module):
    """Perceptrons on a covariance, from (samples, nodes[, tubes]) to (samples, outputs).

    Args:
        covariance: A dense or sparse matrix, a tensor (nodes, nodes, tubes) under `transform`, or
            an `Operator`. Divide it by its largest eigenvalue. Assign another to replace it.
        widths: The number of features after each layer.
        taps: The filters have the powers 0 to taps − 1.
        readout: "nodes" weighs each feature at each node, and fits ordinary data. "mean" weighs
            each feature's mean over the nodes, so it ignores their order and fits any number of
            them. "fixed" is the paper's mean of everything, which is never negative.
        members: Makes an ensemble, on a covariance matrix. Each member has its own weights and
            may have its own batch: (members, samples, nodes) gives (members, samples, outputs).

    >>> model = VNN(torch.eye(104), widths=(13, 13), readout="fixed")
    >>> sum(p.numel() for p in model.parameters()), model(torch.ones(40, 104)).shape
    (390, torch.Size([40, 1]))

    Reference: Sihag, Mateos, McMillan and Ribeiro, "coVariance neural networks", 2022.
    """

    covariance: Operator

    def __init__(
        self,
        covariance: Any,
        widths: Sequence[int] = (13, 13),
        taps: int = 2,
        outputs: int = 1,
        readout: Readout = "nodes",
        *,
        transform: TransformLike = "dct",
        members: int | None = None,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        if readout not in get_args(Readout) or (readout == "fixed" and outputs != 1):
            raise ValueError(
                f"readout is {readout!r}; use 'nodes' or 'mean', or 'fixed' for one output"
            )
        if not len(widths):
            raise ValueError("widths is empty; give the number of features of at least one layer")
        self.readout, self.members, self._transform = readout, members, transform
        self.covariance = A = as_operator(covariance, transform)
        if members is not None and A.has_tubes:
            raise ValueError("an ensemble needs a covariance matrix, without tubes")
        faces = A.transform.tubes if members is None else require_count("members", members)
        self.layers: Any = nn.ModuleList(
            Perceptron(*sizes, taps, tubes=faces, generator=generator)
            for sizes in itertools.pairwise([1, *widths])
        )
        self.weight = self.bias = None
        if readout != "fixed":
            shape = (
                faces,
                require_count("outputs", outputs),
                widths[-1],
                A.nodes if readout == "nodes" else 1,
            )
            self.weight = uniform_parameter(shape, shape[2] * shape[3], generator)
            self.bias = nn.Parameter(torch.zeros(members or 1, 1, outputs))

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "covariance" and "covariance" in self._modules:
            value = as_operator(value, self._transform).to(self.layers[0].weight)
            if value.nodes != self.covariance.nodes and self.readout == "nodes":
                raise ValueError(
                    f"readout 'nodes' has weights for {self.covariance.nodes} nodes, so it "
                    f"cannot take {value.nodes}; readout='mean' takes any number"
                )
        super().__setattr__(name, value)

    def forward(self, X: Tensor) -> Tensor:
        outputs = self._by_face(self._signal(X), self.covariance)
        if self.members:
            return outputs
        return outputs.squeeze(0) if len(outputs) == 1 else outputs.mean(0)

    def shares(self, X: Tensor) -> Tensor:
        """Each node's part ([members,] samples, nodes, outputs) of the output less its bias."""
        signal = self._last_layer(self._signal(X), self.covariance, self._weights())
        shares = (signal[:, None] * self._readout(signal)[..., None, :]).sum(2).permute(0, 2, 3, 1)
        return shares if self.members else shares.mean(0)

    def sweep(self, X: Tensor, covariances: Any) -> Tensor:
        """The outputs (covariances, [members,] samples, outputs) under each of a stack of matrices.

        They go through together, as the faces of one tensor.
        """
        if self.covariance.has_tubes or X.ndim != 2:
            raise ValueError("a sweep takes X (samples, nodes), and a model without tubes")
        A = DenseOperator(torch.as_tensor(covariances).permute(1, 2, 0), "identity").to(X)
        signal = as_signal(X[..., None, None].expand(-1, -1, 1, A.transform.tubes), A, 1)
        if self.members is None:
            return self._by_face(signal, A)
        return torch.stack([self.member(i)._by_face(signal, A) for i in range(self.members)], dim=1)

    def member(self, index: int) -> Self:
        """One member of an ensemble as a model of its own, which shares its weights' memory."""
        shared = {id(x): nn.Parameter(x.detach()[index, None]) for x in self.parameters()}
        single = copy.deepcopy(self, shared | {id(self.covariance): self.covariance})
        single.members = None
        return single

    def _signal(self, X: Tensor) -> Tensor:
        A = self.covariance
        wanted = (A.nodes, A.transform.tubes)[: 1 + A.has_tubes]
        if X.shape[1:] == wanted:
            return X.permute(2, 0, 1)[:, None] if A.has_tubes else X[None, None]
        if X.ndim == 3 and X.shape[::2] == (self.members, A.nodes):
            return X[:, None]
        raise ValueError(f"the input has shape {tuple(X.shape)}; it must be {('samples', *wanted)}")

    def _last_layer(self, signal: Tensor, A: Operator, weights: Sequence[Tensor]) -> Tensor:
        for layer, weight, bias in zip(self.layers, weights[::2], weights[1::2], strict=True):
            signal = layer.weigh(layer.propagate(signal, A), A, weight, bias).relu()
        return signal

    def _weights(self) -> list[Tensor]:
        return [x for layer in self.layers for x in (layer.weight, layer.bias)]

    def _readout(self, signal: Tensor) -> Tensor:
        """(faces, outputs, features, nodes or 1)."""
        features, nodes = self.layers[-1].out_features, signal.shape[3]
        if self.weight is None:
            return signal.new_full((1, 1, features, 1), 1 / (features * nodes))
        return self.weight if self.readout == "nodes" else self.weight / nodes

    def _by_face(self, signal: Tensor, A: Operator) -> Tensor:
        parameters = [self._readout(signal), *self._weights()]

        def general(values: Sequence[Tensor]) -> Tensor:
            last = self._last_layer(signal, A, values[1:])
            if values[0].shape[3] == 1:
                last = last.sum(3, keepdim=True)
            return (last @ values[0].permute(0, 2, 3, 1)).sum(1)

        if vnn_host.suits(signal, A, parameters):
            again = general if torch.is_grad_enabled() else None
            outputs = vnn_host.HostVNN.apply(again, A, signal, *parameters)
        else:
            outputs = general(parameters)
        return outputs if self.bias is None else outputs + self.bias


class SpectralFilterBank(nn.Module):
    """The bank of Theorem 1: filter i passes principal component i alone, with a learned gain.

    It takes (samples, nodes) to scores (samples, components), which are PCA's while the gains are
    1. It acts on the eigenvectors, since its polynomial form is usable only for about eight nodes.
    """

    axes: Tensor

    def __init__(self, covariance: Any, components: int | None = None) -> None:
        super().__init__()
        axes = torch.as_tensor(principal_axes(covariance)[1])
        if require_count("components", len(axes) if components is None else components) > len(axes):
            raise ValueError(f"components is {components}, but there are only {len(axes)}")
        self.register_buffer("axes", axes[:, :components].clone())
        self.gains = nn.Parameter(torch.ones(self.axes.shape[1], device=axes.device))

    def forward(self, X: Tensor) -> Tensor:
        return X @ self.axes.to(X.dtype) * self.gains
