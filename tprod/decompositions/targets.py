"""The two ways to say how much to keep: a rank, or a relative error."""

import numbers
from typing import Any

import numpy as np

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
    if rank is not None:
        raise ValueError("rank and error are both given; choose one")
    if not (isinstance(error, numbers.Real) and 0 < float(error) < 1):
        raise ValueError(f"error is {error!r}; it must be between 0 and 1, as in 0.05 for 5%")
    domain.require_unitary("a target error")
    least = least_error(domain)
    if float(error) < least:
        raise ValueError(
            f"error is {error!r}, which rounding in {domain.dtype} can exceed; "
            f"ask for at least {least:.1e}, or use a higher precision"
        )
    return float(error)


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
