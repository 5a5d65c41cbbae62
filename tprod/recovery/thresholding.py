"""The proximal map of the tensor nuclear norm."""

import math
import numbers
from typing import Any

import numpy as np

from tprod.algebra.operands import operand
from tprod.decompositions.multirank import RaggedTSVD
from tprod.facewise.spectra import Spectra
from tprod.transforms import TransformLike
from tprod.transforms.mapping import NamingNonFinite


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
    given.domain.require_unitary("thresholding")
    with NamingNonFinite({"A": given.tensor}), np.errstate(all="ignore"):
        spectra = Spectra(given.transformed().faces, given.domain.real_faces)
        spectra.sharpen(level)
        # Values are good to three digits here, so those just below the level are computed too.
        triplets = spectra.triplets((spectra.values > 0.99 * level).sum(axis=1))
    values = (triplets.values - level).clip(min=0)
    fit = RaggedTSVD(given.domain, triplets._replace(values=values))
    if given.is_transformed:
        U, S, V = fit.factors
        return U @ S @ V.H
    return given.export(fit.to_tensor())
