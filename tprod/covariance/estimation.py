"""Sample covariances: centred, with divisor n − 1."""

from typing import Any, Self

import numpy as np
import scipy.sparse

from tprod.algebra.mtensor import MTensor
from tprod.arrays import Array, as_array, cast, namespace, require_finite, to_numpy, working_dtype
from tprod.runtime.threads import split
from tprod.transforms import TransformLike

_ENTRIES_AT_ONCE = 2**24
MOST_KEPT = 2**28


class RunningCovariance:
    """The covariance of samples (count, m, *tubes) that come in batches, in the memory of one.

    With tubes it is the tensor Σ x ⋆ xᵀ / (n − 1) under `transform`. Batches are centred and then
    merged (Chan, Golub and LeVeque, 1979), so a large mean costs no accuracy.

    >>> running = RunningCovariance().update([[1, 2], [3, 6]]).update([[5, 10]])
    >>> running.count, running.mean, running.covariance
    (3, array([3., 6.]), array([[ 4.,  8.],
           [ 8., 16.]]))
    """

    def __init__(self, transform: TransformLike = "dct") -> None:
        self.transform, self.count = transform, 0
        self.mean: Array = None
        self._scatter: Any = None

    def update(self, X: Any) -> Self:
        """Take in a batch of samples."""
        X = _samples(X)
        if self.count and X.shape[1:] != self.mean.shape:
            raise ValueError(
                f"X has samples of shape {tuple(X.shape[1:])}, not {tuple(self.mean.shape)}"
            )
        if not len(X):
            return self
        with np.errstate(invalid="ignore"):
            mean, total = X.mean(0), self.count + len(X)
        if not namespace(X).isfinite(mean).all():
            require_finite("X", X)
        deviations = X - mean
        if self.count:  # The gap between the means enters as one further sample.
            gap = mean - self.mean
            weighted = gap[None] * (self.count * len(X) / total) ** 0.5
            deviations, mean = (
                namespace(X).concat([deviations, weighted]),
                self.mean + gap * (len(X) / total),
            )
        if X.ndim == 2:
            scatter = deviations.T @ deviations.conj()
        else:
            columns = MTensor(deviations.swapaxes(0, 1), self.transform)
            scatter = columns @ columns.H
        self._scatter = self._scatter + scatter if self.count else scatter
        self.mean, self.count = mean, total
        return self

    @property
    def covariance(self) -> Array:
        if self.count < 2:
            raise ValueError(f"a covariance needs two samples, and there is {self.count} sample")
        scatter = self._scatter.to_tensor() if isinstance(self._scatter, MTensor) else self._scatter
        return scatter / (self.count - 1)


def sample_covariance(X: Any, transform: TransformLike = "dct") -> Array:
    """C (m, m, *tubes) of X (samples, m, *tubes). A matrix has no use for `transform`."""
    return RunningCovariance(transform).update(X).covariance


def thresholded_covariance(X: Any, threshold: float) -> Any:
    """The diagonal, and the entries whose correlation is at least `threshold` in size.

    It is a `scipy.sparse.csr_array`, and the dense matrix is never held.
    """
    X = to_numpy(_samples(X))
    require_finite("X", X)
    if X.ndim != 2 or len(X) < 2 or not 0 <= threshold <= 1:
        raise ValueError(
            "give X (samples, m) with two or more samples, and a threshold from 0 to 1"
        )
    X = (X - X.mean(axis=0)) / (len(X) - 1) ** 0.5
    spread, blocks, kept = np.linalg.norm(X, axis=0), [], 0
    for part in split(X.shape[1], _ENTRIES_AT_ONCE // X.shape[1]):
        block = X[:, part].T @ X
        is_kept = np.abs(block) >= threshold * spread[part, None] * spread
        np.fill_diagonal(is_kept[:, part], True)
        if (kept := kept + is_kept.sum()) > MOST_KEPT:
            raise ValueError(f"threshold {threshold} keeps over {MOST_KEPT:,} entries; raise it")
        blocks.append(scipy.sparse.csr_array(block * is_kept))
    return scipy.sparse.vstack(blocks, "csr")


def _samples(X: Any) -> Array:
    X = as_array("X", X)
    if X.ndim < 2:
        raise ValueError(f"X has shape {tuple(X.shape)}; give (samples, features)")
    return cast(X, working_dtype(X))
