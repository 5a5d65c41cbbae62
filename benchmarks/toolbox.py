"""Damping, pivoting, updating, projection and MTensor beside hand-written NumPy.

    python -m benchmarks.toolbox [--quality] [WORD ...]

Words pick the jobs whose names hold them. With --quality it compares errors in place of times.
"""

import argparse
import os
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.fft
import scipy.optimize

import tprod
from benchmarks.timing import describe_machine, interleave, print_table

Job = tuple[str, Callable[[], object], Callable[[], object]]
_rng = np.random.default_rng(0)


def _workers(array):
    return -1 if array.size > 2**18 else 1


def faces(A):
    return np.ascontiguousarray(np.moveaxis(scipy.fft.rfft(A, workers=_workers(A)), 2, 0))


def tensor(stack, n):
    return scipy.fft.irfft(np.moveaxis(stack, 0, 2), n, workers=_workers(stack))


def adjoint(stack):
    return stack.conj().mT


def normal_equations(A, B, damping):
    a = faces(A)
    gram = adjoint(a) @ a + damping**2 * np.eye(A.shape[1])
    return tensor(np.linalg.solve(gram, adjoint(a) @ faces(B)), A.shape[2])


def gcv_by_svd(A, B):
    """For square faces. It counts each stored face once."""
    U, s, Vh = np.linalg.svd(faces(A))
    scores = adjoint(U) @ faces(B)
    energies = (abs(scores) ** 2).sum(axis=2)

    def score(exponent):
        unfitted = 1 / (1 + s**2 / 100**exponent)
        return (unfitted**2 * energies).sum() / unfitted.sum() ** 2

    damping = 10 ** scipy.optimize.minimize_scalar(score, bounds=(-8, 2)).x
    return tensor(adjoint(Vh) @ ((s / (s**2 + damping**2))[..., None] * scores), A.shape[2])


def pivoted_gram_schmidt(A):
    a, (_, p, n), order = faces(A), A.shape, np.arange(A.shape[1])
    R = np.zeros((len(a), p, p), complex)
    for k in range(p):
        best = k + np.vecdot(a[..., k:], a[..., k:], axis=1).real.sum(axis=0).argmax()
        for array in (a, R, order):
            array[..., [k, best]] = array[..., [best, k]]
        R[:, k, k] = np.linalg.norm(a[..., k], axis=1)
        a[..., k] /= R[:, k, k, None]
        R[:, k, None, k + 1 :] = adjoint(a[..., k, None]) @ a[..., k + 1 :]
        a[..., k + 1 :] -= a[..., k, None] * R[:, k, None, k + 1 :]
    return tensor(a, n), tensor(R, n), order


def brand(U, s, Vh, more):
    """Brand's update, on factors that stay transformed."""
    c, k = faces(more), s.shape[1]
    within = adjoint(U) @ c
    Q, R = np.linalg.qr(c - U @ within)
    core = np.block([[s[..., None] * np.eye(k), within], [0 * within.mT, R]])
    u, s, vh = np.linalg.svd(core)
    left = np.concatenate([U, Q], axis=2) @ u[..., :k]
    return left, s[:, :k], np.concatenate([vh[:, :k, :k] @ Vh, vh[:, :k, k:]], axis=2)


def projected_svd(A, count, rank):
    tubes = A.reshape(-1, A.shape[2])
    M = np.linalg.eigh(tubes.T @ tubes)[1][:, -count:].T
    U, s, Vh = np.linalg.svd((M @ tubes.T).reshape(count, *A.shape[:2]), full_matrices=False)
    return U[..., :rank], Vh[:, :rank], np.sqrt(1 - (s[:, :rank] ** 2).sum() / np.vdot(A, A))


def kaczmarz(A, B, X):
    for i in range(A.shape[0]):
        a = A[i]
        X = X - a.H @ ((a @ X - B[i]) / (a @ a.H))


def kaczmarz_on_faces(A, B, X):
    for i in range(A.shape[1]):
        a = A[:, i : i + 1]
        X = X - a.conj().mT @ ((a @ X - B[:, i : i + 1]) / (a @ a.conj().mT))


def jobs(m: int, n: int) -> Iterator[Job]:
    """On tensors m × m × n."""
    A = _rng.standard_normal((m, m, n)) * np.logspace(0, -4, m)[:, None]
    X = _rng.standard_normal((m, 3, n))
    B = tprod.matmul(A, X) + 0.1 * _rng.standard_normal(X.shape)
    yield "damping=1", lambda: tprod.lstsq(A, B, damping=1), lambda: normal_equations(A, B, 1)
    yield "damping auto", lambda: tprod.lstsq(A, B, damping="auto"), lambda: gcv_by_svd(A, B)
    operator, a = tprod.linear_operator(A, columns=3), faces(A)
    yield "operator", lambda: operator.matvec(X.ravel()), lambda: tensor(a @ faces(X), n).ravel()
    yield "pivoted QR", lambda: tprod.qr(A, pivoting=True), lambda: pivoted_gram_schmidt(A)

    rank, more = m // 5, _rng.standard_normal((m, m // 5, n))
    fit = tprod.svd(A, rank)
    yield "update", lambda: fit.update(more), lambda: brand(*fit.triplets.triplets, more)
    count = n // 4
    yield (
        "projected t-SVD",
        lambda: tprod.svd(A, rank, tprod.transforms.from_data(A, faces=count)).relative_error,
        lambda: projected_svd(A, count, rank),
    )
    tensors = [tprod.MTensor(x) for x in (A, B, 0 * X)]
    stacks = [x.faces for x in tensors]
    yield "Kaczmarz", lambda: kaczmarz(*tensors), lambda: kaczmarz_on_faces(*stacks)


def study_jobs(subjects: int, features: int) -> Iterator[Job]:
    from mprod import table2tensor
    from mprod.dimensionality_reduction import TCAM

    index = pd.MultiIndex.from_product([range(subjects), range(9)], names=["subject", "time"])
    table = pd.DataFrame(_rng.random((len(index), features)), index).add_prefix("x")
    X = tprod.datasets.load_study(table, "subject", "time").X
    pca = tprod.estimators.TensorPCA(5, ranking="faces", tube_transform="dct")
    yield (
        "study, beside mprod",
        lambda: tprod.datasets.load_study(table, "subject", "time"),
        lambda: table2tensor(table),
    )
    yield (
        "PCA, beside mprod",
        lambda: pca.fit_transform(X),
        lambda: TCAM(n_components=5).fit_transform(X),
    )


def times(words: list[str]) -> None:
    sized = {f"{m} × {m} × {n}": jobs(m, n) for m, n in ((20, 8), (64, 32), (200, 64))}
    sized |= {f"{s} × {f} × 9": study_jobs(s, f) for s, f in ((17, 482), (200, 1000))}
    rows = []
    for size, found in sized.items():
        for name, ours, theirs in found:
            if not words or any(word in name for word in words):
                own, other = map(np.median, interleave({"a": ours, "b": theirs}, 2).values())
                rows.append(
                    [name, size, f"{own * 1e3:.3g}", f"{other * 1e3:.3g}", f"{other / own:.1f}×"]
                )
    print(describe_machine())
    print_table(
        ["Job", "Size", "tprod, ms", "By hand, ms", "Speed-up"], sorted(rows, key=lambda x: x[0])
    )


def deblurring() -> None:
    """Decibels lost against the best damping, on photos and blurs that the rule was not made on."""
    from skimage import color, data

    photos = [data.coins() / 255, *(color.rgb2gray(x()) for x in (data.chelsea, data.coffee))]
    places = np.arange(128)
    rows = []
    for width in (1, 1.5, 3):
        spread = np.exp(-((np.minimum(places, 128 - places) / width) ** 2) / 2)
        spread /= spread.sum()
        A = spread[places[:, None] - places, None] * spread
        gains = np.fft.fft2(np.outer(spread, spread)).real
        for noise in (0.003, 0.03):
            losses = []
            for X in (photo[:256:2, :256:2] for photo in photos):
                B = np.fft.ifft2(gains * np.fft.fft2(X)).real + noise * _rng.standard_normal(
                    X.shape
                )
                chosen = tprod.choose_damping(A, B[:, None])
                trials = np.append(np.logspace(-4, 0, 161), chosen)[:, None, None]
                spectrum, unfitted = np.fft.fft2(B), trials**2 / (gains**2 + trials**2)
                errors = gains / (gains**2 + trials**2) * spectrum - np.fft.fft2(X)
                decibels = 20 * np.log10(np.linalg.norm(errors, axis=(1, 2)))
                gcv = np.linalg.norm(unfitted * spectrum, axis=(1, 2)) / unfitted.sum(axis=(1, 2))
                blurred = 20 * np.log10(128 * np.linalg.norm(B - X))
                losses.append([decibels[-1], decibels[gcv.argmin()], blurred] - decibels.min())
            rows.append([str(width), str(noise), *(f"{x:.2f}" for x in np.max(losses, axis=0))])
    print_table(["Blur", "Noise", '`"auto"`', "Plain GCV", "No deblurring"], rows)


def missed_visits(path: Path) -> None:
    X = tprod.datasets.load_study(path, "Participant", "Day").logged().X
    rng, rows = np.random.default_rng(0), []
    for share in (0.1, 0.3):
        errors = []
        for _ in range(5):
            gaps = np.broadcast_to(rng.random((len(X), 1, X.shape[2])) < share, X.shape)
            holed = np.where(gaps, np.nan, X)
            mean = np.nanmean(holed, axis=0)
            tubes = pd.DataFrame((holed - mean).reshape(-1, X.shape[2]).T)
            fills = [
                tprod.estimators.TensorPCA(5).fit(holed).fill(holed),
                mean + tubes.interpolate(limit_direction="both").to_numpy().T.reshape(X.shape),
                mean + np.nanmean(holed - mean, axis=2, keepdims=True),
                mean,
            ]
            errors.append([np.sqrt(np.mean((fill - X)[gaps] ** 2)) for fill in fills])
        rows.append([f"{share:.0%}", *(f"{x:.2f}" for x in np.mean(errors, axis=0))])
    print_table(["Hidden", "TensorPCA", "Interpolation", "Subject's mean", "Visit's mean"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--quality", action="store_true")
    arguments = parser.parse_args()
    if not arguments.quality:
        times(arguments.words)
    else:
        deblurring()
        if "TPROD_DATA" in os.environ:
            missed_visits(Path(os.environ["TPROD_DATA"]) / "omics/Suez2018.txt.gz")
