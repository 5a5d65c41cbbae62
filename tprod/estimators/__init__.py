"""scikit-learn estimators. They take samples first: (samples, height, width[, channel])."""

from tprod.estimators.evaluation import compare_with_eigenfaces, split_per_person
from tprod.estimators.faces import TensorFaces
from tprod.estimators.illumination import normalize_illumination
from tprod.estimators.neighbours import Matches
from tprod.estimators.pca import TensorPCA

__all__ = [
    "Matches",
    "TensorFaces",
    "TensorPCA",
    "compare_with_eigenfaces",
    "normalize_illumination",
    "split_per_person",
]
