"""scikit-learn estimators. They take samples first."""

from tprod.estimators.faces.evaluation import (
    compare_with_eigenfaces,
    split_per_person,
    usual_train_count,
)
from tprod.estimators.faces.illumination import normalize_illumination
from tprod.estimators.faces.neighbours import Matches
from tprod.estimators.faces.recogniser import TensorFaces
from tprod.estimators.pca.estimator import TensorPCA
from tprod.estimators.pca.naming import Components
from tprod.estimators.tensor_net import TensorNetClassifier
from tprod.estimators.vnn.estimators import VNNClassifier, VNNRegressor
from tprod.estimators.vnn.pca_model import PCAModel
from tprod.estimators.vnn.reports import compare_with_baselines, stability_report, transfer_report
from tprod.estimators.vnn.tables import pair_by_id, predict_complete_rows, vnn_for

__all__ = [
    "Components",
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
    "pair_by_id",
    "predict_complete_rows",
    "split_per_person",
    "stability_report",
    "transfer_report",
    "usual_train_count",
    "vnn_for",
]
