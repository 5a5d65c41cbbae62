"""A t-SVD whose factors are Dask arrays."""

import functools
from typing import Any, Self

import numpy as np

from tprod.algebra.mtensor import MTensor
from tprod.arrays import Array, lazy
from tprod.decompositions.result import TSVD, Origin
from tprod.facewise.triplets import Truncation
from tprod.transforms import Domain
from tprod.transforms.product import multiply_into_tensor


class LazyTSVD(TSVD):
    """`U`, `S`, `V`, `singular_values` and `to_tensor()` are Dask arrays. Errors are at hand.

    The factor on the longer side takes one more pass over the data each time it is computed.
    `compute()` gives an ordinary result in memory, which `factors` and `face_factors()` are from.
    """

    def __init__(self, domain: Domain, triplets: Truncation, origin: Origin) -> None:
        left, right_h = (lazy.wrapped(x, chunks=-1) for x in (triplets.left, triplets.right_h))
        super().__init__(domain, triplets._replace(left=left, right_h=right_h), origin)

    @classmethod
    def from_whole(cls, fit: TSVD) -> Self:
        """From an ordinary result in memory."""
        return cls(fit.domain, fit.padded, fit.origin._replace(ranks=fit.face_ranks))

    def compute(self) -> TSVD:
        left, right_h = lazy.compute(self.triplets.left, self.triplets.right_h)
        return TSVD(self.domain, self.triplets._replace(left=left, right_h=right_h), self.origin)

    def update(self, more: Any, rank: int | None = None) -> TSVD:
        return self.compute().update(more, rank)

    def left_faces(self) -> Array:
        return lazy.compute(self.triplets.left)[0]

    @functools.cached_property
    def U(self) -> Array:
        return self._tensor(self.triplets.left)

    @property
    def S(self) -> Array:
        return lazy.wrapped(super().S, chunks=-1)

    @functools.cached_property
    def V(self) -> Array:
        return self._tensor(self.triplets.right_h.conj().swapaxes(1, 2))

    @property
    def singular_values(self) -> Array:
        return lazy.wrapped(super().singular_values, chunks=-1)

    @property
    def factors(self) -> tuple[MTensor, MTensor, MTensor]:
        return self.compute().factors

    def face_factors(self) -> list[tuple[Array, Array, Array]]:
        return self.compute().face_factors()

    def to_arrays(self) -> dict[str, Array]:
        return self.compute().to_arrays()

    def to_tensor(self) -> Array:
        weighted = self.triplets.left[..., : self.rank] * self.triplets.values[:, None, :]
        return self._over_blocks(
            multiply_into_tensor, weighted, "fik", self.triplets.right_h[:, : self.rank], "fkj"
        )

    def _tensor(self, faces: Array) -> Array:
        return self._over_blocks(Domain.to_tensor, faces, "fij")

    def _over_blocks(self, job: Any, *stacks: Any) -> Array:
        tubes = {f"tubes {axis}": length for axis, length in enumerate(self.domain.tubes)}
        return lazy.import_dask().array.blockwise(
            functools.partial(job, self.domain),
            ("i", "j", *tubes),
            *stacks,
            new_axes=tubes,
            concatenate=True,
            meta=np.empty((0,) * (2 + len(tubes)), self.domain.dtype),
        )
