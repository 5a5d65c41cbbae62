"""The batched route: no work that grows with the number of faces, and no way round a device."""

from collections import Counter

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import tprod
from tests import oracles
from tests.factories import BACKENDS, assert_close, get, random, relative_error, with_spectrum
from tprod.cli import main
from tprod.estimators import TensorFaces, TensorPCA
from tprod.runtime import schedule

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:torch")

JOBS = {
    "product": lambda A, M: tprod.matmul(A, tprod.transpose(A, M), M),
    "truncated": lambda A, M: tuple(tprod.svd(A, 5, M)),
    "thin": lambda A, M: tuple(tprod.svd(A, None, M)),
    "to an error": lambda A, M: tprod.svd(A, None, M, error=0.5).to_tensor(),
    "randomized": lambda A, M: tuple(tprod.randomized_svd(A, 5, M, power_iterations=1)),
    "multirank": lambda A, M: tprod.multirank_svd(A, M, error=0.4).to_tensor(),
    "values": tprod.svdvals,
    "pinv": tprod.pinv,
    "qr": tprod.qr,
    "eigh": lambda A, M: tprod.eigh(JOBS["product"](A, M), M),
}


@pytest.fixture(params=["batched", pytest.param("cuda", marks=pytest.mark.cuda)])
def batched(request):
    return BACKENDS[request.param]


class Counting(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = Counter()

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        self.calls[operator.__name__.split(".")[0]] += 1
        return operator(*arguments, **(options or {}))


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("transform", ["fft", "dct"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_calls_do_not_grow_with_the_faces(job, transform, dtype, batched):
    counts = []
    for tubes in (6, 48):
        # All faces are alike, since a harder one would rightly take a further attempt.
        A = batched(random((50, 36, 1), dtype) * tprod.eye(1, tubes, transform, dtype=dtype))
        JOBS[job](A, transform)  # Constants move to the device once.
        with Counting() as counting:
            result = JOBS[job](A, transform)
        assert all(
            x.device == A.device for x in (result if isinstance(result, tuple) else [result])
        )
        counts.append(counting.calls)
    assert counts[1].total() <= counts[0].total() + 10
    assert counts[1]["_local_scalar_dense"] <= counts[0]["_local_scalar_dense"] <= 25
    assert not {"_linalg_svd", "linalg_qr"} & set(counts[1])


@pytest.mark.parametrize("transform", ["fft", "dct", "haar", "banded", "identity"])
@pytest.mark.parametrize("tubes", [(5,), (300,), (2000,), (4, 3)])
def test_products_never_read_a_value(transform, tubes):
    A = torch.empty(3, 4, *tubes, device="meta")
    assert JOBS["product"](A, transform).shape == (3, 3, *tubes)
    X = tprod.MTensor(A, transform)
    assert (X @ X.H @ X).to_tensor().is_meta


@pytest.mark.cuda
@pytest.mark.parametrize("transform", ["fft", "dct"])
@pytest.mark.parametrize("tubes", [7, 100, 300, 1100])
def test_long_products_on_a_device(transform, tubes):
    A, B, M = (
        random((3, 4, tubes)),
        random((4, 2, tubes)),
        {"fft": oracles.dft, "dct": oracles.dct}[transform](tubes),
    )
    assert_close(
        tprod.matmul(*map(BACKENDS["cuda"], (A, B)), transform), oracles.product(A, B, M), 1e-12
    )


SPECTRA = {
    "flat": np.ones(36),
    "graded": np.logspace(0, -18, 36),
    "dominant": np.r_[1e4, 1 / np.arange(1, 36)],
    "low rank": np.repeat([3.0, 1, 0], [2, 3, 31]),
    "zero": np.zeros(36),
}


@pytest.mark.parametrize("spectrum", SPECTRA)
@pytest.mark.parametrize("rows", [36, 90])
@pytest.mark.parametrize("rank", [8, 36])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_batched_svd_is_stable_on_any_spectrum(spectrum, rows, rank, dtype, batched):
    A, M = with_spectrum((rows, 36, 4), SPECTRA[spectrum], dtype), oracles.dft(4)
    A[:, 0] *= spectrum != "low rank"  # Zeros that are exact.
    fit, tolerance = tprod.svd(batched(A), rank), 60 * float(np.finfo(dtype).eps)
    values = oracles.singular_values(get(A), M)
    assert_close(fit.singular_values, values.T[:rank], tolerance)
    for factor in (fit.U, fit.V):
        faces = oracles.faces(get(factor), M)
        assert_close(
            oracles.adjoint(faces) @ faces,
            np.broadcast_to(np.eye(rank), (4, rank, rank)),
            tolerance,
        )
    best = np.linalg.norm(values[:, rank:]) / (np.linalg.norm(values) or 1)
    assert relative_error(fit.to_tensor(), A) == pytest.approx(best, abs=tolerance)


@pytest.mark.parametrize("job", ["truncated", "randomized", "multirank"])
def test_work_too_large_for_a_card_goes_in_chunks(job, batched, monkeypatch):
    A = batched(random((40, 36, 12)))
    whole = JOBS[job](A, "fft")
    monkeypatch.setattr(schedule, "_ALWAYS_FREE_BYTES", 0)
    monkeypatch.setattr(schedule, "free_bytes", lambda stack: 2.5 * 16 * 16 * 40 * 36)
    for found, expected in zip(JOBS[job](A, "fft"), whole, strict=True):
        assert_close(found, expected, 1e-10)


def test_real_faces_stay_real_under_a_kernel_that_would_turn_them(batched):
    def kernel(faces):
        return faces * 1j if faces.is_complex() else faces

    stack = random((3, 2, 2)) + 0j
    found = schedule.map_faces(kernel, batched(stack), real=np.array([True, False, True]))
    assert_close(found, stack * np.array([1, 1j, 1])[:, None, None], 0)


# "cpu:0" names a torch device, and so takes the way there and back that "cuda" does.
@pytest.mark.parametrize("place", ["cpu:0", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_estimators_and_compression_on_a_device(place, tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (40, 36, 6), np.uint8)
    for options in (
        {"n_components": 4},
        {"energy": 0.5},
        {"n_components": 4, "solver": "randomized"},
    ):
        expected = TensorPCA(**options).fit_transform(images)
        assert_close(TensorPCA(**options, device=place).fit_transform(images), expected, 1e-8)
    pca = TensorPCA(4, device=place).partial_fit(images[:25]).partial_fit(images[25:])
    assert_close(pca.transform(images), TensorPCA(4).fit_transform(images), 1e-8)
    pca.save(tmp_path / "pca.tprod")
    assert TensorPCA.load(tmp_path / "pca.tprod").device == "cpu"
    people = np.arange(40) // 2
    assert np.array_equal(TensorFaces(5, device=place).fit(images, people).predict(images), people)
    cube = with_spectrum((60, 50, 4), 0.6 ** np.arange(20))
    sizes = [
        tprod.compress(cube, tmp_path / "a.tprod", 0.02, device=x).file_bytes
        for x in ("cpu", place)
    ]
    assert relative_error(tprod.decompress(tmp_path / "a.tprod"), cube) <= 0.02
    assert sizes[1] == pytest.approx(sizes[0], rel=0.05)


@pytest.mark.parametrize(
    "command", ["demo", "compress a.npy -o b.tprod --error 0.1", "train", "graph link", "vnn"]
)
def test_an_absent_device_gets_one_line(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", random((4, 4, 4)))
    assert main([*command.split(), "--device", "cuda:99"]) == 1
    assert (
        capsys.readouterr().err.splitlines()[-1].startswith("tprod: error: device cuda:99 is not")
    )


@pytest.mark.parametrize("spectrum", SPECTRA)
@pytest.mark.parametrize("shape", [(36, 36, 8), (90, 36, 8), (36, 50, 8)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_qr_is_stable_on_any_spectrum(spectrum, shape, dtype, put):
    A, M = with_spectrum(shape, SPECTRA[spectrum], dtype), oracles.dft(8)
    Q, R = (oracles.faces(get(x), M) for x in tprod.qr(put(A)))
    tolerance = 60 * float(np.finfo(dtype).eps)
    assert_close(Q @ R, oracles.faces(get(A), M), tolerance)
    assert_close(oracles.adjoint(Q) @ Q, np.broadcast_to(np.eye(36), (8, 36, 36)), tolerance)
    assert not np.tril(R, -1).any()
