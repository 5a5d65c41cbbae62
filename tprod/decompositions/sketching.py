"""The settings and the random tensor of the randomized t-SVD, and the bound on its error."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from tprod.algebra.entry import entry
from tprod.algebra.operands import operand
from tprod.algebra.products import eye
from tprod.arrays import Array, Constant, require_count, to_numpy
from tprod.decompositions.targets import check_rank
from tprod.facewise.range_finder import GapRule
from tprod.transforms import Domain, TransformLike

Seed = int | np.random.Generator | None

MOST_AUTOMATIC_ITERATIONS = 6
"""The count that the bound asks for grows without limit as the gap closes."""


class Sketching(NamedTuple):
    """The options of `randomized_svd`, checked."""

    oversampling: int
    iterations: Array
    """The most power iterations of each stored face."""
    rule: GapRule | None
    """What stops a face sooner."""
    seed: Seed

    @classmethod
    def checked(
        cls, domain: Domain, oversampling: int, power_iterations: Any, excess: float, seed: Seed
    ) -> Self:
        oversampling, rule = require_count("oversampling", oversampling, least=0), None
        if isinstance(power_iterations, str) and power_iterations == "auto":
            if oversampling < 2 or not 0 < excess < math.inf:
                raise ValueError(
                    f"oversampling is {oversampling} and excess is {excess}; "
                    "power_iterations='auto' needs oversampling of at least 2 and a positive excess"
                )
            rule, power_iterations = GapRule(excess), MOST_AUTOMATIC_ITERATIONS
        if not (seed is None or isinstance(seed, np.random.Generator)):
            seed = require_count("seed", seed, least=0)
        return cls(oversampling, counts_per_face(power_iterations, domain), rule, seed)


def gaussian_matrix(rows: int, columns: int, seed: Seed) -> Array:
    return np.random.default_rng(seed).standard_normal((rows, columns))


def counts_per_face(power_iterations: Any, domain: Domain) -> Array:
    """One count for each stored face."""
    if np.ndim(power_iterations) == 0:
        return np.full(domain.count, require_count("power_iterations", power_iterations, least=0))
    counts = to_numpy(power_iterations)
    if (
        counts.shape != (domain.face_shape or (1,))
        or counts.dtype.kind not in "iu"
        or counts.min() < 0
    ):
        raise ValueError(
            f"power_iterations has shape {counts.shape} and dtype {counts.dtype}; give one "
            f"count, 'auto', or a count for each face in an array of shape {domain.face_shape}"
        )
    # Conjugate faces share their factors, so a pair gets the larger of its two counts.
    stored = np.zeros(domain.count, np.int64)
    np.maximum.at(stored, domain.pairing.source, counts.ravel().astype(np.int64))
    return stored


def gaussian_tensor(
    rows: int,
    columns: int,
    tubes: int | tuple[int, ...],
    transform: TransformLike = "fft",
    *,
    seed: Seed = 0,
    dtype: Any = None,
    device: Any = None,
) -> Array:
    """The tensor (rows, columns, *tubes) whose faces are all one real standard normal matrix.

    Under "fft" that matrix is its first frontal slice, and the others are zero. With the same
    seed, it is the sketch that `randomized_svd` uses. `dtype` and `device` are as for `eye`.
    """
    matrix = gaussian_matrix(require_count("rows", rows), require_count("columns", columns), seed)
    unit = eye(1, tubes, transform, dtype=dtype, device=device)
    return Constant(matrix).like(unit).reshape(rows, columns, *(1,) * (unit.ndim - 2)) * unit


@entry("A")
def expected_error_bound(
    A: Any,
    rank: int,
    transform: TransformLike | None = None,
    *,
    oversampling: int = 10,
    power_iterations: int | Array = 2,
    relative: bool = True,
) -> float:
    """A bound on the root mean square, over seeds, of the error of `randomized_svd`.

    Its square is Σᵢ (1 + k τᵢ^(4qᵢ) / (p − 1)) Σ_{j>k} σ̂ᵢⱼ² / ℓ over the faces i, for rank k,
    oversampling p ≥ 2, gaps τᵢ = σ̂ᵢ,ₖ₊₁ / σ̂ᵢ,ₖ and MᴴM = ℓI (Zhang, Saibaba, Kilmer and Aeron,
    2018). With `relative` it is divided by ‖A‖, to compare with `relative_error`.
    """
    given = operand(A, transform, may_derive=True)
    rank, domain = check_rank(rank, given.shape), given.domain
    oversampling = require_count("oversampling", oversampling, least=2)
    iterations = counts_per_face(power_iterations, domain)
    weights = domain.pairing.multiplicity / domain.require_unitary("the error bound")

    values = to_numpy(given.untracked().singular_values()).astype(np.float64)
    scale = values.max()
    if scale == 0 or rank == values.shape[1]:
        return 0.0
    values /= scale
    last, dropped = values[:, rank - 1], values[:, rank:]
    gaps = np.divide(dropped[:, 0], last, out=np.zeros_like(last), where=last > 0)
    factors = 1 + rank * gaps ** (4 * iterations) / (oversampling - 1)
    bound = np.sqrt(weights @ (factors * (dropped**2).sum(axis=1)))
    return float(bound / np.sqrt(weights @ (values**2).sum(axis=1)) if relative else bound * scale)
