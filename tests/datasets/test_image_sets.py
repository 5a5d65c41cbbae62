"""Labelled images in their distributed forms, and `tprod train`."""

import functools
import gzip
import hashlib
import http.server
import io
import json
import lzma
import os
import pickle
import tarfile
import threading

import numpy as np
import pandas as pd
import pytest
import scipy.io
from PIL import Image

from tprod.cli import main
from tprod.datasets import labelled, load_image_folder, load_images
from tprod.datasets.downloads import Source

RNG = np.random.default_rng(0)
GREY, COLOUR = (
    RNG.integers(0, 256, (12, 5, 4), np.uint8),
    RNG.integers(0, 256, (12, 3, 32, 32), np.uint8),
)
LABELS = np.arange(12, dtype=np.uint8) % 10


def idx_files(labels=LABELS):
    def idx(array):
        return (
            bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()
        )

    parts = {"train": slice(9), "t10k": slice(9, None)}
    kinds = {"images-idx3": GREY, "labels-idx1": labels}
    return {f"{p}-{k}-ubyte": idx(x[own]) for p, own in parts.items() for k, x in kinds.items()}


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)


def assert_holds(found, images, split):
    assert np.array_equal(np.concatenate([found.train_images, found.test_images]), images)
    assert (found.train_labels.tolist(), found.test_labels.tolist()) == (
        LABELS[:split].tolist(),
        LABELS[split:].tolist(),
    )


@pytest.mark.parametrize(
    ("inner", "rename", "pack"),
    [
        ("", str, bytes),
        ("FashionMNIST/raw", "{}.gz".format, gzip.compress),
        ("x", lambda name: name.replace("-idx", ".idx").upper(), bytes),
    ],
)
def test_idx_forms(inner, rename, pack, tmp_path):
    write(tmp_path / inner, {rename(name): pack(content) for name, content in idx_files().items()})
    assert_holds(load_images("Fashion-MNIST", tmp_path), GREY, 9)


def batch(form, part):
    pixels, labels = COLOUR[part].reshape(2, -1), LABELS[part]
    if form == "":
        return pickle.dumps({b"data": pixels, b"labels": labels.tolist()}, protocol=3)
    if form == ".mat":
        scipy.io.savemat(buffer := io.BytesIO(), {"data": pixels, "labels": labels[:, None]})
        return buffer.getvalue()
    records = np.column_stack([labels, pixels]).tobytes()
    return lzma.compress(records) if form.endswith(".xz") else records


@pytest.mark.parametrize("form", [".bin", ".bin.xz", ".mat", ""])
def test_cifar_forms(form, tmp_path):
    names = [*(f"data_batch_{i}" for i in range(1, 6)), "test_batch"]
    write(
        tmp_path / "loose",
        {name + form: batch(form, slice(2 * i, 2 * i + 2)) for i, name in enumerate(names)},
    )
    (tmp_path / "packed").mkdir()
    with tarfile.open(tmp_path / "packed/cifar-10-any.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "loose", "cifar-10-batches")
    for place in ("loose", "packed", "packed/cifar-10-any.tar.gz"):
        assert_holds(load_images("cifar10", tmp_path / place), COLOUR.transpose(0, 2, 3, 1), 10)


def test_bad_files_are_named(tmp_path):
    class Hostile:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    write(
        tmp_path,
        dict.fromkeys(
            [*(f"data_batch_{i}" for i in range(1, 6)), "test_batch"], pickle.dumps(Hostile())
        ),
    )
    with pytest.raises(ValueError, match="asks to run"):
        load_images("cifar10", tmp_path)
    assert not (tmp_path / "ran").exists()
    with pytest.raises(ValueError, match="has no train-images"):
        load_images("mnist", tmp_path)
    write(tmp_path, {name: content[:-1] for name, content in idx_files().items()})
    with pytest.raises(ValueError, match="fetch it again"):
        load_images("mnist", tmp_path)
    write(tmp_path, idx_files(np.array([5, 0, 4, 1, 9, 2, 1, 3, 1, 4, 3, 5], np.uint8)))
    with pytest.raises(ValueError, match="holds mnist, not fashion-mnist"):
        load_images("fashion-mnist", tmp_path)


def test_downloads_are_checked_and_cached(tmp_path, monkeypatch):
    files = {f"{name}.gz": gzip.compress(content) for name, content in idx_files().items()}
    write(tmp_path / "served", files)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "served")
    checksums = {name: f"md5:{hashlib.md5(content).hexdigest()}" for name, content in files.items()}
    monkeypatch.setenv("TPROD_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setitem(
            labelled.SOURCES, "mnist", Source(f"http://127.0.0.1:{server.server_port}/", checksums)
        )
        write(tmp_path / "served", {"t10k-labels-idx1-ubyte.gz": b"changed"})
        with pytest.raises(ValueError, match="checksum is wrong"):
            load_images("mnist")
        write(tmp_path / "served", files)
        assert_holds(load_images("mnist"), GREY, 9)
        server.shutdown()
    assert_holds(load_images("mnist"), GREY, 9)
    (tmp_path / "cache/mnist/t10k-labels-idx1-ubyte.gz").write_bytes(b"damaged")
    with pytest.raises(ValueError, match="cannot download"):
        load_images("mnist")


def test_public_mnist(data_folder):
    found = load_images("mnist", data_folder)
    assert (found.train_images.shape, found.test_labels[:4].tolist()) == (
        (60_000, 28, 28),
        [7, 2, 1, 0],
    )
    assert found.train_images.mean() / 255 == pytest.approx(0.1307, abs=1e-4)


def save_stripes(folder, count):
    """Class 2 is red above, and class 10 red below."""
    for name in ("2", "10"):
        (folder / name).mkdir(parents=True)
        for number in range(count):
            image = RNG.integers(0, 80, (24, 16, 3), np.uint8)
            image[:12, :, 0] += 150
            Image.fromarray(image if name == "2" else image[::-1]).save(
                folder / name / f"{number}.png"
            )


def test_images_that_bytes_would_flatten(tmp_path):
    def load(image):
        for number in range(10):
            (tmp_path / "ab"[number % 2]).mkdir(exist_ok=True)
            Image.fromarray(image).save(tmp_path / "ab"[number % 2] / f"{number}.tif")
        return load_image_folder(tmp_path).train_images[0]

    black_ink = np.dstack([0 * GREY[0], GREY[0]])
    assert np.array_equal(load(black_ink), 255 - GREY[0])
    assert np.array_equal(load(GREY[0] * np.uint16(257)), GREY[0])
    for image in (GREY[0] * np.uint16(16), GREY[0] * np.float32(9)):
        with pytest.raises(ValueError, match="rescale its images"):
            load(image)


def test_a_folder_with_its_own_split(tmp_path):
    save_stripes(tmp_path / "wrapper/seg_Train/seg_Train", 3)
    save_stripes(tmp_path / "wrapper/samples", 2)
    save_stripes(tmp_path / "wrapper/test", 1)
    found = load_image_folder(tmp_path, longest=12)
    assert (found.classes, found.train_images.shape, found.test_labels.tolist()) == (
        ["2", "10"],
        (6, 12, 8, 3),
        [0, 1],
    )


def test_commands(tmp_path, monkeypatch, capsys, device):
    pytest.importorskip("torch")

    def run(command):
        assert main([*command.split(), "--json", "--device", device]) == 0
        return json.loads(capsys.readouterr().out)

    monkeypatch.chdir(tmp_path)
    results = run(
        "train --epochs 5 --compare --predictions p.csv --plot c.png --checkpoint run.tprod"
    )["networks"]
    accuracy = np.mean(pd.read_csv("p.csv").predicted == load_images("digits").test_labels)
    assert accuracy == results["tensor"]["test_accuracy"] > 0.85
    assert [x["parameters"] for x in results.values()] == [
        4 * (8**3 + 64) + 650,
        4 * (64**2 + 64) + 650,
    ]
    assert (
        run("train digits --preset lecture --epochs 3")["networks"]["tensor"]["test_accuracy"] > 0.5
    )

    save_stripes(tmp_path / "photos", 10)
    save_stripes(tmp_path / "new", 2)
    assert run("train photos --size 12 -o m.tprod")["test"] == 4
    assert [x["class"] for x in run("classify m.tprod new")["results"]] == ["2", "2", "10", "10"]
    for mistake in (
        "train mnsit",
        "train --learning-rate 1e9",
        "train --head tubal --transform fft",
        "classify run.tprod new",
    ):
        assert main(mistake.split()) == 1
        assert capsys.readouterr().err.count("\n") == 1
