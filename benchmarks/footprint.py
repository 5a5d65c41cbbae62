"""Start-up time and peak memory, each in a process of its own (Linux).

Run as `python -m benchmarks.footprint`.
"""

import functools
import json
import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np

import tprod
from benchmarks import inputs
from benchmarks.core import tenth
from benchmarks.timing import describe_machine, interleave, print_table

STARTS = {
    "import scipy.linalg, scipy.fft": ["-c", "import scipy.linalg, scipy.fft"],
    "import tprod": ["-c", "import tprod"],
    "import tprod; tprod.svd": ["-c", "import tprod; tprod.svd"],
    "tprod --help": ["-m", "tprod", "--help"],
}
REPORT_PEAK = """
import sys, tprod.cli
tprod.cli.main(sys.argv[1:])
print(*(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line), file=sys.stderr)
"""


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True)


def start_up():
    times = interleave({name: functools.partial(python, *x) for name, x in STARTS.items()}, 5)
    print_table(
        ["Start", "Time"], [[f"`{x}`", f"{1e3 * np.median(times[x]):.0f} ms"] for x in times]
    )


def extra_memory(decompose, A, transform):
    decompose(A[:2, :2], 1, transform)
    tracemalloc.start()
    outputs = tuple(decompose(A, tenth(A), transform))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return (peak - sum(output.nbytes for output in outputs)) / A.nbytes


def decompositions():
    rows = []
    for name in inputs.INPUTS:
        data = inputs.load(name)
        arrays = [np.ascontiguousarray(data, dtype) for dtype in (np.float32, np.float64)]
        worst = (
            max(extra_memory(decompose, A, M) for A in arrays for M in ("fft", "dct"))
            for decompose in (tprod.svd, tprod.randomized_svd)
        )
        rows.append([name, *(f"{ratio:.2f}×" for ratio in worst)])
    print_table(["Input", "truncated", "randomized"], rows)


def write_cube(path, dtype, gigabytes):
    """Indian Pines, mirrored over a wide scene, with fresh noise."""
    cube, rng = inputs.load("cube"), np.random.default_rng(0)
    strip = np.pad(cube, [(0, 0), (0, 1000 - 145), (0, 0)], "symmetric") / 40
    shape = (int(gigabytes * 1e9 / np.dtype(dtype).itemsize / strip[0].size), *strip.shape[1:])
    array = np.lib.format.open_memmap(path, "w+", dtype, shape)
    for row in range(len(array)):
        array[row] = strip[abs(row % 288 - 144)] + rng.random(shape[1:], np.float32)


def compression():
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "a.npy"), Path(folder, "a.tprod")
        for dtype, size, error in [
            ("f4", 0.1, 0.02),
            ("f4", 1, 0.02),
            ("f8", 1, 0.02),
            ("u1", 1, 0.02),
            ("f4", 1, 1e-5),
        ]:
            write_cube(source, dtype, size)
            arguments = ["compress", source, "-o", target, "--error", str(error), "--json"]
            result = python("-c", REPORT_PEAK, *arguments)
            peak = int(result.stderr.split()[-1]) * 1024 / 1e9
            seconds = json.loads(result.stdout)["seconds"]
            rows.append(
                [
                    f"{size} GB of {np.dtype(dtype)}",
                    str(error),
                    f"{peak:.2f} GB",
                    f"{seconds:.1f} s",
                ]
            )
    print_table(["Array", "Error", "Peak memory", "Time"], rows)


if __name__ == "__main__":
    print(describe_machine(), end="\n\n")
    start_up()
    decompositions()
    compression()
