"""The two steps of fitting a tensor PCA: centring the samples, and decomposing them."""

import math
from typing import Any, NamedTuple

import numpy as np

from tprod.algebra.assembly import concatenate
from tprod.algebra.mtensor import MTensor
from tprod.algebra.norms import norm
from tprod.algebra.operands import Operand
from tprod.arrays import Array, namespace, require_count, to_numpy
from tprod.arrays.devices import to_device
from tprod.decompositions.exact import svd
from tprod.decompositions.multirank import multirank_svd
from tprod.decompositions.randomized import randomized_svd
from tprod.decompositions.result import TSVD
from tprod.estimators.samples import draw_seed
from tprod.runtime.threads import for_each, split
from tprod.transforms import Domain, TransformLike


class Centred(NamedTuple):
    slices: MTensor
    """The samples less their mean, as lateral slices."""
    mean: Array
    outside: float = 0.0
    """The norm of what a projected M drops of them."""


def centred_slices(X: Array, transform: TransformLike, device: str) -> Centred:
    names = transform if isinstance(transform, tuple | list) else [transform]
    if any(isinstance(name, str) and name.lower() == "hosvd" for name in names):
        transform = MTensor((X - X.mean(axis=0)).swapaxes(0, 1), transform).transform
    slices = MTensor(to_device(X, device).swapaxes(0, 1), transform)
    require_real(slices.domain)
    if slices.domain.is_projected:  # The faces do not hold all of the mean.
        mean = X.mean(axis=0, dtype=np.float64).astype(slices.domain.dtype)
        given = Operand("X", to_device(X - mean, device).swapaxes(0, 1), slices.domain)
        return Centred(given.transformed(), mean, given.outside)

    def centre(faces: Array) -> Array:
        xp = namespace(faces)
        total = xp.sum(faces, axis=2, keepdims=True, dtype=xp.result_type(faces.dtype, xp.float64))
        means = xp.astype(total / faces.shape[2], faces.dtype)
        faces -= means
        return to_numpy(means)

    count, rows, samples = slices.faces.shape
    parts = split(count, 2**17 // (rows * samples) if device == "cpu" else count)
    means = np.concatenate(for_each(centre, [slices.faces[part] for part in parts]))
    return Centred(slices, MTensor.from_faces(means, slices.domain).to_tensor()[:, 0])


def is_pooled(pca: Any) -> bool:
    """Whether components are ranked over all faces."""
    return pca.energy is not None or pca.ranking == "faces"


def decompose(pca: Any, slices: Any, transform: TransformLike | None) -> TSVD:
    """The t-SVD that the parameters of `pca` ask for."""
    if pca.solver not in ("exact", "randomized") or pca.ranking not in ("tubes", "faces"):
        raise ValueError(
            f"solver is {pca.solver!r} and ranking is {pca.ranking!r}; "
            "use 'exact' or 'randomized', and 'tubes' or 'faces'"
        )
    if is_pooled(pca) and (pca.solver != "exact" or not pca.flatten):
        raise ValueError("energy and ranking='faces' need solver='exact' and flatten=True")
    if pca.energy is not None:
        return multirank_svd(slices, transform, energy=_share_of_faces(pca, slices))
    faces = slices.domain.face_shape if isinstance(slices, MTensor) else slices.shape[2:]
    most = min(slices.shape[:2]) * (math.prod(faces) if is_pooled(pca) else 1)
    count = most if pca.n_components is None else require_count("n_components", pca.n_components)
    if count > most:
        raise ValueError(
            f"n_components is {count}, but n_samples = {slices.shape[1]} of shape "
            f"{pca.sample_shape_} give at most {most}"
        )
    if is_pooled(pca):
        return multirank_svd(slices, transform, triplets=count)
    if pca.solver == "exact":
        return svd(slices, count, transform)
    seed = pca.random_state
    return randomized_svd(
        slices,
        count,
        transform,
        oversampling=pca.oversampling,
        power_iterations=pca.power_iterations,
        seed=draw_seed(seed) if isinstance(seed, np.random.RandomState) else seed,
    )


def with_enough_slices(pca: Any, slices: MTensor) -> MTensor:
    """Slices of zeros change no scatter, and let a few samples give all the components."""
    if pca.energy is not None or pca.n_components is None:
        return slices
    each = math.prod(slices.domain.face_shape) if is_pooled(pca) else 1
    wanted = math.ceil(require_count("n_components", pca.n_components) / each)
    lacking = min(wanted, slices.shape[0]) - slices.shape[1]
    return concatenate([slices, slices[:, [0] * lacking] * 0], 1) if lacking > 0 else slices


def _share_of_faces(pca: Any, slices: Any) -> Any:
    """`energy` is a share of all the variance, of which a projected M keeps only a part."""
    if not (isinstance(slices, MTensor) and slices.domain.is_projected and 0 < pca.energy <= 1):
        return pca.energy
    size = float(norm(slices))
    kept = (size / math.hypot(size, pca._rest)) ** 2 if pca._rest else 1
    if pca.energy > kept:
        raise ValueError(
            f"energy is {pca.energy}, but the projected M keeps only {kept:.4g} of the variance; "
            "ask for less, or give M more faces"
        )
    return pca.energy / kept


def require_real(domain: Domain) -> None:
    if domain.dtype.kind == "c":
        raise ValueError(
            "tube_transform would give complex features; "
            "use a real M, or one whose rows are conjugate pairs"
        )
