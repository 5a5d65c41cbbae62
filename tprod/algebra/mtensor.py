"""A tensor that stays in its transform domain between operations."""

import numbers
import operator
from typing import Any

import numpy as np

from tprod.algebra.indexing import face_index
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
    detach,
    fresh_copy,
    namespace,
    numpy_dtype,
    require_finite,
    same_library,
    working_dtype,
)
from tprod.facewise import inverses
from tprod.facewise.scaling import require_finite_faces
from tprod.runtime.schedule import map_faces
from tprod.runtime.threads import QUIET_WORK
from tprod.transforms import Domain, Transform, TransformLike, domain_for
from tprod.transforms.mapping import NamingNonFinite
from tprod.transforms.product import multiply_faces


class MTensor:
    """A tensor of shape (rows, columns, *tubes) that behaves like a matrix under ⋆M.

    It is transformed once, so a chain of operations costs only the work on the faces. It supports
    `@`, `+`, `-`, `*` and `/` by a number or by a 1 × 1 MTensor (a tube), `**` by an integer, `.H`,
    and reading and assigning rows and columns. tprod's functions take it in place of an array.
    Under a projected M it holds only the part of the tensor that M keeps.

    >>> X = MTensor(np.arange(8.0).reshape(2, 2, 2), transform="dct")
    >>> (X @ X.H @ X).to_tensor().shape
    (2, 2, 2)
    """

    __slots__ = ("_faces", "_is_sole_owner", "domain")
    __array_ufunc__ = None  # `array @ X` must raise rather than treat X as one object.

    domain: Domain
    _faces: Array
    _is_sole_owner: bool
    """Whether nothing else can see the faces, so that an assignment need not copy them first."""

    def __init__(self, tensor: Any, transform: TransformLike = "fft") -> None:
        tensor = as_tensor("tensor", tensor)
        tubes, dtype = tuple(tensor.shape[2:]), working_dtype(tensor)
        self.domain = domain_for(transform, tubes, dtype, tensor, may_project=True)
        self._faces, self._is_sole_owner = self.domain.to_faces(tensor), False

    @staticmethod
    def from_faces(faces: Array, domain: Domain) -> "MTensor":
        return _made(cast(faces, domain.face_dtype), domain)

    @property
    def faces(self) -> Array:
        """The transformed faces, (faces, rows, columns), with one of each conjugate pair."""
        self._is_sole_owner = False
        return self._faces

    def to_tensor(self) -> Array:
        """The entries, as an array of the library and on the device that they came from."""
        return self.domain.to_tensor(self._faces)

    @property
    def transform(self) -> Transform | tuple[Transform, ...]:
        return self.domain.transform

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self._faces.shape[1:], *self.domain.tubes)

    @property
    def dtype(self) -> Any:
        """The dtype of `to_tensor()`."""
        return (self._faces.real if self.domain.dtype.kind == "f" else self._faces).dtype

    @property
    def H(self) -> "MTensor":
        """The conjugate transpose under M."""
        self._is_sole_owner = False
        return _made(self._faces.conj().mT, self.domain)

    def __matmul__(self, other: "MTensor") -> "MTensor":
        left, right, domain = _operands(self, other)
        (count, rows, inner), (_, right_rows, columns) = left.shape, right.shape
        if inner != right_rows:
            require_chained(self.shape, other.shape)
        if count * rows * inner * columns < QUIET_WORK:  # Scheduling would take longer than this.
            return _made(left @ right, domain)
        return _made(multiply_faces(left, right), domain)

    def __add__(self, other: "MTensor") -> "MTensor":
        left, right, domain = _operands(self, other)
        if left.shape != right.shape:
            raise _unequal_shapes(self, other, "add")
        return _made(left + right, domain)

    def __sub__(self, other: "MTensor") -> "MTensor":
        left, right, domain = _operands(self, other)
        if left.shape != right.shape:
            raise _unequal_shapes(self, other, "subtract")
        return _made(left - right, domain)

    def __neg__(self) -> "MTensor":
        return _made(-self._faces, self.domain)

    def __mul__(self, factor: Any) -> "MTensor":
        if isinstance(factor, MTensor):
            left, right, domain = _operands(self, factor)
            if (1, 1) not in (left.shape[1:], right.shape[1:]):
                raise ValueError("* scales by a number or a 1 × 1 tube; use @ for the ⋆M product")
            return _made(left * right, domain)
        if type(factor) is float:
            return _made(self._faces * factor, self.domain)
        if getattr(factor, "ndim", 0) != 0 or isinstance(factor, list | tuple | str):
            return NotImplemented
        is_real = isinstance(factor, numbers.Real) or (
            hasattr(factor, "dtype") and working_dtype(factor).kind == "f"
        )
        scaled = self if is_real else self.astype(np.promote_types(self.domain.dtype, np.complex64))
        return scaled._with(scaled._faces * factor)

    __rmul__ = __mul__

    def __truediv__(self, divisor: Any) -> "MTensor":
        """By a number, or by a tube, which must be invertible as for `tprod.inv`."""
        if not isinstance(divisor, MTensor):
            return self * (1 / divisor)
        left, right, domain = _operands(self, divisor)
        sizes = abs(right.ravel())
        if len(sizes) != domain.count:
            raise ValueError("/ divides by a number or a 1 × 1 tube; use .solve for other shapes")
        if not sizes[sizes.argmin()] > domain.clear_share * sizes[sizes.argmax()]:
            _require_invertible_tube(sizes, domain)
        return _made(left / right, domain)

    def __pow__(self, exponent: int) -> "MTensor":
        exponent = operator.index(exponent)
        require_square("a power", self.shape)
        base = self if exponent >= 0 else self.solve()
        if exponent == 0:
            return self._with(namespace(self.faces).linalg.matrix_power(self.faces, 0))
        power = base
        for bit in f"{abs(exponent):b}"[1:]:
            power = power @ power @ base if bit == "1" else power @ power
        return power._with(power.faces)

    def __getitem__(self, key: Any) -> "MTensor":
        """Rows and columns. An integer keeps its axis, so `X[i, j]` is a 1 × 1 tube."""
        faces = self._faces
        if type(key) is int and 0 <= key < faces.shape[1]:
            part = faces[:, key : key + 1]
        else:
            part = faces[face_index(key, faces.shape)]
        return _made(fresh_copy(part) if self._is_sole_owner else part, self.domain)

    def __setitem__(self, key: Any, value: "MTensor | int") -> None:
        """Overwrite rows and columns with an MTensor of their shape, or with 0.

        No other tensor changes, not even one that this was sliced from.
        """
        index = face_index(key, self._faces.shape)
        faces, new, domain = self._faces, 0, self.domain
        if not (isinstance(value, numbers.Number) and value == 0):
            faces, new, domain = _operands(self, value)
            if (wanted := faces[index].shape) != new.shape:
                raise ValueError(
                    f"the value has {tuple(new.shape[1:])} rows and columns, "
                    f"but the part that it replaces has {tuple(wanted[1:])}"
                )
        faces = faces if self._is_sole_owner else fresh_copy(faces)
        faces[index] = new
        # Autograd may keep the operand of any later operation.
        self._is_sole_owner = not hasattr(faces, "requires_grad")
        self._faces, self.domain = faces, domain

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
            return self._with(self.faces)
        domain = domain_for(self.transform, self.domain.tubes, dtype, may_project=True)
        if domain.dtype.kind == self.domain.dtype.kind:
            return MTensor.from_faces(self.faces, domain)
        return MTensor.from_faces(domain.to_faces(self.to_tensor()), domain)

    def _with(self, faces: Array) -> "MTensor":
        return MTensor.from_faces(faces, self.domain)

    def __reduce__(self) -> tuple[Any, ...]:
        return MTensor.from_faces, (self.faces, self.domain)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        raise TypeError("an MTensor is not an array; call .to_tensor() for its entries")

    def __repr__(self) -> str:
        return f"MTensor(shape={self.shape}, dtype={self.dtype}, transform={self.transform})"


def _made(faces: Array, domain: Domain) -> MTensor:
    """Faces that have the domain's dtype already, in the fewest steps."""
    made = object.__new__(MTensor)
    made._faces, made.domain, made._is_sole_owner = faces, domain, False
    return made


def _operands(left: MTensor, right: Any) -> tuple[Array, Array, Domain]:
    """The faces of both in one domain, for an operation that keeps no view of them."""
    if not (
        type(right) is MTensor
        and left.domain is right.domain
        and left._faces.device == right._faces.device  # No two libraries' devices are equal.
    ):
        left, right = aligned(left, right)
    return left._faces, right._faces, left.domain


def _unequal_shapes(left: MTensor, right: MTensor, purpose: str) -> ValueError:
    return ValueError(f"the shapes {left.shape} and {right.shape} must be equal to {purpose}")


def _require_invertible_tube(sizes: Array, domain: Domain) -> None:
    require_finite("the divisor's faces", sizes)
    if not (sizes > domain.rounding_errors(detach(sizes))).all():
        raise np.linalg.LinAlgError(
            "the tube is singular to working precision under this transform; "
            "multiply by its pinv, or normalise a slice with tprod.qr"
        )


def aligned(left: MTensor, right: MTensor) -> tuple[MTensor, MTensor]:
    """Both tensors in one domain, with the dtype that holds them both."""
    if not isinstance(right, MTensor):
        raise TypeError(
            f"an MTensor cannot be combined with {type(right).__name__}; "
            "wrap the array in MTensor(array, X.transform)"
        )
    same_library(left._faces, right._faces)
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
