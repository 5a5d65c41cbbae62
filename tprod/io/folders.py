"""Reading a folder or an archive of images as one array."""

import os
import re
import tarfile
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath

import numpy as np

from tprod.arrays import Array
from tprod.io.arrays import images
from tprod.io.loaded import Loaded, abridge, check_bytes, check_size

_ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")


def is_folder_or_archive(path: Path) -> bool:
    return path.is_dir() or path.name.lower().endswith(_ARCHIVE_SUFFIXES)


def read_images(path: Path) -> Loaded:
    """Axes (image, height, width[, channel]), in the order of the names, with 2 before 10."""
    found, left_out = decode_images(path)
    if not found:
        raise ValueError(f"it holds no image ({', '.join(images.SUFFIXES)})")
    sizes = Counter(image.shape[:2] for image in found.values())
    ((size, count),) = sizes.most_common(1)
    if 2 * count <= len(found):
        listing = abridge([f"{n} of {h}×{w}" for (h, w), n in sizes.most_common()])
        raise ValueError(f"its images differ in size ({listing}); resize them to one size")
    names = [name for name, image in found.items() if image.shape[:2] == size]
    left_out[f"not {size[0]}×{size[1]} like the rest"] = [
        name for name, image in found.items() if image.shape[:2] != size
    ]
    array = stack_images({name: found[name] for name in names})
    axes = ("image", "height", "width", "channel")[: array.ndim]
    return Loaded(array, axes, describe_left_out(left_out), {"names": names})


def decode_images(
    path: Path, prepare: Callable[[Array], Array] = np.asarray, skip_damaged: bool = False
) -> tuple[dict[str, Array], dict[str, list[str]]]:
    """The images by name, and the names of the other files by the reason to leave them out."""
    found: dict[str, Array] = {}
    others, damaged, entries = [], [], 0
    for name, size, read in files(path):
        if any(part.startswith(".") or part == "__MACOSX" for part in PurePosixPath(name).parts):
            continue
        if not name.lower().endswith(images.SUFFIXES):
            others.append(name)
            continue
        try:
            check_bytes(size, images.MOST_BYTES)
            image = images.decode_image(read())
            if image.axes[:2] != ("height", "width"):
                raise ValueError("it holds several frames or planes; read that file on its own")
            found[name] = prepare(image.array)
        except Exception as error:
            if not skip_damaged:
                raise ValueError(f"{name}: {error}") from error
            damaged.append(name)
            continue
        entries += found[name].size
        check_size((entries,))
    ordered = {name: found[name] for name in _in_order(list(found))}
    return ordered, {
        "not named as images": sorted(others, key=natural_order),
        "not readable as one image": damaged,
    }


def describe_left_out(left_out: dict[str, list[str]]) -> list[str]:
    return [
        f"left out {len(names)} file{'s' * (len(names) > 1)}, {reason}: {abridge(names)}"
        for reason, names in left_out.items()
        if names
    ]


def stack_images(named: dict[str, Array]) -> Array:
    """Images of one size as one array. Grey ones among colour ones gain the missing channels."""
    depths = {image.dtype.name: name for name, image in named.items()}
    if len(depths) > 1:
        listing = ", ".join(f"{name} is {dtype}" for dtype, name in depths.items())
        raise ValueError(f"its images differ in depth ({listing}); convert them to one depth")
    channels = {np.atleast_3d(image).shape[2] for image in named.values()}
    if len(channels) == 1:
        return np.stack(list(named.values()))
    dtype = next(iter(named.values())).dtype
    if max(channels) > 4:
        raise ValueError(f"its images differ in their number of channels: {sorted(channels)}")
    colours, has_alpha = (3 if max(channels) > 2 else 1), bool(channels & {2, 4})
    size = next(iter(named.values())).shape[:2]
    opaque = np.iinfo(dtype).max if dtype.kind in "iu" else 1
    stack = np.full((len(named), *size, colours + has_alpha), opaque, dtype)
    for target, image in zip(stack, map(np.atleast_3d, named.values()), strict=True):
        target[..., :colours] = image[..., : 3 if image.shape[2] > 2 else 1]
        if image.shape[2] in (2, 4):
            target[..., -1] = image[..., -1]
    return stack


def natural_order(name: str) -> tuple[list[str | int], str]:
    pieces = re.split(r"([0-9]+)", name.casefold())
    return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)], name


def _in_order(names: list[str]) -> list[str]:
    """0.25 comes before 0.5, unless names such as 1.1 and 1.10 show that points part two counts."""
    padded = {
        re.sub(r"(?<![0-9.])([0-9]+\.)([0-9]+)(?![0-9]|\.[0-9])", _as_decimal, name): name
        for name in names
    }
    if len(padded) < len(names):
        return sorted(names, key=natural_order)
    return [padded[name] for name in sorted(padded, key=natural_order)]


def _as_decimal(number: re.Match[str]) -> str:
    return number[1] + number[2].ljust(20, "0")


def _raise(error: OSError) -> None:
    raise error


def files(path: Path) -> Iterator[tuple[str, int, Callable[[], bytes]]]:
    """Each file's name, size and reader. Archives are read in memory and never unpacked."""
    if path.is_dir():
        seen = set()
        for folder, inner, names in os.walk(path, onerror=_raise, followlinks=True):
            if (real := Path(folder).resolve()) in seen:  # A link has led back here.
                inner.clear()
                continue
            seen.add(real)
            inner[:] = sorted(name for name in inner if not name.startswith("."))
            within = "".join(f"{part}/" for part in Path(folder).relative_to(path).parts)
            for name in names:
                file = Path(folder, name)
                if file.is_file():
                    yield within + name, file.stat().st_size, file.read_bytes
                elif not file.exists():  # A broken link fails if it is read.
                    yield within + name, 0, file.read_bytes
    elif path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            for entry in archive.infolist():
                if not entry.is_dir():
                    with archive.open(entry) as content:
                        # Some tools on Windows write its separator.
                        yield entry.filename.replace("\\", "/"), entry.file_size, content.read
    else:
        with tarfile.open(path) as tape:
            for member in tape:
                if (member.isfile() or member.islnk()) and (stream := tape.extractfile(member)):
                    yield member.name.removeprefix("./"), member.size, stream.read
            # tarfile takes a damaged entry for the end, and stops short of gzip's checksum.
            if not tape.fileobj.read(2**20).startswith(bytes(tarfile.BLOCKSIZE)):
                raise ValueError("it is cut short, or damaged after its first files")
