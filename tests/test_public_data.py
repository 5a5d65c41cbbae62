"""Published figures, on the data sets in the folder that TPROD_DATA names."""

import functools
import lzma
import shutil

import numpy as np
import pytest

import tprod

load_faces = functools.cache(tprod.datasets.load_faces)


@pytest.fixture(scope="module")
def archives(data_folder, tmp_path_factory):
    """Yale B is read twice, so its slow compression is undone once. ORL keeps its own."""
    plain = tmp_path_factory.mktemp("yale") / "CroppedYale.tar"
    with lzma.open(data_folder / "yaleb/CroppedYale.tar.xz") as packed, plain.open("wb") as file:
        shutil.copyfileobj(packed, file)
    yield {"yale": plain, "orl": data_folder / "orl/orl_faces.tar.xz"}
    plain.unlink()


@pytest.fixture(scope="module")
def yale(archives):
    return tprod.io.read(archives["yale"])


def test_yale_b_reads_as_it_is_distributed(yale):
    assert yale.array.shape == (2414 + 10, 192, 168)
    assert "28 files, not 192×168" in yale.notes[1]


def test_four_people_at_rank_fifteen(yale):
    """0.115 is published for 252 of these images, cropped narrower, and twice that for PCA."""
    names = yale.metadata["names"]
    images = yale.array[[i for i, name in enumerate(names) if "Ambient" not in name][:256]]
    centred = images - images.mean(axis=0)
    error = tprod.svd(centred.swapaxes(0, 1), 15).relative_error
    assert error == pytest.approx(0.115, abs=0.003)
    assert tprod.svd(centred.reshape(256, -1), 15).relative_error == pytest.approx(
        2 * error, rel=0.05
    )


def test_randomized_is_close_to_exact_on_video(data_folder):
    video = np.moveaxis(tprod.io.read(data_folder / "video/escalator.npz").array, 0, 2)
    best = tprod.svd(video, 13).relative_error
    assert best <= tprod.randomized_svd(video, 13).relative_error <= 1.005 * best


@pytest.mark.parametrize(
    ("name", "train", "choice", "least"),
    [
        ("yale", 15, "normalize", 0.99),
        ("yale", 5, "normalize", 0.95),
        ("orl", 5, None, 0.93),
    ],
)
def test_default_recognition(archives, name, train, choice, least):
    images, people, _, _ = load_faces(archives[name])
    assert len(images) == (400 if name == "orl" else 2414)
    scores = []
    # One split of Yale B tests about 2,000 photos, as ten splits of ORL do.
    for trial in range(10 if name == "orl" else 1):
        known, unseen = tprod.estimators.split_per_person(people, train, [0, trial])
        model = tprod.estimators.TensorFaces().fit(images[known], people[known])
        assert model.illumination_ == choice
        scores.append(model.score(images[unseen], people[unseen]))
    assert np.mean(scores) >= least


@pytest.mark.parametrize("name", ["yale", "orl"])
def test_the_automatic_threshold_stops_most_strangers(archives, name):
    images, people, _, _ = load_faces(archives[name])
    is_stranger = np.isin(people, np.unique(people)[::4])
    known = tprod.estimators.split_per_person(people, 5)[0]
    known = known[~is_stranger[known]]
    model = tprod.estimators.TensorFaces(threshold="auto").fit(images[known], people[known])
    assert np.mean(model.predict(images[is_stranger]) == "unknown") > 0.8
