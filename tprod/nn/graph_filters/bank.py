"""Banks of polynomial filters, which graph convolutions and covariance networks share."""

import torch
from torch import Tensor, nn

from tprod.arrays import require_count
from tprod.facewise.polynomial import Basis, require_basis, terms
from tprod.nn.graph_filters.operators import Operator
from tprod.nn.tensor_nets.heads import uniform_parameter


class FilterBank(nn.Module):
    """X ↦ Σₖ Pₖ(A) ⋆ X ⋆ Wₖ + b, for `taps` degrees k from `lowest`, and an `Operator` A.

    X is ([samples,] nodes, in_features), with a last axis of tubes if A has one.

    Args:
        tubes: None shares each Wₖ and b among all faces, so that the bank fits tubes of any length.
            With their length, each face has its own, and the coefficients are tubes.
        basis: Pₖ is the kth power, or the Chebyshev polynomial for eigenvalues within ±1.
        inverse: Whether the result is transformed back by M⁻¹. b is added after that.

    `weight` has shape (faces or 1, out_features, taps, in_features), and is in the transform domain
    under a real M. It starts uniform on ±1 / √(in_features · taps), as `bias` does.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        taps: int = 2,
        *,
        lowest: int = 0,
        tubes: int | None = None,
        basis: Basis = "monomial",
        inverse: bool = True,
        bias: bool = True,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        require_basis(basis)
        self.in_features = require_count("in_features", in_features)
        self.out_features = require_count("out_features", out_features)
        self.taps, self.lowest = require_count("taps", taps), require_count("lowest", lowest, 0)
        self.basis, self.inverse = basis, inverse
        faces, inputs = 1 if tubes is None else require_count("tubes", tubes), in_features * taps
        self.weight = uniform_parameter((faces, out_features, taps, in_features), inputs, generator)
        self.bias = uniform_parameter((faces, out_features), inputs, generator) if bias else None

    def forward(self, X: Tensor, A: Operator) -> Tensor:
        signal = as_signal(X, A, self.in_features)
        return from_signal(self.combine(self.propagate(signal, A), A), A, X.ndim)

    def propagate(self, signal: Tensor, A: Operator) -> Tensor:
        """All Pₖ(A) ⋆ X as faces (faces, taps · in_features, samples, nodes). It has no weights."""
        powers = list(terms(A, A.transform(signal), self.lowest + self.taps, self.basis))
        return powers[-1] if self.taps == 1 else torch.cat(powers[self.lowest :], dim=1)

    def combine(self, powers: Tensor, A: Operator) -> Tensor:
        return self.weigh(powers, A, self.weight, self.bias)

    def weigh(self, powers: Tensor, A: Operator, weight: Tensor, bias: Tensor | None) -> Tensor:
        tubes, weight, columns = A.transform, weight.flatten(2), powers.flatten(2)
        if len(weight) not in (1, tubes.tubes) and A.has_tubes:
            raise ValueError(
                f"the bank has weights for {len(weight)} faces, but A has {tubes.tubes}"
            )
        if not self.inverse:
            tubes.require_real("leaving out M⁻¹")
        if not tubes.is_real:
            weight = tubes(weight * tubes.unit[:, None, None] if len(weight) == 1 else weight)
        faces = max(len(weight), len(columns))
        weight, columns = weight.expand(faces, -1, -1), columns.expand(faces, -1, -1)
        if self.inverse and not tubes.is_identity:
            signal = tubes.inverse(torch.bmm(weight, columns))
            signal = signal if bias is None else signal + bias[..., None]
        elif bias is None:
            signal = torch.bmm(weight, columns)
        else:
            signal = torch.baddbmm(bias[..., None], weight, columns)
        return signal.unflatten(2, powers.shape[2:])

    def extra_repr(self) -> str:
        return f"{self.in_features}, {self.out_features}, taps={self.taps}, {self.basis}"


def as_signal(X: Tensor, A: Operator, features: int) -> Tensor:
    """([samples,] nodes, features[, tubes]) as slices (tubes, features, samples, nodes)."""
    wanted = (A.nodes, features, A.transform.tubes)[: 2 + A.has_tubes]
    if wanted not in (X.shape, X.shape[1:]):
        raise ValueError(
            f"the input has shape {tuple(X.shape)}; it must be {wanted}, or a batch of those"
        )
    return X.reshape(-1, A.nodes, features, A.transform.tubes).permute(3, 2, 0, 1)


def from_signal(signal: Tensor, A: Operator, axes: int) -> Tensor:
    X = signal.permute(2, 3, 1, 0) if A.has_tubes else signal[0].permute(1, 2, 0)
    return X if X.ndim == axes else X[0]
