"""Weights and checkpoints in tprod's model files, which hold no code."""

import os
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

import torch

from tprod.arrays import to_numpy
from tprod.io import models
from tprod.transforms.saving import describe, rebuild


def save(path: str | os.PathLike[str], kind: str, state: Mapping[str, Any]) -> None:
    models.save_state(path, kind, state, _describe)


def loading(
    path: str | os.PathLike[str], kind: str, device: str | torch.device = "cpu"
) -> AbstractContextManager[dict[str, Any]]:
    def restore(found: dict[str, Any]) -> Any:
        if "$tensor" not in found:
            return rebuild(found)
        tensor = torch.tensor(found["$tensor"], device=device)
        return tensor.bfloat16() if found.get("bfloat16") else tensor

    return models.loading_state(path, kind, restore)


def _describe(value: Any) -> dict[str, Any]:
    if not isinstance(value, torch.Tensor):
        return describe(value)
    if value.dtype == torch.bfloat16:  # NumPy has none. float32 holds each of its values.
        return {"$tensor": to_numpy(value.float()), "bfloat16": True}
    return {"$tensor": to_numpy(value)}
