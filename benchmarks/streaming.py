"""Time and memory of the commands on a file far larger than their memory, and the cost of Dask.

Run as `python -m benchmarks.streaming`. It needs 8 GB of disk, and prints the tables of
docs/performance.md.
"""

import argparse
import functools
import tempfile
from pathlib import Path

import dask
import dask.array as da
import numpy as np

import tprod
from benchmarks import inputs
from benchmarks.timing import describe_machine, interleave, print_table, run_command

COLUMNS, TUBES, RANK = 500, 40, 20
ROWS_IN_A_GB = 10**9 // (8 * COLUMNS * TUBES)


def write_tensor(path, rows):
    """Of tubal rank 30 over noise, written a few rows at a time."""
    rng, step = np.random.default_rng(0), 100
    right = tprod.MTensor(
        rng.normal(size=(30, COLUMNS, TUBES)) / np.arange(1, 31)[:, None, None], "dct"
    )
    header = {
        "descr": "<f8",
        "fortran_order": False,
        "shape": (rows // step * step, COLUMNS, TUBES),
    }
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for _ in range(rows // step):
            block = (tprod.MTensor(rng.normal(size=(step, 30, TUBES)), "dct") @ right).to_tensor()
            (block + 0.05 * rng.random(block.shape)).tofile(file)


def command_rows(gigabytes, folder):
    path = folder / "tensor.npy"
    write_tensor(path, int(gigabytes * ROWS_IN_A_GB))
    commands = [
        ["svd", path, "--rank", RANK, "--randomized", "-o", folder / "factors.npz"],
        ["compress", path, "--error", 0.1, "-o", folder / "tensor.tprod"],
    ]
    return [f"{path.stat().st_size / 1e9:.1f} GB", *(", ".join(run_command(*x)) for x in commands)]


def cost_row(shape):
    A = inputs.synthetic(*shape)
    B = np.ascontiguousarray(A[: shape[1] // 4].swapaxes(0, 1))
    jobs = [
        lambda A: [tprod.matmul(A, B)],
        lambda A: tuple(tprod.svd(A, RANK)),
        lambda A: tuple(tprod.randomized_svd(A, RANK)),
    ]
    cells, blocks = [], da.from_array(A, (shape[0] // 10, -1, -1), name=False)
    for job in jobs:
        calls = {
            "direct": functools.partial(job, A),
            "dask": lambda job=job: dask.compute(*job(blocks)),
        }
        times = interleave(calls, 3)
        cells.append(f"{np.median(times['dask'] / times['direct']):.2f}")
    return [f"{' × '.join(map(str, shape))}, {A.nbytes / 1e6:.0f} MB", *cells]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", nargs="*", type=float, default=[0.8, 8])
    options = parser.parse_args()
    print(describe_machine(), end="\n\n")
    with tempfile.TemporaryDirectory() as folder:
        rows = [command_rows(size, Path(folder)) for size in options.gigabytes]
    print_table(["File", "Randomized t-SVD", "Compression"], rows)
    shapes = [(145, 145, 200), (4000, 200, 40), (5000, 500, 40)]
    print_table(
        ["Dask's time over the direct call's", "product", "truncated", "randomized"],
        list(map(cost_row, shapes)),
    )


if __name__ == "__main__":
    main()
