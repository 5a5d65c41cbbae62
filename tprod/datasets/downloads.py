"""Public files, fetched once into a cache and checked against their published checksums."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple


class Source(NamedTuple):
    url: str
    checksums: Mapping[str, str | None]
    """For each file under `url`, its checksum as pooch spells it, if one is published."""


def cache_folder() -> Path:
    """`TPROD_CACHE`, or the system's place for caches."""
    import pooch

    return Path(os.environ.get("TPROD_CACHE") or pooch.os_cache("tprod"))


def download(name: str, source: Source) -> Path:
    """The folder that holds the files. One that is missing or damaged is fetched."""
    import pooch

    files = pooch.create(cache_folder() / name, source.url, registry=dict(source.checksums))
    for file in source.checksums:
        try:
            files.fetch(file)
        except (OSError, ValueError) as error:
            cause = "its checksum is wrong" if type(error) is ValueError else type(error).__name__
            raise ValueError(
                f"cannot download {source.url}{file} to {files.abspath} ({cause}); "
                "fetch it yourself, and name its folder with --data or folder="
            ) from error
    return Path(files.abspath)
