"""Telling ids, dates and codes for no value from measurements."""

import math
import re

import numpy as np

from tprod.arrays import Array
from tprod.io.tables.layout import words_of

SURE_CODES = (-999999, -99999, -9999.9, -9999, 9999, -999.99, -999.9, -999, 999, -99)
"""Far from the rest of a column, these stand for no value. The furthest come first."""
POSSIBLE_CODES = (999999, 99999, 9999.9, 999.9, -99.99, -99.9, 99, -9, -1, 0)
"""These may do so too, or be real."""

_ID_WORDS = {"id", "ids", "uid", "uuid", "eid", "rid", "ptid", "mrn", "seqn", "idx", "unnamed"}
_SUBJECTS = (
    "u?subj(ect)?|sub|participant|pat(ient)?|person|user|customer|donor|individual|volunteer|"
    "animal|mouse|rat"
)
_ENDINGS = "id|no|nr|num|number|code|index|name|key"
_ID_NAMES = re.compile(
    f"({_SUBJECTS}|study|sample|case|record|row|serial|scan|image)?({_ENDINGS})?"
)
_SUBJECT_NAMES = re.compile(f".*({_SUBJECTS})id|({_SUBJECTS})({_ENDINGS})?|rid|ptid|eid|mrn")
_DATE_NAMES = re.compile(r".*(\bdate|date\b|\bdatum\b|\bdob\b|\bbirthday\b|\btime ?stamp\b).*")
# A spreadsheet counts days from 1900, so these are 1927 and 2100.
_FIRST_SERIAL, _LAST_SERIAL = 10_000, 73_050
_SPREADS_AWAY = 5
_DEVIATIONS_IN_A_SPREAD = 1.28  # From the median to the ninth decile of a normal distribution.


def is_id_name(name: str) -> bool:
    words = words_of(name)
    return bool(_ID_WORDS & set(words) or _ID_NAMES.fullmatch("".join(words)))


def names_subjects(name: str) -> bool:
    """Whether a column of ids says whose each row is, and not its site, scan or visit."""
    return bool(_SUBJECT_NAMES.fullmatch("".join(words_of(name))))


def are_dates(name: str, values: Array) -> bool:
    """Under a name such as visit_date: a spreadsheet's day numbers, 20240131 or Unix times."""
    if not len(values) or not _DATE_NAMES.fullmatch(" ".join(words_of(name))):
        return False
    middle = np.median(values)
    return bool(_FIRST_SERIAL < middle < _LAST_SERIAL or middle > 1.9e7)


def counts_rows(values: Array) -> bool:
    """Whole numbers, nearly all different, that rise down the table or leave few gaps."""
    if len(values) < 20 or values[0] % 1 or (values % 1).any():
        return False
    if (distinct := len(np.unique(values))) < 0.95 * len(values):
        return False
    return bool(distinct > np.ptp(values) / 2 or (np.diff(values) >= 0).all())


def is_far(values: Array, code: float) -> bool:
    """Whether `code` is among `values`, and a long way outside the bulk of the others."""
    if code not in values or len(others := values[(values != code) & np.isfinite(values)]) < 3:
        return False
    low, high = np.percentile(others, [10, 90])
    spread = (high - low) / 2 or np.ptp(others) or max(1, abs(low))
    return bool(
        abs(code - (low + high) / 2) > _SPREADS_AWAY * spread
        and not others.min() < code < others.max()
    )


def is_unusual(code: float, mean: float, deviation: float) -> bool:
    """As `is_far`, from what a model has seen. The rare 0 of a flag is no code."""
    is_flag = math.isclose(deviation**2, mean * (1 - mean), rel_tol=0.1)
    return not is_flag and abs(code - mean) > _SPREADS_AWAY * _DEVIATIONS_IN_A_SPREAD * deviation


def are_flags(values: Array) -> bool:
    return set(values[np.isfinite(values)].tolist()) == {0, 1}
