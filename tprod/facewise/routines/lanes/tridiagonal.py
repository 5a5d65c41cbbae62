"""Eigenvalues and eigenvectors of real symmetric tridiagonal matrices T of norm at most about 1.

Every variable is a pack. `d` is T's diagonal, and `e` the entries beside it. Where the textbook
branches, both ways are computed and `where` picks one for each lane.
"""

import math
from typing import Any

from tprod.facewise.routines.lanes.packs import any_lane, filled, sqrt, step, where
from tprod.facewise.routines.lanes.vectors import dot, subtract

# The QL iteration converges cubically, and takes two or three sweeps for each value.
_MOST_SWEEPS = 40
# An inverse iteration gains about all the digits. The second mends a poor start.
_INVERSE_ITERATIONS = 2
# In units of eps. A vector with a larger residual is left to LAPACK.
_RESIDUAL = 8


@step
def eigenvalues(d: Any, e: Any, eps: float) -> None:
    """Overwrite `d` with them, by the QL iteration without roots (Pal, Walker and Kahan)."""
    size, one = len(d), filled(d, 1)
    for i in range(size - 1):
        e[i] *= e[i]
    for top in range(size - 1):
        for _ in range(_MOST_SWEEPS):
            # Beside the diagonal, so that small eigenvalues of graded matrices keep their digits.
            is_open = eps**2 * (abs(d[top] * d[top + 1]) + eps**2) < e[top]
            if not any_lane(is_open):
                break
            half = (d[top + 1] - d[top]) * 0.5
            root = sqrt(half * half + e[top] + eps**4)
            shift = d[top] - e[top] / (half + where(half < 0, -root, root))
            cosine, sine, gamma = one, one * 0, d[size - 1] - shift
            p = gamma * gamma
            for i in range(size - 2, top - 1, -1):  # The cosine and the sine are squared.
                coupling = e[i] + eps**4
                r, last_cosine, last_gamma = p + coupling, cosine, gamma
                e[i + 1] = sine * r
                cosine, sine = p / r, coupling / r
                gamma = cosine * (d[i] - shift) - sine * last_gamma
                d[i + 1] = last_gamma + (d[i] - gamma)
                p = where(eps**5 < p, gamma * gamma * (r / p), last_cosine * coupling)
            e[top], d[top] = sine * p, shift + gamma
        else:
            d[top] = where(is_open, one * math.nan, d[top])


@step
def _factor(d: Any, e: Any, shift: Any, factors: Any, eps: float) -> None:
    """T − shift = PLU by partial pivoting, with U's diagonal inverted."""
    pivots, first, second, multipliers, swaps = (
        factors[0],
        factors[1],
        factors[2],
        factors[3],
        factors[4],
    )
    size, zero = len(d), filled(d, 0)
    here, right = d[0] - shift, e[0]
    for i in range(size):
        below = e[i] if i < size - 1 else zero
        diagonal = d[i + 1] - shift if i < size - 1 else zero
        beyond = e[i + 1] if i < size - 2 else zero
        swaps[i] = abs(here) - abs(below)
        is_swapped = swaps[i] < 0
        pivot = where(is_swapped, below, here)
        pivots[i] = 1 / where(abs(pivot) < eps**2, zero + eps**2, pivot)
        first[i], second[i] = where(is_swapped, diagonal, right), where(is_swapped, beyond, zero)
        multipliers[i] = where(is_swapped, here, below) * pivots[i]
        here = where(is_swapped, right, diagonal) - multipliers[i] * first[i]
        right = where(is_swapped, zero, beyond) - multipliers[i] * second[i]


@step
def _solve(factors: Any, x: Any) -> None:
    pivots, first, second, multipliers, swaps = (
        factors[0],
        factors[1],
        factors[2],
        factors[3],
        factors[4],
    )
    for i in range(len(x) - 1):
        upper, lower = where(swaps[i] < 0, x[i + 1], x[i]), where(swaps[i] < 0, x[i], x[i + 1])
        x[i], x[i + 1] = upper, lower - multipliers[i] * upper
    following = beyond = filled(x, 0)
    for i in range(len(x) - 1, -1, -1):
        x[i] = (x[i] - second[i] * beyond - first[i] * following) * pivots[i]
        following, beyond = x[i], following


@step
def _orthonormalise(x: Any, earlier: Any) -> None:
    for j in range(len(earlier)):
        subtract(earlier[j], dot(earlier[j], x), x)
    scale = 1 / sqrt(dot(x, x))
    for i in range(len(x)):
        x[i] *= scale


@step
def eigenvectors(d: Any, e: Any, values: Any, vectors: Any, room: Any, eps: float) -> None:
    """Fill the rows of `vectors` by inverse iteration, with NaN where one is not exact enough."""
    size, image = len(d), room[5]
    for k in range(len(vectors)):
        x = vectors[k]
        _factor(d, e, values[k], room, eps)
        for i in range(size):  # An irregular start, of a size that the solves cannot overflow.
            x[i] = filled(d, eps * ((i + 3 * k + 1) ** 2 * 0.6180339887 % 1 - 0.4))
        for _ in range(_INVERSE_ITERATIONS):
            _solve(room, x)
            _orthonormalise(x, vectors[:k])
        _orthonormalise(x, vectors[:k])  # Cancellation may have left the first pass inexact.

        for i in range(size):
            image[i] = (d[i] - values[k]) * x[i]
        for i in range(size - 1):
            image[i] += e[i] * x[i + 1]
            image[i + 1] += e[i] * x[i]
        miss = dot(x, image)
        subtract(x, miss, image)
        is_exact = dot(image, image) + miss * miss * 0.01 < (_RESIDUAL * eps) ** 2
        x[0] = where(is_exact, x[0], filled(d, math.nan))
