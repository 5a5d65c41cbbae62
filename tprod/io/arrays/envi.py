"""ENVI cubes: raw data beside a header of text."""

import math
import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tprod.io.arrays import gdal
from tprod.io.atomic import replacing
from tprod.io.loaded import Loaded, check_bytes, check_size

_NO_DATA, _WKT = "data ignore value", "coordinate system string"
# The writer sets these from the array.
_LAYOUT = (
    *("samples", "lines", "bands", "header offset", "data type", "interleave", "byte order"),
    _NO_DATA,
)
_OF_EACH_BAND = (
    *("band names", "wavelength", "fwhm", "bbl", "data gain values", "data offset values"),
    *("data reflectance gain values", "data reflectance offset values", "solar irradiance"),
)
_ORDERS = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}
_SUFFIXES = ("", ".img", ".dat", ".sli", ".hyspex", ".raw", ".bin", ".bsq", ".bil", ".bip")
_MOST_HEADER_BYTES = 2**22


def header_of(path: Path) -> Path | None:
    """`path` if it is an ENVI header, or else the one beside it."""
    for suffix in (".hdr", ".HDR"):
        for header in (path.with_suffix(suffix), path.with_name(path.name + suffix)):
            if header.is_file():
                with header.open("rb") as file:
                    if b"ENVI" in file.read(16):
                        return header
    return None


def read_envi(header: Path, data: Path | None) -> Loaded:
    from spectral.io import envi

    fields = {"byte order": "0"} | read_fields(header)  # As GDAL, where it is left out.
    envi.check_compatibility(fields)
    if fields["data type"] not in envi.envi_to_dtype or fields.get("file compression", "0") != "0":
        raise ValueError("its data type is not known, or its data is compressed")
    if (stored := _ORDERS.get(fields["interleave"].lower())) is None:
        raise ValueError(f"its interleave is {fields['interleave']!r}, not bsq, bil or bip")
    layout, data = envi.gen_params(fields), data or _data_of(header)
    shape, dtype = (layout.nrows, layout.ncols, layout.nbands), np.dtype(layout.dtype)
    if min(shape) < 1:
        raise ValueError(f"its header gives the shape {shape}")
    check_size(shape)
    needed, size = math.prod(shape) * dtype.itemsize, data.stat().st_size - layout.offset
    # Room for one more line, or band, shows a wrong header. Less is only padding.
    if not needed <= size < needed + needed // max(layout.nrows, layout.nbands):
        raise ValueError(
            f"the header describes {needed + layout.offset:,} bytes, "
            f"but {data.name} has {size + layout.offset:,}"
        )
    flat = np.fromfile(data, dtype, math.prod(shape), offset=layout.offset)
    array = flat.reshape([shape[axis] for axis in stored]).transpose(np.argsort(stored))
    kept = {name: value for name, value in fields.items() if name not in _LAYOUT}
    kind = kept.pop("file type", "ENVI Standard")
    kept |= {} if kind == "ENVI Standard" else {"file type": kind}
    metadata: dict[str, Any] = {"envi": kept} if kept else {}
    if str(kind).lower() == "envi classification":
        metadata["classes"] = True
    no_data = gdal.no_data_from(fields.get(_NO_DATA), dtype)
    return Loaded(array, ("height", "width", "band"), [], metadata, no_data)


def read_fields(header: Path) -> dict[str, Any]:
    from spectral.io import envi

    check_bytes(header.stat().st_size, _MOST_HEADER_BYTES)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Parameters with non-lowercase names")
        # spectral takes only a file in the locale's encoding, which a camera's µm may not be in.
        copy = Path(folder, "copy.hdr")
        copy.write_text(header.read_text("utf-8-sig", errors="replace"), errors="replace")
        return envi.read_envi_header(copy)


def _data_files(header: Path) -> list[Path]:
    """Those that a reader could pair with this header, with the first choice first."""
    found: list[Path] = []
    for suffix in (*_SUFFIXES, *map(str.upper, _SUFFIXES)):
        data = header.with_name(header.stem + suffix)
        if data.is_file() and not any(map(data.samefile, found)):
            found.append(data)
    return found


def _data_of(header: Path) -> Path:
    if found := _data_files(header):
        return found[0]
    raise ValueError(f"there is no {header.stem}.img or the like beside it; name the data file")


def data_to_write(header: Path) -> Path:
    """The file that an earlier header of this name has, so that none is left to be read as new."""
    header = header.resolve()
    found = _data_files(header)
    data = found[0] if found and header.exists() else header.with_suffix(".img")
    if data in found and not header.exists():
        raise ValueError(f"its data would replace {data.name}; move that away, or use another name")
    rivals = [other for other in found if other != data]
    rivals += [
        x for x in [data.with_name(f"{data.name}.hdr")] if x.stem != header.stem and x.exists()
    ]
    if rivals:
        raise ValueError(
            f"{rivals[0].name} would be read as part of it; move that away, or use another name"
        )
    return data


def write_envi(header: Path, stored: Loaded) -> None:
    from spectral.io import envi

    array = stored.array
    if stored.axes == ("height", "width"):
        array = array[..., None]
    elif stored.axes[1:] == ("height", "width") and stored.axes[0] in ("band", "channel"):
        array = np.moveaxis(array, 0, 2)
    elif array.ndim != 3 or ("height" in stored.axes and stored.plane() != (0, 1)):
        raise ValueError("ENVI holds height × width × band cubes only")
    fields = {name: _as_text(name, x) for name, x in stored.metadata.get("envi", {}).items()}
    if stored.no_data.codes:
        fields[_NO_DATA] = repr(stored.no_data.codes[0])
    data = data_to_write(header)
    suffix = data.name.removeprefix(header.resolve().stem)
    interleave = suffix[1:].lower() if suffix[1:].lower() in _ORDERS else "bip"
    with replacing(header.resolve(), outdated=gdal.side_files(data)) as draft:
        envi.save_image(str(draft), array, metadata=fields, ext=suffix, interleave=interleave)


def _as_text(name: str, value: Any) -> Any:
    """spectral would put a space after the brace, and GDAL then ignores the coordinate system."""
    if not isinstance(value, list):
        return value
    return "{" + ("," if name == _WKT else ", ").join(map(str, value)) + "}"


def of_band(fields: Mapping[str, Any], index: int) -> dict[str, Any]:
    return {
        name: value[index : index + 1]
        if name in _OF_EACH_BAND and isinstance(value, list)
        else value
        for name, value in fields.items()
        if name != "default bands"
    }
