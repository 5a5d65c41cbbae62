"""The t-SVD."""

from typing import Any

from tprod.algebra.entry import entry
from tprod.algebra.operands import operand
from tprod.decompositions.result import TSVD
from tprod.decompositions.streamed import routes
from tprod.decompositions.targets import check_rank, cut_to_error, error_of_faces, valid_error
from tprod.facewise.completion import complete
from tprod.runtime.schedule import map_faces
from tprod.transforms import TransformLike


@entry("A", dask=routes.SVD)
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
    given = operand(A, transform, may_derive=True)
    rows, columns = given.shape[:2]
    error = None if error is None else error_of_faces(given, valid_error(error, rank, given.domain))
    keeps_all = rank is None and error is None
    rank = min(rows, columns) if rank is None else check_rank(rank, given.shape)

    found = given.svd(rank)
    if error is not None:
        found = cut_to_error(given.domain, found, error) or found
    if full_matrices:
        left, right = (
            map_faces(complete, x, real=given.domain.real_faces)
            for x in (found.left, found.right_h.mT)
        )
        found = found._replace(left=left, right_h=right.mT)
    return TSVD.of(given, found, keeps_all=keeps_all)
