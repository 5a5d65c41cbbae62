"""The covariance that a VNN estimator works on, in a form that can be saved."""

import numbers
from typing import Any, Literal, TypeAlias

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

from tprod.arrays import Array
from tprod.covariance import sample_covariance, thresholded_covariance
from tprod.io.models import Shaped, require_like

Form: TypeAlias = Literal["auto", "dense", "implicit", "identity"] | float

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
            f"covariance is {form!r}; use 'auto', 'dense', 'implicit', 'identity', or the least "
            "correlation to keep"
        )
    matrix = thresholded_covariance(Z, float(form))
    return _sparse(matrix / _largest(matrix))


def operator_of(covariance: dict[str, Any]) -> Any:
    from tprod import nn

    if "matrix" in covariance:
        return nn.DenseOperator(covariance["matrix"])
    if "factor" in covariance:
        return nn.ImplicitOperator(covariance["factor"])
    size = len(covariance["sparse"][2]) - 1
    return nn.SparseOperator(scipy.sparse.csr_array(covariance["sparse"], (size, size)))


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
        scipy.sparse.csr_array(covariance[form], (nodes, nodes)).check_format()


def _sparse(matrix: Any) -> dict[str, Any]:
    return {"sparse": (matrix.data, matrix.indices, matrix.indptr)}


def _largest(matrix: Any) -> float:
    """The largest eigenvalue, or 1 if all are 0."""
    size = matrix.shape[0]
    if not matrix.diagonal().any():
        return 1.0
    if size <= 200:
        return float(np.linalg.eigvalsh(matrix @ np.eye(size))[-1])
    start = np.random.default_rng(0).standard_normal(size)
    return float(
        scipy.sparse.linalg.eigsh(matrix, 1, which="LA", v0=start, return_eigenvectors=False)[0]
    )
