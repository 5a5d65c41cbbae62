"""Ranking the singular values of all faces together, as t-SVDMII does."""

import math
import numbers
from typing import Any

import numpy as np

from tprod.arrays import Array, require_count
from tprod.decompositions.targets import least_error, valid_error
from tprod.transforms import Domain


def target_error(
    shape: tuple[int, ...], domain: Domain, error: Any, energy: Any, triplets: Any
) -> float:
    """The relative error to meet, which is infinite where a count of triplets is asked for."""
    if [error, energy, triplets].count(None) != 2:
        raise ValueError("give exactly one of error, energy and triplets")
    if triplets is not None:
        most = min(shape[:2]) * math.prod(domain.face_shape)
        if require_count("triplets", triplets) > most:
            raise ValueError(f"triplets is {triplets}, but A has only {most}")
        domain.require_orthogonal_rows("ranking triplets over all faces")
        return math.inf
    if energy is not None:
        if not (isinstance(energy, numbers.Real) and 0 < float(energy) <= 1):
            raise ValueError(f"energy is {energy!r}; it must be above 0 and at most 1, as in 0.99")
        domain.require_orthogonal_rows("a target energy")
        return max(math.sqrt(1 - float(energy)), least_error(domain))
    return valid_error(error, None, domain)


def pooled_ranks(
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
