"""The randomized t-SVD."""

from typing import Any, Literal

from tprod.algebra.entry import entry
from tprod.algebra.operands import Operand, operand
from tprod.arrays import Array, Constant, convert_like
from tprod.decompositions.result import TSVD
from tprod.decompositions.sketching import Seed, Sketching, gaussian_matrix
from tprod.decompositions.streamed import routes
from tprod.decompositions.targets import check_rank, cut_to_error, error_of_faces, valid_error
from tprod.facewise.range_finder import GapRule, power_iterate, range_basis
from tprod.facewise.routines.primitives import adjoint, faces_in_a_pack
from tprod.facewise.scaling import rescale
from tprod.facewise.svd import finish, leading_triplets
from tprod.facewise.triplets import Truncation
from tprod.runtime.kernels import kernel
from tprod.transforms import TransformLike

# To meet an error, the rank doubles from here.
_FIRST_TRIAL_RANK = 8


@entry("A", dask=routes.RANDOMIZED_SVD)
def randomized_svd(
    A: Any,
    rank: int | None = None,
    transform: TransformLike | None = None,
    *,
    error: float | None = None,
    oversampling: int = 10,
    power_iterations: int | Literal["auto"] | Array = 2,
    excess: float = 0.1,
    seed: Seed = 0,
) -> TSVD:
    """The t-SVD of A (m, p, *tubes) truncated to `rank` or `error`, from a random sketch.

    Each face is multiplied by the same real Gaussian matrix of `rank + oversampling` columns,
    sharpened by power iterations, and projected onto the result.

    Args:
        rank: The number of singular tubes.
        error: In place of `rank`: the rank doubles until the relative error is at most this, and
            is then cut back to the least that meets it.
        oversampling: Further columns of the sketch.
        power_iterations: One count; an array of shape `tubes` with a count for each face; or
            "auto", which iterates on each face until its spectral gap puts the expected squared
            error within 1 + `excess` of the best, at most six times.
        seed: The same seed gives the same sketch on every library and device. None draws a fresh
            one.

    Returns:
        A `TSVD`, which unpacks as U (m, k, *tubes), S (k, k, *tubes) and V (p, k, *tubes).

    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> A = np.einsum("ik,jkt->ijt", rng.random((40, 3)), rng.random((30, 3, 5)))
    >>> randomized_svd(A, error=1e-8).rank
    3

    Reference: Zhang, Saibaba, Kilmer and Aeron, "A randomized tensor singular value decomposition
    based on the t-product", 2018.
    """
    given = operand(A, transform, may_derive=True)
    sketching = Sketching.checked(given.domain, oversampling, power_iterations, excess, seed)
    if error is not None:
        error = error_of_faces(given, valid_error(error, rank, given.domain))
        found, iterations = _to_error(given, error, sketching)
    elif rank is not None:
        found, iterations = _to_rank(given, check_rank(rank, given.shape), sketching)
    else:
        raise ValueError("neither rank nor error is given; pass one of them")
    is_sketched = found.values.shape[1] + sketching.oversampling < min(given.shape[:2])
    return TSVD.of(given, found, iterations, is_sketched)


def _workspace(rows: int, columns: int, sketch: Constant, **_: Any) -> float:
    return 0.25 + 3.3 * sketch.values.shape[1] * (rows + columns) / (rows * columns)


@kernel(workspace=_workspace, together=faces_in_a_pack)
def _six_steps(
    faces: Array, q: Array, *, sketch: Constant, rank: int, rule: GapRule | None
) -> tuple[Truncation, Array]:
    """The algorithm, on some faces of A while they are in cache. It also gives each face's q."""
    scaled = rescale(faces)
    A = scaled.stack
    W = sketch.like(A)  # 1. A Gaussian tensor, whose faces are all the same.
    Y, q = power_iterate(A, A @ W, q, rank, rule)  # 2. Y = (A ⋆ Aᵀ)^q ⋆ A ⋆ W
    Q = range_basis(Y)  # 3. Y = Q ⋆ R
    B = adjoint(Q) @ A  # 4. B = Qᵀ ⋆ A
    small = leading_triplets(B, rank)  # 5. B ≈ U ⋆ S ⋆ Vᵀ
    return finish(scaled, small._replace(left=Q @ small.left)), q  # 6. A ≈ (Q ⋆ U) ⋆ S ⋆ Vᵀ


def _to_rank(given: Operand, rank: int, sketching: Sketching) -> tuple[Truncation, Array]:
    width = rank + sketching.oversampling
    if width >= min(given.shape[:2]):
        # The sketch would span everything, so the exact t-SVD is the same result for less work.
        return given.svd(rank), convert_like(0 * sketching.iterations, given.array)
    sketch = Constant(gaussian_matrix(given.shape[1], width, sketching.seed))
    steps = _six_steps.using(sketch=sketch, rank=rank, rule=sketching.rule)
    return given.map(steps, sketching.iterations)


def _to_error(given: Operand, error: float, sketching: Sketching) -> tuple[Truncation, Array]:
    trial = _FIRST_TRIAL_RANK
    while True:
        found, iterations = _to_rank(given, min(trial, *given.shape[:2]), sketching)
        if (enough := cut_to_error(given.domain, found, error)) is not None:
            return enough, iterations
        trial *= 2
