"""`tprod recover`."""

import dataclasses
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import tprod
from tprod.cli import destinations, options, signals
from tprod.cli.output import (
    by,
    draw,
    print_facts,
    print_json,
    print_notes,
    progress,
    warnings_as_notes,
)

if TYPE_CHECKING:
    from tprod.io import Loaded


def run(
    context: typer.Context,
    source: Annotated[
        Path | None,
        typer.Argument(
            metavar="INPUT",
            help="Any file that tprod svd reads. Without one, a bundled photo with noise added.",
        ),
    ] = None,
    output: Annotated[
        Path | None, options.output("Write the clean image, the filled one, or the background.")
    ] = None,
    sparse: Annotated[Path | None, options.file("Write the noise, or the foreground.")] = None,
    mask: Annotated[
        Path | None,
        options.file("An image or array that is white, or not 0, where INPUT is missing."),
    ] = None,
    missing: options.Missing = None,
    robust: Annotated[
        bool, typer.Option("--robust", help="With missing entries, let the others be corrupt too.")
    ] = False,
    weight: Annotated[
        float | None,
        typer.Option(metavar="W", help="The weight of the sparse part. A larger one removes less."),
    ] = None,
    transform: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="fft, dct, haar, identity or hosvd; or one for each tube axis."
        ),
    ] = "fft",
    axes: options.Axes = None,
    key: options.Key = None,
    shape: options.Shape = None,
    dtype: options.Dtype = None,
    order: options.Order = None,
    tolerance: Annotated[
        float, typer.Option(metavar="E", help="The relative residual to stop at.")
    ] = 1e-7,
    max_iterations: Annotated[int, options.count("Give up after this many.")] = 1000,
    plot: Annotated[Path | None, options.file("Draw the input before and after.")] = None,
    device: options.Device = "cpu",
    as_json: options.Json = False,
) -> None:
    """Remove noise, fill in gaps, or find a video's background."""
    import numpy as np

    from tprod import io
    from tprod.arrays import as_tensor, to_numpy
    from tprod.arrays.devices import to_device

    if source is None:
        options.refuse(context, "--key --missing --shape --dtype --order", "needs an INPUT")
    destinations.check([source, mask], arrays=[output, sparse], plot=plot)
    with progress("Reading"):
        if source is None:
            loaded = _noisy_photo()
        else:
            lengths = options.numbers_from("--shape", shape)
            loaded = io.read(source, key, missing=missing, shape=lengths, dtype=dtype, order=order)
        observed = io.observed_entries(loaded, None if mask is None else io.read(mask))
    print_notes(loaded.notes)
    array = as_tensor(str(source), np.ma.getdata(loaded.array))
    layout = loaded.tensor_order(options.numbers_from("--axes", axes))
    for path in filter(None, (output, sparse)):
        io.check_format(path, loaded)
    is_filling = not (observed.all() or robust)
    if is_filling:
        options.refuse(
            context, "--sparse --weight", "needs --robust, as filling in has no sparse part"
        )
    settings: dict[str, Any] = {
        "observed": None if observed.all() else observed.transpose(layout),
        "transform": options.transform_from(transform),
        **{"tolerance": tolerance, "max_iterations": max_iterations},
        **({"details": True} if is_filling else {"weight": weight}),
    }
    with progress("Recovering, iteration") as advance, signals.nothing_to_remove():
        start, solve = time.perf_counter(), tprod.complete if is_filling else tprod.robust_pca
        result = solve(to_device(array.transpose(layout), device), progress=advance, **settings)
        seconds = time.perf_counter() - start

    low_rank, rest = map(to_numpy, result)
    with warnings_as_notes():
        if output is not None:
            io.write_like(output, low_rank, loaded, layout)
        if sparse is not None:
            io.write_like(sparse, rest, loaded, layout, is_difference=True)
    if plot is not None:
        before = dataclasses.replace(loaded, array=np.ma.masked_array(array, ~observed))
        after, title = (
            {"Filled in" if is_filling else "Low rank": low_rank},
            source.name if source else "",
        )
        figure = tprod.plots.comparison_figure(
            before, after, layout, title, label="Input", show_differences=not is_filling
        )
        draw(plot, figure)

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
    return print_facts(
        {
            "Tensor": f"{by(low_rank.shape)}, {facts['missing']:.1%} missing",
            "Method": f"{facts['method']} under {transform}",
            "Tubal rank": result.rank,
            "Sparse part": None if is_filling else f"{facts['sparse']:.1%} of the entries",
            "Time": f"{seconds:.1f} s, for {result.iterations} iterations",
            "Output": output,
            "Sparse output": sparse,
            "Figure": plot,
        }
    )


def _noisy_photo() -> "Loaded":
    from tprod.io import Loaded

    notes = ["no INPUT is given, so this is a bundled photo with a tenth of its values corrupted"]
    noisy = tprod.datasets.corrupt(tprod.datasets.temple_photo(), 0.1)
    return Loaded(noisy, ("height", "width", "channel"), notes)
