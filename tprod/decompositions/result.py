"""The result of every t-SVD."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tprod.algebra.diagonal import diagonal_tensor
from tprod.algebra.mtensor import MTensor
from tprod.algebra.operands import Operand
from tprod.arrays import (
    Array,
    cast,
    conj,
    convert_like,
    detach,
    export,
    frobenius_norm,
    is_complex,
    is_torch,
    namespace,
    to_numpy,
)
from tprod.facewise.routines.primitives import adjoint
from tprod.runtime.threads import split
from tprod.transforms import Domain, Transform
from tprod.transforms.product import multiply_faces, multiply_into_tensor


def lazily(compute: Callable[[Any], Array]) -> Any:
    """A cached property, unless under autograd: a first use in `no_grad` would detach it."""

    @functools.wraps(compute)
    def get(fit: Any) -> Array:
        kept = vars(fit).get(compute.__name__)
        if kept is None:
            kept = compute(fit)
            if not fit._is_tracked:
                vars(fit)[compute.__name__] = kept
        return kept

    return property(get)


class TSVD:
    """A ≈ U ⋆ S ⋆ transpose(V), with orthonormal U and V and f-diagonal S.

    It unpacks as `U, S, V`, which are arrays like A. They are transformed back on first use, so
    `to_tensor()`, `factors` and the errors cost nothing for factors that are never asked for.
    """

    _iterations: Array | None = None
    _measured_error: float | None = None
    _source: Array | None = None
    _is_tracked = False
    _was_torch = False
    _is_promoted = False

    def __init__(
        self,
        domain: Domain,
        left: Array,
        values: Array,
        right_h: Array,
        remainders: Array,
        iterations: Array | None = None,
    ) -> None:
        """The faces' U, σ and Vᴴ, and the norm (faces, 1) of what they leave of each face."""
        self.domain = domain
        self._left, self._right_h = cast(left, domain.face_dtype), cast(right_h, domain.face_dtype)
        self._values, self._remainders, self._iterations = values, remainders, iterations

    def tie_to(self, given: Operand, projects_rows: bool) -> "TSVD":
        """Take from the decomposed tensor what the factors alone cannot supply."""
        self._was_torch = given.was_torch
        self._is_promoted = self.domain.dtype.kind == "c" and not is_complex(given.array)
        if given.is_tracked:
            self._is_tracked = True
            self._source, self._projects_rows = given.transformed().faces, projects_rows
        if self.domain.gain is None:
            self._measured_error = self._measure_error(given.tensor())
        return self

    @property
    def transform(self) -> Transform | tuple[Transform, ...]:
        """The transform that the factors multiply under, which "hosvd" took from the data."""
        return self.domain.transform

    @property
    def shape(self) -> tuple[int, ...]:
        return (self._left.shape[1], self._right_h.shape[2], *self.domain.tubes)

    @property
    def rank(self) -> int:
        """The number of singular tubes."""
        return self._values.shape[1]

    @property
    def multirank(self) -> Array:
        """How many singular triplets each transformed face keeps, as a NumPy array `tubes`."""
        return self.domain.over_all_faces(self._ranks)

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
        return count * (2 if self._is_promoted else 1)

    def left_faces(self) -> Array:
        """U in the transform domain, as (faces, m, rank) with one face of each conjugate pair."""
        return self._export(self._left)

    def face_factors(self) -> list[tuple[Array, Array, Array]]:
        """U (m, ρ), σ (ρ,) and V (p, ρ) of every transformed face, each at its own rank ρ."""
        pairing, ranks = self.domain.pairing, self._ranks.tolist()
        left, values, right_h = map(self._export, self._packed())
        stored = list(
            zip(*(_pieces(x, ranks) for x in (left.T, values, conj(right_h).T)), strict=True)
        )
        mirrored = stored
        if pairing.is_conjugated.any():
            mirrored = list(
                zip(*(_pieces(x, ranks) for x in (conj(left).T, values, right_h.T)), strict=True)
            )
        faces = zip(pairing.source.tolist(), pairing.is_conjugated.tolist(), strict=True)
        return [(mirrored if is_conjugated else stored)[face] for face, is_conjugated in faces]

    @functools.cached_property
    def _ranks(self) -> Array:
        return np.full(self.domain.count, self.rank)

    def _slots(self, like: Array) -> tuple[Array, ...]:
        """The face and the column of each kept triplet."""
        slots = (np.arange(self.rank) < self._ranks[:, None]).nonzero()
        return tuple(convert_like(index, like) for index in slots)

    def _packed(self) -> tuple[Array, Array, Array]:
        """The kept triplets, face after face: U's columns as rows, σ, and the rows of Vᴴ."""
        kept = self._slots(self._values)
        return self._left.mT[kept], self._values[kept], self._right_h[kept]

    @lazily
    def U(self) -> Array:
        """The left singular tensor, (m, rank, *tubes)."""
        return self._export(self.domain.to_tensor(self._left))

    @lazily
    def S(self) -> Array:
        """The f-diagonal tensor of singular tubes, (rank, rank, *tubes)."""
        tubes = self.domain.to_tensor(cast(self._values[..., None], self.domain.face_dtype))
        return self._export(
            diagonal_tensor(tubes[:, 0], self._left.shape[2], self._right_h.shape[1])
        )

    @lazily
    def V(self) -> Array:
        """The right singular tensor, (p, rank, *tubes)."""
        return self._export(self.domain.to_tensor(adjoint(self._right_h)))

    @property
    def factors(self) -> tuple[MTensor, MTensor, MTensor]:
        """U, S and V as MTensors, so that A ≈ `U @ S @ V.H`."""
        middle = diagonal_tensor(self._values.T, self._left.shape[2], self._right_h.shape[1])
        faces = self._left, namespace(middle).moveaxis(middle, 2, 0), adjoint(self._right_h)
        U, S, V = (MTensor.from_faces(self._export(stack), self.domain) for stack in faces)
        return U, S, V

    @property
    def singular_values(self) -> Array:
        """The falling singular values of every transformed face, of shape (rank, *tubes)."""
        return self._export(self.domain.over_all_faces(self._values))

    @property
    def power_iterations(self) -> Array | None:
        """How many each face of a randomized t-SVD got, of shape `tubes`."""
        if self._iterations is None:
            return None
        return self._export(self.domain.over_all_faces(self._iterations))

    @property
    def relative_error(self) -> float:
        """‖A − to_tensor()‖ / ‖A‖ in the Frobenius norm, to within rounding; 0 if A is zero."""
        if self._measured_error is not None:
            return self._measured_error
        return float(self.errors_by_rank()[-1])

    def errors_by_rank(self) -> Array:
        """The relative error of keeping 0, 1, ..., `rank` singular tubes, as a NumPy array."""
        dropped = self._dropped_norms()[1]
        return dropped / (dropped[0] or 1)

    @property
    def norm(self) -> float:
        """The Frobenius norm of A."""
        scale, dropped = self._dropped_norms()
        return float(scale * dropped[0])

    def _dropped_norms(self) -> tuple[float, Array]:
        """A scale, and in units of it the norm of all that each rank leaves out."""
        gain = self.domain.require_unitary("adding up the faces' errors")
        sizes = np.hstack([to_numpy(self._values), to_numpy(self._remainders)]).astype(np.float64)
        scale = float(sizes.max()) or 1
        weighted = sizes / scale * np.sqrt(self.domain.pairing.multiplicity / gain)[:, None]
        return scale, np.hypot.accumulate(frobenius_norm(weighted, axis=(0,))[::-1])[::-1]

    def _thin(self) -> tuple[Array, Array]:
        """U and Vᴴ, without what `full_matrices` adds."""
        if self._left.shape[2] == self._right_h.shape[1]:
            return self._left, self._right_h
        return self._left[..., : self.rank], self._right_h[:, : self.rank]

    def to_tensor(self) -> Array:
        """The approximation U ⋆ S ⋆ transpose(V)."""
        left, right_h = self._thin()
        if self._source is None:
            weighted = left * self._values[:, None, :]
            return self._export(multiply_into_tensor(self.domain, weighted, right_h))
        # As a projection of A, it has the right derivative at repeated and zero singular values.
        if self._projects_rows:
            faces = multiply_faces(multiply_faces(self._source, adjoint(right_h)), right_h)
        else:
            faces = multiply_faces(left, multiply_faces(adjoint(left), self._source))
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

    def _export(self, result: Array) -> Array:
        return export(result, self._was_torch)

    def _measure_error(self, tensor: Array) -> float:
        """The faces' errors do not add up to the tensor's unless M is unitary."""
        left, right_h = map(detach, self._thin())
        weighted = left * detach(self._values)[:, None, :]
        errors, sizes = [], []
        for rows in split(len(tensor), len(tensor) // 8):
            original = cast(detach(tensor[rows]), self.domain.dtype)
            rebuilt = multiply_into_tensor(self.domain, weighted[:, rows], right_h)
            errors.append(float(frobenius_norm(detach(rebuilt) - original)))
            sizes.append(float(frobenius_norm(original)))
        return float(np.hypot.reduce(errors) / (np.hypot.reduce(sizes) or 1))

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


def _pieces(array: Array, lengths: list[int]) -> Sequence[Array]:
    """Views of consecutive parts of the last axis."""
    if is_torch(array):
        return array.split(lengths, dim=-1)
    return [
        array[..., a:b] for a, b in itertools.pairwise(itertools.accumulate(lengths, initial=0))
    ]
