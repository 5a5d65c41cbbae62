"""Which library an array belongs to, and the ways between NumPy and torch."""

import itertools
import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any
"""A NumPy array or a torch tensor."""


def is_torch(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def namespace(array: Array) -> Any:
    """The array API namespace of `array`."""
    if isinstance(array, np.ndarray | np.generic):
        return np
    from array_api_compat import torch

    return torch


def tracks_gradients(array: Array) -> bool:
    """Whether torch is recording, or transforming, the operations on `array`."""
    if isinstance(array, np.ndarray) or not is_torch(array):
        return False
    torch = sys.modules["torch"]
    if array.requires_grad and torch.is_grad_enabled():
        return True
    return not torch.compiler.is_compiling() and is_transformed(array)


def is_transformed(tensor: Array) -> bool:
    """Whether `torch.func`, a batch of gradients, forward mode or a tracer follows `tensor`."""
    torch = sys.modules["torch"]
    return (
        torch.func.debug_unwrap(tensor, recurse=False) is not tensor
        or (tensor.layout is torch.strided and not _has_memory(tensor))
        or torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None
        or torch.jit.is_tracing()
    )


def _has_memory(tensor: Array) -> bool:
    try:
        tensor.untyped_storage()
    except RuntimeError:
        return False
    return True


def is_plain_cpu(tensor: Array) -> bool:
    """Whether NumPy can stand in for torch on `tensor`, but for ordinary autograd."""
    torch = sys.modules["torch"]
    return (
        tensor.is_cpu
        and type(tensor) in (torch.Tensor, torch.nn.Parameter)  # Subclasses watch operations.
        and tensor.dtype is not torch.bfloat16
        and not torch.compiler.is_compiling()
        and not is_transformed(tensor)
    )


def to_numpy(array: Array) -> Array:
    """The values of `array` on the host, outside any autograd graph."""
    return array.numpy(force=True) if is_torch(array) else np.asarray(array)


def convert_like(values: Array, like: Array) -> Array:
    """The NumPy array `values` in the library and on the device of `like`."""
    if isinstance(like, np.ndarray):
        return values
    tensor = sys.modules["torch"].from_numpy(values)
    return tensor if like.is_cpu else tensor.to(like.device)


def detach(array: Array) -> Array:
    return array if isinstance(array, np.ndarray) else array.detach()


def fresh_copy(array: Array) -> Array:
    """`array` in row-major memory of its own."""
    if isinstance(array, np.ndarray):
        return array.copy()
    # torch copies a transposed matrix on one thread, but anything of more axes on all.
    return array[None].clone(memory_format=sys.modules["torch"].contiguous_format).squeeze(0)


def joined(stacks: Sequence[Array], axis: int) -> Array:
    """`concat`. torch can batch gradients through `cat`, but not through that alias of it."""
    xp = namespace(stacks[0])
    return (np.concatenate if xp is np else xp.cat)(stacks, axis)


def pieces(array: Array, lengths: list[int]) -> Sequence[Array]:
    """Views of consecutive parts of the last axis."""
    if is_torch(array):
        return array.split(lengths, dim=-1)
    ends = itertools.accumulate(lengths, initial=0)
    return [array[..., start:stop] for start, stop in itertools.pairwise(ends)]
