"""The QR and Hermitian eigenvalue decompositions."""

from typing import Any, Literal, NamedTuple

from tprod.algebra.diagonal import diagonal_tensor
from tprod.algebra.entry import entry
from tprod.algebra.functions import eigenpairs
from tprod.algebra.mtensor import MTensor
from tprod.algebra.operands import operand
from tprod.arrays import namespace
from tprod.facewise import qr as qr_kernels
from tprod.facewise.completion import complete
from tprod.runtime.schedule import map_faces
from tprod.transforms import TransformLike


class QRResult(NamedTuple):
    Q: Any
    R: Any


class EighResult(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any


@entry("A")
def qr(
    A: Any,
    transform: TransformLike | None = None,
    *,
    mode: Literal["reduced", "complete"] = "reduced",
) -> QRResult:
    """A = Q ⋆ R for A (m, p, *tubes), with orthonormal Q and upper triangular faces in R.

    Q has min(m, p) columns, or m if `mode` is "complete". The diagonal of each transformed face of
    R is real and non-negative. There is no gradient where a face has dependent columns.
    """
    if mode not in ("reduced", "complete"):
        raise ValueError(f"mode is {mode!r}; use 'reduced' or 'complete'")
    given = operand(A, transform)
    basis, upper = given.map(qr_kernels.qr)
    if mode == "complete":
        xp = namespace(upper)
        upper = xp.concat(
            [upper, xp.zeros_like(basis[:, upper.shape[1] :, :1] * upper[:, :1])], axis=1
        )
        basis = map_faces(complete, basis, real=given.domain.real_faces)
    return QRResult(given.in_kind(basis), given.in_kind(upper))


@entry("A")
def eigh(A: Any, transform: TransformLike | None = None) -> EighResult:
    """D and Q with A = Q ⋆ D ⋆ transpose(Q), for A (m, m, *tubes) equal to its own transpose.

    Q is unitary, and D is f-diagonal, with real and rising eigenvalues in each transformed face.
    """
    given = operand(A, transform)
    values, vectors = eigenpairs(given)
    xp, size = namespace(values), given.shape[0]
    tubes = MTensor.from_faces(values[..., None], given.domain)
    if given.is_transformed:
        faces = xp.moveaxis(diagonal_tensor(values.T, size, size), 2, 0)
        diagonal = MTensor.from_faces(faces, given.domain)
    else:
        diagonal = diagonal_tensor(tubes.to_tensor()[:, 0], size, size)
    return EighResult(diagonal, given.in_kind(vectors))
