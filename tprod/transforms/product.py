"""The ⋆M product of tensors and of their stacks of faces."""

import math
from collections.abc import Callable

import numpy as np

from tprod.arrays import (
    Array,
    caller_uses_torch,
    cast,
    is_torch,
    run_on_host,
    suits_host,
    tracks_gradients,
)
from tprod.arrays.host import to_torch
from tprod.runtime.schedule import is_recorded_on_host
from tprod.runtime.threads import for_each, split, thread_count, without_blas_threads
from tprod.transforms import blocks
from tprod.transforms.codecs import BLOCK_BYTES, Codec, DensePairs, Staged
from tprod.transforms.domain import Domain
from tprod.transforms.fourier import Fourier

# Fewer multiplications than this are done before a thread would have woken.
_LITTLE_WORK = 2**22
# A slab of rows must be this tall to pay for reading all of the right operand, or half of that
# where it stays in cache.
_SLAB_ROWS = 48
# Operands and their faces up to this size stay in the outer cache.
_CACHE_BYTES = 2**24
# Up to this many faces, three real products for each pair beat complex ones and their transposing.
_MOST_AS_REAL_NUMPY, _MOST_AS_REAL_TORCH = 21, 33


def multiply_tensors(domain: Domain, left: Array, right: Array) -> Array:
    """Transform, multiply the faces, transform back."""
    # Under autograd the faces must be copies, so that the user may overwrite the operands.
    if domain.is_trivial and not (tracks_gradients(left) or tracks_gradients(right)):
        faces = (cast(x, domain.dtype).reshape(1, *x.shape[:2]) for x in (left, right))
        return multiply_faces(*faces).reshape(len(left), right.shape[1], *domain.tubes)
    if not isinstance(left, np.ndarray):
        if domain.is_recorded(left) or domain.is_recorded(right):
            return domain.to_tensor(multiply_faces(domain.to_faces(left), domain.to_faces(right)))
        return _multiply_in_torch(domain, left, right)
    if caller_uses_torch.get() and _suits_torch(domain, left, right):
        return _multiply_in_torch(domain, to_torch(left), to_torch(right)).numpy()
    codec = _product_codec(domain, left)
    return _by_slabs(
        codec,
        lambda rows: blocks.to_faces(codec, left[rows]),
        len(left),
        blocks.to_faces(codec, right),
        domain.tubes,
    )


def _multiply_in_torch(domain: Domain, left: Array, right: Array) -> Array:
    codec = _product_codec(domain, left)
    faces = blocks.to_faces(codec, left) @ blocks.to_faces(codec, right)
    return blocks.to_tensor(codec, faces, domain.tubes)


def _suits_torch(domain: Domain, left: Array, right: Array) -> bool:
    """While all fits in cache, torch's faster FFT counts for more than our blocking."""
    return (
        isinstance(domain.codec, Staged)
        and domain.transform == Fourier()
        and all(x.flags.writeable and min(x.strides) >= 0 for x in (left, right))
        and left.nbytes + right.nbytes < _CACHE_BYTES
    )


def _product_codec(domain: Domain, array: Array) -> Codec:
    """Short tubes take three real products for each pair of faces, and need no transposing."""
    if is_torch(array) and not array.is_cpu and domain.real_faces is not None:
        is_short = domain.count <= 16 * domain.dtype.itemsize + 1 and not domain.is_trainable
        return domain.dense if is_short else domain.codec
    most = _MOST_AS_REAL_TORCH if is_torch(array) else _MOST_AS_REAL_NUMPY
    if isinstance(domain.codec, DensePairs) and domain.count <= most:
        return domain.dense
    return domain.codec_for(array)


def _by_slabs(
    codec: Codec, left: Callable[[slice], Array], rows: int, right: Array, tubes: tuple[int, ...]
) -> Array:
    """Each slab of rows is got from `left`, multiplied and transformed back while in cache."""
    _, inner, columns = right.shape

    def slab(part: slice, out: Array = None) -> Array:
        return blocks.to_tensor(codec, _multiply_on_host(left(part), right), tubes, out)

    least = _SLAB_ROWS // 2 if right.nbytes < 4 * BLOCK_BYTES else _SLAB_ROWS
    if rows * len(right) * inner * (columns + 32) < _LITTLE_WORK or rows < least * thread_count():
        return slab(slice(None))
    row_bytes = max(inner, columns) * math.prod(tubes) * codec.dtype.itemsize
    height = max(2 * _SLAB_ROWS, BLOCK_BYTES // row_bytes, min(inner, columns))
    product = np.empty((rows, columns, *tubes), codec.dtype)
    for_each(lambda part: slab(part, product[part]), split(rows, height, thread_count()))
    return product


def multiply_faces(left: Array, right: Array) -> Array:
    """The product of two stacks, face by face."""
    if suits_host(left) and suits_host(right):
        return run_on_host(_multiply_on_host, left, right)
    least = _LITTLE_WORK * (1 if left.is_complex() else 16)
    if not is_recorded_on_host(left, right) or left.numel() * right.shape[2] < least:
        return left @ right
    from tprod.runtime.recording import Multilinear

    return Multilinear.apply(multiply_faces, _ADJOINTS, left, right)


_ADJOINTS = (
    lambda gradient, right: multiply_faces(gradient, right.mH),
    lambda gradient, left: multiply_faces(left.mH, gradient),
)


def _multiply_on_host(left: Array, right: Array) -> Array:
    if left.size * (right.shape[2] + 32) < _LITTLE_WORK:
        return without_blas_threads(left[0].size * right.shape[2], np.matmul, left, right)
    count, threads = len(left), thread_count()
    product = np.empty((count, left.shape[1], right.shape[2]), np.result_type(left, right))
    if count >= 4 * threads:
        parts = [(faces, slice(None)) for faces in split(count, count, threads)]
    else:
        # BLAS shares out a few faces best, but its threads would clash with torch's.
        rows, shares = left.shape[1], threads if caller_uses_torch.get() else 1
        parts = [(slice(None), part) for part in split(rows, rows, shares)]
    for_each(lambda part: np.matmul(left[part], right[part[0]], out=product[part]), parts)
    return product


def multiply_into_tensor(domain: Domain, left: Array, right: Array) -> Array:
    """The tensor whose faces are the products of two stacks, without holding all those faces."""

    def on_host(left: Array, right: Array) -> Array:
        return _by_slabs(
            domain.codec, lambda rows: left[:, rows], left.shape[1], right, domain.tubes
        )

    if domain.suits_host(left) and domain.suits_host(right):
        return run_on_host(on_host, left, right)
    return domain.to_tensor(multiply_faces(left, right))
