"""A tile as integers: their bytes, and the entries that they stand for."""

import functools
import math
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.fft

from tprod.arrays import Array
from tprod.compression.layout import Layout, Region
from tprod.compression.packing import bytes_to_integers, integers_to_bytes, pack, unpack
from tprod.io.container import DamagedError
from tprod.runtime.threads import Result, for_each, on_one_thread, thread_count
from tprod.transforms.blocks import to_tensor
from tprod.transforms.codecs import Dense

METHOD = 0
_START = struct.Struct("<BhdI")


class Face(NamedTuple):
    """One face in units of the step, with a DCT along its rows and its columns."""

    factors: Array
    """(rank, rows + columns): each triplet's σ-weighted left vector, then its right one."""
    entries: Array
    """In place of factors: the face's own entries in `scan_order`, up to the last that is not 0."""
    row: Array
    """The direction of the face's row of M, or nothing under a fixed transform."""

    def is_empty(self) -> bool:
        return not (self.factors.size or self.entries.size)


@functools.lru_cache(maxsize=4)
def scan_order(rows: int, columns: int) -> Array:
    """Positions in a face, from the lowest frequencies to the highest."""
    frequencies = np.arange(rows)[:, None] * columns + np.arange(columns) * rows
    return np.argsort(frequencies.ravel(), kind="stable")


def unit_rows(vectors: Array) -> Array:
    vectors = vectors.astype(np.float64, copy=False)
    return vectors / np.maximum(np.sqrt(np.vecdot(vectors, vectors)), 1)[..., None]


def spatial_dct(faces: Array, inverse: bool = False) -> Array:
    apply = scipy.fft.idctn if inverse else scipy.fft.dctn
    workers = thread_count() if faces.size > 2**16 else 1
    return apply(faces, axes=(1, 2), norm="ortho", overwrite_x=True, workers=workers)


def each_face(task: Callable[[int], Result], stack: Array) -> list[Result]:
    """Threads gain nothing on small faces, where the time goes to calls."""
    indices = range(len(stack))
    if stack[0].size > 2**15:
        return for_each(task, indices)
    return on_one_thread(lambda: [task(index) for index in indices])


@dataclass
class QuantisedTile:
    layout: Layout
    shape: tuple[int, ...]
    """In the array's own axis order."""
    step: float
    exponent: int
    """The step is in units of 2 ** exponent, which keeps extreme scales in range."""
    faces: list[Face]

    def to_bytes(self) -> bytes:
        counts = [(len(face.factors), len(face.entries)) for face in self.faces]
        pieces = [part.ravel() for face in self.faces for part in face]
        integers = np.concatenate([np.ravel(counts), *pieces], dtype=np.int64, casting="unsafe")
        start = _START.pack(METHOD, self.exponent, self.step, len(integers))
        return start + pack(integers_to_bytes(integers))

    @classmethod
    def from_bytes(cls, block: bytes, layout: Layout, shape: tuple[int, ...]) -> "QuantisedTile":
        method, exponent, step, count = _START.unpack_from(block)
        rows, columns, *tubes = (shape[axis] for axis in layout.order)
        length = math.prod(tubes)
        if (
            method != METHOD
            or not 0 < step < math.inf
            or count > length * (2 + 2 * rows * columns + length)
        ):
            raise DamagedError("a tile's start is not valid")
        integers = bytes_to_integers(unpack(block[_START.size :], 9 * count), count)
        ranks, entries = integers[: 2 * length].reshape(length, 2).T
        has_row = (layout.transform == "hosvd") & (ranks + entries > 0)
        sizes = np.column_stack([ranks * (rows + columns), entries, has_row * length]).ravel()
        fits = (ranks <= min(rows, columns)).all() and (entries <= rows * columns).all()
        if not fits or min(ranks.min(), entries.min()) < 0 or 2 * length + sizes.sum() != count:
            raise DamagedError("a tile's faces do not fill it")
        parts = np.split(integers[2 * length :], np.cumsum(sizes)[:-1])
        faces = [
            Face(factors.reshape(-1, rows + columns), own, row)
            for factors, own, row in zip(parts[0::3], parts[1::3], parts[2::3], strict=True)
        ]
        return cls(layout, shape, step, exponent, faces)

    def values(self, wanted: Region | None = None) -> Array:
        """The entries in units of 2 ** exponent, or only those in the `wanted` part of the tile."""
        order = self.layout.order
        rows, columns, *tubes = (self.shape[axis] for axis in order)
        by_rows, by_columns, *by_tubes = (wanted[axis] if wanted else slice(None) for axis in order)
        used = [index for index, face in enumerate(self.faces) if not face.is_empty()]
        if not used:
            return np.zeros(self.shape)[wanted or ...]
        weights = self._synthesis(used, tuple(tubes))[(slice(None), *by_tubes)] * self.step
        tubes, weights = weights.shape[1:], weights.reshape(len(used), -1)

        faces = [self.faces[index] for index in used]
        if weights.shape[1] <= min(4, len(faces)):
            # A band is one weighted sum of triplets, so the faces are never formed.
            planes = np.stack([_combine(faces, column, rows, columns) for column in weights.T])
            result = np.moveaxis(spatial_dct(planes, inverse=True)[:, by_rows, by_columns], 0, 2)
        else:
            planes = np.empty((len(faces), rows, columns))
            each_face(
                lambda i: np.copyto(planes[i], _combine([faces[i]], [1.0], rows, columns)), planes
            )
            planes = spatial_dct(planes, inverse=True)[:, by_rows, by_columns]
            result = to_tensor(Dense(weights, weights, planes.dtype), planes, weights.shape[1:])
        return result.reshape(*result.shape[:2], *tubes).transpose(np.argsort(order))

    def _synthesis(self, used: list[int], tubes: tuple[int, ...]) -> Array:
        """The rows of M for these faces, each in the shape of a tube."""
        if self.layout.transform == "hosvd":
            rows = unit_rows(np.array([self.faces[index].row for index in used]))
        else:
            rows = np.eye(len(self.faces))[used]
        return self.layout.domain(tubes).to_tensor(rows.T[..., None])[:, 0]


def _combine(faces: list[Face], weights: Array, rows: int, columns: int) -> Array:
    factors = np.concatenate([face.factors for face in faces])
    scales = np.repeat(weights, [len(face.factors) for face in faces])
    plane = (unit_rows(factors[:, :rows]).T * scales) @ factors[:, rows:].astype(
        np.float64, copy=False
    )
    for face, weight in zip(faces, weights, strict=True):
        if face.entries.size:
            plane.ravel()[scan_order(rows, columns)[: len(face.entries)]] += weight * face.entries
    return plane
