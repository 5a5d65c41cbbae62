"""A table with a row for each sample, as features and a target."""

import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tprod.arrays import Array
from tprod.io.loaded import abridge
from tprod.io.reading import naming_the_file

if TYPE_CHECKING:
    import pandas as pd

_ID_WORDS = {"id", "ids", "uid", "uuid", "eid", "rid", "ptid", "mrn", "idx", "key", "unnamed"}
_ID_NAMES = re.compile(
    r"(subject|subj|sub|participant|patient|sample|case|record|row|serial|scan|image)?"
    r"(id|no|nr|num|number|code|index|name)?"
)
_USUAL_CODES = (0, -1, -9, -99, -999, -9999, 99, 999, 9999)


class FeatureTable(NamedTuple):
    X: "pd.DataFrame"
    """Numbers, with the file's line numbers as the index."""
    y: Array | None
    ids: "pd.DataFrame"
    """The columns that name the rows, as they are spelt."""
    notes: list[str]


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

    The features are all columns of numbers but ids and those in `exclude`, or else exactly those in
    `features`. Names may have * as a wildcard. `missing` lists numbers that stand for no value. The
    notes say which columns and rows were left out.
    """
    table = _Columns(path, target, missing, sheet)
    with naming_the_file(table.path):
        goal = table.position(target)
        unwanted = {goal, *table.matching(exclude)}
        chosen = [
            i for i in table.matching(features) or range(len(table.names)) if i not in unwanted
        ]
        if not features:
            chosen = table.usable(chosen)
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
    table.notes += _suspected_codes(X[is_whole])
    return FeatureTable(
        X[is_whole], y[is_whole], table.ids(unwanted | set(chosen))[is_whole], table.notes
    )


def load_rows(
    path: str | os.PathLike[str],
    features: Sequence[str],
    *,
    missing: Sequence[float] = (),
    sheet: str | None = None,
) -> FeatureTable:
    """Every row's `features`, which are matched by name, with NaN where one is missing."""
    table = _Columns(path, features[0], missing, sheet)
    with naming_the_file(table.path):
        chosen = [table.position(name) for name in features]
        X = table.numbers(chosen).set_axis(list(features), axis=1)
    return FeatureTable(X, None, table.ids(set(chosen)), table.notes)


class _Columns:
    def __init__(
        self, path: str | os.PathLike[str], known: str, missing: Sequence[float], sheet: str | None
    ) -> None:
        from tprod.io.tables import Table

        table = Table(path, known, sheet)
        self.path, self.names, self.notes, self.missing = (
            table.path,
            table.names,
            table.notes,
            missing,
        )
        if not table.has_header:
            raise ValueError(f"cannot read {path}: it has no header that names {known!r}")
        self.named_as_ids = [i for i, name in enumerate(self.names) if _is_id_name(name)]
        self.named_as_ids += [0] * table.has_row_names
        self.frame = table.read(as_text=self.named_as_ids)
        self._exact = {name: i for i, name in enumerate(self.names)}
        self._are_distinct = len(self._exact) == len(self.names)

    def position(self, name: str) -> int:
        from tprod.io.tables import column_named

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

    def parse(self, position: int) -> tuple[Array, Array]:
        from tprod.io.cells import try_numbers

        values, is_text = try_numbers(self.frame[position])
        return np.where(np.isin(values, self.missing), np.nan, values), is_text | np.isinf(values)

    def usable(self, positions: list[int]) -> list[int]:
        left_out: dict[str, list[str]] = {"ids": [], "text": [], "empty": []}
        kept = []
        for position in positions:
            values, is_text = self.parse(position)
            known = values[~np.isnan(values)]
            if position in self.named_as_ids or _counts_rows(values):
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
        """Numbers or labels, and which are known. The codes in `missing` may be real targets."""
        from tprod.io.cells import labels, try_numbers

        values, is_text = try_numbers(self.frame[position])
        if is_text.sum() <= (~np.isnan(values)).sum():
            self._refuse(position, is_text | np.isinf(values))
            return values, ~np.isnan(values)
        codes, classes = labels(self.frame[position])
        is_none = np.char.lower(classes.astype(str))[codes] == "none"  # As a class, it is a value.
        return classes.astype(str)[codes], (codes >= 0) & (is_text | is_none | ~np.isnan(values))

    def ids(self, others: set[int]) -> "pd.DataFrame":
        chosen = sorted(set(self.named_as_ids) - others)
        ids = self.frame[chosen].astype(object).fillna("")
        return ids.set_axis([self.names[i] for i in chosen], axis=1)

    def _refuse(self, position: int, is_text: Array) -> None:
        from tprod.io.cells import place

        if is_text.any():
            where = place(self.frame[position].rename(self.names[position]), is_text)
            raise ValueError(f"{where}, which is not a finite number; correct or empty that cell")


def _is_id_name(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
    parts = [part for part in re.split(r"[\W_]+", words) if part]
    return bool(_ID_WORDS & {*parts[:1], *parts[-1:]} or _ID_NAMES.fullmatch("".join(parts)))


def _counts_rows(values: Array) -> bool:
    """Different whole numbers that rise down the table, or that leave few gaps between them."""
    if len(values) < 20 or not np.array_equal(values, np.round(values)):
        return False
    is_packed = len(np.unique(values)) == len(values) > np.ptp(values) / 2
    return is_packed or bool((np.diff(values) > 0).all())


def _suspected_codes(X: "pd.DataFrame") -> list[str]:
    """Usual codes for no value that lie far outside the rest of their columns."""
    values, notes = X.to_numpy(), []
    low, high = np.percentile(values, [10, 90], axis=0)
    is_far = (high > low) & (np.abs(2 * values - low - high) > 5 * (high - low))
    for code in _USUAL_CODES:
        if count := int((is_far & (values == code)).sum()):
            notes.append(
                f"{count} cells are {code}, far from the rest of their columns; if that stands for "
                f"no value, pass --missing={code}"
            )
    return notes
