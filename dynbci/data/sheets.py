"""From text files and tables to sheets: cells under headers, with the row numbers that a user sees."""

import csv
import io
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dynbci.data.columns import ColumnMap, count_known
from dynbci.data.trials import level_label
from dynbci.errors import InputError

MAX_ROWS = 10_000_000
MAX_BYTES = 1_000_000_000
#: The header must be within this many rows of the top.
HEADER_ROWS = 60
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)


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

    @classmethod
    def of(cls, table: pd.DataFrame, source: str, first_row: int = 1) -> "Sheet":
        refuse_rows(len(table), source)
        headers = [level_label(name).strip() or str(i + 1) for i, name in enumerate(table.columns)]
        cells = table.set_axis(range(len(headers)), axis=1).set_axis(pd.RangeIndex(len(table)) + first_row)
        return cls(source, headers, cells)

    @classmethod
    def of_matrix(cls, matrix: Any, source: str) -> "Sheet":
        return cls.of(pd.DataFrame(matrix).rename(columns=lambda i: i + 1), source)


def refuse_rows(rows: int, source: str) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"{source} has more than {MAX_ROWS:,} rows, which is the limit. Read it in parts.")


def read_text_file(path: Path, columns: ColumnMap, encoding: str | None) -> list[Sheet]:
    try:
        text = _decode(path.read_bytes(), encoding)
        if not text.strip():
            raise InputError(f"{path} is empty.")
        if path.suffix.lower() == ".json":
            return [Sheet.of(_records(json.loads(text)), str(path))]
        return [_read_delimited(text, str(path), columns)]
    except InputError:
        raise
    except (ValueError, LookupError, csv.Error) as error:
        cause = str(error).removeprefix("Error tokenizing data. C error: ").strip()
        raise InputError(f"Cannot read {path} as a table: {cause}.") from error


def _decode(content: bytes, encoding: str | None) -> str:
    from bs4 import UnicodeDammit

    if encoding or len(content) < 4:
        return content.decode(encoding or "utf-8").removeprefix("\ufeff")
    # Spreadsheets save UTF-8, UTF-16 with a byte-order mark, or the Western Windows code page.
    return UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def _records(content: Any) -> pd.DataFrame:
    rows = content.get("trials") if isinstance(content, dict) else content
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise ValueError("JSON must hold a list with one object per row")
    return pd.DataFrame(rows, dtype=object).map(lambda cell: str(cell) if isinstance(cell, list | dict) else cell)


def _header_of(rows: Sequence[Sequence[str]], columns: ColumnMap) -> tuple[int, int, int]:
    """How many known names the table's first row has, how wide that row is, and its position."""
    known = [count_known(row, columns) if len(row) > 1 else 0 for row in rows]
    widths = [sum(map(bool, row)) for row in rows]
    # Without known names, skip only titles: a first row of data may itself have empty cells.
    first = int(np.argmax(known)) if max(known) > 1 else next((i for i, width in enumerate(widths) if width > 1), 0)
    return known[first], widths[first], first


def _under_header(grid: pd.DataFrame, source: str, columns: ColumnMap) -> Sheet:
    """A sheet from a grid whose first row is the header, unless that row holds data."""
    top = [level_label(cell).strip() for cell in grid.iloc[0]]
    if count_known(top, columns) < 2 and any(map(_NUMBER.fullmatch, top)):
        top = [""] * len(top)
    else:
        grid = grid.iloc[1:]
    kept = [i for i, name in enumerate(top) if name or (grid[i].fillna("") != "").any()]
    width = max(kept, default=0) + 1
    return Sheet(source, [name or str(i + 1) for i, name in enumerate(top[:width])], grid.iloc[:, :width])


def sheet_from_grid(grid: pd.DataFrame, source: str, columns: ColumnMap) -> Sheet:
    """A sheet from cells that may have titles above the header."""
    refuse_rows(len(grid), source)
    *_, first = _header_of(grid.head(HEADER_ROWS).map(level_label).to_numpy().tolist(), columns)
    return _under_header(grid.set_axis(pd.RangeIndex(len(grid)) + 1).iloc[first:], source, columns)


def _read_delimited(text: str, source: str, columns: ColumnMap) -> Sheet:
    if "\n" not in text:  # pandas miscounts the rows to skip when they end in a bare carriage return.
        text = text.replace("\r", "\n")
    refuse_rows(text.count("\n") - HEADER_ROWS, source)
    if text.count("\0", 0, 1000) > 50:
        raise InputError(f"{source} is no text file. dynbci reads CSV, TSV, JSON, Excel and MATLAB (.mat) files.")
    start = text[:1_000_000]

    def top(separator: str) -> list[list[str]]:
        reader = csv.reader(io.StringIO(start, newline=""), delimiter=separator, skipinitialspace=True)
        try:
            return [[cell.strip() for cell in row] for row in islice(reader, HEADER_ROWS)]
        except csv.Error:  # An open quote, which belongs to another separator.
            return [[]]

    def merit(separator: str) -> tuple[int, bool, int]:
        known, width, first = _header_of(tops[separator], columns)
        rows = [row for row in tops[separator][first:] if any(row)]
        return known * (known > 1), width > 1 and len(set(map(len, rows))) == 1, -first if width > 1 else -HEADER_ROWS

    tops = {separator: top(separator) for separator in "\t;,| "}
    separator = max(tops, key=merit)
    *_, first = _header_of(tops[separator], columns)
    width = len(tops[separator][first])
    grid = pd.read_csv(
        io.BytesIO(text.encode()),
        sep=separator,
        header=None,
        names=range(width + 1),  # One spare, for rows that end in a separator.
        skiprows=first,
        dtype=object,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
    )
    grid.index += first + 1
    if len(over := grid.index[grid[width] != ""]):
        raise InputError(f"{source}, row {over[0]} has more cells than the first row. Is there a stray {separator!r}?")
    last = text[-10_000:].splitlines()[-1]
    if text[-1] not in "\r\n" and '"' not in last and 0 < last.count(separator) < sum(grid.iloc[0] != "") - 1:
        raise InputError(f"{source}, row {grid.index[-1]} stops short ({last!r:.60}). Was the file cut off?")
    return _under_header(grid, source, columns)
