"""Models that an earlier release saved give what they gave then. Never regenerate these files."""

from pathlib import Path

import numpy as np
import pytest

import tprod
from tests.factories import assert_close

FIXTURES = Path(__file__).parent / "fixtures"
EXPECTED = dict(np.load(FIXTURES / "version1-learned.npz"))


def test_image_classifier():
    model = tprod.nn.ImageClassifier.load(FIXTURES / "version1-images.tprod")
    assert_close(model(EXPECTED["images"]), EXPECTED["scores"], 1e-5)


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
