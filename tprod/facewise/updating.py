"""The SVD of faces with further columns, from the SVD that they had.

[UΣVᴴ, C] = [UΣ, C] · diag(Vᴴ, I), so only the narrow [UΣ, C] is decomposed. What that drops lies in
the span of diag(V, I), and what was dropped before does not, so the two errors are orthogonal.
"""

from tprod.arrays import Array, joined, namespace
from tprod.facewise.routines.primitives import adjoint
from tprod.facewise.svd import svd_kernel
from tprod.facewise.triplets import Truncation
from tprod.runtime.kernels import kernel
from tprod.runtime.schedule import map_faces


@kernel(bound_by="scipy")
def append_columns(
    left: Array,
    values: Array,
    right_h: Array,
    remainder: Array,
    columns: Array,
    *,
    rank: int,
    is_tracked: bool,
    polishes: bool,
) -> Truncation:
    """U is found afresh each time. With `polishes`, V is made orthonormal again too."""
    narrow, svd = joined([left * values[:, None], columns], 2), svd_kernel(rank, is_tracked)
    found = (map_faces(svd, narrow) if is_tracked else svd(narrow)).cut(rank)
    of_old, of_new = found.right_h[..., : values.shape[1]], found.right_h[..., values.shape[1] :]
    if polishes:  # One step of Newton and Schulz.
        of_old = 1.5 * of_old - 0.5 * (of_old @ (right_h @ adjoint(right_h)))
    return found._replace(
        right_h=joined([of_old @ right_h, of_new], 2),
        remainder=namespace(values).hypot(remainder, found.remainder),
    )
