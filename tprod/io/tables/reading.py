"""The one reader of tables: delimited text and spreadsheets, as people save them."""

import io
import itertools
import json
import os
import re
import warnings
from collections.abc import Collection, Sequence
from pathlib import Path, PurePosixPath

import pandas as pd

from tprod.io import folders, streams
from tprod.io.loaded import abridge, check_bytes, naming_the_file
from tprod.io.tables.layout import WHITESPACE, Recogniser, find_layout, folded

MOST_BYTES = 2**32
"""Of text, once unpacked."""

_SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_SAMPLE_LINES, _SAMPLE_BYTES = 200, 2**21
# A hashtag or #N/A at the start of a row is data.
_COMMENT = re.compile(rb"^[#%]([ \t#%][^\n]*)?$", re.MULTILINE)
_QUOTED = rb'(?<![^\n,;|\t ])"(?:[^"]|""){0,1000}+"(?![^\n,;|\t ])'
_LINE = re.compile(rb'(?!\Z)((?:[^"\n]++|' + _QUOTED + rb'|")*+)\n?')
# Each starts with a literal, which is searched for many times faster than a class of characters.
_PADDED = [re.compile(x) for x in (rb'0(?<![^\n,;|" \t]0)[0-9]', rb'\+(?<![^\n,;|" \t]\+)')]


class Table:
    """A file's table, found below any title and comments. Nothing is parsed until `read`.

    `is_header` knows the header by its cells, and `sheet` picks one of a spreadsheet's.
    """

    def __init__(
        self, path: str | os.PathLike[str], is_header: Recogniser, sheet: str | None = None
    ) -> None:
        self.path = Path(path)
        with naming_the_file(self.path):
            content = _text_of(self.path, sheet)
            self.comments: list[str] = []
            if content.startswith((b"#", b"%")) or b"\n#" in content or b"\n%" in content:
                self.comments = [x[0].decode() for x in _COMMENT.finditer(content)]
                content = _COMMENT.sub(b"", content)
            if b"\n " in content:
                content = re.sub(rb"(?m)^ +$", b"", content)
            lines = _first_lines(content)
            if not any(line.strip(" \t,;") for line in lines):
                raise ValueError("it is empty")
            self._layout = find_layout(lines, self.comments[:_SAMPLE_LINES], is_header)
            # pandas' own skipping takes a stray quote in a title for the start of a cell.
            top = "".join(f"{line}\n" for line in lines[: self._layout.first]).encode()
            self._lines_above = top.count(b"\n")
            self._content = b"\n" * self._lines_above + memoryview(content)[len(top) :]
        header, skipped = self._layout.header, self._layout.skipped
        self.has_header = header is not None
        self.has_row_names = header is not None and not header[0]
        self.names = [
            name or f"column {number}"
            for number, name in enumerate(header or [""] * self._layout.width, start=1)
        ][: self._layout.used]
        above = abridge([repr(line.strip(" \t,;")[:40]) for line in skipped])
        self.notes = [f"skipped {above} above the table"] * bool(skipped)
        self.first_row, separator = self._layout.first_row, self._layout.separator
        rowlike = [
            x
            for x in self.comments
            if x.count(separator) == self._layout.width - 1 and re.search(r"\d", x)
        ]
        if rowlike and separator != WHITESPACE:
            self.notes.append(f"took {len(rowlike)} rows for comments, such as {rowlike[0][:40]!r}")

    def read(self, as_text: Collection[int] = ()) -> pd.DataFrame:
        """The rows that are not empty, with columns by position and line numbers as the index.

        A column of numbers is numeric, and any other is text. Those in `as_text` lose nothing of
        their spelling: they are text too, unless all are plain integers. Only an empty cell is
        missing.
        """
        layout = self._layout
        with naming_the_file(self.path):
            # Integers are parsed twenty times as fast as text.
            for rows in (_SAMPLE_LINES, None) if as_text else (None,):
                frame = self._parse((), rows)
                if any(frame[column].dtype.kind != "i" for column in as_text):
                    frame = self._parse(as_text)
                    break
            else:
                if as_text and any(pattern.search(self._content) for pattern in _PADDED):
                    frame = self._parse(as_text)
            frame.index += self._lines_above + 1
            self._refuse_swallowed_rows(frame)
            if frame[0].hasnans:
                frame = frame.dropna(how="all")
            if frame.empty:
                raise ValueError("it has no rows of data")
            if (is_long := frame.iloc[:, layout.used :].notna().any(axis=1)).any():
                raise ValueError(f"line {is_long.idxmax()} has more cells than the lines above")
        frame.index.name, frame.attrs["decimal"] = "line", layout.decimal
        return frame if layout.used == layout.width else frame.iloc[:, : layout.used]

    def _refuse_swallowed_rows(self, frame: pd.DataFrame) -> None:
        """A quote that is never meant as one makes one cell of all the rows up to the next."""
        if b'"' not in self._content or self._content.count(b"\n") <= frame.index.max():
            return
        for _, column in frame.select_dtypes(exclude="number").items():
            rest = column.astype(str).str.partition("\n")[2]
            is_bad = rest.str.count(re.escape(self._layout.separator)) >= self._layout.width - 1
            if is_bad.any() and self._layout.separator != WHITESPACE:
                raise ValueError(f"a quote in line {is_bad.idxmax()} runs on over further rows")

    def _parse(self, as_text: Collection[int], rows: int | None = None) -> pd.DataFrame:
        layout = self._layout
        # pandas only warns when it cuts a row short.
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            return pd.read_csv(
                io.BytesIO(self._content),
                sep=r"\s+" if layout.separator == WHITESPACE else layout.separator,
                decimal=layout.decimal or ".",
                names=range(layout.width),
                index_col=False,
                skiprows=self._lines_above,
                nrows=rows,
                skip_blank_lines=False,
                skipinitialspace=layout.separator != "\t",
                dtype=dict.fromkeys(as_text, object),
                keep_default_na=False,
                na_values=[""],
                low_memory=False,
            )


def columns_named(names: Sequence[object], wanted: object) -> list[int]:
    """The positions of a name, spelt exactly or else in any case and punctuation."""
    for spell in (str, lambda name: folded(name) or name):
        if found := [i for i, name in enumerate(names) if spell(name) == spell(wanted)]:
            return found
    raise ValueError(f"there is no column {wanted!r}, only {abridge(list(map(str, names)), 12)}")


def column_named(names: Sequence[object], wanted: object) -> int:
    """The one position among `columns_named`."""
    first, *others = columns_named(names, wanted)
    if others:
        raise ValueError(f"{1 + len(others)} columns are named {wanted!r}; rename all but one")
    return first


def _first_lines(content: bytes) -> list[str]:
    """A quoted cell with line breaks in it, as headers often have, stays within one."""
    lines, filled = [], 0
    for match in itertools.islice(_LINE.finditer(content), 100 * _SAMPLE_LINES):
        lines.append(match[1].decode())
        filled += bool(match[1].strip())
        if filled >= _SAMPLE_LINES or (filled >= 10 and match.end() >= _SAMPLE_BYTES):
            break
    return lines


def _text_of(path: Path, sheet: str | None) -> bytes:
    """UTF-8, with a line feed after each line."""
    if path.is_dir():
        raise ValueError("it is a folder; name a file")
    check_bytes(path.stat().st_size, MOST_BYTES)
    if path.suffix.lower() in _SPREADSHEETS:
        content = _sheet_as_text(path, sheet)
    elif sheet is not None:
        raise ValueError("it is not a spreadsheet; leave the sheet out")
    elif folders.is_folder_or_archive(path):
        content = _only_table_in(path)
    else:
        content = streams.unpack(path.name, path.read_bytes(), MOST_BYTES)
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError:
        raise ValueError('it is not Unicode text; save it as "CSV UTF-8"') from None
    return (text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text).encode()


def _sheet_as_text(path: Path, sheet: str | None) -> bytes:
    sheets = pd.read_excel(
        path, None, header=None, dtype=object, na_filter=False, engine="calamine"
    )
    filled = [name for name, cells in sheets.items() if not cells.empty]
    if sheet not in filled and (sheet is not None or len(filled) > 1):
        raise ValueError(f"its sheets are {abridge(filled, 12)}; choose one with --sheet or sheet=")
    if not filled:
        return b""
    cells = sheets[sheet or filled[0]].replace(r"\s*\n\s*", " ", regex=True)
    return cells.to_csv(sep="\t", header=False, index=False).encode()


def _only_table_in(archive: Path) -> bytes:
    """KONECT's archives hold the edges as out.NAME."""
    tables: dict[str, bytes] = {}
    for name, size, read in folders.files(archive):
        own = PurePosixPath(name.lower()).name
        is_table = own.startswith("out.") or own.endswith((".csv", ".tsv", ".txt", ".edges"))
        if is_table and not own.startswith((".", "readme")):
            check_bytes(size, MOST_BYTES)
            tables[name] = b"" if tables else read()
    if len(tables) != 1:
        raise ValueError(f"it holds {abridge(list(tables)) or 'no table'}; unpack the one to read")
    return next(iter(tables.values()))
