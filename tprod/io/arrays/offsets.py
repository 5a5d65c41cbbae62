"""Offsets that a header declares, and that are left to the user's own programs to apply.

Reflectances that are stored as 8,000 to 9,000, where 7,273 means none, are much smaller than they
look. So is the error that they can bear.
"""

import contextlib
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from tprod.io.arrays import geotiff
from tprod.io.arrays.as_json import decode, encode

Zero: TypeAlias = tuple[float, float]
"""The least and the greatest stored value that measures 0, since each band may have its own."""

AS_STORED: Zero = (0.0, 0.0)


def declared_zeros(metadata: Mapping[str, Any]) -> list[Zero]:
    """One for each way in which programs apply the header's offset, if it has one."""
    fields = metadata.get("envi", {})
    attributes = decode(metadata.get("labels", {}).get("attributes")) or {}
    attributes = {str(name).lower(): value for name, value in attributes.items()}
    offset = attributes.get("add_offset", 0)
    readings = [
        (attributes.get("scale_factor", 1), offset),
        (-1, offset),  # HDF4's products subtract the offset, and only then scale.
        (fields.get("data gain values", 1), fields.get("data offset values", 0)),
        geotiff.scales_and_offsets(metadata.get("geotiff", {})),
    ]
    found = set()
    for scales, offsets in readings:
        # No program can apply what is not a number for each band.
        with contextlib.suppress(TypeError, ValueError), np.errstate(all="ignore"):
            zeros = -np.array(offsets, float) / np.array(scales, float)
            zeros = zeros[np.isfinite(zeros)]
            found.add((float(zeros.min()), float(zeros.max())))
    return sorted(found - {AS_STORED})


def without_offsets(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """For a difference of two arrays, in which their offsets cancel."""
    kept = dict(metadata)
    if "geotiff" in kept:
        kept["geotiff"] = geotiff.without_offsets(kept["geotiff"])
    if "envi" in kept:
        kept["envi"] = {name: x for name, x in kept["envi"].items() if name != "data offset values"}
    if "labels" in kept:
        attributes = decode(kept["labels"]["attributes"])
        others = {name: x for name, x in attributes.items() if str(name).lower() != "add_offset"}
        kept["labels"] = kept["labels"] | {"attributes": encode(others)}
    return kept
