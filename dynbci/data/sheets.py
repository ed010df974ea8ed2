"""From text files and tables to sheets: cells under headers, with the row numbers that a user sees."""

import codecs
import csv
import io
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dynbci.data.columns import ColumnMap, count_known, is_named
from dynbci.data.trials import level_label
from dynbci.errors import InputError, listed

MAX_ROWS = 10_000_000
MAX_BYTES = 1_000_000_000
#: The header must be within this many rows of the top.
HEADER_ROWS = 60
#: The first of these that a header holds is its separator.
SEPARATORS = "\t;|, "
#: A line of text, which goes on past a line break in a quoted cell. Possessive quantifiers would be shorter, but early
#: releases of Python 3.11 get them wrong.
_LINE = re.compile(r'(?!\Z)(?:(?<![^\t;|,\r\n])"[^"]*(?:""[^"]*)*"(?!")|[^\r\n"]+|")*(?:\r\n?|\n|\Z)')
_NOT_SPACE = re.compile(r"\S")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)

#: Spreadsheets save UTF-8, UTF-16 or Windows-1252, so a byte that is no Unicode is one of that code page.
_AS_WINDOWS = "dynbci-windows-1252"


def _as_windows(error: Any) -> tuple[str, int]:
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(_AS_WINDOWS, _as_windows)


@dataclass
class Sheet:
    """One table. The columns of `cells` are positions in `headers`; its index holds row numbers."""

    source: str
    headers: list[str]
    cells: pd.DataFrame
    #: Who this is if no column says, and other columns that follow from where the table was found.
    implied: dict[str, str] = field(default_factory=dict)
    #: Columns with one value that the table itself lacks.
    added: dict[str, Any] = field(default_factory=dict)
    #: What else the file holds, each with the reason that it is not read.
    unused: list[str] = field(default_factory=list)
    #: All rows are taken for one participant's, though neither a column nor the user said so.
    pooled: bool = False

    @classmethod
    def of(cls, table: pd.DataFrame, source: str, first_row: int = 1) -> "Sheet":
        refuse_rows(len(table), source)
        headers = [level_label(name).strip() or str(i + 1) for i, name in enumerate(table.columns)]
        cells = table.set_axis(range(len(headers)), axis=1).set_axis(pd.RangeIndex(len(table)) + first_row)
        for position in cells.select_dtypes("timedelta"):
            cells[position] = cells[position].dt.total_seconds()
        return cls(source, headers, cells)

    @classmethod
    def of_matrix(cls, matrix: Any, source: str) -> "Sheet":
        return cls.of(pd.DataFrame(matrix).rename(columns=lambda i: i + 1), source)


def refuse_rows(rows: int, source: str) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"{source} has more than {MAX_ROWS:,} rows, which is the limit. Read it in parts.")


def read_text_file(path: Path, columns: ColumnMap, encoding: str | None, variable: str | None) -> list[Sheet]:
    try:
        content = path.read_bytes()
        text = content.decode(encoding or json.detect_encoding(content), "strict" if encoding else _AS_WINDOWS)
        text, content = text.removeprefix("\ufeff"), b""
        if not text.strip():
            raise InputError(f"{path} is empty.")
        if text.startswith("*** Header Start ***"):
            raise InputError(f"{path} is an E-Prime log. Open its .edat file in E-DataAid, and export that as text.")
        if path.suffix.lower() == ".json" or re.match(r'\s*\[?\s*\{\s*"', text):
            return _read_json(text, str(path), variable)
        return [_read_delimited(text, str(path), columns)]
    except InputError:
        raise
    except (ValueError, LookupError, OSError, csv.Error) as error:
        cause = str(error).removeprefix("Error tokenizing data. C error: ").strip()
        raise InputError(f"Cannot read {path} as a table: {cause}.") from error


def _read_json(text: str, source: str, variable: str | None) -> list[Sheet]:
    """One document; or on each line a trial, as in JSON Lines, or a participant's trials, as JATOS writes them."""
    documents, end, decoder = [], 0, json.JSONDecoder()
    while start := _NOT_SPACE.search(text, end):
        document, end = decoder.raw_decode(text, start.start())
        documents.append(document)
    if len(documents) == 1 or (isinstance(documents[0], dict) and count_known(documents[0], {}) > 1):
        return [_json_sheet(documents[0] if len(documents) == 1 else documents, source, variable)]
    return [
        replace(_json_sheet(document, f"{source} (part {i})", variable), implied={"participant": str(i)})
        for i, document in enumerate(documents, start=1)
    ]


def _json_sheet(content: Any, source: str, variable: str | None) -> Sheet:
    """The list of trials, which may lie inside an object. Dots in `variable` lead into objects."""
    parts = pd.json_normalize(content).iloc[0].to_dict() if content and isinstance(content, dict) else {"": content}
    lists = [name for name, rows in parts.items() if isinstance(rows, list) and {*map(type, rows)} == {dict}]
    if not lists:
        raise ValueError("JSON must hold a list with one object per row")
    name = variable or ("trials" if len(lists) > 1 else lists[0])
    if name not in lists:
        raise InputError(f"{source}: choose the list of trials with variable=NAME (--variable) from: {listed(lists)}.")
    table = pd.DataFrame(parts.pop(name), dtype=object)
    for person in [key for key in parts if is_named("participant", key) and np.isscalar(parts[key])]:
        if not any(is_named("participant", key) for key in table):
            table[person] = parts.pop(person)
    sheet = Sheet.of(table.map(lambda cell: str(cell) if isinstance(cell, list | dict) else cell), source)
    sheet.unused += [f"the entries beside {name} ({listed(parts)})"] * bool(parts)
    return sheet


def _names_in(row: Sequence[str], columns: ColumnMap) -> int:
    """How many known names a row has. Among numbers, two words such as "visual" and "same" are still data."""
    known = count_known(row, columns)
    return known if known > 1 + any(map(_NUMBER.fullmatch, row)) else 0


def _first_row(rows: Sequence[Sequence[str]], columns: ColumnMap) -> int:
    """The position of the header. Without known names, only titles are skipped."""
    known = [_names_in(row, columns) for row in rows]
    return int(np.argmax(known if any(known) else [sum(map(bool, row)) > 1 for row in rows]))


def _under_header(grid: pd.DataFrame, source: str, columns: ColumnMap) -> Sheet:
    """A sheet from a grid whose first row is the header, unless that row holds data."""
    top, above = [level_label(cell).strip() for cell in grid.iloc[0]], grid.index[0] - 1
    recurs = (name and (grid[i].iloc[1:HEADER_ROWS] == name).any() for i, name in enumerate(top))
    if not _names_in(top, columns) and (any(map(_NUMBER.fullmatch, top)) or any(recurs)):
        top = [""] * len(top)
    else:
        grid = grid.iloc[1:]
    kept = [i for i, name in enumerate(top) if name or (grid[i].notna() & (grid[i] != "")).any()]
    width = max(kept, default=0) + 1
    headers = [name or str(i + 1) for i, name in enumerate(top[:width])]
    return Sheet(source, headers, grid.iloc[:, :width], unused=[f"the rows above the table ({above})"] * bool(above))


def sheet_from_grid(grid: pd.DataFrame, source: str, columns: ColumnMap) -> Sheet:
    """A sheet from cells that may have titles above the header."""
    refuse_rows(len(grid), source)
    first = _first_row(grid.head(HEADER_ROWS).map(level_label).to_numpy().tolist(), columns)
    return _under_header(grid.set_axis(pd.RangeIndex(len(grid)) + 1).iloc[first:], source, columns)


def _read_delimited(text: str, source: str, columns: ColumnMap) -> Sheet:
    refuse_rows(text.count("\n") - HEADER_ROWS, source)
    if text.count("\0", 0, 1000) > 50:
        raise InputError(f"{source} is no text file. dynbci reads CSV, TSV, JSON, Excel and MATLAB (.mat) files.")
    # The table is found first, because titles above it would mislead the search for its separator.
    lines = list(islice(_LINE.finditer(text), HEADER_ROWS))
    marks = r"[\t;,|]" if sum(bool(re.search(r"[\t;,|]", line[0])) for line in lines) > len(lines) // 10 else " "
    first = _first_row([[cell.strip('" \r\n') for cell in re.split(marks, line[0])] for line in lines], columns)
    sniffer = csv.Sniffer()
    sniffer.preferred = list(SEPARATORS)
    separator = sniffer.sniff(lines[first][0].strip("\r\n")[:2000], SEPARATORS).delimiter
    read = partial(pd.read_csv, sep=separator, header=None, dtype=object, na_filter=False, skipinitialspace=True)
    width = read(io.StringIO(lines[first][0])).shape[1]
    table = io.BytesIO(text[lines[first].start() :].encode())
    read = partial(read, names=range(width + 1), skip_blank_lines=False)  # One spare, for rows that end in a separator.
    # Most columns have few distinct cells. As categories, each of those is looked at once.
    few = read(table, nrows=2000).nunique() < 500
    table.seek(0)
    grid = read(table, dtype=few.map({True: "category", False: object}).to_dict())
    grid.index += first + 1
    if separator in " \t" and len(grid) > 2 and (grid[width].iloc[1:] != "").all() and grid[0].is_unique:
        grid = grid.astype(object)
        grid.iloc[0] = ["", *grid.iloc[0, :-1]]  # R writes the rows' names, and no header above them.
    elif len(over := grid.index[grid[width] != ""]):
        raise InputError(f"{source}, row {over[0]} has more cells than the first row. Is there a stray {separator!r}?")
    last = text[-10_000:].splitlines()[-1]
    if text[-1] not in "\r\n" and '"' not in last and 0 < last.count(separator) < sum(grid.iloc[0] != "") - 1:
        raise InputError(f"{source}, row {grid.index[-1]} stops short ({last!r:.60}). Was the file cut off?")
    return _under_header(grid, source, columns)
