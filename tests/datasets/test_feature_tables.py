"""Cells of tables of features, as spreadsheets show them."""

import pytest

from tprod.datasets import load_table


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
