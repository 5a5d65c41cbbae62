"""The two steps of fitting a tensor PCA: centring the samples, and decomposing them."""

import math
from typing import Any

import numpy as np

from tprod.algebra.mtensor import MTensor
from tprod.arrays import Array, namespace, require_count, to_numpy
from tprod.arrays.devices import to_device
from tprod.decompositions.exact import svd
from tprod.decompositions.multirank import multirank_svd
from tprod.decompositions.randomized import randomized_svd
from tprod.decompositions.result import TSVD
from tprod.estimators.samples import draw_seed
from tprod.runtime.threads import for_each, split
from tprod.transforms import Domain, TransformLike


def centred_slices(X: Array, transform: TransformLike, device: str) -> tuple[MTensor, Array]:
    """The samples less their mean as lateral slices, and that mean."""
    names = transform if isinstance(transform, tuple | list) else [transform]
    if any(isinstance(name, str) and name.lower() == "hosvd" for name in names):
        transform = MTensor((X - X.mean(axis=0)).swapaxes(0, 1), transform).transform
    slices = MTensor(to_device(X, device).swapaxes(0, 1), transform)
    require_real(slices.domain)

    def centre(faces: Array) -> Array:
        xp = namespace(faces)
        total = xp.sum(faces, axis=2, keepdims=True, dtype=xp.result_type(faces.dtype, xp.float64))
        means = xp.astype(total / faces.shape[2], faces.dtype)
        faces -= means
        return to_numpy(means)

    count, rows, samples = slices.faces.shape
    parts = split(count, 2**17 // (rows * samples) if device == "cpu" else count)
    means = np.concatenate(for_each(centre, [slices.faces[part] for part in parts]))
    return slices, MTensor.from_faces(means, slices.domain).to_tensor()[:, 0]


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
        return multirank_svd(slices, transform, energy=pca.energy)
    most = min(slices.shape[:2]) * (math.prod(slices.shape[2:]) if is_pooled(pca) else 1)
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


def require_real(domain: Domain) -> None:
    if domain.dtype.kind == "c":
        raise ValueError(
            "tube_transform would give complex features; "
            "use a real M, or one whose rows are conjugate pairs"
        )
