"""What each t-SVD does with a Dask array that is too large for one task."""

from typing import Any

import numpy as np

from tprod.algebra.entry import DaskRoute
from tprod.arrays import Array, working_dtype
from tprod.decompositions.pooling import pooled_ranks, target_error
from tprod.decompositions.sketching import Sketching
from tprod.decompositions.streamed import methods
from tprod.decompositions.streamed.result import LazyTSVD
from tprod.decompositions.targets import check_error, check_rank, within_rounding
from tprod.transforms import Domain, TransformLike, domain_for


def _domain(A: Array, transform: TransformLike | None) -> Domain:
    domain = domain_for("fft" if transform is None else transform, A.shape[2:], working_dtype(A), A)
    domain.require_unitary("decomposing an array that does not fit in one task")
    return domain


def _svd(A: Array, rank: Any, transform: Any, error: Any, full_matrices: bool) -> LazyTSVD:
    if full_matrices:
        raise ValueError("full_matrices is for arrays that fit in one task; take the thin t-SVD")
    domain = _domain(A, transform)
    if error is not None:
        return methods.to_error(A, domain, check_error(error, rank, domain))
    return methods.exact(A, domain, min(A.shape[:2]) if rank is None else check_rank(rank, A.shape))


def _randomized_svd(A: Array, rank: Any, transform: Any, error: Any, **options: Any) -> LazyTSVD:
    domain = _domain(A, transform)
    oversampling, iterations, rule, seed = Sketching.checked(domain, **options)
    if rule is not None or rank is None or error is not None:
        raise ValueError(
            "each trial would be a further pass over a large Dask array; give a rank and a "
            "number of power iterations, or use svd with an error"
        )
    width = check_rank(rank, A.shape) + oversampling
    if width >= min(A.shape[:2]):
        return methods.exact(A, domain, rank)
    return methods.randomized(A, domain, rank, width, np.random.default_rng(seed), iterations)


def _multirank_svd(A: Array, transform: Any, error: Any, energy: Any, triplets: Any) -> LazyTSVD:
    domain = _domain(A, transform)
    target = within_rounding(target_error(A.shape, domain, error, energy, triplets), domain)
    return methods.exact(A, domain, None, lambda x: pooled_ranks(x, domain, target, triplets))


SVD = DaskRoute(_svd, LazyTSVD.from_whole)
RANDOMIZED_SVD = DaskRoute(_randomized_svd, LazyTSVD.from_whole)
MULTIRANK_SVD = DaskRoute(_multirank_svd, LazyTSVD.from_whole)
