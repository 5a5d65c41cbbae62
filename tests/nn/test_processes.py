"""Training in several processes."""

import contextlib
import io
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from torch.distributed import run as torchrun

import tprod
from tests.factories import assert_close
from tprod.cli import main


def test_two_processes_train_as_one_does(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(Path(__file__).parents[2])
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # torchrun would set it for good.
    # The last batch is one image, so one process gets none of it.
    arguments = ["train", "--epochs", "2", "--batch-size", "68", "--learning-rate", "0.003", "-o"]
    two_here = ["--nproc-per-node=2", "--standalone", "--local-addr=127.0.0.1", "-m", "tprod"]
    # In this process torchrun need not import torch again. In a thread it leaves signals alone.
    with ThreadPoolExecutor(1) as thread, contextlib.redirect_stdout(io.StringIO()):
        command = [*two_here, *arguments, str(tmp_path / "two.tprod"), "--json"]
        launched = thread.submit(torchrun.main, command)
        assert main([*arguments, str(tmp_path / "one.tprod")]) == 0
        launched.result()  # It raises if a process fails.
    assert json.loads(capfd.readouterr().out)["networks"]["tensor"]["test_accuracy"] > 0.5
    one, two = (tprod.load(tmp_path / f"{name}.tprod").network_ for name in ("one", "two"))
    assert_close(two.history.losses, one.history.losses, 1e-5)
    assert_close(two.net.block.weight_faces, one.net.block.weight_faces, 1e-3)
