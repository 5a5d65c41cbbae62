"""The two ways to say how much to keep: a rank, or a relative error."""

import math
import numbers
from typing import Any

import numpy as np

from tprod.algebra.operands import Operand
from tprod.arrays import fresh_copy, require_count
from tprod.decompositions.result import TSVD
from tprod.facewise.triplets import Truncation
from tprod.runtime.kernels import each_stack
from tprod.transforms import Domain


def check_rank(rank: Any, shape: tuple[int, ...]) -> int:
    rank = require_count("rank", rank)
    if rank > min(shape[:2]):
        raise ValueError(
            f"rank is {rank}, but a tensor of shape {shape} has tubal rank at most "
            f"{min(shape[:2])}; choose a rank from 1 to {min(shape[:2])}"
        )
    return rank


def check_error(error: Any, rank: Any, domain: Domain) -> float:
    """For methods that take the faces' error for the tensor's."""
    checked = valid_error(error, rank, domain)
    domain.require_unitary("this method's target error")
    return checked


def valid_error(error: Any, rank: Any, domain: Domain) -> float:
    if rank is not None:
        raise ValueError("rank and error are both given; choose one")
    if not (isinstance(error, numbers.Real) and 0 < float(error) < 1):
        raise ValueError(f"error is {error!r}; it must be between 0 and 1, as in 0.05 for 5%")
    domain.require_orthogonal_rows("a target error")
    least = least_error(domain)
    if float(error) < least:
        raise ValueError(
            f"error is {error!r}, which rounding in {domain.dtype} can exceed; "
            f"ask for at least {least:.1e}, or use a higher precision"
        )
    return float(error)


def error_of_faces(given: Operand, error: float) -> float:
    """The faces' relative error at which the array's, with what a projected M drops, is `error`."""
    if not given.outside or error == math.inf:
        return error
    dropped, margin = given.outside / given.norm, error - within_rounding(error, given.domain)
    if dropped >= error - margin:
        raise ValueError(
            f"the projected M alone leaves an error of {dropped:.3g}, and {error:.3g} is asked "
            "for; allow a larger error, or give M more faces"
        )
    return math.sqrt(((error - margin) ** 2 - dropped**2) / (1 - dropped**2)) + margin


def least_error(domain: Domain) -> float:
    return 100 * float(np.finfo(domain.dtype).eps)


def within_rounding(error: float, domain: Domain) -> float:
    """What to aim at, so that rounding in the way back cannot carry the result past `error`."""
    return error - 16 * float(np.finfo(domain.dtype).eps)


def cut_to_error(domain: Domain, found: Truncation, error: float) -> Truncation | None:
    """The fewest leading triplets that meet `error`, or None if all of them do not."""
    meets = TSVD(domain, found).errors_by_rank()[1:] <= within_rounding(error, domain)
    if not meets[-1]:
        return None
    # Copies, so that the dropped vectors are freed.
    return each_stack(fresh_copy, found.cut(int(meets.argmax()) + 1))
