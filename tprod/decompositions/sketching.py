"""The random tensor behind the randomized t-SVD, and the bound on its error."""

from typing import Any

import numpy as np

from tprod.algebra.operands import operand
from tprod.algebra.products import eye
from tprod.arrays import Array, Constant, require_count, to_numpy
from tprod.decompositions.randomized import Seed, counts_per_face, gaussian_matrix
from tprod.decompositions.targets import check_rank
from tprod.transforms import TransformLike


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
