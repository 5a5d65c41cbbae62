"""What all estimators have in common: missing entries, and torch's modes."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone

import tprod
from tests.factories import assert_close, random
from tprod import estimators

IMAGES, LABELS = random((20, 4, 3)), np.arange(20) % 2
TABLE = IMAGES.reshape(20, -1)
QUICK_VNN = {"max_epochs": 1, "n_members": 2, "widths": (2,)}
NETWORKS = [
    (estimators.TensorNetClassifier(depth=1, max_epochs=1), IMAGES),
    (estimators.VNNRegressor(**QUICK_VNN), TABLE),
    (estimators.VNNClassifier(readout="mean", **QUICK_VNN), TABLE),
]
MODELS = [
    (estimators.TensorPCA(2), IMAGES),
    (estimators.TensorFaces(2), IMAGES),
    (estimators.PCAModel(most=2), TABLE),
    *NETWORKS,
]
ON_SAMPLES = (
    "predict predict_proba decision_function transform fit_transform partial_fit match preprocess "
    "reconstruct contributions importances transfer"
)


def name_of(value):
    return "X" if isinstance(value, np.ndarray) else type(value).__name__


def masked(values):
    """One entry of the last sample, so that a look at the first does not find it."""
    mask = np.zeros(values.shape, bool)
    mask.flat[-1] = True
    return np.ma.array(values, mask=mask)


def with_nan(values):
    return masked(values.astype(float)).filled(np.nan)


SPOILERS = {
    "masked": (masked, "masked entries.*leave out"),
    "list of masked": (lambda X: list(masked(X)), "masked entries"),
    "masked Dask": (lambda X: da.ma.masked_invalid(da.from_array(with_nan(X), 8)), "masked ent"),
    "NaN": (with_nan, "NaN"),
    "NaN in Dask": (lambda X: da.from_array(with_nan(X), 8), "NaN"),
}


@pytest.mark.parametrize(("model", "X"), MODELS, ids=name_of)
@pytest.mark.parametrize("spoiler", SPOILERS)
def test_missing_entries_are_refused(model, X, spoiler):
    (spoil, message), fitted = SPOILERS[spoiler], clone(model).fit(X, LABELS)
    for method in (clone(model).fit, fitted.score):
        with pytest.raises(ValueError, match=message):
            method(spoil(X), LABELS)
    for name in filter(lambda name: hasattr(fitted, name), ON_SAMPLES.split()):
        with pytest.raises(ValueError, match=message):
            np.asarray(getattr(fitted, name)(spoil(X)))  # A lazy result refuses when computed.
        fitted = fitted if name != "fit_transform" else clone(model).fit(X)


@pytest.mark.parametrize(("model", "X"), MODELS[1:], ids=name_of)
@pytest.mark.parametrize(("spoil", "message"), [(masked, "y has masked"), (with_nan, "NaN")])
@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
def test_missing_targets_are_refused(model, X, spoil, message):
    for method in (clone(model).fit, clone(model).fit(X, LABELS).score):
        with pytest.raises(ValueError, match=message):
            method(X, spoil(LABELS))


@pytest.mark.parametrize(("model", "X"), MODELS, ids=name_of)
def test_a_mask_that_hides_nothing_changes_nothing(model, X):
    expected = clone(model).fit(X, LABELS).score(X, LABELS)
    for same in (np.ma.array(X, mask=False), da.ma.masked_invalid(da.from_array(X, 8))):
        assert clone(model).fit(same, LABELS).score(same, LABELS) == pytest.approx(expected)


@pytest.mark.parametrize("spoiler", SPOILERS)
def test_functions_refuse_missing_entries(spoiler):
    (spoil, message), vnn = SPOILERS[spoiler], estimators.VNNRegressor(**QUICK_VNN)
    faces = estimators.TensorFaces(2)
    for call in [
        lambda: estimators.normalize_illumination(spoil(IMAGES)),
        lambda: estimators.TensorPCA(4).fit(IMAGES).inverse_transform(spoil(TABLE)),
        lambda: faces.fit(IMAGES, LABELS).enroll(spoil(IMAGES), 2),
        lambda: estimators.compare_with_eigenfaces(faces, spoil(IMAGES), LABELS),
        lambda: estimators.compare_with_baselines(vnn, spoil(TABLE), LABELS),
        lambda: estimators.stability_report(vnn, spoil(TABLE), LABELS),
        lambda: estimators.transfer_report(vnn, {"a": (spoil(TABLE), LABELS)}),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize(("spoil", "message"), [(masked, "masked entries"), (with_nan, "NaN")])
def test_covariances_refuse_missing_entries(spoil, message):
    for call in [
        lambda: tprod.covariance.sample_covariance(spoil(TABLE)),
        lambda: tprod.covariance.thresholded_covariance(spoil(TABLE), 0.5),
        lambda: tprod.covariance.filter_stability(spoil(TABLE), [1, 2]),
        lambda: tprod.covariance.filter_distance([1, 2], np.eye(3), spoil(np.eye(3))),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize(("model", "X"), NETWORKS, ids=name_of)
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_fitting_turns_gradients_on(model, X, mode):
    method = "predict_proba" if hasattr(model, "predict_proba") else "predict"
    with mode():
        found = getattr(clone(model).fit(X, LABELS), method)(X)
        assert not torch.is_grad_enabled()
    assert np.array_equal(found, getattr(clone(model).fit(X, LABELS), method)(X))


def test_the_score_of_a_pca_is_the_variance_that_it_explains():
    pca = estimators.TensorPCA(2).fit(IMAGES)
    assert_close(pca.score(IMAGES), pca.explained_variance_ratio_.sum(), 1e-12)


@pytest.mark.parametrize("model", [model for model, _ in MODELS], ids=name_of)
def test_other_columns_than_the_fitted_ones_are_refused(model):
    table = pd.DataFrame(TABLE).add_prefix("x")
    fitted = clone(model).fit(table, LABELS)
    with pytest.raises(ValueError, match="same order"):
        fitted.score(table.iloc[:, ::-1], LABELS)
    with pytest.raises(ValueError, match="1 features"):
        clone(model).fit(TABLE, LABELS).score(TABLE[:, :1], LABELS)
