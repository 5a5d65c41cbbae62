"""One order of lateral slices for all faces, by the energy that each slice has left.

The energies come from a Cholesky factorisation of each face's Gram matrix, with the same pivots in
all. That resolves only half of the digits, so once those are spent, the chosen slices are projected
out of the faces themselves, and a new round starts on what is left.
"""

import numpy as np

from tprod.arrays import Array
from tprod.facewise.qr import qr
from tprod.facewise.rank import in_double
from tprod.facewise.routines.primitives import adjoint
from tprod.facewise.scaling import face_norms, require_finite_faces
from tprod.runtime.schedule import map_faces
from tprod.runtime.threads import without_blas_threads
from tprod.transforms import Domain
from tprod.transforms.product import multiply_faces

# Shares of a slice's energy at the start of a round. Below the first, the choice would be left to
# rounding. Below the second, the slice adds no direction to that face.
_RESOLVED, _INDEPENDENT = 1e-9, 1e-13


def pivot_order(faces: Array, domain: Domain) -> Array:
    """For NumPy faces: each slice in turn is the one farthest from the span of those before it."""
    require_finite_faces(norms := face_norms(faces))
    scale = float(norms.max()) or 1
    stack, weights = in_double(faces) / scale, domain.pairing.multiplicity.astype(np.float64)
    # What rounding may have left in a single column of each face.
    noise = (domain.rounding_errors(norms).astype(np.float64) / scale) ** 2 / faces.shape[2]
    order, rest, steps = np.arange(0), np.arange(faces.shape[2]), min(faces.shape[1:])
    while True:
        chosen, left = _round(stack, weights, noise, steps - len(order))
        others = np.flatnonzero(np.bincount(chosen, minlength=len(rest)) == 0)
        order, rest = np.append(order, rest[chosen]), rest[others]
        if len(order) == steps or not len(chosen):
            return np.append(order, rest[np.argsort(-left[others], kind="stable")])
        basis = map_faces(qr, stack[..., chosen], real=domain.real_faces).basis
        stack = stack[..., others]
        stack -= multiply_faces(basis, multiply_faces(adjoint(basis), stack))


def _round(stack: Array, weights: Array, noise: Array, most: int) -> tuple[Array, Array]:
    """The columns that can be chosen safely, and the energy that all have left after them."""
    count, rows, columns = stack.shape
    # Of wide faces' Gram matrices only a few rows are needed.
    gram = multiply_faces(adjoint(stack), stack) if columns <= 2 * rows else None
    energies = np.vecdot(stack.mT, stack.mT).real.copy()
    floors = np.maximum(_INDEPENDENT * energies, noise[:, None])
    left = weights @ energies
    least = max(_RESOLVED * left.max(), weights @ noise)
    upper, chosen = np.empty((count, most, columns), stack.dtype), list[int]()

    def choose() -> None:
        for step in range(most):
            if left[best := int(left.argmax())] <= least:
                return
            row = adjoint(stack[..., best, None]) @ stack if gram is None else gram[:, best, None]
            row = (row - adjoint(upper[:, :step, best, None]) @ upper[:, :step])[:, 0]
            pivots = np.where(energies[:, best] > floors[:, best], energies[:, best], np.inf)
            upper[:, step] = row = row * pivots[:, None] ** -0.5
            np.maximum(energies - (row * row.conj()).real, 0, out=energies)
            energies[:, best] = 0
            chosen.append(best)
            left[:] = weights @ energies

    without_blas_threads(16 * rows * columns, choose)
    return np.array(chosen, int), left
