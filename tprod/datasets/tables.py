"""A table with a row for each sample, as features and a target."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tprod.arrays import Array
from tprod.datasets import screening
from tprod.datasets.columns import Columns
from tprod.io.loaded import abridge, naming_the_file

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
    as_is: Sequence[str] = (),
    sheet: str | None = None,
) -> FeatureTable:
    """The complete rows of a CSV or Excel table, whose header holds `target`.

    A number such as 0, −1 or 99 far from the rest of its column is refused, until `missing` or
    `as_is` says what it means.

    Args:
        features: Names, which may have * as a wildcard. By default all columns of numbers but ids
            and dates. One that is named in full is always taken.
        exclude: Names of columns to leave out, also with wildcards.
        missing: Numbers that stand for no value, though 0 never does in the target.
        as_is: Names, also with wildcards, of columns in which every number is a real value.
        sheet: One of a spreadsheet's.

    Returns:
        The features, target and ids, with notes on the columns and rows that were left out.
    """
    table = Columns(path, target, missing, as_is, sheet)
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
        table.refuse_doubtful_codes(chosen)
        table.refuse_doubtful_codes([goal], is_target=True)
        table.refuse_halved_flags(chosen)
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
    table.notes += [f"it has no column {name!r} to take as it is" for name in table.absent_as_is]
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
    as_is: Sequence[str] = (),
    sheet: str | None = None,
    usual: tuple[Array, Array] | None = None,
) -> FeatureTable:
    """Every row's `features`, which are matched by name, with NaN where one is missing.

    The features' `usual` means and deviations show up a code such as −999 even in one row. The
    other arguments are those of `load_table`.
    """
    table = Columns(path, features[0], missing, as_is, sheet)
    with naming_the_file(table.path):
        chosen = [table.position(name) for name in features]
        X = table.numbers(chosen).set_axis(list(features), axis=1)
        table.refuse_doubtful_codes(chosen, usual)
    if usual is not None:
        is_far = (X - usual[0]).abs() > _DEVIATIONS_AWAY * usual[1]
        may_have_codes = np.array([position not in table.as_is for position in chosen])
        X = X.mask(is_far & X.isin(screening.SURE_CODES) & may_have_codes)
        if count := int((is_far & X.notna()).any(axis=1).sum()):
            table.notes.append(
                f"{count} rows have values far outside those that the model has seen"
            )
    return FeatureTable(X, None, table.ids(set(chosen)), table.notes)
