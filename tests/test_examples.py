"""The quick form of each example runs on bundled or generated data."""

import re
import runpy
import sys

import numpy as np
import pytest

from tests.test_manual import ROOT, write_photos, write_ratings, write_thickness

EXAMPLES = {
    # Its arguments, a pattern in what it prints, and how many files it writes.
    "covariance_networks": ("--abide coarse.csv fine.csv", r"power -0\.(4[6-9]|5[0-4])", 1),
    "dynamic_graphs": (".", r"\| M2 \| 0\.\d+, published 0\.963", 1),
    "face_recognition": ("faces", r"t-SVD: relative error 0\.\d+, 4 of 4 recognised", 2),
    "hyperspectral_compression": ("", r"t-SVDMII, DCT: \d+ to 1, error (3\.\d|4\.0)%", 3),
    "recovery": ("--video video.npy", r"Video: Recovery\(rank=1, converged=True", 3),
}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("inputs"), np.random.default_rng(0)
    write_thickness(folder / "coarse.csv", 4, rng)
    write_thickness(folder / "fine.csv", 8, rng)
    write_ratings(folder / "soc-sign-bitcoinalpha.csv.gz", rng)
    write_photos(folder / "faces", list("ABCD"), 16, rng)
    np.save(folder / "video.npy", np.full((4, 60, 60), 100, np.uint8))
    return folder


@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("examples/*.py")))
def test_example(name, inputs, tmp_path, monkeypatch, capsys):
    (arguments, printed, count), output = EXAMPLES[name], tmp_path / "new"
    monkeypatch.chdir(inputs)
    monkeypatch.setattr(sys, "argv", [name, *arguments.split(), "--quick", f"--output={output}"])
    runpy.run_path(str(ROOT / f"examples/{name}.py"), run_name="__main__")
    assert re.search(printed, capsys.readouterr().out)
    assert len(list(output.iterdir())) == count
