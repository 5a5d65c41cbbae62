"""One solver for robust PCA and completion.

It minimises ‖L‖_* + Σ w |S| subject to L + S = A, by the alternating direction method of
multipliers. The weight w of an entry is λ where it may be corrupt, infinite where it is trusted,
and 0 where it is missing.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from tprod.arrays import Array, cast, convert_like, fresh_copy, is_complex, namespace, to_numpy
from tprod.arrays.progress import Progress
from tprod.facewise.spectra import Spectra
from tprod.facewise.warm_thresholding import shrink, widest_start
from tprod.runtime import compiling
from tprod.runtime.entries import sum_over_blocks
from tprod.runtime.schedule import map_faces
from tprod.transforms import Domain

# Residuals are not asked to fall below this share of A, where rounding would stop them.
_ROUNDING = 1e-13


class Solution(NamedTuple):
    low_rank: Array
    sparse: Array
    ranks: Array
    """Of the stored faces."""
    iterations: int
    residual: float
    converged: bool


@compiling.only_from(compiling.FEWEST_ENTRIES)  # Its many steps repay the loading in a command too.
def solve(
    A: Array,
    weight: float,
    observed: Array | None,
    domain: Domain,
    tolerance: float,
    max_iterations: int,
    progress: Progress | None,
) -> Solution:
    """A is row-major, in double precision, with entries up to about 1, and 0 where missing."""
    xp, (rows, columns) = namespace(A), A.shape[:2]
    whole = math.sqrt(sum_over_blocks(lambda x: [_energy(x)], A)[0])
    known = A if observed is None else A[observed]
    spread = math.sqrt(float(_energy(known - known.mean())))
    del known
    sparse, dual, target = xp.zeros_like(A), xp.zeros_like(A), fresh_copy(A)
    if whole == 0:
        return Solution(target, sparse, np.zeros(domain.count, int), 0, 0.0, True)
    level = 0.8 * float(Spectra(domain.to_faces(A), domain.real_faces).values.max())
    directions = np.random.default_rng(0).standard_normal(
        (min(rows, columns), widest_start(rows, columns))
    )
    start = cast(convert_like(np.tile(directions, (domain.count, 1, 1)), A), domain.face_dtype)
    unknown = ranks = convert_like(np.full(domain.count, -1), A)
    masks, converged, iteration, residual = [observed] * (observed is not None), False, 0, 1.0

    size, dual_tolerance = whole, tolerance ** (1 / 3)
    while iteration < max_iterations and not converged:
        if progress is not None:
            progress(iteration, max_iterations)
        is_exact, iteration = ranks is unknown, iteration + 1
        kernel = shrink.using(level=level, accuracy=10 * tolerance * size / whole)
        faces, start, ranks = map_faces(
            kernel, domain.to_faces(target), start, ranks, real=domain.real_faces
        )
        low_rank, found = domain.to_tensor(faces), ranks
        update = functools.partial(_update, bound=weight * level)
        energies = sum_over_blocks(update, A, low_rank, sparse, dual, *masks)
        mismatch, change, pull, kept = map(math.sqrt, energies)
        # Beside ‖A‖, large outliers or a large offset would hide errors in L.
        size = max(min(kept, spread), _ROUNDING * whole / tolerance)
        residual, dual_residual = max(mismatch, change) / size, change / (pull or 1)
        if residual <= tolerance and dual_residual <= dual_tolerance:
            # Subspace iteration could have missed a value, so an exact step has the last word.
            converged, ranks = is_exact, unknown
        factor = _fall(mismatch / size, dual_residual, dual_tolerance)
        level /= factor
        sum_over_blocks(functools.partial(_aim, factor=factor), A, sparse, dual, target)
    return Solution(low_rank, sparse, to_numpy(found), iteration, residual, converged)


def _fall(primal: float, dual: float, dual_tolerance: float) -> float:
    """What to divide the level by. It falls only while the dual residual keeps up.

    Falling regardless would freeze the iterates short of the minimum, with small primal residuals.
    """
    allowed = max(dual_tolerance, min(0.1, math.sqrt(primal) / 4))
    return 2 if dual < allowed / 3 else 1.2 if dual < allowed else 1


def _energy(block: Array) -> Array:
    flat = block.reshape(-1)
    return namespace(block).vecdot(flat, flat).real


def _update(
    A: Array, low_rank: Array, sparse: Array, dual: Array, observed: Array = None, *, bound: float
) -> list[Array]:
    """Overwrites S and the scaled dual. Gives the energies of their changes, the dual and L."""
    xp, rest = namespace(A), A - low_rank
    rest += dual
    if bound == math.inf:
        held = rest
    elif is_complex(rest):
        held = rest * (bound / xp.clip(xp.abs(rest), min=bound))
    else:
        held = rest.clip(-bound, bound)
    held = held if observed is None else held * observed
    rest = rest - held
    energies = [_energy(held - dual), _energy(rest - sparse), _energy(held), _energy(low_rank)]
    dual[...], sparse[...] = held, rest
    return energies


def _aim(A: Array, sparse: Array, dual: Array, target: Array, *, factor: float) -> list[Array]:
    """What the next step thresholds, with the dual scaled to the new level."""
    if factor != 1:
        dual *= 1 / factor
    target[...] = A - sparse + dual
    return []
