"""Hermitian faces to tridiagonal form and back, by Householder reflectors I − τuuᴴ.

The results are laid out as LAPACK's `hetrd` lays them out, so either can go on from the other.
Like Fortran, they take the rows of a face's lower triangle as the columns of an upper one.
"""

from typing import Any

import numpy as np

from tprod.facewise.routines.lanes import LANES, tridiagonal
from tprod.facewise.routines.lanes.packs import (
    as_packs,
    compiled,
    conj,
    filled,
    load,
    real,
    sqrt,
    step,
    store,
    where,
)
from tprod.facewise.routines.lanes.vectors import dot, subtract, triangle_row


@step
def _make_reflector(x: Any, eps: float) -> Any:
    """Overwrite x with the u that takes it to (0, ..., 0, β), and give τ and the real β."""
    last, norm = x[len(x) - 1], sqrt(real(dot(x, x)))
    is_zero, zero = norm < eps**2, filled(x, 0)
    beta = where(real(last) < 0, norm, -norm)
    gap = last - beta
    scale = where(is_zero, zero, conj(gap) / real(gap * conj(gap)))
    for i in range(len(x) - 1):
        x[i] *= scale
    x[len(x) - 1] = filled(x, 1)
    return where(is_zero, zero, -gap / beta), beta


@step
def _reduce(A: Any, d: Any, e: Any, room: Any, eps: float) -> None:
    """Each step's update A −= vwᴴ + wvᴴ waits for the next step's product Au, to share its pass."""
    scales, v, w, y = room[0], room[1], room[2], room[3]
    zero = filled(A, 0)
    for i in range(len(d)):
        scales[i] = v[i] = w[i] = zero
        e[i] = filled(e, 0)
    for j in range(len(d) - 1, -1, -1):
        last = triangle_row(A, j)
        subtract(v[: j + 1], conj(w[j]), last)
        subtract(w[: j + 1], conj(v[j]), last)
        d[j], u = real(last[j]), last[:j]
        if j == 0:
            break
        scales[j - 1], e[j - 1] = _make_reflector(u, eps)
        for k in range(j):
            column, v_k, w_k, u_k, total = triangle_row(A, k), conj(v[k]), conj(w[k]), u[k], zero
            for i in range(k):
                column[i] = entry = column[i] - v[i] * w_k - w[i] * v_k
                y[i] += entry * u_k
                total += conj(entry) * u[i]
            column[k] -= v[k] * w_k + w[k] * v_k
            y[k] = total + real(column[k]) * u_k
        for i in range(j):
            v[i], w[i] = u[i], scales[j - 1] * y[i]
        subtract(u, 0.5 * scales[j - 1] * dot(w[:j], u), w)


@compiled
def reduce_stack(
    lower: Any, factors: Any, values: Any, diagonal: Any, beside: Any, scales: Any, *rooms: Any
) -> None:
    """Fill the last four from `factors` times the faces, and leave the reflectors in `lower`."""
    A, room, both = as_packs(rooms[0]), as_packs(rooms[1]), as_packs(rooms[2])
    d, e, size, eps = both[0], both[1], lower.shape[1], np.finfo(values.dtype).eps
    for first in range(0, len(lower), LANES):
        load(d[:1], factors, first)
        for j in range(size):
            load(triangle_row(A, j), lower[:, j], first)
        for i in range(len(A)):
            A[i] *= d[0]
        _reduce(A, d, e, room, eps)
        for j in range(size):
            store(triangle_row(A, j), lower[:, j], first)
        store(room[0], scales, first)
        store(d, diagonal, first)
        store(e, beside, first)
        tridiagonal.eigenvalues(d, e, eps)
        store(d, values, first)


@compiled
def vectors_of_stack(
    values: Any, diagonal: Any, beside: Any, reflectors: Any, scales: Any, vectors: Any, *rooms: Any
) -> None:
    """Fill the rows of each face of `vectors` with the eigenvectors of its first `values`."""
    reals, turned = as_packs(rooms[0]), as_packs(rooms[1])
    (count, number, size), eps = vectors.shape, np.finfo(values.dtype).eps
    wanted, d, e = reals[number], reals[number + 1], reals[number + 2]
    u, taus = turned[number], turned[number + 1]
    for first in range(0, count, LANES):
        load(wanted, values, first)
        load(d, diagonal, first)
        load(e, beside, first)
        tridiagonal.eigenvectors(d, e, wanted, reals[:number], reals[number + 3 :], eps)
        for k in range(number):
            for i in range(size):
                turned[k, i] = reals[k, i] + filled(u, 0)
        load(taus, scales, first)
        for j in range(1, size):
            load(u[: j - 1], reflectors[:, j], first)
            u[j - 1] = filled(u, 1)
            for k in range(number):
                subtract(u[:j], taus[j - 1] * dot(u[:j], turned[k]), turned[k])
        for k in range(number):
            store(turned[k], vectors[:, k], first)
