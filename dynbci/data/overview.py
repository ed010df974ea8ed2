"""What was understood of a set of trials, to look at before any fit."""

import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from dynbci.data.people import FEWEST_TRIALS
from dynbci.data.task import TASK, Task
from dynbci.data.trials import (
    CANONICAL,
    FILTERED,
    SKIPPED,
    STIMULUS,
    TIMING,
    columns_of,
    fingerprint,
    left_out,
    level_label,
    split_participants,
    to_frame,
    weights,
)
from dynbci.errors import listed

#: With fewer responses than this, chance alone would raise flags.
ENOUGH_TRIALS = 20
FASTEST_MEDIAN = 0.1  # seconds


@dataclass(frozen=True)
class Overview:
    """`designs` describes each distinct design in lines of text, and `flags` what looks wrong in a participant.

    `skipped` has a note for each file that was left out.
    """

    participants: pd.DataFrame
    designs: list[list[str]]
    columns: dict[str, str]
    left_out: pd.DataFrame
    notes: list[str]
    flags: list[str]
    skipped: list[str]

    @property
    def warnings(self) -> list[str]:
        """`flags` and `skipped`, as a study gives them."""
        return [*(f"Look at the data of participant {flag}" for flag in self.flags), *self.skipped]

    def __str__(self) -> str:
        table = self.participants if len(self.designs) > 1 else self.participants.drop(columns="design")
        people = f"{len(table):,} participant{'s' * (len(table) > 1)}"
        sections = {f"{table['trials'].sum():,.10g} trials of {people}": _lines(table)}
        for number, design in enumerate(self.designs, start=1):
            sections["Design" + f" {number}" * (len(self.designs) > 1)] = design
        sections["Other columns"] = [f"{name}: {levels}" for name, levels in self.columns.items()]
        sections["Left out"] = _lines(self.left_out) if len(self.left_out) else ["nothing"]
        sections |= {"Notes": self.notes, "Look at these": self.flags + self.skipped}
        text = "\n\n".join("\n  ".join([title, *lines]) for title, lines in sections.items() if lines)
        # A control character in a label must not reach the terminal.
        return "".join(c if c == "\n" or c.isprintable() else repr(c)[1:-1] for c in text)


def overview(trials: xr.Dataset) -> Overview:
    """Participants, designs, RT ranges, the rows left out, and participants whose responses look wrong."""
    rows, flags = [], []
    designs: dict[tuple[str, ...], int] = {}
    owners: dict[str, str] = {}
    parts = split_participants(trials)
    most = max((weights(own).sum() for own in parts.values()), default=0)
    for name, own in parts.items():
        task, weight = Task.of(own), weights(own)
        conditions = to_frame(own, [column for column in STIMULUS if column in own]).drop_duplicates()
        design = designs.setdefault(_describe(task, conditions), len(designs) + 1)
        row = {"participant": name, "design": design, "trials": weight.sum(), "conditions": len(conditions)}
        if task.response == "continuous":
            row |= {"scale from": task.response_range[0], "scale to": task.response_range[1]}
        if task.timed:
            rt = own["rt"].to_series()
            late, missed = weight[rt >= task.window].sum(), weight[rt.isna()].sum()
            row |= {"fastest": rt.min(), "median RT": rt.median(), "slowest": rt.max(), "late": late, "missed": missed}
            if late + missed > 0.2 * weight.sum() >= 0.2 * ENOUGH_TRIALS:
                share = (late + missed) / weight.sum()
                flags.append(f"{name}: {share:.0%} of the trials are late or missed. Are all of these rows trials?")
            if row["median RT"] < FASTEST_MEDIAN:
                flags.append(f"{name}: the median RT is {row['median RT']:.3g} s. Is the unit right?")
            if (again := _repeated_trials(own)) >= ENOUGH_TRIALS:
                flags.append(f"{name}: {again:,} trials repeat earlier ones, RT for RT. Was a file joined twice?")
        rows.append(row)
        if weight.sum() < FEWEST_TRIALS and most >= ENOUGH_TRIALS:
            flags.append(f"{name}: only {weight.sum():g} of the trials have this name. Is it mistyped?")
        flags += [f"{name}: {flag}" for flag in response_flags(own)]
        if weight.sum() >= ENOUGH_TRIALS:
            twin = owners.setdefault(fingerprint(own.assign(participant=("trial", np.zeros(len(weight))))), name)
            flags += [f"{name}: the trials are the very same as those of {twin}. Is a file a copy?"] * (twin != name)
    omitted = left_out(trials)
    unasked = omitted[~omitted["reason"].str.startswith(FILTERED)] if len(omitted) else omitted
    unasked = unasked[(unasked["reason"] != "no stimulus") | (unasked["trials"] > 1)]  # A last line is nobody's name.
    flags += [f"{name}: no trial is left." for name in unasked["participant"].unique() if name and name not in parts]
    columns = {
        name: _levels(own) for name, own in columns_of(trials).items() if name not in (*CANONICAL, *TIMING, TASK)
    }
    notes = json.loads(trials.attrs.get("notes", "[]"))
    skipped = [note for note in notes if note.startswith(SKIPPED)]
    notes = [note for note in notes if not note.startswith(SKIPPED)]
    return Overview(pd.DataFrame(rows), [list(design) for design in designs], columns, omitted, notes, flags, skipped)


def _repeated_trials(trials: xr.Dataset) -> int:
    """How many trials repeat an earlier run of four, in stimuli and RTs."""
    table = to_frame(trials, ["s_a", "s_v", "rt"]).dropna(subset="rt")
    runs = pd.concat([table, *(table["rt"].shift(step) for step in (1, 2, 3))], axis=1, ignore_index=True)
    return int(runs.duplicated().sum()) if table["rt"].nunique() >= ENOUGH_TRIALS and "count" not in trials else 0


def _lines(table: pd.DataFrame) -> list[str]:
    return table.to_string(index=False, float_format=lambda value: f"{round(value, 3):.10g}", na_rep="").splitlines()


def _levels(values: np.ndarray) -> str:
    levels = pd.Series(pd.unique(values)).sort_values(ignore_index=True)
    if len(levels) > 12 and levels.dtype.kind in "iuf":
        return f"{levels.count():,} values from {levels.min():g} to {levels.max():g}"
    return listed([level_label(level) or "(empty)" for level in levels], 12)


def _describe(task: Task, conditions: pd.DataFrame) -> tuple[str, ...]:
    kinds = {
        "continuous": "a continuous scale",
        "side": "the side of the sound, with s_v as an eccentricity",
        "none": "no location",
    }
    response = kinds.get(task.response, f"{len(task.buttons)} buttons at {listed(task.buttons)}")
    response = "left or right of 0" if task.left_right else response
    response += " that stops at its ends" * task.clipped
    lines = []
    labels = {"s_a": f"{task.sense('A')} stimuli", "s_v": f"{task.sense('V')} stimuli", "report": "reports"}
    for name, label in (labels | {name: f"{task.sense(name[-1])} {name[:-2]} (s)" for name in TIMING}).items():
        if name in conditions:
            varying = conditions[name].nunique() > 40
            lines.append(f"{label}: {'vary from trial to trial' if varying else _levels(conditions[name].to_numpy())}")
    lines.append(f"response: {response}{', for both modalities' * task.both}{', and same or different' * task.unity}")
    timing = f"{task.window:g} s in {task.bins} bins; late trials {task.late}" if task.timed else "not used"
    return (*lines, f"RT: {timing}")


def response_flags(trials: xr.Dataset) -> list[str]:
    """How one participant's responses look wrong, if they do."""
    task, target = Task.of(trials), trials["s_a"].values
    if "report" in trials:
        target = np.where(trials["report"].values == "V", trials["s_v"].values, target)
    used = ~np.isnan(trials["response"].values + target) & (weights(trials) > 0)
    response, target, weight = trials["response"].values[used], target[used], weights(trials)[used]
    if weight.sum() < ENOUGH_TRIALS or not np.ptp(target):
        return []
    if not np.ptp(response):
        return [f"every response is {response[0]:g}."]
    flags = []
    (response_variance, covariance), (_, target_variance) = np.cov(response, target, aweights=weight, ddof=0)
    correlation = covariance / np.sqrt(response_variance * target_variance)
    if correlation < 0.1:
        cause = "Are the sides or keys swapped?" if correlation < -0.2 else "Are the columns and codes right?"
        flags.append(f"responses do not follow the reported stimulus (r = {correlation:.2f}). {cause}")
    if task.response != "side" and not task.left_right:
        stimuli = np.append(trials["s_a"].values, trials["s_v"].values)
        low, high = np.nanmin(stimuli), np.nanmax(stimuli)
        offset = np.average(response - target, weights=weight)
        outside = np.average(np.abs(response - (low + high) / 2) > 1.5 * (high - low), weights=weight)
        shrunk = np.ptp(response) < 0.15 * np.ptp(target)
        # Where each stimulus has its button, as with counts of flashes, an offset is perception.
        shifted = (abs(offset) > (high - low) / 3 or outside > 0.1) and not np.isin(target, task.buttons).all()
        if shifted or shrunk:
            flags.append(
                f"responses lie far off the stimuli: they run from {response.min():g} to {response.max():g} "
                f"({offset:+.3g} on average), and the stimuli from {low:g} to {high:g}. Are they in the same units?"
            )
    return flags
