"""A command as a process of its own: what it imports, signals, and a closed pipe."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tprod
from tests.factories import random

posix_only = pytest.mark.skipif(os.name != "posix", reason="signals and pipes")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(Path(tprod.__file__).parent.parent))
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    np.save("a.npy", random((9, 8, 5)))


def imported_by(commands):
    program = (
        "import sys; from tprod.cli import main\n"
        "assert not any(main(command.split()) for command in sys.argv[1:])\n"
        "print(*sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, *commands])
    return set(printed.splitlines()[-1].decode().split())


def test_help_loads_no_heavy_library():
    commands = [
        *("", "demo", "svd", "compress", "decompress", "info", "train", "classify", "vnn"),
        *("recover", "faces fit", "faces identify", "faces enroll", "faces evaluate"),
        *("graph link", "graph classify", "graph predict"),
    ]
    assert not imported_by(f"{command} --help" for command in commands) & {"numpy", "rich"}


def test_commands_on_arrays_load_only_what_they_need():
    commands = [
        "svd a.npy --rank 2 -o b.npy",
        "compress a.npy --error 0.1 -o a.tprod",
        "info a.tprod",
        "decompress a.tprod -o b.npy",
        "recover a.npy --tolerance 0.01",
    ]
    assert not imported_by(commands) & {
        *("torch", "numba", "pandas", "sklearn", "matplotlib", "dask", "tensorly", "h5py", "PIL"),
        *("nibabel", "rich.console", "scipy.io", "scipy.optimize"),
    }


def test_commands_without_torch_say_what_to_install():
    # SciPy would trip over a None in sys.modules, which no real installation has.
    program = (
        "import sys; from importlib.machinery import PathFinder\n"
        "find = PathFinder.find_spec\n"
        "PathFinder.find_spec = lambda x, *rest: None if x == 'torch' else find(x, *rest)\n"
        "from tprod.cli import main\n"
        "for command in sys.argv[1:]: assert main(command.split()) == 1"
    )
    shutil.copy(Path(__file__).parents[1] / "fixtures/version1-images.tprod", "m")
    commands = ["train", "classify m a.png", "graph link", "graph predict m", "vnn"]
    result = subprocess.run(
        [sys.executable, "-c", program, *commands], capture_output=True, text=True, check=True
    )
    assert ["pip install" in line for line in result.stderr.splitlines()] == [True] * len(commands)


@posix_only
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
@pytest.mark.parametrize(
    ("stalled", "stall"),
    [
        ("os.fsync", "time.sleep(600)"),
        # Like a LAPACK call, this returns to no handler of Python's until it is done.
        ("tprod.svd", "hashlib.pbkdf2_hmac('sha256', b'', b'', 2**31 - 1)"),
    ],
)
def test_a_signal_ends_a_command_and_loses_nothing(name, stalled, stall):
    Path("b.npy").write_text("earlier")
    program = (
        "import hashlib, os, signal, time, tprod.cli\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"{stalled} = lambda *_, **__: (print('stalled'), {stall})\n"
        "tprod.cli.main()"
    )
    command = [sys.executable, "-c", program, "svd", "a.npy", "--rank", "1", "-o", "b.npy"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"stalled\n"
            process.send_signal(signal.Signals[name])
            assert process.communicate(timeout=60) == (b"", b"")
        finally:
            process.kill()
    assert process.returncode == -signal.Signals[name]
    assert sorted(path.name for path in Path().iterdir()) == ["a.npy", "b.npy"]
    assert Path("b.npy").read_text() == "earlier"


@posix_only
def test_a_closed_pipe_ends_a_command_in_silence():
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "tprod", "--version"]
    result = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (result.returncode, result.stderr) == (1, b"")
