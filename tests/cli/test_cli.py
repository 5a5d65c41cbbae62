import io
import json
import os
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import torch
import typer
from PIL import Image

import tprod
from tests import oracles
from tests.factories import assert_close, random, relative_error
from tprod.cli import app, main
from tprod.cli.output import print_table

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
        ("svd a.npy --rank 1 --oversampling 10", "needs --randomized"),
        ("compress a.npy --error 0.1 -o small.jpg", "end the name in .tprod"),
        ("compress a.npy --error 3 -o a.tprod", "0.03 for 3%"),
        ("faces fit missing -o m.tprod --device cuda:99", "not available"),
        ("faces enroll m.tprod a.npy --name=", "--name is empty"),
        ("train --predictions p.xlsx", "end the name in .csv"),
        ("train --size 16", "keeps its own size"),
        ("train --checkpoint . --compare", "it is a folder"),
        ("graph link --window 7d", "--window needs a FILE"),
        ("graph classify --top 3", "--top is for"),
        ("vnn --target age", "--target needs a TABLE"),
        ("vnn t.csv --model m.tprod --folds 3", "--folds is for fitting"),
        ("vnn t.csv --model m.tprod -o n.tprod", "--output is for fitting"),
        ("svd a.npy --rank 1 --shape 9,5,8", "not a flattened"),
        ("compress a.npy --error 0.1 -o a.tprod --dtype f8", "needs --shape"),
        ("compress a.npy --error 0.1 -o a.tprod --missing land", "--missing"),
        ("recover --key x", "needs an INPUT"),
        ("recover a.npy -o b.npy --sparse s.png", "cannot hold 9 × 8 × 5 values of float64"),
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


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("[red]$^{$\u202e.npy", "[red]$^{$\\u202e.npy"),
        pytest.param(
            *("$\\bad{$\x1b[2J.npy", "$\\bad{$\\x1b[2J.npy"),
            marks=pytest.mark.skipif(os.name == "nt", reason="Windows allows no such name"),
        ),
    ],
)
def test_file_names_stay_text(capsys, name, shown):
    np.save(name, A)
    assert main(["svd", name, "--rank", "1", "--plot", "p.png"]) == 0
    assert shown in capsys.readouterr().out


@pytest.mark.parametrize("output", ["b.png", "folder"])
def test_a_format_is_refused_before_the_work(monkeypatch, capsys, output):
    monkeypatch.setattr(tprod, "svd", lambda *_, **__: pytest.fail("the work began"))
    assert main(["svd", "a.npy", "--rank", "1", "-o", output]) == 1
    assert "cannot hold" in capsys.readouterr().err


def test_a_run_replaces_only_a_file_of_its_own_kind(run, capsys):
    run("compress a.npy --error 0.1 -o a.tprod")
    assert run("compress a.npy --error 0 -o a.tprod")["relative_error"] == 0
    Path("notes").write_text("mine")
    for command in ("train -o a.tprod", "compress a.npy --error 0.1 -o notes"):
        assert main(command.split()) == 1
        assert "it exists, and does not hold" in capsys.readouterr().err
    assert np.array_equal(tprod.decompress("a.tprod"), A)
    assert Path("notes").read_text() == "mine"


def test_a_read_only_place_is_refused(monkeypatch, capsys):
    # File modes would not stop root.
    monkeypatch.setattr(os, "access", lambda _, mode: mode != os.W_OK)
    assert main(["train", "-o", "m.tprod"]) == 1
    assert "read-only" in capsys.readouterr().err


@pytest.mark.parametrize("library", [np, torch])
def test_running_out_of_memory_gets_one_line(monkeypatch, capsys, library):
    monkeypatch.setattr(tprod, "svd", lambda *_, **__: library.empty(2**57))
    assert main(["svd", "a.npy", "--rank", "1"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "not enough memory" in line


def test_names_stay_distinct_in_a_narrow_code_page(monkeypatch):
    monkeypatch.setattr("sys.stdout", stream := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    np.save("李.npy", A)
    assert main(["svd", "李.npy", "--rank", "1"]) == 0
    assert rb"\u674e.npy" in stream.buffer.getvalue()


def test_wide_letters_keep_columns_aligned(capsys):
    print_table([["李雷", "1"], ["Ada", "2"]])
    assert capsys.readouterr().out == "李雷  1\nAda   2\n"


def test_letters_that_the_font_lacks_get_one_note(capsys):
    np.save("照片.npy", A)
    assert main(["svd", "照片.npy", "--rank", "1", "--plot", "p.png"]) == 0
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("note: the font lacks")


@pytest.mark.parametrize("odd", [np.nan, np.inf])
def test_one_entry_that_is_not_finite_leaves_the_picture(odd):
    image = A[..., 0].copy()
    image[0, 0] = odd
    figure = tprod.plots.reconstruction_figure(image, {"same": image})
    for panel in figure.axes[:3]:
        assert panel.images[0].get_array().count() == image.size - 1


@pytest.mark.parametrize("group", ["", "faces", "graph"])
def test_every_command_and_option_has_help(capsys, group):
    assert main(group.split()) == 0
    assert "..." not in capsys.readouterr().out.partition("Commands:")[2]
    root = typer.main.get_command(app)
    for name, command in (root.commands[group] if group else root).commands.items():
        assert all(parameter.help for parameter in command.params)
        assert main([*group.split(), name, "-h"]) == 0
