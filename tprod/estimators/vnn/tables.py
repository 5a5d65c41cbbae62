"""Between the tables of `tprod.datasets` and the estimators."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from tprod.arrays import Array, lazy
from tprod.estimators.samples import as_targets
from tprod.estimators.vnn.estimators import VNNClassifier, VNNRegressor
from tprod.io.tables.layout import folded


def vnn_for(y: Array, task: str = "auto") -> tuple[VNNRegressor | VNNClassifier, Array]:
    """The estimator that suits a table's target.

    Args:
        y: The target, as numbers or text.
        task: "regression" or "classification". "auto" classifies text, or two values.

    Returns:
        A new model, and the target as it takes it.
    """
    if task not in ("auto", "regression", "classification"):
        raise ValueError(f"task is {task!r}; use 'auto', 'regression' or 'classification'")
    y = as_targets(y)
    is_text = y.dtype.kind not in "iuf"
    if len(y) > 1 and (y == y[0]).all():
        raise ValueError(f"the target is {y.tolist()[0]!r} in every row; choose one that varies")
    if is_text and task == "regression":
        raise ValueError(f"the target has text such as {str(y[0])!r}, so it cannot be regressed")
    if task == "regression" or (task == "auto" and not is_text and len(np.unique(y)) != 2):
        return VNNRegressor(), y
    return VNNClassifier(), y if is_text else y.astype(str if (y % 1).any() else int)


def pair_by_id(
    tables: Mapping[str, Any], task: str = "auto"
) -> tuple[dict[str, tuple[Any, Array]], str | None]:
    """Tell which rows of several tables are of the same sample, as `transfer_report` needs.

    Args:
        tables: What `tprod.datasets.load_table` gave for each, by any names.
        task: As for `vnn_for`.

    Returns:
        Each table's (X, y), with the ids as the index of X; and the column that the ids are from,
        which is the last that all tables have. If that is None, rows are paired by their lines.
    """
    ids = {name: table.ids.rename(columns=folded) for name, table in tables.items()}
    shared = [x for x in next(iter(ids.values())) if all(x in own for own in ids.values())]
    sets, spellings = {}, dict[str, str]()
    for name, table in tables.items():
        X = table.X
        if shared:  # One program writes "007" where another writes "7".
            own = [str(x) for x in ids[name][shared[-1]]]
            X = X.set_axis([spellings.setdefault(x.strip().lstrip("0").lower(), x) for x in own])
        sets[name] = X, vnn_for(table.y, task)[1]
    return sets, shared[-1] if shared else None


def predict_complete_rows(model: Any, X: Any) -> np.ma.MaskedArray:
    """Predict the rows of a table that have all their values, and none of the others.

    Args:
        model: A fitted classifier or regressor.
        X: A DataFrame or an array (samples, features), with NaN or masked entries for no value.

    Returns:
        A prediction for each row, which is masked where a value is missing.
    """
    check_is_fitted(model)
    X = lazy.computed(X)
    if np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    values = check_array(X, dtype=np.float64, ensure_all_finite="allow-nan", ensure_min_samples=0)
    is_complete = ~np.isnan(values).any(axis=1)
    predicted = np.ma.zeros(len(values), model.classes_.dtype if is_classifier(model) else float)
    if not is_classifier(model):
        predicted[:] = np.nan  # For code that looks beneath the mask.
    if is_complete.any():
        predicted[is_complete] = model.predict((X if hasattr(X, "iloc") else values)[is_complete])
    predicted[~is_complete] = np.ma.masked
    return predicted
