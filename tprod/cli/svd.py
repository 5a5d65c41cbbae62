"""`tprod svd`."""

import time
from pathlib import Path
from typing import Annotated, Any

import typer

import tprod
from tprod.cli import options
from tprod.cli.output import by, print_json, print_notes, print_table, printable, progress


def run(
    context: typer.Context,
    source: options.Input,
    rank: Annotated[int | None, typer.Option(help="The number of singular tubes to keep.")] = None,
    error: Annotated[
        float | None, typer.Option(help="In place of --rank: the relative error to reach.")
    ] = None,
    randomized: Annotated[bool, typer.Option("--randomized", help="Use a random sketch.")] = False,
    transform: options.Transform = "fft",
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            help="A .npz, .mat or .h5 file gets the factors, any other name the approximation.",
        ),
    ] = None,
    axes: options.Axes = None,
    key: options.Key = None,
    oversampling: Annotated[int, typer.Option(help="Further columns of the sketch.")] = 10,
    power_iterations: Annotated[str, typer.Option(help="A count, or auto.")] = "2",
    plot: options.Plot = None,
    seed: options.Seed = 0,
    device: options.Device = "cpu",
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Compute the truncated t-SVD of your data."""
    if (rank is None) == (error is None):
        raise ValueError("give either --rank K or --error E")
    if not randomized and (oversampling, power_iterations) != (10, "2"):
        raise ValueError("--oversampling and --power-iterations need --randomized")
    from tprod import io
    from tprod.arrays import lazy, require_finite, round_to, to_numpy
    from tprod.arrays.devices import to_device
    from tprod.io.writing import NAMED_SUFFIXES

    options.check_outputs([source], [output], plot)
    if output is not None:
        io.check_writable(output)
    if scheduler is not None and device != "cpu":
        raise ValueError("a cluster works on its CPUs; leave out --device or --scheduler")
    context.with_resource(lazy.scheduling(scheduler, shows_progress=True))
    is_sketch_fixed = not randomized or (error is None and power_iterations != "auto")
    can_stream = device == "cpu" and is_sketch_fixed and "banded" not in transform.lower()
    with progress(f"Reading {source}"):
        loaded = io.read(source, key, on_disk_from=options.on_disk_from(scheduler, can_stream))
    print_notes(loaded.notes)
    order, array = options.tensor_order(loaded, axes), loaded.array
    if isinstance(array, io.StoredArray):
        tensor = array.to_dask(max(order[:2], key=array.shape.__getitem__)).transpose(order)
    else:
        require_finite(str(source), array)
        tensor = to_device(array.transpose(order), device)
    if scheduler is not None:
        tensor = lazy.checked("INPUT", tensor)

    decompose: Any = tprod.randomized_svd if randomized else tprod.svd
    iterations = options.number_or_word(power_iterations)
    sketch = {"oversampling": oversampling, "power_iterations": iterations, "seed": seed}
    with progress("Decomposing"):
        start = time.perf_counter()
        fit = decompose(
            tensor,
            rank,
            options.transform_from(transform),
            error=error,
            **(sketch if randomized else {}),
        )
        reached, seconds = fit.relative_error, time.perf_counter() - start

    wants_factors = output is not None and output.name.lower().endswith(NAMED_SUFFIXES)
    names = [loaded.axes[axis] for axis in order]
    with progress("Writing"):
        if output is not None and wants_factors:
            io.write_named(output, {**fit.to_arrays(), "transform": transform, "axes": order})
        elif output is not None:
            values = fit.to_tensor() if lazy.is_dask(tensor) else to_numpy(fit.to_tensor())
            values = values.transpose([order.index(i) for i in sorted(order)])
            if output.suffix.lower() != ".npy":
                values = round_to(to_numpy(values), array.dtype)
            io.write(output, io.Loaded(values, loaded.axes, metadata=loaded.metadata))
        if plot is not None:
            from tprod import plots

            rebuilt = {f"Rank {fit.rank}, error {reached:.2%}": fit.to_tensor()}
            figure = plots.reconstruction_figure(tensor, rebuilt, names, printable(source.name))
            plots.save_figure(figure, plot)

    method = "randomized t-SVD" if randomized else "t-SVD"
    if as_json:
        layout = {"input": str(source), "shape": fit.shape, "axes": order, "axis_names": names}
        results = {"rank": fit.rank, "relative_error": reached, "seconds": seconds}
        print_json(
            {**layout, "notes": loaded.notes, "method": method, "transform": transform, **results}
        )
        return
    rows = [
        ["Input", f"{source} ({by(loaded.array.shape)}, {loaded.array.dtype})"],
        [
            "Tensor",
            f"{by(fit.shape)}: rows are {names[0]}, columns are {names[1]}, "
            + (f"tubes are {by(names[2:])}" if names[2:] else "one face"),
        ],
        ["Method", f"{method} under {transform}"],
        ["Tubal rank", str(fit.rank)],
        ["Relative error", f"{reached:.5g}"],
        ["Time", f"{seconds:.3f} s"],
    ]
    if output is not None:
        rows.append(["Factors" if wants_factors else "Approximation", str(output)])
    print_table(rows + ([["Figure", str(plot)]] if plot else []))
