"""Options that several commands share."""

import contextlib
import importlib.util
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

_LARGE_BYTES = 2**29

Input = Annotated[
    Path,
    typer.Argument(
        metavar="INPUT",
        help="An image, folder or archive of images, video, "
        ".npy, .npz, .mat, HDF5, Zarr, ENVI or NIfTI.",
    ),
]
Key = Annotated[str | None, typer.Option(help="The array to read, where INPUT holds several.")]
Axes = Annotated[
    str | None, typer.Option(help="The input's axes to use as rows,columns,tubes, as in 1,2,0.")
]
Scheduler = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS", help="Work on this Dask cluster, whose workers must see INPUT."
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print the results as JSON.")]
Plot = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Draw the original beside the approximation.")
]
Seed = Annotated[int, typer.Option(min=0, help="The seed of all random choices.")]
Device = Annotated[str, typer.Option(help="cpu, or a torch device such as cuda.")]
Transform = Annotated[
    str,
    typer.Option(
        help="fft, dct, haar, identity, banded, banded-harmonic or hosvd; or one for each tube "
        "axis, as in fft,dct."
    ),
]
ModelOutput = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="MODEL", help="Save the model.")
]
Sheet = Annotated[str | None, typer.Option(help="The sheet, where a spreadsheet has several.")]
Checkpoint = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Keep the progress here, and go on from it if it exists."),
]


def plot_of(what: str) -> Any:
    return typer.Option(metavar="FILE", help=f"Draw {what}.")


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


def number_or_word(text: str) -> float | str:
    """For options such as `--threshold 2.5` and `--threshold auto`. The library judges the word."""
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(text)
    return text


def check_outputs(
    sources: Sequence[Path | None], outputs: Sequence[Path | None], plot: Path | None = None
) -> None:
    """Refuse, before any work, outputs that would replace an input or each other."""
    from tprod.io.reading import is_part_of

    paths = list(filter(None, (*outputs, plot)))
    for path in paths:
        if any(is_part_of(path, source) for source in filter(None, sources)):
            raise ValueError(
                f"{path} is the input, or would be read as part of it; write to another name"
            )
        if [other.resolve() for other in paths].count(path.resolve()) > 1:
            raise ValueError(f"{path} is named for two outputs; give each its own name")
    if plot is not None:
        from tprod.plots import check_figure_path

        check_figure_path(plot)


def check_files(
    sources: Sequence[Path | None], outputs: Sequence[Path | None], plot: Path | None = None
) -> None:
    """`check_outputs`, for outputs that are single files."""
    from tprod.io.atomic import check_destination

    check_outputs(sources, outputs, plot)
    for path in filter(None, outputs):
        check_destination(path)


def tensor_order(loaded: Any, axes: str | None) -> tuple[int, ...]:
    return loaded.tensor_order() if axes is None else _parse_axes(axes, loaded.array.ndim)


def _parse_axes(text: str, count: int) -> tuple[int, ...]:
    pieces = text.replace(",", " ").split()
    if sorted(pieces) != sorted(map(str, range(count))):
        raise ValueError(
            f"--axes is {text!r}; name each of the input's axes, 0 to {count - 1}, once"
        )
    return tuple(map(int, pieces))
