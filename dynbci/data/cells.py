"""The rows of all sheets under common names. Every cell can be traced to its file, row and column."""

import copy
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dynbci.data.columns import find_column
from dynbci.data.sheets import Sheet
from dynbci.data.trials import SOURCE, level_label
from dynbci.errors import InputError, listed
from dynbci.files import FORMULA_STARTS

Mask = NDArray[np.bool_]
Floats = NDArray[np.float64]
Texts = NDArray[np.object_]

#: How programs write an empty cell. "None" and "[]" are empty only where a number or a response belongs.
EMPTY = {"", "n/a", "N/A", "NA", "NaN", "nan", "null", "NULL", "undefined", "<undefined>", "<missing>"}
#: In a value map of RTs, the meaning of a code that marks a missed trial.
MISSED = "missed"
#: Numbers that programs write in place of a value.
NINES = (9.99, 9.999, 99, 99.9, 99.99, 999, 999.9, 999.99, 9999, 99999, 999999)
MOST_FILES = 5  # that a message offers to leave out
NO_VALUE = {word.lower() for word in EMPTY} | {"none", "[]"}
_SEVERAL = re.compile(r"[\[({]\s*(?!'.'])[^\s,;]+[\s,;]+[^\s,;].*[\])}]")
#: Spreadsheets in French and other languages group thousands by a no-break space.
_SPACED = re.compile(r"[-+\u2212]?[1-9]\d{0,2}([\u00a0\u202f]\d{3})+([.,]\d*)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")


def clean(cell: Any) -> str:
    """A cell as text, without padding and without the apostrophe that guards a formula."""
    text = unicodedata.normalize("NFC", level_label(cell)).replace("\0", "").strip()
    return text[1:] if text[:1] == "'" and text[1:].startswith(FORMULA_STARTS) else text


def _unwrapped(text: str) -> str:
    """PsychoPy writes a single key or RT as a list of one."""
    return text[1:-1].strip("'\"") if text[:1] + text[-1:] == "[]" and not _SEVERAL.fullmatch(text) else text


def number_in(text: str) -> float | None:
    """The number in `text`: NaN if it is empty, None if it is something else."""
    text = _unwrapped(text)
    if text.lower() in NO_VALUE:
        return np.nan
    try:
        return None if "_" in text else float(text.replace("\u2212", "-").replace(",", "."))
    except ValueError:
        return number_in(re.sub(r"\s", "", text)) if _SPACED.fullmatch(text) else None


def code(cell: Any) -> str:
    """A cell as value maps and filters compare it: "1.0" equals 1, and case does not matter."""
    text = _unwrapped(clean(cell))
    number = number_in(text)
    return text.lower() if number is None else level_label(number)


class Cells:
    """Sheets stacked into one table, with `positions` naming each sheet's columns."""

    def __init__(self, sheets: Sequence[Sheet], positions: Sequence[dict[str, int]], decimal_comma: bool) -> None:
        self.sheets, self.positions, self.decimal_comma = sheets, positions, decimal_comma
        parts = [
            sheet.cells[list(named.values())].set_axis(list(named), axis=1).assign(**sheet.added)
            for sheet, named in zip(sheets, positions, strict=True)
        ]
        self.table = pd.concat(parts, ignore_index=True)
        self.sheet = np.repeat(np.arange(len(sheets)), [len(part) for part in parts])
        self.row = np.concatenate([part.index for part in parts])
        self.source = sheets[0].source + (f" and {len(sheets) - 1} more" if len(sheets) > 1 else "")
        #: The problems found so far, and by column the rows that have one.
        self.problems: list[str] = []
        self.refused: dict[str, Mask] = {}
        #: By column, the codes that a value map explains.
        self.explained: dict[str, dict[str, Any]] = {}
        #: Whether the user's filter has been applied, so that a wider one would get past a problem.
        self.selected = False
        self._parsed: dict[str, tuple[Floats, Mask, Mask]] = {}

    def __contains__(self, name: str) -> bool:
        return name in self.table

    def __len__(self) -> int:
        return len(self.table)

    def keep(self, rows: Mask) -> None:
        if not rows.all():
            self.table, self.sheet, self.row = self.table[rows], self.sheet[rows], self.row[rows]
            self.refused = {name: refused[rows] for name, refused in self.refused.items()}
            self._parsed.clear()

    def part(self, rows: Mask) -> "Cells":
        """These rows as a table of their own, with its own problems."""
        part = copy.copy(self)
        part.table, part.sheet, part.row = self.table[rows], self.sheet[rows], self.row[rows]
        part.problems, part.refused, part._parsed = [], {}, {}
        return part

    @property
    def traced(self) -> bool:
        """Whether the rows say where they came from, as those do that were read before."""
        return all(name in self for name in SOURCE)

    def origins(self, rows: Any = slice(None)) -> tuple[Texts, NDArray[np.int64]]:
        """The file and row of these rows."""
        if self.traced:
            numbers = np.nan_to_num(self.parse(SOURCE[1], strict=False)[0]).astype(np.int64)
            return self.texts(SOURCE[0])[rows], numbers[rows]
        files = np.array([sheet.source for sheet in self.sheets], dtype=object)
        return files[self.sheet[rows]], self.row[rows].astype(np.int64)

    def replace(self, name: str, rows: Mask, values: Any) -> None:
        self.table[name] = np.where(rows, values, self.table[name].to_numpy(object))
        self._parsed.pop(name, None)

    @contextmanager
    def all_problems(self) -> Iterator[None]:
        """Raise one error at the end, for everything that was refused on the way."""
        try:
            yield
        except InputError as error:
            self.problems.append(str(error))
        if problems := list(dict.fromkeys(filter(None, self.problems))):
            raise InputError("\n- ".join([f"There are {len(problems)} problems."] * (len(problems) > 1) + problems))

    def refuse(self, rows: Mask, name: str, problem: str) -> None:
        """Record a problem with `rows`, if there are any, and go on. A cell has one problem at most."""
        for earlier in {name, *["s_a", "s_v"] * (name == "report")}.intersection(self.refused):
            rows = rows & ~self.refused[earlier]
        if rows.any():
            self.problems.append(self._describe(rows, name, problem))
            self.refused[name] = rows | self.refused.get(name, False)

    def refuse_total(self, values: Floats, name: str) -> None:
        """Spreadsheets often end in a row of totals."""
        if len(values) > 6 and values[-1] > 0 and np.isclose(values[-1], np.nansum(values[:-1]), rtol=1e-4):
            self.fail(np.arange(len(self)) == len(self) - 1, name, "is the sum of the rows above. Delete this row.")

    def fail(self, rows: Mask, name: str, problem: str) -> NoReturn:
        """Stop at a problem with `rows`."""
        raise InputError(self._describe(rows, name, problem))

    def _describe(self, rows: Mask, name: str, problem: str) -> str:
        first = int(np.argmax(rows))
        sheet, position = self.sheets[self.sheet[first]], self.positions[self.sheet[first]].get(name)
        header = name if position is None else sheet.headers[position]
        cell = self.table[name].iloc[first] if position is None and name in self else ""
        text = clean(cell if position is None else sheet.cells.at[self.row[first], position])
        sheets = len(np.unique(self.sheet[rows]))
        spread = f", in {sheets} of the {len(self.sheets)} tables" if sheets > 1 else ""
        others = f" ({rows.sum():,} rows in all{spread})" if rows.sum() > 1 else ""
        place = f"{sheet.source}, row {self.row[first]}, column {header!r}{others}"
        return f"{place}: {f'{text!r:.60}' if text else 'the empty cell'} {problem}{self._way_on(rows)}"

    def _way_on(self, rows: Mask) -> str:
        """The filter that leaves out the few files that hold `rows`, or else their one participant."""
        if not self.selected:
            return ""
        files = [sheet.added.get("file") for sheet in self.sheets]
        bad = list(dict.fromkeys(files[number] for number in np.unique(self.sheet[rows])))
        if all(files) and len(bad) <= min(len(set(files)) / 2, MOST_FILES):
            what, condition = "these files" if bad[1:] else "this file", f"file != {','.join(map(_quoted, bad))}"
        elif len(own := set((people := self.texts("participant"))[rows])) == 1 < len(set(people)) and rows.sum() > 4:
            what, condition = "this participant", f"participant != {_quoted(own.pop())}"
        else:
            return ""
        return f" To go on without {what}, pass where={condition!r} (--where)."

    def name_of(self, wanted: str) -> str:
        """The name of a column that a user gives by this name or by its header."""
        for name in (wanted, str(wanted).lower()):
            if name in self:
                return name
        position = find_column(wanted, self.sheets[0].headers, self.sheets[0].source)
        return next(name for name, own in self.positions[0].items() if own == position)

    def _distinct(self, name: str) -> tuple[NDArray[np.intp], Texts]:
        if isinstance((column := self.table[name]).dtype, pd.CategoricalDtype):
            index, used = pd.factorize(column.cat.codes.to_numpy())
            return index, np.append(column.cat.categories.to_numpy(object), np.nan)[used]
        try:
            index, distinct = pd.factorize(self.table[name].to_numpy(), use_na_sentinel=False)
        except TypeError:  # Lists in cells
            index, distinct = pd.factorize(self.table[name].map(str).to_numpy())
        return index, distinct

    def texts(self, name: str, convert: Any = clean) -> Texts:
        index, distinct = self._distinct(name)
        return np.array([convert(cell) for cell in distinct], dtype=object)[index]

    def empty(self, name: str) -> Mask:
        if name not in self:
            return np.ones(len(self), dtype=bool)
        parsed, bad = self.parse(name, strict=False)
        return np.isnan(parsed) & ~bad

    def blank(self) -> Mask:
        """The rows with nothing in them, such as spacers and the padding of a matrix."""
        rows = np.ones(len(self), dtype=bool)
        for name in {name for named in self.positions for name in named}.difference(*(s.added for s in self.sheets)):
            if not rows.any():
                break
            column = self.table[name][rows]
            rows[rows] = (column.isna() | (column == "")).to_numpy(bool, na_value=True)
        return rows

    def parse(self, name: str, strict: bool) -> tuple[Floats, Mask]:
        """The column's numbers, and the rows that hold something else."""
        if name not in self._parsed:
            self._parsed[name] = self._parse(name)
        parsed, bad, ambiguous = self._parsed[name]
        if strict and not self.decimal_comma:
            remedy = "Pass decimal_comma=True (--decimal-comma), or save one plain number in each cell."
            self.refuse(ambiguous, name, f"can be read in two ways. {remedy}")
        return parsed, bad

    def _parse(self, name: str) -> tuple[Floats, Mask, Mask]:
        """Also the rows with a comma, if every comma could group thousands or the table has decimal points."""
        nowhere = np.zeros(len(self), dtype=bool)
        if self.table[name].dtype.kind in "biuf":
            return self.table[name].to_numpy(float, na_value=np.nan), nowhere, nowhere
        with suppress(TypeError, ValueError):  # Where most cells differ, this is faster. Python reads 1_01 as 101.
            if len(set(self.table[name].iloc[:2000])) > 1000:
                cells = self.table[name].tolist()
                if "_" not in "".join(cells):
                    cells = [cell or "nan" for cell in cells] if "" in cells else cells
                    return np.fromiter(map(float, cells), float, len(cells)), nowhere, nowhere
        index, distinct = self._distinct(name)
        texts = [cell.strip() if isinstance(cell, str) else _exact(cell) for cell in distinct]
        parsed = [number_in(text) for text in texts]
        bad = np.array([number is None for number in parsed], dtype=bool)
        commas = np.array(["," in text for text in texts], dtype=bool) & ~bad
        if commas.any() and not all(_THOUSANDS.fullmatch(texts[i]) for i in np.flatnonzero(commas)):
            # Among decimal points, "-9,5" may be a pair of coordinates.
            first = self.table[[own for own in ("s_a", "s_v", "response", "rt") if own in self]].head(200)
            commas &= any(isinstance(cell, str) and re.fullmatch(r"-?\d+\.\d+", cell) for cell in first.to_numpy().flat)
        return np.array(parsed, dtype=float)[index], bad[index], commas[index]

    def numbers(self, name: str, remedy: str = "") -> Floats:
        """A column of finite numbers, with NaN for empty cells and for a column that is not there."""
        if name not in self:
            return np.full(len(self), np.nan)
        parsed, bad = self.parse(name, strict=True)
        if bad.any():
            several = self.texts(name, lambda cell: bool(_SEVERAL.fullmatch(clean(cell)))).astype(bool)
            self.refuse(several, name, "holds two or more values. Save the one that counts in a column of its own.")
        remedy = remedy if bad.mean() > 0.5 else ""
        self.refuse(bad, name, f"is not a number. {remedy or 'Correct it, or ' + values_option(name)}")
        self.refuse(np.isinf(parsed), name, "is not a finite number.")
        return np.where(np.isinf(parsed), np.nan, parsed + 0.0)

    def words(self, name: str, meanings: Mapping[str, Any], expected: str) -> Texts:
        """The meaning of every cell."""
        index, distinct = self._distinct(name)
        found = np.array([meanings.get(code(cell)) for cell in distinct], dtype=object)
        if (unknown := pd.isna(found)[index]).any():
            remedy = f"To translate codes, {values_option(name)}"
            self.refuse(unknown & ~self.empty(name), name, f"is not {expected}. {remedy}")
        return found[index]

    def other(self, name: str) -> NDArray[Any]:
        """Any other column: numbers if that loses nothing, else text."""
        if self.table[name].dtype.kind != "b":
            parsed, bad = self.parse(name, strict=False)
            if not bad.any() and not any(re.match(r"0\d|[Nn]one", str(cell)) for cell in self._distinct(name)[1][:999]):
                whole = (parsed % 1 == 0).all() if np.isfinite(parsed).all() else False
                if not whole or np.abs(parsed).max(initial=0) < 2**53:
                    return parsed.astype(np.int64) if whole else parsed.copy()
        return self.texts(name, lambda cell: "" if (text := clean(cell)) in EMPTY else text)

    def explain(self, name: str, meanings: Mapping[Any, Any]) -> None:
        self.explained[name] = {code(key): "" if meaning is None else meaning for key, meaning in meanings.items()}

    def meaning(self, name: str, meaning: str) -> Mask:
        """The rows to which the value map gives this meaning."""
        codes = [key for key, own in self.explained.get(name, {}).items() if own == meaning]
        return pd.Series(self.texts(name, code)).isin(codes).to_numpy() if codes else np.zeros(len(self), dtype=bool)

    def translate(self, name: str) -> None:
        """Apply a value map. It must be complete, unless it only marks codes as empty, as missed or as themselves."""
        table = {key: "" if (name, own) == ("rt", MISSED) else own for key, own in self.explained[name].items()}
        codes = pd.Series(self.texts(name, code), dtype=object)
        known = codes.isin(table).to_numpy()
        if any(code(meaning) not in ("", key) for key, meaning in table.items()):
            self.refuse(~known & (codes != "").to_numpy(), name, f"is not in the value map ({listed(table)}).")
        self.replace(name, known, codes.map(table).to_numpy(object))


def _quoted(value: str) -> str:
    """A value as a filter takes it."""
    return f'"{value}"' if "," in value else value


def _exact(cell: Any) -> str:
    return repr(float(cell)) if isinstance(cell, float) else level_label(cell)


def values_option(name: str) -> str:
    given = f"values={{{name!r}: {{CODE: MEANING}}}}"
    return f"pass {given} (--value {name}:CODE=MEANING). An empty MEANING is an empty cell."
