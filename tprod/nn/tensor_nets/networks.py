"""Classifiers made of one block and one head."""

import math
from typing import Literal

import torch
from torch import Tensor, nn

from tprod.arrays import require_count
from tprod.nn.passes.slices import Activation
from tprod.nn.tensor_nets.blocks import (
    AntisymmetricBlock,
    Block,
    LeapfrogBlock,
    PlainBlock,
    ResidualBlock,
)
from tprod.nn.tensor_nets.heads import DenseHead, TubalHead
from tprod.nn.tensor_nets.linear import Bias
from tprod.transforms import TransformLike

BlockName = Literal["leapfrog", "residual", "antisymmetric", "plain"]
HeadName = Literal["dense", "tubal"]

BLOCKS: dict[str, type[Block]] = {
    "leapfrog": LeapfrogBlock,
    "residual": ResidualBlock,
    "antisymmetric": AntisymmetricBlock,
    "plain": PlainBlock,
}
MOST_WEIGHTS = 2**31


class TensorNet(nn.Module):
    """A stable tensor neural network, from (samples, *shape) to scores (samples, classes).

    The last axis of `shape` is the tubes, and the others are stacked as rows: (3, 32, 32) puts the
    colour planes one below another. The class with the highest score is the prediction, and `loss`
    is the one that goes with the head. `Block` describes the other arguments, and `LeapfrogBlock`
    describes `reversible`.

    >>> net = TensorNet(shape=(28, 28), classes=10, depth=4, block="leapfrog", head="dense")
    >>> scores = net(torch.zeros(20, 28, 28))
    >>> net.loss(scores, torch.zeros(20, dtype=torch.long)).backward()
    >>> sum(p.numel() for p in net.block.parameters()) // 4  # 28³ + 28²
    22736

    Reference: Newman, Horesh, Avron and Kilmer, "Stable tensor neural networks for rapid deep
    learning", 2018.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        classes: int,
        depth: int = 4,
        block: BlockName = "leapfrog",
        head: HeadName = "dense",
        *,
        step: float = 0.5,
        transform: TransformLike = "dct",
        bias: Bias = True,
        activation: Activation = "tanh",
        reversible: bool = False,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        self.shape = tuple(require_count("each length in shape", length) for length in shape)
        if len(self.shape) < 2:
            raise ValueError(f"shape is {shape}; give (rows, tubes) or (channels, rows, tubes)")
        if block not in BLOCKS:
            raise ValueError(f"block is {block!r}; use one of {', '.join(BLOCKS)}")
        if head not in ("dense", "tubal"):
            raise ValueError(f"head is {head!r}; use 'dense' or 'tubal'")
        if reversible and block != "leapfrog":
            raise ValueError(f"a {block} block cannot be undone; reversible needs 'leapfrog'")
        classes, (rows, tubes) = require_count("classes", classes), self._layout()
        if (weights := require_count("depth", depth) * rows**2 * tubes) > MOST_WEIGHTS:
            raise ValueError(
                f"the network would have {weights:,} weights, past the limit of {MOST_WEIGHTS:,}; "
                "use smaller inputs or fewer layers"
            )
        transform = self._transform(transform)
        self.block = BLOCKS[block](
            rows, tubes, depth, step, transform, bias, activation=activation, generator=generator
        )
        if isinstance(self.block, LeapfrogBlock):
            self.block.reversible = reversible
        self.head = (
            DenseHead(rows, tubes, classes, generator=generator)
            if head == "dense"
            else TubalHead(rows, tubes, classes, transform, generator=generator)
        )

    def _transform(self, asked: TransformLike) -> TransformLike:
        return asked

    def _layout(self) -> tuple[int, int]:
        return math.prod(self.shape[:-1]), self.shape[-1]

    def forward(self, batch: Tensor) -> Tensor:
        # Loaders of grey images add an axis of one channel.
        if batch.shape[1:] not in (self.shape, (1, *self.shape), self._layout()):
            raise ValueError(
                f"the input has shape {tuple(batch.shape)}; "
                f"it must be (samples, {', '.join(map(str, self.shape))})"
            )
        return self.head(self.block(batch.reshape(batch.shape[0], *self._layout())))

    def loss(self, scores: Tensor, labels: Tensor, smoothing: float = 0.0) -> Tensor:
        """Cross-entropy with this label `smoothing` for the dense head, or the tubal loss."""
        return self.head.loss(scores, labels, smoothing)


class MatrixNet(TensorNet):
    """The matrix counterpart: each sample is one vector, which is a tensor of one face.

    It takes the arguments of `TensorNet`, and has no use for `transform`.
    """

    def _transform(self, asked: TransformLike) -> TransformLike:
        return "identity"

    def _layout(self) -> tuple[int, int]:
        return math.prod(self.shape), 1


def smoothness(network: nn.Module) -> Tensor:
    """½ Σⱼ (‖Wⱼ₊₁ − Wⱼ‖ + ‖Bⱼ₊₁ − Bⱼ‖) over each block's layers, in unsquared Frobenius norms.

    Add a multiple of it, such as 0.01, to the loss.
    """
    blocks = [module for module in network.modules() if isinstance(module, Block)]
    if not blocks:
        raise ValueError("the network has no block whose layers could be compared")
    stacks = [x for b in blocks for x in (b.spatial_weight(), b.spatial_bias()) if x is not None]
    return torch.cat([stack.diff(dim=0).flatten(1).norm(dim=1) for stack in stacks]).sum() / 2
