"""Under a projected M, every function is true of the user's array, or refuses."""

import pickle

import dask.array as da
import numpy as np
import pytest
import torch

import tprod
from tests import oracles
from tests.factories import assert_close, get, random, relative_error, unitary
from tprod.transforms import Banded, Projected, from_data

REAL = unitary(7)[:3]
# What to pass as `transform`, its M, and the tubes.
CASES = {
    "real": (REAL, REAL, (7,)),
    "scaled": (Projected(3 * REAL), 3 * REAL, (7,)),
    "complex": (*[unitary(7, np.complex128)[:3]] * 2, (7,)),
    "low frequencies": (*[oracles.dft(7)[[0, 1, 6]]] * 2, (7,)),
    "beside fft": ((REAL, "fft"), np.kron(REAL, oracles.dft(4)), (7, 4)),
    "long": (("fft", REAL), np.kron(oracles.dft(40), REAL), (40, 7)),
    "beside banded": ((REAL, Banded(2)), np.kron(REAL, oracles.banded(3, 2, "mean")), (7, 3)),
}


def back(stack, M, tubes):
    return (np.moveaxis(stack, 0, 2) @ np.linalg.pinv(M).T).reshape(*stack.shape[1:], *tubes)


@pytest.mark.parametrize("case", CASES)
def test_the_algebra_acts_on_the_kept_faces(case, put):
    T, M, tubes = CASES[case]
    A, B = random((4, 4, *tubes)), random((4, 2, *tubes), seed=1)
    a, b = oracles.faces(A, M), oracles.faces(B, M)
    for found, expected in [
        (tprod.matmul(put(A), put(B), T), a @ b),
        (tprod.transpose(put(B), T), oracles.adjoint(b)),
        (tprod.eye(4, tubes, T), 0 * a + np.eye(4)),
        (tprod.inv(put(A), T), np.linalg.inv(a)),
        (tprod.pinv(put(B), T), np.linalg.pinv(b)),
        (tprod.lstsq(put(B), put(A), T), np.linalg.pinv(b) @ a),
        (tprod.matrix_power(put(A), 2, T), a @ a),
        (tprod.polynomial_filter(put(A), put(B), [1, 2], T), b + 2 * a @ b),
        (tprod.MTensor(put(A), T).to_tensor(), a),
        (tprod.matmul(da.from_array(A), B, T).compute(), a @ b),
    ]:
        assert_close(found, back(expected, M, tubes), 1e-11)
    assert_close(tprod.svdvals(put(B), T).reshape(2, -1), np.linalg.svdvals(b).T, 1e-13)
    assert float(tprod.norm(put(A), "fro", T)) == pytest.approx(np.linalg.norm(A))
    assert tprod.tubal_rank(put(A - back(a, M, tubes)), T) == 0
    operator = tprod.linear_operator(put(B), T)
    matrix = operator @ np.eye(operator.shape[1])
    assert_close(operator.rmatvec(A[:, 0].ravel()), A[:, 0].ravel() @ matrix.conj(), 1e-12)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("outside", [1, 1e-9])
def test_reported_errors_are_of_the_users_array(case, outside, put):
    T, M, tubes = CASES[case]
    noise = random((16, 14, *tubes), seed=1)
    A = back(oracles.faces(random((16, 14, *tubes)), M), M, tubes) + outside * noise
    A = A if case == "complex" else A.real
    U, s, Vh = np.linalg.svd(oracles.faces(A, M), full_matrices=False)
    fit = tprod.svd(put(A), 2, T)
    assert_close(fit.to_tensor(), back(U[..., :2] * s[:, None, :2] @ Vh[:, :2], M, tubes), 1e-11)
    fits = [fit, tprod.svd(put(A), None, T), tprod.cur(put(A), 3, T)]
    fits += [tprod.randomized_svd(put(A), 2, T), tprod.svd(da.from_array(A), 2, T).compute()]
    if case != "beside banded":
        targets = [tprod.svd(put(A), None, T, error=0.7), tprod.multirank_svd(put(A), T, error=0.7)]
        assert all(0.6 < found.relative_error <= 0.7 for found in targets)
        assert fit.norm == pytest.approx(np.linalg.norm(A))
        fits += [*targets, tprod.multirank_svd(put(A), T, triplets=5)]
        fits += [tprod.svd(put(A[:, :9]), 3, T).update(put(A[:, 9:]))]
    for found in fits:
        assert found.relative_error == pytest.approx(relative_error(found.to_tensor(), A), rel=1e-5)


def test_large_means_in_single_precision():
    A = (290 + random((30, 20, 12))).astype(np.float32)
    for M in (from_data(A, faces=4), from_data(A, faces=4).matrix().astype(np.float32)):
        for data in (A, get(A)):
            fit = tprod.svd(data, 5, M)
            assert fit.U.dtype == data.dtype and fit.singular_values.shape == (5, 4)
            assert fit.relative_error == pytest.approx(relative_error(fit.to_tensor(), A), rel=1e-3)


@pytest.mark.parametrize("shape", [(6, 5, 9), (2, 1, 30)])
def test_from_data_keeps_the_most(shape, put):
    A = random(shape, np.complex128)
    M = from_data(put(A), faces=4)
    dropped = np.linalg.norm(np.linalg.svdvals(A.reshape(-1, shape[2]))[4:]) / np.linalg.norm(A)
    assert M.matrix().shape == (4, shape[2]) and pickle.loads(pickle.dumps(M)) == M
    assert tprod.svd(A, None, M).relative_error == pytest.approx(dropped, abs=1e-13)
    assert from_data(A, faces=shape[2]) == from_data(A)


def test_factorisations_take_what_the_projection_keeps_whole():
    X = tprod.MTensor(random((4, 4, 7)), REAL)
    Q, R = tprod.qr(X.to_tensor(), REAL)
    assert_close(tprod.matmul(Q, R, REAL), X.to_tensor(), 1e-13)
    assert_close((X @ tprod.solve(X, X.H)).to_tensor(), X.H.to_tensor(), 1e-12)


def test_gradients():
    A = torch.tensor(random((3, 3, 7)), requires_grad=True)
    assert torch.autograd.gradcheck(lambda A: tprod.svd(A, 2, REAL).to_tensor(), A, fast_mode=True)


def test_what_cannot_be_true_is_refused():
    A = random((4, 4, 7))
    for call, message in [
        *((lambda f=f: f(A, REAL), "cannot hold") for f in (tprod.qr, tprod.eigh, tprod.cholesky)),
        (lambda: tprod.sqrtm(A, REAL), "cannot hold"),
        (lambda: tprod.solve(A, A, REAL), "cannot hold"),
        (lambda: tprod.solve(tprod.MTensor(A, REAL), A), "cannot hold"),
        (lambda: tprod.svd(A, None, REAL, error=0.1), "alone leaves an error"),
        (lambda: tprod.multirank_svd(A, REAL, energy=0.99), "alone leaves an error"),
        (lambda: tprod.randomized_svd(A, None, REAL, error=0.1), "drops part|alone leaves"),
        (lambda: tprod.norm(A, "nuclear", REAL), "drops part"),
        (lambda: tprod.threshold(A, 1, REAL), "drops part"),
        (lambda: tprod.expected_error_bound(A, 1, REAL), "drops part"),
        (lambda: tprod.robust_pca(A, transform=REAL), "drops part"),
        (lambda: tprod.complete(A, A > -1, transform=REAL), "drops part"),
        (lambda: tprod.nn.TensorNet(shape=(4, 7), classes=2, transform=REAL), "drops part"),
        (lambda: tprod.svd(A, 1, random((3, 7))), "not orthonormal"),
        (lambda: tprod.svd(A, 1, 0 * REAL), "not orthonormal"),
        (lambda: tprod.svd(A[..., :5], 1, REAL), "3 × 7"),
        (lambda: Projected(torch.tensor(REAL, requires_grad=True)), "detach"),
        (lambda: from_data(A, faces=8), "7 entries"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_a_sketch_meets_an_error_on_the_users_array():
    A = random((30, 25, 1)) * 0.7 ** np.arange(25)[:, None] + 0.01 * random((30, 25, 8), seed=1)
    fit = tprod.randomized_svd(A, None, tprod.transforms.from_data(A, faces=2), error=0.1)
    assert np.linalg.norm(fit.to_tensor() - A) <= 0.1 * np.linalg.norm(A)
    assert fit.rank < 12
