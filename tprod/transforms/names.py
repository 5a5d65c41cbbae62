"""From what users pass as `transform` to a `Domain`."""

import functools
from typing import Any, TypeAlias

import numpy as np

from tprod.arrays import Array, as_array, is_torch, tracks_gradients
from tprod.transforms.banded import Banded
from tprod.transforms.base import Identity, Transform
from tprod.transforms.cosine import Cosine
from tprod.transforms.domain import Domain
from tprod.transforms.explicit import Matrix
from tprod.transforms.fourier import Fourier
from tprod.transforms.haar import Haar
from tprod.transforms.hosvd import from_data
from tprod.transforms.projected import Projected

TransformLike: TypeAlias = str | Transform | Array | tuple[str | Transform | Array, ...]
"""A name, a `Transform` or a matrix, or a tuple with one for each tube axis."""

_NAMED: dict[str, Transform] = {
    "fft": Fourier(),
    "dct": Cosine(),
    "haar": Haar(),
    "identity": Identity(),
    "banded": Banded(),
    "banded-harmonic": Banded(weights="harmonic"),
}
NAMES = (*_NAMED, "hosvd")
"""The names that `transform=` takes."""

# Longer matrices are not kept alive in a cache. Pass a `Matrix` to invert one only once.
_LONGEST_CACHED = 512


def domain_for(
    transform: TransformLike,
    tubes: tuple[int, ...],
    dtype: np.dtype,
    data: Array | None = None,
    *,
    may_project: bool = False,
) -> Domain:
    """The domain of tensors with these tube axes and working dtype. "hosvd" needs `data`.

    With `may_project`, the caller accounts for the part of each tube that a projected M drops.
    """
    if type(transform) is str and transform in _NAMED:
        return _named_domain(transform, tubes, dtype)
    axes = max(1, len(tubes))
    given: Any = transform if _is_per_axis(transform) else (transform,) * axes
    if len(given) != axes:
        raise ValueError(
            f"transform names {len(given)} transforms, but the tensor has {axes} tube axes; "
            "give one for each axis after the second, or one for all"
        )
    transforms = tuple(_resolve(one, data, axis) for axis, one in enumerate(given, start=2))
    if not may_project and any(isinstance(one, Projected) for one in transforms):
        raise ValueError(
            "transform is a projected M, which drops part of each tube, and this needs all of it; "
            "use a square M, such as from_data gives without faces"
        )
    if any(one.is_trainable or (one.length or 0) > _LONGEST_CACHED for one in transforms):
        return Domain(transforms, tubes, dtype)
    return _cached_domain(transforms, tubes, dtype)


_cached_domain = functools.lru_cache(maxsize=32)(Domain)


@functools.lru_cache(maxsize=32)
def _named_domain(name: str, tubes: tuple[int, ...], dtype: np.dtype) -> Domain:
    return _cached_domain((_NAMED[name],) * max(1, len(tubes)), tubes, dtype)


def is_trainable(transform: TransformLike | None) -> bool:
    """Whether gradients must reach M."""
    if isinstance(transform, tuple | list):
        return any(map(is_trainable, transform))
    if isinstance(transform, Transform):
        return transform.current().is_trainable
    return tracks_gradients(transform)


def _is_per_axis(transform: Any) -> bool:
    """A list of rows is a matrix. A list of names, transforms or matrices is not."""
    return isinstance(transform, tuple | list) and all(
        isinstance(one, str | Transform) or np.ndim(one) == 2 for one in transform
    )


def _resolve(transform: Any, data: Array | None, axis: int) -> Transform:
    if isinstance(transform, Transform):
        return transform.current()
    if isinstance(transform, str) and transform.lower() in _NAMED:
        return _NAMED[transform.lower()]
    if isinstance(transform, str) and transform.lower() == "hosvd":
        if data is None:
            raise ValueError(
                "transform 'hosvd' would give a result under an M that you do not have; "
                "build M with tprod.transforms.from_data(A) and pass that"
            )
        if tracks_gradients(data):
            raise ValueError(
                "transform 'hosvd' has no gradient with respect to the data that it comes from; "
                "pass tprod.transforms.from_data(A), which holds M constant"
            )
        return from_data(data, axis)
    if type(transform) is np.ndarray and transform.dtype.kind in "fc":
        if transform.size <= _LONGEST_CACHED**2:
            return _cached_matrix(transform.tobytes(), transform.shape, transform.dtype)
    elif not (isinstance(transform, np.ndarray | list | tuple) or is_torch(transform)):
        raise ValueError(
            f"transform is {transform!r}; use one of {', '.join(NAMES)}, "
            "an invertible matrix, or an object from tprod.transforms"
        )
    return _explicit(as_array("transform", transform))


def _explicit(matrix: Array) -> Matrix:
    is_wide = matrix.ndim == 2 and matrix.shape[0] < matrix.shape[1]
    return Projected(matrix) if is_wide else Matrix(matrix)


@functools.lru_cache(maxsize=8)
def _cached_matrix(content: bytes, shape: tuple[int, ...], dtype: np.dtype) -> Matrix:
    return _explicit(np.frombuffer(content, dtype).reshape(shape))
