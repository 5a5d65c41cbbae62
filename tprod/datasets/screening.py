"""Telling ids, codes for no value and summary rows from measurements."""

import re

import numpy as np

from tprod.arrays import Array
from tprod.io.tables.layout import words_of

SURE_CODES = (-99, -999, -9999, 999, 9999)
"""Far from the rest of a column, these stand for no value."""
POSSIBLE_CODES = (0, -1, -9, 99)

SUMMARY_NAMES = {"total", "totals", "grandtotal", "sum", "mean", "average", "median", "sd", "std"}

_ID_WORDS = {"id", "ids", "uid", "uuid", "eid", "rid", "ptid", "mrn", "seqn", "idx", "unnamed"}
_OWNERS = (
    "u?subj(ect)?|sub|participant|pat(ient)?|person|user|customer|study|sample|case|record|row|"
    "serial|scan|image"
)
_ID_NAMES = re.compile(f"({_OWNERS})?(id|no|nr|num|number|code|index|name|key)?")
_SPREADS_AWAY = 5


def is_id_name(name: str) -> bool:
    words = words_of(name)
    return bool(_ID_WORDS & set(words) or _ID_NAMES.fullmatch("".join(words)))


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
