"""Sorting the columns of a long table into features, labels of the subjects, and neither."""

import fnmatch
from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from tprod.arrays import Array
from tprod.datasets import screening
from tprod.datasets.visits import extremes
from tprod.io.loaded import abridge
from tprod.io.tables.cells import classes, place, refuse_doubtful_commas, try_numbers
from tprod.io.tables.reading import columns_named


class Measurements:
    """All cells as numbers, with NaN for no value. What is left out is added to `notes`."""

    def __init__(self, frame: pd.DataFrame, missing: Sequence[float], notes: list[str]) -> None:
        self.frame, self.names, self.notes = frame, list(frame.columns), notes
        values, is_text = np.empty(frame.shape, order="F"), np.zeros(frame.shape, bool, "F")
        is_numeric = np.array([dtype.kind in "biuf" for dtype in frame.dtypes])
        values[:, is_numeric] = frame.iloc[:, is_numeric].to_numpy(float, na_value=np.nan)
        for i in np.flatnonzero(~is_numeric):
            values[:, i], is_text[:, i] = try_numbers(frame.iloc[:, i])
        values[np.isin(values, missing)] = np.nan
        # 999 may well be a count, so only the negative codes go without saying.
        for code in (code for code in screening.SURE_CODES if code < 0):
            for i in np.flatnonzero((values == code).any(axis=0)):
                if screening.is_far(values[:, i], code):
                    values[values[:, i] == code, i] = np.nan
                    notes.append(f"took {code} for no value in {self.names[i]}")
        self.values, self.is_text = values, is_text | np.isinf(values)

    def labels(self, who: Array, keys: Collection[int]) -> dict[int, Array]:
        """The columns with one value for each subject, by position. It may be in only one row."""
        values, names_of, has_text = self.values.copy(), {}, self.is_text.any(axis=0)
        for i in np.flatnonzero(has_text).tolist():
            codes, names_of[i] = classes(self.frame.iloc[:, i])
            values[:, i] = np.where(codes < 0, np.nan, codes)
        _, lowest, highest = extremes(values, who)
        # Numbers that are the same for everyone, such as a species that no one has, are features.
        differs = has_text | (np.fmin.reduce(lowest) < np.fmax.reduce(highest))
        found = {}
        for i in np.flatnonzero(differs & ~(lowest < highest).any(axis=0)).tolist():
            column = pd.Series(lowest[:, i])
            if i not in keys:
                column = column.map(dict(enumerate(names_of[i]))) if i in names_of else column
                found[i] = column.convert_dtypes().array
        return found

    def features(
        self,
        wanted: Sequence[str],
        exclude: Sequence[str],
        keys: Collection[int],
        labels: Collection[int],
    ) -> list[int]:
        """The positions of the features. One that is named in full is taken, unless it is empty."""
        unwanted = {*keys, *self._matching(exclude)}
        named = set(self._matching([name for name in wanted if "*" not in name]))
        known, texts = np.isfinite(self.values).sum(axis=0), self.is_text.sum(axis=0)
        by_kind = defaultdict[str, list[int]](list)
        for i in self._matching(wanted) if wanted else range(len(self.names)):
            if i in unwanted:
                continue
            if not known[i] and not texts[i]:
                kind = "empty"
            elif i in named:
                kind = "features"
            elif i in labels and not wanted:
                kind = "labels of the subjects"
            elif texts[i] >= known[i]:
                refuse_doubtful_commas(self.frame.iloc[:, i], self.is_text[:, i])
                kind = "text"
            else:
                kind = self._kind_of_numbers(i)
            by_kind[kind].append(i)
        chosen = by_kind.pop("features", [])
        for kind, positions in by_kind.items():
            self.notes.append(
                f"left out as {kind}: {abridge([self.names[i] for i in positions], 8)}"
            )
        self._require_usable(chosen)
        return chosen

    def _kind_of_numbers(self, position: int) -> str:
        name, column = self.names[position], self.values[:, position]
        if screening.is_id_name(name):
            return "ids"
        is_date = screening.are_dates(name, column[np.isfinite(column)])
        return "dates" if is_date else "features"

    def _require_usable(self, chosen: list[int]) -> None:
        if not chosen:
            raise ValueError("no column of numbers changes between visits; name the features")
        for i in np.array(chosen)[self.is_text.any(axis=0)[chosen]]:
            refuse_doubtful_commas(self.frame.iloc[:, i], self.is_text[:, i])
            where = place(self.frame.iloc[:, i], self.is_text[:, i])
            raise ValueError(f"{where}, which is not a finite number; correct or empty that cell")
        if (names := self.frame.columns[chosen]).has_duplicates:
            name = names[names.duplicated()][0]
            raise ValueError(f"several columns are named {name!r}; rename all but one")

    def _matching(self, patterns: Sequence[str]) -> list[int]:
        """Each name's positions, where * stands for any text."""
        found: list[int] = []
        places = {name: i for i, name in enumerate(self.names)}
        for pattern in patterns:
            if pattern in places and len(places) == len(self.names):
                found.append(places[pattern])
                continue
            wild = pattern.lower().replace("[", "[[]").replace("?", "[?]")
            own = [i for i, x in enumerate(self.names) if fnmatch.fnmatchcase(x.lower(), wild)]
            found += own or columns_named(self.names, pattern)
        return list(dict.fromkeys(found))
