"""Opening a saved model of any kind."""

import os
import pkgutil
from typing import Any

from tprod.io.models import model_in

# By the name in the file. Each is imported only when it is met, since only some need torch.
_CLASSES = {
    "TensorPCA": "tprod.estimators:TensorPCA",
    "TensorFaces": "tprod.estimators:TensorFaces",
    "PCAModel": "tprod.estimators:PCAModel",
    "VNNRegressor": "tprod.estimators:VNNRegressor",
    "VNNClassifier": "tprod.estimators:VNNClassifier",
    "ImageClassifier": "tprod.estimators:TensorNetClassifier",
    "LinkPredictor": "tprod.graphs:LinkPredictor",
    "NodeForecaster": "tprod.graphs:NodeForecaster",
    "EdgeClassifier": "tprod.graphs:EdgeClassifier",
    "NodeClassifier": "tprod.graphs:NodeClassifier",
    "GraphModel": "tprod.graphs:GraphModel",  # Any of those on dynamic graphs, from version 0.3.0.
}


def load(path: str | os.PathLike[str], device: str = "cpu") -> Any:
    """Open a model that its `save`, or a command's `--output`, wrote in this or an earlier release.

    No code in the file is run. A file whose arrays do not fit each other is refused.

    Args:
        path: The model's file.
        device: Where the model is to work, such as "cuda".

    Returns:
        The fitted estimator, of the class that was saved.
    """
    name = model_in(path)
    if name == "Checkpoint":
        raise ValueError(
            f"cannot read {path}: it is a checkpoint, not a model; repeat the training with it, "
            "and save the result"
        )
    if name not in _CLASSES:
        raise ValueError(
            f"cannot read {path}: this release knows no model {name!r:.60}; upgrade tprod, or if "
            "the class is your own, call its load"
        )
    return pkgutil.resolve_name(_CLASSES[name]).load(path, device=device)
