"""`tprod compress`, `tprod decompress` and `tprod info`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import tprod
from tprod.cli import destinations, options
from tprod.cli.output import by, draw, print_facts, print_json, print_notes, progress

if TYPE_CHECKING:
    from tprod.compression import FileInfo

File = Annotated[Path, typer.Argument(metavar="FILE", help="A file that tprod compress wrote.")]


def compress(
    context: typer.Context,
    source: options.Input,
    output: Annotated[Path, options.output("The file to write, as in cube.tprod.")],
    error: Annotated[
        float,
        typer.Option(
            metavar="E", help="The relative error to stay within, as in 0.03; 0 is lossless."
        ),
    ],
    transform: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="hosvd, dct, haar or identity. By default it is chosen."),
    ] = None,
    tube_axis: Annotated[
        int | None,
        typer.Option(metavar="N", help="The axis to transform along. By default it is chosen."),
    ] = None,
    key: options.Key = None,
    plot: options.Plot = None,
    device: options.Device = "cpu",
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Store your data in a small file, within an error."""
    from tprod import io
    from tprod.arrays import lazy

    destinations.check([source], compressed=output, plot=plot)
    context.with_resource(lazy.scheduling(scheduler, shows_progress=False))
    on_disk_from = options.on_disk_from(scheduler, can_stream=plot is None)
    with progress(f"Reading {source}"):
        loaded = io.read(source, key, on_disk_from=on_disk_from)
    if scheduler is not None and not isinstance(loaded.array, io.StoredArray):
        loaded.array = lazy.wrapped(loaded.array)
    print_notes(loaded.notes)
    if plot is not None and loaded.array.ndim < 2:
        raise ValueError(f"{source} has fewer than two axes, so there is no picture to --plot")
    with progress("Compressing") as advance:
        start = time.perf_counter()
        described = tprod.compress(
            loaded,
            output,
            error,
            transform=transform and transform.lower(),
            tube_axis=tube_axis,
            progress=advance,
            device=device,
        )
        seconds = time.perf_counter() - start
    if plot is not None:
        faces = described.layout.rows, described.layout.columns
        order = (*(axis for axis in faces if axis < loaded.array.ndim), *described.tube_axes)
        label = f"{described.file_bytes:,} bytes, error {described.relative_error:.2%}"
        with progress("Drawing"):
            rebuilt = {label: tprod.decompress(output).transpose(order)}
            names = [loaded.axes[axis] for axis in order]
            original = loaded.array[...].transpose(order)
            draw(plot, tprod.plots.reconstruction_figure(original, rebuilt, names, source.name))
    _report(output, described, as_json, seconds, plot)


def decompress(
    file: File,
    output: Annotated[
        Path,
        options.output(
            ".npy, .npz, .mat, .h5, .tif, .png, .nii, ENVI .hdr, or a new folder for images."
        ),
    ],
    index: Annotated[
        int | None,
        typer.Option(metavar="N", help="Read only this band, frame or slice, counting from 0."),
    ] = None,
    axis: Annotated[
        str | None,
        typer.Option(
            metavar="AXIS",
            help="The axis of --index, by number or name. By default the bands or frames, "
            "or else the last.",
        ),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Rebuild the data, or one band or frame of it."""
    from tprod import io

    destinations.check([file], arrays=[output])
    along = int(axis) if axis and axis.removeprefix("-").isdecimal() else axis
    with progress("Decompressing"):
        loaded = tprod.compression.load(file, index, along)
        io.write(output, loaded)
    print_notes(loaded.notes)
    shape, dtype = loaded.array.shape, loaded.array.dtype.name
    if as_json:
        print_json({"output": str(output), "shape": shape, "dtype": dtype})
    else:
        print_facts({"Array": f"{by(shape)}, {dtype}", "Output": output})


def info(file: File, as_json: options.Json = False) -> None:
    """Describe a compressed file, and check that it is intact."""
    _report(file, tprod.info(file), as_json)


def _report(
    file: Path,
    described: "FileInfo",
    as_json: bool,
    seconds: float | None = None,
    plot: Path | None = None,
) -> None:
    if as_json:
        names = (
            *("shape", "axes", "error", "relative_error", "transform", "tube_axes"),
            *("file_bytes", "array_bytes", "ratio", "version"),
        )
        results = {"file": str(file), "dtype": described.dtype.name}
        results |= {name: getattr(described, name) for name in names}
        print_json(results if seconds is None else {**results, "seconds": seconds})
        return
    tubes = " and ".join(described.axes[axis] for axis in described.tube_axes)
    method = f"t-SVDMII under {described.transform} along {tubes}" if tubes else "one face"
    print_facts(
        {
            "File": f"{file} (format version {described.version})",
            "Array": f"{by(described.shape)}, {described.dtype}: {by(described.axes)}",
            "Method": method if described.relative_error else "lossless",
            "Relative error": f"{described.relative_error:.5g} (at most {described.error:g})",
            "Size": f"{described.file_bytes:,} bytes, from {described.array_bytes:,}",
            "Ratio": f"{described.ratio:,.1f} to 1",
            "Time": None if seconds is None else f"{seconds:.2f} s",
            "Figure": plot,
        }
    )
