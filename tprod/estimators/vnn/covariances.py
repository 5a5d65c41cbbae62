"""The covariance that a VNN estimator works on, in a form that can be saved."""

import numbers
from typing import Any, Literal, TypeAlias

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

from tprod.arrays import Array, as_array, require_finite, to_numpy
from tprod.covariance import sample_covariance, thresholded_covariance
from tprod.io.models import Shaped, require_like

Form: TypeAlias = Literal["auto", "dense", "implicit", "identity"] | float | Array

MOST_DENSE_FEATURES = 2**14


def standardization(X: Array) -> tuple[Array, Array]:
    """Each feature's mean and deviation. That of a constant one is infinite, so it never counts."""
    mean, deviation = X.mean(axis=0), X.std(axis=0)
    return mean, np.where(deviation > 1e-12 * np.abs(mean), deviation, np.inf)


def estimate(Z: Array, form: Form) -> dict[str, Any]:
    """The covariance of standardised samples over its largest eigenvalue.

    That divisor is the one under which filters carry over to another number of features.
    """
    samples, features = Z.shape
    if is_given(form):
        return _given(form, features)
    if form == "auto":
        form = "implicit" if features > 2 * samples else "dense"
    if form == "identity":
        return _sparse(scipy.sparse.eye_array(features, format="csr"))
    if form == "implicit":
        factor = (Z - Z.mean(axis=0)).T
        return {"factor": factor / np.sqrt(_largest(factor.T @ factor))}
    if form == "dense":
        if features > MOST_DENSE_FEATURES:
            raise ValueError(
                f"{features:,} features are past the limit of {MOST_DENSE_FEATURES:,} for a dense "
                "covariance; use covariance='implicit', or a threshold"
            )
        matrix = sample_covariance(Z)
        return {"matrix": matrix / _largest(matrix)}
    if not isinstance(form, numbers.Real):
        raise ValueError(
            f"covariance is {form!r}; use 'auto', 'dense', 'implicit', 'identity', the least "
            "correlation to keep, or a matrix"
        )
    matrix = thresholded_covariance(Z, float(form))
    return _sparse(matrix / _largest(matrix))


def operator_of(covariance: dict[str, Any]) -> Any:
    from tprod import nn

    if "matrix" in covariance:
        return nn.DenseOperator(covariance["matrix"])
    if "factor" in covariance:
        return nn.ImplicitOperator(covariance["factor"])
    return nn.SparseOperator(matrix_of(covariance))


def matrix_of(covariance: dict[str, Any]) -> Any:
    """A dense or sparse covariance as NumPy's or SciPy's array."""
    if "matrix" in covariance:
        return covariance["matrix"]
    size = len(covariance["sparse"][2]) - 1
    return scipy.sparse.csr_array(covariance["sparse"], (size, size))


def is_given(form: Form) -> bool:
    """Whether the user has a matrix of their own."""
    return isinstance(form, list | tuple) or len(getattr(form, "shape", ())) > 0


def require_same_features(form: Any, X: Any) -> None:
    """Where both a given covariance and X name their columns, the names must agree."""
    if hasattr(form, "columns") and hasattr(X, "columns"):
        names = list(form.columns)
        if names != list(X.columns) and names != list(range(len(names))):
            raise ValueError(
                "covariance has other columns than X, or another order; "
                "pass covariance.loc[X.columns, X.columns]"
            )


def _given(matrix: Any, features: int) -> dict[str, Any]:
    """The user's matrix as correlations, since the network sees standardised features."""
    is_sparse = scipy.sparse.issparse(matrix)
    matrix = (
        scipy.sparse.csr_array(matrix) if is_sparse else to_numpy(as_array("covariance", matrix))
    )
    if matrix.shape != (features, features) or matrix.dtype.kind == "c":
        raise ValueError(
            f"covariance is {matrix.dtype} of shape {matrix.shape}, but X has {features} "
            f"features; give a real matrix of shape {(features, features)}"
        )
    require_finite("covariance", matrix.data if is_sparse else matrix)
    variances = matrix.diagonal().astype(np.float64)
    scaling = scipy.sparse.diags_array(np.where(variances > 0, variances, 1) ** -0.5)
    matrix = scaling @ matrix @ scaling
    if (variances < 0).any() or abs(matrix - matrix.T).max() > 1e-5 * abs(matrix).max():
        raise ValueError(
            "covariance is not symmetric, or has a negative variance; check that it is "
            "(features, features), or pass (C + C.T) / 2"
        )
    # A graph's adjacency will do too, and its eigenvalue of largest size may be negative.
    matrix = matrix / _largest(matrix, by_size=True)
    return _sparse(matrix.tocsr()) if is_sparse else {"matrix": matrix}


def check_loaded(covariance: dict[str, Any], nodes: int) -> None:
    """Refuse a covariance from a file unless `estimate` could have given it."""
    forms = {
        "matrix": Shaped((nodes, nodes)),
        "factor": Shaped((nodes, "samples")),
        "sparse": (
            Shaped(("entries",)),
            Shaped(("entries",), "i", below=nodes),
            Shaped((nodes + 1,), "i"),
        ),
    }
    form = next((name for name in forms if name in covariance), "matrix")
    require_like("covariance_", covariance, {form: forms[form]})
    if form == "sparse":
        matrix_of(covariance).check_format()


def _sparse(matrix: Any) -> dict[str, Any]:
    return {"sparse": (matrix.data, matrix.indices, matrix.indptr)}


def _largest(matrix: Any, by_size: bool = False) -> float:
    """The largest eigenvalue, or the largest size of one. It is 1 if all are 0."""
    size = matrix.shape[0]
    if not (matrix.diagonal().any() or abs(matrix).max()):
        return 1.0
    if size <= 200:
        values = np.linalg.eigvalsh(matrix @ np.eye(size))
    else:
        start, which = np.random.default_rng(0).standard_normal(size), "LM" if by_size else "LA"
        values = scipy.sparse.linalg.eigsh(
            matrix, 1, which=which, v0=start, return_eigenvectors=False
        )
    return float((np.abs(values) if by_size else values).max())
