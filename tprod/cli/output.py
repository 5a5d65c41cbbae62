"""Results on stdout and progress on stderr. Users' text is never taken for markup or controls."""

import contextlib
import json
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

_SECONDS_BETWEEN_LINES = 10


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def by(lengths: Iterable[object]) -> str:
    return " × ".join(map(str, lengths))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def print_json(results: Mapping[str, Any]) -> None:
    """A figure that does not exist is null, since JSON has no NaN."""
    print(json.dumps(json.loads(json.dumps(results), parse_constant=lambda _: None), indent=2))


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Aligned columns that never wrap, so that a line can be copied or searched."""
    from rich.cells import cell_len, set_cell_size

    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    print("\n".join("  ".join(map(set_cell_size, row, widths)).rstrip() for row in cells))


def print_facts(facts: Mapping[str, object]) -> None:
    """A line for each fact that is not None."""
    print_table([[name, str(fact)] for name, fact in facts.items() if fact is not None])


def print_files(files: Mapping[str, Path | None]) -> None:
    """What a command wrote, below its other tables."""
    if any(files.values()):
        print()
        print_facts(files)


def records(columns: Mapping[str, Any], most: int | None = None) -> list[dict[str, Any]]:
    """A dict for each row of NumPy columns."""
    rows = zip(*(values[:most].tolist() for values in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def print_columns(columns: Mapping[str, Any], most: int | None = None) -> None:
    rows = [
        [
            f"{cell:.4g}" if isinstance(cell, float) else "" if cell is None else str(cell)
            for cell in row.values()
        ]
        for row in records(columns, most)
    ]
    print_table([list(columns), *rows])
    if more := len(next(iter(columns.values()))) - len(rows):
        print(f"and {more:,} more, which --predictions FILE writes too")


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print("note:", printable(note), file=sys.stderr)


@contextlib.contextmanager
def warnings_as_notes() -> Iterator[None]:
    """For what the library says of an output, such as a header that its format cannot hold."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield
    print_notes(dict.fromkeys(str(warning.message) for warning in caught))


def draw(path: Path, figure: Any) -> None:
    """Save a figure. Matplotlib would warn of each letter that its font lacks."""
    from tprod.plots import save_figure

    with warnings.catch_warnings(record=True) as caught:
        save_figure(figure, path)
    lacking = f"the font lacks some letters of {path}; set font.family in a matplotlibrc file"
    messages = [str(warning.message) for warning in caught]
    print_notes(dict.fromkeys(lacking if x.startswith("Glyph") else x for x in messages))


@contextlib.contextmanager
def progress(step: str) -> Iterator[Callable[[int, int], None]]:
    """A spinner and the time so far in a terminal, or else a rare line. Yields a way to count."""
    if not sys.stderr.isatty():
        yield _now_and_then(step)
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = (
        SpinnerColumn("line"),
        TextColumn("{task.description}", markup=False),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        bar.console.show_cursor()  # A signal may end the process with no chance to restore it.
        task = bar.add_task(printable(step), total=None)
        yield lambda done, total: bar.update(task, description=f"{step} {done + 1} of {total}")


def _now_and_then(step: str) -> Callable[[int, int], None]:
    last = time.monotonic()

    def count(done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() - last > _SECONDS_BETWEEN_LINES:
            print(printable(f"{step} {done + 1} of {total}"), file=sys.stderr)
            last = time.monotonic()

    return count
