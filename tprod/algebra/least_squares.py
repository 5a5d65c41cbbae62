"""The pseudo-inverse and least squares."""

import math
import numbers
from typing import Any, Literal

import numpy as np

from tprod.algebra.damping import automatic_damping
from tprod.algebra.entry import entry
from tprod.algebra.operands import Operand, operand, operands
from tprod.algebra.ranks import cutoffs
from tprod.algebra.shapes import require_same_rows
from tprod.arrays import Array, detach, require_finite
from tprod.facewise.damped import damped_solution
from tprod.facewise.least_squares import least_squares, pseudo_inverse
from tprod.facewise.rank import Cutoff
from tprod.facewise.routines.primitives import adjoint
from tprod.facewise.singular_functions import Rule, singular_function
from tprod.runtime.schedule import map_faces
from tprod.transforms import TransformLike
from tprod.transforms.product import multiply_faces


@entry("A")
@np.errstate(all="ignore")
def pinv(A: Any, transform: TransformLike | None = None, *, rtol: float | None = None) -> Any:
    """The Moore–Penrose inverse of A. To apply it to a tensor, `lstsq` is more accurate.

    Args:
        A: A tensor (m, p, *tubes).
        transform: M, which is "fft" unless A is an `MTensor`.
        rtol: Which singular values count as zero, as in `multirank`.

    Returns:
        The tensor (p, m, *tubes) whose faces are the pseudo-inverses of A's.
    """
    given = operand(A, transform)
    with given.naming_non_finite():
        return given.in_kind(_inverse_faces(given, *cutoffs(given, rtol)))


@entry("A", "B")
@np.errstate(all="ignore")
def lstsq(
    A: Any,
    B: Any,
    transform: TransformLike | None = None,
    *,
    rtol: float | None = None,
    damping: float | Literal["auto"] = 0,
) -> Any:
    """The smallest X that minimises the norm of each face of A ⋆ X − B.

    Where M is a multiple of a unitary matrix, that minimises the Frobenius norm of A ⋆ X − B too.

    Args:
        A: A tensor (m, p, *tubes).
        B: The right sides, (m, q, *tubes).
        transform: M, which is "fft" unless A or B is an `MTensor`.
        rtol: Which singular values count as zero, as in `multirank`.
        damping: In place of `rtol`, the λ of Tikhonov's method, which minimises
            ‖A ⋆ X − B‖² + λ²‖X‖². "auto" takes it from `choose_damping`.

    Returns:
        X, of shape (p, q, *tubes). Without damping it is `pinv(A) ⋆ B`, with a residual as small as
        LAPACK's.

    >>> lstsq([[3.0]], [[6.0]], damping=3)
    array([[1.]])
    """
    is_auto = isinstance(damping, str) and damping == "auto"
    if not (is_auto or (isinstance(damping, numbers.Real) and 0 <= float(damping) < math.inf)):
        raise ValueError(f"damping is {damping!r}; give a number of at least 0, or 'auto'")
    if damping and rtol is not None:
        raise ValueError("rtol and damping are both given; choose one")
    left, right = _problem(A, B, transform)
    with left.naming_non_finite():
        if damping:
            chosen = automatic_damping(left, right) if is_auto else float(damping)
            kernel, real = damped_solution.using(damping=chosen), left.domain.real_faces
            return left.in_kind(map_faces(kernel, left.faces, right.faces, real=real))
        floors, cutoff = cutoffs(left, rtol)
        solution = map_faces(
            least_squares.using(cutoff=cutoff),
            *(detach(left.faces), floors, detach(right.faces)),
            real=left.domain.real_faces,
        )
        if left.is_tracked or right.is_tracked:
            # The product is the same function, less exactly rounded. It lends only its derivative.
            product = multiply_faces(_inverse_faces(left, floors, cutoff), right.faces)
            solution = solution + (product - detach(product))
    return left.in_kind(solution)


@entry("A", "B")
@np.errstate(all="ignore")
def choose_damping(A: Any, B: Any, transform: TransformLike | None = None) -> float:
    """The damping for `lstsq` that is expected to bring X closest to the truth.

    Generalised cross-validation finds the size of the noise in B, which is taken to be white. The
    damping then balances the noise that reaches X against the signal that X loses.

    Args:
        A: A tensor (m, p, *tubes).
        B: The noisy right sides, (m, q, *tubes).
        transform: M, which must be a multiple of a unitary matrix, or projected.

    Returns:
        λ, through which no gradient flows.

    Reference: Golub, Heath and Wahba, "Generalized cross-validation as a method for choosing a good
    ridge parameter", 1979.
    """
    left, right = _problem(A, B, transform)
    with left.naming_non_finite():
        return automatic_damping(left, right)


def _problem(A: Any, B: Any, transform: TransformLike | None) -> tuple[Operand, Operand]:
    left, right = operands(A, B, transform)
    require_same_rows(left.shape, right.shape)
    require_finite("B", right.array)
    return left, right


def _inverse_faces(given: Operand, floors: Array, cutoff: Cutoff) -> Array:
    real = given.domain.real_faces
    if given.is_tracked and not cutoff.drops_only_rounding:
        # The kernel's own derivative takes the dropped values for zeros.
        rule = Rule(lambda x: cutoff.keeps(x, floors), lambda x: 1 / x, lambda x, y: -1 / x / y)
        return adjoint(singular_function(given.faces, real, rule))
    return map_faces(pseudo_inverse.using(cutoff=cutoff), given.faces, floors, real=real)
