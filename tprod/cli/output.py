"""Results on stdout and progress on stderr. Users' text is never taken for markup or controls."""

import contextlib
import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

_SECONDS_BETWEEN_LINES = 10


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def by(lengths: Iterable[object]) -> str:
    return " × ".join(map(str, lengths))


def print_json(results: Mapping[str, Any]) -> None:
    """A figure that does not exist is null, since JSON has no NaN."""
    print(json.dumps(json.loads(json.dumps(results), parse_constant=lambda _: None), indent=2))


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Aligned columns that never wrap, so that a line can be copied or searched."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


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
def progress(step: str) -> Iterator[Callable[[int, int], None]]:
    """A spinner and the time so far in a terminal, or else a rare line. Yields a way to count."""
    if not sys.stderr.isatty():
        yield _now_and_then(step)
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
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
