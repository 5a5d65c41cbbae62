"""`tprod compress`, `tprod decompress` and `tprod info`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import tprod
from tprod.cli import destinations, options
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
    from tprod.compression import FileInfo
    from tprod.io import Loaded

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
    missing: options.Missing = None,
    shape: options.Shape = None,
    dtype: options.Dtype = None,
    order: options.Order = None,
    plot: options.Plot = None,
    device: options.Device = "cpu",
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Store your data in a small file, within an error."""
    from tprod import io
    from tprod.arrays import lazy
    from tprod.io.arrays.offsets import declared_zeros

    destinations.check([source], compressed=output, plot=plot)
    context.with_resource(lazy.scheduling(scheduler, shows_progress=False))
    on_disk_from = options.on_disk_from(scheduler, can_stream=plot is None)
    with progress(f"Reading {source}"):
        loaded = io.read(
            source,
            key,
            missing=missing,
            shape=options.numbers_from("--shape", shape),
            dtype=dtype,
            order=order,
            on_disk_from=on_disk_from,
        )
    if scheduler is not None and not (isinstance(loaded.array, io.StoredArray) or loaded.scaling):
        loaded.array = lazy.wrapped(loaded.array)
    print_notes(loaded.notes)
    if error and loaded.metadata.get("classes"):
        print_notes(["its values are codes of classes, so they are stored exactly"])
    elif error and declared_zeros(loaded.metadata):
        print_notes(["the error is met both as stored and with the header's offset applied"])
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
        with progress("Drawing"):
            _draw(plot, loaded, output, described, source.name)
    _report(output, described, as_json, seconds, plot)


def _draw(plot: Path, loaded: "Loaded", file: Path, described: "FileInfo", title: str) -> None:
    faces: tuple[int, ...] = described.layout.rows, described.layout.columns
    if loaded.plane() != (0, 1) or max(faces) >= loaded.array.ndim:
        faces = loaded.plane()
    order = (*faces, *(axis for axis in range(loaded.array.ndim) if axis not in faces))
    label = f"{described.file_bytes:,} bytes, error {described.relative_error:.2%}"
    rebuilt = {label: tprod.decompress(file).transpose(order)}
    draw(plot, tprod.plots.comparison_figure(loaded, rebuilt, order, title))


def decompress(
    file: File,
    output: Annotated[
        Path,
        options.output(
            ".npy, .npz, .mat, .h5, .nc, .tif, .png, .nii, .mgz, ENVI .hdr, or a new folder "
            "for images."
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
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the output even if it is the original.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Rebuild the data, or one band or frame of it."""
    along = int(axis) if axis and axis.removeprefix("-").isdecimal() else axis
    with warnings_as_notes(), progress("Decompressing"):
        loaded = tprod.compression.export(file, output, index, along, overwrite=overwrite)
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
            *("file_bytes", "array_bytes", "ratio", "version", "missing"),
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
            "Missing": f"{described.missing:,} entries, kept as they were"
            if described.missing
            else None,
            "Method": method if described.relative_error else "lossless",
            "Relative error": f"{described.relative_error:.5g} (at most {described.error:g})",
            "Size": f"{described.file_bytes:,} bytes, from {described.array_bytes:,}",
            "Ratio": f"{described.ratio:,.1f} to 1",
            "Time": None if seconds is None else f"{seconds:.2f} s",
            "Figure": plot,
        }
    )
