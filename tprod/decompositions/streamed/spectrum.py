"""The singular values and right vectors of streamed faces."""

import numpy as np

from tprod.arrays import Array, lazy, precision
from tprod.decompositions.streamed.passes import Stream
from tprod.facewise.gram_svd import values_from_gram
from tprod.facewise.routines.primitives import adjoint, eigenvectors, reduce_hermitian
from tprod.facewise.svd import thin_svd
from tprod.runtime.kernels import kernel
from tprod.runtime.schedule import map_faces
from tprod.runtime.threads import split

# A pass holds a square matrix for each face in it. More faces than this many blocks' worth take
# further passes.
_BLOCKS_OF_SQUARES = 2


class Spectrum:
    """From Gram matrices, which is quick. With `is_stable`, from QR, which suits any spectrum."""

    def __init__(self, stream: Stream, is_stable: bool) -> None:
        self._stream, self.is_stable, domain = stream, is_stable, stream.domain
        square_bytes = stream.side**2 * domain.face_dtype.itemsize
        self._groups = split(domain.count, _BLOCKS_OF_SQUARES * lazy.block_bytes() // square_bytes)
        self._kept: Array = None

    def leading(self, count: int) -> tuple[Array, Array]:
        """All values (faces, side), which are NaN if the squares overflow, and `count` vectors."""
        real, found = self._stream.domain.real_faces, []
        for faces in self._groups:
            squares = self._kept
            if squares is None:
                squares = (self._stream.triangle if self.is_stable else self._stream.gram)(faces)
                self._kept = squares if len(self._groups) == 1 else None
            solve = _from_triangle if self.is_stable else _from_gram
            own = None if real is None else real[faces]
            found.append(map_faces(solve.using(count=count), squares, real=own))
        values, vectors = map(np.concatenate, zip(*found, strict=True))
        return values, vectors.astype(self._stream.domain.face_dtype, copy=False)


@kernel(bound_by="scipy")
def _from_triangle(upper: Array, *, count: int) -> tuple[Array, Array]:
    _, values, right_h, _ = thin_svd(upper)
    return values, adjoint(right_h[:, :count])


@kernel(bound_by="scipy")
def _from_gram(lower: Array, *, count: int) -> tuple[Array, Array]:
    peaks = np.abs(np.linalg.diagonal(lower)).max(axis=1)
    limits = precision(lower)
    if not (np.isfinite(peaks).all() and ((peaks == 0) | (peaks > limits.tiny / limits.eps)).all()):
        return np.full(lower.shape[:2], np.nan), np.zeros_like(lower[..., :count])
    peaks[peaks == 0] = 1
    reduced = reduce_hermitian(lower / peaks[:, None, None])
    values = values_from_gram(reduced) * np.sqrt(peaks)[:, None]
    return values, eigenvectors(reduced, count)
