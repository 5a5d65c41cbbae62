"""Robust PCA and completion."""

import math
import numbers
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tprod.algebra.entry import entry
from tprod.algebra.mtensor import MTensor
from tprod.arrays import (
    Array,
    as_array,
    as_tensor,
    cast,
    convert_like,
    detach,
    fresh_copy,
    namespace,
    require_count,
    require_finite,
    to_numpy,
    working_dtype,
)
from tprod.arrays.checks import in_memory
from tprod.arrays.missing import Codes, NoData, missing_entries
from tprod.arrays.progress import Progress
from tprod.recovery import admm
from tprod.transforms import TransformLike, domain_for

_WILD = 1e4
"""Times the median size of an entry."""
_FAR = 10
"""Times the standard deviation of the observed entries."""


@dataclass(frozen=True, repr=False, eq=False)
class Recovery:
    """A = low_rank + sparse wherever A is observed. It unpacks as those two."""

    low_rank: Array
    sparse: Array
    multirank: Array
    """The rank of each of `low_rank`'s transformed faces, as a NumPy array."""
    converged: bool
    iterations: int
    residual: float
    """The larger of ‖A − low_rank − sparse‖ and the last step's size, relative to L."""

    @property
    def rank(self) -> int:
        """The tubal rank of `low_rank`."""
        return int(np.max(self.multirank))

    def map_arrays(self, convert: Callable[[Array], Array]) -> "Recovery":
        """The same result with its two parts in another library."""
        return replace(self, low_rank=convert(self.low_rank), sparse=convert(self.sparse))

    def __iter__(self) -> Iterator[Array]:
        return iter((self.low_rank, self.sparse))

    def __repr__(self) -> str:
        return (
            f"Recovery(rank={self.rank}, converged={self.converged}, iterations={self.iterations})"
        )


class NotConvergedError(ValueError):
    """The iterations ran out. `result` is the `Recovery` that they had reached."""

    result: Recovery


def robust_pca(
    A: Any,
    transform: TransformLike | None = None,
    *,
    weight: float | None = None,
    observed: Any = None,
    missing: Codes = None,
    tolerance: float = 1e-7,
    max_iterations: int = 1000,
    progress: Progress | None = None,
) -> Recovery:
    """Split A (m, p, *tubes) into the L + S that minimise ‖L‖_* + weight · Σ|S|.

    M must be a multiple of a unitary matrix, MᴴM = ℓI. The work is in double precision, and no
    gradient passes through it. A run that does not converge raises `NotConvergedError`.

    Args:
        weight: By default 1 / √(ℓ · max(m, p)). A larger one leaves more in L.
        observed: A boolean mask, which may be of A's first axes alone. The other entries may hold
            anything, and L fills them in, as it does those that are NaN or masked.
        missing: A value, or several, that marks further entries as not observed.
        tolerance: The run ends when `residual` is down to this, and the relative dual residual to
            its cube root.

    >>> rng = np.random.default_rng(0)
    >>> clean = np.einsum("it,j->ijt", rng.random((40, 5)), rng.random(40))
    >>> low_rank, sparse = result = robust_pca(clean + 9 * (rng.random(clean.shape) < 0.03))
    >>> result.rank, np.allclose(low_rank, clean, atol=1e-4)
    (1, True)

    Reference: Lu, Feng, Chen, Liu, Lin and Yan, "Tensor robust principal component analysis with a
    new tensor nuclear norm", 2020.
    """
    if not (weight is None or (isinstance(weight, numbers.Real) and 0 < float(weight) < math.inf)):
        raise ValueError(f"weight is {weight!r}; it must be positive")
    return _recover(A, observed, missing, weight, transform, tolerance, max_iterations, progress)


def complete(
    A: Any,
    observed: Any = None,
    transform: TransformLike | None = None,
    *,
    missing: Codes = None,
    tolerance: float = 1e-7,
    max_iterations: int = 1000,
    progress: Progress | None = None,
    details: bool = False,
) -> Any:
    """The tensor of least nuclear norm that has A's own entries wherever they are known.

    An entry is filled in if it is NaN, masked, equal to `missing`, or false in `observed`. With
    `details`, the result is a `Recovery` whose `low_rank` is that tensor. The rest is as for
    `robust_pca`. Data whose mean is over ten times its spread, such as temperatures in kelvin, is
    completed about that mean, and the ranks are then those of the rest.

    >>> A = np.ones((8, 8, 2))
    >>> A[3, 4, 1] = np.nan
    >>> round(float(complete(A)[3, 4, 1]), 4)
    1.0

    Reference: Zhang and Aeron, "Exact tensor completion using t-SVD", 2017.
    """
    result = _recover(
        A, observed, missing, math.inf, transform, tolerance, max_iterations, progress
    )
    return result if details else result.low_rank


def _recover(
    A: Any,
    observed: Any,
    missing: Codes,
    weight: float | None,
    transform: TransformLike | None,
    tolerance: float,
    max_iterations: int,
    progress: Progress | None,
) -> Recovery:
    if not 1e-12 <= tolerance < 1:
        raise ValueError(f"tolerance is {tolerance}; it must be from 1e-12 to below 1")
    if isinstance(A, MTensor):
        A, transform = A.to_tensor(), A.transform if transform is None else transform
    A = in_memory(A)
    values = detach(as_tensor("A", A.data if np.ma.isMaskedArray(A) else A))
    entries = A if np.ma.isMaskedArray(A) else to_numpy(values)
    known = ~missing_entries(entries, NoData.of(missing, entries.dtype))
    if observed is not None or weight == math.inf or not known.all():
        observed = _observed_among(known, observed)
    result = _solved(values, observed, weight, transform, tolerance, max_iterations, progress)
    if not result.converged:
        error = NotConvergedError(
            f"after {result.iterations} iterations the residual is {result.residual:.1e}, and "
            f"has not converged to {tolerance:g}; allow more iterations, or a larger tolerance"
        )
        error.result = result
        raise error
    return result


@entry("A")
def _solved(
    A: Array,
    observed: Array | None,
    weight: float | None,
    transform: TransformLike | None,
    tolerance: float,
    max_iterations: int,
    progress: Progress | None,
) -> Recovery:
    xp, dtype = namespace(A), working_dtype(A)
    A = cast(A, np.promote_types(dtype, np.float64))
    if observed is not None:
        observed = convert_like(observed, A)
        A = xp.where(observed, A, 0)
    require_finite("A", A)
    domain = domain_for(
        "fft" if transform is None else transform, tuple(A.shape[2:]), working_dtype(A), A
    )
    gain = domain.require_unitary("the nuclear norm")
    weight = 1 / math.sqrt(gain * max(A.shape[:2])) if weight is None else float(weight)
    max_iterations = require_count("max_iterations", max_iterations)

    def solve(data: Array) -> admm.Solution:
        scale = 2.0 ** min(max(math.frexp(float(xp.abs(data).max()))[1], -1000), 1000)
        scaled = fresh_copy(cast(data / scale, domain.dtype))
        found = admm.solve(scaled, weight, observed, domain, tolerance, max_iterations, progress)
        return found._replace(low_rank=scale * found.low_rank, sparse=scale * found.sparse)

    is_filling = weight == math.inf
    solution = (
        _about_a_far_mean(solve, A, observed) if is_filling else _with_outliers_tamed(solve, A)
    )
    low_rank, sparse = solution.low_rank, solution.sparse
    if observed is not None:
        low_rank, sparse = (
            xp.where(observed, A, low_rank) if weight == math.inf else low_rank,
            sparse * observed,
        )
    dtype = np.promote_types(dtype, np.complex64) if domain.dtype.kind == "c" else dtype
    ranks = domain.over_all_faces(solution.ranks)
    return Recovery(
        cast(low_rank, dtype),
        cast(sparse, dtype),
        ranks,
        solution.converged,
        solution.iterations,
        solution.residual,
    )


def _with_outliers_tamed(solve: Callable[[Array], admm.Solution], A: Array) -> admm.Solution:
    """An entry such as 1e36 would leave no digits for the others.

    Moving an entry further the way that S already has it changes only S. So wild ones are pulled
    in first, which is exact if they then still end up in S.
    """
    xp, flat = namespace(A), A.reshape(-1)
    sample = np.abs(to_numpy(flat[:: 1 + 2 * (len(flat) // 2**17)]))
    bound = _WILD * float(np.median(sample[sample > 0])) if sample.any() else math.inf
    is_wild = xp.abs(A) > bound
    if not is_wild.any():
        return solve(A)
    tamed = xp.where(is_wild, A / xp.clip(xp.abs(A), min=bound) * bound, A)
    found = solve(tamed)
    if (xp.abs(found.low_rank[is_wild]) < (bound / 2)).all():
        return found._replace(sparse=found.sparse + (A - tamed))
    return solve(A)


def _about_a_far_mean(
    solve: Callable[[Array], admm.Solution], A: Array, observed: Array
) -> admm.Solution:
    """The nuclear norm draws gaps towards zero, which flattens them in a field of 290 ± 4."""
    xp, known = namespace(A), A[observed]
    peak = xp.abs(known).max()
    known = known / (peak + (peak == 0))  # Squares must not overflow.
    mean = known.mean()
    if not 0 < _FAR * xp.sqrt((xp.abs(known - mean) ** 2).mean()) < xp.abs(mean):
        return solve(A)
    found = solve(xp.where(observed, A - peak * mean, 0))
    return found._replace(low_rank=found.low_rank + peak * mean)


def _observed_among(known: Array, observed: Any) -> Array:
    """The entries that are both, as a row-major mask that has one in every row and column."""
    both = np.ascontiguousarray(known if observed is None else known & _mask(observed, known.shape))
    if not both.any():
        raise ValueError("no entry is observed: all of A is NaN, masked, or false in observed")
    for axis, name in enumerate(("row", "column")):
        is_seen = both.any(axis=(1 - axis, *range(2, both.ndim)))
        if not is_seen.all():
            raise ValueError(
                f"{name} {is_seen.argmin()} has no observed entry, and would come out as zeros; "
                "leave it out, or make that axis the tubes (--axes, or transpose)"
            )
    return both


def _mask(observed: Any, shape: tuple[int, ...]) -> Array:
    """A mask of the first axes, such as (height, width), holds along the others too."""
    mask = to_numpy(as_array("observed", observed))
    if mask.dtype != bool and not np.isin(mask, (0, 1)).all():
        raise ValueError("observed must hold only True and False, or 1 and 0")
    full = mask.reshape(mask.shape + (1,) * (len(shape) - mask.ndim))
    if (
        mask.ndim < 2
        or full.ndim > len(shape)
        or any(n not in (1, m) for n, m in zip(full.shape, shape, strict=True))
    ):
        raise ValueError(f"observed has shape {mask.shape}, and A has shape {shape}")
    return full.astype(bool)
