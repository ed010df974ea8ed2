"""The meaning of a table's cells: reports, responses, RTs, unity judgments and counts."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dynbci.data.cells import NINES, Cells, Floats, code
from dynbci.data.columns import HEARD, SEEN, column_option
from dynbci.data.trials import level_label, merge_rounded
from dynbci.errors import InputError, listed

Variables = dict[str, NDArray[Any]]

REPORTS = dict.fromkeys(HEARD, "A") | dict.fromkeys(SEEN, "V") | dict.fromkeys(("", "unity", "same"), "")
SAME = dict.fromkeys(("1", "same", "yes", "true", "common"), 1.0)
SAME |= dict.fromkeys(("0", "different", "no", "false", "separate"), 0.0)


def require(cells: Cells, name: str, meaning: str, otherwise: str = "") -> None:
    if name not in cells:
        longest = max(cells.sheets, key=lambda sheet: len(sheet.cells))
        raise InputError(
            f"{longest.source} has no column for {meaning}. Its columns are: {listed(longest.headers)}. "
            f"Name it with {column_option(name)}{otherwise}."
        )


def read_stimuli(cells: Cells) -> Variables:
    """`s_a` and `s_v`. A lone value far from all others is asked about, since it would stretch the whole design."""
    stimuli = dict(zip(("s_a", "s_v"), merge_rounded(cells.numbers("s_a"), cells.numbers("s_v")), strict=True))
    both = np.concatenate(list(stimuli.values()))
    usual = both[~np.isnan(both) & ~np.isin(np.abs(both), NINES)]
    low, high = np.quantile(usual, [0.02, 0.98]) if len(usual) else (0, 0)
    for name, values in stimuli.items() if high > low else ():
        distance = np.maximum(values - high, low - values) / (high - low)
        far = distance > np.where(np.isin(np.abs(values), NINES), 1.5, 20)
        if far.any():
            far &= ~pd.Series(cells.texts(name, code)).isin(cells.explained.get(name, ())).to_numpy()
            value = level_label(values[np.argmax(far)])
            problem = (
                f"lies far from the other stimuli ({low:g} to {high:g}). If it marks an absent stimulus, pass values="
                f"{{{name!r}: {{{value}: ''}}}} (--value {name}:{value}=). "
                f"If it is real, pass --value {name}:{value}={value}."
            )
            cells.refuse(far, name, problem)
    return stimuli


def read_answers(cells: Cells, name: str, words: Mapping[str, float] | None) -> Floats:
    """A column of responses: numbers, or else these `words`."""
    if words is None or name not in cells:
        return cells.numbers(name, "For keys, list them from left to right: keys=['a', 's', ...] (--keys 'a s ...').")
    sides = -1 in words.values()
    expected = f"left or right ({listed(list(words)[:4])})" if sides else f"one of the keys ({listed(words)})"
    return cells.words(name, words, expected).astype(float)


def report_words(senses: Sequence[str]) -> dict[str, str]:
    return REPORTS | {code(name): modality for name, modality in zip(senses, "AV", strict=True)}


def read_reports(
    cells: Cells, s_a: Floats, s_v: Floats, words: Mapping[str, float] | None, senses: Sequence[str], notes: list[str]
) -> Variables:
    """`report`, `response`, and `response_other` and `same` if the table has them."""
    per_modality = "response" not in cells and ("response_a" in cells or "response_v" in cells)
    if not per_modality and not any(name in cells for name in ("same", "n_right", "p_right")):
        require(cells, "response", "the response")
    report = cells.words("report", report_words(senses), "a modality (A or V)") if "report" in cells else None
    present = np.where(np.isnan(s_v), "A", np.where(np.isnan(s_a), "V", "")).astype(object)
    if report is not None and "report" in cells.sheets[0].added:  # A constant speaks of trials with two stimuli.
        report = np.where(present == "", report, present)
    if per_modality:
        heard, seen = (read_answers(cells, name, words) for name in ("response_a", "response_v"))
        if absent := int((np.isnan(s_a) & ~np.isnan(heard)).sum() + (np.isnan(s_v) & ~np.isnan(seen)).sum()):
            notes.append(f"Reports of a stimulus that was absent are not used ({absent:,}).")
        heard[np.isnan(s_a)], seen[np.isnan(s_v)] = np.nan, np.nan
        if report is None:
            visual = np.isnan(heard) & (~np.isnan(seen) | np.isnan(s_a) | np.isnan(heard).all()) & ~np.isnan(s_v)
            report = np.where(visual, "V", "A").astype(object)
            if "rt" in cells and (~np.isnan(heard + seen)).any():
                require(cells, "report", "the modality reported first, which the RT belongs to", _SET_REPORT)
        response, other = np.where(report == "V", seen, heard), np.where(report == "V", heard, seen)
    else:
        response, other = (read_answers(cells, name, words) for name in ("response", "response_other"))
        if "n_right" in cells or "p_right" in cells:
            response = response if "response" in cells else np.ones(len(cells))
        if report is None:
            both = ~np.isnan(response + s_a + s_v)
            # The usual left/right tasks ask for the sound, or have cues that never conflict.
            usual = words and -1 in words.values() and ((s_a == s_v)[both].all() or not np.isnan(s_a).any())
            if both.any() and not usual:
                require(cells, "report", "the reported modality", _SET_REPORT)
            elif both.any():
                notes.append(
                    f"No column says which sense was judged, so on trials with both it is the {senses[0]} one. "
                    "To choose, pass constants={'report': 'V'} or 'A' (--set report=V)."
                )
            report = np.where(both | (present == "") & bool(usual) & cells.empty("same"), "A", present)
        elif (unsaid := (report == "") & (present != ""))[~np.isnan(response)].any():
            report = np.where(unsaid, present, report)
        cells.refuse((report == "") & ~np.isnan(response), "report", "names no modality, but the row has a response.")
        for modality, stimulus in (("A", s_a), ("V", s_v)):
            cells.refuse((report == modality) & np.isnan(stimulus), "report", "asks for a stimulus that is absent.")
    if np.isnan(response).all() and "same" in cells:
        report = np.full(len(cells), "", dtype=object)
    variables = {"report": report, "response": response, "response_other": other}
    variables["same"] = (
        cells.words("same", SAME, "same (1) or different (0)").astype(float) if "same" in cells else other * np.nan
    )
    for name, what in (("response_other", "Second reports"), ("same", "Unity judgments")):
        alone = np.isnan(s_a + s_v) & ~np.isnan(variables[name])
        if alone.any():
            notes.append(f"{what} on trials with one stimulus are not used ({alone.sum():,}).")
            variables[name][alone] = np.nan
        if np.isnan(variables[name]).all():
            del variables[name]
    return variables


_SET_REPORT = ", or if it is always the same, give it with constants={'report': 'A'} (--set report=A)"


def read_count(cells: Cells) -> Floats:
    count = cells.numbers("count")
    cells.refuse(~(count >= 0), "count", "is no number of trials.")
    if len(count) > 10 and (np.diff(count) == 1).mean() > 0.8:
        problem = "seems to number the trials, but `count` weights a row. Pass columns={'count': ''} (--column count=)."
        cells.fail(count >= 0, "count", problem)
    return count
