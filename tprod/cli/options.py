"""Options that several commands share."""

import contextlib
import importlib.util
import math
import re
from pathlib import Path
from typing import Annotated, Any

import typer

_LARGE_BYTES = 2**29


def _working_device(name: str) -> str:
    if name != "cpu":
        from tprod.arrays.devices import torch_device

        torch_device(name)
    return name


def count(what: str, least: int = 1) -> Any:
    return typer.Option(min=least, metavar="N", help=what)


def file(what: str, *names: str) -> Any:
    return typer.Option(*names, metavar="FILE", help=what)


def output(what: str) -> Any:
    return file(what, "--output", "-o")


Input = Annotated[
    Path,
    typer.Argument(
        metavar="INPUT",
        help="An image, folder or archive of images, video, "
        ".npy, .npz, .mat, HDF5, netCDF, Zarr, ENVI, ESRI, NIfTI, MGZ or raw binary.",
    ),
]
Key = Annotated[
    str | None, typer.Option(metavar="NAME", help="The array to read, where INPUT holds several.")
]
Missing = Annotated[
    list[float] | None,
    typer.Option(
        metavar="VALUE",
        help="A value that stands for no data, beside NaN and any that INPUT declares. "
        "It may be repeated.",
    ),
]
Shape = Annotated[
    str | None,
    typer.Option(metavar="A,B,C", help="The shape of raw binary, or of the cube in a matrix."),
]
Dtype = Annotated[
    str | None, typer.Option(metavar="NAME", help="The type of raw binary, as in float32 or >i2.")
]
Order = Annotated[
    str | None,
    typer.Option(
        metavar="C|F",
        help="With --shape: whether the last axis runs fastest, or the first. "
        "By default F for .mat, and otherwise C.",
    ),
]
Axes = Annotated[
    str | None,
    typer.Option(metavar="I,J,K", help="The input's axes to use as rows, columns and tubes."),
]
Scheduler = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS", help="Work on this Dask cluster, whose workers must see INPUT."
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print the results as JSON.")]
Plot = Annotated[Path | None, file("Draw the original beside the approximation.")]
Seed = Annotated[int, count("The seed of all random choices.", least=0)]
DEVICE_HELP = "cpu, or a torch device such as cuda."
Device = Annotated[str, typer.Option(metavar="NAME", help=DEVICE_HELP, callback=_working_device)]
Transform = Annotated[
    str,
    typer.Option(
        metavar="NAME",
        help="fft, dct, haar, identity, banded, banded-harmonic or hosvd; or one for each tube "
        "axis, as in fft,dct.",
    ),
]
Randomized = Annotated[bool, typer.Option("--randomized", help="Use the randomized t-SVD.")]
Epochs = Annotated[int | None, count("Passes over the training data, in place of the preset's.")]
ModelOutput = Annotated[Path | None, output("Save the model, as in model.tprod.")]
Sheet = Annotated[
    str | None, typer.Option(metavar="NAME", help="The sheet, where a spreadsheet has several.")
]


def help_without_command(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        print(context.get_help())


def group(summary: str) -> typer.Typer:
    return typer.Typer(
        help=summary,
        rich_markup_mode=None,
        callback=help_without_command,
        invoke_without_command=True,
    )


def refuse(context: typer.Context, options: str, reason: str) -> None:
    """Refuse any of these options that the user gave, since it would have no effect."""
    for parameter in context.command.params:
        name, source = parameter.opts[0], context.get_parameter_source(parameter.name or "")
        if name in options.split() and source is not None and source.name == "COMMANDLINE":
            raise ValueError(f"{name} {reason}")


def require_torch() -> None:
    """Without torch, say what to install, before any input is read."""
    importlib.import_module("tprod.nn")


def on_disk_from(scheduler: str | None, can_stream: bool) -> float:
    """From how many bytes an input stays on disk."""
    if scheduler is not None:
        return 0
    return _LARGE_BYTES if can_stream and importlib.util.find_spec("dask") else math.inf


def transform_from(text: str) -> str | tuple[str, ...]:
    names = tuple(name.strip() for name in text.split(","))
    return names if len(names) > 1 else names[0]


def whole_numbers(option: str, text: str) -> list[int]:
    parts = [part.strip() for part in text.split(",")]
    if not all(part.isdecimal() for part in parts):
        raise ValueError(f"{option} is {text!r}; give whole numbers with commas between them")
    return [int(part) for part in parts]


def numbers_from(option: str, text: str | None) -> list[int] | None:
    """Of --axes or --shape, where spaces or an x may stand for the commas."""
    if text is None:
        return None
    return whole_numbers(option, ",".join(re.split(r"[\s,x×]+", text.strip())))


def number_or_word(text: str) -> float | str:
    """For options such as `--threshold 2.5` and `--threshold auto`. The library judges the word."""
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(text)
    return text
