"""Collecting a source's sheets into one table."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from dynbci.data.cells import Cells, code
from dynbci.data.columns import LOOSE_NAMES, NAMES, ColumnMap, assign_columns
from dynbci.data.matlab import read_matlab
from dynbci.data.paths import WORKBOOKS, find_files, implied_by_names
from dynbci.data.sheets import MAX_BYTES, Sheet, read_text_file, refuse_rows
from dynbci.data.task import Task
from dynbci.data.trials import CANONICAL, TASK_COLUMN, split_participants, to_frame
from dynbci.data.variables import REPORTS
from dynbci.data.workbooks import read_workbook
from dynbci.errors import InputError

FEWEST_COPIED = 20  # rows


def gather(
    source: Any,
    columns: ColumnMap,
    constants: Mapping[str, Any],
    sheet: str | Sequence[str] | None,
    variable: str | None,
    name_pattern: str | None,
    encoding: str | None,
    decimal_comma: bool,
) -> Cells:
    """All rows of `source` under the names they will have in the trials. The arguments are `read_trials`'s."""
    settled = [*constants, *["participant"] * bool(name_pattern)]
    own_format = isinstance(source, xr.Dataset) and "task" in source.attrs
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
            if (suffix := path.suffix.lower()) == ".mat":
                tables = read_matlab(path, columns, variable)
            elif suffix in WORKBOOKS:
                tables = read_workbook(path, columns, sheet)
            else:
                tables = read_text_file(path, columns, encoding)
            for found in tables:
                if "participant" in found.implied and len(paths) > 1:
                    found.implied["participant"] = f"{implied['participant']}/{found.implied['participant']}"
                found.implied = implied | found.implied
                sheets.append(found)
    refuse_rows(sum(len(found.cells) for found in sheets), "The source")
    positions = []
    for found in sheets:
        if own_format or TASK_COLUMN in found.headers:  # Its names are exact, so no others are looked for.
            exact = {name: name for name in CANONICAL if name in found.headers and name not in settled}
            positions.append(_name_columns(found, {**exact, **columns}, constants, list(NAMES)))
        else:
            positions.append(_name_columns(found, columns, constants, settled))
    _refuse_copies(sheets)
    return Cells(sheets, positions, decimal_comma)


def _refuse_copies(sheets: Sequence[Sheet]) -> None:
    """A copy of a file in its folder would count every trial twice. Short tables can be equal by chance."""
    seen: dict[Any, Sheet] = {}
    for sheet in (sheet for sheet in sheets if len(sheets) > 1 and len(sheet.cells) >= FEWEST_COPIED):
        rows = map(str, sheet.cells.iloc[:FEWEST_COPIED].to_numpy().tolist())
        first = seen.setdefault((sheet.added.get("participant"), len(sheet.cells), *rows), sheet)
        if first is not sheet and first.cells.equals(sheet.cells):
            raise InputError(f"{first.source} and {sheet.source} hold the very same trials. Leave the copy out.")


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


def stored_tasks(source: Any, cells: Cells) -> dict[str, Task]:
    """The tasks that came with simulated trials, or with trials that were read before, by participant."""
    if isinstance(source, xr.Dataset) and "task" in source.attrs:
        try:
            return {name: Task.of(own) for name, own in split_participants(source).items()}
        except (InputError, KeyError):  # Participants were renamed or dropped, so their tasks are worked out again.
            return {}
    tasks: dict[str, Task] = {}
    if TASK_COLUMN in cells:
        texts, participant = cells.texts(TASK_COLUMN), cells.texts("participant")
        for row in np.flatnonzero(texts != ""):
            try:
                task = Task.from_json(texts[row])
            except (TypeError, ValueError):
                cells.fail(texts == texts[row], TASK_COLUMN, "describes no task. Delete the column.")
            tasks = dict.fromkeys(participant[cells.sheet == cells.sheet[row]], task) | tasks | {participant[row]: task}
        cells.table = cells.table.drop(columns=TASK_COLUMN)
        for named in cells.positions:
            named.pop(TASK_COLUMN, None)
    return tasks
