"""Time every job on a GPU beside hand-written torch on the same card, without TF32.

Run as `python -m benchmarks.gpu`. It generates its data, and prints the GPU tables of
docs/performance.md.
"""

import argparse
import functools
import itertools
import math
import statistics
import sys
import time

import torch

import tprod
from benchmarks import graphs, networks
from benchmarks.baselines import WithTorch, WithTprod
from benchmarks.timing import print_table, wait_for_device
from tprod.arrays.devices import torch_device

SHAPES = {
    "tiny": (16, 12, 8),
    "long": (30, 24, 4096),
    "tall": (5000, 60, 16),
    "photo": (872, 1000, 3),
    "cube": (145, 145, 200),
    "faces": (192, 1140, 168),
    "large": (32768, 512, 32),
}
JOBS = ("truncated", "randomized", "multirank", "thin", "product")
CASES = (("fft", "float32"), ("dct", "float64"), ("fft", "float64"), ("dct", "float32"))
OVERSAMPLING, ITERATIONS = 10, 2


def synthetic(shape, dtype, device):
    """Singular values that fall as 1 / i over a noise floor, and a mean, as measured data has."""
    draw = functools.partial(torch.randn, dtype=dtype, device=device)
    side = min(shape[:2])
    left = draw(shape[0], side) / torch.arange(1, side + 1, device=device)
    return torch.tensordot(left, draw(side, *shape[1:]), 1).add_(draw(shape), alpha=0.05).add_(3)


def timed(job, warm_ups=1):
    """The result, and the median seconds. A job that takes long needs no single warm-up."""
    times = []
    while len(times) < warm_ups + 9 and not (times and warm_ups == 1 and times[0] > 1.5):
        result = None
        wait_for_device()
        start = time.perf_counter()
        result = job()
        wait_for_device()
        times.append(time.perf_counter() - start)
        if sum(times[warm_ups:]) > 0.08:
            break
    return result, statistics.median(times[warm_ups:] or times)


def distance(ours, theirs):
    return float((ours - theirs).norm() / theirs.norm())


def error_of(factors, A, transform):
    U, S, V = factors
    rebuilt = tprod.matmul(tprod.matmul(U, S, transform), tprod.transpose(V, transform), transform)
    return distance(rebuilt, A)


def measure(A, transform, jobs):
    """For each job, our seconds and the baseline's. Ours may not be the less accurate."""
    side, length = min(A.shape[:2]), A.shape[2]
    rank, eps = max(1, round(side / 10)), torch.finfo(A.dtype).eps
    ways, seconds = (WithTprod(transform), WithTorch(transform, length)), {}
    arguments = {
        "truncated": ("svd", A, rank),
        "randomized": ("randomized", A, rank, OVERSAMPLING, ITERATIONS),
        "multirank": ("multirank", A, 1.0001 * tprod.svd(A, rank, transform).relative_error),
        "thin": ("svd", A, side),
        "product": ("product", A, A[:side].swapaxes(0, 1).contiguous()),
    }
    for job in jobs:
        method, *given = arguments[job]
        figures, seconds[job] = [], []
        for way in ways:
            result, taken = timed(functools.partial(getattr(way, method), *given))
            seconds[job].append(taken)
            if job == "multirank":
                result = sum(
                    len(s) for _, s, _ in result[: length // 2 + 1 if transform == "fft" else None]
                )
            figures.append(error_of(result, A, transform) if isinstance(result, tuple) else result)
        is_right = (
            distance(*figures) < 200 * eps
            if job == "product"
            else figures[0] <= (1.001 if job == "truncated" else 1.02) * figures[1] + 100 * eps
        )
        if not is_right:
            raise SystemExit(
                f"tprod is less accurate in {job} of {tuple(A.shape)}, {A.dtype}, {transform}"
            )
    return seconds


@functools.cache
def limits(dtype, device):
    """Operations and bytes a second, in a large product and a large copy."""
    side = 8192 if device.type == "cuda" else 256
    square = torch.randn(side, side, dtype=dtype, device=device)
    product, copy = (timed(job)[1] for job in (lambda: square @ square, square.repeat(4, 1).clone))
    return 2 * side**3 / product, 8 * square.nbytes / copy


def least_product_seconds(A, transform):
    """The faces' arithmetic, or one pass over the operands and the result, whichever is longer."""
    (m, p, n), side = A.shape, min(A.shape[:2])
    flops, rate = limits(A.dtype, A.device)
    faces = n if transform == "dct" else 4 * ((n - 1) // 2) + 2 - n % 2
    return max(2 * faces * m * p * side / flops, (m * p + (m + p) * side) * n * A.itemsize / rate)


def cell(pairs):
    ratio, ours = (
        statistics.geometric_mean(x) for x in zip(*((b / a, a) for a, b in pairs), strict=True)
    )
    return f"{ratio:.1f}× ({1e3 * ours:.3g} ms)"


def core_table(options, device):
    results, above = {}, {}
    for name, (transform, dtype) in itertools.product(options.inputs, CASES[: options.cases]):
        shape = SHAPES.get(name) or tuple(map(int, name.split("x")))
        if math.prod(shape) > 2**28 and (transform, dtype) not in CASES[:2]:
            continue
        A = synthetic(shape, getattr(torch, dtype), device)
        seconds = measure(A, transform, options.jobs)
        print(
            name,
            transform,
            dtype,
            *(f"{job} {cell([x])}" for job, x in seconds.items()),
            file=sys.stderr,
        )
        results.setdefault((name, shape), []).append(seconds)
        if "product" in seconds:
            above.setdefault(name, []).append(
                seconds["product"][0] / least_product_seconds(A, transform)
            )
    rows = [
        [
            " × ".join(map(str, shape)),
            *(cell([x[job] for x in cases]) for job in options.jobs),
            f"{statistics.geometric_mean(above[name]):.1f}" if above else "",
        ]
        for (name, shape), cases in results.items()
    ]
    every = [x for cases in results.values() for x in cases]
    rows.append(["all", *(cell([x[job] for x in every]).split()[0] for job in options.jobs), ""])
    print_table(["Shape", *options.jobs, "product over its limit"], rows)


def by_hand_pca(images, rank, device):
    """Fit and transform, from NumPy to NumPy."""
    X, way = torch.from_numpy(images).to(device), WithTorch("fft", images.shape[2])
    faces = way.forward((X - X.mean(0)).transpose(0, 1))
    basis = torch.linalg.svd(faces, full_matrices=False)[0][..., :rank]
    return way.inverse(faces.mT @ basis.conj()).flatten(1).cpu().numpy()


def learning_table(device):
    is_cuda, rows = device.type == "cuda", []
    cases = {
        **{
            f"TensorNet, {s[0]} × {s[1]}, batch {b}, depth {d}": (networks.tensor_net, s, b, d)
            for s, b, d in networks.TENSOR_NETS
        },
        **{f"VNN, {m} nodes, widths {w}": (networks.vnn, m, w) for m, w in networks.VNNS[::3]},
    }
    for label, (build, *arguments) in cases.items():
        (ours, textbook), job = build(*arguments, device)
        steps = [(ours, is_cuda), (ours, False), (textbook, False), (textbook, is_cuda)]
        graphed, eager, plain, recorded = (
            timed(networks.step_of(m, *job, capture=x), 6)[1] for m, x in steps
        )
        rows.append(
            [label, cell([(graphed, plain)]), cell([(eager, plain)]), cell([(graphed, recorded)])]
        )
    steps = graphs.link_steps(tprod.datasets.block_model(6000, 96, 20, degree=0.06)[0], 95, device)
    rows.append(["TM-GCN, 660,000 pairs", cell([[timed(x, 6)[1] for x in steps.values()]]), "", ""])
    print_table(["Step", "As a CUDA graph", "Eager", "Both as graphs"], rows)

    images = synthetic(SHAPES["faces" if is_cuda else "tiny"], torch.float32, device).transpose(
        0, 1
    )
    images = images.contiguous().cpu().numpy()
    pca = tprod.estimators.TensorPCA(8, device=str(device))
    (ours, taken), (theirs, by_hand) = map(
        functools.partial(timed, warm_ups=2),
        (lambda: pca.fit_transform(images), lambda: by_hand_pca(images, 8, device)),
    )
    assert math.isclose(*((x.astype(float) ** 2).sum() for x in (ours, theirs)), rel_tol=1e-3)
    print_table(["Job", "Speed-up"], [["TensorPCA.fit_transform", cell([(taken, by_hand)])]])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--inputs", nargs="*", default=list(SHAPES), help="or 300x200x50")
    parser.add_argument("--cases", type=int, default=2, help="of transform and precision, up to 4")
    parser.add_argument("--core-only", action="store_true")
    options = parser.parse_args()
    try:
        device = torch_device(options.device)
    except ValueError as error:
        raise SystemExit(str(error)) from None
    torch.manual_seed(0)
    torch.set_float32_matmul_precision("highest")
    card = torch.cuda.get_device_name(device) if device.type == "cuda" else device
    print(f"{card}; torch {torch.__version__}, CUDA {torch.version.cuda}\n")
    if options.inputs:
        for case in CASES:  # Loads the libraries, which no timing should include.
            measure(synthetic((80, 40, 4), getattr(torch, case[1]), device), case[0], options.jobs)
        core_table(options, device)
    if not options.core_only:
        learning_table(device)


if __name__ == "__main__":
    main()
