"""Series on a fixed graph."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import tprod
from tests.factories import assert_close
from tests.graphs.files import ring_series, write_graph_files
from tprod import graphs
from tprod.cli import main
from tprod.graphs.forecasting import samples


def test_the_graph_beats_the_baselines_despite_gaps(tmp_path, device):
    series, adjacency = ring_series(400)
    series[np.random.default_rng(0).random(series.shape) < 0.02] = np.nan
    model = graphs.NodeForecaster(3, 1, max_epochs=6, learning_rate=0.02, device=device)
    scores = graphs.forecast_nodes(series, adjacency, model).scores
    own = scores.pop("tprod")["RMSE"]
    assert own < 0.75 * min(x["RMSE"] for x in scores.values())
    assert model.score(series[320:]) == pytest.approx(-own)
    model.save(tmp_path / "m.tprod")
    loaded = tprod.load(tmp_path / "m.tprod")
    assert_close(loaded.predict(series[-3:]), model.predict(series[None, -3:])[0], 1e-6)


def test_ridge_is_scikit_learns():
    series = np.random.default_rng(0).normal(size=(50, 2)).cumsum(axis=0)
    rows = samples.stretches(series, 5)[..., 1]
    expected = Ridge(fit_intercept=False).fit(rows[:, :3], rows[:, 3:]).coef_.T
    assert_close(samples.ridge(series, 3, 2, shared=False)[1], expected, 1e-9)


@pytest.mark.parametrize("layout", ["bare", "ids", "named", "edges"])
def test_layouts_of_series_and_graphs(layout, tmp_path):
    (series, adjacency), ids = ring_series(30), [701, 55, 903, 410, 12, 388]
    paths = tmp_path / "series.csv", tmp_path / "graph.csv"
    frame, matrix = pd.DataFrame(series, columns=ids), pd.DataFrame(adjacency, ids, ids)
    if layout in ("bare", "ids"):
        frame.to_csv(paths[0], index=False, header=layout == "ids")
        matrix.to_csv(paths[1], index=False, header=False)
    else:
        days = pd.date_range("2024-01-01", periods=30, name="Date")
        frame.set_axis(days).drop(days[4])[::-1].to_csv(paths[0], sep=";", decimal=",")
        series[4] = np.nan
        edges = pd.DataFrame({"weight": 1, "source": ids[:-1], "target": ids[1:]})
        table = matrix.iloc[::-1, [2, 0, 1, 5, 4, 3]] if layout == "named" else edges
        table.to_csv(paths[1], index=layout == "named")
    found = graphs.read_series(*paths)
    np.testing.assert_allclose(found.series, series)
    assert_close(found.adjacency.toarray(), adjacency, 0)


def test_commands(tmp_path, monkeypatch, capsys):
    pytest.importorskip("torch")
    write_graph_files(tmp_path)
    monkeypatch.chdir(tmp_path)
    options = "--epochs 1 -o m.tprod --plot f.png --predictions p.csv --json"
    assert main(f"graph forecast speeds.csv roads.csv {options}".split()) == 0
    speeds = pd.read_csv("speeds.csv", index_col=0)
    test = samples.stretches(speeds.to_numpy()[96:], 15)
    last = json.loads(capsys.readouterr().out)["scores"]["last value"]["MAE"]
    assert last == pytest.approx(np.abs(test[:, 12:] - test[:, 11:12]).mean())
    speeds.iloc[:, ::-1].to_csv("turned.csv")
    assert main(["graph", "predict", "m.tprod", "turned.csv", "--predictions", "q.csv"]) == 0
    pd.testing.assert_frame_equal(pd.read_csv("p.csv"), pd.read_csv("q.csv"))
