"""Which library an array belongs to, and the ways between NumPy and torch."""

import sys
from contextvars import ContextVar
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any
"""A NumPy array or a torch tensor."""

serves_torch = ContextVar("serves_torch", default=False)
"""Whether the caller's latest tensor was torch's, which decides whose threads NumPy's work gets."""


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
    """Whether `torch.func`, forward-mode differentiation or a tracer is following `tensor`."""
    torch = sys.modules["torch"]
    return (
        torch._C._functorch.is_functorch_wrapped_tensor(tensor)
        or torch._C._functorch.is_legacy_batchedtensor(tensor)
        or torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None
        or torch.jit.is_tracing()
    )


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


def is_recorded_on_host(*tensors: Array) -> bool:
    """Whether autograd is all that keeps `host_view` from them."""
    if isinstance(tensors[0], np.ndarray) or not any(tensor.requires_grad for tensor in tensors):
        return False
    torch = sys.modules["torch"]
    return (
        torch.is_grad_enabled()
        and all(map(is_plain_cpu, tensors))
        and not (is_within_torch_func() or torch.is_autocast_enabled("cpu"))
    )


def is_within_torch_func() -> bool:
    return sys.modules["torch"]._C._are_functorch_transforms_active()


def host_view(array: Array) -> Array | None:
    """`array` as a NumPy array over the same memory, or None where torch must do the work."""
    if isinstance(array, np.ndarray):
        return array
    if (array.requires_grad and sys.modules["torch"].is_grad_enabled()) or not is_plain_cpu(array):
        return None
    serves_torch.set(True)
    return array.numpy(force=True)


def to_numpy(array: Array) -> Array:
    """The values of `array` on the host, outside any autograd graph."""
    return array.numpy(force=True) if is_torch(array) else np.asarray(array)


def convert_like(values: Array, like: Array) -> Array:
    """The NumPy array `values` in the library and on the device of `like`."""
    if isinstance(like, np.ndarray):
        return values
    tensor = sys.modules["torch"].from_numpy(values)
    return tensor if like.is_cpu else tensor.to(like.device)


def export(values: Array, as_torch: bool) -> Array:
    """A result for the user, who may have passed a torch tensor that NumPy stood in for."""
    if not as_torch or is_torch(values):
        return values
    return sys.modules["torch"].from_numpy(np.asarray(values))


def detach(array: Array) -> Array:
    return array if isinstance(array, np.ndarray) else array.detach()


def fresh_copy(array: Array) -> Array:
    """`array` in row-major memory of its own."""
    if isinstance(array, np.ndarray):
        return array.copy()
    # torch copies a transposed matrix on one thread, but anything of more axes on all.
    return array[None].clone(memory_format=sys.modules["torch"].contiguous_format).squeeze(0)
