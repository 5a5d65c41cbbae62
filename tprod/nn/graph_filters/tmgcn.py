"""Graph convolutions over a whole dynamic graph (Malik et al., 2021)."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from tprod.facewise.polynomial import Basis
from tprod.nn.graph_filters.bank import FilterBank, as_signal, from_signal
from tprod.nn.graph_filters.memory import CausalBank, MemoryLayer, Snapshots
from tprod.nn.graph_filters.operators import Operator, as_operator
from tprod.transforms import TransformLike


class TMGCN(nn.Module):
    """Layers X ↦ σ(A ⋆ X ⋆ W + b), on node features (nodes, features, windows).

    By default the product is taken under each M of a learned `CausalBank`, and W mixes the faces
    of all of them: see `MemoryLayer`. Each output then depends on earlier windows, and on no later
    one. The weights fit any number of windows, at any `times`.

    Args:
        adjacency: A `SparseTensor`, a dense (nodes, nodes, windows), or one matrix for a graph that
            never changes. It becomes the attribute `operator`, which another can replace: a
            `Snapshots` under a bank, and an `Operator` under a fixed M.
        widths: The number of input features, then each layer's. The last layer has no σ.
        transform: "learned", a `CausalBank`, or a fixed M. "banded" is the paper's M1, and
            "banded-harmonic" its M2.
        times: Under a bank, when each slice was taken, in the unit of the bank's scales.
        forecasting: Refuse an M that lets a later window reach an earlier one.
        shared: One W for all windows. When forecasting that is the default, since the weights of
            a window that is not trained on would stay random.
        inverse: Whether each layer applies M⁻¹. By default it does, unless M is causal and W is
            shared, where it would undo M on a fixed graph. The paper leaves it out too.
        degree: Filter by Σₖ Pₖ(A) for k from 0 to this, in `basis`. The default is 1 under a bank,
            and A alone under a fixed M.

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
        transform: TransformLike | CausalBank = "learned",
        *,
        times: Any = None,
        forecasting: bool = True,
        shared: bool | None = None,
        inverse: bool | None = None,
        degree: int | None = None,
        basis: Basis = "monomial",
        activation: Callable[[Tensor], Tensor] = torch.relu,
        bias: bool = True,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        if len(widths) < 2:
            raise ValueError(f"widths is {widths}; give the input's and at least one layer's")
        self.forecasting, self.activation = forecasting, activation
        self.operator: Any
        self.layers: Any
        bank = CausalBank() if isinstance(transform, str) and transform == "learned" else transform
        self.is_learned = isinstance(bank, CausalBank)
        if isinstance(bank, CausalBank):
            if inverse or shared is False or isinstance(adjacency, Operator):
                raise ValueError(
                    "inverse=True, shared=False and an Operator are for a fixed M; name one, as in "
                    "transform='banded'"
                )
            self.operator, degree = Snapshots(adjacency, times), 1 if degree is None else degree
            self.layers = nn.ModuleList(
                MemoryLayer(*sizes, bank, degree, basis=basis, bias=bias, generator=generator)
                for sizes in itertools.pairwise(widths)
            )
            return
        if times is not None:
            raise ValueError(
                "a fixed M counts windows; leave out times, or use transform='learned'"
            )
        self.operator = as_operator(adjacency, bank)
        self._require_causal()
        is_shared = forecasting if shared is None else shared
        is_causal = self.operator.transform.is_causal
        self.layers = nn.ModuleList(
            FilterBank(
                *sizes,
                taps=1 if degree is None else degree + 1,
                lowest=1 if degree is None else 0,
                tubes=None if is_shared else self.operator.transform.tubes,
                basis=basis,
                inverse=not (is_shared and is_causal) if inverse is None else inverse,
                bias=bias,
                generator=generator,
            )
            for sizes in itertools.pairwise(widths)
        )

    def forward(self, X: Tensor) -> Tensor:
        if self.is_learned:
            for number, layer in enumerate(self.layers):
                X = layer(self.activation(X) if number else X, self.operator)
            return X
        return from_signal(self.finish(self.propagate(X)), self.operator, X.ndim)

    def propagate(self, X: Tensor) -> Tensor:
        """The first layer's product with A, which fixed features need only once."""
        if self.is_learned:
            raise ValueError(
                "under a learned M that product changes with each step; call the module"
            )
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
