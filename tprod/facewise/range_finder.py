"""The power iterations and the basis of the randomized SVD (Halko, Martinsson and Tropp, 2011)."""

from dataclasses import dataclass

from tprod.arrays import Array, detach, namespace, precision, tracks_gradients
from tprod.facewise.orthonormal import cholesky_qr, is_usable, orthonormalise
from tprod.facewise.routines.primitives import adjoint_times
from tprod.facewise.svd import leading_triplets, singular_values
from tprod.runtime.schedule import map_faces


@dataclass(frozen=True)
class GapRule:
    """Stop iterating on a face once its expected squared error is within 1 + excess of the best."""

    excess: float

    def is_met(self, sample: Array, rank: int, iterations: int) -> Array:
        """Judged by the gap τ = σ[rank + 1] / σ[rank] that `sample` = QᴴA shows."""
        values = singular_values(detach(sample))
        last, first_dropped = values[:, rank - 1], values[:, rank]
        allowed = self.excess * (values.shape[1] - rank - 1) / rank
        nothing_left = first_dropped <= 16 * values[:, 0] * float(precision(sample).eps)
        return nothing_left | ((first_dropped / last) ** (4 * iterations) <= allowed)


def power_iterate(
    faces: Array, image: Array, iterations: Array, rank: int, rule: GapRule | None
) -> tuple[Array, Array]:
    """Columns that span (AAᴴ)^q times `image`, and the q that each face got.

    Face i gets `iterations[i]`, or fewer if `rule` is met sooner.
    """
    xp = namespace(faces)
    fewest, most = min(counts := iterations.tolist()), max(counts)
    for done in range(most):
        back = adjoint_times(faces, range_basis(image, roughly=rule is None))
        if rule is not None:
            met = rule.is_met(back.mT, rank, done) & (iterations > done)
            iterations = xp.where(met, done, iterations)
            fewest = int(iterations.min())
            if int(iterations.max()) <= done:
                break
        # The basis is ordered by size, so each column of `back` has the size of its own singular
        # value, and orthonormalising it would gain nothing.
        refined = faces @ back
        if done < fewest:
            image = refined
        else:
            image = xp.where(iterations[:, None, None] > done, refined, image)
    return image, iterations


def range_basis(tall: Array, roughly: bool = False) -> Array:
    """`orthonormalise`, in a form whose gradient is finite where the columns are dependent."""
    if not tracks_gradients(tall):
        return orthonormalise(tall, roughly)
    if roughly:  # Only the span counts, so the matrix that conditions it can be a constant.
        found = map_faces(cholesky_qr, detach(tall))
        if is_usable(found).all():
            return tall @ found.inverse
    return leading_triplets(tall, tall.shape[2]).left
