"""Collecting a source's sheets into one table, and keeping account of the rows that leave it."""

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from dynbci.data.cells import Cells, Mask, clean, code
from dynbci.data.columns import LOOSE_NAMES, ColumnMap, assign_columns
from dynbci.data.matlab import read_matlab
from dynbci.data.sheets import MAX_BYTES, Sheet, find_files, implied_by_names, read_sheets, refuse_rows
from dynbci.data.trials import FILTERED, to_frame
from dynbci.data.variables import REPORTS
from dynbci.errors import InputError


def gather(
    source: Any,
    columns: ColumnMap,
    constants: Mapping[str, Any],
    sheet: str | None,
    variable: str | None,
    name_pattern: str | None,
    encoding: str | None,
    decimal_comma: bool,
) -> Cells:
    """All rows of `source` under the names they will have in the trials. The arguments are `read_trials`'s."""
    if isinstance(source, xr.Dataset):
        source = to_frame(source, [str(name) for name, own in source.variables.items() if own.dims == ("trial",)])
    if isinstance(source, pd.DataFrame):
        levels = [name for name in source.index.names if name not in (None, "trial", *source.columns)]
        sheets = [Sheet.of(source.reset_index(levels) if levels else source, "The table", first_row=0)]
    elif isinstance(source, np.ndarray) and source.ndim == 2:
        sheets = [Sheet.of_matrix(source, "The array")]
    else:
        paths, sheets = find_files(source), []
        if sum(path.stat().st_size for path in paths) > MAX_BYTES:
            raise InputError(f"{source} holds more than {MAX_BYTES / 1e9:g} GB, which is the limit. Read it in parts.")
        for path, implied in zip(paths, implied_by_names(paths, name_pattern), strict=True):
            matlab = path.suffix.lower() == ".mat"
            for found in (
                read_matlab(path, columns, variable) if matlab else read_sheets(path, columns, sheet, encoding)
            ):
                if "participant" in found.implied and len(paths) > 1:
                    found.implied["participant"] = f"{implied['participant']}/{found.implied['participant']}"
                found.implied = implied | found.implied
                sheets.append(found)
    refuse_rows(sum(len(found.cells) for found in sheets), "The source")
    settled = [*constants, *["participant"] * bool(name_pattern)]
    return Cells(sheets, [_name_columns(found, columns, constants, settled) for found in sheets], decimal_comma)


def _name_columns(sheet: Sheet, columns: ColumnMap, constants: Mapping[str, Any], settled: list[str]) -> dict[str, int]:
    """Name the sheet's columns, and add those that are constant or implied."""
    positions = assign_columns(sheet.headers, columns, settled, sheet.source)
    header = sheet.headers[positions["report"]].lower() if "report" in positions else ""
    loose = "report" not in columns and header in LOOSE_NAMES["report"].split("|")
    # A column "task" is the report only if it names modalities.
    if loose and not any(REPORTS.get(code(cell)) for cell in sheet.cells[positions["report"]].unique()):
        positions = assign_columns(sheet.headers, columns, [*settled, "report"], sheet.source)
    implied = {name: value for name, value in ({"participant": "1"} | sheet.implied).items() if name not in positions}
    for name, value in (implied | dict(constants)).items():
        if np.ndim(value) or isinstance(value, Mapping):
            raise InputError(f"The constant {name} must be one number or text, not {value!r:.60}.")
        sheet.added[name] = value
    return {name: position for name, position in positions.items() if name not in constants}


class Ledger:
    """The rows left out, by participant and reason, and notes on what else was decided."""

    def __init__(self) -> None:
        self.left_out: Counter[tuple[str, str]] = Counter()
        self.notes: list[str] = []
        self._earlier_left_out: Counter[tuple[str, str]] = Counter()
        self._earlier_notes: list[str] = []

    @classmethod
    def of(cls, trials: xr.Dataset) -> "Ledger":
        """Continue the account of trials that were read before."""
        ledger = cls()
        ledger._earlier_left_out.update(
            {(who, why): n for who, why, n in json.loads(trials.attrs.get("left_out", "[]"))}
        )
        ledger._earlier_notes = json.loads(trials.attrs.get("notes", "[]"))
        return ledger

    def drop(self, cells: Cells, reasons: Mapping[str, Mask]) -> Mask:
        """Take rows out of `cells`, each counted under its first reason; "" is not counted. Returns those kept."""
        kept = np.ones(len(cells), dtype=bool)
        for reason, rows in reasons.items():
            if reason and (rows & kept).any():
                for name, number in cells.table["participant"][rows & kept].value_counts(dropna=False).items():
                    self.left_out[clean(name), reason] += number
            kept &= ~rows
        if not kept.any():
            raise InputError(f"{cells.source} has no usable trials. {self._summary(filtered=True)}".strip())
        cells.keep(kept)
        return kept

    def rename(self, participants: Mapping[Any, Any]) -> None:
        names = {code(old): clean(new) for old, new in participants.items()}
        counted, self.left_out = self.left_out, Counter()
        for (name, reason), number in counted.items():
            self.left_out[names.get(code(name), name), reason] += number

    def _summary(self, filtered: bool) -> str:
        totals: Counter[str] = Counter()
        for (_, reason), number in self.left_out.items():
            if filtered or not reason.startswith(FILTERED):
                totals[reason] += number
        return f"Rows left out: {'; '.join(f'{n:,} ({reason})' for reason, n in totals.items())}." if totals else ""

    def warnings(self) -> list[str]:
        """What the user did not ask for and has not yet been told."""
        messages = dict.fromkeys([*self.notes, self._summary(filtered=False)])
        return [message for message in messages if message and message not in self._earlier_notes]

    def all_notes(self) -> list[str]:
        return list(dict.fromkeys([*self._earlier_notes, *self.notes]))

    def to_json(self) -> str:
        return json.dumps([[*key, int(number)] for key, number in (self._earlier_left_out + self.left_out).items()])
