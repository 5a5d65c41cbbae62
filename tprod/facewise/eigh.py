"""The eigenvalues and eigenvectors of Hermitian faces."""

from typing import NamedTuple

import numpy as np

from tprod.arrays import Array, namespace, narrowed, precision, widened
from tprod.facewise.gaps import on_diagonal, over_differences
from tprod.facewise.hermitian import hermitian_part
from tprod.facewise.routines import lapack
from tprod.facewise.routines.primitives import adjoint, hermitian_eigenpairs, suits_lapack
from tprod.facewise.signs import conventional_phases, through_convention
from tprod.runtime.kernels import Derivative, kernel

# NumPy's eigh works in double precision. On larger faces that costs less than a second BLAS.
_LONGEST_IN_SINGLE = 600


class Eigh(NamedTuple):
    values: Array
    """Rising."""
    vectors: Array
    asymmetry: Array
    """The norm of each face's part that is not Hermitian, which is left out."""


def _pull_back(
    _: Array, values: Array, vectors: Array, by_values: Array, by_vectors: Array
) -> Array:
    inverse = adjoint(vectors)
    within = inverse @ through_convention(vectors, by_vectors)
    turns = over_differences((within - adjoint(within)) / 2, values, by_vectors)
    return vectors @ (turns + on_diagonal(by_values)) @ inverse


@kernel(derivative=Derivative(_pull_back, results=2, on_any_device=True), is_one_call=True)
def eigh(stack: Array) -> Eigh:
    xp, (hermitian, asymmetry) = namespace(stack), hermitian_part(stack)
    if suits_lapack(stack) and precision(stack).bits == 32 and len(stack[0]) <= _LONGEST_IN_SINGLE:
        values, vectors = lapack.eigenpairs(hermitian.copy())
    else:
        wide = hermitian if xp is np or stack.is_cpu else widened(hermitian)
        values, vectors = (narrowed(x, stack) for x in hermitian_eigenpairs(wide))
    if xp.isnan(values).any():
        values, vectors = xp.linalg.eigh(hermitian)
    return Eigh(values, vectors * conventional_phases(vectors), asymmetry)
