"""Values for a tile's gaps that cost few bits. They are coded with the rest, and never returned.

A gap starts as the mean of its surroundings. Then, in turn, the tile is cut down to what is cheap
to code, its large triplets and cosines, and the valid entries are put back. What counts as large
falls from the data's spread to the allowed error.
"""

import math

import numpy as np
import scipy.fft

from tprod.arrays import Array
from tprod.compression.layout import Layout
from tprod.runtime.threads import thread_count

_SWEEPS = 3
_MOST_RANK = 12
# Small tiles get more rounds, since they cost little and each of their bytes counts for more.
_FEWEST_ROUNDS, _MOST_ROUNDS, _ENTRIES_IN_ALL_ROUNDS = 16, 60, 2**23
_MOMENTUM = 0.7
_LAST_LEVEL = 2
"""Times the allowed error of an entry."""
_FAINTEST_FACE = 0.1
"""A face whose entries are this much of the level is left out of a round."""
# Triplets must stand out further than cosines, or they would pass noise on into the gaps.
_TRIPLET_MARGIN = 3


def filled(values: Array, gaps: Array, layout: Layout, noise: float) -> Array:
    """`values`, which are 0 in the gaps. `noise` is the root of the error allowed per entry."""
    tensor = values.transpose(layout.order)
    holes = np.ascontiguousarray(gaps.transpose(layout.order)).reshape(*tensor.shape[:2], -1)
    peak = float(max(values.max(), -values.min()))
    if not noise or not peak:
        return values
    work = (tensor / peak).astype(np.float32 if noise > 1e-4 * peak else np.float64, order="C")
    work = _from_surroundings(work.reshape(holes.shape), ~holes)

    rounds = min(max(_ENTRIES_IN_ALL_ROUNDS // work.size, _FEWEST_ROUNDS), _MOST_ROUNDS)
    last = _LAST_LEVEL * min(noise / peak, 1)
    levels = np.geomspace(max(3 * float(work.std()), last), last, rounds)
    simplifier, previous = _Simplifier(work, layout, tensor.shape[2:]), work[holes]
    for level in levels.tolist():
        guess = simplifier.simplified(work, level)[holes]
        work[holes] = guess + _MOMENTUM * (guess - previous)
        previous = guess
    work[holes] = previous
    guesses = work.reshape(tensor.shape).transpose(np.argsort(layout.order))
    return np.multiply(guesses, peak, out=values.copy(), where=gaps, dtype=np.float64)


class _Simplifier:
    """Keeps the triplets and cosines of each face that stand above a level."""

    def __init__(self, work: Array, layout: Layout, tubes: tuple[int, ...]) -> None:
        rows, columns, length = work.shape
        self._fixed = None
        if layout.transform != "hosvd":
            matrix = layout.domain(tubes).to_tensor(np.eye(length)[..., None])
            self._fixed = matrix.reshape(length, length).astype(work.dtype)
        # Each round takes one step of subspace iteration from the last one's vectors.
        rank = min(_MOST_RANK, min(rows, columns) // 3)
        start = np.random.default_rng(0).standard_normal((length, columns, rank))
        self._right = start.astype(work.dtype)

    def simplified(self, work: Array, level: float) -> Array:
        rows, columns, length = work.shape
        tubes = work.reshape(-1, length)
        matrix = self._fixed
        if matrix is None:
            matrix = np.linalg.eigh(tubes.T @ tubes).eigenvectors.T[::-1]
        faces = matrix @ tubes.T
        used = np.flatnonzero(np.vecdot(faces, faces) > (_FAINTEST_FACE * level) ** 2 * len(tubes))
        faces = faces[used].reshape(-1, rows, columns)
        simple = self._large_triplets(
            faces, used, _TRIPLET_MARGIN * level * math.sqrt(rows + columns)
        )
        simple += _large_cosines(faces - simple, level)
        return (simple.reshape(len(used), len(tubes)).T @ matrix[used]).reshape(work.shape)

    def _large_triplets(self, faces: Array, used: Array, level: float) -> Array:
        left = np.linalg.qr(faces @ self._right[used]).Q
        turn, values, right = np.linalg.svd(left.mT @ faces, full_matrices=False)
        self._right[used] = right.mT
        return (left @ turn * _shrunk(values, level)[:, None]) @ right


def _large_cosines(faces: Array, level: float) -> Array:
    options = {"axes": (1, 2), "norm": "ortho", "overwrite_x": True, "workers": thread_count()}
    return scipy.fft.idctn(_shrunk(scipy.fft.dctn(faces, **options), level), **options)


def _shrunk(values: Array, level: float) -> Array:
    """Large ones stay, and those below the level fade."""
    squares = values**2
    return values * (squares / (squares + level**2))


def _from_surroundings(sums: Array, counts: Array) -> Array:
    """The mean of each entry's valid values, or else of its neighbours' on a coarser grid."""
    from scipy.ndimage import uniform_filter1d  # Only data with gaps pays for this import.

    is_gap = counts == 0
    means = sums / np.maximum(counts, 1, dtype=sums.dtype)
    if not is_gap.any():
        return means
    # Only a face that has no valid entry at all is filled from other faces.
    axes = [axis for axis in (0, 1) if sums.shape[axis] > 1] or [2]
    counts = counts.astype(sums.dtype)
    for axis in axes:
        sums, counts = _in_pairs(sums, axis), _in_pairs(counts, axis)
    guess = _from_surroundings(sums, counts)
    for axis in axes:
        guess = guess.take(np.arange(means.shape[axis]) // 2, axis)
    np.copyto(means, guess, where=is_gap)
    for axis in axes * _SWEEPS:
        np.copyto(means, uniform_filter1d(means, 3, axis), where=is_gap)
    return means


def _in_pairs(array: Array, axis: int) -> Array:
    line = np.moveaxis(array, axis, 0)
    pairs = line[::2].copy(order="K")
    pairs[: len(line) // 2] += line[1::2]
    return np.moveaxis(pairs, 0, axis)
