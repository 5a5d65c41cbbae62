"""Reading a folder or an archive of images as one array."""

import os
import re
import tarfile
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import TypeVar

import numpy as np

from tprod.arrays import Array
from tprod.io.arrays import images, pictures
from tprod.io.arrays.meaning import MissingEntriesError, interpreted
from tprod.io.loaded import Loaded, abridge, check_bytes, check_size

_ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_NOT_IMAGES = "not named as images"
_MOST_UNNAMED_BYTES = 2**22

DICOM_SUFFIXES = (".dcm", ".dicom", ".ima")
DICOM_REFUSAL = "DICOM is not read; convert the series to NIfTI, as dcm2niix does"

Prepared = TypeVar("Prepared", Loaded, Array)


def is_folder_or_archive(path: Path) -> bool:
    return path.is_dir() or path.name.lower().endswith(_ARCHIVE_SUFFIXES)


def read_images(path: Path) -> Loaded:
    """Axes (image, height, width[, channel]), in the order of the names, with 2 before 10."""
    decoded, left_out = decode_images(path, lambda image: image)
    found = {name: image.array for name, image in decoded.items()}
    if not found:
        if any(name.lower().endswith(DICOM_SUFFIXES) for name in left_out[_NOT_IMAGES]):
            raise ValueError(DICOM_REFUSAL)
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
    kept = [decoded[name] for name in names]
    array = stack_images({name: np.ma.getdata(found[name]) for name in names})
    axes = ("image", *max((image.axes for image in kept), key=len))
    stack = Loaded(array, axes, describe_left_out(left_out), {"names": names})
    return _with_headers_of(kept, stack)


def _with_headers_of(members: list[Loaded], stack: Loaded) -> Loaded:
    """Each of a series of rasters has its own gaps, and its own place on the map."""
    if any(member.metadata for member in members):
        stack.metadata["each"] = [member.metadata for member in members]
    if any(member.metadata.get("classes") for member in members):
        stack.metadata["classes"] = True
    if len({repr(member.no_data) for member in members}) == 1:
        stack.no_data = members[0].no_data
    if any(np.ma.is_masked(member.array) for member in members):
        mask = np.empty(stack.array.shape, bool)
        for target, member in zip(mask, members, strict=True):
            np.atleast_3d(target)[:] = np.atleast_3d(np.ma.getmaskarray(member.array))
        stack.array = np.ma.masked_array(stack.array, mask)
    return stack


def decode_images(
    path: Path, prepare: Callable[[Loaded], Prepared], skip_damaged: bool = False
) -> tuple[dict[str, Prepared], dict[str, list[str]]]:
    """The images by name, and the names of the other files by the reason to leave them out."""
    found: dict[str, Prepared] = {}
    others, damaged, entries = [], [], 0
    for name, size, read in files(path):
        if any(part.startswith(".") or part == "__MACOSX" for part in PurePosixPath(name).parts):
            continue
        is_named = name.lower().endswith(images.SUFFIXES)
        content = None if is_named else _unnamed_picture(name, size, read)
        if not (is_named or content):
            others.append(name)
            continue
        try:
            check_bytes(size, images.MOST_BYTES)
            image = interpreted(images.decode_image(content or read()))
            if image.axes[:2] != ("height", "width"):
                raise ValueError("it holds several frames or planes; read that file on its own")
            found[name] = prepared = prepare(image)
        except Exception as error:
            if not skip_damaged or isinstance(error, MissingEntriesError):
                raise ValueError(f"{name}: {error}") from error
            damaged.append(name)
            continue
        entries += np.size(prepared.array if isinstance(prepared, Loaded) else prepared)
        check_size((entries,))
    ordered = {name: found[name] for name in _in_order(list(found))}
    return ordered, {
        _NOT_IMAGES: sorted(others, key=natural_order),
        "not readable as one image": damaged,
    }


def _unnamed_picture(name: str, size: int, read: Callable[[], bytes]) -> bytes | None:
    """The content of a picture with a name such as subject01.happy, but not a.png.bak."""
    is_copy = any(suffix in PurePosixPath(name.lower()).name for suffix in images.SUFFIXES)
    if is_copy or not 0 < size <= _MOST_UNNAMED_BYTES:
        return None
    try:
        content = read()
    except OSError:
        return None
    return content if pictures.is_picture(content) else None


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
