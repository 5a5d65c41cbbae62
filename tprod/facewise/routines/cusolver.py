"""cuSOLVER's batched Hermitian eigensolver, from the library that torch has loaded.

Above 32 × 32, torch 2.11 solves a stack's matrices one after another.
"""

import ctypes
import functools
import os
import threading
from ctypes import byref, c_int, c_int64, c_size_t, c_void_p
from typing import Any

import torch
from torch import Tensor

_TYPES = {torch.float32: 0, torch.float64: 1, torch.complex64: 4, torch.complex128: 5}
_NAMES = ("libcusolver.so.12", "libcusolver.so.11", "cusolver64_12.dll", "cusolver64_11.dll")
_WITH_VECTORS, _UPPER = 1, 1
# One call takes fewer than 2³¹ entries, and its workspace grows with each matrix.
_MOST_ENTRIES, _MOST_MATRICES = 2**27, 2**12
_TORCH_BATCHES_UP_TO = 32
# A matrix that outgrows a block's shared memory takes the batched routine about eight times as long
# as torch's, however many there are beside it.
_SHARED_BYTES, _FEWEST_LARGE = 96 * 2**10, 8

_lock = threading.Lock()


@functools.cache
def _library() -> Any:
    for name in _NAMES:
        try:
            library = ctypes.CDLL(name, getattr(os, "RTLD_NOLOAD", 0))
        except OSError:
            continue
        return library if hasattr(library, "cusolverDnXsyevBatched") else None
    return None


def suits(stack: Tensor) -> bool:
    count, size, _ = stack.shape
    if size <= _TORCH_BATCHES_UP_TO or (count < _FEWEST_LARGE and stack[0].nbytes > _SHARED_BYTES):
        return False
    if not _library.cache_info().currsize:  # torch loads the library at its first use.
        torch.linalg.eigh(torch.eye(2, device=stack.device))
    return torch.version.hip is None and _library() is not None


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(_library(), f"cusolverDn{name}")(*arguments):
        raise RuntimeError(f"cuSOLVER's {name} failed with status {status}")


@functools.cache
def _handles(device: torch.device, stream: int) -> tuple[c_void_p, c_void_p]:
    solver, settings = c_void_p(), c_void_p()
    _call("Create", byref(solver))
    _call("SetStream", solver, c_void_p(stream))
    _call("CreateParams", byref(settings))
    return solver, settings


def eigh(lower: Tensor) -> tuple[Tensor, Tensor]:
    """Rising eigenvalues, NaN where they fail, and eigenvectors, without waiting for the device."""
    count, size, _ = lower.shape
    # cuSOLVER reads by columns, so it sees the conjugate matrices, by their upper triangles.
    vectors = lower.resolve_conj().clone(memory_format=torch.contiguous_format)
    values = vectors.real.new_empty(count, size)
    status = torch.empty(count, dtype=torch.int32, device=lower.device)
    length = max(1, min(_MOST_ENTRIES // size**2, _MOST_MATRICES))
    with _lock, torch.cuda.device(lower.device):
        for parts in zip(*(x.split(length) for x in (vectors, values, status)), strict=True):
            _solve(*parts)
    return values.masked_fill_(status[:, None] != 0, torch.nan), vectors.mH.resolve_conj()


def _solve(matrices: Tensor, values: Tensor, status: Tensor) -> None:
    count, size = map(c_int64, values.shape)
    kind = c_int(_TYPES[matrices.dtype])
    problem = (
        *_handles(matrices.device, torch.cuda.current_stream().cuda_stream),
        *(_WITH_VECTORS, _UPPER, size, kind, _address(matrices), size),
        *(_TYPES[values.dtype], _address(values), kind),
    )
    on_device, on_host = c_size_t(), c_size_t()
    _call("XsyevBatched_bufferSize", *problem, byref(on_device), byref(on_host), count)
    # cuSOLVER 11.7.1 reads parts of the workspace before it has written them.
    workspace = torch.zeros(on_device.value, dtype=torch.uint8, device=matrices.device)
    workspaces = _address(workspace), on_device, ctypes.create_string_buffer(on_host.value), on_host
    _call("XsyevBatched", *problem, *workspaces, _address(status), count)


def _address(tensor: Tensor) -> c_void_p:
    return c_void_p(tensor.data_ptr())
