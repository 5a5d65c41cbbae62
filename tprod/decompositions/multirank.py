"""t-SVDMII: the t-SVD in which each face keeps as many triplets as it deserves."""

import functools
import math
import numbers
from typing import Any

import numpy as np

from tprod.algebra.operands import operand
from tprod.arrays import Array, lazy, namespace, require_count, tracks_gradients
from tprod.decompositions.result import TSVD, lazily
from tprod.decompositions.streamed import methods
from tprod.decompositions.targets import check_error, least_error, within_rounding
from tprod.facewise.spectra import Ragged, Spectra
from tprod.transforms import Domain, TransformLike
from tprod.transforms.mapping import NamingNonFinite


def multirank_svd(
    A: Any,
    transform: TransformLike | None = None,
    *,
    error: float | None = None,
    energy: float | None = None,
    triplets: int | None = None,
) -> TSVD:
    """The approximation of A (m, p, *tubes) by the fewest singular triplets over all faces.

    The squared singular values of all faces are pooled, and the largest are kept until their share
    reaches `energy` = γ, or until the relative error √(1 − γ) is down to `error`, or until there
    are `triplets` of them. Conjugate faces keep equally many, which can add one. M must be a
    multiple of a unitary matrix.

    The result holds only the kept triplets: see its `multirank`, `face_factors()` and `storage`.
    Its U, S and V have as many columns as the largest rank, and are zero in a face beyond its own.

    >>> A = np.stack([np.diag([4.0, 3.0]), np.diag([2.0, 1.0])], axis=2)
    >>> fit = multirank_svd(A, "identity", energy=0.9)
    >>> fit.multirank, fit.storage
    (array([2, 1]), 12)

    Reference: Kilmer, Horesh, Avron and Newman, "Tensor-tensor algebra for optimal representation
    and compression of multiway data", 2021.
    """
    if lazy.is_dask(A):
        return _of_dask(lazy.checked("A", A), transform, error, energy, triplets)
    given = operand(A, transform, may_derive=True)
    domain = given.domain
    target = _target_error(given.shape, domain, error, energy, triplets)
    with NamingNonFinite({"A": given.tensor}), np.errstate(all="ignore"):
        spectra = Spectra(given.transformed().faces, domain.real_faces)
        while True:
            ranks, smallest = _pooled_ranks(
                spectra.values, domain, within_rounding(target, domain), triplets
            )
            if spectra.sharpen(smallest):
                continue
            fit = RaggedTSVD(domain, spectra.triplets(ranks))
            # The error is measured afresh, so rough values cannot make it miss the target.
            if spectra.is_exact or fit.relative_error <= target or not spectra.sharpen(0):
                return fit.tie_to(given, projects_rows=given.shape[0] >= given.shape[1])


def _of_dask(
    A: Array, transform: TransformLike | None, error: Any, energy: Any, triplets: Any
) -> TSVD:
    if lazy.is_small(A):
        return methods.whole(
            multirank_svd, A, transform=transform, error=error, energy=energy, triplets=triplets
        )
    domain = methods.domain_of(A, transform)
    target = within_rounding(_target_error(A.shape, domain, error, energy, triplets), domain)
    return methods.exact(A, domain, None, lambda x: _pooled_ranks(x, domain, target, triplets))


def _target_error(
    shape: tuple[int, ...], domain: Domain, error: Any, energy: Any, triplets: Any
) -> float:
    if [error, energy, triplets].count(None) != 2:
        raise ValueError("give exactly one of error, energy and triplets")
    if triplets is not None:
        most = min(shape[:2]) * math.prod(domain.tubes)
        if require_count("triplets", triplets) > most:
            raise ValueError(f"triplets is {triplets}, but A has only {most}")
        domain.require_unitary("ranking triplets over all faces")
        return math.inf
    if energy is not None:
        if not (isinstance(energy, numbers.Real) and 0 < float(energy) <= 1):
            raise ValueError(f"energy is {energy!r}; it must be above 0 and at most 1, as in 0.99")
        domain.require_unitary("a target energy")
        return max(math.sqrt(1 - float(energy)), least_error(domain))
    return check_error(error, None, domain)


def _pooled_ranks(
    values: Array, domain: Domain, error: float, triplets: int | None
) -> tuple[Array, float]:
    """Each face's rank, and the smallest value that is kept."""
    order = np.argsort(-values.ravel(), kind="stable")
    faces, pooled = order // values.shape[1], values.ravel()[order]
    copies = domain.pairing.multiplicity[faces]
    if triplets is None:
        # Summed from the small end, so that tiny errors are not lost beside the total.
        dropped = np.cumsum((copies * (pooled / (pooled[0] or 1)) ** 2)[::-1])[::-1]
        kept = int(np.count_nonzero(dropped > error**2 * dropped[0]))
    else:
        kept = int(np.searchsorted(np.cumsum(copies), triplets)) + 1
    return np.bincount(faces[:kept], minlength=len(values)), pooled[max(kept, 1) - 1]


class RaggedTSVD(TSVD):
    """A t-SVD that stores each face's triplets without padding, and pads them when asked to."""

    def __init__(self, domain: Domain, triplets: Ragged) -> None:
        self.domain, self._triplets, self._ranks = domain, triplets, triplets.ranks
        self._is_tracked = tracks_gradients(triplets.values)
        self._remainders = triplets.remainders[:, None]

    @property
    def shape(self) -> tuple[int, ...]:
        return (self._triplets.left.shape[1], self._triplets.right_h.shape[1], *self.domain.tubes)

    @functools.cached_property
    def rank(self) -> int:
        return max(1, int(self._ranks.max()))

    @lazily
    def _left(self) -> Array:
        return self._padded(self._triplets.left).mT

    @lazily
    def _values(self) -> Array:
        return self._padded(self._triplets.values)

    @lazily
    def _right_h(self) -> Array:
        return self._padded(self._triplets.right_h)

    def _padded(self, packed: Array) -> Array:
        shape = (len(self._ranks), self.rank, *packed.shape[1:])
        padded = namespace(packed).zeros(shape, dtype=packed.dtype, device=packed.device)
        padded[self._slots(packed)] = packed
        return padded

    def _packed(self) -> tuple[Array, Array, Array]:
        return self._triplets.left, self._triplets.values, self._triplets.right_h
