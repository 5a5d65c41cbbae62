"""The default model at exact times, and the ways in which a graph's spelling must not matter."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone

import tprod
from tests.factories import assert_close
from tests.graphs.files import write_graph_files
from tprod import graphs, nn
from tprod.cli import main
from tprod.graphs import DynamicGraph, LinkPredictor
from tprod.graphs.pairwise.timeline import Moments, Stream, Timeline
from tprod.graphs.sampling import NegativeSampler, edges_as_items

DAY, RNG = 86400, np.random.default_rng(0)
SOURCE = RNG.integers(16, size=300)
EVENTS = pd.DataFrame(
    {
        "source": 20_000 + 3 * SOURCE,
        "target": 20_000 + 3 * ((SOURCE + RNG.integers(1, 4, 300)) % 16),
        "time": 1_700_000_000 + np.sort(RNG.integers(40 * DAY, size=300)),
        "value": RNG.lognormal(size=300),
    }
)
GRAPH = DynamicGraph.from_frame(EVENTS, window="7d")


@pytest.fixture(scope="module")
def model():
    return LinkPredictor(max_epochs=1).fit(GRAPH)


def test_rows_at_event_times_are_the_dense_layer():
    (source, target), time = RNG.integers(5, size=(2, 14)), np.sort(RNG.integers(9, size=14)) ** 1.5
    source, target, time = (x[source != target] for x in (source, target, time))
    scales, now = [1.5, 6, np.inf], np.full(25, time[-1] + 1)
    timeline = Timeline(Stream(5, time, source, target, [], None, 1), scales)
    times, slots = np.unique(np.append(time, now[0]), return_inverse=True)
    A = np.zeros((5, 5, len(times)))
    np.add.at(A, (source, target, slots[:-1]), 1)
    A += A.transpose(1, 0, 2)
    layer, moments = (
        nn.MemoryLayer(1, 4, nn.CausalBank(scales), counts=True),
        Moments(now, now, now),
    )
    dense = layer(torch.tensor(A.sum(axis=1, keepdims=True)).float(), nn.Snapshots(A, times))
    counts, products, *_ = timeline.node_rows(np.arange(5), moments.take(slice(5)))
    assert_close(
        layer.at_rows(*(torch.tensor(x[:, :1]) for x in (counts, products))),
        dense[..., -1].detach(),
        1e-5,
    )

    ends = np.indices((5, 5)).reshape(2, -1)
    faces = np.einsum("ijt,kt->kij", A, layer.bank.matrices(torch.tensor(times))[:, -1].detach())
    paths = layer.bank.mix_products(torch.tensor(timeline.pair_rows(*ends, moments)[1]))
    assert_close(paths[..., 0], (faces @ faces).reshape(-1, 25), 1e-5)


@pytest.mark.parametrize("horizon", ["instant", "window"])
@pytest.mark.parametrize("row", [3, 120, 299])
def test_deleting_all_later_events_changes_no_score(model, row, horizon):
    time, (source, target) = EVENTS.time[row], GRAPH.ids[np.indices((16, 16)).reshape(2, -1)]
    earlier = DynamicGraph.from_frame(EVENTS[EVENTS.time < time], window="7d")
    both = (
        model.score_pairs(source, target, time, graph=x, horizon=horizon) for x in (GRAPH, earlier)
    )
    assert_close(*both, 1e-6)


def test_a_forecast_starts_at_the_last_event_wherever_the_windows_end(model):
    """One early event between strangers moves every boundary, and changes no forecast much."""
    stray = pd.DataFrame([[1, 2, EVENTS.time[0] - 3 * DAY, 1.0]], columns=EVENTS.columns)
    moved = DynamicGraph.from_frame(pd.concat([stray, EVENTS]), window="7d")
    pairs = EVENTS.source[:50], EVENTS.target[50:100]
    assert_close(model.score_pairs(*pairs, graph=moved), model.score_pairs(*pairs), 0.01)


def test_the_numbering_of_nodes_changes_nothing(model):
    spelt = EVENTS.assign(
        source="n" + EVENTS.source.astype(str), target="n" + EVENTS.target.astype(str)
    )
    assert GRAPH.nodes == 16
    assert clone(model).fit(DynamicGraph.from_frame(spelt, window="7d")).score() == model.score()
    assert DynamicGraph.from_frame(EVENTS, keep_unused_ids=True).nodes == EVENTS.source.max()


@pytest.mark.parametrize("undirected", [False, True])
def test_pairs_of_a_two_sided_graph_join_its_sides(undirected):
    graph = DynamicGraph.from_frame(EVENTS, window="7d", bipartite=True, undirected=undirected)
    kinds = {"uniform": 3, "target": 1, "active": 3, "past": 2}
    pairs = NegativeSampler(graph, RNG).beside(edges_as_items(graph, range(1, 5)), kinds)
    is_left = np.char.startswith(graph.ids.astype(str), "left")
    assert (is_left[pairs.source] != is_left[pairs.target]).all()
    assert is_left[pairs.source].all() != undirected
    found = LinkPredictor(max_epochs=1).fit(graph, (2, 1)).predict(source=20_000, count=99)
    assert {x[:5] for x in found["target"]} == {"right"}


def test_settings_take_effect_or_are_refused(model):
    pairs = EVENTS.source[:9], EVENTS.target[:9]
    usual = model.score_pairs(*pairs)
    larger = DynamicGraph.from_frame(EVENTS.assign(value=9 * EVENTS.value), window="7d")
    assert not np.allclose(model.score_pairs(*pairs, graph=larger), usual)
    assert GRAPH.adjacency(normalize=False).tubes.sum() == pytest.approx(EVENTS.value.sum())
    assert_close(model.score_pairs(*pairs, graph=DynamicGraph.from_frame(EVENTS)), usual, 1e-6)
    with pytest.raises(ValueError, match="windows of 7d"):
        model.predict(DynamicGraph.from_frame(EVENTS, window="1d"))
    with pytest.raises(ValueError, match="use the model tmgcn"):
        graphs.predict_links(GRAPH, transform="banded-harmonic")

    forgetful = LinkPredictor(tube_transform="identity", max_epochs=1).fit(GRAPH, (2, 1))
    early = EVENTS.assign(value=EVENTS.value.where(EVENTS.index > 99, 50))
    for own, forgets in ((forgetful, True), (model, False)):
        both = (
            own.score_pairs(*pairs, graph=DynamicGraph.from_frame(x, window="7d"))
            for x in (EVENTS, early)
        )
        assert np.allclose(*both) == forgets


def test_lists_embeddings_and_further_events(model, tmp_path):
    source, known = 20_000, set(EVENTS.target[EVENTS.source == 20_000])
    every, new = (model.predict(source=source, count=99, repeats=x) for x in (True, False))
    assert set(every["target"]) - set(new["target"]) == known
    assert_close(every["score"], np.sort(model.score_pairs(source, GRAPH.ids[1:]))[::-1], 1e-5)
    assert_close(model.embed(["20003"]), model.embed()[1:2], 1e-5)

    model.save(tmp_path / "m.tprod")
    grown = LinkPredictor.load(
        tmp_path / "m.tprod", DynamicGraph.from_frame(EVENTS[:9], window="7d")
    )
    grown.add_events(*(EVENTS[name][9:] for name in EVENTS))
    pairs = EVENTS.source, EVENTS.target, pd.to_datetime(EVENTS.time, unit="s")
    assert_close(grown.score_pairs(*pairs), model.score_pairs(*pairs), 1e-5)
    assert tprod.plots.memory_figure(grown).axes[0].lines


def test_negatives_of_ones_own():
    loops = EVENTS.source, EVENTS.source, EVENTS.time
    model = LinkPredictor(max_epochs=2).fit(GRAPH, negatives=loops)
    assert model.score(negatives=loops) > 0.95


def test_node_features_and_labels_from_files(tmp_path, monkeypatch, capsys):
    write_graph_files(tmp_path)
    monkeypatch.chdir(tmp_path)
    letters = {x: chr(97 + i) for i, x in enumerate(GRAPH.ids)}
    named = EVENTS.assign(source=EVENTS.source.map(letters), target=EVENTS.target.map(letters))
    named.to_csv("edges.csv", index=False)
    people = pd.read_csv("people.csv")
    people[["id", "team"]].to_csv("teams.csv", index=False)
    fit = "classify edges.csv --features people.csv --labels teams.csv --epochs 30 -o m.tprod"
    assert main(["graph", *fit.split(), "--window", "7d"]) == 0
    people.iloc[::-1, ::-1].to_csv("people.csv", sep=";", index=False)
    use = ["graph", "predict", "m.tprod", "edges.csv", "--predictions", "p.csv"]
    assert main([*use, "--features", "people.csv"]) == 0
    is_known = people.team.notna()
    assert pd.read_csv("p.csv").predicted[is_known].tolist() == people.team[is_known].tolist()
    assert main(use) == 1
    assert "--features" in capsys.readouterr().err
