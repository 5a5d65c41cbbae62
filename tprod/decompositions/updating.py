"""Adding lateral slices to a t-SVD, without the tensor that it came from."""

import math
from typing import Any

import numpy as np

from tprod.algebra.mtensor import MTensor
from tprod.algebra.operands import Operand, operand
from tprod.arrays import (
    as_tensor,
    convert_like,
    is_complex,
    require_count,
    same_library,
    to_numpy,
    tracks_gradients,
)
from tprod.decompositions.result import TSVD, Origin
from tprod.facewise.triplets import Ragged
from tprod.facewise.updating import append_columns
from tprod.runtime.schedule import map_faces

# Each update adds a rounding error to V. They are taken out again after this many slices.
_SLICES_BETWEEN_POLISHES = 32


def updated(fit: TSVD, more: Any, rank: int | None) -> TSVD:
    """`TSVD.update`."""
    given, domain, origin = _checked(fit, more), fit.domain, fit.origin
    (rows, seen), added = fit.shape[:2], given.shape[1]
    is_ragged = isinstance(fit.triplets, Ragged) or (fit.face_ranks < fit.rank).any()
    if rank is not None and is_ragged:
        raise ValueError("each face of a multirank t-SVD keeps its own rank; leave rank out")
    keeps_all = origin.keeps_all and rank is None
    wanted = rows if keeps_all else fit.rank if rank is None else require_count("rank", rank)

    left, right_h = fit.thin_faces()
    _, values, _, remainder = fit.padded
    if is_ragged:  # Their remainders are held in NumPy.
        remainder = convert_like(to_numpy(remainder).astype(np.finfo(domain.dtype).dtype), values)
    step = append_columns.using(
        rank=min(wanted, rows, fit.rank + added),
        is_tracked=given.is_tracked or tracks_gradients(left),
        polishes=(seen + added) // _SLICES_BETWEEN_POLISHES > seen // _SLICES_BETWEEN_POLISHES,
    )
    with given.naming_non_finite():
        found = map_faces(
            step, left, values, right_h, remainder, given.faces, real=domain.real_faces
        )

    origin = Origin(
        is_promoted=origin.is_promoted and not is_complex(given.array),
        keeps_all=keeps_all,
        outside=math.hypot(origin.outside, given.outside),
        sketch_error=fit.face_error() if origin.is_sketched else origin.sketch_error,
    )
    if domain.row_gain is None:
        origin = origin._replace(norm=math.hypot(fit.norm, given.norm))
    return TSVD(domain, found.ragged(fit.face_ranks) if is_ragged else found, origin)


def _checked(fit: TSVD, more: Any) -> Operand:
    """`more` in the domain of `fit`."""
    domain, (rows, _, *tubes) = fit.domain, fit.shape
    more = more if isinstance(more, MTensor) else as_tensor("more", more)
    if (more.shape[0], *more.shape[2:]) != (rows, *tubes):
        raise ValueError(
            f"more has shape {tuple(more.shape)}; it must be {(rows, 'slices', *tubes)}, "
            "so keep the axis of a single slice, as A[:, j : j + 1] does"
        )
    if domain.dtype.kind == "f" and is_complex(more):
        raise ValueError("more is complex, but the t-SVD is real; start from a complex tensor")
    if isinstance(more, MTensor):
        more = operand(more, fit.transform).value.astype(domain.dtype)
    given = Operand("more", more, domain)
    same_library(fit.triplets.left, given.array)
    return given
