"""The ⋆M linear layer, and the weights that it shares with the deep blocks."""

import math
from typing import Literal

import torch
from torch import Tensor, nn

from tprod.arrays import require_count
from tprod.nn.tubes import TubeTransform
from tprod.transforms import TransformLike

Bias = bool | Literal["tube"]
"""A whole slice, none, or one tube that all rows share."""


class TensorWeights(nn.Module):
    """W (out_rows, in_rows, tubes) and B (out_rows, tubes), for one layer or a stack of them.

    Under a real M the parameter `weight_faces` holds W in the transform domain, so that no step
    transforms it. SGD then takes the steps that it would take on W if M is orthonormal, and Adam
    takes different ones. Under a complex M with MᴴM = ℓI it holds the slices of √ℓ · W, so that
    the same learning rates suit it. `spatial_weight`, `spatial_bias` and `set_spatial` read and
    write W and B under every M.
    """

    def __init__(
        self,
        layers: tuple[int, ...],
        in_rows: int,
        out_rows: int,
        tubes: int,
        transform: TransformLike,
        bias: Bias,
        generator: torch.Generator | None,
    ) -> None:
        super().__init__()
        self.in_rows = require_count("in_rows", in_rows)
        self.out_rows = require_count("out_rows", out_rows)
        self.transform = TubeTransform(transform, tubes)
        if bias not in (True, False, "tube"):
            raise ValueError(f"bias is {bias!r}; use True, False or 'tube'")
        self.weight_faces = nn.Parameter(torch.empty(*layers, tubes, in_rows, out_rows))
        bias_shape = (*layers, tubes, 1, 1 if bias == "tube" else out_rows)
        self.bias_slices = nn.Parameter(torch.empty(bias_shape)) if bias else None
        self.reset_parameters(generator)

    @torch.no_grad()
    def reset_parameters(self, generator: torch.Generator | None = None) -> None:
        """W is uniform on ±1 / √(in_rows · tubes), and B on ±1 / √(out_rows · tubes)."""

        def uniform(like: Tensor, rows: int) -> Tensor:
            bound = 1 / math.sqrt(rows * self.transform.tubes)
            return torch.empty_like(like).uniform_(-bound, bound, generator=generator)

        self.set_spatial(uniform(self.weight_faces, self.in_rows).transpose(-1, -3))
        if self.bias_slices is not None:
            self.bias_slices.copy_(uniform(self.bias_slices, self.out_rows))

    def spatial_weight(self) -> Tensor:
        """W, of shape ([layers,] out_rows, in_rows, tubes). Gradients pass through it."""
        return self._spatial(self.weight_faces).transpose(-1, -3)

    def spatial_bias(self) -> Tensor | None:
        """B, of shape ([layers,] out_rows or 1, tubes)."""
        return None if self.bias_slices is None else self.bias_slices.squeeze(-2).mT

    @torch.no_grad()
    def set_spatial(self, weight: Tensor | None = None, bias: Tensor | None = None) -> None:
        """Set W and B, given in the shapes that `spatial_weight` and `spatial_bias` have."""
        if weight is not None:
            slices = _fitted("weight", weight, self.weight_faces.transpose(-1, -3)).transpose(
                -1, -3
            )
            self.weight_faces.copy_(self._stored(slices))
        if bias is not None:
            own = self.spatial_bias()
            if own is None:
                raise ValueError("this module was built with bias=False")
            own.copy_(_fitted("bias", bias, own))

    def _stored(self, slices: Tensor) -> Tensor:
        tubes = self.transform
        return along_tubes(tubes.analysis, slices) if tubes.is_real else slices * tubes.gain**0.5

    def _spatial(self, stored: Tensor) -> Tensor:
        tubes = self.transform
        return along_tubes(tubes.synthesis, stored) if tubes.is_real else stored / tubes.gain**0.5

    def _faces(self, stored: Tensor) -> Tensor:
        tubes = self.transform
        return stored if tubes.is_real else along_tubes(tubes.analysis / tubes.gain**0.5, stored)

    def _slices(self, batch: Tensor) -> Tensor:
        """A batch (samples, rows, tubes) as (tubes, samples, rows)."""
        if batch.ndim != 3 or batch.shape[1:] != (self.in_rows, self.transform.tubes):
            raise ValueError(
                f"the input has shape {tuple(batch.shape)}; "
                f"it must be (samples, {self.in_rows}, {self.transform.tubes})"
            )
        return batch.permute(2, 0, 1)


def along_tubes(matrix: Tensor, slices: Tensor) -> Tensor:
    """`matrix` times each tube of weights (..., tubes, rows, columns)."""
    return (matrix @ slices.flatten(-2)).unflatten(-1, slices.shape[-2:])


def _fitted(name: str, values: Tensor, own: Tensor) -> Tensor:
    values = torch.as_tensor(values).to(own)
    if values.shape != own.shape:
        raise ValueError(f"{name} has shape {tuple(values.shape)}; it must be {tuple(own.shape)}")
    return values


class TensorLinear(TensorWeights):
    """A ↦ W ⋆ A + B, from (samples, in_rows, tubes) to (samples, out_rows, tubes).

    With tubes of length 1 it is an ordinary linear layer.

    >>> layer = TensorLinear(28, 10, tubes=28)
    >>> layer(torch.zeros(5, 28, 28)).shape, layer.spatial_weight().shape
    (torch.Size([5, 10, 28]), torch.Size([10, 28, 28]))
    """

    def __init__(
        self,
        in_rows: int,
        out_rows: int,
        tubes: int,
        transform: TransformLike = "dct",
        bias: Bias = True,
        *,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__((), in_rows, out_rows, tubes, transform, bias, generator)

    def forward(self, batch: Tensor) -> Tensor:
        faces = self.transform(self._slices(batch))
        slices = self.transform.inverse(faces @ self._faces(self.weight_faces))
        if self.bias_slices is not None:
            slices = slices + self.bias_slices.to(slices.dtype)
        # A view, which the next layer turns back without a copy.
        return slices.permute(1, 2, 0)

    def extra_repr(self) -> str:
        return f"in_rows={self.in_rows}, out_rows={self.out_rows}"
