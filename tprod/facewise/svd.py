"""The SVD of a stack of faces: the choice of method, and what every method's result is given."""

import functools
import math
from collections.abc import Callable

import numpy as np

from tprod.arrays import Array, detach, namespace, precision, squared_norms, tracks_gradients
from tprod.facewise import svd_derivative
from tprod.facewise.gram_svd import thin_gram_svd, truncated_gram_svd
from tprod.facewise.routines import lapack
from tprod.facewise.routines.primitives import (
    SMALL_SIDE,
    Reduced,
    direct_svd,
    faces_in_a_pack,
    fits_a_warp,
    is_below_call_overhead,
    suits_lapack,
)
from tprod.facewise.scaling import NonFiniteFaceError, Scaled, require_finite_faces, rescale
from tprod.facewise.signs import with_conventional_signs
from tprod.facewise.subspace_svd import subspace_svd
from tprod.facewise.triplets import Triplets, Truncation
from tprod.runtime.kernels import Derivative, Kernel, kernel, redo_rejected
from tprod.runtime.schedule import map_faces
from tprod.runtime.threads import split

Method = Callable[[Array, int], tuple[Array, Triplets]]
"""From tall faces and a rank: which faces it got right, and the triplets of all."""

# The choice of method. The first three are the columns that a face needs for each kept triplet.
# With fewer, finding all eigenvectors of the Gram matrix costs no more than finding those few.
_GRAM_COLUMNS = 2
# With fewer, `gesdd` is as quick as bidiagonalising for a subspace.
_SUBSPACE_COLUMNS = 4
# With fewer, the factors are nearly as large as the faces, and saving workspace gains little.
_BUDGET_COLUMNS = 3
# From this many rows for each column, the Gram matrix pays even when all triplets are wanted.
_TALL_ROWS = 2
# `gesdd` is the quickest on faces of up to this many entries, however many faces there are.
_TINY_ENTRIES = 64
# In faces. The checks and the safe methods hold this much, a block of rows at a time.
_LEAST_WORKSPACE = 0.45
# Beyond this many, even the smallest faces keep a GPU busy for longer than the calls take.
_MANY_FACES = 512


def svd_kernel(rank: int, is_tracked: bool) -> Kernel:
    """The kernel whose result, `cut` to `rank`, is the truncated SVD.

    Under autograd it finds all triplets, since the derivative of even one takes all the others.
    """
    return thin_svd if is_tracked else truncated_svd.using(rank=rank)


def is_quickest_whole(stack: Array, times: int = 1) -> bool:
    """Whether one call finds all the triplets sooner than a cleverer method could start."""
    if isinstance(stack, np.ndarray):
        return is_below_call_overhead(stack, times)
    return tracks_gradients(stack) or (fits_a_warp(stack) and len(stack) <= _MANY_FACES)


def _methods(tall: Array, rank: int, reduced: Reduced | None) -> list[Method]:
    """The fast methods that suit these faces, in the order in which to try them."""
    _, rows, columns = tall.shape
    is_few, on_host = _GRAM_COLUMNS * rank <= columns, isinstance(tall, np.ndarray)
    methods: list[Method] = []
    if on_host and (is_quickest_whole(tall) or rows * columns <= _TINY_ENTRIES):
        return methods
    if not on_host and reduced is None and is_quickest_whole(tall):
        return methods
    # A device works in double precision, so on single precision's data one attempt is enough.
    if is_few or (not on_host and (reduced is not None or precision(tall).bits == 32)):
        methods.append(functools.partial(truncated_gram_svd, reduced=reduced))
    if on_host and _SUBSPACE_COLUMNS * rank <= columns:
        methods.append(subspace_svd)
    elif rows >= _TALL_ROWS * columns:
        methods.append(thin_gram_svd)
    return methods


def _workspace(rows: int, columns: int, rank: int) -> float | None:
    side = min(rows, columns)
    if _BUDGET_COLUMNS * rank > side:
        return None
    # NumPy's eigh returns a new array, and works on copies in double precision.
    gram_matrices = 5 if side <= SMALL_SIDE else 1
    return max(gram_matrices * side / max(rows, columns) + 2 * rank / side, _LEAST_WORKSPACE)


@kernel(bound_by="scipy", workspace=_workspace, together=faces_in_a_pack)
def truncated_svd(stack: Array, reduced: Reduced | None = None, *, rank: int) -> Truncation:
    """The leading triplets. `reduced` is `reduce_gram` of the faces, if the caller has that."""
    if is_below_call_overhead(stack):
        return _little_svd(stack, rank)
    scaled = rescale(stack)
    return finish(scaled, leading_triplets(scaled.stack, rank, reduced))


@kernel(
    bound_by="scipy", derivative=Derivative(svd_derivative.pull_back, results=3, on_any_device=True)
)
def thin_svd(stack: Array) -> Truncation:
    """All the triplets."""
    return truncated_svd(stack, rank=min(stack.shape[1:]))


def _little_svd(stack: Array, rank: int) -> Truncation:
    """In the fewest calls: LAPACK does its own scaling, and has the dropped values at hand."""
    require_finite_faces(stack)
    left, values, right_h = direct_svd(stack)
    remainder = np.hypot.reduce(values[:, rank:], axis=1)
    if not math.isfinite(np.maximum.reduce(np.maximum(values[:, 0], remainder))):
        raise NonFiniteFaceError
    left, right_h = with_conventional_signs(left[..., :rank], right_h[:, :rank])
    return Truncation(left, values[:, :rank], right_h, remainder)


@kernel(bound_by="scipy")
def singular_values(stack: Array) -> Array:
    """(faces, min(rows, columns)), falling."""
    require_finite_faces(stack)
    tall = stack.mT if stack.shape[1] < stack.shape[2] else stack
    if suits_lapack(tall):
        values = lapack.divide_and_conquer_svd(tall, has_vectors=False)[1]
    elif isinstance(stack, np.ndarray) or tracks_gradients(stack) or fits_a_warp(stack):
        values = namespace(stack).linalg.svdvals(tall)
    else:  # A GPU's own routine would take the faces one by one.
        scaled = rescale(tall)
        values = scaled.restore(leading_triplets(scaled.stack, tall.shape[2]).values)
    require_finite_faces(values)
    return values


def leading_triplets(stack: Array, rank: int, reduced: Reduced | None = None) -> Triplets:
    """With arbitrary signs, for faces that `rescale` has passed."""
    if stack.shape[1] < stack.shape[2]:
        return leading_triplets(stack.mT, rank, reduced).transposed()
    if tracks_gradients(stack):
        return map_faces(svd_kernel(rank, is_tracked=True), stack).triplets.cut(rank)
    return _attempt(_methods(stack, rank, reduced), rank, stack)


def _attempt(methods: list[Method], rank: int, tall: Array) -> Triplets:
    if not methods:
        return direct_svd(tall).cut(rank)
    return redo_rejected(
        *methods[0](tall, rank), functools.partial(_attempt, methods[1:], rank), tall
    )


def finish(scaled: Scaled, triplets: Triplets) -> Truncation:
    """Fix the signs, measure what the triplets leave of each face, and undo the scaling."""
    left, right_h = with_conventional_signs(triplets.left, triplets.right_h)
    remainder = _remainder(scaled, Triplets(*map(detach, triplets)))
    return Truncation(left, scaled.restore(triplets.values), right_h, scaled.restore(remainder))


def _remainder(scaled: Scaled, triplets: Triplets) -> Array:
    """‖A − UΣVᴴ‖, by subtracting energies unless cancellation would eat a quarter of the digits."""
    stack, values = detach(scaled.stack), triplets.values
    xp = namespace(stack)
    if values.shape[1] == min(stack.shape[1:]):
        return xp.zeros_like(values[:, 0])
    energy = scaled.energy - xp.vecdot(values, values)
    trusted = energy >= scaled.energy * float(precision(stack).eps) ** 0.25
    return xp.sqrt(redo_rejected(trusted, energy, residual_energy, stack, triplets))


def residual_energy(stack: Array, triplets: Triplets) -> Array:
    """‖A − UΣVᴴ‖² for each face."""
    if stack.shape[1] < stack.shape[2]:
        stack, triplets = stack.mT, triplets.transposed()
    weighted = triplets.values[..., None] * triplets.right_h
    # An eighth of the rows at a time, so that the host holds no second copy of the faces.
    rows = stack.shape[1]
    energy = 0
    most = max(rows // 8, 2**15 // (len(stack) * stack.shape[2]))
    for part in split(rows, most if isinstance(stack, np.ndarray) else rows):
        residual = triplets.left[:, part] @ weighted
        residual -= stack[:, part]
        energy = energy + squared_norms(residual)
    return energy
