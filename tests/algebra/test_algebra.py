import numpy as np
import pytest

import tprod
from tests import oracles
from tests.factories import DTYPES, assert_close, get, random, torch, unitary


@pytest.mark.parametrize("length", [1, 2, 3, 4, 7, 65, 70, 150, 257])
@pytest.mark.parametrize("dtype", DTYPES)
def test_default_product_is_the_block_circulant_one(put, length, dtype):
    A, B = random((3, 2, length), dtype), random((2, 4, length), dtype, 1)
    product = tprod.matmul(put(A), put(B))
    assert product.dtype == put(A).dtype
    assert_close(product, oracles.t_product(get(A), get(B)), 20 * np.finfo(dtype).eps)


@pytest.mark.parametrize(
    "shape", [(300, 40, 50, 3), (7, 90, 80, 130), (120, 9, 300, 90), (2, 9000, 2, 9)]
)
@pytest.mark.parametrize("transform", ["fft", "dct"])
def test_large_products_in_any_memory_order(shape, transform):
    m, p, q, n = shape
    A, B = random((m, p, n)), random((p, q, n), seed=1)
    expected = oracles.product(A, B, oracles.dft(n) if transform == "fft" else oracles.dct(n))
    for arrange in (
        np.ascontiguousarray,
        np.asfortranarray,
        lambda X: np.moveaxis(np.moveaxis(X, 2, 0).copy(), 0, 2),
        lambda X: np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
    ):
        assert_close(tprod.matmul(arrange(A), arrange(B), transform), expected, 1e-13)
        chained = tprod.MTensor(arrange(A), transform) @ tprod.MTensor(arrange(B), transform)
        assert_close(chained.to_tensor(), expected, 1e-13)


def test_bcirc_fold_and_unfold(put):
    A, B = random((3, 2, 5)), random((2, 4, 5))
    assert np.array_equal(get(tprod.bcirc(put(A))), oracles.block_circulant(A))
    assert np.array_equal(get(tprod.unfold(put(A))), oracles.block_circulant(A)[:, :2])
    assert np.array_equal(get(tprod.fold(tprod.unfold(put(A)), 5)), A)
    assert np.array_equal(get(tprod.bcirc(tprod.transpose(put(A)))), oracles.block_circulant(A).T)
    A, B = put(random((3, 2, 4, 3))), put(random((2, 4, 4, 3)))
    assert_close(tprod.fold(tprod.bcirc(A) @ tprod.unfold(B), (4, 3)), tprod.matmul(A, B), 1e-14)


def test_facewise_and_mode3_products(put):
    A, B, M = random((3, 2, 5, 2)), random((2, 4, 5, 2)), random((4, 5), complex)
    facewise = tprod.facewise_product(put(A), put(B))
    assert_close(facewise, np.einsum("ij...,jk...->ik...", A, B), 1e-14)
    assert_close(tprod.mode3_product(put(A), M), np.einsum("ijkl,tk->ijtl", A, M), 1e-14)
    last = tprod.mode3_product(put(A), put(M[:, :2]), axis=3)
    assert_close(last, np.einsum("ijkl,tl->ijkt", A, M[:, :2]), 1e-14)


@pytest.mark.parametrize("transform", ["fft", "dct", "haar", "banded", "identity"])
@pytest.mark.parametrize("tubes", [(), (1,)])
@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_one_face_is_matrix_algebra(put, transform, tubes, dtype):
    A, B = random((5, 5), dtype), random((5, 3), dtype, 1)
    a, b = put(A.reshape(5, 5, *tubes)), put(B.reshape(5, 3, *tubes))
    for actual, expected in [
        (tprod.matmul(a, b, transform), A @ B),
        (tprod.transpose(b, transform), B.conj().T),
        (tprod.inv(a, transform), np.linalg.inv(A)),
        (tprod.pinv(b, transform), np.linalg.pinv(B)),
        (tprod.lstsq(b, a, transform), np.linalg.lstsq(B, A)[0]),
        (tprod.eye(5, tubes, transform), np.eye(5)),
        (tprod.svd(b, transform=transform).S, np.diag(np.linalg.svdvals(B))),
    ]:
        assert_close(actual, expected.reshape(*expected.shape, *tubes), 1e-12)
    assert_close(tprod.norm(b, "nuclear", transform), np.linalg.norm(B, "nuc"), 1e-13)


def test_faces_of_rounding_errors_have_no_rank_and_no_inverse(put):
    A = put(np.repeat(random((4, 4, 1)), 7, axis=2))
    assert get(tprod.multirank(A)).tolist() == [4, 0, 0, 0, 0, 0, 0]
    assert_close(tprod.bcirc(tprod.pinv(A)), np.linalg.pinv(get(tprod.bcirc(A)), 1e-12), 1e-12)
    for attempt in (tprod.inv, lambda A: tprod.solve(A, A)):
        with pytest.raises(np.linalg.LinAlgError, match="singular"):
            attempt(A)


@pytest.mark.parametrize("scale", [0, 1e-300, 1e300])
def test_frobenius_norm_at_any_scale(put, scale):
    assert float(tprod.norm(put(np.full((2, 2, 4), float(scale))))) == pytest.approx(
        4 * scale, abs=0
    )


@pytest.mark.parametrize(
    ("given", "result"),
    [
        ("u1", "f8"),
        ("?", "f8"),
        ("i8", "f8"),
        ("f2", "f4"),
        ("f4", "f4"),
        (">f8", "f8"),
        ("c8", "c8"),
    ],
)
def test_dtypes(given, result):
    A = (np.arange(18).reshape(3, 3, 2) * 14).astype(given)
    assert tprod.matmul(A, A).dtype == tprod.transpose(A).dtype == result
    assert {x.dtype for x in (*tprod.svd(A, 1), *tprod.qr(A, unitary(2)))} == {np.dtype(result)}
    assert_close(tprod.matmul(A, A), oracles.t_product(get(A), get(A)), 1e-6)


def test_torch_dtypes():
    assert tprod.eye(2, 3, dtype=torch.float32).dtype == torch.float32
    assert tprod.eye(2, 3, device="meta").is_meta
    for given, result in [(torch.uint8, torch.float64), (torch.bfloat16, torch.float32)]:
        A = torch.ones(2, 2, 3, dtype=given)
        assert tprod.matmul(A, A).dtype == tprod.svd(A).U.dtype == result


@pytest.mark.parametrize("transform", ["fft", "identity"])
@pytest.mark.parametrize("shape", [(4, 4), (1, 1, 3), (600, 600)])
def test_inputs_are_neither_changed_nor_shared(transform, shape):
    A = random(shape)
    before = A.copy()
    results = [
        tprod.transpose(A, transform),
        tprod.MTensor(A, transform).faces,
        *tprod.svd(A, 1, transform),
        *tprod.randomized_svd(A, 1, transform),
    ]
    assert np.array_equal(A, before)
    assert not any(np.shares_memory(A, result) for result in results)


@pytest.mark.parametrize("transform", ["fft", "dct"])
def test_mtensor_operators(put, transform):
    M = oracles.dft(5) if transform == "fft" else oracles.dct(5)
    A, Z, tube = random((3, 3, 5)), random((3, 3, 5), complex, 1), random((1, 1, 5), np.float32)
    X, Y, t = (tprod.MTensor(put(array), transform) for array in (A, Z, tube))
    a, z = oracles.faces(A, M), oracles.faces(Z, M)
    for actual, expected in [
        (X @ X.H @ Y, a @ oracles.adjoint(a) @ z),
        (X + Y - (-X) / 4, 1.25 * a + z),
        (2j * X, 2j * a),
        (np.float64(2) * X, 2 * a),
        (X**3, a @ a @ a),
        (X**-1, np.linalg.inv(a)),
        (X**0, np.broadcast_to(np.eye(3), a.shape)),
        (X[:, 1:], a[:, :, 1:]),
        (X[-1], a[:, 2:]),
        (X[np.array(1), [0, 2]], a[:, 1:2, ::2]),
        (X.astype("complex128"), a),
        (tprod.solve(X, put(Z)), np.linalg.solve(a, z)),
        (tprod.matmul(*tprod.qr(X)), a),
    ]:
        assert_close(oracles.faces(get(actual.to_tensor()), M), expected, 1e-12)
    assert_close(oracles.faces(get((t * X).to_tensor()), M), oracles.faces(tube, M) * a, 1e-6)
    assert (X.shape, X.dtype) == ((3, 3, 5), put(A).dtype)
    assert_close(tprod.svd(X, 1).to_tensor(), oracles.truncation(A, M, 1), 1e-12)


def test_solve_refuses_every_singular_system():
    for seed in range(300):
        A = random((60, 59), seed=seed) @ random((59, 60), seed=[seed, 1])
        with pytest.raises(np.linalg.LinAlgError):
            tprod.solve(A, np.ones((60, 1)))
