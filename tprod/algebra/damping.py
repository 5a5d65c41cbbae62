"""Choosing Tikhonov's damping from the data alone.

Generalised cross-validation (GCV) finds the damping that predicts B best, and with it the size of
the noise. X needs more damping than that, since its error is the noise divided by A's small
singular values. So the damping is the one with the least expected error in X, at GCV's noise.
"""

from typing import NamedTuple

import numpy as np

from tprod.algebra.operands import Operand
from tprod.arrays import Array, detach, to_numpy
from tprod.facewise.damped import Projections, projections
from tprod.facewise.scaling import face_norms, require_finite_faces
from tprod.runtime.schedule import map_faces

_BANDS_PER_DECADE, _TRIALS_PER_DECADE = 20, 20
# Singular values from a Gram matrix are noise below about 1e-7 of the largest.
_LEAST_FROM_GRAM = 1e-5
# A score that rests on n coefficients is raised by exp(this / n), as it is often low by chance.
_DOUBT = 10
# Noise must raise the log-likelihood by this much to count as seen.
_LEAST_EVIDENCE = 3


class Bands(NamedTuple):
    """The singular values of all faces, pooled where they are nearly equal, in rising order."""

    squares: Array
    """σ², as a share of the largest."""
    counts: Array
    """How many of B's coefficients uᴴb belong to the band."""
    energies: Array
    """The sum of their squares."""


def automatic_damping(A: Operand, B: Operand) -> float:
    """For the problem A ⋆ X ≈ B, with white noise in B."""
    domain = A.domain
    domain.require_orthogonal_rows("damping='auto'")
    stacks = detach(A.faces), detach(B.faces)
    require_finite_faces(norms := face_norms(stacks[0]))
    size_A, size_B = float(norms.max()), float(face_norms(stacks[1]).max())
    if size_A == 0 or size_B == 0:
        return size_A or 1.0  # X is zero whatever it is.

    least = 16 * float(np.finfo(domain.dtype).eps)
    trials = 10 ** np.arange(1, 2 * np.log10(least), -2 / _TRIALS_PER_DECADE)
    for is_stable in (False, True):
        kernel = projections.using(sizes=(size_A, size_B), is_stable=is_stable)
        found = Projections(*map(to_numpy, map_faces(kernel, *stacks, real=domain.real_faces)))
        bands = _bands(found, domain.pairing.multiplicity, B.shape, least)
        pilot, noise = _cross_validated(bands, trials)
        if max(pilot, bands.squares[1]) > _LEAST_FROM_GRAM**2:
            break
    return float(np.sqrt(_least_error(bands, trials, pilot, noise)) * found.values.max()) * size_A


def _bands(found: Projections, copies: Array, shape: tuple[int, ...], least: float) -> Bands:
    """The first band is what no X can fit, with σ = 0."""
    shares = np.maximum(found.values / found.values.max(), least / 100).astype(np.float64).ravel()
    places = (np.log10(shares * (101 / least)) * _BANDS_PER_DECADE).astype(int)
    weights = np.repeat(copies, found.values.shape[1])
    counts, squares, energies = (
        np.bincount(places, weights * x) for x in (1, shares**2, found.energies.ravel())
    )
    used, spare_rows = counts > 0, shape[0] - found.values.shape[1]
    return Bands(
        np.append(0, squares[used] / counts[used]),
        np.append(copies.sum() * spare_rows, counts[used]) * shape[1],
        np.append(copies @ found.unreached, energies[used]),
    )


def _cross_validated(bands: Bands, trials: Array) -> tuple[float, float]:
    """GCV's choice among the squared dampings `trials`, and the variance of the noise there.

    That is zero unless B's coefficients level off, as they do where they reach the noise.
    """
    squares, counts, energies = bands
    tried = trials[trials > 1e-4 * squares[1]][::2]
    ratios = squares / tried[:, None]
    # What the filters σᵖ / (σᵖ + λᵖ) leave. Tikhonov's has p = 2, and 4 and 8 suit a smoother X.
    unfitted = 1 / (1 + np.stack([ratios, ratios * ratios, np.square(ratios * ratios)]))
    squared = unfitted * unfitted
    residuals, freedom = squared @ energies, unfitted @ counts

    if not counts[0]:  # With spare rows, the residual is noise beyond doubt.
        costs = (counts.sum() * np.log(unfitted @ energies) - np.log(unfitted) @ counts) / 2
        if costs[:, -1].min() - costs.min() < _LEAST_EVIDENCE:
            return trials[-1], 0.0
    scores = residuals / freedom**2 * np.exp(_DOUBT * (squared @ counts) / freedom**2)
    best = np.unravel_index(np.argmin(scores), scores.shape)
    return tried[best[1]], residuals[best] / freedom[best]


def _least_error(bands: Bands, trials: Array, pilot: float, noise: float) -> float:
    """The trial with the least sum of the signal that it loses and the noise that it lets in."""
    import scipy.optimize  # Here, so that pinv and plain lstsq do not wait for it.

    if noise == 0:
        return trials[-1]
    squares, counts, energies = (x[1:] for x in bands)
    # B's coefficients fall with σ until they reach the noise (Picard's condition).
    powers = scipy.optimize.isotonic_regression(energies / counts, weights=counts).x
    signal = np.maximum(powers - noise, 0) / squares
    # Below GCV's damping the noise hides X, which is no stronger there than that damping implies.
    signal = np.where(squares < pilot, np.minimum(signal, noise / pilot), signal)
    trials = trials[trials > 1e-4 * pilot, None]
    errors = (trials**2 * signal + squares * noise) / (squares + trials) ** 2 @ counts
    return trials[np.argmin(errors), 0]
