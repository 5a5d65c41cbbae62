"""A learned bank of causal M's, and the graph convolution under it."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from tprod.algebra.sparse import SparseTensor
from tprod.arrays import require_count
from tprod.facewise.polynomial import Basis, require_basis, terms
from tprod.nn.graph_filters.operators import real_tensor
from tprod.nn.tensor_nets.heads import uniform_parameter

# An M starts with weights that fall by this many e-folds from one scale to the next.
_FIRST_SLOPE = 1.5
# Under Adam, a weight moves by about the learning rate in a step. A logit has further to go.
_LOGIT_SPEED = 4.0
# Counts below this are as good as none.
_FAINTEST = 1e-3


class CausalBank(nn.Module):
    """Lower triangular M's, each a learned mixture of decays at fixed time scales.

    Mₖ(t, s) = Σ_b mixture[k, b] · exp(−(t − s) / scales[b]) for s ≤ t. That is a function of the
    lag alone, so one bank serves any number of slices, at any times. Such mixtures hold single
    decays, power laws such as the paper's M2, and the plain running sum.

    Args:
        scales: The time scales, rising, in the unit of the times. `math.inf` never forgets.
        size: The number of M's. They start out spread over the scales.

    >>> CausalBank([1, 10], size=3).matrices(torch.arange(5.0)).shape
    torch.Size([3, 5, 5])
    """

    rates: Tensor
    start: Tensor

    def __init__(self, scales: Sequence[float] = (0.25, 1, 4, 16, 64, math.inf), size: int = 4):
        super().__init__()
        if not (len(scales) and all(scale > 0 for scale in scales)):
            raise ValueError(f"scales is {scales}; give one or more positive lengths of time")
        self.scales, self.size = tuple(map(float, scales)), require_count("size", size)
        centres = torch.linspace(0, len(scales) - 1, size)[:, None]
        self.register_buffer("rates", 1 / torch.tensor(self.scales))
        self.register_buffer("start", -_FIRST_SLOPE * (torch.arange(len(scales)) - centres).abs())
        self.change = nn.Parameter(torch.zeros_like(self.start))

    @property
    def mixture(self) -> Tensor:
        """(size, scales), with rows that sum to 1."""
        return (self.start + _LOGIT_SPEED * self.change).softmax(1)

    def matrices(self, times: Tensor) -> Tensor:
        """The M's for slices at these times, as (size, slices, slices)."""
        lags = (times[:, None] - times).to(self.rates).clamp(min=0)
        return self.mix(torch.exp(-lags[..., None] * self.rates)).tril()

    def mix(self, sums: Tensor) -> Tensor:
        """Faces (size, ...), from sums (..., scales) under the single decays."""
        return _weighted(self.mixture, sums)

    def mix_products(self, products: Tensor) -> Tensor:
        """Faces (size, ...) of a ⋆M product, from what `fold` makes of its factors' sums.

        Face k is (Σ_b mixture[k, b] A_b)(Σ_c mixture[k, c] X_c). So the products A_b X_c, which
        have no weights, can be computed once and serve every step of training.
        """
        mixture, (first, second) = self.mixture, np.triu_indices(len(self.scales))
        return _weighted(mixture[:, first] * mixture[:, second], products)

    @staticmethod
    def fold(products: Any) -> Any:
        """NumPy products (..., scales, scales), with each (b, c) and (c, b) added into one."""
        count = products.shape[-1]
        first, second = np.triu_indices(count)
        adding = np.zeros((count, count, len(first)), products.dtype)
        adding[first, second, range(len(first))] = adding[second, first, range(len(first))] = 1
        folded = products.reshape(-1, count**2) @ adding.reshape(count**2, -1)
        return folded.reshape(*products.shape[:-2], len(first))

    def faces(self, slices: Any, gaps: Tensor, average: bool) -> Iterator[Tensor]:
        """Each slice's faces (size, ...) in turn, in time that grows as the number of slices.

        Args:
            slices: An iterable of tensors of one shape.
            gaps: The time from the slice before to each slice.
            average: Scale each decay's rows to sum to 1.
        """
        mixture, sums, mass = self.mixture, 0.0, 0.0
        decays = torch.exp(-gaps.to(self.rates)[:, None, None] * self.rates[:, None])
        for values, decay in zip(slices, decays, strict=True):
            sums, mass = decay * sums + values.flatten(), decay * mass + 1
            weights = mixture / mass.T if average else mixture
            yield (weights @ sums).view(-1, *values.shape)

    def extra_repr(self) -> str:
        return f"size={self.size}, scales={self.scales}"


class Snapshots(nn.Module):
    """An adjacency tensor in the time domain, since under a learned M its faces change.

    Like an `Operator`, it follows `.to()` and stays out of `state_dict`.

    Args:
        adjacency: A `SparseTensor` or a dense (nodes, nodes, slices). One matrix, dense or sparse,
            is a graph that never changes, which fits signals of any length.
        times: When each slice was taken, rising. By default 0, 1, 2, ...
    """

    values: Tensor
    ends: Tensor
    places: Tensor

    def __init__(self, adjacency: Any, times: Any = None) -> None:
        super().__init__()
        self.is_fixed = np.ndim(adjacency) == 2 if hasattr(adjacency, "ndim") else False
        if scipy.sparse.issparse(adjacency):
            adjacency = SparseTensor.from_slices([adjacency])
        self.is_sparse = isinstance(adjacency, SparseTensor)
        if self.is_sparse:
            self.starts, values = adjacency.tubes.indptr, torch.tensor(adjacency.tubes.data)
            ends = np.stack([adjacency.rows, adjacency.columns])
            self.register_buffer("ends", torch.tensor(ends).long(), False)
            self.register_buffer("places", torch.tensor(adjacency.tubes.indices).long(), False)
        else:
            adjacency = torch.atleast_3d(real_tensor("adjacency", adjacency))
            values = adjacency.permute(2, 0, 1).contiguous()
        self.nodes, columns, self.slices = adjacency.shape
        if self.nodes != columns:
            raise ValueError(f"adjacency has shape {tuple(adjacency.shape)}; it must be square")
        self.register_buffer("values", values, False)
        self.times = None if times is None else np.asarray(times, float)
        if self.times is not None and not (self.times.ndim == 1 and all(np.diff(self.times) > 0)):
            raise ValueError("times must be one rising number for each slice")

    def gaps(self, slices: int) -> Tensor:
        """The time from the slice before to each of so many."""
        times = np.arange(slices) if self.times is None else self.times
        if len(times) != slices or not (self.is_fixed or slices == self.slices):
            raise ValueError(
                f"the input has {slices} slices, the adjacency {self.slices} and times "
                f"{len(times)}; they must agree"
            )
        return torch.tensor(np.diff(times, prepend=times[0]))

    def frontal(self, number: int, like: Tensor) -> Tensor:
        """A slice: a matrix, or if sparse, its entry at every place that is ever used."""
        if not self.is_sparse:
            return self.values[number].to(like.dtype)
        own = slice(*self.starts[number : number + 2])
        zeros = like.new_zeros(self.ends.shape[1])
        return zeros.index_add(0, self.places[own], self.values[own].to(like.dtype))

    def times_signal(self, faces: Tensor, signal: Tensor) -> Tensor:
        """Faces (size, ...) of one slice, times a signal (size, nodes, columns)."""
        if not self.is_sparse:
            return faces @ signal
        # Recomputing the messages for the backward pass keeps only one slice's in memory.
        return checkpoint(self._gather, faces, signal, use_reentrant=False)

    def _gather(self, faces: Tensor, signal: Tensor) -> Tensor:
        messages = faces[..., None] * signal.index_select(1, self.ends[1])
        return torch.zeros_like(signal).index_add(1, self.ends[0], messages)


class MemoryLayer(nn.Module):
    """X ↦ Σₖ Σⱼ (Pⱼ(A) ⋆ₖ X) Wₖⱼ + b, where ⋆ₖ is the product under the kth M of a `CausalBank`.

    The result stays in the transform domain. With one W for all slices, M⁻¹ would undo M.

    Args:
        bank: The M's, which several layers may share.
        degree: The highest j. Pⱼ is the jth power, or the Chebyshev polynomial.
        counts: A and X count events. The M's then add up, where they would average, and W acts
            on logarithms.

    `weight` has shape (out_features, M's, degree + 1, in_features).
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bank: CausalBank,
        degree: int = 1,
        *,
        basis: Basis = "monomial",
        counts: bool = False,
        bias: bool = True,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        require_basis(basis)
        self.bank, self.basis, self.counts = bank, basis, counts
        self.taps = require_count("degree", degree, least=0) + 1
        shape = bank.size, self.taps, require_count("in_features", in_features)
        outputs, inputs = require_count("out_features", out_features), math.prod(shape)
        self.weight = uniform_parameter((outputs, *shape), inputs, generator)
        self.bias = uniform_parameter((outputs,), inputs, generator) if bias else None

    def forward(self, X: Tensor, A: Snapshots) -> Tensor:
        """X is ([samples,] nodes, in_features, slices), and so is the result, with out_features."""
        features = self.weight.shape[3]
        if X.ndim not in (3, 4) or X.shape[-3:-1] != (A.nodes, features):
            raise ValueError(
                f"the input has shape {tuple(X.shape)}; it must be ({A.nodes}, {features}, "
                "slices), or a batch of those"
            )
        gaps, outputs = A.gaps(X.shape[-1]), []
        slices = X.reshape(-1, *X.shape[-3:]).permute(3, 1, 0, 2).flatten(2)
        signals = self.bank.faces(slices, gaps, average=not self.counts)
        for signal, faces in zip(signals, self._faces_of(A, gaps, X), strict=True):
            powers = terms(partial(A.times_signal, faces), signal, self.taps, self.basis)
            stacked = torch.stack(list(powers)).unflatten(3, (-1, features))
            outputs.append(self.weigh(stacked.permute(1, 3, 2, 0, 4).flatten(3)))
        Y = torch.stack(outputs, dim=3)
        return Y if X.ndim == 4 else Y[0]

    def at_rows(self, sums: Tensor, products: Tensor | None) -> Tensor:
        """The same at single nodes and times, which is how it serves exact event times.

        Args:
            sums: Rows of X under each decay, as (..., in_features, scales).
            products: Rows of A X, as `CausalBank.mix_products` takes them, for the first few
                features. The weights of the others' products go unused. None is for degree 0.
        """
        faces = [self.bank.mix(sums)]
        if products is not None:
            faces.append(self.bank.mix_products(products))
        return self.weigh(torch.cat(faces, dim=-1))

    def weigh(self, faces: Tensor) -> Tensor:
        """Apply W and b to (M's, ..., terms): the features, then their products with A."""
        inputs = logarithm(side_by_side(faces)) if self.counts else side_by_side(faces)
        weight = self.weight.flatten(2)[..., : faces.shape[-1]].flatten(1)
        return nn.functional.linear(inputs, weight, self.bias)

    def _faces_of(self, A: Snapshots, gaps: Tensor, like: Tensor) -> Any:
        if A.is_fixed:
            return [A.frontal(0, like)[None]] * len(gaps)
        slices = (A.frontal(number, like) for number in range(len(gaps)))
        return self.bank.faces(slices, gaps, average=not self.counts)


def logarithm(counts: Tensor) -> Tensor:
    """Of order 1, from a long-faded event to thousands of fresh ones."""
    return torch.log1p(counts * (1 / _FAINTEST)).mul_(0.3).sub_(1)


def side_by_side(faces: Tensor) -> Tensor:
    """(M's, ..., terms) as (..., M's × terms)."""
    return faces.movedim(0, -2).flatten(-2)


def _weighted(weights: Tensor, terms: Tensor) -> Tensor:
    """With the long axis last in the result, BLAS is several times faster on these thin shapes."""
    return (weights @ terms.reshape(-1, terms.shape[-1]).T).view(len(weights), *terms.shape[:-1])
