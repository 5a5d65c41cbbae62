"""Penalised linear fits of centred features, with each sample's prediction when it is left out.

A network that corrects such a fit must learn from those predictions. The fit's own are too good.
"""

import warnings

import numpy as np
import scipy.special
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from tprod.arrays import Array

PENALTIES = np.logspace(-3, 6, 28)

_FOLDS = 5


def ridge(Z: Array, y: Array) -> tuple[Array, Array]:
    """The coefficients (1, features) for centred y, and its leave-one-out predictions."""
    is_wide = Z.shape[1] > len(Z)
    values, vectors = np.linalg.eigh(Z @ Z.T if is_wide else Z.T @ Z)
    values = values.clip(min=0)
    scores = vectors * values**0.5 if is_wide else Z @ vectors
    # One decomposition serves every penalty, with a column for each.
    shrunk = 1 / (values[:, None] + PENALTIES)
    fitted = scores @ ((y @ scores)[:, None] * shrunk)
    errors = (y[:, None] - fitted) / np.maximum(1 - scores**2 @ shrunk - 1 / len(Z), 1e-12)
    best = np.square(errors).sum(axis=0).argmin()
    solved = vectors @ ((y if is_wide else y @ Z) @ vectors * shrunk[:, best])
    return (solved @ Z if is_wide else solved)[None], y - errors[:, best]


def logistic(Z: Array, codes: Array) -> tuple[Array, Array, Array]:
    """Coefficients, intercepts and cross-validated logits, at the penalty of the least log loss."""
    basis = None
    if Z.shape[1] > len(Z):  # The solution lies in the span of the samples.
        basis, upper = np.linalg.qr(Z.T)
        Z = upper.T
    # Dealt out class by class. A class's only sample is in no fold, so that every fit has all.
    fold = np.argsort(np.argsort(codes, kind="stable")) % _FOLDS
    fold[np.bincount(codes)[codes] == 1] = -1
    models = [LogisticRegression(warm_start=True, max_iter=200) for _ in range(_FOLDS + 1)]
    best = np.inf, 1.0, np.zeros(0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for penalty in PENALTIES[::-3][1:-1]:
            logits = np.zeros((len(Z), 1 if codes.max() == 1 else codes.max() + 1))
            for number in np.unique(fold[fold >= 0]):
                model, held = models[number].set_params(**_penalised(penalty)), fold == number
                logits[held] = (
                    model.fit(Z[~held], codes[~held])
                    .decision_function(Z[held])
                    .reshape(held.sum(), -1)
                )
            loss = -scipy.special.log_softmax(all_logits(logits), axis=1)[
                np.arange(len(Z)), codes
            ].mean()
            if loss > 1.05 * best[0]:
                break
            best = min(best, (loss, penalty, logits), key=lambda tried: tried[0])
        model = models[-1].set_params(**_penalised(best[1])).fit(Z, codes)
    return model.coef_ if basis is None else model.coef_ @ basis.T, model.intercept_, best[2]


def _penalised(penalty: float) -> dict[str, float]:
    """scikit-learn 1.10 replaces C with its reciprocal."""
    return {"alpha": penalty} if hasattr(LogisticRegression(), "alpha") else {"C": 1 / penalty}


def all_logits(outputs: Array) -> Array:
    """Two classes have one output, which is the second's log odds."""
    return np.column_stack([np.zeros(len(outputs)), outputs]) if outputs.shape[1] == 1 else outputs
