"""The files in which MNIST, Fashion-MNIST and CIFAR-10 are distributed."""

import io
import math
import pickle
import pickletools
from typing import Any

import numpy as np

from tprod.arrays import Array
from tprod.io.arrays.matlab_elements import check_elements

_CIFAR_PIXELS = 3 * 32 * 32


def decode_idx(content: bytes, axes: int) -> Array:
    if content[:4] != bytes([0, 0, 8, axes]) or len(content) < 4 + 4 * axes:
        raise ValueError(f"it is not an IDX file of bytes with {axes} axes")
    shape = np.frombuffer(content, ">u4", axes, offset=4).tolist()
    values = np.frombuffer(content, np.uint8, offset=4 + 4 * axes)
    if len(values) != math.prod(shape):
        raise ValueError(f"it has {len(values):,} bytes for shape {tuple(shape)}; fetch it again")
    return values.reshape(shape)


def decode_cifar(name: str, content: bytes) -> tuple[Array, Array]:
    """Images (samples, 32, 32, 3) and labels from a batch of the binary, MATLAB or Python form."""
    if name.endswith(".bin"):
        if not content or len(content) % (1 + _CIFAR_PIXELS):
            raise ValueError("it does not end with a whole image; fetch it again")
        records = np.frombuffer(content, np.uint8).reshape(-1, 1 + _CIFAR_PIXELS)
        pixels, labels = records[:, 1:], records[:, 0]
    elif name.endswith(".mat"):
        import scipy.io

        check_elements(io.BytesIO(content))
        variables = scipy.io.loadmat(io.BytesIO(content))
        pixels, labels = variables["data"], variables["labels"].ravel()
    else:
        # The unpickler sets memory aside for whatever lengths and positions the file claims.
        for operation, position, _ in pickletools.genops(content):
            if operation.name.endswith("PUT") and int(position or 0) > len(content):
                raise ValueError("it is damaged; fetch it again")
        batch = _InertUnpickler(io.BytesIO(content), encoding="bytes").load()
        batch = {key.decode() if isinstance(key, bytes) else key: x for key, x in batch.items()}
        pixels, labels = np.frombuffer(batch["data"].state[-1], np.uint8), np.array(batch["labels"])
    return pixels.reshape(len(labels), 3, 32, 32).transpose(0, 2, 3, 1), labels


class _Inert:
    """Stands in for NumPy's classes, and only keeps the state that it is given."""

    def __init__(self, *arguments: Any) -> None:
        self.state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _InertUnpickler(pickle.Unpickler):
    """The Python form is a pickle. This one imports nothing, so the file can run no code."""

    def find_class(self, module: str, name: str) -> Any:
        if name not in ("_reconstruct", "ndarray", "dtype"):
            raise ValueError(f"it asks to run {module}.{name}, which no CIFAR-10 batch does")
        return _Inert
