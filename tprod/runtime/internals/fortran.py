"""Calls into the BLAS and LAPACK that SciPy ships, through its Cython API.

SciPy's Python wrappers hold the GIL in routines that we need on several threads at once, and
NumPy's work in double precision only. Calls through ctypes have neither limit.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import cython_blas, cython_lapack

_PREFIXES = {"f": "s", "d": "d", "F": "c", "D": "z"}
_COMPLEX_NAMES = {
    "syrk": "herk",
    "sytrd": "hetrd",
    "ormtr": "unmtr",
    "orgqr": "ungqr",
    "ormbr": "unmbr",
    "syevd": "heevd",
}

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)

_CAPSULES = getattr(cython_blas, "__pyx_capi__", {}) | getattr(cython_lapack, "__pyx_capi__", {})

IS_AVAILABLE = {"dsyrk", "dsterf"} <= _CAPSULES.keys()
"""Whether SciPy still offers the routines' addresses. Without them, NumPy's routines serve."""

_IS_WIDE = IS_AVAILABLE and b"(int *" not in _capsule_name(_CAPSULES["dsterf"])
INTEGER = np.dtype(np.int64 if _IS_WIDE else np.intc)
"""The width of LAPACK's integers, which depends on how SciPy was built."""


@functools.cache
def _routine(name: str, code: str) -> Callable[..., None]:
    if code.isupper():
        name = _COMPLEX_NAMES.get(name, name)
    capsule = _CAPSULES[_PREFIXES[code] + name]
    signature = _capsule_name(capsule)
    pointers = [ctypes.c_void_p] * (signature.count(b",") + 1)
    return ctypes.CFUNCTYPE(None, *pointers)(_capsule_pointer(capsule, signature))


@functools.lru_cache(maxsize=1024, typed=True)
def _scalar(value: str | int) -> tuple[Any, int]:
    holder = np.array(value, dtype="S1" if isinstance(value, str) else INTEGER)
    return holder, holder.ctypes.data


def call_each(name: str, dtype: np.dtype, count: int, *arguments: Any) -> None:
    """Call the routine `name` (its real name, without the type's letter) once for each face.

    Strings and integers are read-only scalars. An array of two or more axes supplies its i-th
    item to the i-th call, and any other array is shared by all calls. Fortran sees a row-major
    matrix as its transpose.
    """
    routine = _routine(name, dtype.char)
    holders, starts, strides = [], [], []
    for argument in arguments:
        is_array = isinstance(argument, np.ndarray)
        holder, start = (argument, argument.ctypes.data) if is_array else _scalar(argument)
        holders.append(holder)
        starts.append(start)
        strides.append(holder.strides[0] if holder.ndim > 1 else 0)
    for addresses in (np.arange(count)[:, None] * strides + starts).tolist():
        routine(*addresses)


def statuses(count: int) -> Any:
    """Room for each call's `info`."""
    return np.zeros((count, 1), INTEGER)
