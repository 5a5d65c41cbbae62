import json
import pickle
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import scipy.ndimage
from PIL import Image
from scipy.spatial.distance import cdist
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.utils.validation import check_is_fitted

import tprod
from tests import oracles
from tests.factories import assert_close, pretending_cores, random
from tprod.cli import main
from tprod.estimators import TensorFaces, normalize_illumination, split_per_person


def portraits(people=6, each=6, light=0.0, seed=0):
    """A texture for each person, under noise and a random slope of light."""
    rng = np.random.default_rng(seed)
    looks = 1 + 0.3 * scipy.ndimage.gaussian_filter(random((people, 24, 20)), (0, 1, 1))
    slopes = rng.standard_normal((people * each, 2)) @ np.indices((24, 20)).reshape(2, -1) / 22
    images = np.repeat(looks, each, axis=0) * np.exp(light * slopes).reshape(-1, 24, 20)
    images *= 1 + 0.01 * rng.standard_normal(images.shape)
    return 100 * images, np.repeat([f"p{i}" for i in range(people)], each)


def test_matches_are_the_nearest_coefficients_of_different_people():
    X, y, queries = random((20, 8, 5)), np.arange(20) % 5, random((7, 8, 5), seed=1)
    M, mean = oracles.dft(5), X.mean(0)
    U = np.linalg.svd(oracles.faces((X - mean).swapaxes(0, 1), M))[0][..., :3]

    def coefficients(images):
        faces = oracles.adjoint(U) @ oracles.faces((images - mean).swapaxes(0, 1), M)
        return oracles.tensor(faces, M, (5,)).real.swapaxes(0, 1).reshape(len(images), -1)

    distances = cdist(coefficients(queries), coefficients(X))
    by_person = distances.reshape(7, 4, 5).min(axis=1)
    matches = TensorFaces(3, illumination=None).fit(X, y).match(queries, 9)
    assert np.array_equal(matches.people, by_person.argsort(axis=1))
    assert_close(matches.distances, np.sort(by_person), 1e-12)
    assert_close(np.take_along_axis(distances, matches.images, 1), matches.distances, 1e-12)


def test_normalisation_follows_its_recipe_at_any_scale():
    images = np.tile(portraits(2, 1, light=1)[0], (1, 4, 5))
    logarithm = np.log(images / images.max(axis=(1, 2), keepdims=True) + 1 / 255)
    inner, outer = (scipy.ndimage.gaussian_filter(logarithm, (0, s, s)) for s in (1, 3))
    expected = np.tanh((inner - outer) / np.abs(inner - outer).mean(axis=(1, 2), keepdims=True))
    for scale in (1, 1e-3, 257):
        assert_close(normalize_illumination(scale * images), expected, 1e-11)
    assert_close(normalize_illumination(np.stack([images] * 3, axis=3))[..., 1], expected, 1e-11)
    assert not normalize_illumination(np.stack([np.zeros((5, 5)), np.ones((5, 5))])).any()


@pytest.mark.parametrize(("light", "choice"), [(0, None), (1, "normalize")])
def test_the_training_images_decide_on_illumination(light, choice):
    model = TensorFaces().fit(*portraits(light=light))
    assert model.illumination_ == choice
    assert model.score(*portraits(light=light, seed=1)) == 1


@pytest.mark.parametrize(
    ("relabel", "unknown"), [(np.asarray, "unknown"), (lambda y: np.uint8([x[1] for x in y]), -1)]
)
def test_a_stranger_is_unknown_until_enrolled(relabel, unknown):
    (X, y), (queries, _) = portraits(), portraits(seed=1)
    y = relabel(y)
    model = TensorFaces(threshold=60.0).fit(X[6:], y[6:])
    assert model.predict(queries).tolist() == [unknown] * 6 + y[6:].tolist()
    basis = model.pca_.components_
    assert model.enroll(X[:6], y[0]).predict(queries).tolist() == y.tolist()
    assert np.array_equal(model.pca_.components_, basis)
    assert model.set_params(threshold=0, unknown_label="?").predict(queries[:1]).tolist() == ["?"]


def test_the_automatic_threshold_turns_strangers_away_also_after_enrolling():
    (X, y), (queries, _) = portraits(30, 8), portraits(30, 8, seed=1)
    model = TensorFaces(threshold="auto").fit(X[:24], y[:24])
    for known in (24, 160):
        assert model.score(queries[:known], y[:known]) > 0.6
        assert np.mean(model.predict(queries[160:]) == "unknown") > 0.95
        model.enroll(X[24:160], y[24:160])
    with pytest.raises(ValueError, match="before a fit"):
        TensorFaces().fit(X, y).set_params(threshold="auto").predict(queries)


def test_a_failed_fit_leaves_no_model():
    X, y = portraits()
    for model in (TensorFaces(3).fit(X, y), tprod.estimators.TensorPCA(3).fit(X)):
        with pytest.raises(ValueError, match="n_components"):
            model.set_params(n_components=0).fit(X + 5, y)
        with pytest.raises(NotFittedError):
            check_is_fitted(model)


@pytest.mark.parametrize(
    "options", [{}, {"energy": 0.99}, {"solver": "randomized"}, {"tube_transform": "hosvd"}]
)
@pytest.mark.parametrize("colour", [False, True])
def test_saved_and_pickled_models_agree(options, colour, tmp_path):
    X, y = portraits(light=1)
    X = np.stack([X, X / 2, X / 3], axis=3) if colour else X
    model = TensorFaces(5, **options).fit(X[::2], y[::2].astype(object))
    model.save(tmp_path / "model")
    for copy in (TensorFaces.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert copy.get_params() == model.get_params()
        assert np.array_equal(copy.predict(X), y)
        assert_close(copy.match(X).distances, model.match(X).distances, 1e-12)


def test_in_a_grid_search():
    search = GridSearchCV(TensorFaces(), {"illumination": [None, "normalize"]}, cv=2)
    assert search.fit(*portraits(light=1.5)).best_params_ == {"illumination": "normalize"}


def test_one_photo_each_is_enough():
    assert TensorFaces().fit(*portraits(3, 1)).score(*portraits(3, 2, seed=1)) == 1


@pytest.mark.parametrize("cores", [2, 12])
def test_memory_does_not_grow_with_queries_times_gallery(cores):
    X = random((12_000, 3, 2))
    tracemalloc.start()
    with pretending_cores(cores):
        TensorFaces(2).fit(X, np.arange(len(X)) % 50).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(X) ** 2 * 8 / 10


def test_splits():
    people = np.array(list("abababcaab"))
    known, unseen = split_per_person(people, 2)
    assert sorted(people[known]) == list("aabbc")
    assert sorted([*known, *unseen]) == list(range(10))
    with pytest.raises(ValueError, match="more than 5"):
        split_per_person(people, 5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: TensorFaces(illumination="on").fit(X, y), "illumination is 'on'"),
        (lambda X, y: TensorFaces(threshold=-1).fit(X, y), "threshold is -1"),
        (
            lambda X, y: TensorFaces(threshold=1, unknown_label="p0").fit(X, y).predict(X),
            "one of the people",
        ),
        (lambda X, y: TensorFaces(threshold="auto").fit(X[:1], y[:1]).predict(X), "at least two"),
        (lambda X, y: TensorFaces().fit(X, y).enroll(X[:1], 7), "Mix of label"),
        (lambda X, y: TensorFaces().fit(X, y[1:]), "inconsistent"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call(*portraits())


@pytest.fixture
def album(tmp_path, monkeypatch):
    """Photos as people keep them: several formats, depths and sizes, among other files."""
    monkeypatch.chdir(tmp_path)
    for index, (pixels, person) in enumerate(zip(*portraits(4, 5), strict=True)):
        path = Path("album/all", "$[b]é" if person == "p0" else person, str(index))
        path.parent.mkdir(parents=True, exist_ok=True)
        image = Image.fromarray(pixels.astype(np.uint8))
        if index % 5 == 0:
            image.resize((400, 480)).convert("RGB").save(path.with_suffix(".JPG"), quality=95)
        elif index % 5 == 1:
            Image.fromarray((257 * pixels).astype(np.uint16)).save(path.with_suffix(".png"))
        else:
            image.save(path.with_suffix(".pgm"))
    image.save("album/all/cover.png")
    Path("album/all/p1/Thumbs.db").write_text("junk")
    Path("album/all/p1/empty.jpg").touch()


def test_a_users_album_loads_from_a_folder_or_an_archive(album):
    for source in ("album", shutil.make_archive("packed", "zip", ".", "album")):
        photos = tprod.datasets.load_faces(source)
        assert photos.people.tolist() == np.repeat(["$[b]é", "p1", "p2", "p3"], 5).tolist()
        assert_close(photos.images, portraits(4, 5)[0], 0.06)
        for word, note in zip(["Thumbs", "empty", "cover", "24×20"], photos.notes, strict=True):
            assert word in note
    shutil.copytree("album/all", "split/train")
    shutil.copytree("album/all", "split/test")
    assert "deeper folders" in " ".join(tprod.datasets.load_faces("split").notes)


def test_commands(album, capsys):
    def run(command):
        assert main(["faces", *command.split(), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    shutil.move("album/all/p3", "newcomer")
    assert run("fit album -o m.tprod --plot basis.png")["people"] == 3
    results = run(
        "identify m.tprod album/all/$[b]é newcomer/17.pgm --threshold 70 --plot matches.png"
    )["results"]
    assert [result["person"] for result in results] == ["$[b]é"] * 5 + ["unknown"]
    assert run("enroll m.tprod newcomer/18.pgm --name Ada")["people"] == 4
    assert run("identify m.tprod newcomer/17.pgm")["results"][0]["person"] == "Ada"
    accuracies = run("evaluate album --trials 2 --plot scores.png")["accuracies"]
    assert accuracies["tensor faces"] == accuracies["eigenfaces, 9 components"] == [1, 1]
    assert all(Path(name).exists() for name in ("basis.png", "matches.png", "scores.png"))

    for command in ("fit album -o m.tprod", "identify m.tprod newcomer", "evaluate album"):
        assert main(["faces", *command.split()]) == 0
    assert "Nearest (distance)" in capsys.readouterr().out
    for command, message in [
        ("fit newcomer -o m.tprod", "a folder of their own"),
        ("fit nowhere -o m.tprod", "no such file"),
        ("identify newcomer/17.pgm newcomer", "not a tprod file"),
        ("identify m.tprod newcomer --threshold far", "threshold is 'far'"),
        ("identify m.tprod newcomer --plot newcomer/16.png", "is the input"),
        ("evaluate album --train 5", "nobody has more than 5"),
    ]:
        assert main(["faces", *command.split()]) == 1
        assert message in capsys.readouterr().err.splitlines()[-1]
