"""Time the product and the t-SVDs beside hand-written NumPy and torch, and mprod-package.

Run as `python -m benchmarks.core`. It prints the tables of docs/performance.md.
"""

import argparse
import functools
import itertools
import math
import statistics
import sys

import numpy as np
import torch

import tprod
from benchmarks import inputs, limits
from benchmarks.baselines import WithMprod, WithNumPy, WithTorch, WithTprod
from benchmarks.timing import describe_machine, interleave, print_table
from tprod.arrays import working_dtype
from tprod.runtime import compiling

# The randomized t-SVD is timed with two power iterations, which is the default, and with one.
JOBS = ("truncated", "randomized", "randomized-q1", "thin", "product", "multirank")
OVERSAMPLING = 10


def tenth(A):
    return max(1, round(min(A.shape[:2]) / 10))


def contenders(job, A, transform):
    side, length = min(A.shape[:2]), A.shape[2]
    error = None
    if job == "multirank":  # Exactly the truncation's error would be a tie for rounding to settle.
        error = 1.0001 * tprod.svd(A, tenth(A), transform).relative_error
    method, arguments = {
        "multirank": ("multirank", (A, error)),
        "truncated": ("svd", (A, tenth(A))),
        "randomized": ("randomized", (A, tenth(A), OVERSAMPLING, 2)),
        "randomized-q1": ("randomized", (A, tenth(A), OVERSAMPLING, 1)),
        "thin": ("svd", (A, side)),
        "product": ("product", (A, np.ascontiguousarray(A[:side].swapaxes(0, 1)))),
    }[job]
    tensors = [torch.from_numpy(x) if isinstance(x, np.ndarray) else x for x in arguments]
    ways = {
        "tprod": (WithTprod(transform), arguments),
        "numpy": (WithNumPy(transform, length), arguments),
        "tprod-torch": (WithTprod(transform), tensors),
        "torch": (WithTorch(transform, length), tensors),
    }
    if transform == "dct" and method in ("svd", "product"):
        ways["mprod"] = (WithMprod(length), arguments)
    calls = {name: functools.partial(getattr(way, method), *x) for name, (way, x) in ways.items()}
    return calls | {"without-fast": compiling.only_from(math.inf)(calls["tprod"])}


def check_agreement(job, calls, dtype, distinct_faces):
    """Products, singular tubes or kept energies must match. torch draws a sketch of its own."""

    def outcome(name):
        result = calls[name]()
        if job == "multirank":
            return np.array([sum(float((s**2).sum()) for _, s, _ in result[:distinct_faces])])
        result = np.asarray(result if job == "product" else result[1], np.float64)
        return result if job == "product" or result.ndim == 2 else np.einsum("iik->ik", result)

    expected = outcome("numpy")
    for name in calls:
        allowed = 0.05 if "randomized" in job and name == "torch" else 200 * np.finfo(dtype).eps
        # In a large tensor, rounding can still move the cut by a triplet.
        allowed = 0.005 if job == "multirank" else allowed
        difference = np.linalg.norm(outcome(name) - expected) / np.linalg.norm(expected)
        if not difference < allowed:
            raise SystemExit(f"{name} differs from NumPy by {difference:.1e} in {job}")


def measure(job, A, transform, rounds):
    calls = contenders(job, A, transform)
    working = A.astype(working_dtype(A))
    check_agreement(job, calls, working.dtype, A.shape[2] // 2 + 1 if transform == "fft" else None)
    times = interleave(calls, rounds)
    best = min(times["numpy"], times["torch"], key=np.median)
    ours, width = np.median(times["tprod"]), min(tenth(A) + OVERSAMPLING, *A.shape[:2])
    arithmetic, memory = limits.least_seconds(job, working, transform, tenth(A), width)
    figures = {
        "ms": 1e3 * ours,
        "best": np.median(best / times["tprod"]),
        "without-fast": np.median(best / times["without-fast"]),
        "numpy": np.median(times["numpy"] / times["tprod"]),
        "torch": np.median(times["torch"] / times["tprod-torch"]),
        "arithmetic": ours / arithmetic,
        "memory": ours / memory,
    }
    if "mprod" in times:
        figures["mprod"] = np.median(times["mprod"] / times["tprod"])
    return figures


def report(results, shapes, jobs):
    def values(figure, job, name=None):
        """Of one input, or else of all but the tiny one, which only shows the cost of a call."""
        names = [name] if name else set(shapes) - {"tiny"} or ["tiny"]
        chosen = (r for key, r in results.items() if key[0] == job and key[1] in names)
        return [figures[figure] for figures in chosen if figure in figures]

    def mean(figure, job, name=None):
        found = values(figure, job, name)
        return f"{statistics.geometric_mean(found):.2f}×" if found else ""

    def milliseconds(job, name):
        return f"{statistics.geometric_mean(values('ms', job, name)):.3g} ms"

    def lowest(figure, job):
        return f"{min(values(figure, job)):.2f}×"

    print_table(
        [
            "Job",
            "Over the better baseline",
            "The same without `fast`",
            "Over NumPy (lowest)",
            "Over torch (lowest)",
            "Over mprod-package",
        ],
        [
            [
                job,
                mean("best", job),
                mean("without-fast", job),
                *(f"{mean(x, job)} ({lowest(x, job)})" for x in ("numpy", "torch")),
                mean("mprod", job),
            ]
            for job in jobs
        ],
    )
    print_table(
        ["Input", "Shape", *jobs],
        [
            [name, " × ".join(map(str, shape))]
            + [f"{mean('best', job, name)} ({milliseconds(job, name)})" for job in jobs]
            for name, shape in shapes.items()
        ],
    )
    rates = [f"{limits.flops_per_second(np.dtype(t)) / 1e9:.0f}" for t in ("float64", "float32")]
    print(f"Limits: {' and '.join(rates)} GFLOP/s, {limits.bytes_per_second() / 1e9:.0f} GB/s\n")
    print_table(
        ["Input", *jobs],
        [
            [name, *(f"{mean('arithmetic', j, name)} / {mean('memory', j, name)}" for j in jobs)]
            for name in shapes
        ],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--inputs", nargs="+", default=list(inputs.INPUTS), help="or 300x200x50")
    parser.add_argument("--seed", type=int, default=2027, help="of further shapes")
    parser.add_argument("--drawn", type=int, default=4, help="how many further shapes")
    parser.add_argument("--dtypes", nargs="+", default=["float64", "float32"])
    parser.add_argument("--transforms", nargs="+", choices=["fft", "dct"], default=["fft", "dct"])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    print(describe_machine(), end="\n\n")
    results, shapes = {}, {}
    for name in [*options.inputs, *inputs.drawn(options.seed, options.drawn)]:
        data = inputs.load(name)
        shapes[name] = data.shape
        dtypes = options.dtypes + ["uint8"] * (name in inputs.PHOTOS)
        for job, dtype, transform in itertools.product(options.jobs, dtypes, options.transforms):
            figures = measure(job, np.ascontiguousarray(data, dtype), transform, options.rounds)
            results[job, name, dtype, transform] = figures
            summary = " ".join(f"{key}={value:.3g}" for key, value in figures.items())
            print(name, job, dtype, transform, summary, file=sys.stderr, flush=True)
    report(results, shapes, options.jobs)


if __name__ == "__main__":
    main()
