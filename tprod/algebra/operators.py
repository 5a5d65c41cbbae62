"""The ⋆M product as a SciPy `LinearOperator`, for iterative solvers."""

import math
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from tprod.algebra.operands import operand
from tprod.arrays import Array, cast, require_count, to_numpy
from tprod.transforms import Domain, TransformLike, domain_for
from tprod.transforms.product import multiply_faces


def linear_operator(
    A: Any, transform: TransformLike | None = None, *, columns: int = 1
) -> LinearOperator:
    """The map X ↦ A ⋆ X and its adjoint, for the solvers of SciPy and PyLops.

    A is transformed once. The operator works on NumPy vectors, wherever A is.

    Args:
        A: A tensor (m, p, *tubes).
        transform: M, which is "fft" unless A is an `MTensor`.
        columns: The q of X's shape (p, q, *tubes).

    Returns:
        An operator that takes `X.ravel()` to `(A ⋆ X).ravel()`. Its adjoint is the true one under
        every M, which is the product with `transpose(A)` only if M's rows are orthogonal.

    >>> linear_operator([[[1, 2, 3]]]).matvec([0, 1, 0]).round(12)
    array([3., 1., 2.])
    """
    given, columns = operand(A, transform).untracked(), require_count("columns", columns)
    domain = given.domain
    if domain.is_trainable:
        raise ValueError("transform requires gradients, which SciPy cannot follow; detach it")
    faces = to_numpy(given.faces)
    forth, back = _Product(domain, faces), _adjoint_product(domain, faces)
    shape = tuple(side * columns * math.prod(domain.tubes) for side in given.shape[:2])
    return LinearOperator(shape, forth, back, forth, domain.dtype, back)


class _Product:
    """The product with these faces, of a flattened tensor or of each column of a matrix of them."""

    def __init__(self, domain: Domain, faces: Array, is_real: bool = False) -> None:
        self.domain, self.faces = domain, faces
        self.is_real = is_real or domain.dtype.kind == "f"

    def __call__(self, vectors: Array) -> Array:
        if self.is_real and vectors.dtype.kind == "c":
            return self(vectors.real) + 1j * self(vectors.imag)
        domain, (_, rows, inner), count = self.domain, self.faces.shape, vectors[0].size
        tensor = np.asarray(vectors).reshape(inner, -1, count).mT.reshape(inner, -1, *domain.tubes)
        product = domain.to_tensor(multiply_faces(self.faces, domain.to_faces(tensor)))
        product = product.reshape(rows, count, -1).mT.reshape(-1, count)
        return product.real if self.is_real else product


def _adjoint_product(domain: Domain, faces: Array) -> _Product:
    """The adjoint of M⁻¹ Â M is Mᴴ Âᴴ M⁻ᴴ, which is a product under the transform M⁻ᴴ."""
    if domain.row_gain is not None:
        return _Product(domain, faces.conj().mT)
    transforms = tuple(
        one if one.gain(length) else np.linalg.inv(one.matrix(length)).conj().T
        for one, length in zip(domain.transforms, domain.tubes or (1,), strict=True)
    )
    dual = domain_for(transforms, domain.tubes, domain.dtype, may_project=True)
    # Rounding in the inverse can change which faces are seen to pair up.
    stack = faces[domain.pairing.source[dual.pairing.stored]]
    is_conjugated = domain.pairing.is_conjugated[dual.pairing.stored, None, None]
    stack = cast(np.where(is_conjugated, stack, stack.conj()).mT, dual.face_dtype)
    return _Product(dual, stack, domain.dtype.kind == "f")
