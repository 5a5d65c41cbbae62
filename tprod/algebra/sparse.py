"""Square tensors of which few tubes are not zero, such as the adjacency of a dynamic graph."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse

from tprod.arrays import Array
from tprod.runtime.threads import split

_ENTRIES_AT_ONCE = 2**24


class SparseTensor(NamedTuple):
    """A tensor (size, size, length) whose tube at (rows[p], columns[p]) is `tubes[:, p]`.

    The tubes are sparse too, so a banded M transforms them with one sparse product.
    """

    size: int
    rows: Array
    columns: Array
    tubes: Any
    """A `scipy.sparse.csr_array` (length, positions)."""

    @classmethod
    def from_entries(
        cls, size: int, length: int, rows: Array, columns: Array, slices: Array, values: Array
    ) -> Self:
        """Entries at the same place add up."""
        keys, positions = np.unique(rows.astype(np.int64) * size + columns, return_inverse=True)
        places = slices.astype(np.int32), positions.astype(np.int32)
        tubes = scipy.sparse.csr_array((values, places), shape=(length, len(keys)))
        return cls(size, (keys // size).astype(np.int32), (keys % size).astype(np.int32), tubes)

    @classmethod
    def from_slices(cls, slices: Sequence[Any]) -> Self:
        """From a square matrix, sparse or not, for each frontal slice."""
        parts = [scipy.sparse.coo_array(matrix) for matrix in slices]
        shapes = {part.shape for part in parts}
        if len(shapes) != 1 or parts[0].shape != parts[0].shape[:1] * 2:
            raise ValueError(
                f"the slices have shapes {sorted(shapes)}; give square ones of one size"
            )
        rows, columns, values = map(
            np.concatenate, zip(*((*x.coords, x.data) for x in parts), strict=True)
        )
        if values.dtype.kind == "c" or not np.isfinite(values).all():
            raise ValueError("the slices hold NaN, infinite or complex entries; give real numbers")
        places = np.repeat(np.arange(len(parts)), [part.nnz for part in parts])
        return cls.from_entries(
            parts[0].shape[0], len(parts), rows, columns, places, values.astype(float)
        )

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.size, self.size, self.tubes.shape[0]

    def transformed(self, M: Array) -> Self:
        """The tensor whose frontal slices are this one's faces under the real matrix M."""
        return self._replace(tubes=scipy.sparse.csr_array(M.astype(self.tubes.dtype)) @ self.tubes)

    def slices(self) -> list[Any]:
        """The frontal slices, as `scipy.sparse.csr_array`s."""
        return [
            self._replace(tubes=self.tubes[t : t + 1]).block_diagonal().tocsr()
            for t in range(self.shape[2])
        ]

    def block_diagonal(self) -> Any:
        """The frontal slices along the diagonal of one `scipy.sparse.coo_array`."""
        side = self.size * self.shape[2]
        starts = np.arange(0, side, self.size).astype(np.int32 if side < 2**31 else np.int64)
        offsets, positions = np.repeat(starts, np.diff(self.tubes.indptr)), self.tubes.indices
        places = self.rows[positions] + offsets, self.columns[positions] + offsets
        return scipy.sparse.coo_array((self.tubes.data, places), shape=(side, side))

    def times_faces(self, M: Array, faces: Array) -> Array:
        """Its faces under M times `faces` (faces, size, columns), holding a few at a time."""
        return np.concatenate(list(self._products(M, faces))).reshape(faces.shape)

    def _products(self, M: Array, faces: Array) -> Iterator[Array]:
        for part in split(len(M), _ENTRIES_AT_ONCE // max(1, len(self.rows))):
            yield self.transformed(M[part]).block_diagonal() @ faces[part].reshape(
                -1, faces.shape[2]
            )
