"""t-SVDMII: the t-SVD in which each face keeps as many triplets as it deserves."""

from typing import Any

import numpy as np

from tprod.algebra.entry import entry
from tprod.algebra.operands import operand
from tprod.decompositions.pooling import pooled_ranks, target_error
from tprod.decompositions.result import TSVD
from tprod.decompositions.streamed import routes
from tprod.decompositions.targets import error_of_faces, within_rounding
from tprod.facewise.spectra import Spectra
from tprod.transforms import TransformLike


@entry("A", dask=routes.MULTIRANK_SVD)
def multirank_svd(
    A: Any,
    transform: TransformLike | None = None,
    *,
    error: float | None = None,
    energy: float | None = None,
    triplets: int | None = None,
) -> TSVD:
    """The approximation of A (m, p, *tubes) by the fewest singular triplets over all faces.

    The squared singular values of all faces are pooled, and the largest are kept until their share
    reaches `energy` = γ, or until the relative error √(1 − γ) is down to `error`, or until there
    are `triplets` of them. Conjugate faces keep equally many, which can add one. M must be a
    multiple of a unitary matrix, or projected.

    The result holds only the kept triplets: see its `multirank`, `face_factors()` and `storage`.
    Its U, S and V have as many columns as the largest rank, and are zero in a face beyond its own.

    >>> A = np.stack([np.diag([4.0, 3.0]), np.diag([2.0, 1.0])], axis=2)
    >>> fit = multirank_svd(A, "identity", energy=0.9)
    >>> fit.multirank, fit.storage
    (array([2, 1]), 12)

    Reference: Kilmer, Horesh, Avron and Newman, "Tensor-tensor algebra for optimal representation
    and compression of multiway data", 2021.
    """
    given = operand(A, transform, may_derive=True)
    domain = given.domain
    target = target_error(given.shape, domain, error, energy, triplets)
    with given.naming_non_finite(), np.errstate(all="ignore"):
        spectra = Spectra(given.faces, domain.real_faces)
        aim = within_rounding(error_of_faces(given, target), domain)
        while True:
            ranks, smallest = pooled_ranks(spectra.values, domain, aim, triplets)
            if spectra.sharpen(smallest):
                continue
            fit = TSVD.of(given, spectra.triplets(ranks))
            # The error is measured afresh, so rough values cannot make it miss the target.
            if spectra.is_exact or fit.relative_error <= target or not spectra.sharpen(0):
                return fit
