"""The QR and Hermitian eigenvalue decompositions."""

from typing import Any, Literal, NamedTuple

from tprod.algebra.diagonal import diagonal_tensor
from tprod.algebra.entry import entry
from tprod.algebra.functions import eigenpairs
from tprod.algebra.mtensor import MTensor
from tprod.algebra.operands import operand
from tprod.arrays import Array, convert_like, namespace, to_numpy
from tprod.decompositions.pivoting import pivot_order
from tprod.facewise import qr as qr_kernels
from tprod.facewise.completion import complete
from tprod.runtime.schedule import map_faces
from tprod.transforms import TransformLike


class QRResult(NamedTuple):
    Q: Any
    R: Any


class PivotedQRResult(NamedTuple):
    Q: Any
    R: Any
    order: Array


class EighResult(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any


@entry("A")
def qr(
    A: Any,
    transform: TransformLike | None = None,
    *,
    mode: Literal["reduced", "complete"] = "reduced",
    pivoting: bool = False,
) -> QRResult | PivotedQRResult:
    """A = Q ⋆ R for A (m, p, *tubes), with orthonormal Q and upper triangular faces in R.

    The diagonal of each transformed face of R is real and non-negative. There is no gradient where
    a face has dependent columns.

    Args:
        A: A tensor (m, p, *tubes).
        transform: M, which is "fft" unless A is an `MTensor`.
        mode: Q has min(m, p) columns, or m if this is "complete".
        pivoting: Reorder the lateral slices, in all faces alike. Each in turn is the one with the
            most energy outside the span of those before it, summed over the faces.

    Returns:
        Q and R. With `pivoting`, also the integers `order` for which A[:, order] = Q ⋆ R.

    >>> qr([[1, 0], [0, 2]], pivoting=True).order
    array([1, 0])
    """
    if mode not in ("reduced", "complete"):
        raise ValueError(f"mode is {mode!r}; use 'reduced' or 'complete'")
    given = operand(A, transform)
    given.require_whole("A = Q ⋆ R")
    if pivoting:
        with given.naming_non_finite():
            order = convert_like(pivot_order(to_numpy(given.faces), given.domain), given.array)
        real = given.domain.real_faces
        basis, upper = map_faces(qr_kernels.qr, given.faces[..., order], real=real)
    else:
        basis, upper = given.map(qr_kernels.qr)
    if mode == "complete":
        xp = namespace(upper)
        upper = xp.concat(
            [upper, xp.zeros_like(basis[:, upper.shape[1] :, :1] * upper[:, :1])], axis=1
        )
        basis = map_faces(complete, basis, real=given.domain.real_faces)
    Q, R = given.in_kind(basis), given.in_kind(upper)
    return PivotedQRResult(Q, R, order) if pivoting else QRResult(Q, R)


@entry("A")
def eigh(A: Any, transform: TransformLike | None = None) -> EighResult:
    """D and Q with A = Q ⋆ D ⋆ transpose(Q), for A (m, m, *tubes) equal to its own transpose.

    Q is unitary, and D is f-diagonal, with real and rising eigenvalues in each transformed face.
    """
    given = operand(A, transform)
    given.require_whole("A = Q ⋆ D ⋆ transpose(Q)")
    values, vectors = eigenpairs(given)
    xp, size = namespace(values), given.shape[0]
    tubes = MTensor.from_faces(values[..., None], given.domain)
    if given.is_transformed:
        faces = xp.moveaxis(diagonal_tensor(values.T, size, size), 2, 0)
        diagonal = MTensor.from_faces(faces, given.domain)
    else:
        diagonal = diagonal_tensor(tubes.to_tensor()[:, 0], size, size)
    return EighResult(diagonal, given.in_kind(vectors))
