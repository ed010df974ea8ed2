"""Which rows are trials: filters, value maps, and an account of the rows left out."""

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from dynbci.data.cells import MISSED, Cells, Mask, clean, code
from dynbci.data.columns import NAMES
from dynbci.data.filters import rows_meeting
from dynbci.data.people import POOL
from dynbci.data.trials import FILTERED
from dynbci.data.variables import require
from dynbci.errors import InputError

#: The BCI Toolbox's file without a header.
LAYOUTS = {"bcitoolbox": {"s_v": 1, "s_a": 2, "response_v": 3, "response_a": 4}}


class Ledger:
    """The rows left out, by participant and reason, and notes on what else was decided."""

    def __init__(self, attrs: Mapping[Any, str]) -> None:
        """`attrs` are those of trials that were read before, whose account this one continues."""
        #: Each entry: a participant, a reason, the number of rows, and then by file their runs' starts and lengths.
        self.left_out: list[list[Any]] = []
        #: The rows that the user's filter took out. They are still part of the other trials' history.
        self.filtered: Cells | None = None
        self.notes: list[str] = []
        #: Parts of the source that hold no trials. `check` lists them, but they are worth no warning.
        self.unused: list[str] = []
        self._earlier_left_out = json.loads(attrs.get("left_out", "[]"))
        self._earlier_notes: list[str] = json.loads(attrs.get("notes", "[]"))

    def drop(self, cells: Cells, reasons: Mapping[str, Mask]) -> Mask:
        """Take rows out of `cells`, each counted under its first reason. Returns those kept."""
        kept = np.ones(len(cells), dtype=bool)
        for reason, rows in reasons.items():
            if (own := rows & kept).any():
                files, numbers = cells.origins(own)
                people = cells.table["participant"].to_numpy()[own]
                for (name, file), at in pd.Series(numbers).groupby([people, files], dropna=False, sort=False):
                    starts = np.flatnonzero(np.diff(at, prepend=-2) != 1)
                    runs = at.to_numpy()[starts].tolist(), np.diff(starts, append=len(at)).tolist()
                    self.left_out.append([clean(name), reason, len(at), [file, *runs]])
            kept &= ~rows
        if not kept.any():
            cause = f"{cells.source} has no usable trials. {self._summary(filtered=True)}".strip()
            raise InputError("" if cells.problems else cause)
        cells.keep(kept)
        return kept

    def rename(self, participants: Mapping[Any, Any]) -> None:
        names = {code(old): clean(new) for old, new in participants.items()}
        for entry in self.left_out:
            entry[0] = names.get(code(entry[0]), entry[0])

    def _summary(self, filtered: bool) -> str:
        totals: Counter[str] = Counter()
        for _, reason, number, _ in self.left_out:
            if filtered or not reason.startswith(FILTERED):
                totals[reason] += number
        return f"Rows left out: {'; '.join(f'{n:,} ({reason})' for reason, n in totals.items())}." if totals else ""

    def warnings(self) -> list[str]:
        """What the user did not ask for and has not yet been told."""
        messages = dict.fromkeys([*self.notes, self._summary(filtered=False)])
        return [message for message in messages if message and message not in self._earlier_notes]

    def all_notes(self) -> list[str]:
        return list(dict.fromkeys([*self._earlier_notes, *self.notes, *(f"Not used: {part}." for part in self.unused)]))

    def to_json(self) -> str:
        merged: dict[tuple[str, str], list[Any]] = {}
        for name, reason, number, *places in (*self._earlier_left_out, *self.left_out):
            entry = merged.setdefault((name, reason), [name, reason, 0])
            entry[2] += number
            entry += places
        return json.dumps(list(merged.values()), separators=(",", ":"))


def select_rows(cells: Cells, ledger: Ledger, where: Any, values: Mapping[str, Any], layout: str | None) -> float:
    """Apply the filter and the value maps, and drop the rows that are no trials. Returns the filter's cut on RTs."""
    require(cells, "s_v" if "s_v" in cells else "s_a", "the auditory stimulus", _headerless_hint(cells))
    if layout and len(cells.sheets[0].headers) != len(LAYOUTS[layout]):
        raise InputError(f"{cells.source} has {len(cells.sheets[0].headers)} columns, but layout={layout!r} has four.")
    if layout:
        first = "visual" if cells.positions[0].get("s_v") == 0 else "auditory"
        ledger.notes.append(f"The BCI Toolbox's layout names no modalities; the first is read as {first}.")
    for name, meanings in values.items():
        if not isinstance(meanings, Mapping):
            raise InputError(f"values for {name} must map codes to meanings, not be {meanings!r:.60}.")
        cells.explain(cells.name_of(name), meanings)
    blank, repeated = cells.blank(), _repeated_headers(cells)
    for what, rows in (("empty rows", blank), ("rows that repeat the header", repeated)):
        ledger.unused += [f"{what} ({rows.sum():,})"] * bool(rows.any())
    cells.keep(~blank & ~repeated)
    ledger.drop(cells, {})  # A table without rows ends here.
    tests, cut = rows_meeting(cells, where)
    if tests and (unmet := ~np.all(list(tests.values()), axis=0)).any():
        people = cells.table["participant"]
        if (unmet := unmet & people.isin(people[~unmet].unique()).to_numpy()).any():
            ledger.filtered = cells.part(unmet)
    ledger.drop(cells, {f"{FILTERED} {test}": ~met for test, met in tests.items()})
    cells.selected = True
    apply_value_maps(cells, ledger, layout)
    return cut


def apply_value_maps(cells: Cells, ledger: Ledger, layout: str | None) -> None:
    """Translate codes, and drop the rows that then have no stimulus."""
    for name in ("s_a", "s_v"):
        if layout and name not in cells.explained and _zero_is_absent(cells, name, layout):
            cells.explain(name, {0: ""})
            ledger.notes.append("A stimulus of 0 is read as absent, as in the BCI Toolbox.")
        if name in cells.explained:
            cells.translate(name)
    if (silent := cells.empty("s_a")).any():
        ledger.drop(cells, {"no stimulus": silent & cells.empty("s_v")})
    missed = cells.meaning("rt", MISSED)
    for name in [name for name in cells.explained if name not in ("s_a", "s_v")]:
        cells.translate(name)
    for name in [name for name in cells.table if name in NAMES and name.startswith(("resp", "same")) and missed.any()]:
        cells.replace(name, missed, "")
    if "participant" in cells.explained:
        ledger.rename(cells.explained["participant"])


def _repeated_headers(cells: Cells) -> Mask:
    """The rows at which files that were joined end to end repeat the header."""
    repeated, name = np.zeros(len(cells), dtype=bool), "s_a" if "s_a" in cells else "s_v"
    headers = {header for sheet in cells.sheets for header in sheet.headers if not header.isdecimal()}
    suspects = cells.table[name].isin([*headers, *(f"\ufeff{header}" for header in headers)]).to_numpy()
    for row in np.flatnonzero(suspects):
        sheet = cells.sheets[cells.sheet[row]]
        texts = [clean(cell).lstrip("\ufeff") for cell in sheet.cells.loc[cells.row[row]]]
        repeated[row] = all(text in ("", own) for text, own in zip(texts, sheet.headers, strict=True))
        if not repeated[row] and len(headers.intersection(texts)) > 2:
            cells.fail(np.arange(len(cells)) == row, name, "starts a table with other columns. Save it apart.")
        if repeated[row] and sheet.pooled:
            problem = f"repeats the header, as where files were joined, but no column names their participants. {POOL}"
            cells.fail(repeated, name, problem)
    return repeated


def _zero_is_absent(cells: Cells, name: str, layout: str) -> bool:
    """To the BCI Toolbox 0 is an absent stimulus. Among signed locations, one that is localised is the centre."""
    stimuli = cells.numbers(name)
    if not (stimuli < 0).any() or not (stimuli == 0).any():
        return bool((stimuli == 0).any())
    if not np.nan_to_num(cells.numbers(f"response_{name[-1]}")[stimuli == 0]).any():
        problem = (
            "is an absent stimulus to the BCI Toolbox, but may be a location here. If it is absent, pass "
            f"values={{{name!r}: {{0: ''}}}} (--value {name}:0=). If not, pass columns={LAYOUTS[layout]} "
            "(--column) in place of layout."
        )
        cells.fail(stimuli == 0, name, problem)
    return False


def _headerless_hint(cells: Cells) -> str:
    if cells.sheets[0].headers != ["1", "2", "3", "4"]:
        return ", by name or by number"
    return ", or pass layout='bcitoolbox' (--layout bcitoolbox) for the BCI Toolbox's four columns"
