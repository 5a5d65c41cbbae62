"""A tensor that stays in its transform domain between operations."""

import numbers
import operator
from typing import Any

import numpy as np

from tprod.algebra.shapes import (
    require_chained,
    require_same_rows,
    require_same_tubes,
    require_square,
)
from tprod.arrays import (
    Array,
    as_tensor,
    cast,
    conj,
    namespace,
    numpy_dtype,
    same_library,
    working_dtype,
)
from tprod.facewise import inverses
from tprod.facewise.scaling import require_finite_faces
from tprod.runtime.schedule import map_faces
from tprod.transforms import Domain, Transform, TransformLike, domain_for
from tprod.transforms.mapping import NamingNonFinite
from tprod.transforms.product import multiply_faces


class MTensor:
    """A tensor of shape (rows, columns, *tubes) that behaves like a matrix under ⋆M.

    It is transformed once, so a chain of operations costs only the work on the faces. It supports
    `@`, `+`, `-`, `*` and `/` by a number, `*` by a 1 × 1 MTensor (a tube), `**` by an integer,
    `.H`, and slicing of rows and columns. tprod's functions take it in place of an array.

    >>> X = MTensor(np.arange(8.0).reshape(2, 2, 2), transform="dct")
    >>> (X @ X.H @ X).to_tensor().shape
    (2, 2, 2)
    """

    __slots__ = ("domain", "faces")
    __array_ufunc__ = None  # `array @ X` must raise rather than treat X as one object.

    domain: Domain
    faces: Array
    """The transformed faces, (faces, rows, columns), with one of each conjugate pair."""

    def __init__(self, tensor: Any, transform: TransformLike = "fft") -> None:
        tensor = as_tensor("tensor", tensor)
        self.domain = domain_for(transform, tuple(tensor.shape[2:]), working_dtype(tensor), tensor)
        self.faces = self.domain.to_faces(tensor)

    @classmethod
    def from_faces(cls, faces: Array, domain: Domain) -> "MTensor":
        made = cls.__new__(cls)
        made.faces, made.domain = cast(faces, domain.face_dtype), domain
        return made

    def to_tensor(self) -> Array:
        """The entries, as an array of the library and on the device that they came from."""
        return self.domain.to_tensor(self.faces)

    @property
    def transform(self) -> Transform | tuple[Transform, ...]:
        return self.domain.transform

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.faces.shape[1:], *self.domain.tubes)

    @property
    def dtype(self) -> Any:
        """The dtype of `to_tensor()`."""
        return (self.faces.real if self.domain.dtype.kind == "f" else self.faces).dtype

    @property
    def H(self) -> "MTensor":
        """The conjugate transpose under M."""
        return self._with(conj(self.faces).mT)

    def __matmul__(self, other: "MTensor") -> "MTensor":
        left, right = aligned(self, other)
        require_chained(left.shape, right.shape)
        return left._with(multiply_faces(left.faces, right.faces))

    def __add__(self, other: "MTensor") -> "MTensor":
        return self._entrywise(operator.add, other)

    def __sub__(self, other: "MTensor") -> "MTensor":
        return self._entrywise(operator.sub, other)

    def __neg__(self) -> "MTensor":
        return self._with(-self.faces)

    def __mul__(self, factor: Any) -> "MTensor":
        if isinstance(factor, MTensor):
            left, right = aligned(self, factor)
            if (1, 1) not in (left.shape[:2], right.shape[:2]):
                raise ValueError("* scales by a number or a 1 × 1 tube; use @ for the ⋆M product")
            return left._with(left.faces * right.faces)
        if getattr(factor, "ndim", 0) != 0 or isinstance(factor, list | tuple | str):
            return NotImplemented
        is_real = isinstance(factor, numbers.Real) or (
            hasattr(factor, "dtype") and working_dtype(factor).kind == "f"
        )
        scaled = self if is_real else self.astype(np.promote_types(self.domain.dtype, np.complex64))
        return scaled._with(scaled.faces * factor)

    __rmul__ = __mul__

    def __truediv__(self, divisor: Any) -> "MTensor":
        return NotImplemented if isinstance(divisor, MTensor) else self * (1 / divisor)

    def __pow__(self, exponent: int) -> "MTensor":
        exponent = operator.index(exponent)
        require_square("a power", self.shape)
        base = self if exponent >= 0 else self.solve()
        if exponent == 0:
            return self._with(namespace(self.faces).linalg.matrix_power(self.faces, 0))
        power = base
        for bit in f"{abs(exponent):b}"[1:]:
            power = power @ power @ base if bit == "1" else power @ power
        return power

    def __getitem__(self, key: Any) -> "MTensor":
        """Rows and columns. An integer keeps its axis, so `X[i, j]` is a 1 × 1 tube."""
        keys = key if isinstance(key, tuple) else (key,)
        cuts_tubes = any(not (isinstance(k, slice) and k == slice(None)) for k in keys[2:])
        if cuts_tubes or any(k is None or k is Ellipsis or np.ndim(k) > 1 for k in keys):
            raise ValueError("only rows and columns can be indexed; slice tubes in .to_tensor()")
        rows, columns = (
            k if isinstance(k, slice) or np.ndim(k) else [operator.index(k)]
            for k in (*keys, slice(None))[:2]
        )
        return self._with(self.faces[:, rows, :][:, :, columns])

    def solve(self, right_sides: "MTensor | None" = None) -> "MTensor":
        """The X with self ⋆ X = `right_sides`, or the inverse if they are left out."""
        operands = (self,) if right_sides is None else aligned(self, right_sides)
        with NamingNonFinite({"A": self.to_tensor, "B": operands[-1].to_tensor}):
            return solved(*operands)

    def astype(self, dtype: Any) -> "MTensor":
        """The same tensor in another precision, or as a complex one. `dtype` is NumPy's."""
        dtype = numpy_dtype(np.dtype(dtype))
        if dtype.kind == "f" and self.domain.dtype.kind == "c":
            raise ValueError(f"{dtype} would drop imaginary parts; use .to_tensor().real")
        if dtype == self.domain.dtype:
            return self
        domain = domain_for(self.transform, self.domain.tubes, dtype)
        if domain.dtype.kind == self.domain.dtype.kind:
            return MTensor.from_faces(self.faces, domain)
        return MTensor.from_faces(domain.to_faces(self.to_tensor()), domain)

    def _with(self, faces: Array) -> "MTensor":
        return MTensor.from_faces(faces, self.domain)

    def _entrywise(self, operation: Any, other: "MTensor") -> "MTensor":
        left, right = aligned(self, other)
        if left.shape != right.shape:
            raise ValueError(f"the shapes {left.shape} and {right.shape} must be equal to add")
        return left._with(operation(left.faces, right.faces))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        raise TypeError("an MTensor is not an array; call .to_tensor() for its entries")

    def __repr__(self) -> str:
        return f"MTensor(shape={self.shape}, dtype={self.dtype}, transform={self.transform})"


def aligned(left: MTensor, right: MTensor) -> tuple[MTensor, MTensor]:
    """Both tensors in one domain, with the dtype that holds them both."""
    if not isinstance(right, MTensor):
        raise TypeError(
            f"an MTensor cannot be combined with {type(right).__name__}; "
            "wrap the array in MTensor(array, X.transform)"
        )
    same_library(left.faces, right.faces)
    if left.domain is right.domain:
        return left, right
    require_same_tubes(left.shape, right.shape)
    if left.transform != right.transform:
        raise ValueError(
            f"the operands are under different transforms, {left.transform} and "
            f"{right.transform}; rebuild one with MTensor(X.to_tensor(), transform)"
        )
    dtype = np.promote_types(left.domain.dtype, right.domain.dtype)
    return left.astype(dtype), right.astype(dtype)


def solved(A: MTensor, *right_sides: MTensor) -> MTensor:
    """A⁻¹ ⋆ B for one B in the same domain, or A⁻¹ for none."""
    require_square("an inverse", A.shape)
    for B in right_sides:
        require_same_rows(A.shape, B.shape)
    solution, norms, inverse_norms = map_faces(
        inverses.solve if right_sides else inverses.inverse,
        *(operand.faces for operand in (A, *right_sides)),
        real=A.domain.real_faces,
    )
    if not (A.domain.rounding_errors(norms) * inverse_norms).max() < 1:
        require_finite_faces(A.faces)
        raise np.linalg.LinAlgError(
            "A is singular to working precision under this transform; use pinv or lstsq"
        )
    return A._with(solution)
