"""Classifiers that version 0.3.0 saved give the logits that they gave then."""

from pathlib import Path

import numpy as np
import pytest

import tprod
from tests.factories import assert_close
from tprod.graphs import DynamicGraph

FIXTURES = Path(__file__).parent.parent / "fixtures"
EXPECTED = dict(np.load(FIXTURES / "version1-labels.npz"))


@pytest.mark.parametrize("task", ["edges", "nodes"])
def test_classifiers_open_and_can_be_saved_again(task, tmp_path):
    events = EXPECTED["events"]
    values = events[3] if task == "edges" else EXPECTED["amounts"]
    graph = DynamicGraph.from_events(*events[:3], values, window=1)
    graph = graph if task == "edges" else graph.with_features(events[3, :24].reshape(12, 2))
    tprod.load(FIXTURES / f"version1-{task}.tprod").save(tmp_path / "again.tprod")
    for path in (FIXTURES / f"version1-{task}.tprod", tmp_path / "again.tprod"):
        logs = np.log(tprod.load(path).predict_proba(graph))
        assert_close(logs[:, 1:] - logs[:, :1], EXPECTED[task], 1e-4)
    with pytest.raises(ValueError, match="windows of 1,"):
        tprod.load(path).predict(DynamicGraph.from_events(*events, window=2))
