"""Simulated trials of a grid observer: its decisions, then slips, latency and lapses."""

from typing import TYPE_CHECKING, Any

import numpy as np

from dynbci.data.task import Task
from dynbci.engines import simulator
from dynbci.errors import InputError, check_size
from dynbci.estimation.likelihood import Values
from dynbci.estimation.space import Indices
from dynbci.observers.grid import Array

if TYPE_CHECKING:
    from dynbci.estimation.grid.likelihood import GridLikelihood

CHUNK = 2**16
RESPONSES = ("response", "response_other")
#: What a simulation records of the observer's inner state. These are no conditions.
RECORDS = ("samples", "forced", "lapsed", "confidence")


def draw(
    likelihood: "GridLikelihood",
    params: Values,
    conditions: Indices,
    rng: np.random.Generator,
    confidence: bool = False,
    trajectories: bool = False,
) -> dict[str, Any]:
    task, samples, size = likelihood.task, likelihood.model.samples, len(conditions)
    if confidence and task.response != "buttons":
        raise InputError("Confidence is the posterior mass of the chosen button, so it needs buttons.")
    if trajectories:
        check_size(size * samples * len(likelihood.grid.locations), "The trajectories")
    trials: dict[str, Any] = {"response": np.full(size, np.nan), "samples": np.zeros(size, np.int16)}
    group_of_trial = likelihood.group_of_condition[conditions]
    for index, (group, stimuli) in enumerate(zip(likelihood.groups, likelihood.stimuli, strict=True)):
        process, members = likelihood.process(group, params), np.flatnonzero(group_of_trial == index)
        # Unisensory trials have no unity to judge, and a trial with no report has no location.
        unasked = ["same"] * (len(stimuli.modalities) < 2)
        unasked += RESPONSES * bool(likelihood.conditions["report"][group.conditions[0]] == "")
        for start in range(0, len(members), CHUNK):
            rows = members[start : start + CHUNK]
            shown = stimuli.take(group.conditions.searchsorted(conditions[rows]))
            for name, values in simulator.run(process, shown, task, rng, confidence, trajectories).items():
                if name not in trials:
                    trials[name] = np.full((size, *values.shape[1:]), np.nan, values.dtype)
                if name not in unasked:
                    trials[name][rows] = _pressed(values, task, process.values, rng) if name in RESPONSES else values
    trials["forced"] = trials["samples"] == samples
    if task.timed:
        trials["rt"] = likelihood.timing.draw(params, conditions, trials["samples"], rng)
    trials["lapsed"] = rng.random(size) < likelihood.lapses(params)[conditions]
    _lapse(trials, task, rng)
    return trials


def _pressed(intended: Array, task: Task, values: Values, rng: np.random.Generator) -> Array:
    if task.response == "continuous":
        return intended
    if slip := values.get("slip"):
        intended = intended + rng.choice([-1, 0, 1], len(intended), p=[slip / 2, 1 - slip, slip / 2])
    return np.take(task.buttons, intended.astype(int), mode="clip")


def _lapse(trials: dict[str, Any], task: Task, rng: np.random.Generator) -> None:
    lapsed = trials["lapsed"]
    for name in (name for name in (*RESPONSES, "same") if name in trials):
        rows = np.flatnonzero(lapsed & ~np.isnan(trials[name]))
        if name != "same" and task.response == "continuous":
            trials[name][rows] = rng.uniform(*task.response_range, len(rows))
        elif len(rows):
            trials[name][rows] = rng.choice((0, 1) if name == "same" else task.buttons, len(rows))
    if task.timed:
        # One bin's width past the window stands for the late bin.
        trials["rt"][lapsed] = rng.uniform(0, task.window * (1 + 1 / task.bins), lapsed.sum())
    if "confidence" in trials:
        trials["confidence"][lapsed] = np.nan
