"""`tprod pca`."""

import json

import numpy as np
import pandas as pd
import pytest

from tests import oracles
from tests.factories import random
from tprod.cli import main

X = random((12, 3, 4))
KEYS = ["pca", "visits.tsv", "--subject", "mouse", "--time", "day"]


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    index = pd.MultiIndex.from_product([range(12), [0, 7, 14, 70]], names=["mouse", "day"])
    table = pd.DataFrame(X.mT.reshape(48, 3), index, ["=1+1", r"$\bad$", "c"])
    table["diet"], table["age"] = (
        np.repeat([r"_$\fat$", "chow", "chow", ""], 12),
        np.arange(48) // 4,
    )
    table.to_csv("visits.tsv", sep="\t")
    return table


def test_it_writes_scores_loadings_and_a_figure(capsys):
    files = ["-o", "scores.csv", "--loadings", "loadings.csv", "--plot", "figure.png"]
    assert main([*KEYS, *files, "--group", "diet", "--components", "2", "--json"]) == 0
    results, scores = json.loads(capsys.readouterr().out), pd.read_csv("scores.csv")
    values = np.linalg.svdvals(oracles.faces(X - X.mean(axis=0), oracles.dct(4))).ravel()
    assert list(scores) == ["mouse", "diet", "age", "PC1", "PC2"]
    assert np.linalg.norm(scores.PC1) == pytest.approx(values.max())
    assert results["explained"]["PC1"] == pytest.approx(values.max() ** 2 / (values**2).sum())
    assert results["scores"]["11"] == pytest.approx(scores.iloc[11, 3:].tolist())
    assert pd.read_csv("loadings.csv").feature[0] == "'=1+1"


def test_gaps_one_component_and_a_numeric_group(table, capsys):
    table.iloc[3, 0] = np.nan
    table.iloc[:-2].to_csv("visits.tsv", sep="\t")
    options = ["--group", "age", "--components", "1", "--baseline", "1", "--standardize"]
    assert main([*KEYS, *options, "--plot", "figure.png"]) == 0
    assert "Missed visits  2" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--group", "c"], "one value for each subject"),
        (["--log"], "negative values"),
        (["--times", "0,8"], "no time '8'"),
        (["--transform", "fft"], "such as 'dct'"),
        (["--transform", "banded"], "unitary"),
        (["--components", "99"], "at most 12"),
        (["-o", "a.csv", "--loadings", "a.csv"], "a.csv"),
        (["-o", "visits.tsv"], "visits.tsv"),
    ],
)
def test_mistakes_end_in_one_line(more, message, capsys):
    assert main([*KEYS, *more]) == 1
    assert message in capsys.readouterr().err.splitlines()[-1]
