"""A table's column as numbers or labels. Whatever is neither is named."""

import re
import unicodedata

import numpy as np
import pandas as pd

from tprod.arrays import Array

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "?", ".", "-", "--")
_CURRENCY = re.compile(r"(?:^|(?<=^[-(]))[$€£¥] ?| ?[$€£¥]$")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([,. '])\d{3}(?:\1\d{3})*((?!\1)[.,]\d+)?")
_DOUBTFUL = re.compile(r"\W*[1-9]\d{0,2},\d{3}\W*")


def place(column: pd.Series, is_bad: Array) -> str:
    """The first bad cell, for a message."""
    position = int(np.argmax(is_bad))
    cell, where = column.iloc[position], f"{column.index.name or 'row'} {column.index[position]}"
    return f"{column.name} is {'empty' if pd.isna(cell) else repr(str(cell)[:40])} in {where}"


def try_numbers(column: pd.Series) -> tuple[Array, Array]:
    """Floats, with NaN for missing cells and for text, and which of the cells are text."""
    if column.dtype.kind in "biuf":
        return column.to_numpy(float, na_value=np.nan), np.zeros(len(column), bool)
    codes, cells = pd.factorize(column)
    decimal = column.attrs.get("decimal", "")
    text = pd.Series([_plainly(x, decimal) if isinstance(x, str) else str(x) for x in (*cells, "")])
    plain = text.str.lower().replace({"true": "1", "false": "0"})
    values = pd.to_numeric(plain, errors="coerce").to_numpy(float, na_value=np.nan)
    return values[codes], (np.isnan(values) & ~text.str.lower().isin(MISSING).to_numpy())[codes]


def refuse_doubtful_commas(column: pd.Series, is_text: Array) -> None:
    """Where all the text is like 1,234, the column holds numbers of a size that is not known."""
    if is_text.any() and all(_DOUBTFUL.fullmatch(str(cell)) for cell in column[is_text]):
        raise ValueError(
            f"{place(column, is_text)}, where the comma may mark thousands or decimals; "
            "save it with decimal points and without grouped digits"
        )


def _plainly(cell: str, decimal: str) -> str:
    """A number as Python spells it, from the ways in which spreadsheets show one."""
    cell = unicodedata.normalize("NFKC", cell).strip().replace("−", "-")
    if cell.endswith("%"):
        return f"{_plainly(cell[:-1].replace('%', '!'), decimal)}e-2"
    if _CURRENCY.search(cell) and re.search(r"\d", cell):
        cell = _CURRENCY.sub("", cell, count=1)
    if negative := re.fullmatch(r"\((\d.*)\)|(\d.*)-", cell):
        cell = f"-{negative[1] or negative[2]}"
    if grouped := _GROUPED.fullmatch(cell):
        is_sure = grouped[1] in " '" or cell.count(grouped[1]) > 1 or grouped[2]
        if is_sure or decimal not in ("", grouped[1]):
            return cell.replace(grouped[1], "").replace(",", ".")
    # Beside decimal commas, a point makes no number.
    return cell.translate(str.maketrans(",.", ".!")) if decimal == "," and cell != "." else cell


def labels(column: pd.Series) -> tuple[Array, Array]:
    """Each cell's position among the sorted distinct ones, −1 if it is empty, and those.

    They are integers if all are spelt as integers are, so 7 and 007 stay apart.
    """
    codes, cells = pd.factorize(column)
    distinct = np.asarray(cells)
    if distinct.dtype.kind == "f" and (np.abs(distinct) < 2**53).all() and not (distinct % 1).any():
        distinct = distinct.astype(np.int64)
    if distinct.dtype.kind not in "iub":
        text = pd.Series(distinct, dtype=object).astype(str).str.strip().str.normalize("NFC")
        # pandas writes 7.0 in a column that once had a gap, and R writes 1e+05.
        whole = text.str.replace(r"\.0+$", "", regex=True).str.replace(
            r"^([1-9])e\+(0\d)$", lambda match: match[1] + "0" * int(match[2]), regex=True
        )
        is_whole = whole.str.fullmatch(r"0|-?[1-9][0-9]{0,17}").all()
        codes = np.where(np.append(text == "", True)[codes], -1, codes)
        distinct = whole.to_numpy().astype(np.int64) if is_whole else text.to_numpy(object)
    merged, distinct = pd.factorize(distinct, sort=True)
    return np.append(merged, -1)[codes], distinct


def usual_spellings(codes: Array, names: Array) -> Array:
    """For each of `labels`' names, the commonest that differs at most in case, spaces or a stop."""
    keys = pd.Series(names, dtype=object).str.normalize("NFKC").str.casefold()
    keys = keys.str.replace(r"\s+", " ", regex=True).str.replace(r"(?<=\w)\.$", "", regex=True)
    counts = pd.Series(np.bincount(codes[codes >= 0], minlength=len(names)))
    return names[counts.groupby(keys).transform("idxmax").to_numpy(int)]


def classes(column: pd.Series) -> tuple[Array, Array]:
    """`labels` in their `usual_spellings`, where a marker such as NA is no class."""
    codes, distinct = labels(column)
    if distinct.dtype.kind != "O" or not len(distinct):
        return codes, distinct
    usual = pd.Series(usual_spellings(codes, distinct), dtype=object)
    # "none" is a usual class, and so is "-" beside "+".
    markers = set(MISSING) - {"none", *["-"] * ("+" in distinct)}
    merged, distinct = labels(usual.mask(usual.str.normalize("NFKC").str.lower().isin(markers)))
    return np.append(merged, -1)[codes], distinct
