"""Dask arrays give the results of the arrays in memory, on threads and on a cluster."""

import json
import os

import dask
import dask.array as da
import distributed
import h5py
import numpy as np
import pytest
import zarr

import tprod
from tests.factories import assert_close, get, random, relative_error, with_spectrum
from tprod.cli import main
from tprod.compression import layout
from tprod.estimators import TensorPCA

FALLING = 1 / np.arange(1, 13)


@pytest.fixture(autouse=True)
def small_blocks():
    with dask.config.set({"tprod.whole-size": 0, "tprod.block-size": "8 KiB"}):
        yield


def chunked(A):
    return da.from_array(A, (17, 7, 2, 2)[: A.ndim])


def assert_same(found, expected, tolerance=1e-9):
    assert all(isinstance(x, da.Array) for x in (*found, found.to_tensor(), found.singular_values))
    parts = dask.compute(*found, found.to_tensor(), found.singular_values)
    for own, other in zip(
        parts, (*expected, expected.to_tensor(), expected.singular_values), strict=True
    ):
        assert own.dtype == other.dtype
        assert_close(own, other, tolerance)
    assert found.relative_error == pytest.approx(expected.relative_error, rel=tolerance, abs=1e-14)
    assert np.array_equal(found.multirank, expected.multirank)


@pytest.mark.parametrize("sizes", [(70, 5, 6), (5, 70, 6), (30, 31, 32)])
@pytest.mark.parametrize(
    ("tubes", "transform"), [((5,), "fft"), ((), "dct"), ((4, 3), ("banded", "fft"))]
)
def test_product(sizes, tubes, transform):
    A, B = random((*sizes[:2], *tubes)), random((*sizes[1:], *tubes), np.float32, 1)
    for pair in ((chunked(A), chunked(B)), (A, chunked(B))):
        assert_close(tprod.matmul(*pair, transform).compute(), tprod.matmul(A, B, transform), 1e-13)


JOBS = {
    "truncated": lambda A, M: tprod.svd(A, 3, M),
    "thin": lambda A, M: tprod.svd(A, None, M),
    "to an error": lambda A, M: tprod.svd(A, None, M, error=0.3),
    "multirank": lambda A, M: tprod.multirank_svd(A, M, error=0.4),
    "randomized": lambda A, M: tprod.randomized_svd(A, 3, M, oversampling=2, seed=4),
    "no iteration": lambda A, M: tprod.randomized_svd(A, 3, M, oversampling=2, power_iterations=0),
}


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("is_wide", [False, True])
@pytest.mark.parametrize(
    ("transform", "dtype"),
    [("fft", np.float64), ("hosvd", np.float64), ("dct", np.complex128), ("fft", np.float32)],
)
def test_decompositions(job, is_wide, transform, dtype):
    A = (random((90, 12, 6), dtype) * FALLING[:, None] * np.linspace(1, 3, 6)).astype(dtype)
    A = A.swapaxes(0, 1) if is_wide else A
    assert_same(
        JOBS[job](chunked(A), transform),
        JOBS[job](A, transform),
        2e-3 if dtype == np.float32 else 1e-9,
    )


@pytest.mark.parametrize("job", ["truncated", "thin", "randomized", "multirank"])
@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
@pytest.mark.parametrize("spectrum", [np.logspace(0, -44, 12), np.eye(12)[0], np.zeros(12)])
def test_any_spectrum_and_scale(job, scale, spectrum):
    A = scale * with_spectrum((60, 12, 3), spectrum)
    found, expected = JOBS[job](chunked(A), "fft").compute(), JOBS[job](A, "fft")
    assert_close(found.singular_values, expected.singular_values, 1e-13)
    assert found.relative_error == pytest.approx(relative_error(found.to_tensor(), A), abs=1e-13)
    if job != "multirank":
        assert_close(
            tprod.matmul(tprod.transpose(found.U), found.U), tprod.eye(found.rank, 3), 1e-12
        )


def test_a_small_array_is_one_task_under_any_transform():
    A = random((20, 12, 6))
    with dask.config.set({"tprod.whole-size": "1 MiB"}):
        for job, transform in (
            ("truncated", "banded"),
            ("multirank", "fft"),
            ("randomized", "dct"),
        ):
            assert_same(JOBS[job](chunked(A), transform), JOBS[job](A, transform), 1e-14)


@pytest.mark.parametrize(
    ("job", "is_wide", "passes"),
    [
        ("truncated", False, 2),
        ("randomized", False, 3),
        ("randomized", True, 4),
        ("multirank", False, 2),
    ],
)
def test_passes(job, is_wide, passes):
    reads, A = [], random((200, 12, 4))
    counted = da.from_array(A, (20, -1, -1)).map_blocks(
        lambda x: reads.append(x.size) or x, meta=A[:0]
    )
    fit = JOBS[job](counted.swapaxes(0, 1) if is_wide else counted, "fft")
    assert sum(reads) == passes * A.size
    dask.compute(*fit)
    assert sum(reads) == (passes + 1) * A.size


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda A: tprod.svd(A * np.nan, 2), "NaN"),
        (lambda A: tprod.randomized_svd(A * np.nan, 1), "NaN"),
        (lambda A: tprod.svd(A, 2, "banded"), "unitary"),
        (lambda A: tprod.svd(A[A[:, 0, 0] > 0], 2), "compute_chunk_sizes"),
        (lambda A: tprod.randomized_svd(A, error=0.1), "give a rank"),
        (lambda A: tprod.svd(A, 13), "at most 12"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(chunked(random((40, 12, 4))))


@pytest.mark.parametrize(
    "options",
    [
        {"n_components": 3},
        {"energy": 0.6},
        {"n_components": 2, "solver": "randomized", "oversampling": 3},
    ],
)
def test_tensor_pca(options):
    images = (100 + 20 * random((80, 10, 6)) * FALLING[:10, None]).astype(np.uint8)
    found, expected = TensorPCA(**options).fit(chunked(images)), TensorPCA(**options).fit(images)
    assert_close(found.explained_variance_, expected.explained_variance_, 1e-10)
    features = found.transform(chunked(images))
    found.fit(images[::2])
    assert_close(features.compute(), expected.transform(images), 1e-9)


@pytest.mark.parametrize(
    ("dtype", "error"), [(np.float64, 0.05), (np.complex64, 0.1), (np.float32, 0)]
)
def test_compression_writes_the_same_file(dtype, error, tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "MOST_TILE_ENTRIES", 2000)
    A = with_spectrum((60, 30, 4), FALLING, dtype)
    for name, data in (("a", A), ("b", chunked(A))):
        tprod.compress(data, tmp_path / name, error)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_an_approximation_is_written_in_one_pass(tmp_path):
    reads, A = [], random((300, 12, 4))
    bands = da.from_array(A, (-1, -1, 1)).map_blocks(
        lambda x: reads.append(x.size) or x, meta=A[:0]
    )
    fit = tprod.svd(bands, 3)
    reads.clear()
    tprod.io.write(tmp_path / "a.npy", fit.to_tensor())
    assert sum(reads) == A.size
    assert_close(np.load(tmp_path / "a.npy"), tprod.svd(A, 3).to_tensor(), 1e-10)


def test_zarr_is_read_unless_it_could_run_code(tmp_path):
    zarr.open_group(tmp_path / "g.zarr").create_array("inner/cube", data=random((4, 3, 2)))
    assert np.array_equal(tprod.io.read(tmp_path / "g.zarr").array, random((4, 3, 2)))
    zarr.create_array(tmp_path / "p.zarr", data=np.ones((2, 2)), zarr_format=2)
    described = json.loads((tmp_path / "p.zarr/.zarray").read_text())
    (tmp_path / "p.zarr/.zarray").write_text(
        json.dumps(described | {"compressor": {"id": "pickle"}})
    )
    with pytest.raises(ValueError, match="pickle"):
        tprod.io.read(tmp_path / "p.zarr")


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    with distributed.LocalCluster(2, threads_per_worker=1, **options) as running:
        yield running


def test_commands_on_a_cluster(cluster, tmp_path, monkeypatch, capsys):
    def run(command):
        assert main([*command.split(), "--scheduler", cluster.scheduler_address, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    monkeypatch.chdir(tmp_path)
    A = with_spectrum((12, 90, 4), FALLING)
    np.save("a.npy", np.asfortranarray(A).astype(">f8"))
    zarr.create_array("a.zarr", data=A, chunks=(5, 50, 3))
    with h5py.File("a.h5", "w") as file:
        file["cube"] = A
    for name in ("a.npy", "a.h5", "a.zarr"):
        assert run(f"svd {name} --rank 3 -o b.npy")["relative_error"] == pytest.approx(
            tprod.svd(A, 3).relative_error
        )
        assert_close(np.load("b.npy"), tprod.svd(A, 3).to_tensor(), 1e-10)
    run("svd a.npy --rank 1 --randomized -o factors.npz --plot p.png")
    assert_close(np.load("factors.npz")["V"], tprod.randomized_svd(A, 1).V, 1e-9)
    run("compress a.h5 -o a.tprod --error 0.1")
    assert relative_error(tprod.decompress("a.tprod"), A) <= 0.1


def test_a_killed_worker_changes_nothing(cluster, tmp_path):
    A, marker = random((200, 12, 4)), tmp_path / "killed"

    def die_once(block, block_id):
        if block_id[0] == 6 and not marker.exists():
            marker.touch()
            os._exit(1)
        return block

    source = da.from_array(A, (20, -1, -1)).map_blocks(die_once, meta=A[:0])
    with distributed.Client(cluster):
        runs = [tuple(map(get, JOBS["randomized"](source, "fft").compute())) for _ in range(2)]
    assert marker.exists()
    for killed, unharmed, direct in zip(*runs, JOBS["randomized"](A, "fft"), strict=True):
        assert np.array_equal(killed, unharmed)
        assert_close(killed, direct, 1e-9)


@pytest.mark.parametrize(
    "job",
    [
        lambda A: tprod.matmul(A, A).compute(),
        lambda A: tprod.svd(A, 2),
        lambda A: tprod.randomized_svd(A, 2),
        tprod.transforms.from_data,
        tprod.norm,
        tprod.qr,
    ],
)
def test_masked_entries_are_never_used(job):
    A = da.from_array(random((6, 6, 3)), chunks=(3, 6, 3))
    job(da.ma.masked_greater(A, 99))
    with pytest.raises(ValueError, match=r"masked entries; fill them in with tprod\.complete"):
        job(da.ma.masked_greater(A, 1))
