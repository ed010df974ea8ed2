"""From a lab's files or tables to trials."""

import json
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from dynbci.data import history, onsets, rows, sides
from dynbci.data.cells import Cells
from dynbci.data.coding import Coding
from dynbci.data.columns import NAMES, ColumnMap, by_role, column_option
from dynbci.data.gathering import gather, stored_tasks
from dynbci.data.limits import find_windows
from dynbci.data.selection import LAYOUTS, Ledger, select_rows
from dynbci.data.task import Task
from dynbci.data.times import refuse_window_in_ms
from dynbci.data.trials import CANONICAL, SOURCE, make_trials, rows_by_participant
from dynbci.data.variables import Variables
from dynbci.errors import InputError, listed, look_up


class ReadingWarning(UserWarning):
    """Something that was decided or left out while reading. `dynbci check` lists these too."""


def read_trials(
    source: Any,
    *,
    columns: ColumnMap | None = None,
    values: Mapping[str, Mapping[Any, Any]] | None = None,
    constants: Mapping[str, Any] | None = None,
    where: str | Sequence[str] | Mapping[str, Any] = (),
    rt_unit: str | None = None,
    timing_unit: str | None = None,
    senses: Sequence[str] | None = None,
    response: str | None = None,
    buttons: Any = None,
    keys: str | Sequence[str] | None = None,
    first_button: int | None = None,
    response_range: Sequence[float] | None = None,
    window: float | None = None,
    bins: int | None = None,
    late: str | None = None,
    layout: str | None = None,
    sheet: str | Sequence[str] | None = None,
    variable: str | None = None,
    name_pattern: str | None = None,
    encoding: str | None = None,
    decimal_comma: bool = False,
) -> xr.Dataset:
    """Read trials, and work out their task. What is unclear is an error that names the option to settle it.

    Args:
        source: A CSV, TSV, JSON, Excel or MATLAB file; a folder, a pattern or a list of files; a DataFrame; or trials.
        columns: Which column holds what, by name or by number from 1: `{"s_a": "sound", "rt": 6}`. Common names need
            no entry. "" means that no column holds it: `{"rt": ""}` reads choices only, and
            `{"participant": ""}` takes each file for one participant.
        values: What codes mean, per column: `{"report": {"1": "A", "2": "V"}}`. A code that means "" is empty.
            An RT that means "missed" marks a missed trial, whatever its response: `{"rt": {0: "missed"}}`.
        constants: Columns that the source lacks and that never change: `{"report": "A"}`.
        where: Conditions that rows must meet, in the source's own values: `["block > 1", "phase == test,retest"]`.
        rt_unit: "s" or "ms", when the header does not say.
        timing_unit: The same for the stimuli's onsets, durations and lags.
        senses: What to call the senses of `s_a` and `s_v`: `["vestibular", "visual"]`. Reports may use these names.
        response: "buttons", "continuous", "left_right", "none" (unity judgments alone) or "side" (the task of
            `SamplingObserver`, where `s_v` is the eccentricity of a pair of lights).
        buttons: The buttons' locations. By default the stimulus locations, or else the responses that occur.
        keys: The keys of the buttons from left to right, when responses are keys: "a s d f".
        first_button: The number of the leftmost button, when responses are button numbers.
        response_range: The ends of a continuous scale. By default those of a slider, where responses pile up on
            them, and otherwise half the stimuli's range past the stimuli.
        window: The RT histogram's length in seconds; slower trials are late. By default the experiment's deadline,
            where the RTs show one. Otherwise 2.5, or more for a participant with over 3% of longer RTs.
        bins: The number of RT bins; 64 by default.
        late: "censored" scores late and missed trials. "removed" leaves them out, or says that they were. By default
            "censored", unless the RTs end abruptly and no trial is missed.
        layout: "bcitoolbox" for that toolbox's four columns without a header.
        sheet: A workbook's sheet, a list of them, or "*" for all.
        variable: The MATLAB variable or JSON entry that holds the trials. Dots lead into structs and objects.
        name_pattern: A regular expression that finds the participant in each file's name.
        encoding: The encoding of text files that are not UTF-8, UTF-16 or Windows-1252.
        decimal_comma: Read "1,234" as 1.234, even if nothing else in the column shows that.
    """
    for name, mapping in (("columns", columns), ("values", values), ("constants", constants)):
        if not isinstance(mapping, Mapping | None):
            raise InputError(f"{name} must map column names to settings, not be {mapping!r:.60}.")
    for name, unit in (("rt_unit", rt_unit), ("timing_unit", timing_unit)):
        look_up(name, "s" if unit is None else unit, dict.fromkeys(("s", "ms")))
    coding = Coding(response, buttons, keys, first_button, response_range)
    axis: dict[str, Any] = {"window": window, "bins": bins, "late": late}
    axis = {name: value for name, value in axis.items() if value is not None}
    given: dict[str, Any] = axis | ({} if senses is None else {"senses": senses})

    named = {**(look_up("layout", layout, LAYOUTS) if layout else {}), **by_role(columns)}
    attrs = source.attrs if isinstance(source, xr.Dataset) else {}
    ledger = Ledger(attrs)
    cells = gather(source, named, by_role(constants), ledger, sheet, variable, name_pattern, encoding, decimal_comma)
    stored = {name: replace(task, **given) for name, task in stored_tasks(source, cells).items()}
    base = next(iter(stored.values()), Task("none", **given))
    read_variables = partial(rows.read_variables, coding=coding, unit=rt_unit, senses=base.senses)
    with cells.all_problems():
        cut = select_rows(cells, ledger, where, values or {}, layout)
        coding.find_sides(cells, base if stored else None, ledger.notes)
        data = _without_refused(cells, read_variables(cells, ledger))
        axes: dict[str, dict[str, Any]] = {
            name: {"window": task.window, "late": task.late} for name, task in stored.items()
        }
        if "rt" in data:
            answered = rows.answered_rows(data)
            new = {name: own for name, own in rows_by_participant(data["participant"]).items() if name not in stored}
            if new and coding.kind != "side":
                weight = data.get("count", np.ones(len(cells)))
                axes |= find_windows(data["rt"], answered, weight, new, axis, cut, ledger.notes)
            data["rt"][~answered] = np.nan
            if window is not None:
                refuse_window_in_ms(data["rt"], base.window)
        data |= onsets.read_timing(cells, data, {name: own["window"] for name, own in axes.items()}, timing_unit)
        past = {}
        if not {"count", "n_right"} & data.keys():  # Counted rows are in no order.
            filtered = rows.filtered_trials(ledger, layout, read_variables)
            past = history.history(history.as_presented(cells, data), filtered)
        if not (kept := rows.keep_usable(cells, ledger, data, axes)).all():
            data, past = ({name: column[kept] for name, column in part.items()} for part in (data, past))
        tasks = coding.tasks(cells, data, base, stored, ledger.notes)
    present = {"timed": "rt" in data and "report" in data, "unity": "same" in data, "both": "response_other" in data}
    tasks = {name: replace(task, **present, **axes.get(name, {})) for name, task in tasks.items()}  # type: ignore[arg-type]

    if past:
        coding.place(past["previous_response"], data, tasks)
        past = history.without_gaps(past, data)
    data |= _other_columns(cells, data, ledger, base.senses)
    past = {name: column for name, column in past.items() if name not in data}
    data |= past
    if "n_right" in data:
        data = sides.one_row_per_side(data)
    trials = make_trials({name: data[name] for name in CANONICAL if name in data} | data, tasks)
    trials.attrs = {"left_out": ledger.to_json(), "notes": json.dumps(ledger.all_notes())}
    trials.attrs["history"] = json.dumps([*json.loads(attrs.get("history", "[]")), *past])
    for message in ledger.warnings():
        warnings.warn(message, ReadingWarning, stacklevel=2)
    return trials


def _without_refused(cells: Cells, data: Variables) -> Variables:
    """After a problem, the sound rows can still be checked for others."""
    if not cells.problems:
        return data
    sound = ~np.any([np.zeros(len(cells)), *(own for name, own in cells.refused.items() if name != "rt")], axis=0)
    if sound.mean() < 0.5:
        raise InputError("")
    cells.keep(sound)
    return {name: column[sound] for name, column in data.items() if name != "rt"}


def _other_columns(cells: Cells, data: Variables, ledger: Ledger, senses: Sequence[str]) -> Variables:
    """The columns that dynbci gives no meaning to, and where each row came from."""
    read = {*data, *onsets.LAGS, *["response_a", "response_v"] * ("response" not in cells)}
    read |= {"p_right"} if "n_right" not in cells else set()
    for name in [name for name in cells.table if name in NAMES and name not in read]:
        ledger.unused.append(f"the column for {name}, which is empty or has no part in this task")
    names = [name for name in cells.table if name not in NAMES and not (name in SOURCE and cells.traced)]
    others = {name + "_original" * (name in SOURCE): cells.other(name) for name in names}
    # The margin of a spreadsheet has neither a header nor values.
    margins = [name for name in others if re.fullmatch(r"column_\d+", name) and cells.empty(name).all()]
    others = {name: column for name, column in others.items() if name not in margins}
    if asynchrony := onsets.unused_asynchrony(data | others):
        ledger.notes.append(
            f"The column {asynchrony!r} looks like an asynchrony, but both stimuli are taken to start at 0 s. If it is "
            f"how much later the {senses[1]} one comes, pass {column_option('lag_v', asynchrony)}; for the "
            f"{senses[0]} one, lag_a."
        )
    for name, column in {"participant": data["participant"], **others}.items():
        if column.dtype == object and len(levels := pd.Series(pd.unique(column))) <= 1000:
            ledger.notes += _alike_levels(name, levels)
    return others | dict(zip(SOURCE, cells.origins(), strict=True))


def _alike_levels(name: str, levels: pd.Series) -> list[str]:
    """Notes on levels that may be one, typed in two ways."""
    notes, folded = [], levels.str.casefold()
    if len(alike := levels[folded.duplicated(keep=False)]):
        one = alike.iloc[0]
        notes.append(
            f"In {name}, {listed(alike, 6)} differ only in letter case, and are kept apart. To join them, pass "
            f"values={{{name!r}: {{{one!r}: {one!r}}}}} (--value {name}:{one}={one})."
        )
    bare = folded.drop_duplicates().str.normalize("NFKC").str.replace(r"\s|(?<=\w)[.,;]+$", "", regex=True)
    if len(alike := levels[bare.index[bare.duplicated(keep=False)]]):
        notes.append(
            f"In {name}, {listed(map(repr, alike), 6)} differ only in spaces, punctuation or the form of their "
            "letters, and are kept apart. If they mean the same, correct the file."
        )
    return notes
