"""Seeded damage to each format that tprod parses itself. Only a ValueError may come of it."""

import contextlib
import csv
import io
import json
import os
import pickle
import random
import struct
import tracemalloc
import warnings
import zlib
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import tprod
from tprod.datasets import load_images, load_table
from tprod.graphs import DynamicGraph
from tprod.io import read, write

FIXTURES = Path(__file__).parents[1] / "fixtures"
CASES = int(os.environ.get("TPROD_EXAMPLES", "60"))
ODD_VALUES = [None, -1, 0, True, 10**9, 10**30, 1.5, float("nan"), "x", [], {}, {"$array": 0}]
ODD_CELLS = [
    *(
        '"',
        "\n",
        "\r",
        "\t",
        ",",
        ";",
        " ",
        "|",
        "#",
        "% ",
        "\0",
        "\ufeff",
        "-",
        "%",
        "$",
        "٣",
        "²",
    ),
    *("NA", "inf", "1e999", "9" * 30, "1,5", "1.234", "True", "0000-00-00", "31/12/9999", "now"),
]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def refusals(attempt, name, contents):
    """How many of the contents are refused, each with the file's name."""
    count = 0
    for content in contents:
        Path(name).write_bytes(content)
        try:
            attempt()
        except ValueError as error:
            assert name in str(error), content[:400]
            count += 1
    return count


def mutants(content, pieces, reach=None):
    rng = random.Random(0)
    for _ in range(CASES):
        mutant = bytearray(content)
        for _ in range(rng.randint(1, 3)):
            start, piece = rng.randrange(reach or len(content)), rng.choice(pieces)
            mutant[start : start + rng.choice([0, len(piece), len(piece), 9])] = piece
        yield bytes(mutant)


@contextlib.contextmanager
def little_memory():
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < 2**26
    finally:
        tracemalloc.stop()


def false_headers(content):
    """The file with one value of its header replaced, and its checksum made right again."""
    rng, start = random.Random(0), -12 - struct.unpack("<I", content[-12:-8])[0]
    for _ in range(CASES):
        header = inner = json.loads(zlib.decompress(content[start:-12]))
        while True:
            key = rng.choice(list(inner) if isinstance(inner, dict) else range(len(inner)))
            if not (inner[key] and isinstance(inner[key], dict | list) and rng.random() < 0.9):
                break
            inner = inner[key]
        inner[key] = rng.choice(ODD_VALUES)
        packed = zlib.compress(json.dumps(header).encode())
        end = struct.pack("<II4s", len(packed), zlib.crc32(content[:14] + packed), b"DONE")
        yield content[:start] + packed + end


@pytest.mark.parametrize("name", ["dct", "lossless", "pca", "faces", "regressor", "images"])
def test_false_headers(name):
    load = {
        "pca": tprod.estimators.TensorPCA.load,
        "faces": tprod.estimators.TensorFaces.load,
        "regressor": tprod.load,
        "images": tprod.load,
    }.get(name, tprod.decompress)
    contents = false_headers((FIXTURES / f"version1-{name}.tprod").read_bytes())
    assert refusals(lambda: load("a.tprod"), "a.tprod", contents) > CASES / 4


@pytest.mark.parametrize("name", ["a.npy", "a.ppm", "a.hdr"])
def test_headers_of_arrays(name):
    write(name, np.ones((4, 5, 3), np.uint16))
    read(name)
    content = Path(name).read_bytes()
    pieces = [b"-", b"0", b"999", b"99999999", b"\n", b"{", b"\xff", b"O", b"(", b"="]
    with little_memory(), warnings.catch_warnings(action="ignore"):
        contents = mutants(content, pieces, min(100, len(content)))
        assert refusals(lambda: read(name), name, contents) > CASES / 4


@pytest.mark.parametrize("form", ["mnist", "cifar10"])
def test_image_sets(form):
    if form == "mnist":
        files = {
            f"{part}-{kind}-idx{len(shape)}-ubyte": struct.pack(
                f">{1 + len(shape)}I", 0x800 + len(shape), *shape
            )
            + bytes(np.prod(shape).item())
            for part in ("train", "t10k")
            for kind, shape in (("images", (2, 3, 3)), ("labels", (2,)))
        }
    else:
        batch = {b"labels": [3], b"data": np.zeros((1, 3072), np.uint8)}
        names = [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]
        files = dict.fromkeys(names, pickle.dumps(batch, 3))
    Path("set").mkdir()
    for name, content in files.items():
        Path("set", name).write_bytes(content)
    assert load_images(form, "set").test_labels.max() < 10
    name, refused = next(iter(files)), 0
    # A pickle's "r" sizes a table, and its "B" a string.
    pieces = [b"\0", b"\xff", b"\1", b"r\0\0\0\1", b"B\0\0\0\x10", b"G", b"]", b"."]
    with little_memory():
        for content in mutants(files[name], pieces, min(200, len(files[name]))):
            Path("set", name).write_bytes(content)
            try:
                found = load_images(form, "set")
            except ValueError:
                refused += 1
            else:
                assert found.train_images.shape[1:] == found.test_images.shape[1:]
                assert found.train_labels.shape == found.train_images.shape[:1]
    assert refused > CASES / 4


@pytest.mark.parametrize(
    "row", ["{i},{j},-1.5,2020-01-1{i}", "n{i};n{j};0,5;1{i}/01/20 10:00", "{i} {j} ham 2020010{i}"]
)
@pytest.mark.parametrize("kind", ["edges", "features"])
def test_damaged_tables(row, kind):
    separator = next(mark for mark in ";, " if mark in row)
    rows = [row.format(i=i, j=i % 3) for i in range(2, 9)]
    text = "\n".join([separator.join(["source", "target", "value", "time"]), *rows])
    attempt = {
        "edges": lambda: DynamicGraph.read("a.csv"),
        "features": lambda: load_table("a.csv", "value"),
    }[kind]
    contents = mutants(text.encode(), [cell.encode() for cell in ODD_CELLS])
    assert refusals(attempt, "a.csv", contents) > 0


def test_any_way_of_saving_a_table_gives_its_numbers():
    rng = random.Random(0)
    for _ in range(CASES):
        separator = rng.choice(",;\t|")
        decimal = rng.choice(".,") if separator != "," else "."
        names = ["y", rng.choice(["a", "a\n(mm)", "a, b; c", '5" a', "400"]), "b", "note"]
        values = [[rng.randrange(-9999, 9999) / 100 + 0.005 for _ in "yab"] for _ in range(8)]
        notes = ["x", "", "1; 2, 3", 'a "b"', "two\nlines", "it's 5\"", "#1", "a|b"]
        rows = [
            [*(f"{x:.4f}".replace(".", decimal) for x in row), rng.choice(notes)] for row in values
        ]
        order = rng.sample(range(4), 4)
        text = io.StringIO()
        text.write(rng.choice(["", "\ufeff", "Study 3\n\n", '"Wave" 2, 5" disks\n', "# note\n"]))
        csv.writer(
            text,
            delimiter=separator,
            quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
            lineterminator=rng.choice(["\n", "\r\n", "\r\n\r\n"]),
        ).writerows([row[i] for i in order] for row in [names, *rows])
        Path("a.csv").write_bytes(text.getvalue().encode())
        X, y, *_ = load_table("a.csv", "y")
        found = np.column_stack([y, X[names[1].replace("\n", " ")], X["b"]])
        np.testing.assert_allclose(found, values, err_msg=text.getvalue())


@pytest.mark.parametrize("is_compressed", [False, True])
def test_no_matlab_file_ends_the_process(is_compressed):
    """Each word in turn becomes a type that is none, or the flags of a complex array."""
    parts = {"a": np.ones((2, 2)), "b": scipy.sparse.eye_array(2, format="csc"), "c": "text"}
    scipy.io.savemat("a.mat", {"s": parts})
    whole = Path("a.mat").read_bytes()
    header, body = whole[:128], whole[128:]

    def wrapped(element):
        packed = zlib.compress(element)
        return header + (struct.pack("<II", 15, len(packed)) + packed if is_compressed else element)

    Path("a.mat").write_bytes(wrapped(body))
    assert np.array_equal(read("a.mat", "s/b").array, np.eye(2))
    contents = [
        wrapped(body[:start] + struct.pack("<I", word) + body[start + 4 :])
        for start in range(0, len(body), 4)
        for word in (14, 0x806, 2**30)
    ]
    with warnings.catch_warnings(action="ignore"):
        assert refusals(lambda: read("a.mat", "s/b"), "a.mat", contents) > len(contents) / 2
