"""The proximal map of the tensor nuclear norm."""

import math
import numbers
from typing import Any

import numpy as np

from tprod.algebra.entry import entry
from tprod.algebra.operands import operand
from tprod.arrays import cast
from tprod.facewise.singular_functions import Rule, singular_function
from tprod.facewise.spectra import Spectra
from tprod.transforms import TransformLike
from tprod.transforms.product import multiply_faces, multiply_into_tensor


@entry("A")
def threshold(A: Any, level: float, transform: TransformLike | None = None) -> Any:
    """Singular value thresholding: the X that minimises level · ‖X‖_* + ½‖X − A‖².

    Every singular value of every transformed face shrinks by `level`, but not below 0. Only the
    triplets above it are computed. M must be a multiple of a unitary matrix.

    >>> threshold([[5, 0], [0, 1]], 2)
    array([[3., 0.],
           [0., 0.]])

    Reference: Lu, Feng, Chen, Liu, Lin and Yan, "Tensor robust principal component analysis with a
    new tensor nuclear norm", 2020.
    """
    if not (isinstance(level, numbers.Real) and 0 <= float(level) < math.inf):
        raise ValueError(f"level is {level!r}; it must be a number that is not negative")
    given, level = operand(A, transform, may_derive=True), float(level)
    domain = given.domain
    domain.require_unitary("thresholding")
    with given.naming_non_finite(), np.errstate(all="ignore"):
        if given.is_tracked:
            rule = Rule(lambda x: x >= level, lambda x: x - level, lambda x, y: 1.0)
            return given.in_kind(singular_function(given.faces, domain.real_faces, rule))
        spectra = Spectra(given.faces, domain.real_faces)
        spectra.sharpen(level)
        # Values are good to three digits here, so those just below the level are computed too.
        above = spectra.triplets((spectra.values > 0.99 * level).sum(axis=1)).padded()
    left = cast(above.left * (above.values - level).clip(min=0)[:, None], domain.face_dtype)
    right_h = cast(above.right_h, domain.face_dtype)
    if given.is_transformed:
        return given.in_kind(multiply_faces(left, right_h))
    return multiply_into_tensor(domain, left, right_h)
