"""Where a table lies in a text: its separator, its header and its decimal mark."""

import csv
import re
from collections import Counter
from typing import NamedTuple

WHITESPACE = " "

# Where two fit equally well, the earlier is the less likely to occur within a cell.
_SEPARATORS = ("\t", ";", "|", ",", WHITESPACE)
_FIGURE = re.compile(r"[-+]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?|\d+[-/.]\w+[-/.]\d+.*|.*\d \w+ \d{4}.*")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_DECIMAL_POINT = re.compile(r"[-+]?\d*\.(\d{1,2}|\d{4,})")


class Layout(NamedTuple):
    separator: str
    decimal: str
    width: int
    used: int
    """The columns after these are empty, as when each row ends with a separator."""
    header: list[str] | None
    first: int
    """The line on which the data starts."""
    skipped: list[str]
    """The lines above the table."""


def folded(name: object) -> str:
    """A column's name without case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", str(name).casefold())


def find_layout(lines: list[str], comment: str = "", known: str | None = None) -> Layout:
    """From the first lines. The header holds the name `known`, or may be the last `comment`."""
    separator = max(_SEPARATORS, key=lambda one: _fit(lines, one))
    if separator == "\t" and _has_spaced_numbers(lines):
        separator = WHITESPACE  # KONECT mixes the two.
    rows = [_cells(line, separator) for line in lines]
    width = _commonest_width(rows)
    top = _header_line(rows, width, known)
    if top is None:
        header: list[str] | None = _cells(comment.lstrip("#% \t"), separator)
        header = header if header and len(header) == width and _is_text(header) else None
        first = next((i for i, row in enumerate(rows) if _is_full(row, width)), 0)
    else:
        header, first = rows[top], top + 1
        # R leaves out the name of the row names. Other writers end each row with a separator.
        is_trailing = not any(any(row[len(header) :]) for row in rows[first:])
        blanks = [""] * (width - len(header))
        header = header + blanks if is_trailing else blanks + header
    above = range(first if top is None else top)
    skipped = [lines[i] for i in above if any(rows[i]) and not lines[i].startswith("sep=")]
    decimal = _decimal_mark([cell for row in rows[first:] for cell in row], separator)
    width, body = len(header) if header else width, [header or [], *rows[first:]]
    used = next((n for n in range(width, 0, -1) if any(any(row[n - 1 : n]) for row in body)), width)
    return Layout(separator, decimal, width, used, header, first, skipped)


def _cells(line: str, separator: str) -> list[str]:
    if separator == WHITESPACE:
        line = line.replace("\t", " ").strip()
    reader = csv.reader([line], delimiter=separator, skipinitialspace=separator != "\t")
    return [cell.strip() for cell in next(reader, [])]


def _commonest_width(rows: list[list[str]]) -> int:
    widths = Counter(len(row) for row in reversed(rows) if any(row))
    return widths.most_common(1)[0][0] if widths else 1


def _fit(lines: list[str], separator: str) -> int:
    """How many lines it cuts into the usual number of cells. Spaces count only as a last resort."""
    rows = [_cells(line, separator) for line in lines]
    width = _commonest_width(rows)
    count = sum(len(row) == width for row in rows if any(row)) * (width > 1)
    if separator == WHITESPACE:
        return count // 2 + (count == 1)
    return count + 2 * (count > 0 and separator != ",")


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
    return not any(_FIGURE.fullmatch(cell) for cell in row)


def _is_full(row: list[str], width: int) -> bool:
    filled = sum(map(bool, row))
    return len(row) == width and filled >= min(width, 3) - (width == 3 and "" in row[-1:])


def _header_line(rows: list[list[str]], width: int, known: str | None) -> int | None:
    def may_head(row: list[str]) -> bool:
        return len(row) >= width - 1 and sum(map(bool, row)) >= min(width, 2)

    for line, row in enumerate(rows):
        if known is not None and may_head(row) and folded(known) in map(folded, row):
            return line
    data = next(
        (i for i, row in enumerate(rows) if _is_full(row, width) and not _is_text(row)), None
    )
    heads = [line for line, row in enumerate(rows[:data]) if may_head(row) and _is_text(row)]
    if data is None or len(heads) > 2:  # Rows of text are data here, so the first is the header.
        return next((line for line in heads if len(rows[line]) >= width), None)
    return heads[-1] if heads else None


def _decimal_mark(cells: list[str], separator: str) -> str:
    """1,234 alone could be either number. It is left as text, unless semicolons tell."""
    commas = [cell for cell in cells if "," in cell and _DECIMAL_COMMA.fullmatch(cell)]
    if not commas or any(map(_DECIMAL_POINT.fullmatch, cells)):
        return "."
    return "," if separator == ";" or not all(map(_THOUSANDS.fullmatch, commas)) else "."
