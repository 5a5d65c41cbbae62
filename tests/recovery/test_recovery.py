"""Thresholding, robust PCA, completion, and functions of a tensor."""

import json

import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
from PIL import Image

import tprod
from tests import oracles
from tests.factories import TRANSFORMS, UNITARY, assert_close, get, random, relative_error
from tprod.cli import main


def planted(shape, rank, M, dtype=np.float64):
    rows, columns, tubes = shape
    product = oracles.product(
        random((rows, rank, tubes), dtype), random((rank, columns, tubes), dtype, 1), M
    )
    return product if np.dtype(dtype).kind == "c" else product.real


def corrupted(clean, share=0.05):
    return clean + 5 * clean.std() * np.random.default_rng(2).choice(
        [-1, 0, 1], clean.shape, p=[share / 2, 1 - share, share / 2]
    )


@pytest.mark.parametrize("name", UNITARY)
@pytest.mark.parametrize("shape", [(5, 7, 4), (60, 40, 3)])
@pytest.mark.parametrize("share", [0, 0.6, 1.1])
def test_thresholding(name, shape, share, put):
    (transform, M), A = UNITARY[name](shape[2]), random(shape)
    U, s, Vh = np.linalg.svd(oracles.faces(A, M), full_matrices=False)
    expected = oracles.tensor(U * (s[:, None] - share * s.max()).clip(0) @ Vh, M, shape[2:])
    assert_close(tprod.threshold(put(A), share * s.max(), transform), expected, 1e-12)


def test_thresholding_is_the_proximal_map():
    A = random((2, 3, 3))

    def cost(X):
        X = X.reshape(A.shape)
        return 0.7 * oracles.singular_values(X, oracles.dft(3)).sum() / 3 + ((X - A) ** 2).sum() / 2

    assert cost(tprod.threshold(A, 0.7)) <= scipy.optimize.minimize(cost, A.ravel()).fun + 1e-12


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("fft", np.float64),
        ("orthogonal", np.float64),
        ("fft", np.complex128),
        ("unitary", np.complex128),
    ],
)
@pytest.mark.parametrize("shape", [(45, 36, 5), (36, 45, 6)])
def test_exact_recovery(name, dtype, shape, put):
    transform, M = UNITARY[name](shape[2])
    clean = planted(shape, 2, M, dtype)
    low_rank, sparse = result = tprod.robust_pca(put(corrupted(clean)), transform)
    assert (result.converged, result.multirank.tolist()) == (True, [2] * shape[2])
    assert relative_error(low_rank, clean) < 1e-6
    assert relative_error(sparse, corrupted(clean) - clean) < 1e-6
    observed = np.random.default_rng(0).random(shape) < 0.6
    filled = tprod.complete(put(np.where(observed, clean, np.inf)), put(observed), transform)
    assert type(filled) is type(low_rank) is type(put(clean))
    assert relative_error(filled, clean) < 1e-6
    assert np.array_equal(get(filled)[observed], clean[observed])


@pytest.mark.parametrize(
    ("scale", "dtype"),
    [(1e-200, np.float64), (1e200, np.float64), (1e20, np.float32), (0, np.float64)],
)
def test_any_scale(scale, dtype):
    clean = planted((30, 30, 4), 1, oracles.dft(4))
    low_rank, _ = tprod.robust_pca((scale * corrupted(clean)).astype(dtype))
    assert low_rank.dtype == dtype
    assert relative_error(low_rank, scale * clean) < 1e-6


@pytest.mark.parametrize("outlier", [1e4, 1e9, 9.97e36])
def test_outliers_of_any_size(outlier):
    clean = planted((30, 30, 4), 2, oracles.dft(4))
    spikes = outlier * (np.random.default_rng(0).random(clean.shape) < 0.03)
    low_rank, sparse = tprod.robust_pca(clean + spikes)
    assert max(relative_error(low_rank, clean), relative_error(sparse, spikes)) < 1e-6
    assert not tprod.robust_pca(spikes).low_rank.any()


def test_hard_problems_do_not_freeze_short_of_the_minimum():
    rng = np.random.default_rng(0)
    clean = tprod.matmul(rng.normal(size=(40, 1, 3)), rng.normal(size=(1, 40, 3)))
    assert relative_error(tprod.complete(clean, rng.random(clean.shape) < 0.15), clean) < 1e-6
    clean = planted((40, 40, 3), 3, oracles.dft(3))
    assert relative_error(tprod.robust_pca(corrupted(clean, 0.25)).low_rank, clean) < 1e-6


def test_missing_and_corrupt_at_once():
    clean = planted((40, 40, 6), 1, oracles.dft(6))
    observed = np.random.default_rng(0).random((40, 40)) < 0.9
    assert (
        relative_error(tprod.robust_pca(corrupted(clean, 0.03), observed=observed).low_rank, clean)
        < 1e-6
    )
    masked = np.ma.masked_array(
        clean + ~observed[..., None], np.repeat(~observed[..., None], 6, axis=2)
    )
    assert_close(tprod.complete(masked), tprod.complete(masked.filled(np.nan)), 0)


def test_data_of_full_rank_reaches_the_minimum():
    """By weak duality, no split costs less than ⟨A, Y⟩ for Y within both dual norms' bounds."""
    A, weight = tprod.datasets.temple_photo()[40:80, 60:105] / 255, 1 / np.sqrt(3 * 45)
    dual, sparse = np.zeros_like(A), np.zeros_like(A)
    for _ in range(500):
        U, s, Vh = np.linalg.svd(
            oracles.faces(A - sparse + dual, oracles.dft(3)), full_matrices=False
        )
        rest = (
            A
            + dual
            - oracles.tensor(U * (s[:, None] - 0.2).clip(0) @ Vh, oracles.dft(3), (3,)).real
        )
        dual = rest.clip(-0.2 * weight, 0.2 * weight)
        sparse = rest - dual
    bound = (A * dual).sum() / max(0.2, oracles.singular_values(dual, oracles.dft(3)).max())
    low_rank, _ = tprod.robust_pca(A)
    cost = (
        oracles.singular_values(low_rank, oracles.dft(3)).sum() / 3
        + weight * np.abs(A - low_rank).sum()
    )
    assert bound <= cost <= 1.0005 * bound


def test_a_run_that_does_not_converge_says_so():
    with pytest.raises(tprod.NotConvergedError, match="after 3 iterations") as caught:
        tprod.robust_pca(random((9, 9, 3)), max_iterations=3)
    assert not caught.value.result.converged


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda A: tprod.robust_pca(A, "banded"), "unitary"),
        (lambda A: tprod.robust_pca(A * np.nan), "NaN"),
        (lambda A: tprod.complete(A, A), "True and False"),
        (lambda A: tprod.complete(A, np.ones((3, 3), bool)), "shape"),
        (lambda A: tprod.complete(A, np.arange(4)[:, None] != [2] * 4), "row 2 has no observed"),
        (lambda A: tprod.threshold(A, -1), "not negative"),
        (tprod.sqrtm, "not Hermitian"),
        (tprod.cholesky, "not Hermitian"),
        (lambda A: tprod.sqrtm(-tprod.eye(2, 3)), "not positive semidefinite"),
        (lambda A: tprod.cholesky(-tprod.eye(2, 3)), "not positive definite"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(random((4, 4, 3)))


@pytest.mark.parametrize("name", ["fft", "dct", "mean", "complex"])
def test_functions_of_a_tensor(name, put):
    (transform, M), A = TRANSFORMS[name](4), random((3, 3, 4)) / 2
    faces = oracles.faces(A, M)
    gram = faces @ oracles.adjoint(faces) + np.eye(3)
    G = oracles.tensor(gram, M, (4,))
    G = put(G if name == "complex" else G.real)
    for found, expected in [
        (tprod.expm(put(A), transform), scipy.linalg.expm(faces)),
        (tprod.matrix_power(put(A), -2, transform), np.linalg.matrix_power(faces, -2)),
        (
            tprod.matrix_power(G, -0.3, transform),
            [scipy.linalg.fractional_matrix_power(x, -0.3) for x in gram],
        ),
        (tprod.sqrtm(G, transform), [scipy.linalg.sqrtm(x) for x in gram]),
        (tprod.funm(G, lambda x: 1 / x, transform), np.linalg.inv(gram)),
        (tprod.cholesky(G, transform), np.linalg.cholesky(gram)),
    ]:
        assert_close(oracles.faces(get(found), M), expected, 1e-10)


def test_command(tmp_path, monkeypatch, capsys):
    def run(command):
        assert main(["recover", *command.split(), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    monkeypatch.chdir(tmp_path)
    clean = np.rint(np.einsum("i,j,k->ijk", *(np.linspace(3, 6, n) for n in (50, 40, 3)))).astype(
        np.uint8
    )
    holes = np.random.default_rng(0).random((50, 40)) < 0.3
    Image.fromarray(tprod.datasets.corrupt(clean, 0.05)).save("noisy.png")
    Image.fromarray(clean * ~holes[..., None]).save("holed.png")
    Image.fromarray(holes).convert("RGBA").save("mask.png")
    np.save("holed.npy", np.where(holes[..., None], np.nan, clean))
    assert run("noisy.png -o a.png --sparse s.png --plot p.png")["method"] == "robust PCA"
    assert run("holed.png --mask mask.png -o b.png --plot p.png")["missing"] == pytest.approx(
        holes.mean()
    )
    assert run("holed.npy -o c.npy")["converged"]
    for name in ("a.png", "b.png", "c.npy"):
        assert relative_error(tprod.io.read(name).array, get(clean)) < 0.01
    assert main(["recover", "noisy.png", "--max-iterations", "2", "-o", "d.png"]) == 1
    assert "not converged" in capsys.readouterr().err
    assert not (tmp_path / "d.png").exists()
