"""The t-SVD."""

from typing import Any

from tprod.algebra.operands import operand
from tprod.arrays import Array, lazy
from tprod.decompositions.result import TSVD
from tprod.decompositions.streamed import methods
from tprod.decompositions.targets import check_error, check_rank, cut_to_error
from tprod.facewise.completion import complete
from tprod.runtime.schedule import map_faces
from tprod.transforms import TransformLike


def svd(
    A: Any,
    rank: int | None = None,
    transform: TransformLike | None = None,
    *,
    error: float | None = None,
    full_matrices: bool = False,
) -> TSVD:
    """The t-SVD of A (m, p, *tubes): thin, truncated to `rank` or `error`, or full.

    U is (m, k, *tubes), S is (k, k, *tubes) and V is (p, k, *tubes), where k is `rank`, the least
    rank whose relative error is at most `error`, or else min(m, p). With `full_matrices`, U and V
    are square and S has A's shape. Where M is a multiple of a unitary matrix, no tensor of tubal
    rank k is closer to A.

    >>> import numpy as np
    >>> A = np.random.default_rng(0).standard_normal((6, 5, 4))
    >>> U, S, V = fit = svd(A, rank=2)
    >>> U.shape, S.shape, V.shape
    ((6, 2, 4), (2, 2, 4), (5, 2, 4))
    >>> measured = np.linalg.norm(A - fit.to_tensor()) / np.linalg.norm(A)
    >>> bool(np.isclose(fit.relative_error, measured))
    True

    Reference: Kilmer, Horesh, Avron and Newman, "Tensor-tensor algebra for optimal representation
    and compression of multiway data", 2021.
    """
    if full_matrices and (rank is not None or error is not None):
        raise ValueError("full_matrices keeps everything; leave out rank and error, or it")
    if lazy.is_dask(A):
        return _of_dask(lazy.checked("A", A), rank, transform, error, full_matrices)
    given = operand(A, transform, may_derive=True)
    rows, columns = given.shape[:2]
    error = None if error is None else check_error(error, rank, given.domain)
    rank = min(rows, columns) if rank is None else check_rank(rank, given.shape)

    parts = given.svd(rank)
    if error is not None:
        parts = cut_to_error(given, parts, error) or parts
    left, values, right_h, remainders = parts
    if full_matrices:
        (left,) = map_faces(complete, left, real=given.domain.real_faces)
        right_h = map_faces(complete, right_h.mT, real=given.domain.real_faces)[0].mT
    return TSVD(given.domain, left, values, right_h, remainders).tie_to(given, rows >= columns)


def _of_dask(
    A: Array, rank: int | None, transform: TransformLike | None, error: float | None, is_full: bool
) -> TSVD:
    if lazy.is_small(A):
        return methods.whole(
            svd, A, rank=rank, transform=transform, error=error, full_matrices=is_full
        )
    if is_full:
        raise ValueError("full_matrices is for arrays that fit in one task; take the thin t-SVD")
    domain = methods.domain_of(A, transform)
    if error is not None:
        return methods.to_error(A, domain, check_error(error, rank, domain))
    return methods.exact(A, domain, min(A.shape[:2]) if rank is None else check_rank(rank, A.shape))
