"""Outputs that appear whole or not at all."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path


def check_destination(path: Path, is_folder: bool = False) -> None:
    """Refuse a place that cannot be written, before any work is spent on what goes there."""
    if not path.resolve().parent.is_dir():
        raise ValueError(f"cannot write {path}: the folder {path.parent} does not exist")
    if is_folder and path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise ValueError(f"cannot write a folder to {path}: it exists and is not an empty folder")
    if not is_folder and path.exists() and not path.is_file():
        raise ValueError(f"cannot write {path}: it is a folder or a device; give a file name")


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str], is_folder: bool = False) -> Iterator[Path]:
    """A path of the same name to write to, which takes the place of `path` on success.

    Files written beside it, such as the data of a header, are moved first.
    """
    check_destination(Path(path), is_folder)
    target = Path(path).resolve()
    with tempfile.TemporaryDirectory(prefix=".tprod-", dir=target.parent) as folder:
        draft = Path(folder, Path(path).name or target.name)
        yield draft
        for written in sorted(Path(folder).iterdir(), key=lambda entry: entry == draft):
            final = target if written == draft else target.with_name(written.name)
            if final != target and final.exists() and not target.exists():
                raise ValueError(f"cannot write {path}: its data would replace {final.name}")
            if written.is_file():
                with written.open("rb+") as file:
                    os.fsync(file.fileno())
            if final.exists():
                shutil.copymode(final, written)
            written.replace(final)
