"""Which faces of a real tensor are conjugates of others, so that only one of each pair is kept."""

import math

import numpy as np

from tprod.arrays import Array


class Pairing:
    """The pairs among all faces, which are numbered in row-major order over the tube axes.

    A real FFT along `half_axis` computes about half of the faces. With two or more complex axes
    that half still holds pairs, so the faces that are stored can be fewer again.
    """

    def __init__(
        self, lengths: tuple[int, ...], partners: list[Array] | None, half_axis: int | None
    ) -> None:
        faces = np.arange(math.prod(lengths))
        grid = faces.reshape(lengths)
        partner = faces if partners is None else grid[np.ix_(*partners)].ravel()
        if half_axis is not None:
            grid = grid.take(range(lengths[half_axis] // 2 + 1), axis=half_axis)
        computed = np.zeros(len(faces), bool)
        computed[grid] = True
        stored = computed & (~computed[partner] | (faces <= partner))

        self.computed_shape: tuple[int, ...] = grid.shape
        self.computed: Array = grid.ravel()
        self.stored: Array = np.flatnonzero(stored)
        self.source: Array = (np.cumsum(stored) - 1)[np.where(stored, faces, partner)]
        """For every face, the position in the stack of itself or of its conjugate."""
        self.multiplicity: Array = np.bincount(self.source)
        """For every stored face, how many faces it stands for: 1 or 2."""
        self.is_conjugated: Array = ~stored
