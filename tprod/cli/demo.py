"""`tprod demo`."""

import time
from pathlib import Path
from typing import Annotated

import typer

import tprod
from tprod.cli import destinations, options
from tprod.cli.output import by, draw, print_files, print_json, print_table, progress

_BAND = 25  # Red light, in which the fields stand apart.


def run(
    rank: Annotated[
        int, typer.Option(metavar="K", help="The number of singular tubes to keep.")
    ] = 20,
    transform: options.Transform = "fft",
    plot: Annotated[Path, options.file("Where to draw the results.")] = Path("tprod-demo.png"),
    seed: options.Seed = 0,
    device: options.Device = "cpu",
    as_json: options.Json = False,
) -> None:
    """Run both t-SVDs on a real hyperspectral cube."""
    from tprod import datasets, plots
    from tprod.arrays.devices import to_device

    destinations.check([], plot=plot)
    cube = datasets.indian_pines()
    tensor, M = to_device(cube, device), options.transform_from(transform)
    methods = {
        "t-SVD": lambda: tprod.svd(tensor, rank, M),
        "randomized t-SVD": lambda: tprod.randomized_svd(tensor, rank, M, seed=seed),
    }
    results, approximations = {}, {}
    for name, decompose in methods.items():
        with progress(name):
            decompose()  # The first call also pays for imports and for starting threads.
            start = time.perf_counter()
            _, _, _ = fit = decompose()
            error, seconds = fit.relative_error, time.perf_counter() - start
        results[name] = {"relative_error": error, "seconds": seconds}
        approximations[f"{name}, error {error:.2%}"] = fit.to_tensor()

    with progress("Drawing"):
        title, axes = f"Indian Pines at tubal rank {rank}", ("height", "width", "band")
        draw(plot, plots.reconstruction_figure(cube, approximations, axes, title, _BAND))
    if as_json:
        summary = {"shape": cube.shape, "rank": rank, "transform": transform}
        print_json({**summary, "methods": results, "plot": str(plot)})
        return
    print(f"Indian Pines (AVIRIS, Purdue University): {by(cube.shape)}, height × width × band")
    print(f"Tubal rank {rank} under {transform}, along the bands\n")
    print_table(
        [
            ["Method", "Relative error", "Time"],
            *(
                [name, f"{result['relative_error']:.5f}", f"{1e3 * result['seconds']:.0f} ms"]
                for name, result in results.items()
            ),
        ]
    )
    print_files({"Figure": plot})
