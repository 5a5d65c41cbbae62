"""The exact and the randomized t-SVD of a stream, with the results that they have in memory."""

import contextlib
from collections.abc import Callable, Iterator

import numpy as np

from tprod.arrays import Array, cast, frobenius_norm, lazy, precision
from tprod.decompositions.result import Origin
from tprod.decompositions.streamed.passes import Projection, Stream
from tprod.decompositions.streamed.result import LazyTSVD
from tprod.decompositions.streamed.spectrum import Spectrum
from tprod.decompositions.targets import within_rounding
from tprod.facewise.gram_svd import TOLERANCE, gram_resolution
from tprod.facewise.orthonormal import orthonormalise
from tprod.facewise.routines.primitives import adjoint
from tprod.facewise.scaling import NonFiniteFaceError, rescale
from tprod.facewise.signs import conventional_phases, phases
from tprod.facewise.svd import truncated_svd
from tprod.facewise.triplets import Truncation
from tprod.runtime.schedule import map_faces
from tprod.transforms import Domain

Choose = Callable[[Array], tuple[Array, float]]
"""From all singular values: each face's rank, and the smallest value that the choice rests on."""


@contextlib.contextmanager
def _naming_non_finite() -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):
            yield
    except NonFiniteFaceError:
        raise ValueError("A holds NaN or infinity, or values too large for its precision") from None


@_naming_non_finite()
def exact(A: Array, domain: Domain, rank: int | None, choose: Choose | None = None) -> LazyTSVD:
    """To this `rank`, or to the ranks that `choose` picks."""
    stream, eps = Stream(A, domain, rank or 1), float(np.finfo(domain.dtype).eps)
    for is_stable in (False, True):
        spectrum = Spectrum(stream, is_stable)
        values, right = spectrum.leading(rank or 1)
        if np.isnan(values).any() or not (is_stable or values.any()):
            continue
        ranks = np.full(domain.count, rank or 1)
        if choose is not None:
            ranks, smallest = choose(values.astype(np.float64))
            if not is_stable and smallest < values.max() * gram_resolution(np.finfo(domain.dtype)):
                continue
            right = spectrum.leading(max(1, ranks.max()))[1]
        width = right.shape[2]
        final = Stream(A, domain, width) if width > (rank or 1) else stream
        projection = final.project(right)
        turn, found, turn_h, _ = _svd(projection.upper, width, domain)
        right_h = turn_h @ adjoint(right)
        # As in memory, the Gram matrices' vectors must be as exact as LAPACK's would be.
        errors = frobenius_norm(
            adjoint(turn) @ projection.sample - found[..., None] * right_h, (2,)
        )
        is_kept = np.arange(width) < ranks[:, None]
        is_exact = errors <= TOLERANCE * eps * found[:, :1]
        is_resolved = found >= 10 * eps**0.5 * found[:, :1]
        if is_stable or (is_exact & is_resolved | ~is_kept).all():
            return _result(final, right, projection, turn, found * is_kept, right_h, ranks, None)
    raise NonFiniteFaceError


def to_error(A: Array, domain: Domain, error: float) -> LazyTSVD:
    """The exact t-SVD at the least tubal rank that meets `error`."""

    def choose(values: Array) -> tuple[Array, float]:
        energies = domain.pairing.multiplicity @ (values / (values.max() or 1)) ** 2
        dropped = np.cumsum(energies[::-1])[::-1]
        rank = max(1, int((dropped > within_rounding(error, domain) ** 2 * dropped[0]).sum()))
        return np.full(domain.count, rank), values[:, rank - 1].max()

    return exact(A, domain, None, choose)


@_naming_non_finite()
def randomized(
    A: Array, domain: Domain, rank: int, width: int, rng: np.random.Generator, iterations: Array
) -> LazyTSVD:
    stream = Stream(A, domain, width)
    if stream.is_wide:
        # T is Aᵀ, so this is the conjugate of AW, and all that follows is conjugated alike.
        right = stream.sketch(width, rng)
    else:
        sketch = rng.standard_normal((stream.side, width))
        right = np.broadcast_to(cast(sketch, domain.face_dtype), (domain.count, *sketch.shape))
    for done in range(iterations.max()):
        refined = adjoint(stream.project(_orthonormal(right, domain)).sample)
        right = np.where(iterations[:, None, None] > done, refined, right)
    right = _orthonormal(right, domain)
    projection = stream.project(right)
    turn, values, right_h, _ = _svd(
        projection.upper if stream.is_wide else projection.sample, rank, domain
    )
    right_h = right_h @ adjoint(right) if stream.is_wide else right_h
    return _result(
        stream, right, projection, turn, values, right_h, np.full(domain.count, rank), iterations
    )


def _orthonormal(stack: Array, domain: Domain) -> Array:
    basis = map_faces(lambda x: orthonormalise(rescale(x).stack), stack, real=domain.real_faces)
    return cast(basis, domain.face_dtype)


def _svd(stack: Array, rank: int, domain: Domain) -> Truncation:
    return map_faces(truncated_svd.using(rank=rank), stack, real=domain.real_faces)


def _result(
    stream: Stream,
    right: Array,
    projection: Projection,
    turn: Array,
    values: Array,
    right_h: Array,
    ranks: Array,
    iterations: Array | None,
) -> LazyTSVD:
    """From T ≈ (Q turn) Σ Vᴴ: the signs, what is left of each face, and the lazy long factor."""
    domain, is_kept = stream.domain, np.arange(values.shape[1]) < ranks[:, None]
    if stream.is_wide:
        signs = conventional_phases(right_h.mT).conj()
    else:
        signs = phases(adjoint(projection.weighted) @ turn).conj()
    signs = signs * is_kept[:, None]
    mixers, right_h = projection.mixers @ (turn * signs), right_h * signs.conj().mT

    norms = projection.norms
    left_over = 1 - ((values / np.where(norms > 0, norms, 1)[:, None]) ** 2).sum(axis=1)
    if (ranks == stream.side).all():
        remainders = np.zeros_like(norms)
    elif (left_over >= float(precision(values).eps) ** 0.25).all():
        remainders = norms * np.sqrt(left_over)
    else:  # Cancellation would eat a quarter of the digits.
        remainders = stream.residuals(right, mixers, values, right_h)

    arrays, meta = lazy.import_dask().array, np.empty((0, 0, 0), domain.face_dtype)
    blocks = zip(stream.left_blocks(right, mixers), stream.lengths, strict=True)
    long = arrays.concatenate(
        [arrays.from_delayed(x, (domain.count, n, values.shape[1]), meta=meta) for x, n in blocks],
        axis=1,
    )
    right_h = cast(right_h, domain.face_dtype)
    left, right_h = (right_h.mT, long.swapaxes(1, 2)) if stream.is_wide else (long, right_h)
    return LazyTSVD(
        domain, Truncation(left, values, right_h, remainders), Origin(ranks, iterations)
    )
