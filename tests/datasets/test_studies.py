"""Long tables as subjects × features × times."""

import numpy as np
import pandas as pd
import pytest

from tprod.datasets import load_study

TABLE = """mouse,day,diet,age,phase,mass,glucose
b,10,fat,8,late,24.5,7
a,2,chow,6,early,20,5
b,2,Fat,8,early,21,6.5
a,10,,6,late,22,
c,10,chow,7,late,23,4
"""
EXPECTED = [[[20, 22], [5, np.nan]], [[21, 24.5], [6.5, 7]], [[np.nan, 23], [np.nan, 4]]]


@pytest.fixture
def load(tmp_path):
    def load(text, *arguments, **options):
        (tmp_path / "visits.csv").write_text(text, "utf-8")
        return load_study(str(tmp_path / "visits.csv"), "mouse", "day", *arguments, **options)

    return load


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        TABLE.replace(",", ";").replace(".", ","),
        "Our study\n\n" + TABLE.replace(",", "\t").replace("mouse\tday", "Mouse\tDay") + "\n\n",
        TABLE.replace("22,\n", "22,-999\n").replace("b,2", "B,2.0").replace("c,", "b,10,,,,,\nc,"),
        TABLE + "c,10,chow,7,late,23,4\nMean,,,,,22.25,5.3\n",
        TABLE + "Total,34,,35,,110.5,22.5\n",
    ],
)
def test_a_file_as_people_save_it(text, load):
    study = load(text)
    np.testing.assert_array_equal(study.X, EXPECTED)
    assert (list(study.subjects), list(study.times)) == (list("abc"), [2, 10])
    assert list(study.features) == ["mass", "glucose"] and study.missed_visits == 1
    assert list(study.label("Diet").str.lower()) == ["chow", "fat", "chow"]
    assert list(study.labels["age"]) == [6, 8, 7]


def test_a_data_frame_gives_what_pandas_pivot_does():
    rng = np.random.default_rng(0)
    index = pd.MultiIndex.from_product([range(12), [0.5, 3, 20]], names=["who", "when"])
    frame = pd.DataFrame(rng.random((36, 4)), index, list("pqrs")).sample(frac=0.8, random_state=0)
    expected = frame.unstack().sort_index().to_numpy().reshape(-1, 4, 3)
    for table in (frame, frame.reset_index()):
        np.testing.assert_array_equal(load_study(table, "who", "when").X, expected)


@pytest.mark.parametrize(
    ("early", "late", "options"),
    [
        ("week 2", "Week 10", {}),
        ("day -3", "day 1", {}),
        ("T-2", "T-10", {}),
        ("2024-02-28", "2024-10-01", {}),
        ("02/03/2024", "01/04/2024", {"date_format": "%d/%m/%Y"}),
        ("pre", "post", {"times": ["Pre", "post"]}),
    ],
)
def test_times_are_in_their_own_order(early, late, options, load):
    text = TABLE.replace(",2,", f",{early},").replace(",10,", f",{late},")
    np.testing.assert_array_equal(load(text, **options).X, EXPECTED)


def test_choosing_rows_and_columns(load):
    assert list(load(TABLE, ["age", "G*"]).features) == ["age", "glucose"]
    assert list(load(TABLE, exclude=["mass"]).features) == ["glucose"]
    assert list(load(TABLE, ["mass"], times=["2"]).subjects) == ["a", "b"]
    assert load(TABLE + "a,2,chow,6,early,30,5\n", repeats="mean").X[0, 0, 0] == 25
    assert np.isnan(load(TABLE, missing=[20]).X[0, 0, 0])
    assert list(load(TABLE.replace("\na,", "\n007,").replace("\nb,", "\n7,")).subjects)[:2] == [
        "007",
        "7",
    ]


def test_rescaling(load):
    study, X = load(TABLE), np.array(EXPECTED)
    np.testing.assert_allclose(study.logged().X, np.log2(X))
    assert load(TABLE.replace("23,4", "23,0")).logged().X[2, 1, 1] == np.log2(2.5)
    np.testing.assert_allclose(np.nanstd(study.standardized().X, axis=(0, 2)), 1)
    assert load(TABLE.replace("c,10", "c,2")).from_baseline().X[1].tolist() == [[0, 3.5], [0, 0.5]]
    with pytest.raises(ValueError, match="subject c has no mass"):
        study.from_baseline()
    with pytest.raises(ValueError, match="mass has negative"):
        study.standardized().logged()
    with pytest.raises(ValueError, match="such columns are: diet, age"):
        study.label("phase")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TABLE + "a,2,chow,6,early,30,5\n", "lines 3, 7 differ.*subject a at time 2"),
        (TABLE.replace("24.5", "<LOD"), "mass is '<LOD' in line 2"),
        (TABLE.replace("\nb,2", "\n,2"), "mouse is empty in line 4"),
        (TABLE.replace("b,2", "b,"), "day is empty in line 4"),
        (TABLE.replace(",2,", ",pre,").replace(",10,", ",post,"), "order is not known"),
        (TABLE.replace("day", "week"), "no column 'day'"),
        (TABLE.replace("glucose", "mass"), "several columns are named 'mass'"),
        ("mouse,day,x\n" + "".join(f"{i // 2},{i},{i % 3}\n" for i in range(40)), "subjects share"),
    ],
)
def test_refusals(text, message, load):
    with pytest.raises(ValueError, match=message):
        load(text)
