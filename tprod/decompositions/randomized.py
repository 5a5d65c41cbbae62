"""The randomized t-SVD."""

import functools
import math
from typing import Any, Literal

import numpy as np

from tprod.algebra.operands import Operand, operand
from tprod.arrays import Array, Constant, convert_like, lazy, require_count, to_numpy
from tprod.decompositions.result import TSVD
from tprod.decompositions.streamed import methods
from tprod.decompositions.targets import check_error, check_rank, cut_to_error
from tprod.facewise.routines.primitives import Parts
from tprod.facewise.sketch import GapRule, sketched_svd
from tprod.transforms import Domain, TransformLike

Seed = int | np.random.Generator | None

MOST_AUTOMATIC_ITERATIONS = 6
"""The count that the bound asks for grows without limit as the gap closes."""

_FIRST_TRIAL_RANK = 8


def randomized_svd(
    A: Any,
    rank: int | None = None,
    transform: TransformLike | None = None,
    *,
    error: float | None = None,
    oversampling: int = 10,
    power_iterations: int | Literal["auto"] | Array = 2,
    excess: float = 0.1,
    seed: Seed = 0,
) -> TSVD:
    """The t-SVD of A (m, p, *tubes) truncated to `rank` or `error`, from a random sketch.

    Each face is multiplied by the same real Gaussian matrix of `rank + oversampling` columns,
    sharpened by power iterations, and projected onto the result. `faces/sketch.py` has the steps.

    Args:
        rank: The number of singular tubes.
        error: In place of `rank`: the rank doubles until the relative error is at most this, and
            is then cut back to the least that meets it.
        oversampling: Further columns of the sketch.
        power_iterations: One count; an array of shape `tubes` with a count for each face; or
            "auto", which iterates on each face until its spectral gap puts the expected squared
            error within 1 + `excess` of the best, at most six times.
        seed: The same seed gives the same sketch on every library and device. None draws a fresh
            one.

    >>> rng = np.random.default_rng(0)
    >>> A = np.einsum("ik,jkt->ijt", rng.random((40, 3)), rng.random((30, 3, 5)))
    >>> randomized_svd(A, error=1e-8).rank
    3

    Reference: Zhang, Saibaba, Kilmer and Aeron, "A randomized tensor singular value decomposition
    based on the t-product", 2018.
    """
    if not lazy.is_dask(A):
        given = operand(A, transform, may_derive=True)
    elif lazy.is_small(A := lazy.checked("A", A)):
        sketching = {
            "oversampling": oversampling,
            "power_iterations": power_iterations,
            "excess": excess,
        }
        return methods.whole(
            randomized_svd, A, rank=rank, transform=transform, error=error, seed=seed, **sketching
        )
    else:
        given = Operand("A", A, methods.domain_of(A, transform))
    oversampling = require_count("oversampling", oversampling, least=0)
    rule = None
    if isinstance(power_iterations, str) and power_iterations == "auto":
        if oversampling < 2 or not 0 < excess < math.inf:
            raise ValueError(
                f"oversampling is {oversampling} and excess is {excess}; power_iterations='auto' "
                "needs oversampling of at least 2 and a positive excess"
            )
        rule, power_iterations = GapRule(excess), MOST_AUTOMATIC_ITERATIONS
    counts = counts_per_face(power_iterations, given.domain)
    if not (seed is None or isinstance(seed, np.random.Generator)):
        seed = require_count("seed", seed, least=0)
    if lazy.is_dask(given.value):
        if rule is not None or rank is None or error is not None:
            raise ValueError(
                "each trial would be a further pass over a large Dask array; give a rank and a "
                "number of power iterations, or use svd with an error"
            )
        width = check_rank(rank, given.shape) + oversampling
        if width >= min(given.shape[:2]):
            return methods.exact(A, given.domain, rank)
        return methods.randomized(A, given.domain, rank, width, np.random.default_rng(seed), counts)
    decompose = functools.partial(_decompose, given, oversampling, counts, rule, seed)

    if error is not None:
        error, parts, trial = check_error(error, rank, given.domain), None, _FIRST_TRIAL_RANK
        while parts is None:
            parts = cut_to_error(given, decompose(min(trial, *given.shape[:2])), error)
            trial *= 2
    elif rank is not None:
        parts = decompose(check_rank(rank, given.shape))
    else:
        raise ValueError("neither rank nor error is given; pass one of them")
    fit = TSVD(given.domain, *parts)
    is_exact = fit.rank + oversampling >= min(given.shape[:2])
    return fit.tie_to(given, projects_rows=is_exact and given.shape[0] >= given.shape[1])


def _decompose(
    given: Operand, oversampling: int, counts: Array, rule: GapRule | None, seed: Seed, rank: int
) -> Parts:
    rows, columns = given.shape[:2]
    width = rank + oversampling
    if width >= min(rows, columns):
        # The sketch would span everything, so the exact t-SVD is the same result for less work.
        return *given.svd(rank), convert_like(0 * counts, given.array)
    sketch = Constant(gaussian_matrix(columns, width, seed))
    kernel = functools.partial(sketched_svd, sketch=sketch, rank=rank, rule=rule)
    return given.map(
        kernel, counts, workspace=0.25 + 3.3 * width * (rows + columns) / (rows * columns)
    )


def gaussian_matrix(rows: int, columns: int, seed: Seed) -> Array:
    return np.random.default_rng(seed).standard_normal((rows, columns))


def counts_per_face(power_iterations: Any, domain: Domain) -> Array:
    """One count for each stored face."""
    if np.ndim(power_iterations) == 0:
        return np.full(domain.count, require_count("power_iterations", power_iterations, least=0))
    counts = to_numpy(power_iterations)
    if counts.shape != (domain.tubes or (1,)) or counts.dtype.kind not in "iu" or counts.min() < 0:
        raise ValueError(
            f"power_iterations has shape {counts.shape} and dtype {counts.dtype}; give one "
            f"count, 'auto', or a count for each face in an array of shape {domain.tubes}"
        )
    # Conjugate faces share their factors, so a pair gets the larger of its two counts.
    stored = np.zeros(domain.count, np.int64)
    np.maximum.at(stored, domain.pairing.source, counts.ravel().astype(np.int64))
    return stored
