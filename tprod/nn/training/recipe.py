"""How a model is trained."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from tprod.arrays import require_count

_WARM_UP_SHARE = 0.15


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The settings of `train`."""

    epochs: int = 10
    batch_size: int | None = 100
    """None takes one step on all the data in each epoch."""
    learning_rate: float = 3e-3
    optimizer: Literal["adamw", "sgd"] = "adamw"
    """SGD has momentum 0.9. Without weight decay, AdamW is Adam."""
    weight_decay: float = 0.0
    schedule: Literal["one-cycle", "constant"] = "one-cycle"
    """One cycle rises to `learning_rate` in a straight line, and falls to 0 along a cosine."""
    validate_every: int = 1
    """Validation follows the first epoch, every so many after it, and the last."""
    patience: int | None = None
    """Stop after this many validations without a better score."""
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("epochs", "batch_size", "validate_every", "patience"):
            if name in ("epochs", "validate_every") or getattr(self, name) is not None:
                require_count(name, getattr(self, name))
        require_count("seed", self.seed, least=0)
        if not (0 < self.learning_rate < math.inf and 0 <= self.weight_decay < math.inf):
            raise ValueError(
                f"learning_rate is {self.learning_rate} and weight_decay is {self.weight_decay}; "
                "the first must be positive, and the second not negative"
            )
        if self.optimizer not in ("adamw", "sgd"):
            raise ValueError(f"optimizer is {self.optimizer!r}; use 'adamw' or 'sgd'")
        if self.schedule not in ("one-cycle", "constant"):
            raise ValueError(f"schedule is {self.schedule!r}; use 'one-cycle' or 'constant'")

    def rate_at(self, share: float) -> float:
        """The learning rate when this share of all steps is done."""
        if self.schedule == "constant":
            return self.learning_rate
        if share < _WARM_UP_SHARE:
            return self.learning_rate * share / _WARM_UP_SHARE
        fallen = (share - _WARM_UP_SHARE) / (1 - _WARM_UP_SHARE)
        return self.learning_rate * (1 + math.cos(math.pi * fallen)) / 2

    def build_optimizer(self, parameters: Iterable[Tensor]) -> torch.optim.Optimizer:
        """Its learning rate is a tensor on a CUDA device, where a `Step` can then record it."""
        trained = [parameter for parameter in parameters if parameter.requires_grad]
        device, decay = trained[0].device, self.weight_decay
        is_cuda = device.type == "cuda"
        fused = device.type in ("cpu", "cuda") and not any(x.is_complex() for x in trained)
        rate = torch.tensor(self.learning_rate, device=device) if is_cuda else self.learning_rate
        if self.optimizer == "sgd":
            return torch.optim.SGD(trained, rate, momentum=0.9, weight_decay=decay, fused=fused)
        return torch.optim.AdamW(trained, rate, weight_decay=decay, fused=fused, capturable=is_cuda)
