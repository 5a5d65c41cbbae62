"""Moving data to a device that the user names."""

import math
import sys
from typing import Any

import numpy as np

from tprod.arrays import extras
from tprod.arrays.dtypes import cast, numpy_dtype, working_dtype
from tprod.arrays.libraries import Array


def torch_device(device: Any) -> Any:
    """The `torch.device` of this name, if it works and has double precision, which MPS lacks."""
    try:
        import torch
    except ImportError:
        raise extras.missing("torch", f"device {device}") from None
    try:
        probe = torch.zeros(1, dtype=torch.float64, device=device)
        probe.item()
    except Exception as error:  # torch raises a different kind for each missing backend.
        cause = str(error).strip().splitlines()[0].split(". ")[0]
        raise ValueError(f"device {device} is not available ({cause}); use cpu") from None
    return probe.device


def to_device(array: Array, device: str) -> Array:
    """A NumPy `array` as it is for "cpu", and otherwise as a torch tensor on `device`."""
    if device == "cpu":
        return array
    place = torch_device(device)
    import torch

    # Bytes cross to the device as they are, and are widened there.
    dtype = np.dtype(np.uint8) if array.dtype == np.uint8 else working_dtype(array)
    sent = np.require(array, dtype, ["C", "W"])
    return cast(torch.from_numpy(sent).to(place), working_dtype(array))


def requested_dtype(dtype: Any) -> np.dtype:
    """The working dtype for a `dtype` argument, which may be NumPy's, torch's or None."""
    return numpy_dtype(dtype if _is_torchs(dtype) else np.dtype(dtype))


def placed(array: Array, dtype: Any, device: Any) -> Array:
    """A new NumPy `array` as a torch tensor, if the caller named a torch dtype or a device."""
    if device is None and not _is_torchs(dtype):
        return array
    import torch

    return torch.as_tensor(array, device=device)


def _is_torchs(dtype: Any) -> bool:
    return type(dtype).__module__ == "torch"


def free_bytes(tensor: Array) -> float:
    """What torch can still allocate beside `tensor`."""
    if not tensor.is_cuda:
        return math.inf
    cuda, device = sys.modules["torch"].cuda, tensor.device
    cached = cuda.memory_reserved(device) - cuda.memory_allocated(device)
    return cuda.mem_get_info(device)[0] + cached
