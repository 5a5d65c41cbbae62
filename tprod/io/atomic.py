"""Outputs that appear whole or not at all."""

import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

# Windows turns 0o700, which `tempfile` uses, into an owner-only ACL that files keep when moved out.
_SCRATCH_MODE = 0o777 if os.name == "nt" else 0o700


def check_destination(path: Path, is_folder: bool = False) -> None:
    """Refuse a place that cannot be written, before any work is spent on what goes there."""
    if not path.resolve().parent.is_dir():
        raise ValueError(f"cannot write {path}: the folder {path.parent} does not exist")
    if is_folder and path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise ValueError(f"cannot write a folder to {path}: it exists and is not an empty folder")
    if not is_folder and path.exists() and not path.is_file():
        raise ValueError(f"cannot write {path}: it is a folder or a device; give a file name")


@contextlib.contextmanager
def replacing(
    path: str | os.PathLike[str], is_folder: bool = False, outdated: Iterable[Path] = ()
) -> Iterator[Path]:
    """A path of the same name to write to, which takes the place of `path` on success.

    Files written beside it, such as the data of a header, are moved first.

    Args:
        is_folder: Whether a folder is written. It may take the place of an empty one.
        outdated: Files that describe what is being replaced, and go with it.
    """
    check_destination(Path(path), is_folder)
    target = Path(path).resolve()
    with _scratch_folder(target.parent) as folder:
        draft = folder / (Path(path).name or target.name)
        yield draft
        moves = {x: target.with_name(x.name) for x in folder.iterdir() if x != draft}
        for final in moves.values():
            if final.exists() and not target.exists():
                raise ValueError(f"cannot write {path}: its data would replace {final.name}")
        for written, final in (moves | {draft: target}).items():
            _move(written, final)
    for stale in outdated:
        stale.unlink(missing_ok=True)


@contextlib.contextmanager
def _scratch_folder(parent: Path) -> Iterator[Path]:
    folder = parent / f".tprod-{os.urandom(8).hex()}"
    try:
        folder.mkdir(_SCRATCH_MODE)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _move(written: Path, final: Path) -> None:
    if written.is_file():
        with written.open("rb+") as file:
            os.fsync(file.fileno())
    if final.exists():
        shutil.copymode(final, written)
    if final.is_dir() and written.is_dir():
        final.rmdir()  # On Windows a rename cannot replace even an empty folder.
    written.replace(final)
