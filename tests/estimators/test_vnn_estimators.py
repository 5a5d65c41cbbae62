"""The VNN estimators, their tables and their command."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from sklearn.base import clone
from sklearn.datasets import load_wine, make_friedman1
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.utils.estimator_checks import parametrize_with_checks

import tprod
from tests.factories import assert_close, random
from tprod import estimators
from tprod.cli import main
from tprod.datasets import load_table
from tprod.estimators import VNNClassifier, VNNRegressor
from tprod.estimators.vnn import linear

QUICK = {"max_epochs": 2, "n_members": 2, "widths": (3,)}


def shared_factor(features, seed=0):
    """A target that every feature follows, with noise of its own."""
    y = random((240,))
    X = y[:, None] + random((240, features), seed=seed + 1)
    return pd.DataFrame(X).add_prefix(f"f{features}_"), 5 * y - 40


@parametrize_with_checks(
    [VNNRegressor(**QUICK), VNNClassifier(**QUICK), VNNRegressor(readout="mean", **QUICK)]
)
def test_scikit_learn_conventions(estimator, check, monkeypatch):
    # The search for a penalty would take nearly all the time, and other tests cover it.
    monkeypatch.setattr(linear, "PENALTIES", np.logspace(-3, 3, 7))
    monkeypatch.setattr(linear, "_FOLDS", 2)
    check(estimator)


@pytest.mark.parametrize("shape", [(30, 5), (12, 40)])
def test_leave_one_out_predictions(shape):
    Z, y = random(shape) - random(shape).mean(axis=0), random(shape[:1], seed=1)
    y = y + Z[:, 0] - y.mean()
    rival = RidgeCV(linear.PENALTIES).fit(Z, y)
    penalty = rival.alpha_
    assert_close(linear.ridge(Z, y)[0][0], rival.coef_, 1e-8)
    assert_close(
        linear.ridge(Z, y)[1], cross_val_predict(Ridge(penalty), Z, y, cv=LeaveOneOut()), 1e-6
    )


def test_the_default_learns_what_ridge_cannot(device):
    X, y = make_friedman1(600, noise=0.5, random_state=5)
    model = VNNRegressor(max_epochs=30, device=device).fit(X[:400], -y[:400])
    assert (
        1 - model.score(X[400:], -y[400:])
        < (1 - RidgeCV().fit(X[:400], y[:400]).score(X[400:], y[400:])) / 2
    )
    parts = model.contributions(X[400:])
    assert np.allclose(model.importances(X[400:]), np.abs(parts).mean(axis=0))
    assert_close(parts.sum(axis=1), model.predict(X[400:]) - model.predict(model.mean_[None]), 1e-9)
    assert set(np.abs(parts).mean(axis=0).argsort()[-5:]) == set(range(5))


@pytest.mark.parametrize("classes", [2, 3])
def test_classifier(classes, tmp_path, device):
    X, y = load_wine(return_X_y=True, as_frame=True)
    y = np.array(["a", "b", "c"], object)[y.clip(0, classes - 1)]
    model = VNNClassifier(max_epochs=5, device=device).fit(X[::2], y[::2])
    assert model.score(X[1::2], y[1::2]) > 0.9
    assert model.contributions(X).shape == (178, 13, 3)[:classes]
    model.save(tmp_path / "model.tprod")
    assert_close(
        tprod.load(tmp_path / "model.tprod").predict_proba(X), model.predict_proba(X), 1e-9
    )


def test_transfer():
    (X, y), (other, _) = shared_factor(12), shared_factor(30, seed=7)
    model = VNNRegressor(readout="mean", max_epochs=20).fit(X[:160], y[:160])
    before, moved = model.predict(X), model.transfer(100 * other[:160] + 7)
    assert min(model.score(X[160:], y[160:]), moved.score(100 * other[160:] + 7, y[160:])) > 0.85
    assert np.array_equal(model.predict(X), before)
    assert_close(model.transfer(X[:160].iloc[:, ::-1]).predict(X), before, 1e-12)
    assert_close(
        model.sweep(X, [X[:30], X[:80]])[1, :, 0], model.transfer(X[:80]).predict(X), 1e-12
    )
    plain = VNNRegressor(readout="mean", **QUICK).fit(X.to_numpy(), y)
    assert_close(
        plain.transfer(50 * X.to_numpy() + 9).predict(50 * X.to_numpy() + 9),
        plain.predict(X.to_numpy()),
        1e-9,
    )
    for wrong in (other, X.add_prefix("other")):
        with pytest.raises(ValueError, match="readout='mean'"):
            VNNRegressor(**QUICK).fit(X, y).transfer(wrong)


def test_forms_of_the_covariance_agree(tmp_path):
    X, y = shared_factor(8)
    predictions = []
    for form in ("dense", "implicit", 0.0, "identity"):
        VNNRegressor(readout="mean", covariance=form, **QUICK).fit(X, y).save(
            tmp_path / "model.tprod"
        )
        predictions.append(VNNRegressor.load(tmp_path / "model.tprod").predict(X) + 40)
    assert_close(predictions[1:3], [predictions[0]] * 2, 1e-4)
    assert not np.allclose(predictions[3], predictions[0], 1e-3)


@pytest.mark.parametrize(
    "form", [np.array, np.ndarray.tolist, pd.DataFrame, scipy.sparse.coo_array, torch.tensor]
)
def test_a_given_covariance_may_be_in_any_units(form, tmp_path):
    X, y = shared_factor(5)
    X *= [1, 10, 100, 0.1, 5]
    expected = VNNRegressor(readout="mean", **QUICK).fit(X, y).predict(X) + 40
    model = VNNRegressor(readout="mean", covariance=form(np.cov(X.T)), **QUICK).fit(X, y)
    model.save(tmp_path / "model.tprod")
    loaded = tprod.load(tmp_path / "model.tprod")
    for one in (model, loaded, clone(loaded).fit(X, y), model.transfer(X)):
        assert_close(one.predict(X) + 40, expected, 1e-4)


def test_a_given_matrix_is_the_one_used():
    (X, y), ring = shared_factor(5), np.roll(np.eye(5), 1, 0) + np.roll(np.eye(5), -1, 0)
    model = VNNRegressor(covariance=-ring, **QUICK).fit(X, y)
    assert_close(model.covariance_["matrix"], -ring / 2, 1e-12)
    for wrong, message in [
        (np.eye(4), "X has 5 features"),
        (np.triu(ring), "not symmetric"),
        (ring * np.nan, "covariance holds NaN"),
        (X.cov().iloc[::-1, ::-1], "another order"),
    ]:
        with pytest.raises(ValueError, match=message):
            VNNRegressor(covariance=wrong, **QUICK).fit(X, y)


def test_rows_with_gaps_get_no_prediction():
    X, y = (np.array(x) for x in shared_factor(3))
    gaps = np.zeros(X.shape, bool)
    gaps[[2, 7], 1] = True
    for model, target in [(VNNRegressor, y), (VNNClassifier, np.where(y > -40, "old", "young"))]:
        model = model(**QUICK).fit(X, target)
        expected = np.delete(model.predict(X), [2, 7])
        for table in (np.ma.array(X, mask=gaps), np.where(gaps, np.nan, X)):
            predicted = estimators.predict_complete_rows(model, table)
            assert np.flatnonzero(predicted.mask).tolist() == [2, 7]
            assert predicted.compressed().tolist() == pytest.approx(expected.tolist())
        assert estimators.predict_complete_rows(model, X[:2] * np.nan).tolist() == [None, None]


def test_tables_are_paired_by_id_however_it_is_spelt(tmp_path):
    contents = {
        "a": "subject_id,y,a\n007,1,.5\n008,2,.1\n009,4,.3",
        "b": "Subject_ID,y,b\n9,4,.5\n7,1,.2\n3,5,.7",
        "c": "y,c\n4,.5\n1,.2\n5,.7",
    }
    for name, content in contents.items():
        (tmp_path / f"{name}.csv").write_text(content)
    tables = {name: load_table(tmp_path / f"{name}.csv", "y") for name in contents}
    assert estimators.pair_by_id(tables)[1] is None
    sets, column = estimators.pair_by_id({name: tables[name] for name in "ab"})
    assert column is not None
    assert [list(X.index) for X, _ in sets.values()] == [["007", "008", "009"], ["009", "007", "3"]]


def test_twenty_thousand_features_form_no_covariance():
    X, y = (np.asarray(x)[:60] for x in shared_factor(20_000))
    tracemalloc.start()
    score = VNNRegressor(**QUICK).fit(X[:40], y[:40]).score(X[40:], y[40:])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert score > 0.9
    assert peak < 20_000**2  # Bytes, which is a quarter of C in single precision.


def test_abide(data_folder):
    X, y, *_ = load_table(data_folder / "cortical/abide1_desikan68.csv", "age", missing=[0])
    held = np.random.default_rng(0).random(len(y)) < 0.3
    errors = [
        np.abs(m.fit(X[~held], y[~held]).predict(X[held]) - y[held]).mean()
        for m in (VNNRegressor(), RidgeCV())
    ]
    assert X.shape == (1035 - 8, 68)
    assert errors[0] < errors[1]


CLEAN = """SubjectID,Age,site,a,b c
007,20.5,x,1.25,-3
8,31,y,2,4
9,,x,3,5
10,40,y,NA,6
11,50,x,0.5,7
"""


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "Cohort 3, wave 2\n\n" + CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        "\ufeff" + CLEAN.replace(",", "\t").replace("NA", "#N/A").replace("-", "−"),
        CLEAN.replace("-3", "(3)").replace("31", "３１"),
        "# exported\n" + CLEAN.replace(",", " , ").replace("Age", "AGE"),
    ],
)
def test_tables_as_people_save_them(content, tmp_path):
    (tmp_path / "t.csv").write_bytes(content.encode())
    X, y, ids, notes = load_table(tmp_path / "t.csv", "age")
    assert X.to_dict("list") == {"a": [1.25, 2, 0.5], "b c": [-3, 4, 7]}
    assert (y.tolist(), ids.iloc[0, 0].strip()) == ([20.5, 31, 50], "007")
    assert all(word in " ".join(notes) for word in ("SubjectID", "site", "2 of 5 rows"))
    assert len(load_table(tmp_path / "t.csv", "age", ["B*", "a"], missing=[7]).X) == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("0.5,7", "O.5,7"), "a is 'O.5' in line 6"),
        (CLEAN.replace("-3", "inf"), "not a finite number"),
        (CLEAN.replace("Age", "years"), "no column 'age'"),
        (CLEAN.replace("b c", "a"), "2 columns are named 'a'"),
        ("age,a\n1,\n2,\n3,4\n", "only 1 of its 3 rows"),
        ("1,2\n3,4\n", "no header"),
    ],
)
def test_mistakes_are_named(content, message, tmp_path):
    (tmp_path / "t.csv").write_text(content)
    with pytest.raises(ValueError, match=message):
        load_table(tmp_path / "t.csv", "age")


@pytest.mark.parametrize(
    "rows",
    ['0.5,"1,200"\n1,"3,000,000.5"', "0,5;1.200\n1;3.000.000,5", "0,5;1\xa0200\n1;3 000 000,5"],
)
def test_grouped_digits(rows, tmp_path):
    (tmp_path / "t.csv").write_bytes((("y;x\n" if ";" in rows else "y,x\n") + rows).encode())
    assert load_table(tmp_path / "t.csv", "y").X.x.tolist() == [1200, 3_000_000.5]


def test_ids_codes_and_summaries_are_no_measurements(tmp_path):
    table = pd.DataFrame(random((60, 2)), columns=["a", "b"])
    table = table.assign(
        PATNO=np.arange(60) // 3, ticket=[None, *range(1001, 1060)], y=["Yes", "yes", "No"] * 20
    )
    table.loc[:8, "a"], table.loc[9, "y"] = -9999, "n/a"
    (tmp_path / "t.csv").write_text(
        table[table.columns[::-1]].to_csv(index=False) + "Total,,,1,2\n"
    )
    found = load_table(tmp_path / "t.csv", "y", ["*"])
    assert (list(found.X), len(found.X), len(set(found.y))) == (["b", "a"], 50, 2)
    assert len(set(found.groups)) == 17


def test_a_subjects_visits_stay_in_one_fold():
    X, y = np.repeat(random((15, 30)), 3, axis=0), np.repeat(random((15,), seed=1), 3)
    scores = [
        estimators.compare_with_baselines(VNNRegressor(**QUICK), X, y, 3, groups=x)["ridge"]["R²"]
        for x in (None, y)
    ]
    assert scores[1] < 0.2 < scores[0]
    with pytest.raises(ValueError, match="3 subjects, too few for 5 folds"):
        estimators.compare_with_baselines(VNNRegressor(), X, y, groups=np.arange(45) % 3)


def test_a_constant_feature_never_counts():
    X, y = shared_factor(4)
    model = VNNRegressor(**QUICK).fit(X.assign(dose=0), y)
    assert_close(model.predict(X.assign(dose=1e6)), model.predict(X.assign(dose=0)), 1e-12)


def test_command(tmp_path, monkeypatch, capsys):
    def run(command):
        assert main(["vnn", *command.split(), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    monkeypatch.chdir(tmp_path)
    (X, y), (other, _) = shared_factor(4), shared_factor(6)
    table = X.assign(y=y, ticket=np.arange(240)[::-1], name="=x")[:50]
    table.to_excel("a.xlsx", index=False)
    other.assign(y=y)[:50].to_csv("b.csv")
    results = run(
        "a.xlsx --target Y --folds 2 --transfer b.csv -o m.tprod --plot r.png --missing -9 "
        f"--as-is {X.columns[0]}"
    )
    assert results["features"] == list(X)
    assert results["scores"]["VNN"]["MAE"] < 0.6 * results["scores"]["constant"]["MAE"]
    assert results["transfer"]["a"]["b"]["R²"] > 0.5
    table.iloc[3, 1] = table.iloc[2, 0] = -9
    table.drop(columns="y").iloc[:, ::-1].rename(columns=str.upper).to_csv("new.csv", index=False)
    run("new.csv --model m.tprod --predictions p.csv")
    written = pd.read_csv("p.csv")
    assert written.predicted.isna().tolist() == [row == 3 for row in range(50)]
    assert_close(written.predicted[4:], VNNRegressor.load("m.tprod").predict(X[4:50]), 1e-9)
    assert (written.NAME == "'=x").all()
