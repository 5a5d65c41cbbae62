"""Graph convolutions over a whole dynamic graph (Malik et al., 2021)."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from tprod.facewise.polynomial import Basis
from tprod.nn.graph_filters.bank import FilterBank, as_signal, from_signal
from tprod.nn.graph_filters.operators import as_operator
from tprod.transforms import TransformLike


class TMGCN(nn.Module):
    """Layers X ↦ σ(A ⋆ X ⋆ W + b), on node features (nodes, features, windows).

    Args:
        adjacency: A `SparseTensor`, a dense (nodes, nodes, windows), or an `Operator`. It becomes
            the attribute `operator`, which another can replace.
        widths: The number of input features, then each layer's. The last layer has no σ.
        transform: "banded" is the paper's M1, and "banded-harmonic" its M2.
        forecasting: Refuse an M that lets a later window reach an earlier one.
        shared: One W for all windows. When forecasting that is the default, since the weights of
            a window that is not trained on would stay random.
        inverse: Whether each layer applies M⁻¹. The paper's experiments leave it out.
        degree: In place of A alone, filter by Σₖ Pₖ(A) for k from 0 to this, in `basis`.

    >>> adjacency = torch.rand(5, 5, 8)
    >>> TMGCN(adjacency, widths=(2, 16, 6))(torch.rand(5, 2, 8)).shape
    torch.Size([5, 6, 8])

    Reference: Malik, Ubaru, Horesh, Kilmer and Avron, "Dynamic graph convolutional networks using
    the tensor M-product", 2021.
    """

    def __init__(
        self,
        adjacency: Any,
        widths: Sequence[int],
        transform: TransformLike = "banded",
        *,
        forecasting: bool = True,
        shared: bool | None = None,
        inverse: bool = True,
        degree: int | None = None,
        basis: Basis = "monomial",
        activation: Callable[[Tensor], Tensor] = torch.relu,
        bias: bool = True,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        if len(widths) < 2:
            raise ValueError(f"widths is {widths}; give the input's and at least one layer's")
        self.operator = as_operator(adjacency, transform)
        self.forecasting, self.activation = forecasting, activation
        self._require_causal()
        is_shared = forecasting if shared is None else shared
        self.layers: Any = nn.ModuleList(
            FilterBank(
                *sizes,
                taps=1 if degree is None else degree + 1,
                lowest=1 if degree is None else 0,
                tubes=None if is_shared else self.operator.transform.tubes,
                basis=basis,
                inverse=inverse,
                bias=bias,
                generator=generator,
            )
            for sizes in itertools.pairwise(widths)
        )

    def forward(self, X: Tensor) -> Tensor:
        return from_signal(self.finish(self.propagate(X)), self.operator, X.ndim)

    def propagate(self, X: Tensor) -> Tensor:
        """The first layer's product with A, which fixed features need only once."""
        self._require_causal()
        first = self.layers[0]
        return first.propagate(as_signal(X, self.operator, first.in_features), self.operator)

    def finish(self, propagated: Tensor) -> Tensor:
        """The output as (windows, features, samples, nodes), from what `propagate` gave."""
        signal = self.layers[0].combine(propagated, self.operator)
        for layer in self.layers[1:]:
            powers = layer.propagate(self.activation(signal), self.operator)
            signal = layer.combine(powers, self.operator)
        return signal

    def _require_causal(self) -> None:
        if self.forecasting:
            self.operator.transform.require_causal()
