"""The columns of a table of features: found by name, and read as numbers or labels."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from tprod.arrays import Array
from tprod.datasets import screening
from tprod.io.loaded import abridge
from tprod.io.tables.layout import folded

if TYPE_CHECKING:
    import pandas as pd


class Columns:
    def __init__(
        self,
        path: str | os.PathLike[str],
        known: str,
        missing: Sequence[float],
        as_is: Sequence[str],
        sheet: str | None,
    ) -> None:
        from tprod.io.tables.reading import Table
        from tprod.io.tables.summaries import summary_rows

        table = Table(path, lambda row: folded(known) in map(folded, row), sheet)
        self.path, self.names, self.notes = table.path, table.names, table.notes
        self.missing, self._parsed = missing, dict[int, tuple[Array, Array]]()
        self._halved_flags: set[int] = set()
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
        # One list of names may serve several tables, of which each lacks some.
        self.as_is, self.absent_as_is = set[int](), list[str]()
        for name in as_is:
            try:
                self.as_is.update(self.matching([name]))
            except ValueError:
                self.absent_as_is.append(name)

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
            if codes := self._codes_in(position, values, is_target):
                values = np.where(np.isin(values, codes), np.nan, values)
            self._parsed[position] = values, is_text | np.isinf(values)
        return self._parsed[position]

    def _codes_in(self, position: int, values: Array, is_target: bool) -> list[float]:
        if position in self.as_is:
            return []
        codes = [code for code in self.missing if code or not is_target]
        if not is_target and 0 in codes and screening.are_flags(values):
            self._halved_flags.add(position)
        for code in () if position in self.named_as_ids else screening.SURE_CODES:
            # A code that is further out would hide this one.
            if code in values and screening.is_far(values[~np.isin(values, codes)], code):
                codes.append(code)
                self.notes.append(f"took {code} for no value in {self.names[position]}")
        return codes

    def refuse_doubtful_codes(
        self,
        positions: list[int],
        usual: tuple[Array, Array] | None = None,
        is_target: bool = False,
    ) -> None:
        """A thickness of 0 is no measurement, and a score of 0 is one. Only the user knows."""
        for code in [code for code in screening.POSSIBLE_CODES if code or not is_target]:
            names = [
                self.names[position]
                for number, position in enumerate(positions)
                if position not in self.as_is
                and code in (values := self.parse(position)[0])
                and (
                    screening.is_far(values, code)
                    if usual is None
                    else screening.is_unusual(code, usual[0][number], usual[1][number])
                )
            ]
            if names:
                raise ValueError(
                    f"{code} lies far from the other values of {abridge(names)}; pass "
                    f"--missing={code} if it stands for no value, or if it is real, name those "
                    "columns in --as-is (missing= and as_is= in Python)"
                )

    def refuse_halved_flags(self, positions: list[int]) -> None:
        if names := [self.names[i] for i in positions if i in self._halved_flags]:
            raise ValueError(
                f"0 is given as missing, but {abridge(names)} holds only 0 and 1; name it in "
                "--as-is or as_is= to keep its rows"
            )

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
