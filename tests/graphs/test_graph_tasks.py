"""Link prediction and classification on dynamic graphs."""

import copy
import functools
import itertools
import json

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import average_precision_score, f1_score

import tprod
from tests import oracles
from tests.factories import assert_close, get
from tprod import graphs
from tprod.cli import main
from tprod.graphs import heuristics, metrics
from tprod.graphs.published.models import Design, WindowModel
from tprod.graphs.sampling import Items, NegativeSampler, edges_as_items
from tprod.graphs.version1.history import Neighbours, PairHistory

GRAPH, COMMUNITIES = tprod.datasets.block_model(80, 12, 3, migrants=1)
TINY = tprod.datasets.block_model(12, 6, 2, degree=1)[0]
MODELS = ["pairwise", "tmgcn", "gcn", "evolvegcn", "wdgcn"]


def dense(graph):
    A = np.zeros((graph.windows, graph.nodes, graph.nodes))
    A[graph.edges[:3]] = graph.edges.weight
    return A


def all_pairs(graph):
    window, source, target = np.indices(dense(graph).shape).reshape(3, -1)
    return Items(window, source, target, 0 * window)


def test_metrics():
    rng = np.random.default_rng(0)
    windows, labels, scores = (
        np.repeat([2, 5], [30, 90]),
        rng.integers(2, size=120),
        rng.integers(6, size=120),
    )
    each = [average_precision_score(labels[windows == w], scores[windows == w]) for w in (2, 5)]
    assert metrics.mean_average_precision(windows, labels, scores) == pytest.approx(
        np.average(each, weights=[1, 3])
    )
    assert metrics.f1_score(labels, scores % 2, 0) == pytest.approx(
        f1_score(labels, scores % 2, pos_label=0)
    )
    groups = scores.reshape(-1, 5)
    ranks = np.array(
        [
            [np.lexsort((x, -row)).tolist().index(0) + 1 for x in itertools.permutations(range(5))]
            for row in groups
        ]
    )
    found = metrics.ranking_scores(groups)
    assert (found["MRR"], found["Hits@3"]) == pytest.approx(
        (np.mean(1 / ranks), np.mean(ranks <= 3))
    )


def test_negatives_are_of_their_kind():
    A, sampler = dense(GRAPH) > 0, NegativeSampler(GRAPH, np.random.default_rng(0))
    pairs = sampler.beside(
        edges_as_items(GRAPH, range(3, 9)), {"uniform": 5, "active": 2, "past": 1}
    )
    assert np.array_equal(A[pairs[:3]], pairs.label == 1)
    window, source, target = (column.reshape(-1, 9) for column in pairs[:3])
    is_active = A.any(axis=1) | A.any(axis=2)
    assert (is_active[window, source] & is_active[window, target])[:, 6:8].all()
    assert A.cumsum(axis=0)[window - 1, source, target][:, 8].all()
    assert not is_active[window, source][:, 1:6].all()
    with pytest.raises(ValueError, match="every pair"):
        NegativeSampler(graphs.DynamicGraph.from_snapshots([np.ones((2, 2))]), sampler.rng).draw(
            Items(*np.zeros((4, 1), int)), "past"
        )


def test_histories_and_heuristics():
    A, pairs = dense(TINY), all_pairs(TINY)
    lags = np.subtract.outer(range(6), range(6))
    fading = np.tril(0.5 ** np.abs(lags))
    found = PairHistory(TINY, [0, 0.5], TINY.edges.weight).at(*pairs[:3])
    assert_close(found.T, [A.ravel(), np.tensordot(fading, A, 1).ravel()], 1e-6)
    met = 1.0 * ((A + A.mT).cumsum(axis=0) > 0)
    assert_close(Neighbours(TINY).shared(*pairs[:3], 0.5)[:, 0], (met @ met).ravel(), 0)
    d = (fading @ ((A > 0).sum(axis=1) + (A > 0).sum(axis=2)) + 0.001)[:-1]
    later = pairs.take(pairs.window > 0)
    scores = heuristics.scores(TINY, later)
    assert_close(scores["degree product"][5], (d[:, :, None] * d[:, None]).ravel(), 1e-6)
    assert_close(scores["decayed EdgeBank"][1], np.tensordot(fading, A, 1)[:-1].ravel(), 1e-6)
    assert_close(scores["EdgeBank"][0], (A.cumsum(axis=0) > 0)[:-1].ravel(), 0)


def test_the_published_model_is_its_formula():
    model = WindowModel(Design("edges", "tmgcn", "banded-harmonic", (0, 1, 2)), TINY)
    M, A, pairs = oracles.banded(6, 20, "harmonic"), dense(TINY), all_pairs(TINY)
    B = A.cumsum(axis=0) + np.eye(TINY.nodes)
    C = B / np.sqrt(B.sum(2)[:, :, None] * B.sum(2)[:, None])
    X = np.stack([(A > 0).sum(axis) for axis in (1, 2)], axis=2)
    Y = np.tensordot(M, C, 1) @ np.tensordot(M, X, 1) @ get(model.network.W)[0, 0]
    logits = np.hstack([Y[pairs.window, x] for x in pairs[1:3]]) @ get(model.network.U).reshape(
        12, 3
    )
    assert_close(model.logits(pairs), logits[:, 1:] - logits[:, :1], 1e-5)


def rebuilt(source=None, target=None, value=None):
    """`TINY`, with some of its events' columns replaced."""
    time, *own = TINY.events
    source, target, value = (
        x if y is None else y for x, y in zip(own, (source, target, value), strict=True)
    )
    return graphs.DynamicGraph.from_events(
        source, target, time, value, window="distinct", keep_unused_ids=True, bipartite=False
    )


@functools.cache
def fitted(kind, name, device="cpu"):
    alphas = None if name == "pairwise" else [0.8, 0.9]
    return kind(name, alphas=alphas, max_epochs=1 if name == "pairwise" else 5, device=device).fit(
        TINY, (4, 1)
    )


@pytest.mark.parametrize("name", MODELS)
def test_no_model_sees_the_future_or_the_answer(name):
    events, pairs = TINY.events, np.indices((TINY.nodes,) * 2).reshape(2, -1)
    links, is_late = fitted(graphs.LinkPredictor, name), events.time >= 3
    other = rebuilt(target=np.where(is_late, TINY.nodes - 1, events.target))
    assert_close(*(links.score_pairs(*pairs, 3, graph=x) for x in (TINY, other)), 1e-6)
    assert not np.allclose(*(links.score_pairs(*pairs, 4, graph=x) for x in (TINY, other)))
    edges, other = (
        fitted(graphs.EdgeClassifier, name),
        rebuilt(value=np.where(is_late, -events.value, events.value)),
    )
    assert_close(*(edges.predict_proba(x, range(3, 4)) for x in (TINY, other)), 1e-6)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("kind", [graphs.LinkPredictor, graphs.EdgeClassifier])
def test_every_weight_learns_and_survives_a_file(kind, name, tmp_path, device):
    model = fitted(kind, name, device)
    fresh = model.design_.build(0) if name == "pairwise" else model.design_.build(TINY, 0)
    for key, before in fresh.named_parameters():
        assert not (before.numel() and torch.equal(before, model.weights_[key])), key
    model.save(tmp_path / "model.tprod")
    loaded = tprod.load(tmp_path / "model.tprod", device)
    assert type(loaded) is kind
    if kind is graphs.EdgeClassifier:
        assert_close(loaded.predict_proba(TINY), model.predict_proba(), 1e-5)
    else:
        pairs = all_pairs(TINY).within(range(1, 6))
        assert_close(
            *(x.score_pairs(*pairs.ends, pairs.window, graph=TINY) for x in (loaded, model)), 1e-5
        )
    with pytest.raises(ValueError, match="graph="):
        loaded.predict()


def test_the_default_beats_the_baselines(device):
    scores = graphs.predict_links(GRAPH, epochs=1, device=device).scores
    for evaluation, own in scores.pop("pairwise").items():
        assert own["MAP"] > max(other[evaluation]["MAP"] for other in scores.values())
    scores = graphs.classify_edges(GRAPH, epochs=6, device=device).scores
    assert scores["pairwise"]["F1"] > 1.5 * scores["always the rare class"]["F1"]
    noisy = np.eye(3)[COMMUNITIES].mT + np.random.default_rng(0).normal(size=(GRAPH.nodes, 3, 12))
    names = np.array(["x", "y", "z"])[COMMUNITIES]
    result = graphs.classify_nodes(GRAPH.with_features(noisy), names, epochs=6, device=device)
    assert result.scores["pairwise"]["accuracy"] > 0.1 + np.mean(
        noisy.argmax(axis=1) == COMMUNITIES
    )
    assert (
        np.mean(result.predictions()["predicted"] == names.T[-2:].ravel())
        == result.scores["pairwise"]["accuracy"]
    )


@pytest.mark.parametrize("name", MODELS)
def test_a_tie_does_not_show_in_the_features(name):
    model, events = fitted(graphs.EdgeClassifier, name), TINY.events
    model = copy.deepcopy(model)
    model.facts_["classes"] = [-1, 0, 1]  # Only the reading of labels depends on this.
    tied = rebuilt(value=np.where(events.time == 2, 0, events.value))
    assert 0 in tied.classes
    assert_close(*(model.predict_proba(x, range(2, 3)) for x in (TINY, tied)), 1e-6)


def test_labels_that_never_change_are_tested_on_other_nodes():
    labels = pd.Series(np.array(["a", "b"])[np.arange(GRAPH.nodes) % 2], GRAPH.ids)[::-1]
    found = graphs.classify_nodes(
        GRAPH, labels, "gcn", (6, 3, 3), alphas=[0.5], epochs=1
    ).predictions()
    assert len(set(found["node"])) == GRAPH.nodes // 4
    assert np.array_equal(found["label"], labels[found["node"]])


def test_commands(tmp_path, monkeypatch, capsys):
    def run(command):
        assert main(["graph", *command.split(), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    monkeypatch.chdir(tmp_path)
    window, source, target, _, label = GRAPH.edges
    names = np.array([f"=n{i}" for i in range(GRAPH.nodes)])
    frame = pd.DataFrame(
        {
            "day": window,
            "to": names[target],
            "from": names[source],
            "sign": label.clip(0, 1) * 2 - 1,
        }
    )
    frame.to_csv("edges.csv", index=False)
    results = run(
        "link edges.csv --split 6,2,3 --epochs 1 -o m.tprod --predictions p.csv --plot c.png"
    )
    assert results["split"]["leftover"] == 1
    pairs = pd.read_csv("p.csv")
    assert list(pairs) == ["window", "source", "target", "label", "score"]
    assert (set(pairs.window), pairs.label.mean()) == ({8, 9, 10}, 0.05)
    assert pairs.source.str.startswith("'=n").all()
    each = [len(x) * average_precision_score(x.label, x.score) for _, x in pairs.groupby("window")]
    assert results["scores"]["pairwise"]["paper"]["MAP"] == pytest.approx(sum(each) / len(pairs))
    links = run("predict m.tprod edges.csv --top 5")["results"]
    assert links == results["new_links"]
    assert not {(x["source"], x["target"]) for x in links} & set(
        zip(frame["from"], frame["to"], strict=True)
    )

    assert "F1" in run("classify edges.csv --preset paper --epochs 3 -o m.tprod")["scores"]["tmgcn"]
    frame.assign(sign=frame.sign.where(frame.index > 6)).to_csv("edges.csv", index=False)
    assert len(run("predict m.tprod edges.csv")["results"]) == 7
    for mistake in (
        "link edges.csv --split 9,9,9",
        "link edges.csv --transform dct",
        "link edges.csv -o edges.csv",
    ):
        assert main(["graph", *mistake.split()]) == 1
        assert capsys.readouterr().err.count("\n") == 1


def test_published_link_precision(data_folder):
    graph = tprod.datasets.load_graph("bitcoin-otc", data_folder)
    scores = graphs.predict_links(
        graph, "tmgcn", (95, 20, 20), transform="banded-harmonic", alphas=[0.9], epochs=300
    ).scores
    assert scores["tmgcn"]["paper"]["MAP"] == pytest.approx(0.8458, abs=0.03)
    assert scores["degree product"]["paper"]["MAP"] == pytest.approx(0.869, abs=0.02)
