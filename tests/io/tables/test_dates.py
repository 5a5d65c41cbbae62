"""Times are read as the dates they are, or refused with the option that settles them."""

import numpy as np
import pandas as pd
import pytest

from tprod.graphs import DynamicGraph
from tprod.io.tables.dates import times


def starts(tmp_path, cells, **options):
    rows = "".join(f"1,2,{cell}\n" for cell in cells)
    (tmp_path / "a.csv").write_text("source,target,time\n" + rows)
    return DynamicGraph.read(tmp_path / "a.csv", window="distinct", **options).starts


@pytest.mark.parametrize(
    ("spelling", "step"),
    [
        ("%Y%m", "MS"),
        ("%Y%m%d", "D"),
        ("%Y%m%d%H", "7h"),
        ("%Y%m%d%H%M", "999min"),
        ("%m/%d/%y", "D"),
    ],
)
def test_dates_with_one_reading(spelling, step, tmp_path):
    dates = pd.date_range("2019-11-01", periods=50, freq=step)
    assert np.array_equal(starts(tmp_path, dates.strftime(spelling)), dates)


@pytest.mark.parametrize(
    ("cells", "spelling", "expected"),
    [
        ("24/01/13 24/02/05", "%y/%m/%d", "2024-01-13 2024-02-05"),
        ("13.01.24 05.02.24", "%d.%m.%y", "2024-01-13 2024-02-05"),
        ("13/01/65 13/01/70", "%d/%m/%y", "1965-01-13 1970-01-13"),
        ("13/01/55 13/01/60", "%d/%m/%y", "1955-01-13 1960-01-13"),
        ("13/01/68 13/01/99 13/01/05", "%d/%m/%y", "1968-01-13 1999-01-13 2005-01-13"),
        ("2020.1 2020.2 2020.10", "%Y.%m", "2020-01 2020-02 2020-10"),
        ("2020.01 2020.10 2021.01", "%Y.%m", "2020-01 2020-10 2021-01"),
        ("11.2019 01.2020", "%m.%Y", "2019-11 2020-01"),
        ("231231 240101", "%y%m%d", "2023-12-31 2024-01-01"),
        ("311223 010124", "%d%m%y", "2023-12-31 2024-01-01"),
        ("201011 201101", "%Y%m", "2010-11 2011-01"),
        ("31122023 01012024", "%d%m%Y", "2023-12-31 2024-01-01"),
        ("2023365 2024001", "%Y%j", "2023-12-31 2024-01-01"),
    ],
)
def test_dates_in_doubt_need_their_spelling(cells, spelling, expected, tmp_path):
    with pytest.raises(ValueError, match="--date-format"):
        starts(tmp_path, cells.split())
    found = starts(tmp_path, cells.split(), date_format=spelling)
    assert np.array_equal(found, np.array(expected.split(), "datetime64[D]"))


@pytest.mark.parametrize("slip", [20240230, 20241301, 2024011, 99999999, 0])
def test_a_slip_among_compact_dates_is_named(slip, tmp_path):
    cells = [20240101, 20240102, slip]
    with pytest.raises(ValueError, match=f"{slip}' in line 4.*--date-format number"):
        starts(tmp_path, cells)
    assert starts(tmp_path, cells, date_format="number").tolist() == sorted(cells)


def test_a_month_held_as_a_number_is_not_guessed():
    with pytest.raises(ValueError, match="as text"):
        times(pd.Series([2020.1, 2020.2, 2020.11]), "%Y.%m")


@pytest.mark.parametrize("first", [0, 1990.5, 45000, 100_000, 19_000_000, 1_200_000_000, 1.7e12])
@pytest.mark.parametrize("step", [1, 20, 3600])
def test_plain_numbers_stay_numbers(first, step):
    values = first + step * np.arange(2000)
    assert np.array_equal(times(pd.Series(values)).values, values)


@pytest.mark.parametrize(
    ("cells", "hint"),
    [(["24/01/13", "24/02/05"], "%d/%m/%y or %y/%m/%d$"), (["1/13/65", "1/14/70"], "%m/%d/%y to")],
)
def test_a_refusal_names_the_spellings_that_fit(cells, hint):
    with pytest.raises(ValueError, match=f"--date-format {hint}"):
        times(pd.Series(cells, name="time"))
