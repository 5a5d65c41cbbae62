"""A table with a row for each sample, as features and a target."""

import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tprod.arrays import Array
from tprod.datasets import screening
from tprod.io.loaded import abridge, naming_the_file
from tprod.io.tables.layout import folded

if TYPE_CHECKING:
    import pandas as pd

_DEVIATIONS_AWAY = 10
_FEWEST_GROUPS = 10


class FeatureTable(NamedTuple):
    """A table's features, target and ids, with notes on what was left out."""

    X: "pd.DataFrame"
    """Numbers, with the file's line numbers as the index."""
    y: Array | None
    ids: "pd.DataFrame"
    """The columns that name the rows, as they are spelt."""
    notes: list[str]

    @property
    def groups(self) -> Array | None:
        """Whose each row is, if ids repeat, as for several visits of a subject."""
        counts = {name: ids.nunique() for name, ids in self.ids.items() if (ids != "").all()}
        repeating = [
            name for name, count in counts.items() if _FEWEST_GROUPS <= count < len(self.X)
        ]
        return self.ids[max(repeating, key=counts.__getitem__)].to_numpy(str) if repeating else None


def load_table(
    path: str | os.PathLike[str],
    target: str,
    features: Sequence[str] = (),
    exclude: Sequence[str] = (),
    *,
    missing: Sequence[float] = (),
    sheet: str | None = None,
) -> FeatureTable:
    """The complete rows of a CSV or Excel table, whose header holds `target`.

    The features are all columns of numbers but ids and those in `exclude`, or else those in
    `features`. Names may have * as a wildcard. `missing` lists numbers that stand for no value,
    though 0 never does in the target. The notes say which columns and rows were left out.
    """
    table = _Columns(path, target, missing, sheet)
    with naming_the_file(table.path):
        goal = table.position(target)
        unwanted = {goal, *table.matching(exclude)}
        chosen = [i for i in table.matching(features or ["*"]) if i not in unwanted]
        named = set(table.matching([name for name in features if "*" not in name]))
        usable = named | set(table.usable([i for i in chosen if i not in named]))
        chosen = [i for i in chosen if i in usable]
        if not chosen:
            raise ValueError("it has no column of numbers to use as a feature")
        X, (y, is_known) = table.numbers(chosen), table.target(goal)
        gaps = X.isna()
        is_whole = is_known & ~gaps.any(axis=1).to_numpy()
        worst = abridge([f"{name} ({n})" for name, n in gaps.sum().nlargest(3).items() if n])
        if 2 * is_whole.sum() < is_known.sum() or not is_whole.any():
            raise ValueError(
                f"only {is_whole.sum()} of its {len(X)} rows are complete, with the most gaps in "
                f"{worst or target}; fill such columns, or use --exclude or exclude="
            )
    if not is_whole.all():
        table.notes.append(
            f"left out {(~is_whole).sum()} of {len(X)} rows, for gaps in {worst or target}"
        )
    values = X.to_numpy()
    for code in screening.POSSIBLE_CODES:
        columns = [x for x in values.T[(values == code).any(axis=0)] if screening.is_far(x, code)]
        if count := sum(int((column == code).sum()) for column in columns):
            table.notes.append(
                f"{count} cells are {code}, far from the rest of their columns; if that stands for "
                f"no value, pass --missing={code}"
            )
    return FeatureTable(
        X[is_whole], y[is_whole], table.ids(unwanted | set(chosen))[is_whole], table.notes
    )


def load_rows(
    path: str | os.PathLike[str],
    features: Sequence[str],
    *,
    missing: Sequence[float] = (),
    sheet: str | None = None,
    usual: tuple[Array, Array] | None = None,
) -> FeatureTable:
    """Every row's `features`, which are matched by name, with NaN where one is missing.

    The features' `usual` means and deviations show up a code such as −999 even in one row.
    """
    table = _Columns(path, features[0], missing, sheet)
    with naming_the_file(table.path):
        chosen = [table.position(name) for name in features]
        X = table.numbers(chosen).set_axis(list(features), axis=1)
    if usual is not None:
        is_far = (X - usual[0]).abs() > _DEVIATIONS_AWAY * usual[1]
        X = X.mask(is_far & X.isin(screening.SURE_CODES))
        if count := int((is_far & X.notna()).any(axis=1).sum()):
            table.notes.append(
                f"{count} rows have values far outside those that the model has seen"
            )
    return FeatureTable(X, None, table.ids(set(chosen)), table.notes)


def _ends_in_a_summary(frame: "pd.DataFrame") -> bool:
    """A word such as "mean" that the column has further up as well is one of its values."""
    column = frame[frame.iloc[-1].first_valid_index()]
    name = column.iloc[-1]
    return folded(name) in screening.SUMMARY_NAMES and (column == name).sum() == 1


class _Columns:
    def __init__(
        self, path: str | os.PathLike[str], known: str, missing: Sequence[float], sheet: str | None
    ) -> None:
        from tprod.io.tables.reading import Table

        table = Table(path, lambda row: folded(known) in map(folded, row), sheet)
        self.path, self.names, self.notes = table.path, table.names, table.notes
        self.missing, self._parsed = missing, dict[int, tuple[Array, Array]]()
        if not table.has_header:
            raise ValueError(f"cannot read {path}: it has no header that names {known!r}")
        self.named_as_ids = [i for i, name in enumerate(self.names) if screening.is_id_name(name)]
        self.named_as_ids += [0] * table.has_row_names
        self.frame = table.read(as_text=self.named_as_ids)
        while len(self.frame) > 1 and _ends_in_a_summary(self.frame):
            self.notes.append(f"left out line {self.frame.index[-1]}, which sums up the others")
            self.frame = self.frame[:-1]
        self._exact = {name: i for i, name in enumerate(self.names)}
        self._are_distinct = len(self._exact) == len(self.names)

    def position(self, name: str) -> int:
        from tprod.io.tables.reading import column_named

        is_plain = self._are_distinct and name in self._exact
        return self._exact[name] if is_plain else column_named(self.names, name)

    def matching(self, patterns: Sequence[str]) -> list[int]:
        found = []
        for pattern in patterns:
            spelt = re.compile(re.escape(pattern).replace(r"\*", ".*"), re.IGNORECASE)
            own = (
                [i for i, name in enumerate(self.names) if spelt.fullmatch(name)]
                if "*" in pattern
                else []
            )
            found += own or [self.position(pattern)]
        return list(dict.fromkeys(found))

    def parse(self, position: int, is_target: bool = False) -> tuple[Array, Array]:
        """The numbers, with NaN for no value, and which cells are neither."""
        from tprod.io.tables.cells import try_numbers

        if position not in self._parsed:
            values, is_text = try_numbers(self.frame[position])
            codes = [code for code in self.missing if code or not is_target]
            for code in screening.SURE_CODES:
                if (
                    code not in codes
                    and position not in self.named_as_ids
                    and screening.is_far(values, code)
                ):
                    codes.append(code)
                    self.notes.append(f"took {code} for no value in {self.names[position]}")
            if codes:
                values = np.where(np.isin(values, codes), np.nan, values)
            self._parsed[position] = values, is_text | np.isinf(values)
        return self._parsed[position]

    def usable(self, positions: list[int]) -> list[int]:
        left_out: dict[str, list[str]] = {"ids": [], "text": [], "empty": []}
        kept = []
        for position in positions:
            values, is_text = self.parse(position)
            known = values[np.isfinite(values)]
            if position in self.named_as_ids or screening.counts_rows(known):
                left_out["ids"].append(self.names[position])
            elif is_text.sum() >= len(known):
                left_out["text" if is_text.any() else "empty"].append(self.names[position])
            else:
                kept.append(position)
        self.notes += [f"left out as {why}: {abridge(x, 8)}" for why, x in left_out.items() if x]
        return kept

    def numbers(self, positions: list[int]) -> "pd.DataFrame":
        import pandas as pd

        columns = {}
        for position in positions:
            values, is_text = self.parse(position)
            self._refuse(position, is_text)
            self.position(self.names[position])  # Two columns of one name could not be matched.
            columns[self.names[position]] = values
        return pd.DataFrame(columns, self.frame.index)

    def target(self, position: int) -> tuple[Array, Array]:
        """Numbers or labels, and which are known."""
        from tprod.io.tables.cells import classes

        column, (values, is_text) = self.frame[position], self.parse(position, is_target=True)
        if is_text.sum() <= np.isfinite(values).sum() and "+" not in set(column[is_text]):
            self._refuse(position, is_text)
            return values, ~np.isnan(values)
        codes, names = classes(column)
        is_known = (codes >= 0) & ~column.isin([f"{code:g}" for code in self.missing]).to_numpy()
        if markers := sorted(set(column[~is_known].dropna())):
            self.notes.append(f"took {abridge(markers)} for no value in {self.names[position]}")
        return names.astype(str)[codes], is_known

    def ids(self, others: set[int]) -> "pd.DataFrame":
        chosen = sorted(set(self.named_as_ids) - others)
        ids = self.frame[chosen].astype(object).where(self.frame[chosen].notna(), "")
        return ids.set_axis([self.names[i] for i in chosen], axis=1)

    def _refuse(self, position: int, is_text: Array) -> None:
        from tprod.io.tables.cells import place

        if is_text.any():
            where = place(self.frame[position].rename(self.names[position]), is_text)
            raise ValueError(f"{where}, which is not a finite number; correct or empty that cell")
