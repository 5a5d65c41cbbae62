"""Passes over a stack of tall faces T, which comes as blocks of rows.

The faces of a wide tensor are transposed. Each pass gives something small: its size does not grow
with the rows, but for one small matrix for each block.
"""

import copy
import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tprod.arrays import Array, cast, lazy
from tprod.facewise.orthonormal import orthonormalise
from tprod.facewise.routines.primitives import adjoint, adjoint_times, lower_gram
from tprod.facewise.scaling import rescale
from tprod.facewise.signs import sign_weights
from tprod.facewise.svd import residual_energy
from tprod.facewise.triplets import Triplets
from tprod.runtime.kernels import Kernel
from tprod.runtime.schedule import map_faces
from tprod.transforms import Domain


class Projection(NamedTuple):
    """T Z = QR, by a tree of QR factorisations (Demmel, Grigori, Hoemmen and Langou, 2012)."""

    upper: Array
    """R."""
    sample: Array
    """QᴴT."""
    weighted: Array
    """Qᴴ times the weights that decide signs."""
    mixers: Array
    """A block's rows of Q are its own orthonormal basis times its square part of these."""
    norms: Array
    """Of T's faces."""


class Stream:
    def __init__(self, A: Array, domain: Domain, width: int) -> None:
        """`width` is the most columns that T will be multiplied by."""
        self.domain, self.is_wide = domain, A.shape[0] < A.shape[1]
        self.side = min(A.shape[:2])
        tall = lazy.in_blocks(A.swapaxes(0, 1) if self.is_wide else A, 0, 2 * width)
        self.lengths = tall.chunks[0]
        self._blocks, self._domain = tall.to_delayed().ravel(), lazy.shared(domain)
        stops = np.cumsum(self.lengths).tolist()
        self._rows = [slice(stop - n, stop) for stop, n in zip(stops, self.lengths, strict=True)]

    def each(self, job: Callable[..., Any], *arguments: Any) -> list[Any]:
        """A task `job(domain, block, rows, *arguments)` for each block. Lists give one to each."""
        nodes = [
            x if isinstance(x, list) else [lazy.shared(x)] * len(self._rows) for x in arguments
        ]
        return [
            lazy.task(job, self._domain, *own)
            for own in zip(self._blocks, self._rows, *nodes, strict=True)
        ]

    def total(
        self, merge: Callable[[Any, Any], Any], job: Callable[..., Any], *arguments: Any
    ) -> Any:
        return lazy.compute(lazy.reduce_in_pairs(merge, self.each(job, *arguments)))[0]

    def gram(self, faces: slice) -> Array:
        """The lower triangles of TᴴT."""
        return self.total(operator.add, _gram, faces)

    def triangle(self, faces: slice) -> Array:
        """R of T = QR, which unlike the Gram matrix keeps the small singular values."""
        return self.total(_stacked_triangle, _triangle, faces)

    def sketch(self, width: int, rng: np.random.Generator) -> Array:
        """Tᴴ times the standard normal matrix that `rng` would draw. Each task draws its rows."""
        starts = []
        for length in self.lengths:
            starts.append(lazy.shared(copy.deepcopy(rng)))
            rng.standard_normal((length, width))
        return self.total(operator.add, _sketch, starts, width)

    def project(self, right: Array) -> Projection:
        return self.total(functools.partial(_merge, self.domain.real_faces), _project, right)

    def left_blocks(self, right: Array, mixers: Array) -> list[Any]:
        """Tasks for the blocks of QX, given `Projection.mixers` times X."""
        return self.each(_left, right, self._for_each_block(mixers))

    def residuals(self, right: Array, mixers: Array, values: Array, right_h: Array) -> Array:
        """‖T − UΣVᴴ‖ for each face, where U is as `left_blocks` gives it."""
        return self.total(np.hypot, _residual, right, self._for_each_block(mixers), values, right_h)

    def _for_each_block(self, mixers: Array) -> list[Any]:
        return [lazy.shared(x) for x in np.split(mixers, len(self._rows), axis=1)]


def _gram(domain: Domain, block: Array, rows: slice, faces: slice) -> Array:
    stack = domain.to_faces(block)[faces]
    real = None if domain.real_faces is None else domain.real_faces[faces]
    return map_faces(Kernel(lower_gram, bound_by="scipy"), stack, real=real)


def _triangle(domain: Domain, block: Array, rows: slice, faces: slice) -> Array:
    return _stacked_triangle(domain.to_faces(block)[faces])


def _stacked_triangle(*stacks: Array) -> Array:
    return map_faces(lambda x: np.linalg.qr(x, mode="r"), np.concatenate(stacks, axis=1))


def _sketch(
    domain: Domain, block: Array, rows: slice, rng: np.random.Generator, width: int
) -> Array:
    matrix = cast(copy.deepcopy(rng).standard_normal((len(block), width)), domain.face_dtype)
    return map_faces(lambda x: adjoint_times(x, matrix), domain.to_faces(block))


def _project(domain: Domain, block: Array, rows: slice, right: Array) -> Projection:
    def kernel(stack: Array, right: Array) -> Projection:
        scaled = rescale(stack)
        basis, image = _basis(scaled.stack, right)
        basis_h, weights = adjoint(basis), sign_weights(rows).astype(basis.real.dtype)
        upper = basis_h @ image
        return Projection(
            upper if scaled.scale is None else upper * scaled.scale[:, None, None],
            sample=basis_h @ stack,
            weighted=basis_h @ weights[:, None],
            mixers=np.broadcast_to(np.eye(right.shape[2], dtype=upper.dtype), upper.shape),
            norms=scaled.restore(np.sqrt(scaled.energy)),
        )

    return map_faces(kernel, domain.to_faces(block), right, real=domain.real_faces)


def _basis(scaled: Array, right: Array) -> tuple[Array, Array]:
    image = scaled @ right
    return orthonormalise(image), image


def _merge(real: Array | None, first: Projection, second: Projection) -> Projection:
    def kernel(*stacks: Array) -> Projection:
        above, below = Projection(*stacks[: len(first)]), Projection(*stacks[len(first) :])
        basis, upper = np.linalg.qr(np.concatenate([above.upper, below.upper], axis=1))
        top, bottom = np.split(basis, 2, axis=1)
        return Projection(
            upper,
            sample=adjoint(top) @ above.sample + adjoint(bottom) @ below.sample,
            weighted=adjoint(top) @ above.weighted + adjoint(bottom) @ below.weighted,
            mixers=np.concatenate([above.mixers @ top, below.mixers @ bottom], axis=1),
            norms=np.hypot(above.norms, below.norms),
        )

    return map_faces(kernel, *first, *second, real=real)


def _left_of(stack: Array, right: Array, mixer: Array) -> Array:
    return _basis(rescale(stack).stack, right)[0] @ mixer


def _left(domain: Domain, block: Array, rows: slice, right: Array, mixer: Array) -> Array:
    left = map_faces(_left_of, domain.to_faces(block), right, mixer, real=domain.real_faces)
    return cast(left, domain.face_dtype)


def _residual(domain: Domain, block: Array, rows: slice, *factors: Array) -> Array:
    def kernel(stack: Array, right: Array, mixer: Array, values: Array, right_h: Array) -> Array:
        scaled = rescale(stack)
        values = values if scaled.scale is None else values / scaled.scale[:, None]
        triplets = Triplets(_left_of(stack, right, mixer), values, right_h)
        return scaled.restore(np.sqrt(residual_energy(scaled.stack, triplets)))

    return map_faces(kernel, domain.to_faces(block), *factors, real=domain.real_faces)
