"""The SVD of a stack of faces: the choice of method, and what every method's result is given."""

import functools
import math
from collections.abc import Callable

import numpy as np

from tprod.arrays import (
    Array,
    detach,
    frobenius_norm,
    namespace,
    precision,
    squared_norms,
    tracks_gradients,
)
from tprod.facewise import derivatives
from tprod.facewise.gram_svd import thin_gram_svd, truncated_gram_svd
from tprod.facewise.routines import lapack
from tprod.facewise.routines.primitives import (
    SMALL_SIDE,
    Parts,
    direct_svd,
    fits_a_warp,
    is_below_call_overhead,
    redo_rejected,
)
from tprod.facewise.scaling import NonFiniteFaceError, Scaled, require_finite_faces, rescale
from tprod.facewise.signs import with_conventional_signs
from tprod.facewise.subspace_svd import subspace_svd
from tprod.runtime.kernels import Differentiable
from tprod.runtime.schedule import map_faces
from tprod.runtime.threads import split

# Beyond this many, even the smallest faces keep a GPU busy for longer than the calls take.
_MANY_FACES = 512


def is_one_kernel(stack: Array) -> bool:
    """Whether a GPU finds all the triplets sooner than a cleverer method could be launched."""
    return not isinstance(stack, np.ndarray) and fits_a_warp(stack) and len(stack) <= _MANY_FACES


def truncated_svd(stack: Array, rank: int, reduced: Parts | None = None) -> Parts:
    """The leading U, σ and Vᴴ of each face, and the norm of the rest with shape (faces, 1)."""
    if is_below_call_overhead(stack):
        return _little_svd(stack, rank)
    scaled = rescale(stack)
    return finish(scaled, *leading_triplets(scaled.stack, rank, reduced))


thin_svd = Differentiable(
    lambda stack: truncated_svd(stack, min(stack.shape[1:])),
    derivatives.svd,
    results=3,
    on_any_device=True,
    is_one_call=False,
)
"""The derivative of even one triplet takes all the others."""


def cut_to_rank(parts: Parts, rank: int) -> Parts:
    """What `truncated_svd` gives for a lower rank."""
    values, remainder = parts[1], parts[3]
    if rank == values.shape[1]:
        return parts
    dropped = namespace(values).concat([detach(values)[:, rank:], remainder], axis=1)
    return *_cut(parts[:3], rank), frobenius_norm(dropped, axis=(1,))[:, None], *parts[4:]


def truncation_workspace(rows: int, columns: int, rank: int) -> float | None:
    """About how many times a face's memory `truncated_svd` needs, where that is worth limiting."""
    side = min(rows, columns)
    if 3 * rank > side:
        return None
    # NumPy's eigh returns a new array, and works on copies in double precision.
    gram_matrices = 5 if side <= SMALL_SIDE else 1
    return gram_matrices * side / max(rows, columns) + 2 * rank / side


def _little_svd(stack: Array, rank: int) -> Parts:
    """In the fewest calls: LAPACK does its own scaling, and has the dropped values at hand."""
    require_finite_faces(stack)
    left, values, right_h = direct_svd(stack)
    remainder = np.hypot.reduce(values[:, rank:], axis=1, keepdims=True)
    if not math.isfinite(np.maximum.reduce(np.maximum(values, remainder), None)):
        raise NonFiniteFaceError
    left, right_h = with_conventional_signs(left[..., :rank], right_h[:, :rank])
    return left, values[:, :rank], right_h, remainder


def singular_values(stack: Array) -> Parts:
    require_finite_faces(stack)
    tall = stack.mT if stack.shape[1] < stack.shape[2] else stack
    if isinstance(stack, np.ndarray) and tall.shape[2] > SMALL_SIDE:
        values = lapack.divide_and_conquer_svd(tall, has_vectors=False)[1]
    elif isinstance(stack, np.ndarray) or tracks_gradients(stack) or fits_a_warp(stack):
        values = namespace(stack).linalg.svdvals(tall)
    else:  # A GPU's own routine would take the faces one by one.
        scaled = rescale(tall)
        values = scaled.restore(leading_triplets(scaled.stack, tall.shape[2])[1])
    require_finite_faces(values)
    return (values,)


def leading_triplets(stack: Array, rank: int, reduced: Parts | None = None) -> Parts:
    """U, σ and Vᴴ with arbitrary signs, for faces that `rescale` has passed."""
    if stack.shape[1] < stack.shape[2]:
        left, values, right_h = leading_triplets(stack.mT, rank, reduced)
        return right_h.mT, values, left.mT
    if tracks_gradients(stack):
        return _cut(map_faces(thin_svd, stack, bound_by="scipy")[:3], rank)

    _, rows, columns = stack.shape
    methods: list[Callable[[Array, int], tuple[Array, Parts]]] = []
    from_gram = functools.partial(truncated_gram_svd, reduced=reduced)
    if not isinstance(stack, np.ndarray):
        if reduced or not is_one_kernel(stack):
            is_enough = reduced or 2 * rank <= columns or precision(stack).bits == 32
            methods += [from_gram] * bool(is_enough) + [thin_gram_svd] * (rows >= 2 * columns)
    elif not is_below_call_overhead(stack) and rows * columns > 64:
        if 2 * rank <= columns:
            methods.append(from_gram)
        if 4 * rank <= columns:
            methods.append(subspace_svd)
        elif rows >= 2 * columns:
            methods.append(thin_gram_svd)

    def attempt(faces: Array, step: int = 0) -> Parts:
        if step == len(methods):
            return _cut(direct_svd(faces), rank)
        accepted, triplets = methods[step](faces, rank)
        return redo_rejected(accepted, triplets, functools.partial(attempt, step=step + 1), faces)

    return attempt(stack)


def _cut(triplets: Parts, rank: int) -> Parts:
    left, values, right_h = triplets
    return left[..., :rank], values[:, :rank], right_h[:, :rank]


def finish(scaled: Scaled, left: Array, values: Array, right_h: Array) -> Parts:
    """Fix the signs, measure what the triplets leave of each face, and undo the scaling."""
    left, right_h = with_conventional_signs(left, right_h)
    remainder = _remainder(scaled, detach(left), detach(values), detach(right_h))
    return left, scaled.restore(values), right_h, scaled.restore(remainder[:, None])


def _remainder(scaled: Scaled, left: Array, values: Array, right_h: Array) -> Array:
    """‖A − UΣVᴴ‖, by subtracting energies unless cancellation would eat a quarter of the digits."""
    xp, stack = namespace(left), detach(scaled.stack)
    if values.shape[1] == min(stack.shape[1:]):
        return xp.zeros_like(values[:, 0])
    energy = scaled.energy - xp.vecdot(values, values)
    trusted = energy >= scaled.energy * float(precision(stack).eps) ** 0.25
    (energy,) = redo_rejected(trusted, (energy,), residual_energy, stack, left, values, right_h)
    return xp.sqrt(energy)


def residual_energy(stack: Array, left: Array, values: Array, right_h: Array) -> Parts:
    if stack.shape[1] < stack.shape[2]:
        stack, left, right_h = stack.mT, right_h.mT, left.mT
    weighted = values[..., None] * right_h
    # An eighth of the rows at a time, so that the host holds no second copy of the faces.
    rows = stack.shape[1]
    energy = 0
    most = max(rows // 8, 2**15 // (len(stack) * stack.shape[2]))
    for part in split(rows, most if isinstance(stack, np.ndarray) else rows):
        residual = left[:, part] @ weighted
        residual -= stack[:, part]
        energy = energy + squared_norms(residual)
    return (energy,)
