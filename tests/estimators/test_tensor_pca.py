import pickle
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import tprod
from tests import oracles
from tests.factories import TRANSFORMS, assert_close, random, relative_error
from tprod.estimators import TensorFaces, TensorPCA

IMAGES = 5 + random((30, 9, 6)).cumsum(1).cumsum(2)
UNSEEN = 5 + random((4, 9, 6), seed=1)
REAL_RESULTS = [name for name in TRANSFORMS if name not in ("unitary", "complex")]
VARIANTS = [
    {"n_components": 3},
    {"n_components": 3, "tube_transform": "dct", "flatten": False},
    {"n_components": 7, "ranking": "faces"},
    {"energy": 0.97},
    {"n_components": 2, "tube_transform": tprod.transforms.Banded(3)},
]


@parametrize_with_checks(
    [TensorPCA(), TensorPCA(energy=0.9), TensorPCA(1, solver="randomized"), TensorFaces()]
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", REAL_RESULTS)
@pytest.mark.parametrize("channels", [(), (3,)])
def test_it_projects_lateral_slices_onto_the_leading_vectors(name, channels):
    X, new = random((12, 7, 4, *channels)), random((3, 7, 4, *channels), seed=1)
    pairs = [TRANSFORMS[name](n) for n in X.shape[2:]]
    M = oracles.kronecker([pair[1] for pair in pairs])
    pca = TensorPCA(3, tube_transform=tuple(pair[0] for pair in pairs), flatten=False).fit(X)

    U = np.linalg.svd(oracles.faces((X - X.mean(0)).swapaxes(0, 1), M))[0][..., :3]
    slices = oracles.faces((new - X.mean(0)).swapaxes(0, 1), M)
    expected = oracles.tensor(U @ oracles.adjoint(U) @ slices, M, X.shape[2:]).swapaxes(0, 1)
    assert_close(pca.inverse_transform(pca.transform(new)), expected + X.mean(0), 1e-11)
    basis = oracles.faces(pca.components_.swapaxes(0, 1), M)
    assert_close(
        oracles.faces(pca.transform(new).swapaxes(0, 1), M), oracles.adjoint(basis) @ slices, 1e-11
    )


def test_on_a_table_it_is_pca():
    table = IMAGES.reshape(30, -1)
    ours, theirs = TensorPCA(4).fit(table), PCA(4, svd_solver="full").fit(table)
    assert_close(np.abs(ours.transform(table)), np.abs(theirs.transform(table)), 1e-11)
    assert_close(ours.explained_variance_, theirs.explained_variance_, 1e-12)
    assert_close(ours.explained_variance_ratio_, theirs.explained_variance_ratio_, 1e-12)
    folded = TensorPCA(9, image_shape=(9, 6)).fit(table)
    assert np.array_equal(folded.transform(table), TensorPCA(9).fit(IMAGES).transform(IMAGES))
    assert_close(folded.inverse_transform(folded.transform(table)), table, 1e-12)


@pytest.mark.parametrize(
    "options", [*VARIANTS[:4], {"n_components": 2, "solver": "randomized", "oversampling": 2}]
)
def test_explained_variance_is_that_of_the_features_and_of_the_reconstruction(options):
    pca = TensorPCA(**options)
    features = pca.fit_transform(IMAGES)
    assert features.var(axis=0, ddof=1).sum() == pytest.approx(pca.explained_variance_.sum())
    error = relative_error(pca.inverse_transform(features) - pca.mean_, IMAGES - IMAGES.mean(0))
    assert pca.explained_variance_ratio_.sum() == pytest.approx(1 - error**2)
    assert pca.explained_variance_ratio_.sum() >= options.get("energy", 0)
    assert (np.diff(pca.explained_variance_) <= 1e-12).all()
    assert len(pca.explained_variance_) == pca.n_components_
    assert len(pca.get_feature_names_out()) == features[0].size


def test_no_variance_is_claimed_under_a_transform_that_is_not_unitary():
    with pytest.raises(AttributeError, match="unitary"):
        TensorPCA(2, tube_transform="banded").fit(IMAGES).explained_variance_  # noqa: B018


def test_ranking_over_all_faces_is_tcam():
    U, s, _ = np.linalg.svd(
        oracles.faces(IMAGES - IMAGES.mean(0), oracles.dct(6)), full_matrices=False
    )
    scores = (U * s[:, None]).transpose(1, 0, 2).reshape(30, -1)[:, np.argsort(-s.ravel())[:8]]
    features = TensorPCA(8, ranking="faces", tube_transform="dct").fit_transform(IMAGES)
    assert_close(np.abs(features), np.abs(scores), 1e-11)
    pca = TensorPCA(8, ranking="faces").fit(IMAGES)
    by_loadings = np.tensordot(UNSEEN - pca.mean_, pca.components_, ([1, 2], [1, 2]))
    assert_close(pca.transform(UNSEEN), by_loadings, 1e-12)


@pytest.mark.parametrize("options", VARIANTS)
def test_batches_give_what_one_fit_gives(options):
    whole, stepwise = TensorPCA(**options).fit(IMAGES), TensorPCA(**options)
    for batch in np.split(IMAGES, [4, 5, 20]):
        stepwise.partial_fit(batch)
    assert_close(stepwise.transform(UNSEEN), whole.transform(UNSEEN), 1e-10)
    if hasattr(whole, "explained_variance_"):
        assert_close(stepwise.explained_variance_ratio_, whole.explained_variance_ratio_, 1e-10)


def test_batches_after_a_fit_still_count_all_the_variance():
    pca = TensorPCA(4).fit(IMAGES[:15]).partial_fit(IMAGES[15:22]).partial_fit(IMAGES[22:])
    total = pca.explained_variance_.sum() / pca.explained_variance_ratio_.sum()
    assert total == pytest.approx(IMAGES.var(axis=0, ddof=1).sum())
    assert_close(pca.explained_variance_, TensorPCA(4).fit(IMAGES).explained_variance_, 1e-2)


@pytest.mark.parametrize(
    "options",
    [*VARIANTS, {"n_components": 2, "tube_transform": "hosvd"}, {"tube_transform": oracles.dft(6)}],
)
def test_saved_pickled_and_cloned_models_agree(options, tmp_path):
    pca = TensorPCA(**options).partial_fit(IMAGES)
    pca.save(tmp_path / "model")
    for copy in (
        TensorPCA.load(tmp_path / "model"),
        pickle.loads(pickle.dumps(pca)),
        clone(pca).partial_fit(IMAGES),
    ):
        assert_close(copy.transform(UNSEEN), pca.transform(UNSEEN), 1e-13)
        assert copy.partial_fit(UNSEEN).n_samples_seen_ == 34
    with pytest.raises(ValueError, match="model is TensorPCA, not TensorFaces"):
        TensorFaces.load(tmp_path / "model")
    with pytest.raises(ValueError, match="holds a model, not a compressed array"):
        tprod.decompress(tmp_path / "model")


def test_models_of_version_one_still_open():
    fixtures = Path(__file__).parents[1] / "fixtures"
    expected = np.load(fixtures / "version1-models.npz")
    pca, faces = (
        TensorPCA.load(fixtures / "version1-pca.tprod"),
        TensorFaces.load(fixtures / "version1-faces.tprod"),
    )
    assert_close(pca.transform(expected["queries"]), expected["features"], 1e-12)
    matches = faces.match(expected["queries"], 2)
    assert np.array_equal(matches.people, expected["people"])
    assert_close(matches.distances, expected["distances"], 1e-10)


def test_in_a_grid_search():
    labels = np.arange(30) % 2
    X = IMAGES + 20 * labels[:, None, None] * random((9, 6))
    grid = {"tensorpca__n_components": [1, 2], "tensorpca__tube_transform": ["fft", "dct"]}
    search = GridSearchCV(make_pipeline(TensorPCA(), LogisticRegression()), grid, cv=3).fit(
        X, labels
    )
    assert search.best_score_ == 1


def test_bytes_do_not_wrap_and_float32_stays_float32():
    pixels = np.random.default_rng(0).integers(0, 256, (10, 5, 4), np.uint8)
    assert_close(TensorPCA(2).fit_transform(pixels), TensorPCA(2).fit_transform(pixels / 1), 1e-12)
    pca = TensorPCA(energy=0.9).fit(pixels.astype(np.float32))
    assert pca.inverse_transform(pca.transform(pixels.astype(np.float32))).dtype == np.float32


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: TensorPCA(10).fit(IMAGES), "at most 9"),
        (lambda: TensorPCA(2, solver="fast").fit(IMAGES), "solver is 'fast'"),
        (lambda: TensorPCA(energy=0.9, flatten=False).fit(IMAGES), "flatten=True"),
        (lambda: TensorPCA(energy=0.9, tube_transform="banded").fit(IMAGES), "unitary"),
        (
            lambda: TensorPCA(2, tube_transform=TRANSFORMS["unitary"](6)[0]).fit(IMAGES),
            "complex features",
        ),
        (lambda: TensorPCA(image_shape=(5, 5)).fit(IMAGES.reshape(30, -1)), "54 features"),
        (
            lambda: TensorPCA(2).fit(IMAGES).transform(IMAGES.swapaxes(1, 2)),
            r"\(9, 6\) is expected",
        ),
        (lambda: TensorPCA(2).fit(IMAGES).transform(IMAGES[0]), "one sample"),
        (lambda: TensorPCA(2).fit(IMAGES).inverse_transform(np.ones((1, 5))), "not 12"),
        (lambda: TensorPCA(1).fit([np.ones((2, 2)), np.ones((3, 2))]), "one size"),
        (lambda: TensorPCA(1).fit(np.where(IMAGES > 9, np.nan, IMAGES)), "NaN at index"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    "settings", [{"n_components": 3}, {"n_components": 9, "ranking": "faces"}, {"energy": 0.8}]
)
def test_partial_fit_takes_one_sample_at_a_time(settings):
    X = np.random.default_rng(0).random((12, 5, 4))
    whole, stream = TensorPCA(**settings).fit(X), TensorPCA(**settings).partial_fit(X[:1])
    assert np.allclose(stream.inverse_transform(stream.transform(X[:1])), X[:1])
    assert not stream.explained_variance_ratio_.any()
    for sample in X[1:]:
        stream.partial_fit(sample[None])
    assert np.allclose(stream.transform(X), whole.transform(X))
    assert np.allclose(stream.explained_variance_, whole.explained_variance_)


@pytest.mark.parametrize(
    "settings", [{"n_components": 2}, {"n_components": 5, "ranking": "faces"}, {"energy": 0.3}]
)
def test_a_projected_transform_counts_the_variance_that_it_drops(settings, tmp_path):
    X = 290 + np.random.default_rng(0).random((15, 6, 8))
    M = tprod.transforms.from_data(X - X.mean(axis=0), faces=3)
    pca, stream = (TensorPCA(**settings, tube_transform=M) for _ in range(2))
    pca.fit(X).save(tmp_path / "pca.tprod")
    stream.partial_fit(X[:8]).partial_fit(X[8:])
    for model in (pca, stream, tprod.load(tmp_path / "pca.tprod")):
        lost = X - model.inverse_transform(model.transform(X))
        kept = 1 - np.square(lost).sum() / np.square(X - X.mean(axis=0)).sum()
        assert model.explained_variance_ratio_.sum() == pytest.approx(kept)
        assert settings.get("energy", 0) <= kept < 0.5
        assert np.allclose(model.transform(X), pca.fit_transform(X))
    with pytest.raises(ValueError, match="keeps only"):
        TensorPCA(energy=0.9, tube_transform=M).fit(X)
