"""A stable SVD of a torch stack from matrix products and one Hermitian eigenproblem.

Those are what a GPU does well in batches. A = PH with orthonormal P, and H = VΣVᴴ gives U = PV.
H has A's singular values and not their squares, so no accuracy is lost on any spectrum (Higham and
Papadimitriou, 1994; Nakatsukasa and Higham, 2013).
"""

import functools
from collections.abc import Callable

import numpy as np

from tprod.arrays import Array, Constant, frobenius_norm, namespace, precision
from tprod.facewise.triplets import Triplets

# Each scaled Newton–Schulz step multiplies the small singular values by 1.5 × 1.69. A larger factor
# would fold the large ones below 0.1, which is unstable (Chen and Chow, 2014).
_FASTEST = 1.69
_FAST_STEPS = (8, 20, 24)
"""Before each test of convergence. Together they lift 1e-22 to 0.1."""


def _closing_factors() -> list[float]:
    """Those that take [0.1, 1] to 1 in double precision."""
    least, factors = 0.1, []
    while least < 1 - 1e-15:
        factors.append(min(_FASTEST, (3 / (1 + least + least**2)) ** 0.5))
        least *= factors[-1] * (3 - (factors[-1] * least) ** 2) / 2
    return factors


@functools.lru_cache(maxsize=4)
def _noise(columns: int) -> Constant:
    return Constant(np.random.default_rng(0).standard_normal((columns, columns)) / columns**0.5)


def with_full_rank(tall: Array) -> Array:
    """Faces of entries up to 1, changed by the size of rounding to independent columns."""
    changed, columns = tall.clone(), tall.shape[2]
    changed[:, :columns] += float(precision(tall).eps) * _noise(columns).like(tall)
    return changed


def newton_schulz(columns: Array, factor: float = 1) -> Array:
    """One step towards orthonormal columns, from `factor` times these."""
    return columns.baddbmm(columns, columns.mH @ columns, beta=1.5 * factor, alpha=-(factor**3) / 2)


def polar_svd(tall: Array, eigh: Callable[[Array], tuple[Array, Array]]) -> tuple[Array, Triplets]:
    """Which faces are accepted, and the thin U, σ and Vᴴ of all."""
    xp, columns, eps = namespace(tall), tall.shape[2], float(precision(tall).eps)
    norms = frobenius_norm(tall, axis=(1, 2))[:, None, None]
    scaled = tall / xp.where(norms > 0, norms, 1)
    polar = with_full_rank(scaled)
    identity = xp.eye(columns, dtype=tall.dtype, device=tall.device)
    for steps in _FAST_STEPS:
        for factor in [_FASTEST] * steps + _closing_factors():
            polar = newton_schulz(polar, factor)
        drift = (polar.mH @ polar - identity).abs().amax((1, 2))
        accepted = drift < 8 * eps * tall.shape[1] ** 0.25
        if accepted.all():
            break
    hermitian = polar.mH @ scaled
    values, vectors = eigh((hermitian + hermitian.mH) / 2)
    values, vectors = values.flip(1).clamp(min=0), vectors.flip(2)
    return accepted & ~values[:, 0].isnan(), Triplets(
        polar @ vectors, values * norms[:, 0], vectors.mH
    )
