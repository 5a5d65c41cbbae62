"""The one polynomial recurrence, for any operator that can multiply a signal."""

from collections.abc import Callable, Iterator
from typing import Literal, get_args

from tprod.arrays import Array

Basis = Literal["monomial", "chebyshev"]


def require_basis(basis: str) -> None:
    if basis not in get_args(Basis):
        raise ValueError(f"basis is {basis!r}; use 'monomial' or 'chebyshev'")


def terms(
    times: Callable[[Array], Array], signal: Array, count: int, basis: Basis
) -> Iterator[Array]:
    """Pₖ(A) X for k below `count`, where `times` multiplies by A.

    Pₖ is the kth power, or the Chebyshev polynomial Tₖ, which stays within ±1 on [−1, 1].
    """
    before, term = signal, signal
    for degree in range(count):
        if degree > 0:
            product = times(term)
            is_chebyshev = basis == "chebyshev" and degree > 1
            before, term = term, 2 * product - before if is_chebyshev else product
        yield term
