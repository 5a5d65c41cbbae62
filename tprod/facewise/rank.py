"""Which singular values count as zero.

A face's `floor` is the size of the errors that it came with. The SVD adds errors of its own, up to
eps × σ₁ times the longer side. In single precision those would hide all the variation of data with
a large mean, so ranks are decided in double precision, as NumPy's are.
"""

from typing import NamedTuple

import numpy as np

from tprod.arrays import Array, cast, namespace, working_dtype
from tprod.facewise.svd import singular_values
from tprod.runtime.kernels import kernel


class Cutoff(NamedTuple):
    """The settings of kernels that drop small singular values."""

    share: float
    """Of the face's own largest value. A value must be above both this and the face's floor."""

    @classmethod
    def of_rounding(cls, rows: int, columns: int) -> "Cutoff":
        return cls(max(rows, columns) * float(np.finfo(np.float64).eps))

    @property
    def drops_only_rounding(self) -> bool:
        return self.share > 0

    def keeps(self, values: Array, floors: Array) -> Array:
        return (values > floors[:, None]) & (values > self.share * values[:, :1])


def in_double(stack: Array) -> Array:
    if getattr(stack, "is_mps", False):  # Apple's GPUs have no double precision.
        return stack
    return cast(stack, np.promote_types(working_dtype(stack), np.float64))


@kernel(bound_by="scipy")
def ranks(stack: Array, floors: Array, *, cutoff: Cutoff) -> Array:
    """The number of singular values that each face keeps."""
    return namespace(stack).sum(cutoff.keeps(singular_values(in_double(stack)), floors), axis=1)
