"""The transform that suits the data: M = Uᴴ, where U is the HOSVD factor of the tube axis."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tprod.arrays import (
    Array,
    Constant,
    as_tensor,
    cast,
    lazy,
    namespace,
    require_count,
    require_finite,
    to_numpy,
    working_dtype,
)
from tprod.facewise.completion import block_reflector, complete
from tprod.facewise.routines.primitives import adjoint, direct_svd, lower_gram
from tprod.facewise.signs import conventional_phases
from tprod.runtime.threads import for_each, on_one_thread, split
from tprod.transforms.base import Transform
from tprod.transforms.explicit import Matrix
from tprod.transforms.projected import Projected

_BLOCK_ENTRIES = 2**19


def from_data(tensor: Any, axis: int = 2, *, faces: int | None = None) -> Transform:
    """The unitary M whose rows are the left singular vectors of the unfolding along `axis`.

    It gathers as much of the tensor's energy as can be gathered into the first faces. M is a
    constant: no gradient flows through it to `tensor`.

    Args:
        tensor: The data (m, p, *tubes), which may be a Dask array.
        axis: The tube axis that M is for.
        faces: Keep only this many rows, which gives a `Projected` M. No other of that size keeps
            more of the tensor.

    Returns:
        The transform.

    >>> cube = np.ones((4, 5, 1)) * [3.0, 4.0]
    >>> from_data(cube).matrix(2)[0].round(3)
    array([0.6, 0.8])
    """
    tensor = lazy.checked("tensor", tensor) if lazy.is_dask(tensor) else as_tensor("tensor", tensor)
    tensor = tensor[..., None] if tensor.ndim == 2 else tensor
    if not -tensor.ndim <= axis < tensor.ndim:
        raise ValueError(f"axis is {axis}, but the tensor has {tensor.ndim} axes")
    length = tensor.shape[axis]
    if faces is not None and require_count("faces", faces) > length:
        raise ValueError(f"faces is {faces}, but the tubes on axis {axis} have {length} entries")
    basis = _singular_vectors(tensor, axis)
    if faces is None or faces == length:
        return _quietly(length, lambda: from_basis(basis))
    if faces > basis.shape[1]:  # There are fewer tubes than that, so any further rows will do.
        spares = np.eye(length, faces - basis.shape[1])
        basis = np.hstack([basis, np.linalg.qr(np.hstack([basis, spares])).Q[:, basis.shape[1] :]])
    return Projected(adjoint(basis[:, :faces]))


def _singular_vectors(tensor: Array, axis: int) -> Array:
    """The left ones of the unfolding, as the columns of a NumPy matrix."""
    if lazy.is_dask(tensor):
        return _from_covariance(_streamed_covariance(np.moveaxis(tensor, axis, -1)))
    tubes = np.moveaxis(to_numpy(tensor), axis, -1)
    length, dtype = tubes.shape[-1], np.promote_types(working_dtype(tubes), np.float64)
    has_few_tubes = 2 * (tubes.size // length) < length
    if not has_few_tubes:
        with np.errstate(all="ignore"):
            covariance = _covariance(tubes, 1, dtype)
        if 1e-100 < np.trace(covariance[0]).real < 1e100:
            return _from_covariance(covariance)
    parts = (tubes.real, tubes.imag) if dtype.kind == "c" else (tubes,)
    peak = np.abs([float(f(part)) for part in parts for f in (np.min, np.max)]).max()
    if not np.isfinite(peak):
        require_finite("tensor", tensor)
    scale = max(peak, np.finfo(np.float64).tiny)

    if has_few_tubes:
        unfolding = np.divide(tubes.reshape(1, -1, length), scale, dtype=dtype).mT
        basis = direct_svd(unfolding).left
        return (basis * conventional_phases(basis))[0]
    return _from_covariance(_covariance(tubes, scale, dtype))


def _from_covariance(covariance: Array) -> Array:
    def diagonalise() -> Array:
        basis = np.linalg.eigh(covariance)[1][..., ::-1]
        return (basis * conventional_phases(basis))[0]

    return _quietly(covariance.shape[1], diagonalise)


def _quietly(side: int, task: Callable[[], Any]) -> Any:
    """Small matrices gain nothing from BLAS's threads."""
    return on_one_thread(task) if side <= 512 else task()


def _streamed_covariance(tubes: Array) -> Array:
    """In two passes, of which the first finds the scale."""
    dtype = np.promote_types(working_dtype(tubes), np.float64)
    (peak,) = lazy.compute(abs(tubes.astype(dtype)).max())
    if not np.isfinite(peak):
        raise ValueError("tensor holds NaN or infinity; replace or remove them first")
    blocks = lazy.in_blocks(tubes, int(np.argmax(tubes.shape[:-1]))).to_delayed().ravel()
    parts = [lazy.task(_covariance, block, float(peak) or 1, dtype) for block in blocks]
    return lazy.compute(lazy.reduce_in_pairs(np.add, parts))[0]


def from_basis(basis: Array) -> Transform:
    """A unitary M whose first rows are the adjoint of the orthonormal NumPy columns `basis`."""
    length, count = basis.shape
    if length > max(256, 2 * count):
        return Completed(basis)
    return Matrix(adjoint(complete(basis[None]))[0])


def _covariance(tubes: Array, scale: float, dtype: np.dtype) -> Array:
    """Σ t tᴴ over the tubes, in double precision. M is unitary however inexact this is."""
    length = tubes.shape[-1]
    outermost = int(np.argmax(np.abs(tubes.strides[:-1]) * (np.array(tubes.shape[:-1]) > 1)))
    tubes = np.moveaxis(tubes, outermost, 0)
    blocks = split(len(tubes), max(_BLOCK_ENTRIES, length**2) // tubes[0].size)

    def add_up(share: slice) -> Array:
        total = np.zeros((1, length, length), dtype)
        for block in blocks[share]:
            some = tubes[block].astype(dtype, copy=False)
            total += lower_gram((some if scale == 1 else some / scale).reshape(1, -1, length))
        return total

    return np.conj(sum(for_each(add_up, split(len(blocks), -(-len(blocks) // 4)))))


class Completed(Transform):
    """The unitary M whose first rows are the adjoint of a few orthonormal columns.

    It is applied as a block reflector, so that long tubes need no square matrix.
    """

    length: int

    def __init__(self, basis: Array) -> None:
        self.basis = basis
        self.length, self._count = basis.shape
        normals, weighted, turn = (part[0] for part in block_reflector(basis[None]))
        self._normals, self._weighted = Constant(normals.conj()), Constant(weighted.T)
        self._turn, self._unturn = Constant(-turn.T), Constant(-turn.conj())

    def forward(self, tubes: Array) -> Array:
        return self._turned(self._reflected(tubes), self._unturn)

    def inverse(self, coefficients: Array) -> Array:
        return self._reflected(self._turned(coefficients, self._turn))

    def _reflected(self, tubes: Array) -> Array:
        normals = self._normals.like(tubes)
        tubes = cast(tubes, working_dtype(normals))
        return tubes - tubes @ normals @ self._weighted.like(tubes)

    def _turned(self, tubes: Array, turn: Constant) -> Array:
        tubes = cast(tubes, working_dtype(turn.like(tubes)))
        first = tubes[..., : self._count] @ turn.like(tubes)
        return namespace(tubes).concat([first, tubes[..., self._count :]], axis=-1)

    def gain(self, length: int) -> float:
        return 1.0

    def partners(self, length: int) -> Array | None:
        return np.arange(length) if self.basis.dtype.kind == "f" else None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Completed) and np.array_equal(self.basis, other.basis)

    def __hash__(self) -> int:
        return hash(self.basis.shape)

    def __repr__(self) -> str:
        return f"Completed(<{self.length} × {self._count}>)"
