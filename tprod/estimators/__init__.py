"""scikit-learn estimators. They take samples first."""

from tprod.estimators.faces.evaluation import compare_with_eigenfaces, split_per_person
from tprod.estimators.faces.illumination import normalize_illumination
from tprod.estimators.faces.neighbours import Matches
from tprod.estimators.faces.recogniser import TensorFaces
from tprod.estimators.pca.estimator import TensorPCA
from tprod.estimators.tensor_net import TensorNetClassifier
from tprod.estimators.vnn.estimators import VNNClassifier, VNNRegressor, vnn_for
from tprod.estimators.vnn.pca_model import PCAModel
from tprod.estimators.vnn.reports import compare_with_baselines, stability_report, transfer_report

__all__ = [
    "Matches",
    "PCAModel",
    "TensorFaces",
    "TensorNetClassifier",
    "TensorPCA",
    "VNNClassifier",
    "VNNRegressor",
    "compare_with_baselines",
    "compare_with_eigenfaces",
    "normalize_illumination",
    "split_per_person",
    "stability_report",
    "transfer_report",
    "vnn_for",
]
