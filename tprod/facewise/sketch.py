"""The randomized SVD of a stack of faces (Halko, Martinsson and Tropp, 2011)."""

from dataclasses import dataclass

from tprod.arrays import Array, Constant, detach, namespace, precision, tracks_gradients
from tprod.facewise.orthonormal import cholesky_qr, orthonormalise
from tprod.facewise.routines.primitives import Parts, adjoint, adjoint_times
from tprod.facewise.scaling import rescale
from tprod.facewise.svd import finish, leading_triplets, singular_values
from tprod.runtime.schedule import map_faces


@dataclass(frozen=True)
class GapRule:
    """Stop iterating on a face once its expected squared error is within 1 + excess of the best."""

    excess: float

    def is_met(self, sample: Array, rank: int, iterations: int) -> Array:
        """Judged by the gap τ = σ[rank + 1] / σ[rank] that `sample` = QᴴA shows."""
        (values,) = singular_values(detach(sample))
        last, first_dropped = values[:, rank - 1], values[:, rank]
        allowed = self.excess * (values.shape[1] - rank - 1) / rank
        nothing_left = first_dropped <= 16 * values[:, 0] * float(precision(sample).eps)
        return nothing_left | ((first_dropped / last) ** (4 * iterations) <= allowed)


def sketched_svd(
    stack: Array, iterations: Array, *, sketch: Constant, rank: int, rule: GapRule | None
) -> Parts:
    """U, σ, Vᴴ and remainder as `truncated_svd` gives them, and each face's iteration count.

    Face i gets `iterations[i]` power iterations, or fewer if `rule` is met sooner.
    """
    scaled = rescale(stack)
    faces = scaled.stack
    basis, iterations = find_range(faces, sketch.like(faces), iterations, rank, rule)
    small = adjoint(basis) @ faces
    left, values, right_h = leading_triplets(small, rank)
    return *finish(scaled, basis @ left, values, right_h), iterations


def find_range(
    faces: Array, sketch: Array, iterations: Array, rank: int, rule: GapRule | None
) -> tuple[Array, Array]:
    """An orthonormal basis of (AAᴴ)^q A W for each face, and the q that each got."""
    xp = namespace(faces)
    image = faces @ sketch
    fewest, most = min(counts := iterations.tolist()), max(counts)
    for done in range(most):
        back = adjoint_times(faces, _basis(image, roughly=rule is None))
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
    return _basis(image, roughly=False), iterations


def _basis(tall: Array, roughly: bool) -> Array:
    if not tracks_gradients(tall):
        return orthonormalise(tall, roughly)
    if roughly:  # Only the span counts, so the matrix that conditions it can be a constant.
        _, inverse, skew = map_faces(cholesky_qr, detach(tall))
        if (skew < 0.01 / float(precision(tall).eps)).all():
            return tall @ inverse
    # The derivative of QR is infinite where the columns are dependent.
    return leading_triplets(tall, tall.shape[2])[0]
