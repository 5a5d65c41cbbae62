"""Where a table lies in a text: its separator, its header and its decimal mark."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

WHITESPACE = " "

_MOST_TITLE_LINES = 50

# Where two fit equally well, the earlier is the less likely to occur within a cell.
_SEPARATORS = ("\t", ";", "|", ",", WHITESPACE)
_FIGURE = re.compile(
    r"[-+]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?|\d+[-/.]\w+[-/.]\d+.*|.*\d \w+ \d{4}.*|.*\d:\d\d:\d\d.*"
)
_LONGEST_FIGURE = 64
_DECIMAL = re.compile(r"[-+]?\d*([.,])\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")

Recogniser = Callable[[list[str]], bool]


class Layout(NamedTuple):
    separator: str
    decimal: str
    width: int
    used: int
    """The columns after these are empty, as when each row ends with a separator."""
    header: list[str] | None
    first: int
    """The position among the lines at which the data starts."""
    first_row: list[str]
    skipped: list[str]
    """The lines above the table."""


def folded(name: object) -> str:
    """A column's name without case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", str(name).casefold())


def words_of(name: object) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).casefold()
    return [word for word in re.split(r"[\W_]+", spaced) if word]


def find_layout(lines: list[str], comments: Sequence[str], is_header: Recogniser) -> Layout:
    """From the first lines. The header is a row that `is_header` knows, or else one of text.

    It may be one of the `comments`.
    """
    separator = max(_SEPARATORS, key=lambda one: _fit(lines, one))
    if separator == "\t" and _has_spaced_numbers(lines):
        separator = WHITESPACE  # KONECT mixes the two.
    rows = [_cells(line, separator) for line in lines]
    width = _commonest_width(rows)
    first_cells = [row[0] for row in rows if len(row) == width and any(row)]
    may_have_row_names = len(set(first_cells)) == len(first_cells)
    for row in rows[:_MOST_TITLE_LINES]:
        # In JODIE's edge lists the last name stands for all further columns.
        is_short = 2 < len(row) < width - may_have_row_names
        if is_short and "features" in words_of(row[-1]) and is_header(row):
            row += [""] * (width - len(row))
    top = _header_line(rows, width, is_header)
    header: list[str] | None
    if top is None:
        # The mark may also be the name of a column of row numbers.
        spellings = [x for one in comments for x in (one.lstrip("#% \t"), one[1:])]
        remarks = [_cells(comment, separator) for comment in spellings]
        header = next((row for row in remarks if len(row) == width and is_header(row)), None)
        first = next((i for i, row in enumerate(rows) if _is_full(row, width)), 0)
        first += _is_unlike(rows[first], [row for row in rows[first + 1 :] if len(row) == width])
    else:
        header, first = rows[top], top + 1
        # R leaves out the name of the row names. Other writers end each row with a separator.
        overhangs = [any(row[len(header) :]) for row in rows[first:] if any(row)]
        blanks = [""] * (width - len(header))
        has_row_names = bool(blanks) and 2 * sum(overhangs) > len(overhangs)
        if has_row_names and not may_have_row_names:
            raise ValueError(
                f"its header has {len(header)} names, and its rows have {width} cells; "
                "give each column a name"
            )
        header = blanks + header if has_row_names else header + blanks
    above = range(first if top is None else top)
    skipped = [lines[i] for i in above if any(rows[i]) and not lines[i].startswith("sep=")]
    decimal = _decimal_mark(rows[first:], separator)
    width, body = len(header) if header else width, [header or [], *rows[first:]]
    used = next((n for n in range(width, 0, -1) if any(any(row[n - 1 : n]) for row in body)), width)
    first_row = next((row for row in rows[first:] if any(row)), []) + [""] * width
    return Layout(separator, decimal, width, used, header, first, first_row[:used], skipped)


def _cells(line: str, separator: str) -> list[str]:
    line = line.replace("\n", " ")
    if separator == WHITESPACE:
        line = line.replace("\t", " ").strip()
    if separator not in line and '"' not in line:
        return [line.strip()] if line else []
    reader = csv.reader([line], delimiter=separator, skipinitialspace=separator != "\t")
    return list(map(str.strip, next(reader, [])))


def _commonest_width(rows: list[list[str]]) -> int:
    widths = Counter(len(row) for row in reversed(rows) if any(row))
    return widths.most_common(1)[0][0] if widths else 1


def _fit(lines: list[str], separator: str) -> int:
    """How many lines it cuts into the usual number of cells. Spaces count only as a last resort."""
    rows = [_cells(line, separator) for line in lines]
    width = _commonest_width(rows)
    count = sum(len(row) == width for row in rows if any(row)) * (width > 1)
    return count // 2 + (count == 1) if separator == WHITESPACE else count


def _has_spaced_numbers(lines: list[str]) -> bool:
    last = next(line for line in reversed(lines) if line.strip())
    is_numeric = all(re.fullmatch(r"[-+.\deE]+", cell) for cell in last.split())
    is_grouped = re.search(r"(^|\t)\d{1,3}( \d{3})+(\t|$)", last) and all(
        re.fullmatch(r"\d{1,3}( \d{3})*|\S*", cell)
        for line in lines[1:]
        for cell in line.split("\t")
    )
    return is_numeric and " " in last.strip() and not is_grouped


def _is_text(row: list[str]) -> bool:
    return not any(len(cell) <= _LONGEST_FIGURE and _FIGURE.fullmatch(cell) for cell in row)


def _is_unlike(row: list[str], others: list[list[str]]) -> bool:
    """Whether two columns of numbers start with words, or two of words with pandas' 0, 1, 2."""
    kinds = [{_is_text([cell]) for cell in column if cell} for column in zip(*others, strict=True)]
    if row == [str(number) for number in range(len(row))]:
        return kinds.count({True}) > 1
    unlike = (own == {False} and _is_text([cell]) for cell, own in zip(row, kinds, strict=False))
    return len(others) > 1 and sum(unlike) > 1


def _is_full(row: list[str], width: int) -> bool:
    filled = sum(map(bool, row))
    return len(row) == width and filled >= min(width, 3) - (width == 3 and "" in row[-1:])


def _header_line(rows: list[list[str]], width: int, is_header: Recogniser) -> int | None:
    def may_head(row: list[str]) -> bool:
        return len(row) >= width - 1 and sum(map(bool, row)) >= min(width, 2)

    for line, row in enumerate(rows[:_MOST_TITLE_LINES]):
        if may_head(row) and is_header(row):
            return line
    data = next(
        (i for i, row in enumerate(rows) if _is_full(row, width) and not _is_text(row)), None
    )
    heads = [line for line, row in enumerate(rows[:data]) if may_head(row) and _is_text(row)]
    if data is None or len(heads) > 2:  # Rows of text are data here, so the first is the header.
        return next((line for line in heads if len(rows[line]) >= width), None)
    return heads[-1] if heads else None


def _decimal_mark(rows: list[list[str]], separator: str) -> str:
    """Empty if the cells do not tell. 1,234 or 1.234 alone could be either number."""
    figures = (cell.strip(" \xa0%$€£¥()") for row in rows for cell in row)
    found = filter(None, map(_DECIMAL.fullmatch, figures))
    if any("," in "".join(row) for row in rows):
        marked = list(found)
    else:  # One sure point settles it.
        marked = list(itertools.islice((x for x in found if not _THOUSANDS.fullmatch(x[0])), 1))
    sure = Counter(match[1] for match in marked if not _THOUSANDS.fullmatch(match[0]))
    if sure:
        return "." if sure["."] and (separator == "," or sure["."] >= sure[","]) else ","
    if separator == ";" and any(match[1] == "," for match in marked):
        return ","
    for column in itertools.zip_longest(*rows, fillvalue="") if separator == ";" else ():
        grouped = next(filter(_THOUSANDS.fullmatch, column), None)
        if grouped and any(re.fullmatch(r"-?\d{3}", cell) for cell in column):
            raise ValueError(
                f"{grouped} may be in thousands or not; save it without grouped digits"
            )
    return ""
