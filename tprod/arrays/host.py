"""The round trip from torch: NumPy works on a CPU tensor's own memory, and torch gets the result.

"The host" is NumPy on the CPU. Its calls cost less than torch's, and our threads can share them.
"""

import dataclasses
import sys
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np

from tprod.arrays.libraries import Array, is_plain_cpu, is_torch

caller_uses_torch = ContextVar("caller_uses_torch", default=False)
"""True while NumPy works for a caller of torch, whose threads it should then borrow."""


def suits_host(array: Array) -> bool:
    """Whether it is NumPy's, or a CPU tensor that needs no gradient."""
    return isinstance(array, np.ndarray) or (
        not (array.requires_grad and sys.modules["torch"].is_grad_enabled()) and is_plain_cpu(array)
    )


def run_on_host(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Call it with torch tensors viewed as NumPy's, and if there were any, give torch's back.

    Each must be one that `suits_host`.
    """
    if not any(map(is_torch, (*arguments, *options.values()))):
        return function(*arguments, **options)
    views = {name: _viewed(value) for name, value in options.items()}
    return to_torch(for_torch(function, *map(_viewed, arguments), **views))


def for_torch(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Call it as work for a caller of torch."""
    token = caller_uses_torch.set(True)
    try:
        return function(*arguments, **options)
    finally:
        caller_uses_torch.reset(token)


def _viewed(value: Any) -> Any:
    return value.numpy(force=True) if is_torch(value) else value


def to_torch(result: Any) -> Any:
    """`result` with its NumPy arrays as tensors, also within tuples and dataclasses.

    A class that should keep some arrays in NumPy says which with a method `map_arrays`.
    """
    if isinstance(result, np.ndarray | np.generic):
        return sys.modules["torch"].from_numpy(np.asarray(result))
    if isinstance(result, tuple):
        return getattr(result, "_make", tuple)(map(to_torch, result))
    if hasattr(result, "map_arrays"):
        return result.map_arrays(to_torch)
    if dataclasses.is_dataclass(result) and not isinstance(result, type):
        return type(result)(
            *(to_torch(getattr(result, x.name)) for x in dataclasses.fields(result))
        )
    return result
