"""Inverses and linear systems."""

import functools
from typing import Any

import numpy as np

from tprod.algebra.mtensor import MTensor, solved
from tprod.algebra.norms import rank_tolerance
from tprod.algebra.operands import Operand, operand, operands
from tprod.algebra.shapes import require_same_rows
from tprod.arrays import Array, convert_like, host_view, precision, require_finite
from tprod.facewise import derivatives
from tprod.facewise.inverses import full_rank_inverse, inverse_from_svd
from tprod.facewise.routines.primitives import Parts, is_below_call_overhead
from tprod.facewise.svd import thin_svd
from tprod.runtime.schedule import map_faces
from tprod.transforms import TransformLike
from tprod.transforms.mapping import NamingNonFinite


def inv(A: Any, transform: TransformLike | None = None) -> Any:
    """The inverse of A (m, m, *tubes).

    Raises `numpy.linalg.LinAlgError`, a `ValueError`, if a transformed face is singular to working
    precision beside the largest one.

    >>> inv([[[0, 2, 0]]]).round(12) + 0
    array([[[0. , 0. , 0.5]]])
    """
    given = operand(A, transform)
    return given.in_kind(_solved(given))


def solve(A: Any, B: Any, transform: TransformLike | None = None) -> Any:
    """The X with A ⋆ X = B, for A (m, m, *tubes) and B (m, q, *tubes). It raises as `inv` does."""
    left, right = operands(A, B, transform)
    return left.in_kind(_solved(left, right))


def pinv(A: Any, transform: TransformLike | None = None, *, rtol: float | None = None) -> Any:
    """The Moore–Penrose inverse (p, m, *tubes) of A (m, p, *tubes).

    Singular values count as zero as in `multirank`.
    """
    given = operand(A, transform)
    return given.in_kind(_pinv(given, rtol))


def lstsq(
    A: Any, B: Any, transform: TransformLike | None = None, *, rtol: float | None = None
) -> Any:
    """`pinv(A) ⋆ B`: the smallest X that minimises the norm of each face of A ⋆ X − B.

    Where M is a multiple of a unitary matrix, that minimises the Frobenius norm of A ⋆ X − B too.
    """
    left, right = operands(A, B, transform)
    require_same_rows(left.shape, right.shape)
    require_finite("B", right.array)
    return left.in_kind(_pinv(left, rtol) @ right.transformed())


@np.errstate(all="ignore")
def _solved(*given: Operand) -> MTensor:
    with NamingNonFinite({one.name: one.tensor for one in given}):
        return solved(*(one.transformed() for one in given))


@np.errstate(all="ignore")
def _pinv(given: Operand, rtol: float | None) -> MTensor:
    rtol, faces = rank_tolerance(given, rtol), given.transformed().faces
    compute = functools.partial(_pseudo_inverse, real=given.domain.real_faces, rtol=rtol)
    with NamingNonFinite({given.name: given.tensor}):
        if not given.is_tracked:
            return MTensor.from_faces(compute(faces)[0], given.domain)
        from tprod.runtime.recording import record

        pull_back = functools.partial(map_faces, derivatives.pseudo_inverse)
        return MTensor.from_faces(record(compute, pull_back, 1, faces)[0], given.domain)


def _pseudo_inverse(faces: Array, real: Array | None, rtol: float) -> Parts:
    """The cut-off is one for all faces, so this is no kernel."""
    if (view := host_view(faces)) is not None and view is not faces:
        return (convert_like(_pseudo_inverse(view, real, rtol)[0], faces),)
    if view is not None and not is_below_call_overhead(view):
        result, norms, inverse_norms = map_faces(
            full_rank_inverse, view, real=real, bound_by="scipy"
        )
        if norms.max() * inverse_norms.max() * max(rtol, precision(view).eps) < 0.5:
            return (result,)
    left, values, right_h, _ = map_faces(thin_svd, faces, real=real, bound_by="scipy")
    kept = values > rtol * values.max()
    return map_faces(inverse_from_svd, left, kept / (values + ~kept), right_h)
