"""Models that an earlier release saved give what they gave then. Never regenerate these files."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.special

import tprod
from tests.factories import assert_close

FIXTURES = Path(__file__).parent / "fixtures"
EXPECTED = dict(np.load(FIXTURES / "version1-learned.npz"))


def test_image_classifier():
    model = tprod.nn.ImageClassifier.load(FIXTURES / "version1-images.tprod")
    assert_close(model(EXPECTED["images"]), EXPECTED["scores"], 1e-5)
    estimator = tprod.load(FIXTURES / "version1-images.tprod")
    chances = scipy.special.softmax(EXPECTED["scores"], axis=1)
    assert_close(estimator.predict_proba(EXPECTED["images"]), chances, 1e-5)


def test_a_checkpoint_goes_on_to_the_result_of_its_own_release(tmp_path):
    stored, epochs = np.load(FIXTURES / "version1-checkpoint.npz"), []
    model = tprod.estimators.TensorNetClassifier(depth=1, max_epochs=4).fit(
        stored["images"],
        stored["labels"],
        checkpoint=shutil.copy(FIXTURES / "version1-checkpoint.tprod", tmp_path),
        progress=lambda done, total: epochs.append(done),
    )
    assert epochs == [2, 3]
    assert_close(model.predict_proba(stored["images"]), stored["chances"], 1e-5)


@pytest.mark.parametrize(
    ("name", "method"), [("regressor", "predict"), ("classifier", "predict_proba")]
)
def test_vnn(name, method):
    model = tprod.load(FIXTURES / f"version1-{name}.tprod")
    assert_close(getattr(model, method)(EXPECTED["table"]), EXPECTED[name], 1e-9)


@pytest.mark.parametrize("name", ["pairwise", "tmgcn"])
def test_link_model(name):
    graph = tprod.graphs.DynamicGraph.from_events(*EXPECTED["events"])
    model = tprod.graphs.GraphModel.load(FIXTURES / f"version1-{name}.tprod", graph)
    assert_close(tprod.graphs.likeliest_links(model, 20)["score"], EXPECTED[name], 1e-3)
