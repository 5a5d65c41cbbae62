"""A table with a row for each sample, as features and a target."""

import os
import re
from collections import defaultdict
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
        import pandas as pd

        from tprod.io.tables.cells import labels, usual_spellings

        found = []
        for name, ids in self.ids.items():
            # Spreadsheets often name a subject only in the first of their rows.
            codes, names = labels(ids.mask(ids == "").ffill().fillna("?").astype(str))
            if names.dtype.kind == "O":
                names = usual_spellings(codes, names)
            count, is_subject = pd.unique(names).size, screening.names_subjects(name)
            if (2 if is_subject else _FEWEST_GROUPS) <= count < len(ids):
                found.append((is_subject, count, names.astype(str)[codes]))
        return max(found, key=lambda one: one[:2])[2] if found else None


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

    Args:
        features: Names, which may have * as a wildcard. By default all columns of numbers but ids
            and dates. One that is named in full is always taken.
        exclude: Names of columns to leave out, also with wildcards.
        missing: Numbers that stand for no value, though 0 never does in the target.
        sheet: One of a spreadsheet's.

    Returns:
        The features, target and ids, with notes on the columns and rows that were left out.
    """
    table = _Columns(path, target, missing, sheet)
    with naming_the_file(table.path):
        goal = table.position(target)
        unwanted = {goal, *table.matching(exclude)}
        chosen = [i for i in table.matching(features or ["*"]) if i not in unwanted]
        named = set(table.matching([name for name in features if "*" not in name]))
        usable = named | set(table.usable([i for i in chosen if i not in named], goal))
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
    # A subject's id that is excluded as a feature must still keep their rows together.
    not_ids = {
        goal,
        *chosen,
        *(i for i in unwanted if not screening.names_subjects(table.names[i])),
    }
    return FeatureTable(X[is_whole], y[is_whole], table.ids(not_ids)[is_whole], table.notes)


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


class _Columns:
    def __init__(
        self, path: str | os.PathLike[str], known: str, missing: Sequence[float], sheet: str | None
    ) -> None:
        from tprod.io.tables.reading import Table
        from tprod.io.tables.summaries import summary_rows

        table = Table(path, lambda row: folded(known) in map(folded, row), sheet)
        self.path, self.names, self.notes = table.path, table.names, table.notes
        self.missing, self._parsed = missing, dict[int, tuple[Array, Array]]()
        if not table.has_header:
            raise ValueError(f"cannot read {path}: it has no header that names {known!r}")
        self.named_as_ids = [i for i, name in enumerate(self.names) if screening.is_id_name(name)]
        self.named_as_ids += [0] * table.has_row_names
        self.frame = table.read(as_text=self.named_as_ids)
        if (is_summary := summary_rows(self.frame, set(self.named_as_ids))).any():
            lines = abridge([f"line {number}" for number in self.frame.index[is_summary]], 8)
            self.notes.append(f"left out as summing up the other rows: {lines}")
            self.frame = self.frame[~is_summary]
        # Tables that were pasted side by side repeat some columns.
        self._places: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            places = self._places.setdefault(name, [])
            if not places or not self.frame[places[0]].equals(self.frame[position]):
                places.append(position)
        self._distinct = sorted(i for places in self._places.values() for i in places)

    def position(self, name: str) -> int:
        first, *others = self._named(name)
        if others:
            raise ValueError(
                f"{1 + len(others)} columns are named {name!r}, and they differ; rename all but "
                "one, or leave them out with --exclude or exclude="
            )
        return first

    def _named(self, name: str) -> list[int]:
        from tprod.io.tables.reading import columns_named

        return self._places.get(name) or sorted(
            set(columns_named(self.names, name)).intersection(self._distinct)
        )

    def matching(self, patterns: Sequence[str]) -> list[int]:
        found = []
        for pattern in patterns:
            spelt = re.compile(re.escape(pattern).replace(r"\*", ".*"), re.IGNORECASE)
            own = (
                [i for i in self._distinct if spelt.fullmatch(self.names[i])]
                if "*" in pattern
                else []
            )
            found += own or self._named(pattern)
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

    def usable(self, positions: list[int], goal: int) -> list[int]:
        from tprod.io.tables.cells import refuse_doubtful_commas

        left_out, kept, target = defaultdict[str, list[str]](list), [], folded(self.names[goal])
        for position in positions:
            name, (values, is_text) = self.names[position], self.parse(position)
            known = values[np.isfinite(values)]
            if position in self.named_as_ids or screening.counts_rows(known):
                left_out["ids"].append(name)
            elif screening.are_dates(name, known):
                left_out["dates"].append(name)
            elif is_text.sum() >= len(known):
                refuse_doubtful_commas(self._column(position), is_text)
                left_out["text" if is_text.any() else "empty"].append(name)
            elif folded(name).startswith(target) and self.frame[position].equals(self.frame[goal]):
                left_out["a copy of the target"].append(
                    name
                )  # Such as age.1 or age_y, from a join.
            else:
                kept.append(position)
        self.notes += [f"left out as {why}: {abridge(x, 8)}" for why, x in left_out.items()]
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
        from tprod.io.tables.cells import classes, refuse_doubtful_commas

        column, (values, is_text) = self.frame[position], self.parse(position, is_target=True)
        if is_text.sum() <= np.isfinite(values).sum() and "+" not in set(column[is_text]):
            self._refuse(position, is_text)
            return values, ~np.isnan(values)
        refuse_doubtful_commas(self._column(position), is_text)
        codes, names = classes(column)
        is_known = (codes >= 0) & ~column.isin([f"{code:g}" for code in self.missing]).to_numpy()
        if markers := sorted(set(column[~is_known].dropna())):
            self.notes.append(f"took {abridge(markers)} for no value in {self.names[position]}")
        return names.astype(str)[codes], is_known

    def ids(self, others: set[int]) -> "pd.DataFrame":
        chosen = sorted(set(self.named_as_ids).intersection(self._distinct) - others)
        ids = self.frame[chosen].astype(object).where(self.frame[chosen].notna(), "")
        return ids.set_axis([self.names[i] for i in chosen], axis=1)

    def _column(self, position: int) -> "pd.Series":
        return self.frame[position].rename(self.names[position])

    def _refuse(self, position: int, is_text: Array) -> None:
        from tprod.io.tables.cells import place, refuse_doubtful_commas

        if is_text.any():
            refuse_doubtful_commas(self._column(position), is_text)
            where = place(self._column(position), is_text)
            raise ValueError(f"{where}, which is not a finite number; correct or empty that cell")
