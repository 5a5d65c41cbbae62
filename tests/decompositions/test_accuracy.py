"""Default results against LAPACK's, on inputs that break Gram matrices and Cholesky QR."""

import numpy as np
import pytest
import scipy.linalg

import tprod
from tests import oracles
from tests.factories import DTYPES, assert_close, get, random, relative_error, with_spectrum
from tprod.facewise.routines import lapack

SIDE, RANK = 48, 6
# In units of eps. LAPACK's own orthogonality and residuals reach about 60 on these inputs.
STABLE = 80


def spectrum(values):
    return lambda shape, dtype: with_spectrum(shape, np.asarray(values, float), dtype)


def scaled(power):
    def make(shape, dtype):
        return spectrum(0.8 ** np.arange(SIDE))(shape, dtype) * np.finfo(dtype).max ** power

    return make


def one_slice(shape, dtype):
    A = np.zeros(shape, dtype)
    A[np.arange(SIDE), np.arange(SIDE), 0] = np.arange(SIDE) // 4
    return A


HARD = {
    "noise": random,
    "14-decades": spectrum(np.logspace(0, -14, SIDE)),
    "14-decades-within-the-rank": spectrum(np.logspace(0, -14, RANK + 1)),
    "4-decades-within-the-rank": spectrum([*np.logspace(0, -4, RANK), *[5e-5] * 30]),
    "one-giant": spectrum([3e3, *np.linspace(1, 0.5, SIDE - 1)]),
    "tiny-tail": spectrum([*[1] * RANK, *[1e-10] * 20]),
    "small-tail": spectrum([*[1] * RANK, *[1e-4] * 20]),
    "all-equal": spectrum(np.ones(SIDE)),
    "clusters": spectrum(np.repeat(0.5 ** np.arange(12), 4) + 1e-9 * np.arange(SIDE)),
    "rank-2": spectrum([2, 1]),
    "zero": np.zeros,
    "constant": lambda shape, dtype: np.full(shape, 7, dtype),
    "diagonal": one_slice,
    "grey-as-colour": lambda shape, dtype: np.repeat(random((*shape[:2], 1), dtype), shape[2], 2),
    "huge": scaled(0.95),
    "large": scaled(0.3),
    "small": scaled(-0.3),
    "minute": scaled(-0.85),
}
every_hard_input = pytest.mark.parametrize("name", HARD)
every_dtype = pytest.mark.parametrize("dtype", DTYPES)
every_shape = pytest.mark.parametrize("shape", [(SIDE + 5, SIDE, 4), (SIDE, 130, 3)])


def check_factors_and_error(fit, A):
    """Returns the faces' U, σ and V, in units of A's largest entry."""
    eps, M = float(np.finfo(A.dtype).eps), oracles.dft(A.shape[2])
    U, V = (oracles.faces(get(factor), M) for factor in (fit.U, fit.V))
    assert get(fit.U).dtype.kind == A.dtype.kind
    for factor in (U, V):
        assert np.abs(oracles.adjoint(factor) @ factor - np.eye(fit.rank)).max() < STABLE * eps
    measured = relative_error(fit.to_tensor(), A)
    assert fit.relative_error == pytest.approx(measured, rel=100 * eps**0.75, abs=STABLE * eps)
    values = get(fit.singular_values).T / (np.abs(A).max() or 1)
    assert (np.diff(values) <= 0).all()
    return U, values, V


@every_hard_input
@every_dtype
@every_shape
@pytest.mark.parametrize("rank", [RANK, 20, SIDE])
def test_svd_is_backward_stable(put, name, dtype, shape, rank):
    A, eps = HARD[name](shape, dtype), np.finfo(dtype).eps
    fit = tprod.svd(put(A), rank)
    U, values, V = check_factors_and_error(fit, A)
    stack = oracles.faces(get(A) / (np.abs(A).max() or 1), oracles.dft(shape[2]))
    expected = np.linalg.svdvals(stack)
    assert_close(values, expected[:, :rank], 30 * eps)
    for residual in (
        stack @ V - U * values[:, None],
        oracles.adjoint(stack) @ U - V * values[:, None],
    ):
        assert np.linalg.norm(residual, axis=1).max() <= STABLE * eps * expected.max()


@every_hard_input
@every_dtype
@every_shape
@pytest.mark.parametrize("iterations", [0, 2])
def test_randomized_svd_matches_the_algorithm_with_householder_qr(
    put, name, dtype, shape, iterations
):
    A, eps = HARD[name](shape, dtype), np.finfo(dtype).eps
    fit = tprod.randomized_svd(put(A), RANK, power_iterations=iterations, seed=3)
    _, values, _ = check_factors_and_error(fit, A)
    stack = oracles.faces(get(A) / (np.abs(A).max() or 1), oracles.dft(shape[2]))
    Q = np.linalg.qr(stack @ tprod.gaussian_tensor(shape[1], RANK + 10, shape[2], seed=3)[..., 0]).Q
    for _ in range(iterations):
        Q = np.linalg.qr(stack @ np.linalg.qr(oracles.adjoint(stack) @ Q).Q).Q
    assert_close(values, np.linalg.svdvals(oracles.adjoint(Q) @ stack)[:, :RANK], 50 * eps)


@pytest.mark.parametrize(
    "shape", [(700, 500), (420, 380, 3), (300, 330, 4), (90, 70, 101), (9, 8, 4000)]
)
@pytest.mark.parametrize("transform", ["fft", "dct"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_large_inputs_on_threads(shape, transform, order):
    A = np.asarray(np.cumsum(np.cumsum(random(shape), axis=0), axis=1) * 10, np.int32, order=order)
    rank = max(1, min(shape[:2]) // 10)
    tubes = A.reshape(*shape[:2], -1).astype(float)
    stack = np.fft.fft(tubes) if transform == "fft" else tprod.transforms.Cosine().forward(tubes)
    expected = np.linalg.svdvals(np.moveaxis(stack, 2, 0)).T
    best = np.linalg.norm(expected[rank:]) / np.linalg.norm(expected)
    exact, sketched = tprod.svd(A, rank, transform), tprod.randomized_svd(A, rank, transform)
    assert_close(exact.singular_values, expected[:rank].reshape(rank, *shape[2:]), 1e-14)
    assert exact.relative_error == pytest.approx(best, rel=1e-9)
    assert relative_error(exact.to_tensor(), A) == pytest.approx(best, rel=1e-9)
    assert relative_error(sketched.to_tensor(), A) == pytest.approx(best, rel=0.02)


@pytest.mark.parametrize("shape", [(5, 4, 6), (60, 50, 6), (50, 200, 5)])
@pytest.mark.parametrize("dtype", DTYPES)
def test_signs_follow_the_convention_by_every_route(put, shape, dtype):
    A = with_spectrum(shape, 0.7 ** np.arange(4), dtype)
    U = np.linalg.svd(oracles.faces(A, oracles.dft(shape[2])))[0][..., :3]
    sums = (1 + np.sin(np.arange(1, shape[0] + 1) ** 2)) @ U
    expected = oracles.tensor(U * (np.abs(sums) / sums)[:, None], oracles.dft(shape[2]), shape[2:])
    for fit in (tprod.svd(put(A)), tprod.svd(put(A), 3), tprod.randomized_svd(put(A), 3)):
        assert_close(fit.U[:, :3], expected, 1000 * np.finfo(dtype).eps)


@pytest.mark.parametrize("side", [4, 40])
def test_gesvd_takes_over_where_gesdd_does_not_converge(monkeypatch, side):
    def diverge(*arguments, **options):
        raise np.linalg.LinAlgError("SVD did not converge")

    monkeypatch.setattr(np.linalg, "svd", diverge)
    monkeypatch.setattr(lapack, "divide_and_conquer_svd", diverge)
    A = random((side, side + 1, 4))
    assert_close(tprod.svd(A).to_tensor(), A, 1e-13)


@pytest.mark.parametrize(
    ("shape", "offset"),
    [((40000, 40), 400), ((4000, 100), 100), ((4000, 100), 8), ((300, 200), 1000)],
)
def test_a_large_mean_does_not_blur_the_other_values_in_float32(shape, offset):
    A = (offset + random(shape)).astype(np.float32)
    expected = np.linalg.svdvals(get(A))[:4]
    np.testing.assert_allclose(tprod.svd(A, 4).singular_values, expected, rtol=5e-5)


@every_dtype
@pytest.mark.parametrize("side", [3, 40])
@pytest.mark.parametrize("kind", ["general", "decaying", "rotating", "far from normal"])
def test_expm_at_any_scale(dtype, side, kind):
    noise = random((side, side), dtype) / side**0.5
    matrix = {
        "general": noise / 200,
        "decaying": -noise @ noise.conj().T,
        "rotating": noise - noise.conj().T,
        "far from normal": np.eye(side, k=side - 1) * 1e3 - np.diag(np.linspace(0, 1, side)),
    }[kind].astype(dtype)
    scales = np.array([0, 1e-9, 0.3, 5, 20, 300], dtype)
    found = tprod.expm(matrix[..., None] * scales, "identity")
    assert found.dtype == dtype
    for face, scale in enumerate(scales):
        expected = scipy.linalg.expm(get(matrix * scale))
        assert_close(found[..., face], expected, 20 * np.finfo(dtype).eps * (1 + abs(scale)))


@every_hard_input
@every_shape
def test_pinv_by_either_route(put, name, shape):
    A = HARD[name](shape, np.float64)
    scale, M = np.abs(A).max() or 1, oracles.dft(shape[2])
    stack = oracles.faces(A / scale, M)
    U, values, Vh = np.linalg.svd(stack, full_matrices=False)
    kept = values > 3e-6 * values.max()
    expected = oracles.adjoint(U * (kept / (values + ~kept))[:, None] @ Vh)
    assert_close(oracles.faces(get(tprod.pinv(put(A), rtol=3e-6)) * scale, M), expected, 1e-8)


@every_dtype
@pytest.mark.parametrize("shape", [(70, 70, 6), (150, 150)])
def test_large_square_faces(put, dtype, shape):
    A, B = random(shape, dtype), random((shape[0], 2, *shape[2:]), dtype, 1)
    unit, tolerance = tprod.eye(shape[0], shape[2:], dtype=dtype), 300 * np.finfo(dtype).eps
    general = A / (9 * A[0].size) ** 0.5 + unit
    definite = tprod.matmul(general, tprod.transpose(general))
    L, root = get(tprod.cholesky(put(definite))), get(tprod.sqrtm(put(definite)))
    for found, expected in [
        (tprod.matmul(general, get(tprod.inv(put(general)))), unit),
        (tprod.matmul(general, get(tprod.solve(put(general), put(B)))), B),
        (tprod.matmul(L, tprod.transpose(L)), definite),
        (tprod.matmul(root, root), definite),
    ]:
        assert_close(found, expected, tolerance)
    with pytest.raises(ValueError, match="not positive definite"):
        tprod.cholesky(put(-definite))
    general[:, 3] = 0
    for attempt in (tprod.inv, lambda X: tprod.solve(X, put(B))):
        with pytest.raises(np.linalg.LinAlgError, match="singular"):
            attempt(put(general))
