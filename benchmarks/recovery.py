"""Time robust PCA and completion beside the textbook ADMM, and denoise photos beside others.

Run as `python -m benchmarks.recovery`. It prints the tables of docs/performance.md.
"""

import argparse
import functools
import time

import numpy as np
import skimage.data
import tensorly.decomposition
from skimage.metrics import peak_signal_noise_ratio

import tprod
from benchmarks import inputs
from benchmarks.baselines import WithNumPy
from benchmarks.timing import describe_machine, print_table

PHOTOS = ("astronaut", "coffee", "chelsea")


def textbook_admm(A, observed, is_done, growth):
    """Every SVD of the half spectrum in each iteration, from the usual first level."""
    way, weight = WithNumPy("fft", A.shape[2]), 1 / np.sqrt(A.shape[2] * max(A.shape[:2]))
    level, sparse, dual = 0.8 * tprod.norm(A, "spectral"), np.zeros_like(A), np.zeros_like(A)
    for iteration in range(1, 501):
        U, s, Vh = np.linalg.svd(way.forward(A - sparse + dual), full_matrices=False)
        kept = (s > level).sum(axis=1).max()
        low_rank = way.inverse(U[..., :kept] * (s[:, None, :kept] - level).clip(0) @ Vh[:, :kept])
        rest = A - low_rank + dual
        dual = rest.clip(-weight * level, weight * level) if observed is None else rest * observed
        sparse = rest - dual
        if is_done(low_rank, sparse):
            return iteration
        level, dual = level / growth, dual / growth
    return None


def planted(side):
    rng, rank = np.random.default_rng(0), side // 10
    clean = tprod.matmul(rng.normal(size=(side, rank, side)), rng.normal(size=(rank, side, side)))
    spikes = 3 * clean.std() * rng.choice([-1, 0, 1], clean.shape, p=[0.05, 0.9, 0.05])
    observed = rng.random(clean.shape) < 0.5
    return {
        "10% corrupted": (clean + spikes, None, clean),
        "half missing": (clean * observed, observed, clean),
    }


def timed(job):
    start = time.perf_counter()
    return job(), time.perf_counter() - start


def distance(found, wanted):
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)


def speed_row(label, A, observed, clean, tolerance, growth):
    """The baseline stops as soon as it is as good as ours, by a test that is not timed."""
    solve = (
        tprod.robust_pca if observed is None else functools.partial(tprod.complete, details=True)
    )
    ours, seconds = timed(lambda: solve(A, observed=observed, tolerance=tolerance))
    testing = []

    def is_done(low_rank, sparse):
        error, taken = timed(
            lambda: distance(low_rank + sparse, A) if clean is None else distance(low_rank, clean)
        )
        testing.append(taken)
        return error <= reached

    reached = (
        distance(ours.low_rank + ours.sparse, A)
        if clean is None
        else distance(ours.low_rank, clean)
    )
    iterations, theirs = timed(lambda: textbook_admm(A, observed, is_done, growth))
    theirs -= sum(testing)
    ratio = f"{theirs / seconds:.1f}×" if iterations else "it never gets there"
    cells = (
        f"{seconds:.2f} s, {ours.iterations} iterations",
        f"{theirs:.1f} s, {iterations} iterations",
    )
    return [label, f"{reached:.0e}", str(ours.rank), *cells, ratio]


def photo_row(name):
    clean = getattr(skimage.data, name)()[::2, ::2]
    noisy = tprod.datasets.corrupt(clean, 0.1) / 255
    methods = [
        lambda: tprod.robust_pca(noisy).low_rank,
        lambda: np.dstack([tprod.robust_pca(noisy[..., i]).low_rank for i in range(3)]),
        # Its default weight removes nothing. This one did best on the last photo.
        lambda: tensorly.decomposition.robust_pca(noisy, reg_E=0.15, n_iter_max=200, verbose=False)[
            0
        ],
    ]
    results = map(timed, methods)
    return [
        name,
        *(
            f"{peak_signal_noise_ratio(clean / 255, x.clip(0, 1)):.1f} dB, {s:.2f} s"
            for x, s in results
        ),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=100)
    parser.add_argument("--frames", type=int, default=198)
    parser.add_argument("--growth", type=float, default=1.1, help="of the baseline's penalty")
    options = parser.parse_args()
    print(describe_machine(), end="\n\n")
    rows = [
        speed_row(label, *x, 1e-7, options.growth) for label, x in planted(options.side).items()
    ]
    video = np.ascontiguousarray(inputs.video()[..., : options.frames], float)
    rows.append(speed_row("escalator video", video, None, None, 1e-7, options.growth))
    print_table(["Problem", "Error", "Rank", "tprod", "Textbook ADMM", "Speed-up"], rows)
    print_table(
        ["Photo", "tprod", "Each channel alone", "tensorly"], [photo_row(x) for x in PHOTOS]
    )


if __name__ == "__main__":
    main()
