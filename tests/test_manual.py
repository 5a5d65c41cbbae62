"""The snippets in the docs, and a quick form of each example, run."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = {
    page.name: page.read_text("utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}
SNIPPETS = {
    name: re.findall(r"```python\n(.*?)```", text, re.DOTALL) for name, text in PAGES.items()
}


@pytest.mark.parametrize("page", sorted(name for name in PAGES if SNIPPETS[name]))
def test_snippets(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(SNIPPETS[page]), names)
    assert "tprod" in names


def run_example(name, folder, *arguments):
    command = [sys.executable, ROOT / "examples" / name, "--quick", "--output", folder, *arguments]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.run(
        command, capture_output=True, text=True, check=True, env=environment
    ).stdout


def test_compression_example(tmp_path):
    assert "t-SVDMII" in run_example("hyperspectral_compression.py", tmp_path)
    assert len(list(tmp_path.glob("*.png"))) == 2


def test_face_example(tmp_path, data_folder):
    printed = run_example("face_recognition.py", tmp_path, data_folder / "yaleb/CroppedYale.tar.xz")
    assert "t-SVD: relative error 0.11" in printed
    assert len(list(tmp_path.glob("*.png"))) == 2


def test_graph_example(tmp_path, data_folder):
    assert "published 0.963" in run_example("dynamic_graphs.py", tmp_path, data_folder)


def test_covariance_example(tmp_path):
    assert re.search(r"power -0\.(4[6-9]|5[0-4])", run_example("covariance_networks.py", tmp_path))
    assert (tmp_path / "vnn-stability.png").exists()


def test_recovery_example(tmp_path):
    assert "Cube from a fifth" in run_example("recovery.py", tmp_path)
    assert len(list(tmp_path.glob("*.png"))) == 2
