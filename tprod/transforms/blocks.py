"""Running a codec over a whole tensor. On the host, cache-sized blocks go to threads."""

import math
from collections.abc import Callable

import numpy as np

from tprod.arrays import Array, cast
from tprod.runtime.threads import for_each, split, without_blas_threads
from tprod.transforms.codecs import BLOCK_BYTES, Codec, Slices, Staged

Block = tuple[slice, slice, slice]

# Less than this is transformed in about the time that a second thread takes to wake.
_FEWEST_SHARED_BYTES = 2**21
# A thread holds up to three copies of its block. With this many blocks for each thread, all of them
# together hold under a fifth of the tensor, however many cores there are.
_BLOCKS_PER_THREAD = 16


def to_faces(codec: Codec, tensor: Array) -> Array:
    """The stack (faces, rows, columns) of a tensor of any dtype and memory order."""
    rows, columns = tensor.shape[:2]
    if not isinstance(tensor, np.ndarray) or tensor.size * codec.dtype.itemsize <= BLOCK_BYTES:
        tubes = cast(tensor, codec.dtype).reshape(rows * columns, -1)
        return _at_once(codec, codec.encode, tubes).reshape(-1, rows, columns)
    if is_column_major(tensor):
        return to_faces(codec, tensor.swapaxes(0, 1)).mT

    entries = math.prod(tensor.shape[2:])
    faces = np.empty((codec.count, rows * columns), codec.face_dtype)

    def encode(block: Block) -> None:
        tubes = cast(tensor[block[:2]], codec.dtype).reshape(-1, entries)
        codec.encode(tubes, out=faces[:, block[2]])

    _for_blocks(encode, codec, faces, rows, columns)
    return faces.reshape(-1, rows, columns)


def to_tensor(codec: Codec, faces: Array, tubes: tuple[int, ...], out: Array = None) -> Array:
    """The row-major tensor (rows, columns, *tubes) of a stack, written to `out` if given."""
    count, rows, columns = faces.shape
    entries = math.prod(tubes)
    flat = None if out is None else out.reshape(-1, entries)
    size = rows * columns * entries * codec.dtype.itemsize
    if not isinstance(faces, np.ndarray) or size <= BLOCK_BYTES:
        tensor = _at_once(codec, codec.decode, faces.reshape(count, -1), flat)
        return tensor.reshape(rows, columns, *tubes)
    result = np.empty((rows * columns, entries), codec.dtype) if flat is None else flat

    def decode(block: Block) -> None:
        codec.decode(faces[:, block[0], block[1]].reshape(count, -1), out=result[block[2]])

    _for_blocks(decode, codec, faces, rows, columns)
    return result.reshape(rows, columns, *tubes)


def _for_blocks(
    step: Callable[[Block], None], codec: Codec, faces: Array, rows: int, columns: int
) -> None:
    parts = tube_blocks(rows, columns, codec.tubes_per_block)
    if faces.nbytes < _FEWEST_SHARED_BYTES:
        for_each(step, parts, most_at_once=1, bound_by=None)
    else:
        for_each(step, parts, most_at_once=max(2, len(parts) // _BLOCKS_PER_THREAD))


def _at_once(codec: Codec, step: Callable[..., Array], block: Array, *out: Array) -> Array:
    if not isinstance(block, np.ndarray) or isinstance(codec, Staged | Slices):
        return step(block, *out)
    return without_blas_threads(block.size * codec.count, step, block, *out)


def is_column_major(tensor: Array) -> bool:
    return min(tensor.shape[:2]) > 1 and abs(tensor.strides[0]) < abs(tensor.strides[1])


def tube_blocks(rows: int, columns: int, most: int) -> list[Block]:
    """Runs of consecutive tubes: their rows, their columns, and their place in row-major order."""
    if columns <= most:
        return [
            (part, slice(None), slice(part.start * columns, part.stop * columns))
            for part in split(rows, most // columns, 2)
        ]
    return [
        (slice(row, row + 1), part, slice(row * columns + part.start, row * columns + part.stop))
        for row in range(rows)
        for part in split(columns, most)
    ]
