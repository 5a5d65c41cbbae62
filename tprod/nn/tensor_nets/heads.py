"""From the last activations to a score for each class, and the losses that go with them."""

import functools

import torch
from torch import Tensor, nn
from torch.nn import functional

from tprod.nn.tensor_nets.linear import TensorLinear
from tprod.nn.tubes import TubeTransform
from tprod.transforms import TransformLike


class DenseHead(nn.Module):
    """An affine map of unfold(A), the frontal slices one below another. The scores are logits."""

    def __init__(
        self, rows: int, tubes: int, classes: int, *, generator: torch.Generator | None = None
    ) -> None:
        super().__init__()
        self.weight = uniform_parameter((classes, tubes * rows), tubes * rows, generator)
        self.bias = uniform_parameter((classes,), tubes * rows, generator)

    def forward(self, batch: Tensor) -> Tensor:
        return functional.linear(batch.mT.flatten(1), self.weight, self.bias)

    def loss(self, scores: Tensor, labels: Tensor, smoothing: float = 0.0) -> Tensor:
        return functional.cross_entropy(scores, labels, label_smoothing=smoothing)


class TubalHead(nn.Module):
    """A ⋆M layer with a row for each class, and the tubal softmax. M must be real.

    The score of class c is −Σₖ (log p(c, k))² / 2n, over the n faces of the softmax.
    """

    def __init__(
        self,
        rows: int,
        tubes: int,
        classes: int,
        transform: TransformLike = "dct",
        *,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        self.linear = TensorLinear(rows, classes, tubes, transform, generator=generator)
        self.linear.transform.require_real("the tubal head")

    def forward(self, batch: Tensor) -> Tensor:
        return _tubal_scores(self.linear(batch), self.linear.transform)

    def loss(self, scores: Tensor, labels: Tensor, smoothing: float = 0.0) -> Tensor:
        """The tubal loss. It has no label smoothing, and ignores `smoothing`."""
        return functional.nll_loss(scores, labels)


def tubal_softmax(outputs: Tensor, transform: TransformLike = "dct") -> Tensor:
    """A softmax over the classes of (samples, classes, tubes) within each transformed face.

    Each sample's class tubes then add up to the identity tube.
    """
    tubes = _transform_for(outputs, transform)
    return tubes.inverse(tubes(outputs.permute(2, 0, 1)).softmax(-1)).permute(1, 2, 0)


def tubal_loss(outputs: Tensor, labels: Tensor, transform: TransformLike = "dct") -> Tensor:
    """The mean over samples of Σₖ (log p(label, k))² / 2n, with p the tubal softmax's faces.

    >>> round(tubal_loss(torch.zeros(1, 10, 4), torch.tensor([3])).item(), 3)  # ½ ln² 10
    2.651
    """
    return functional.nll_loss(_tubal_scores(outputs, _transform_for(outputs, transform)), labels)


def squared_error(scores: Tensor, labels: Tensor) -> Tensor:
    """The mean over samples of ½‖scores − c‖², where c is 1 at the label and 0 elsewhere."""
    targets = torch.zeros_like(scores).scatter_(1, labels[:, None], 1)
    return (scores - targets).square().sum(1).mean() / 2


def uniform_parameter(
    shape: tuple[int, ...], inputs: float, generator: torch.Generator | None
) -> nn.Parameter:
    """Uniform on ±1 / √inputs."""
    bound = inputs**-0.5
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound, generator=generator))


def _tubal_scores(outputs: Tensor, tubes: TubeTransform) -> Tensor:
    return tubes(outputs.permute(2, 0, 1)).log_softmax(-1).square().mean(0) / -2


def _transform_for(outputs: Tensor, transform: TransformLike) -> TubeTransform:
    if outputs.ndim != 3:
        raise ValueError(
            f"outputs has shape {tuple(outputs.shape)}; it must be (samples, classes, tubes)"
        )
    build = _cached_transform if isinstance(transform, str) else _real_transform
    return build(transform, outputs.shape[2], outputs.dtype, outputs.device)


@torch.inference_mode(False)
def _real_transform(
    transform: TransformLike, length: int, dtype: torch.dtype, device: torch.device
) -> TubeTransform:
    tubes = TubeTransform(transform, length)
    tubes.require_real("the tubal softmax")
    return tubes.to(device, dtype)


_cached_transform = functools.lru_cache(maxsize=8)(_real_transform)
