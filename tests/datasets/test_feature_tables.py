"""Tables of features, as people save them."""

import numpy as np
import pandas as pd
import pytest

from tprod.datasets import load_rows, load_table


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("y,a\n1,12%\n2,-0.5 %\n", [0.12, -0.005]),
        ("y;a\n1;12,5 %\n2;3 %\n", [0.125, 0.03]),
        ('y,a\n1,"$1,200.50"\n2,($3)\n', [1200.5, -3]),
        ("y;a\n1;3,5 €\n2;-4 €\n", [3.5, -4]),
        ("y;a;version\n1;2,25;1.10\n2;3,5;2.10\n1;0,5;2.10\n1,5;1;\n", [2.25, 3.5, 0.5, 1]),
        ('y,a,tags\n1,0.125,"1,2"\n2,1.250,"3,4"\n', [0.125, 1.25]),
        ("y,a\nmean,1\nmax,2\nmean,3\n", [1, 2, 3]),
    ],
)
def test_numbers_keep_their_values(content, expected, tmp_path):
    (tmp_path / "a.csv").write_bytes(content.encode())
    assert load_table(tmp_path / "a.csv", "y").X["a"].tolist() == pytest.approx(expected)


def cohort(rows=60, seed=0):
    values = np.random.default_rng(seed).normal([40, 2.5, 900], [9, 0.3, 200], (rows, 3)).round(3)
    table = pd.DataFrame(values, columns=["age", "a", "b"])
    table.insert(0, "subject", [f"S{row}" for row in range(rows)])
    return table


def load(tmp_path, table, *args, **options):
    table.to_csv(tmp_path / "a.csv", index=False)
    return load_table(tmp_path / "a.csv", "age", *args, **options)


def assert_is_the_cohort(found):
    assert found.X.to_numpy().tolist() == cohort()[["a", "b"]].to_numpy().tolist()
    assert found.y.tolist() == cohort().age.tolist()


def summary(table, statistics):
    rows = table[["age", "a", "b"]].agg(list(statistics.values()))
    return rows.assign(subject=list(statistics))


@pytest.mark.parametrize("id_name", ["subject", "who"])
@pytest.mark.parametrize(
    "statistics",
    [
        {"Mean": "mean", "Min": "min", "Max": "max"},
        {"N": "count", "Mean (all)": "mean", "Std. Dev.": "std", "S.E.M.": "sem"},
        {"Grand Total:": "sum"},
        {"Max": "max"},
        {"SD": "std"},
        {"": "sum"},
        {"Mittelwert": "mean", "Streuung": "std"},
    ],
)
def test_closing_rows_are_no_samples(statistics, id_name, tmp_path):
    table = pd.concat([cohort(), summary(cohort(), statistics)])
    found = load(tmp_path, table.rename(columns={"subject": id_name}))
    assert_is_the_cohort(found)
    assert "line 62" in found.notes[0]
    assert len(load_rows(tmp_path / "a.csv", ["a", "b"]).X) == 60


def test_described_tables_and_subtotals(tmp_path):
    table = cohort()
    described = table.describe().reset_index(names="subject")
    assert_is_the_cohort(load(tmp_path, pd.concat([table, described])))
    footnote = pd.DataFrame({"subject": ["Source: our clinic"]})
    extremes = summary(table, {"Min": "min", "Max": "max"})
    assert_is_the_cohort(load(tmp_path, pd.concat([table, extremes, footnote])))
    assert_is_the_cohort(load(tmp_path, table.assign(subject=table.subject + " mean")))
    halves = [table[:30], table[30:]]
    parts = [x for half in halves for x in (summary(half, {"Mean": "mean"}), half)]
    assert_is_the_cohort(load(tmp_path, pd.concat(parts)[table.columns]))
    total = summary(table, {"": "sum"}).assign(site="North Total")
    parts = [x for half in halves for x in (half.assign(site="North"), total)]
    assert_is_the_cohort(load(tmp_path, pd.concat(parts)))


@pytest.mark.parametrize("name", ["Max", "Min", "SD", "Summers", "sum_2"])
def test_a_last_sample_is_kept_whatever_its_name(name, tmp_path):
    assert_is_the_cohort(load(tmp_path, cohort().replace("S59", name)))


def test_tables_pasted_side_by_side(tmp_path):
    table, size = cohort(), cohort(seed=1).b.rename("eTIV")
    sides = [table[["subject", "age", "a"]], size, table[["subject", "age", "b"]]]
    same, different = (pd.concat([*sides, x], axis=1) for x in (size, size + 1))
    assert list(load(tmp_path, same).X) == ["a", "eTIV", "b"]
    with pytest.raises(ValueError, match=r"2 columns are named 'eTIV'.*--exclude"):
        load(tmp_path, different)
    for pasted in (same, different):
        assert_is_the_cohort(load(tmp_path, pasted, exclude=["etiv"]))
    assert_is_the_cohort(load(tmp_path, table.assign(age_y=table.age)))


@pytest.mark.parametrize("first", [45_000, 20_240_101, 1_700_000_000])
@pytest.mark.parametrize("name", ["visit_date", "EXAMDATE", "DOB"])
def test_dates_that_were_saved_as_numbers_are_no_features(name, first, tmp_path):
    table = cohort().assign(**{name: first + np.arange(60) % 7})
    found = load(tmp_path, table)
    assert_is_the_cohort(found)
    assert f"left out as dates: {name}" in found.notes
    assert list(load(tmp_path, table, ["a", name]).X) == ["a", name]


@pytest.mark.parametrize(
    "content", ['y,a,b\n1,"1,200",3\n2,"2,479",4\n', "y\ta\n1,200\t3\n2,479\t4\n"]
)
def test_commas_that_could_be_either_mark(content, tmp_path):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(ValueError, match="'1,200' in line 2, where the comma may mark thousands"):
        load_table(tmp_path / "a.csv", "y")


@pytest.mark.parametrize("subjects", [6, 20])
@pytest.mark.parametrize("change", ["none", "case", "merged", "gap", "scans", "excluded"])
def test_a_subjects_rows_are_one_group(change, subjects, tmp_path):
    owners = np.arange(60) // (60 // subjects)
    table = cohort().assign(subject=[f"S{owner}" for owner in owners])
    if change == "case":
        table.loc[::2, "subject"] = table.subject.str.lower()
    elif change == "merged":
        table.loc[table.subject.duplicated(), "subject"] = ""
    elif change == "gap":
        table.loc[0, "a"] = np.nan
        table.loc[table.subject.duplicated(), "subject"] = ""
        owners = owners[1:]
    elif change == "scans":
        table["scan_id"] = np.arange(60).clip(1)
    groups = load(tmp_path, table, exclude=["subject"] * (change == "excluded")).groups
    assert pd.factorize(groups)[0].tolist() == owners.tolist()


@pytest.mark.parametrize("code", [0, -1, 99])
def test_a_number_that_may_be_a_code_is_never_guessed(code, tmp_path):
    table = cohort().assign(children=np.arange(60) % 4)
    table.loc[[3, 7], "a"] = code
    with pytest.raises(ValueError, match=f"other values of a; pass --missing={code} .* --as-is"):
        load(tmp_path, table)
    assert len(load(tmp_path, table, as_is=["A"]).X) == 60
    found = load(tmp_path, table, missing=[code], as_is=["child*"])
    assert found.X.to_numpy().tolist() == table.drop([3, 7]).iloc[:, 2:].to_numpy().tolist()


def test_a_target_may_hold_a_code_but_its_zeros_are_real(tmp_path):
    table = cohort().assign(age=lambda x: x.age + 100)
    table.loc[3, "age"] = 0
    assert len(load(tmp_path, table).X) == 60
    table.loc[4, "age"] = -1
    with pytest.raises(ValueError, match="other values of age"):
        load(tmp_path, table)


def test_missing_zeros_do_not_drop_one_side_of_a_flag(tmp_path):
    table = cohort().assign(sex=np.sign(np.arange(60) % 5))
    with pytest.raises(ValueError, match="sex holds only 0 and 1"):
        load(tmp_path, table, missing=[0])
    found = load(tmp_path, table, missing=[0], as_is=["sex", "smokes"])
    assert len(found.X) == 60
    assert "no column 'smokes'" in found.notes[-1]


def test_one_new_row_is_judged_by_what_the_model_saw(tmp_path):
    def rows(**options):
        usual = np.array([2.5, 0.99]), np.array([0.3, 0.1])
        return load_rows(tmp_path / "a.csv", ["a", "flag"], usual=usual, **options).X.iloc[0]

    (tmp_path / "a.csv").write_text("a,flag\n0,0\n")
    with pytest.raises(ValueError, match="other values of a;"):
        rows()
    assert rows(as_is=["a", "age"]).tolist() == [0, 0]
    assert rows(missing=[0], as_is=["flag"]).isna().tolist() == [True, False]


def test_several_codes_in_one_column(tmp_path):
    table = cohort()
    table.loc[[3, 7, 9], "a"] = -999, -99999, -999.9
    assert load(tmp_path, table).X.a.tolist() == cohort().a.drop([3, 7, 9]).tolist()
