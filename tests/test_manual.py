"""The manual's snippets and commands run on small generated files, and its site is complete."""

import importlib
import inspect
import itertools
import os
import re
import shlex
import shutil
import struct
from pathlib import Path

import av
import distributed
import numpy as np
import pandas as pd
import pytest
import torch
import zarr
from PIL import Image

import tprod
from tests.graphs.files import write_graph_files
from tprod.cli import main
from tprod.datasets import labelled

ROOT = Path(__file__).parent.parent
PAGES = {
    page.name: page.read_text("utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}
SHORTER = {
    "train": ["--epochs", "1", "--depth", "1"],
    "graph link": ["--epochs", "1"],
    "graph classify": ["--epochs", "1"],
    "graph forecast": ["--epochs", "1"],
    "vnn": ["--folds", "2"],
    "recover": ["--tolerance", "1e-2"],
    "faces evaluate": ["--trials", "1"],
}


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", PAGES[page], re.DOTALL)


def commands(page):
    """The arguments of each `tprod` command, also after `&&` and under torchrun."""
    lines = "".join(blocks(page, "(?:sh|bash|shell)")).replace("\\\n", " ")
    found = re.findall(r"(?:^|[ /])tprod ([^&\n]+)", lines, re.MULTILINE)
    return [shlex.split(line, comments=True) for line in found]


def write_photos(folder, people, count, rng):
    for person in people:
        face = 200 * rng.random((32, 26))
        (folder / person).mkdir(parents=True)
        for number in range(count):
            photo = (face + 50 * rng.random(face.shape)).astype(np.uint8)
            Image.fromarray(photo).save(folder / person / f"{number}.pgm")


def write_ratings(path, rng):
    """As the Bitcoin files are, over the 135 fortnights that the paper splits."""
    ends, signs = rng.integers(1, 30, (2, 1500)), rng.choice([-1, 1, 1, 1], 1500)
    times = np.linspace(0, 135.5 * 14 * 86400, 1500).astype(int) + 1_300_000_000
    np.savetxt(path, np.transpose([*ends, signs, times]), "%d", ",")


def write_thickness(path, regions, rng):
    age = np.linspace(10, 60, 40)
    names = [f"{side}_{region}" for side in ("lh", "rh") for region in range(regions // 2)]
    table = pd.DataFrame(
        3 - age[:, None] / 50 + rng.normal(0, 0.1, (len(age), regions)), None, names
    ).assign(age=age, subject_id=range(len(age)))
    (table.to_excel if path.suffix == ".xlsx" else table.to_csv)(path, index=False)


def write_images(folder, rng):
    photo = tprod.datasets.temple_photo()[:96:4, :96:4]
    for name in ("photo.png", "noisy.png", "scratched.png", "new.jpg"):
        Image.fromarray(photo).save(folder / name)
    Image.fromarray(255 * np.eye(24, dtype=np.uint8)).save(folder / "scratches.png")
    with av.open(folder / "lobby.mp4", "w") as video:
        stream = video.add_stream("mpeg4", rate=5, width=24, height=24)
        for frame in [*(av.VideoFrame.from_ndarray(photo) for _ in range(4)), None]:
            video.mux(stream.encode(frame))
    write_photos(folder, ["ada", "more", "scans"], 3, rng)
    write_photos(folder / "photos", ["Bo", "Cy", "Di", "Ed"], 6, rng)
    write_photos(folder / "CroppedYale", ["yaleB01", "yaleB02"], 16, rng)


def write_public_images(folder, rng):
    """Stand-ins for MNIST and CIFAR-10, in their formats."""
    folder.mkdir()
    labels = np.arange(20, dtype=np.uint8) % 10
    for part in ("train", "t10k"):
        images = struct.pack(">4I", 0x803, 20, 8, 8) + rng.bytes(20 * 8 * 8)
        (folder / f"{part}-images-idx3-ubyte").write_bytes(images)
        (folder / f"{part}-labels-idx1-ubyte").write_bytes(
            struct.pack(">2I", 0x801, 20) + labels.tobytes()
        )
    for name in [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]:
        records = [bytes([label]) + rng.bytes(3072) for label in range(10)]
        (folder / f"{name}.bin").write_bytes(b"".join(records))


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """Every file that the manual reads without having written it."""
    folder, rng = tmp_path_factory.mktemp("inputs"), np.random.default_rng(0)
    write_images(folder, rng)
    write_public_images(folder / "data", rng)

    cube = tprod.datasets.indian_pines()[:40, :40, :12]
    for name in ("cube.npy", "scene.hdr"):
        tprod.io.write(folder / name, tprod.io.Loaded(cube, ("height", "width", "band")))
    zarr.create_array(folder / "cube.zarr", data=cube)

    write_graph_files(folder)
    write_ratings(folder / "ratings.csv.gz", rng)
    for name, days in {"messages.csv": 70, "newer.csv": 84}.items():
        ends, dates = rng.choice(list("abcdefghijklmnop"), (2, 2 * days)), np.arange(2 * days) // 2
        columns = {
            "from": ends[0],
            "to": ends[1],
            "date": np.datetime64("2024-01-01") + dates.astype("m8[D]"),
        }
        pd.DataFrame(columns).to_csv(folder / name, index=False)
    for name, regions in {"thickness.csv": 4, "finer.csv": 8, "new.xlsx": 4}.items():
        write_thickness(folder / name, regions, rng)
    visits = [(who, day, "AB"[who % 2], *rng.random(4)) for who in range(6) for day in (0, 7, 14)]
    columns = ["mouse", "day", "diet", *"abcd"]
    pd.DataFrame(visits[:-1], columns=columns).to_csv(folder / "visits.tsv", sep="\t", index=False)
    return folder


@pytest.fixture
def workplace(inputs, tmp_path, monkeypatch):
    """A home folder with the inputs, in which nothing downloads and bundled data is small."""
    shutil.copytree(inputs, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(labelled, "download", lambda *_: tmp_path / "data")
    cube, photo = np.load("cube.npy"), tprod.io.read("photo.png").array
    monkeypatch.setattr(tprod.datasets, "indian_pines", lambda: np.tile(cube, 3))
    monkeypatch.setattr(tprod.datasets, "temple_photo", lambda: photo)
    monkeypatch.setitem(tprod.estimators.VNNRegressor.__init__.__kwdefaults__, "max_epochs", 1)


@pytest.fixture(scope="module")
def scheduler():
    options = {"processes": False, "protocol": "tcp", "dashboard_address": None}
    with distributed.LocalCluster(
        n_workers=1, host="127.0.0.1", scheduler_port=0, **options
    ) as cluster:
        yield cluster.scheduler_address


@pytest.mark.parametrize("page", sorted(page for page in PAGES if blocks(page, "python")))
def test_snippets(page, workplace):
    names = {}
    exec(compile("\n".join(blocks(page, "python")), page, "exec"), names)
    assert "tprod" in names


@pytest.mark.parametrize("page", sorted(filter(commands, PAGES)))
def test_commands(page, workplace, request, capsys):
    for arguments in commands(page):
        arguments = [word.replace("~", ".") for word in arguments]
        if "--scheduler" in arguments:
            arguments[arguments.index("--scheduler") + 1] = request.getfixturevalue("scheduler")
        if "cuda" in arguments and not torch.cuda.is_available():
            arguments[arguments.index("cuda")] = "cpu"
        shorter = SHORTER.get(arguments[0]) or SHORTER.get(" ".join(arguments[:2]), [])
        shorter = [] if "--model" in arguments else shorter
        assert main([*arguments, *shorter]) == 0, (arguments, capsys.readouterr().err)
        for option, value in itertools.pairwise(arguments):
            if option in ("-o", "--plot", "--predictions", "--sparse"):
                assert Path(value).exists(), arguments


@pytest.fixture
def site():
    if "TPROD_SITE" not in os.environ:
        pytest.skip("TPROD_SITE does not name the folder that mkdocs built")
    return Path(os.environ["TPROD_SITE"])


def test_site_has_every_public_name(site):
    inner = [name for name in tprod.__all__ if inspect.ismodule(getattr(tprod, name))]
    for module in [tprod, *(importlib.import_module(f"tprod.{name}") for name in inner)]:
        page = (site / f"api/{module.__name__}.html").read_text("utf-8")
        shown = re.findall(rf'<h2 id="{module.__name__}\.(\w+)"', page)
        assert set(shown) == set(module.__all__) - set(inner if module is tprod else [])


def test_site_loads_nothing_from_other_hosts(site):
    remote = r"""(<link[^>]+href=|\bsrc=|url\(|@import )["']?(https?:)?//"""
    files = [*site.rglob("*.html"), *site.rglob("*.css")]
    assert files
    assert [file.name for file in files if re.search(remote, file.read_text("utf-8"))] == []
