"""`tprod svd`."""

import time
from pathlib import Path
from typing import Annotated, Any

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


def run(
    context: typer.Context,
    source: options.Input,
    rank: Annotated[
        int | None, typer.Option(metavar="K", help="The number of singular tubes to keep.")
    ] = None,
    error: Annotated[
        float | None,
        typer.Option(metavar="E", help="In place of --rank: the relative error, as in 0.05."),
    ] = None,
    randomized: options.Randomized = False,
    transform: options.Transform = "fft",
    output: Annotated[
        Path | None,
        options.output(
            "A .npz, .mat or .h5 file gets the factors, any other name the approximation."
        ),
    ] = None,
    axes: options.Axes = None,
    key: options.Key = None,
    shape: options.Shape = None,
    dtype: options.Dtype = None,
    order: options.Order = None,
    oversampling: Annotated[int, options.count("Further columns of the sketch.", least=0)] = 10,
    power_iterations: Annotated[
        str, typer.Option(metavar="N", help="Passes that sharpen the sketch, or auto.")
    ] = "2",
    plot: options.Plot = None,
    seed: options.Seed = 0,
    device: options.Device = "cpu",
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Compute the truncated t-SVD of your data."""
    if (rank is None) == (error is None):
        raise ValueError("give either --rank K or --error E")
    if not randomized:
        options.refuse(context, "--oversampling --power-iterations", "needs --randomized")
    from tprod import io
    from tprod.arrays import lazy
    from tprod.arrays.devices import to_device
    from tprod.io.arrays.writing import NAMED_SUFFIXES

    destinations.check([source], arrays=[output], plot=plot)
    if scheduler is not None and device != "cpu":
        raise ValueError("a cluster works on its CPUs; leave out --device or --scheduler")
    context.with_resource(lazy.scheduling(scheduler, shows_progress=True))
    is_sketch_fixed = not randomized or (error is None and power_iterations != "auto")
    can_stream = device == "cpu" and is_sketch_fixed and "banded" not in transform.lower()
    with progress(f"Reading {source}"):
        loaded = io.read(
            source,
            key,
            shape=options.numbers_from("--shape", shape),
            dtype=dtype,
            order=order,
            on_disk_from=options.on_disk_from(scheduler, can_stream),
        )
    print_notes(loaded.notes)
    layout, array = loaded.tensor_order(options.numbers_from("--axes", axes)), loaded.array
    tensor = io.to_tensor(loaded, layout, str(source))
    wants_factors = output is not None and output.name.lower().endswith(NAMED_SUFFIXES)
    if output is not None and not wants_factors:
        io.check_format(output, loaded)
    if not lazy.is_dask(tensor):
        tensor = to_device(tensor, device)
    if scheduler is not None:
        tensor = lazy.checked("INPUT", tensor)

    decompose: Any = tprod.randomized_svd if randomized else tprod.svd
    iterations = options.number_or_word(power_iterations)
    sketch = {"oversampling": oversampling, "power_iterations": iterations, "seed": seed}
    with progress("Decomposing"), signals.nothing_to_remove():
        start = time.perf_counter()
        fit = decompose(
            tensor,
            rank,
            options.transform_from(transform),
            error=error,
            **(sketch if randomized else {}),
        )
        reached, seconds = fit.relative_error, time.perf_counter() - start

    names = [loaded.axes[axis] for axis in layout]
    with warnings_as_notes(), progress("Writing"):
        if output is not None and wants_factors:
            io.write_named(output, {**fit.to_arrays(), "transform": transform, "axes": layout})
        elif output is not None:
            io.write_like(output, fit.to_tensor(), loaded, layout)
        if plot is not None:
            rebuilt = {f"Rank {fit.rank}, error {reached:.2%}": fit.to_tensor()}
            draw(plot, tprod.plots.comparison_figure(loaded, rebuilt, layout, source.name))

    method = "randomized t-SVD" if randomized else "t-SVD"
    if as_json:
        about = {"input": str(source), "shape": fit.shape, "axes": layout, "axis_names": names}
        results = {"rank": fit.rank, "relative_error": reached, "seconds": seconds}
        print_json(
            {**about, "notes": loaded.notes, "method": method, "transform": transform, **results}
        )
        return
    tubes = f"tubes are {by(names[2:])}" if names[2:] else "one face"
    print_facts(
        {
            "Input": f"{source} ({by(array.shape)}, {array.dtype})",
            "Tensor": f"{by(fit.shape)}: rows are {names[0]}, columns are {names[1]}, {tubes}",
            "Method": f"{method} under {transform}",
            "Tubal rank": fit.rank,
            "Relative error": f"{reached:.5g}",
            "Time": f"{seconds:.3f} s",
            "Factors" if wants_factors else "Approximation": output,
            "Figure": plot,
        }
    )
