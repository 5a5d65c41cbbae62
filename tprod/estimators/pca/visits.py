"""Filling in missed visits from a subject's other visits.

Each tube, less the mean tube of its feature, is taken as a draw from one Gaussian over the visits.
A gap gets its expected value given the rest of its tube. That is close to interpolation where
subjects differ lastingly, and to the visit's mean where they do not.
"""

import math
from typing import Any

import numpy as np

from tprod.arrays import Array, is_torch, lazy, to_numpy
from tprod.estimators.samples import as_samples
from tprod.runtime.threads import on_one_thread, split

MOST_VISITS = 512
# Complete data gets a covariance too, for later samples with gaps, where that is cheap.
_MOST_UNASKED_VISITS, _TUBES_OF_COMPLETE_DATA = 32, 2**12
_MOST_ITERATIONS, _TOLERANCE = 30, 1e-3


def samples_and_gaps(pca: Any, X: Any, reset: bool) -> tuple[Array, Array | None]:
    """`as_samples` with zeros in the gaps that `pca.missing` allows, and where those are."""
    if pca.missing not in ("visits", "entries"):
        raise ValueError(f"missing is {pca.missing!r}; use 'visits' or 'entries'")
    try:  # Complete samples are not searched for gaps a second time.
        return as_samples(pca, X, reset), None
    except ValueError as refusal:
        if (values := _masked(X)) is None:
            raise
        gaps = np.ma.getmaskarray(values)
        if pca.missing == "visits" and (gaps != gaps[:, :1]).any():
            hint = "these gaps are not whole visits, and missing='entries' would fill them in too"
            raise ValueError(f"{refusal}; {hint}") from None
    if (is_empty := gaps.reshape(len(gaps), -1).all(axis=1)).any():
        raise ValueError(f"sample {is_empty.argmax()} of X has no values at all; leave it out")
    return as_samples(pca, np.asarray(values.filled(0)), reset), gaps


def _masked(X: Any) -> Array | None:
    """Samples that have tubes and gaps, with a mask over the gaps."""
    if lazy.is_dask(X) or (isinstance(X, list | tuple) and len({np.shape(x) for x in X}) != 1):
        return None
    values = np.ma.array(to_numpy(X) if is_torch(X) else X)
    if values.ndim < 3 or values.dtype.kind not in "fiu":
        return None
    values = np.ma.masked_where(np.isnan(values.data), values)
    return values if np.ma.is_masked(values) else None


def covariance_of_complete(X: Array, mean: Array) -> Array | None:
    """Between the visits of X (samples, features, *visits), from some of its samples."""
    visits = math.prod(X.shape[2:])
    if not 1 < visits <= _MOST_UNASKED_VISITS:
        return None
    step = 1 + len(X) * X.shape[1] // _TUBES_OF_COMPLETE_DATA
    tubes = np.subtract(X[::step], mean, dtype=np.float64).reshape(-1, visits)
    tubes /= np.abs(tubes).max() or 1
    return _shrunk(on_one_thread(lambda: tubes.T @ tubes), len(tubes))


def fit_gaps(X: Array, gaps: Array) -> tuple[Array, Array]:
    """X filled in, and the covariance between its visits, by expectation–maximisation."""
    values, gaps = _as_tubes(X).astype(np.float64), _as_tubes(gaps)
    if values.shape[2] > MOST_VISITS:
        raise ValueError(
            f"X has gaps and {values.shape[2]} visits; at most {MOST_VISITS} can be filled in, "
            "so pool nearby times, or use tprod.complete"
        )
    seen = (~gaps).sum(axis=0)
    if not (has_values := seen.any(axis=1)).all():
        raise ValueError(f"feature {has_values.argmin()} of X has no values at all; leave it out")
    totals = values.sum(axis=0)
    # Where no subject has a visit, the feature's overall mean stands in.
    overall = totals.sum(axis=1, keepdims=True) / seen.sum(axis=1, keepdims=True)
    mean = np.where(seen > 0, totals / seen.clip(min=1), overall)
    deviations = (values - mean) * ~gaps
    scale = np.abs(deviations).max() or 1
    deviations, plan = deviations / scale, _Gaps(gaps)

    def iterate() -> Array:
        tubes, drift = deviations.reshape(-1, gaps.shape[2]), np.zeros(mean.shape)
        covariance = _shrunk(tubes.T @ tubes, len(tubes))
        for _ in range(_MOST_ITERATIONS):
            doubt = plan.fill(deviations, covariance)
            deviations[...] -= (shift := deviations.mean(axis=0))
            drift += shift
            last, covariance = covariance, _shrunk(tubes.T @ tubes + doubt, len(tubes))
            if np.abs(covariance - last).max() < _TOLERANCE * covariance.max():
                break
        plan.fill(deviations, covariance)
        deviations[...] += drift
        return covariance

    covariance = on_one_thread(iterate)
    return _merged(X, gaps, mean + scale * deviations), covariance


def fill_gaps(X: Array, gaps: Array, mean: Array, covariance: Array | None) -> Array:
    """X with the expected values in its gaps."""
    if covariance is None:
        raise ValueError(
            "X has gaps (NaN or masked entries), but this model has not learnt how visits go "
            "together; call fit on samples in memory, some of which have gaps too"
        )
    mean, gaps = _as_tubes(mean[None]).astype(np.float64), _as_tubes(gaps)
    deviations = np.ascontiguousarray(_as_tubes(X) - mean)
    _Gaps(gaps).fill(deviations, covariance)
    return _merged(X, gaps, mean + deviations)


class _Gaps:
    """Runs of tubes that miss the same visits: whole subjects if possible, or single tubes."""

    def __init__(self, gaps: Array) -> None:
        _, features, visits = gaps.shape
        self.length = features if (gaps == gaps[:, :1]).all() else 1
        masks = gaps.reshape(-1, self.length, visits)[:, 0]
        incomplete = np.flatnonzero(masks.any(axis=1))
        self.parts = [
            (runs, *np.unique(masks[runs], axis=0, return_inverse=True))
            for part in split(len(incomplete), 2**21 // (visits * max(visits, self.length)))
            for runs in [incomplete[part]]
        ]

    def fill(self, deviations: Array, covariance: Array) -> Array:
        """In place. It returns the covariance that is left in the gaps, summed over all tubes."""
        runs, doubt = deviations.reshape(-1, self.length, len(covariance)), 0 * covariance
        for chosen, masks, which in self.parts:
            is_seen, identity = ~masks[:, :, None], np.eye(len(covariance))
            among_seen = np.where(is_seen & is_seen.mT, covariance, identity)
            gains = np.linalg.solve(among_seen, covariance * is_seen)
            runs[chosen] = runs[chosen] @ gains[which.ravel()]
            weights = self.length * np.bincount(which.ravel())
            doubt += np.tensordot(weights, covariance - covariance @ gains, 1)
        return doubt


def _shrunk(scatter: Array, tubes: int) -> Array:
    """As if there were one more tube for each visit, with no correlation."""
    prior = (np.trace(scatter) / tubes or 1) * np.eye(len(scatter))
    return (scatter + prior) / (tubes + len(scatter))


def _as_tubes(X: Array) -> Array:
    return np.ascontiguousarray(X).reshape(*X.shape[:2], -1)


def _merged(X: Array, gaps: Array, expected: Array) -> Array:
    dtype = X.dtype if X.dtype.kind == "f" else np.float64
    return np.where(gaps.reshape(X.shape), expected.reshape(X.shape).astype(dtype), X)
