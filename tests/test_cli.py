import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from PIL import Image

import tprod
from tests import oracles
from tests.factories import assert_close, random, relative_error
from tprod.cli import main

A = random((9, 8, 5))


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", A)


@pytest.fixture
def run(capsys):
    def run(command):
        assert main([*command.split(), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def test_demo(run):
    results = run("demo --rank 10")["methods"]
    faces = np.moveaxis(np.fft.fft(tprod.datasets.indian_pines()), 2, 0)
    values = np.linalg.svdvals(faces)
    best = np.linalg.norm(values[:, 10:]) / np.linalg.norm(values)
    assert results["t-SVD"]["relative_error"] == pytest.approx(best)
    assert best < results["randomized t-SVD"]["relative_error"] < 1.01 * best
    assert np.asarray(Image.open("tprod-demo.png")).std() > 20


@pytest.mark.parametrize(("name", "load"), [("f.npz", np.load), ("f.mat", scipy.io.loadmat)])
@pytest.mark.parametrize("transform", ["dct", "hosvd"])
def test_saved_factors_rebuild_the_approximation(run, name, load, transform):
    reported = run(f"svd a.npy --rank 3 --transform {transform} -o {name}")["relative_error"]
    saved = load(name)
    M = saved["M"] if transform == "hosvd" else oracles.dct(5)
    U, S, V = (oracles.faces(saved[factor], M) for factor in "USV")
    assert relative_error(oracles.tensor(U @ S @ V.mT, M, (5,)), A) == pytest.approx(reported)


def test_the_approximation_comes_back_in_the_inputs_axis_order(run):
    results = run("svd a.npy --rank 2 --axes 1,2,0 --randomized -o b.npy --plot p.svg")
    assert results["shape"] == [8, 5, 9]
    expected = oracles.truncation(A.transpose(1, 2, 0), oracles.dft(9), 2)
    assert_close(np.load("b.npy"), expected.transpose(2, 0, 1), 1e-10)


def test_a_folder_becomes_lateral_slices_and_bright_pixels_do_not_wrap(capsys):
    Path("set").mkdir()
    images = (random((4, 7, 6, 3)) > 0).astype(np.uint8) * 255
    for index, image in enumerate(images):
        Image.fromarray(image).save(f"set/{index}.png")
    assert (
        main(
            ["svd", "set", "--rank", "3", "--transform", "fft,dct", "-o", "out", "--plot", "p.png"]
        )
        == 0
    )
    layout = "7 × 4 × 6 × 3: rows are height, columns are image, tubes are width × channel"
    assert layout in capsys.readouterr().out
    expected = oracles.truncation(
        images.swapaxes(0, 1), np.kron(oracles.dft(6), oracles.dct(3)), 3
    ).real
    assert expected.max() > 256
    assert (
        np.abs(tprod.io.read("out").array - np.clip(expected.swapaxes(0, 1), 0, 255)).max()
        <= 0.5 + 1e-9
    )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("svd a.npy", "--rank K or --error E"),
        ("svd a.npy --rank many", "--rank"),
        ("svd a.npy --rank 99", "from 1 to 8"),
        ("svd a.npy --rnk 1", "--rnk"),
        ("svd missing.npy --rank 1", "no such file"),
        ("svd a.npy --rank 1 --transform sine", "use one of"),
        ("svd a.npy --rank 1 --axes 0,1", "--axes"),
        ("svd a.npy --rank 1 --key x", "only one array"),
        ("svd a.npy --rank 1 --randomized --power-iterations lots", "power_iterations"),
        ("svd a.npy --rank 1 -o a.npy", "is the input"),
        ("svd a.npy --rank 1 -o no/b.npz", "does not exist"),
        ("svd a.npy --rank 1 -o b.png --plot b.png", "two outputs"),
        ("svd a.npy --rank 1 --plot p.doc", "cannot draw"),
        ("svd a.npy --rank 1 --device cuda:99", "not available"),
        ("demo --rank 0", "rank is 0"),
        ("frobnicate", "frobnicate"),
    ],
)
def test_a_mistake_gets_one_line(capsys, command, message):
    assert main(command.split()) != 0
    printed = capsys.readouterr()
    (line,) = printed.err.splitlines()
    assert message in line
    assert not printed.out
    assert [path.name for path in Path().iterdir()] == ["a.npy"]
    assert np.array_equal(np.load("a.npy"), A)


def test_file_names_stay_text(capsys):
    name = "[red]$\\bad{$\x1b[2J.npy"
    np.save(name, A)
    assert main(["svd", name, "--rank", "1", "--plot", "p.png"]) == 0
    assert "[red]$\\bad{$\\x1b[2J.npy" in capsys.readouterr().out


def test_help_loads_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "tprod", "svd", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--rank" in result.stdout
    assert "numpy" not in result.stderr
