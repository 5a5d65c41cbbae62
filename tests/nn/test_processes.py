"""Training in several processes."""

import json
import subprocess
import sys
from pathlib import Path

import tprod
from tests.factories import assert_close
from tprod.cli import main


def test_two_processes_train_as_one_does(tmp_path):
    # The last batch is one image, so one process gets none of it.
    arguments = ["train", "--epochs", "2", "--batch-size", "68", "--learning-rate", "0.003", "-o"]
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--standalone",
        "--local-addr=127.0.0.1",
    ]
    command = [*torchrun, "-m", "tprod", *arguments, tmp_path / "two.tprod", "--json"]
    run = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert run.returncode == 0, run.stderr
    assert json.loads(run.stdout)["networks"]["tensor"]["test_accuracy"] > 0.5
    assert main([*arguments, str(tmp_path / "one.tprod")]) == 0
    one, two = (
        tprod.nn.ImageClassifier.load(tmp_path / f"{name}.tprod") for name in ("one", "two")
    )
    assert_close(two.history.losses, one.history.losses, 1e-5)
    assert_close(two.net.block.weight_faces, one.net.block.weight_faces, 1e-3)
