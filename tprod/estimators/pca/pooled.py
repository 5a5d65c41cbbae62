"""Real features for components that are ranked over all faces."""

import numpy as np

from tprod.arrays import Array
from tprod.transforms import Domain


class PooledFeatures:
    """One feature for a real component and two for a complex one, the strongest first.

    They are scaled so that distances between features are distances between samples' projections.
    """

    def __init__(self, domain: Domain, values: Array, ranks: Array) -> None:
        faces, slots = np.nonzero(np.arange(values.shape[1]) < ranks[:, None])
        order = np.argsort(-values[faces, slots], kind="stable")
        copies = domain.pairing.multiplicity[faces[order]]
        self._faces, self._slots = np.repeat(faces[order], copies), np.repeat(slots[order], copies)
        self._copies = np.repeat(copies, copies)
        self._is_imaginary = np.ones(len(self._faces), bool)
        self._is_imaginary[np.cumsum(copies) - copies] = False
        self._scales = np.sqrt(
            self._copies / domain.require_orthogonal_rows("ranking over all faces")
        )
        self._shape = values.shape

    def from_faces(self, coefficients: Array) -> Array:
        """(faces, samples, components) as (samples, features)."""
        picked = coefficients[self._faces, :, self._slots].T
        features = np.where(self._is_imaginary, picked.imag, picked.real)
        return features * self._scales.astype(features.dtype)

    def to_faces(self, features: Array) -> Array:
        parts = np.zeros((*self._shape, len(features), 2))
        parts[self._faces, self._slots, :, self._is_imaginary.astype(int)] = (
            features / self._scales
        ).T
        return (parts.view(complex)[..., 0] if self._is_imaginary.any() else parts[..., 0]).mT

    def loadings(self, basis: Array) -> Array:
        """The row of `basis` (faces, components, height) that each feature is a product with."""
        return basis[self._faces, self._slots]

    def courses(self, domain: Domain) -> Array:
        """The unit tube of each feature, where the faces are real."""
        units = np.eye(domain.count, dtype=domain.face_dtype)[:, self._faces] / self._scales
        return domain.to_tensor(units.astype(domain.face_dtype)[..., None])[:, 0]

    def share_out(self, amounts: Array) -> Array:
        """An amount for each stored component, as an equal part for each of its features."""
        return amounts[self._faces, self._slots] / self._copies
