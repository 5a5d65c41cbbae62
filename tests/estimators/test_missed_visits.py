"""Tensor PCA of longitudinal studies: gaps, and components under the study's names."""

import numpy as np
import pandas as pd
import pytest
import torch

import tprod
from tests import oracles
from tests.factories import random
from tprod.datasets import load_study
from tprod.estimators import TensorPCA

COVARIANCE = 0.8 ** np.abs(np.arange(6)[:, None] - np.arange(6))
MEAN = 290 + random((20, 6), seed=1)
X = MEAN + random((60, 20, 6)) @ np.linalg.cholesky(COVARIANCE).T
VISITS = np.broadcast_to(random((60, 1, 6), seed=2) > 0.8, X.shape)
ENTRIES = random(X.shape, seed=3) > 1


def tcam(count=4, **settings):
    return TensorPCA(count, **{"ranking": "faces", "tube_transform": "dct", **settings})


def ideal(gaps):
    """The conditional mean under the distribution that the data came from."""
    filled = X.copy()
    for i, j in np.ndindex(X.shape[:2]):
        lost, seen = gaps[i, j], ~gaps[i, j]
        weights = np.linalg.solve(COVARIANCE[seen][:, seen], (X[i, j] - MEAN[j])[seen])
        filled[i, j, lost] = MEAN[j, lost] + COVARIANCE[lost][:, seen] @ weights
    return filled


@pytest.mark.parametrize(("gaps", "missing"), [(VISITS, "visits"), (ENTRIES, "entries")])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_gaps_are_filled_nearly_as_well_as_they_can_be(gaps, missing, dtype, tmp_path):
    holed, best = np.where(gaps, np.nan, X).astype(dtype), np.linalg.norm(ideal(gaps) - X)
    for training in (holed, X.astype(dtype)):
        pca = tcam(missing=missing).fit(training)
        filled = pca.fill(holed)
        assert filled.dtype == dtype and np.array_equal(filled[~gaps], holed[~gaps])
        assert np.linalg.norm(filled - X) < 1.03 * best
    scores = pca.fit_transform(holed)
    pca.save(tmp_path / "pca.tprod")
    for same in (holed, np.ma.array(X, dtype, mask=gaps), list(holed), torch.tensor(holed)):
        assert np.allclose(tprod.load(tmp_path / "pca.tprod").transform(same), scores)
    lost = np.nansum((holed - pca.inverse_transform(scores)) ** 2)
    assert pca.score(holed) == pytest.approx(1 - lost / np.nansum((holed - pca.mean_) ** 2), 1e-3)


@pytest.mark.parametrize("whole", [np.full(X.shape, 7.0), X[..., :1] + np.zeros(6), X * 1e-200])
def test_degenerate_studies(whole):
    gaps = VISITS | (np.arange(6) == 3)  # No one came to the fourth visit.
    gaps[..., 0] = False
    filled = tcam().fit(np.where(gaps, np.nan, whole)).fill(np.where(gaps, np.nan, whole))
    assert np.abs(filled - whole).max() <= 0.03 * whole.max()


def test_gaps_that_are_refused():
    holed = np.where(VISITS, np.nan, X)
    for call, message in [
        (lambda: tcam().fit(np.where(ENTRIES, np.nan, X)), "NaN.*missing='entries'"),
        (lambda: tcam().fit(np.concatenate([X, X[:1] * np.nan])), "sample 60 of X has no values"),
        (lambda: tcam(missing="entries").fit(X * np.r_[np.nan, [1] * 19][:, None]), "feature 0"),
        (lambda: tcam().fit(np.where(ENTRIES, np.inf, holed)), "NaN|infinity"),
        (lambda: tcam().partial_fit(holed), "NaN"),
        (lambda: tcam().partial_fit(X).transform(holed), "has not learnt"),
        (lambda: tcam(missing="all").fit(X), "missing is 'all'"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_tables_are_the_svds_of_the_faces():
    index = pd.MultiIndex.from_product([range(100, 160), range(6)], names=["who", "week"])
    frame = pd.DataFrame(X.mT.reshape(360, 20), index).add_prefix("gene ")
    study = load_study(frame, "who", "week")
    pca = tcam(25).fit(study.X)
    scores, loadings, courses, explained = pca.tables(study)
    values = np.linalg.svdvals(oracles.faces(X - X.mean(axis=0), oracles.dct(6)))
    assert np.allclose(np.linalg.norm(scores, axis=0), np.sort(values.ravel())[::-1][:25])
    assert np.allclose(explained, (scores**2).sum() / (values**2).sum())
    rebuilt = np.einsum("ik,jk,tk->ijt", scores, loadings, courses) + X.mean(axis=0)
    assert np.allclose(rebuilt, pca.inverse_transform(pca.transform(X)), rtol=1e-12)
    assert (scores.index[0], loadings.index[1], courses.columns[0]) == (100, "gene 1", "PC1")
    with pytest.raises(ValueError, match="real tube_transform"):
        tcam(tube_transform="fft").fit(X).tables(study)


def test_the_microbiome_study_gives_what_mprod_does(data_folder):
    mprod = pytest.importorskip("mprod")
    from mprod.dimensionality_reduction import TCAM

    path = data_folder / "omics/Suez2018.txt.gz"
    table = pd.read_csv(path).drop(columns=["Phase", "Group"]).set_index(["Participant", "Day"])
    tensor, rows, _ = mprod.table2tensor(table)
    study = load_study(path, "Participant", "Day")
    assert np.array_equal(study.X, tensor[[rows[name] for name in study.subjects]])
    rival, found = TCAM(n_components=8), tcam(8).fit(study.X).tables(study)
    scores = rival.fit_transform(study.X)
    signs = np.sign((scores * found.scores.to_numpy()).sum(axis=0))
    assert np.allclose(found.scores, scores * signs)
    assert np.allclose(found.loadings, rival.mode2_loadings * signs)
    assert np.allclose(found.explained, rival.explained_variance_ratio_)
