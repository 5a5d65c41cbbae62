"""The result of every t-SVD."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tprod.algebra.diagonal import diagonal_tensor
from tprod.algebra.mtensor import MTensor
from tprod.algebra.operands import Operand
from tprod.arrays import Array, cast, conj, detach, frobenius_norm, is_complex, namespace, to_numpy
from tprod.arrays.libraries import pieces
from tprod.facewise.routines.primitives import adjoint
from tprod.facewise.triplets import Ragged, Truncation
from tprod.runtime.threads import split
from tprod.transforms import Domain, Transform
from tprod.transforms.product import multiply_faces, multiply_into_tensor


class Origin(NamedTuple):
    """What a t-SVD knows of its tensor and its method, beyond the triplets."""

    ranks: Array | None = None
    """Each face's own rank, where the triplets are padded with zeros past it."""
    iterations: Array | None = None
    """Each face's power iterations, if it is randomized."""
    measured_error: float | None = None
    """Where M is not unitary, so that the faces' errors do not add up to the tensor's."""
    is_promoted: bool = False
    """Whether a real tensor has complex factors."""
    tracked_faces: Array | None = None
    """The tensor's faces, under autograd."""
    is_sketched: bool = False
    """Whether the approximation is only UUᴴA. The exact t-SVD's is AVVᴴ too."""
    keeps_all: bool = False
    """Whether no rank was asked for, so that an update keeps everything too."""
    outside: float = 0.0
    """The norm of the part of the tensor that a projected M drops."""
    norm: float | None = None
    """The tensor's, where M is not unitary."""
    sketch_error: float = 0.0
    """The part of `face_error()` that a sketch left, which later updates are not orthogonal to."""


def _lazily(compute: Callable[[Any], Array]) -> Any:
    """A cached property, unless under autograd: a first use in `no_grad` would detach it."""

    @functools.wraps(compute)
    def get(fit: "TSVD") -> Array:
        kept = vars(fit).get(compute.__name__)
        if kept is None:
            kept = compute(fit)
            if not getattr(fit.triplets.values, "requires_grad", False):
                vars(fit)[compute.__name__] = kept
        return kept

    return property(get)


def _aligned(total: Array, part: float) -> Array:
    """The largest norm that a sum can have, of a `part` and a rest whose squares add to total²."""
    return part + np.sqrt(np.maximum(total - part, 0)) * np.sqrt(total + part)


class TSVD:
    """A ≈ U ⋆ S ⋆ transpose(V), with orthonormal U and V and f-diagonal S.

    It unpacks as `U, S, V`, which are arrays like A. They are transformed back on first use, so
    `to_tensor()`, `factors` and the errors cost nothing for factors that are never asked for.
    """

    def __init__(
        self, domain: Domain, triplets: Truncation | Ragged, origin: Origin | None = None
    ) -> None:
        left, right_h = (cast(x, domain.face_dtype) for x in (triplets.left, triplets.right_h))
        self.domain, self.origin = domain, origin or Origin()
        self.triplets = triplets._replace(left=left, right_h=right_h)

    @staticmethod
    def of(
        given: Operand,
        triplets: Truncation | Ragged,
        iterations: Array | None = None,
        is_sketched: bool = False,
        keeps_all: bool = False,
    ) -> "TSVD":
        """The result for a user's tensor, from the triplets of its faces."""
        domain = given.domain
        origin = Origin(
            iterations=iterations,
            is_promoted=domain.dtype.kind == "c" and not is_complex(given.array),
            tracked_faces=given.faces if given.is_tracked else None,
            is_sketched=is_sketched,
            keeps_all=keeps_all,
            outside=given.outside,
        )
        fit = TSVD(domain, triplets, origin)
        if domain.row_gain is None:
            error, norm = fit._measure_error(given.tensor())
            fit.origin = origin._replace(measured_error=error / (norm or 1), norm=norm)
        return fit

    def update(self, more: Any, rank: int | None = None) -> "TSVD":
        """The t-SVD of A with further lateral slices, which needs nothing of A but this result.

        It is the best approximation of this one and the new slices together, and so exact while
        nothing is dropped. Only the work on V grows with the slices that were seen before.

        Args:
            more: The slices (m, q, *tubes). They are taken in the precision of this result.
            rank: The most singular tubes to keep. By default as many as now, or all if this
                t-SVD was given neither a rank nor an error.

        Returns:
            A new `TSVD`, whose `relative_error` is that of all slices so far.
        """
        from tprod.decompositions.updating import updated

        return updated(self, more, rank)

    def map_arrays(self, convert: Callable[[Array], Array]) -> "TSVD":
        """The same result with its factors in another library."""
        left, values, right_h = map(
            convert, (self.triplets.left, self.triplets.values, self.triplets.right_h)
        )
        iterations = None if self.origin.iterations is None else convert(self.origin.iterations)
        triplets = self.triplets._replace(left=left, values=values, right_h=right_h)
        return TSVD(self.domain, triplets, self.origin._replace(iterations=iterations))

    @_lazily
    def padded(self) -> Truncation:
        """The triplets, with zeros up to the largest rank."""
        return self.triplets.padded() if isinstance(self.triplets, Ragged) else self.triplets

    @property
    def face_ranks(self) -> Array:
        """The rank of each stored face, in NumPy."""
        if isinstance(self.triplets, Ragged):
            return self.triplets.ranks
        ranks = self.origin.ranks
        return np.full(self.domain.count, self.rank) if ranks is None else ranks

    @property
    def _values(self) -> Array:
        """σ (faces, rank), without padding the vectors."""
        triplets = self.triplets
        return triplets.pad(triplets.values) if isinstance(triplets, Ragged) else triplets.values

    @property
    def transform(self) -> Transform | tuple[Transform, ...]:
        """The transform that the factors multiply under, which "hosvd" took from the data."""
        return self.domain.transform

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.triplets.left.shape[1], self.triplets.right_h.shape[-1], *self.domain.tubes)

    @property
    def rank(self) -> int:
        """The number of singular tubes."""
        if isinstance(self.triplets, Ragged):
            return max(1, int(self.triplets.ranks.max()))
        return self.triplets.values.shape[1]

    @property
    def _widths(self) -> tuple[int, int]:
        """The columns of U and of V, which are more than the rank with `full_matrices`."""
        left, _, right_h, _ = self.padded
        return left.shape[2], right_h.shape[1]

    @property
    def multirank(self) -> Array:
        """How many singular triplets each transformed face keeps, as a NumPy array `tubes`."""
        return self.domain.over_all_faces(self.face_ranks)

    @property
    def storage(self) -> int:
        """How many numbers of A's kind define the approximation.

        A triplet takes m + p, since σ goes into a vector. The rows of an explicit M that are used
        count too.
        """
        ranks, (rows, columns) = np.atleast_1d(self.multirank), self.shape[:2]
        count = int(ranks.sum()) * (rows + columns)
        for axis, transform in enumerate(self.domain.transforms):
            used = np.moveaxis(ranks, axis, 0).reshape(ranks.shape[axis], -1).any(axis=1)
            count += int(used.sum()) * (transform.length or 0)
        return count * (2 if self.origin.is_promoted else 1)

    def left_faces(self) -> Array:
        """U in the transform domain, as (faces, m, rank) with one face of each conjugate pair."""
        return self.padded.left

    def face_factors(self) -> list[tuple[Array, Array, Array]]:
        """U (m, ρ), σ (ρ,) and V (p, ρ) of every transformed face, each at its own rank ρ."""
        pairing, ranks, packed = self.domain.pairing, self.face_ranks.tolist(), self.triplets
        packed = packed if isinstance(packed, Ragged) else packed.ragged(self.face_ranks)
        left, values, right_h = packed.left, packed.values, packed.right_h
        stored = list(
            zip(*(pieces(x, ranks) for x in (left.T, values, conj(right_h).T)), strict=True)
        )
        mirrored = stored
        if pairing.is_conjugated.any():
            mirrored = list(
                zip(*(pieces(x, ranks) for x in (conj(left).T, values, right_h.T)), strict=True)
            )
        faces = zip(pairing.source.tolist(), pairing.is_conjugated.tolist(), strict=True)
        return [(mirrored if is_conjugated else stored)[face] for face, is_conjugated in faces]

    @_lazily
    def U(self) -> Array:
        """The left singular tensor, (m, rank, *tubes)."""
        return self.domain.to_tensor(self.padded.left)

    @_lazily
    def S(self) -> Array:
        """The f-diagonal tensor of singular tubes, (rank, rank, *tubes)."""
        tubes = self.domain.to_tensor(cast(self._values[..., None], self.domain.face_dtype))
        return diagonal_tensor(tubes[:, 0], *self._widths)

    @_lazily
    def V(self) -> Array:
        """The right singular tensor, (p, rank, *tubes)."""
        return self.domain.to_tensor(adjoint(self.padded.right_h))

    @property
    def factors(self) -> tuple[MTensor, MTensor, MTensor]:
        """U, S and V as MTensors, so that A ≈ `U @ S @ V.H`."""
        middle = diagonal_tensor(self._values.T, *self._widths)
        faces = (
            self.padded.left,
            namespace(middle).moveaxis(middle, 2, 0),
            adjoint(self.padded.right_h),
        )
        U, S, V = (MTensor.from_faces(stack, self.domain) for stack in faces)
        return U, S, V

    @property
    def singular_values(self) -> Array:
        """The falling singular values of every transformed face, of shape (rank, *tubes)."""
        return self.domain.over_all_faces(self._values)

    @property
    def power_iterations(self) -> Array | None:
        """How many each face of a randomized t-SVD got, of shape `tubes`."""
        if self.origin.iterations is None:
            return None
        return self.domain.over_all_faces(self.origin.iterations)

    @property
    def relative_error(self) -> float:
        """‖A − to_tensor()‖ / ‖A‖ in the Frobenius norm, to within rounding; 0 if A is zero.

        Where `error_is_bound`, the error is at most this.
        """
        if self.origin.measured_error is not None:
            return self.origin.measured_error
        if self.domain.row_gain is None:
            kept = _aligned(self.face_error(), self.origin.sketch_error) * self.domain.inverse_norm
            return math.hypot(kept, self.origin.outside) / (self.norm or 1)
        return float(self.errors_by_rank()[-1])

    @property
    def error_is_bound(self) -> bool:
        """True after an update of a randomized t-SVD, or of one under an M that is not unitary."""
        is_unmeasured = self.domain.row_gain is None and self.origin.measured_error is None
        return is_unmeasured or self.origin.sketch_error > 0

    def face_error(self) -> float:
        """The norm of what the triplets leave of all faces."""
        weights = np.sqrt(self.domain.pairing.multiplicity)
        return float(frobenius_norm(weights * to_numpy(self.triplets.remainder)))

    def errors_by_rank(self) -> Array:
        """The relative error of keeping 0, 1, ..., `rank` singular tubes, as a NumPy array."""
        scale, dropped = self._dropped_norms()
        if self.origin.sketch_error:
            part = self.origin.sketch_error * self.domain.inverse_norm / scale
            dropped[1:] = _aligned(dropped[1:], part)
        return dropped / (dropped[0] or 1)

    @property
    def norm(self) -> float:
        """The Frobenius norm of A."""
        if self.origin.norm is not None:
            return self.origin.norm
        scale, dropped = self._dropped_norms()
        return float(scale * dropped[0])

    def _dropped_norms(self) -> tuple[float, Array]:
        """A scale, and in units of it the norm of all that each rank leaves out."""
        gain = self.domain.require_orthogonal_rows("adding up the faces' errors")
        sizes = np.hstack(
            [to_numpy(self._values), to_numpy(self.triplets.remainder)[:, None]], dtype=np.float64
        )
        scale = max(float(sizes.max()), self.origin.outside) or 1
        weighted = sizes / scale * np.sqrt(self.domain.pairing.multiplicity / gain)[:, None]
        dropped = np.hypot.accumulate(frobenius_norm(weighted, axis=(0,))[::-1])[::-1]
        return scale, np.hypot(dropped, self.origin.outside / scale)

    def thin_faces(self) -> tuple[Array, Array]:
        """U and Vᴴ, without what `full_matrices` adds."""
        left, values, right_h, _ = self.padded
        if left.shape[2] == right_h.shape[1]:
            return left, right_h
        return left[..., : values.shape[1]], right_h[:, : values.shape[1]]

    def to_tensor(self) -> Array:
        """The approximation U ⋆ S ⋆ transpose(V)."""
        (left, right_h), source = self.thin_faces(), self.origin.tracked_faces
        if source is None:
            weighted = left * self._values[:, None, :]
            return multiply_into_tensor(self.domain, weighted, right_h)
        # As a projection of A, it has the right derivative at repeated and zero singular values.
        if self.shape[0] >= self.shape[1] and not self.origin.is_sketched:
            faces = multiply_faces(multiply_faces(source, adjoint(right_h)), right_h)
        else:
            faces = multiply_faces(left, multiply_faces(adjoint(left), source))
        return self.domain.to_tensor(faces)

    def to_arrays(self) -> dict[str, Array]:
        """U, S, V and the singular values in NumPy, and each M that no name stands for.

        The matrix of the first tube axis is "M", and those of further ones "M3", "M4" and so on.
        """
        arrays = {name: to_numpy(getattr(self, name)) for name in (*"USV", "singular_values")}
        for axis, transform in enumerate(self.domain.transforms, start=2):
            if transform.length is not None:
                arrays["M" if axis == 2 else f"M{axis}"] = transform.matrix(transform.length)
        return arrays

    def _measure_error(self, tensor: Array) -> tuple[float, float]:
        """The norms of the error and the tensor. The faces' add up to them only if M is unitary."""
        left, right_h = map(detach, self.thin_faces())
        weighted = left * detach(self._values)[:, None, :]
        errors, sizes = [], []
        for rows in split(len(tensor), len(tensor) // 8):
            original = cast(detach(tensor[rows]), self.domain.dtype)
            rebuilt = multiply_into_tensor(self.domain, weighted[:, rows], right_h)
            errors.append(float(frobenius_norm(detach(rebuilt) - original)))
            sizes.append(float(frobenius_norm(original)))
        return math.hypot(*errors), math.hypot(*sizes)

    def __iter__(self) -> Iterator[Array]:
        return iter((self.U, self.S, self.V))

    def __len__(self) -> int:
        return 3

    def __getitem__(self, index: int | slice) -> Array:
        names = "USV"[index]
        return (
            tuple(getattr(self, n) for n in names)
            if isinstance(index, slice)
            else getattr(self, names)
        )

    def __repr__(self) -> str:
        return (
            f"TSVD(shape={self.shape}, rank={self.rank}, transform={self.transform}, "
            f"relative_error={self.relative_error:.3g})"
        )
