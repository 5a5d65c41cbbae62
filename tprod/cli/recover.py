"""`tprod recover`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import tprod
from tprod.cli import options
from tprod.cli.output import by, print_json, print_notes, print_table, printable, progress

if TYPE_CHECKING:
    from tprod.io import Loaded


def run(
    source: Annotated[
        Path | None,
        typer.Argument(
            metavar="[INPUT]",
            help="Any file that tprod svd reads. Without one, a bundled photo with noise added.",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="Write the clean image, the filled one, or the background."
        ),
    ] = None,
    sparse: Annotated[Path | None, typer.Option(help="Write the noise, or the foreground.")] = None,
    mask: Annotated[
        Path | None,
        typer.Option(help="An image or array that is white, or not 0, where INPUT is missing."),
    ] = None,
    robust: Annotated[
        bool, typer.Option("--robust", help="With missing entries, let the others be corrupt too.")
    ] = False,
    weight: Annotated[
        float | None, typer.Option(help="Of the sparse part. A larger one removes less.")
    ] = None,
    transform: options.Transform = "fft",
    axes: options.Axes = None,
    key: options.Key = None,
    tolerance: Annotated[float, typer.Option(help="The relative residual to stop at.")] = 1e-7,
    max_iterations: Annotated[int, typer.Option(min=1)] = 1000,
    plot: Annotated[Path | None, options.plot_of("the input before and after")] = None,
    device: options.Device = "cpu",
    as_json: options.Json = False,
) -> None:
    """Remove corruption, fill in what is missing, or split a video's background off."""
    import numpy as np

    from tprod import io
    from tprod.arrays import round_to, to_numpy
    from tprod.arrays.devices import to_device

    options.check_outputs([source, mask], [output, sparse], plot)
    for destination in filter(None, (output, sparse)):
        io.check_writable(destination)
    with progress("Reading"):
        loaded = _noisy_photo() if source is None else io.read(source, key)
        observed = io.observed_entries(loaded, None if mask is None else io.read(mask))
    print_notes(loaded.notes)
    order, array = options.tensor_order(loaded, axes), loaded.array
    is_filling = not (observed.all() or robust)
    if is_filling and (sparse or weight is not None):
        raise ValueError("filling in has no sparse part; add --robust, or leave that option out")
    settings: dict[str, Any] = {
        "observed": None if observed.all() else observed.transpose(order),
        "transform": options.transform_from(transform),
        **{"tolerance": tolerance, "max_iterations": max_iterations},
        **({"details": True} if is_filling else {"weight": weight}),
    }
    with progress("Recovering, iteration") as advance:
        start, solve = time.perf_counter(), tprod.complete if is_filling else tprod.robust_pca
        result = solve(to_device(array.transpose(order), device), progress=advance, **settings)
        seconds = time.perf_counter() - start

    back = np.argsort(order)
    low_rank, rest = (to_numpy(part).transpose(back) for part in result)
    for path, values in ((output, low_rank), (sparse, rest)):
        if path is not None and path.suffix.lower() != ".npy":
            # Unsigned pixels cannot hold the sparse part's sign.
            values = round_to(
                np.abs(values) if array.dtype.kind in "ub" and path == sparse else values,
                array.dtype,
            )
        if path is not None:
            io.write(path, io.Loaded(values, loaded.axes, metadata=loaded.metadata))
    if plot is not None:
        before = np.where(observed, array, low_rank.min()).transpose(order)
        after = {"Filled in" if is_filling else "Low rank": result.low_rank}
        names, title = (
            [loaded.axes[axis] for axis in order],
            printable(source.name if source else ""),
        )
        tprod.plots.save_figure(
            tprod.plots.reconstruction_figure(before, after, names, title), plot
        )

    facts = {
        "method": "completion" if is_filling else "robust PCA",
        "shape": result.low_rank.shape,
        "missing": 1 - float(observed.mean()),
        "sparse": float(np.count_nonzero(rest) / rest.size),
        **{"rank": result.rank, "iterations": result.iterations, "residual": result.residual},
        **{"converged": result.converged, "seconds": seconds},
    }
    if as_json:
        return print_json({**facts, "notes": loaded.notes})
    return print_table(
        [
            ["Tensor", f"{by(result.low_rank.shape)}, {facts['missing']:.1%} missing"],
            ["Method", f"{facts['method']}, {transform}"],
            [
                "Result",
                f"tubal rank {result.rank}, with {facts['sparse']:.1%} of the entries changed",
            ],
            ["Converged", f"in {result.iterations} iterations and {seconds:.1f} s"],
        ]
    )


def _noisy_photo() -> "Loaded":
    from tprod.io import Loaded

    notes = ["no INPUT is given, so this is a bundled photo with a tenth of its values corrupted"]
    noisy = tprod.datasets.corrupt(tprod.datasets.temple_photo(), 0.1)
    return Loaded(noisy, ("height", "width", "channel"), notes)
