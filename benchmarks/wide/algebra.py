"""Each function of the algebra, and the few lines that a user would write in its place.

A job takes the way to transform, then arrays by name: A (m, p, n), B (p, m, n), X (m, 3, n), the
positive definite S (m, m, n), the matrix M (n, n), and the samples Y (m · n, p).
"""

import functools
import inspect

import numpy as np
import scipy.linalg
import torch

import tprod
from benchmarks.baselines import WithNumPy, WithTorch, pooled_ranks
from benchmarks.inputs import synthetic
from benchmarks.wide.case import Case, with_backward
from tprod.arrays import to_numpy

SHAPES = {"tiny": (9, 7, 6), "usual": (84, 60, 36), "large": (180, 130, 78)}
JOBS = {}
TAPS = [0.5, 0.3, 0.2]


def job(ours, backward=True):
    """Pairs a call of ours with the function below it, whose name is the job's."""

    def register(by_hand):
        JOBS[by_hand.__name__] = ours, by_hand, backward
        return by_hand

    return register


def H(faces):
    return faces.conj().mT


def fifth(A):
    return max(1, min(A.shape[:2]) // 5)


@job(tprod.matmul)
def matmul(way, A, B):
    return way.product(A, B)


@job(lambda A, B, transform: tprod.facewise_product(A, B))
def facewise_product(way, A, B):
    return way.xp.moveaxis(way.slices(A) @ way.slices(B), 0, -1)


@job(lambda A, M, transform: tprod.mode3_product(A, M))
def mode3_product(way, A, M):
    return A @ M.T


@job(lambda A, transform: ((X := tprod.MTensor(A, transform)) @ X.H @ X).to_tensor())
def MTensor(way, A):
    faces = way.forward(A)
    return way.inverse(faces @ H(faces) @ faces)


@job(tprod.transpose)
def transpose(way, A):
    order = -np.arange(way.length) if way.is_fourier else np.arange(way.length)
    return A.swapaxes(0, 1)[..., order]


@job(lambda A, transform: tprod.eye(len(A), A.shape[2], transform, dtype=A.dtype), backward=False)
def eye(way, A):
    faces = way.xp.ones(way.length // 2 + 1 if way.is_fourier else way.length, dtype=A.dtype)
    return way.xp.eye(len(A), dtype=A.dtype)[..., None] * way.inverse(faces)


@job(lambda A, transform: tprod.fold(tprod.unfold(A), A.shape[2]))
def fold_unfold(way, A):
    matrix = way.xp.moveaxis(A, 2, 0).reshape(-1, A.shape[1])
    return way.xp.moveaxis(matrix.reshape(way.length, len(A), -1), 0, 2)


@job(lambda X, transform: tprod.bcirc(X))
def bcirc(way, X):
    columns = [way.xp.roll(way.slices(X), k, 0).reshape(-1, 3) for k in range(way.length)]
    return way.xp.hstack(columns)


@job(lambda S, transform: tprod.inv(S, transform))
def inv(way, S):
    return way.inverse(way.xp.linalg.inv(way.forward(S)))


@job(lambda S, X, transform: tprod.solve(S, X, transform))
def solve(way, S, X):
    return way.inverse(way.xp.linalg.solve(way.forward(S), way.forward(X)))


@job(tprod.pinv)
def pinv(way, A):
    return way.inverse(way.xp.linalg.pinv(way.forward(A)))


@job(lambda A, X, transform: tprod.lstsq(A, X, transform))
def lstsq(way, A, X):
    return way.inverse(way.xp.linalg.pinv(way.forward(A)) @ way.forward(X))


@job(lambda A, transform: tprod.norm(A))
def norm(way, A):
    return way.xp.linalg.norm(A)


@job(lambda A, transform: tprod.norm(A, "spectral", transform))
def spectral_norm(way, A):
    return way.xp.linalg.svdvals(way.forward(A)).max()


@job(lambda A, transform: tprod.norm(A, "nuclear", transform))
def nuclear_norm(way, A):
    return svdvals(way, A).sum() / (way.length if way.is_fourier else 1)


@job(tprod.svdvals)
def svdvals(way, A):
    faces = np.arange(way.length)
    stored = np.minimum(faces, way.length - faces) if way.is_fourier else faces
    return way.xp.linalg.svdvals(way.forward(A))[stored].T


@job(tprod.tubal_rank, backward=False)
def tubal_rank(way, A):
    return int(way.xp.linalg.matrix_rank(way.forward(A)).max())


@job(lambda S, transform: tprod.sqrtm(S, transform))
def sqrtm(way, S):
    values, vectors = way.xp.linalg.eigh(way.forward(S))
    return way.inverse(vectors * values[:, None] ** 0.5 @ H(vectors))


@job(lambda S, transform: tprod.matrix_power(S, 3, transform))
def matrix_power(way, S):
    return way.inverse(way.xp.linalg.matrix_power(way.forward(S), 3))


@job(lambda S, transform: tprod.expm(S, transform))
def expm(way, S):
    return way.inverse((scipy.linalg.expm if way.xp is np else torch.matrix_exp)(way.forward(S)))


@job(lambda S, transform: tprod.cholesky(S, transform))
def cholesky(way, S):
    return way.inverse(way.xp.linalg.cholesky(way.forward(S)))


@job(lambda S, X, transform: tprod.polynomial_filter(S, X, TAPS, transform))
def polynomial_filter(way, S, X):
    shift, signal = way.forward(S), way.forward(X)
    return way.inverse(TAPS[0] * signal + shift @ (TAPS[1] * signal + TAPS[2] * (shift @ signal)))


@job(lambda S, X, transform: tprod.spectral_filter(S, X, lambda x: 1 / (1 + x), transform))
def spectral_filter(way, S, X):
    values, vectors = way.xp.linalg.eigh(way.forward(S))
    return way.inverse(vectors @ (H(vectors) @ way.forward(X) / (1 + values[..., None])))


@job(lambda A, transform: tuple(tprod.qr(A, transform)))
def qr(way, A):
    Q, R = way.xp.linalg.qr(way.forward(A))
    signs = way.xp.sign(way.xp.linalg.diagonal(R).real)
    return way.inverse(Q * signs[:, None]), way.inverse(R * signs[..., None])


@job(lambda S, transform: tuple(tprod.eigh(S, transform))[::-1], backward=False)
def eigh(way, S):
    values, vectors = way.xp.linalg.eigh(way.forward(S))
    return way.inverse(vectors), way.xp.eye(len(S), dtype=S.dtype)[..., None] * way.inverse(values)


@job(lambda A, transform: ((fit := tprod.svd(A, None, transform)).U, fit.V, fit.S), backward=False)
def thin_svd(way, A):
    U, S, V = way.svd(A, min(A.shape[:2]))
    return U, V, S


@job(lambda A, transform: tprod.svd(A, fifth(A), transform).to_tensor())
def truncated_svd(way, A):
    U, s, Vh = way.xp.linalg.svd(way.forward(A), full_matrices=False)
    k = fifth(A)
    return way.inverse(U[..., :k] * s[:, None, :k] @ Vh[:, :k])


@job(lambda A, transform: tprod.randomized_svd(A, fifth(A), transform).to_tensor())
def randomized_svd(way, A):
    faces, k, la = way.forward(A), fifth(A), way.xp.linalg
    sketch = np.random.default_rng(0).standard_normal((A.shape[1], min(k + 10, *A.shape[:2])))
    Q = la.qr(faces @ way.xp.asarray(sketch, dtype=faces.dtype)).Q
    for _ in range(2):
        Q = la.qr(faces @ la.qr(H(H(Q) @ faces)).Q).Q
    U, s, Vh = la.svd(H(Q) @ faces, full_matrices=False)
    return way.inverse(Q @ U[..., :k] * s[:, None, :k] @ Vh[:, :k])


@job(lambda A, transform: tprod.multirank_svd(A, transform, error=0.3).to_tensor())
def multirank_svd(way, A):
    U, s, Vh = way.xp.linalg.svd(way.forward(A), full_matrices=False)
    ranks = pooled_ranks(to_numpy(s), way.length, 0.3)
    kept = s[:, : ranks.max()] * way.xp.asarray(np.arange(ranks.max()) < ranks[:, None])
    return way.inverse(U[..., : ranks.max()] * kept[:, None] @ Vh[:, : ranks.max()])


def _level(A, transform):
    return (A.shape[1] * (A.shape[2] if transform == "fft" else 1)) ** 0.5


@job(lambda A, transform: tprod.threshold(A, _level(A, transform), transform))
def threshold(way, A):
    U, s, Vh = way.xp.linalg.svd(way.forward(A), full_matrices=False)
    kept = (s - _level(A, "fft" if way.is_fourier else "dct")).clip(min=0)
    return way.inverse(U * kept[:, None] @ Vh)


@job(lambda A, transform: tprod.hosvd(A, [fifth(A)] * 2 + [min(fifth(A), A.shape[2])]).to_tensor())
def hosvd(way, A):
    unfoldings = (way.xp.moveaxis(A, axis, 0).reshape(n, -1) for axis, n in enumerate(A.shape))
    bases = [way.xp.linalg.svd(x, full_matrices=False)[0][:, : fifth(A)] for x in unfoldings]
    for matrix in [*bases, *(basis.T for basis in bases)]:
        A = way.xp.tensordot(A, matrix, ([0], [0]))
    return A


@job(lambda A, transform: abs(tprod.transforms.from_data(A).matrix(A.shape[2])[0]), backward=False)
def from_data(way, A):
    tubes = A.reshape(-1, way.length)
    return abs(way.xp.linalg.eigh(tubes.T @ tubes)[1][:, -1])


@job(lambda Y, transform: tprod.covariance.sample_covariance(Y))
def sample_covariance(way, Y):
    return way.xp.cov(Y.T)


@job(lambda Y, C, transform: abs(tprod.covariance.fourier_transform(Y, C)))
def fourier_transform(way, Y, C):
    return abs(Y @ way.xp.flip(way.xp.linalg.eigh(C)[1], (1,)))


@functools.lru_cache(maxsize=2)
def _arrays(shape, transform, dtype):
    rng, (rows, _, length) = np.random.default_rng(1), shape
    A, root = synthetic(*shape), rng.standard_normal((rows, rows, length))
    S = tprod.matmul(root, tprod.transpose(root, transform), transform)
    Y = A.swapaxes(0, 1).reshape(-1, rows) if rows < shape[1] else A.swapaxes(1, 2)
    Y = Y.reshape(-1, min(shape[:2]))
    arrays = {
        "A": A,
        "B": A.swapaxes(0, 1)[::-1],
        "X": rng.standard_normal((rows, 3, length)),
        "S": S / tprod.norm(S, 2, transform) + tprod.eye(rows, length, transform),
        "M": rng.standard_normal((length, length)),
        "Y": Y,
        "C": np.cov(Y.T),
    }
    return {name: np.ascontiguousarray(x, dtype) for name, x in arrays.items()}


def cases(size, transform="fft", dtype="float64"):
    for name, (_, _, has_backward) in JOBS.items():
        for interface in ["NumPy", "torch", "backward"][: 2 + has_backward]:
            setting = name, interface, SHAPES[size], transform
            yield name, interface, functools.partial(_checked, setting, dtype)


def _checked(setting, dtype):
    """In double precision, since gradients near a tie of singular values are rough in single."""
    timed = case(*setting, "float64")
    if dtype == "float64":
        return timed
    timed.check(setting[0])
    return case(*setting, dtype)._replace(allowed=np.inf)


def case(name, interface, shape, transform, dtype):
    ours, by_hand, _ = JOBS[name]
    names = list(inspect.signature(by_hand).parameters)[1:]
    arrays = [_arrays(shape, transform, dtype)[one] for one in names]
    if interface != "NumPy":
        arrays = [torch.tensor(x, requires_grad=interface == "backward") for x in arrays]
    way = (WithNumPy if interface == "NumPy" else WithTorch)(transform, shape[2])
    calls = [lambda: ours(*arrays, transform=transform), lambda: by_hand(way, *arrays)]
    if interface == "backward":
        calls = [with_backward(call, arrays) for call in calls]
    timed = Case(*calls)
    if (name, interface) == ("cholesky", "backward"):  # Only Hermitian changes have a meaning.
        return timed._replace(unique=lambda G: G + tprod.transpose(G, transform))
    return timed
