"""From the cells of each row to its variables, and which rows a likelihood can score."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from dynbci.data import history, sides, variables
from dynbci.data.cells import Cells, Mask
from dynbci.data.coding import Coding
from dynbci.data.columns import NAMES, column_option
from dynbci.data.selection import Ledger, apply_value_maps
from dynbci.data.times import read_rt, refuse_untimed_code
from dynbci.data.variables import Variables
from dynbci.errors import InputError

_RT_LIKE = r"(?<![a-z])(?<!previous_)rts?(?![a-z])(?!_original)|latency|^reak|^reaction"
_SENSE_LIKE = {"s_a": r"aud|sound|tone|speaker|vest|tact", "s_v": r"vis(?!it)|light|flash|dots"}


def filtered_trials(ledger: Ledger, layout: str | None, read: Callable[..., Variables]) -> list[Variables]:
    """The trials that the filter took out, as far as they can be read. They may be out because they cannot be."""
    cells, unheard, data = ledger.filtered, Ledger({}), {}
    if cells is None:
        return []
    with suppress(InputError):
        apply_value_maps(cells, unheard, layout)
        data = {"participant": cells.texts("participant"), **variables.read_stimuli(cells)}
        data = read(cells, unheard)
    if "rt" in data:
        data["rt"][~answered_rows(data) | cells.refused.get("rt", False)] = np.nan
    return [history.as_presented(cells, data)] if data else []


def read_variables(cells: Cells, ledger: Ledger, coding: Coding, unit: str | None, senses: Sequence[str]) -> Variables:
    kind, words = coding.kind, coding.words
    data: Variables = {"participant": cells.texts("participant")}
    cells.refuse(data["participant"] == "", "participant", "names no participant.")
    data |= variables.read_stimuli(cells)
    for name, sense in zip(("s_a", "s_v"), senses, strict=True):
        # A left/right task may well have one sense, unless a column seems to speak of the other.
        others = [
            header for header in cells.table if header not in NAMES and re.search(_SENSE_LIKE[name], header.lower())
        ]
        if name not in cells and ((kind == "left_right" and not others) or (kind, name) == ("side", "s_v")):
            ledger.notes.append(f"No column gives the {sense} stimulus. If one does, pass {column_option(name)}.")
        else:
            absent = f", or if there was none, pass constants={{{name!r}: ''}} (--set {name}=)"
            variables.require(cells, name, f"the {sense} stimulus", absent)
    if kind == "side":
        cells.refuse(np.isnan(data["s_a"]), "s_a", "leaves no sound to judge as left or right.")
        if "report" in cells:
            visual = cells.words("report", variables.report_words(senses), "a modality") == "V"
            cells.refuse(visual, "report", "asks for vision, but with response='side' the sound is judged.")
        if not sides.are_counted(cells):
            variables.require(cells, "response", "the response")
            data["response"] = variables.read_answers(cells, "response", words)
        if (data["s_v"] < 0).any():
            ledger.notes.append(
                "With response='side', s_v places a pair of lights, one on each side; its sign is ignored."
            )
    else:
        if kind == "none":
            variables.require(cells, "same", "the unity judgment")
            reports = [name for name in cells.table if name in NAMES and name.startswith("re")]
            ledger.unused += [f"the column for {name}, as only unity judgments are read" for name in reports]
            cells.table = cells.table.drop(columns=reports)
        data |= variables.read_reports(cells, data["s_a"], data["s_v"], words, senses, ledger.notes)
    if kind in ("side", "left_right") and sides.are_counted(cells):
        data |= sides.read_counts(cells)
    if "count" in cells:
        data["count"] = variables.read_count(cells)
    if "rt" in cells and not cells.empty("rt").all():
        if "report" in data:
            refuse_untimed_code(cells, data["response"])
        data["rt"] = read_rt(cells, answered_rows(data), data["participant"], unit, ledger.notes)
    elif "rt" in cells:
        ledger.notes.append("The RT column is empty, so these are choices only.")
    elif likely := [name for name in cells.table if re.search(_RT_LIKE, name, re.IGNORECASE)]:
        ledger.notes.append(f"These are read as choices only. For RTs, pass {column_option('rt', likely[0])}.")
    return data


def answered_rows(data: Variables) -> Mask:
    if "n_right" in data:
        return data["n_trials"] > 0
    if "same" in data:
        return ~np.isnan(np.where(data["report"] == "", data["same"], data["response"]))
    return ~np.isnan(data["response"])


def keep_usable(cells: Cells, ledger: Ledger, data: Variables, axes: Mapping[str, Mapping[str, Any]]) -> Mask:
    """Leave out what no likelihood can score. With RTs a missed trial stays, because it counts as late."""
    answered = answered_rows(data)
    reasons = {"no response": ~answered}
    if timed := "rt" in data and "report" in data:
        index, names = pd.factorize(data["participant"])
        window, late = (np.array([axes[name][key] for name in names]) for key in ("window", "late"))
        removed, slow = (late == "removed")[index], data["rt"] >= window[index]
        unasked = (data["report"] == "") & (np.isnan(data["s_a"] + data["s_v"]) | ("same" not in data))
        reasons["no response"] = ~answered & (removed | unasked)
        for seconds in np.unique(window[index[removed & slow]]):
            reasons[f"RT of {seconds:g} s or more"] = removed & slow & (window[index] == seconds)
        reasons["a response but no RT"] = answered & np.isnan(data["rt"])
        if len(cells) >= 20 and slow.any() and (slow | np.isnan(data["rt"])).all():
            raise InputError(f"{cells.source}: no RT is inside the window of {window[0]:g} s. Pass a longer window.")
    if not answered.any() and not (timed and len(cells) < 20):
        reasons["no response"] = ~answered
    kept = ledger.drop(cells, reasons)
    if timed and (missed := int(np.isnan(data["rt"][kept]).sum())):
        ledger.notes.append(f"Missed responses are kept and scored as late ({missed:,} of {len(cells):,} trials).")
    return kept
