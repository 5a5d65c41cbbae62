"""`tprod recover`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import tprod
from tprod.cli import destinations, options, signals
from tprod.cli.output import by, draw, print_facts, print_json, print_notes, progress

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
    from tprod.arrays import to_numpy
    from tprod.arrays.devices import to_device
    from tprod.cli import tensors

    if source is None:
        options.refuse(context, "--key", "needs an INPUT")
    destinations.check([source, mask], arrays=[output, sparse], plot=plot)
    with progress("Reading"):
        loaded = _noisy_photo() if source is None else io.read(source, key)
        observed = io.observed_entries(loaded, None if mask is None else io.read(mask))
    print_notes(loaded.notes)
    order, array = tensors.order_of(str(source), loaded, axes), loaded.array
    for path in filter(None, (output, sparse)):
        tensors.check_format(path, loaded)
    is_filling = not (observed.all() or robust)
    if is_filling:
        options.refuse(
            context, "--sparse --weight", "needs --robust, as filling in has no sparse part"
        )
    settings: dict[str, Any] = {
        "observed": None if observed.all() else observed.transpose(order),
        "transform": options.transform_from(transform),
        **{"tolerance": tolerance, "max_iterations": max_iterations},
        **({"details": True} if is_filling else {"weight": weight}),
    }
    with progress("Recovering, iteration") as advance, signals.nothing_to_remove():
        start, solve = time.perf_counter(), tprod.complete if is_filling else tprod.robust_pca
        result = solve(to_device(array.transpose(order), device), progress=advance, **settings)
        seconds = time.perf_counter() - start

    low_rank, rest = map(to_numpy, result)
    if output is not None:
        tensors.write_like(output, low_rank, loaded, order)
    if sparse is not None:
        # Unsigned pixels cannot hold the sparse part's sign.
        is_unsigned = array.dtype.kind in "ub" and not tensors.keeps_floats(sparse)
        tensors.write_like(sparse, np.abs(rest) if is_unsigned else rest, loaded, order)
    if plot is not None:
        before = np.where(observed, array, low_rank.min()).transpose(order)
        after = {"Filled in" if is_filling else "Low rank": low_rank}
        names, title = [loaded.axes[axis] for axis in order], source.name if source else ""
        draw(plot, tprod.plots.reconstruction_figure(before, after, names, title, label="Input"))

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
