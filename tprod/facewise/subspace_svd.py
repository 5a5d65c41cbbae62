"""Leading singular triplets of NumPy faces on any spectrum, in little memory."""

import numpy as np

from tprod.arrays import Array
from tprod.facewise.gram_svd import TOLERANCE, worst_residual
from tprod.facewise.routines import lapack
from tprod.facewise.routines.primitives import adjoint, direct_svd, suits_lapack
from tprod.facewise.triplets import Triplets
from tprod.runtime.threads import split


def subspace_svd(tall: Array, rank: int) -> tuple[Array, Triplets]:
    """Which faces are accepted, and U, σ and Vᴴ: the SVD of A on its leading right subspace."""
    found = [_leading_subspace(tall[part], rank) for part in split(len(tall), len(tall) // 8)]
    expected, spanning = map(np.concatenate, zip(*found, strict=True))
    # Where a face has too little rank, any further directions do.
    basis = np.linalg.qr(np.nan_to_num(spanning, copy=False))[0]
    left, values, turn = direct_svd(tall @ basis)
    triplets = Triplets(left, values, turn @ adjoint(basis))

    # This only has to catch a failed inverse iteration. Equal entries round alike, which takes
    # any stable method's error, `gesdd`'s too, to a multiple of the size.
    allowed = (2 * TOLERANCE + tall.shape[2]) * np.finfo(tall.dtype).eps * expected[:, 0]
    is_leading = np.abs(values - expected).max(axis=1) <= allowed
    is_exact = worst_residual(tall, triplets) <= allowed
    return is_leading & is_exact, triplets


def _leading_subspace(tall: Array, rank: int) -> tuple[Array, Array]:
    _, rows, columns = tall.shape
    if rows >= 3 * columns:
        # R of A = QR has the same right vectors, and can be built up a block at a time.
        upper = tall[:, :0]
        for part in split(rows, max(columns, min(rows // 16, 2**15 // columns))):
            upper = np.linalg.qr(np.concatenate([upper, tall[:, part]], axis=1), mode="r")
        tall = upper
    if suits_lapack(tall):
        return lapack.right_singular_subspace(tall, rank)
    _, values, right_h = direct_svd(tall)
    return values[:, :rank], adjoint(right_h[:, :rank]).copy()
