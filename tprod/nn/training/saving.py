"""Weights and checkpoints in tprod's model files, which hold no code."""

import os
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import nn

from tprod.io import models
from tprod.transforms.saving import describe, rebuild


class Savable(models.Savable):
    """For estimators below `tprod.estimators`, whose parameters may be transforms."""

    _conversions = describe, rebuild


def save(path: str | os.PathLike[str], kind: str, state: Mapping[str, Any]) -> None:
    models.save_state(path, kind, state, describe)


def loading(
    path: str | os.PathLike[str], kind: str, device: str | torch.device = "cpu"
) -> AbstractContextManager[dict[str, Any]]:
    return models.loading_state(path, kind, rebuild, device)


def load_weights(module: nn.Module, weights: Any) -> None:
    """Put saved weights into a module that was built from the saved settings.

    They must have its names, shapes and dtypes, where torch would cast them without a word.
    """
    models.require_like("weights", weights, module.state_dict())
    module.load_state_dict(weights)
