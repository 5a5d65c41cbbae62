import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.linalg
import scipy.signal

import tprod
from tests import oracles
from tests.factories import TRANSFORMS, Setting, assert_close, get, random, unitary
from tprod import transforms


@pytest.mark.parametrize("name", TRANSFORMS)
@pytest.mark.parametrize(("length", "dtype"), [(70, np.float32), (301, np.float64), (270, complex)])
def test_long_tubes_match_the_explicit_matrix(put, name, length, dtype):
    s = Setting((name,), (length,), dtype, (), 0)
    A, B = s.random(3, 2), s.random(2, 4, 1)
    s.assert_close(tprod.matmul(put(A), put(B), s.transform), oracles.product(A, B, s.M))


@pytest.mark.parametrize(
    "names",
    [("fft", "fft"), ("dct", "fft"), ("fft", "mean"), ("shuffled-dft", "fft"), ("paired", "haar")],
)
@pytest.mark.parametrize("tubes", [(18, 20), (21, 16), (2, 151)])
def test_long_four_way_tensors_stay_real_and_orthonormal(put, names, tubes):
    s = Setting(names, tubes, np.float64, (), 0)
    A = s.random(4, 3)
    U, S, V = tprod.svd(put(A), transform=s.transform)
    assert get(U).dtype == np.float64
    s.assert_orthonormal(U)
    s.assert_close(s.faces(U) @ s.faces(S) @ oracles.adjoint(s.faces(V)), s.faces(A))


@pytest.mark.parametrize("length", [1, 2, 3, 7, 64, 300])
def test_named_matrices(length):
    for transform, expected in [
        (transforms.Fourier(), scipy.linalg.dft(length)),
        (transforms.Cosine(), oracles.dct(length)),
        (transforms.Haar(), oracles.haar(length)),
        (transforms.Identity(), np.eye(length)),
        *(
            (transforms.Banded(band, weights), oracles.banded(length, band, weights))
            for band in (1, 2, 20, 1000)
            for weights in ("mean", "harmonic")
        ),
    ]:
        assert_close(transform.matrix(length), expected, 1e-10)
        assert_close(transform.inverse(expected.T), np.eye(length), 1e-10)
        gram = expected.conj().T @ expected
        is_unitary = np.allclose(gram, gram[0, 0] * np.eye(length))
        assert transform.gain(length) == (pytest.approx(gram[0, 0].real) if is_unitary else None)


def test_haar_of_four():
    rows = np.array([[1, 1, 1, 1], [1, 1, -1, -1], [1, -1, 0, 0], [0, 0, 1, -1]])
    assert_close(transforms.Haar().matrix(4), rows / np.sqrt([[4], [4], [2], [2]]), 1e-15)


@pytest.mark.parametrize("name", transforms.NAMES)
def test_ten_thousand_tubes_need_no_square_matrix(name):
    A = random((3, 2, 10_000))
    tracemalloc.start()
    back = tprod.MTensor(A, name).to_tensor()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_close(back, A, 1e-11)
    assert peak < 40 * A.nbytes


@pytest.mark.parametrize("weights", ["mean", "harmonic"])
def test_long_banded_is_a_causal_filter(put, weights):
    transform, tubes = transforms.Banded(20, weights), random((2, 5000))
    taps = np.ones(20) if weights == "mean" else 1 / np.arange(1, 21)
    counts = np.minimum(np.arange(1, 5001), 20) if weights == "mean" else 1
    assert_close(
        transform.forward(put(tubes)), scipy.signal.lfilter(taps, 1, tubes) / counts, 1e-14
    )
    assert_close(
        transform.inverse(put(tubes)), scipy.signal.lfilter([1], taps, tubes * counts), 1e-11
    )
    changed = np.where(np.arange(5000) < 3001, tubes, 7)
    for apply in (transform.forward, transform.inverse):
        assert np.array_equal(get(apply(put(tubes)))[:, :3001], get(apply(put(changed)))[:, :3001])


@pytest.mark.parametrize("shape", [(6, 5, 4), (2, 2, 12), (2, 3, 300), (300, 40, 50)])
@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_transform_from_data_is_the_hosvd_factor(shape, dtype):
    A = random(shape, dtype)
    M = transforms.from_data(A).matrix(shape[2])
    assert_close(M @ M.conj().T, np.eye(shape[2]), 1e-13)
    values = np.linalg.svd(A.reshape(-1, shape[2]), compute_uv=False)
    expected = np.pad(values, (0, shape[2] - len(values)))
    assert_close(np.linalg.norm(oracles.faces(A, M), axis=(1, 2)), expected, 1e-12)
    fit = tprod.svd(A, 1, "hosvd")
    assert fit.transform == transforms.from_data(A)
    assert_close(fit.to_tensor(), oracles.truncation(A, M, 1), 1e-10)


def test_a_matrix_knows_its_gain_and_pairs():
    assert transforms.Matrix(scipy.linalg.dft(50)).gain(50) == pytest.approx(50)
    assert transforms.Matrix(unitary(9).astype(np.float32)).gain(9) == pytest.approx(1)
    assert transforms.Matrix(unitary(9) + 1e-9 * np.eye(9)).gain(9) is None
    A = random((2, 2, 50))
    assert tprod.matmul(A, A, scipy.linalg.dft(50)).dtype == np.float64
    assert tprod.matmul(A, A, unitary(50, complex)).dtype == np.complex128


def test_changing_a_matrix_afterwards_changes_only_later_calls():
    A, M = random((2, 2, 3)), random((3, 3))
    X = tprod.MTensor(A, M)
    M[0, 0] += 1
    assert_close(X.to_tensor(), A, 1e-13)
    assert_close(tprod.matmul(A, A, M), oracles.product(A, A, M), 1e-13)


def test_a_users_own_transform_needs_only_two_methods():
    class Differences(transforms.Transform):
        def forward(self, tubes):
            return np.diff(tubes, prepend=0)

        def inverse(self, coefficients):
            return np.cumsum(coefficients, axis=-1)

    A = random((2, 2, 5))
    expected = oracles.product(A, A, np.eye(5) - np.eye(5, k=-1))
    assert_close(tprod.matmul(A, A, Differences()), expected, 1e-13)


@pytest.mark.parametrize("name", TRANSFORMS)
def test_results_pickle(name):
    fit = tprod.svd(random((4, 3, 5)), 2, TRANSFORMS[name](5)[0])
    copy = pickle.loads(pickle.dumps(fit))
    assert copy.transform == fit.transform
    assert np.array_equal(copy.to_tensor(), fit.to_tensor())
