"""Quick guesses of some parameters from the others and from the data."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from dynbci.estimation.grid.likelihood import GridLikelihood
from dynbci.estimation.space import Vector
from dynbci.observers.base import base_name
from dynbci.observers.belief import Cue, PairedBelief
from dynbci.observers.grid import Array
from dynbci.observers.latencies import MEDIAN, SHAPE


def stopping_criteria(likelihood: GridLikelihood, params: Mapping[str, float], condition: int, sample: int) -> Array:
    """The criteria at which a noise-free trial of `condition` just stops at `sample` (from 1), and at the next."""
    index = likelihood.group_of_condition[condition]
    group = likelihood.groups[index]
    process = likelihood.process(group, params)
    assert process.rule is not None
    sensed = likelihood.stimuli[index].take(group.conditions == condition).sensed(process)

    def statistic(count: float) -> float:
        cues = [Cue(place, count / sigma**2) for place, sigma in sensed]
        return float(process.statistic(PairedBelief(process.world, cues[0], cues[1] if cues[1:] else None))[0])

    sample = min(sample, process.samples - 1)
    values = np.array([statistic(count) for count in process.counts[sample - 1 : sample + 2]])
    if process.rule.kind == "threshold":
        return values[1:]
    return np.diff(values) if process.rule.kind == "change" else np.abs(np.diff(values))


def latest_samples(likelihood: GridLikelihood) -> Vector:
    """For each report, the last sample at which its typical trial can stop and still leave time for the latency."""
    model, task = likelihood.model, likelihood.task
    latest = np.full(2, float(model.samples))
    reports = likelihood.conditions["report"][likelihood.condition_of_cell]
    for index, modality in enumerate("AV" if task.timed else ""):
        if (own := reports == modality).any():
            rt = np.average(task.edges[likelihood.cells["bin"][own]], weights=likelihood.counts[own] + 1e-9)
            latest[index] = min(1.2 + 0.9 * rt / model.step, model.samples)
    return latest


def with_matched_latency(likelihood: GridLikelihood, x: Vector, times: Array) -> Vector:
    """The latency that gives about the observed mean and variance of RT, on top of the stopping `times`."""
    task, space, timing = likelihood.task, likelihood.space, likelihood.timing
    if MEDIAN.name not in space.levels or SHAPE.name not in space.levels:
        return x
    params = space.params(x)
    conditions, bins = likelihood.condition_of_cell, likelihood.cells["bin"]
    weights = likelihood.counts * (bins < task.bins) + 1e-9
    decision = times @ timing.onsets
    jitter = (times @ timing.onsets**2 - decision**2)[conditions]
    rests = (bins + 0.5) * task.window / task.bins - decision[conditions]
    if shifts := space.levels.get("latency_shift"):
        rests -= np.array([params[key] for key in shifts.keys])[shifts.of_condition[conditions]]
    levels = space.levels[MEDIAN.name]
    level = levels.of_condition[conditions]
    means = np.maximum(np.bincount(level, weights * rests) / np.bincount(level, weights), 0.04 * task.window)
    relative = np.average(((rests - means[level]) ** 2 - jitter) / means[level] ** 2, weights=weights)
    shape = math.sqrt(math.log1p(min(max(0.8 * relative, 0.04), 1.0)))
    params |= dict(zip(levels.keys, means * math.exp(-(shape**2) / 2), strict=True))
    matched = space.coordinates(params | dict.fromkeys(space.levels[SHAPE.name].keys, shape))
    return np.where([base_name(key) in (MEDIAN.name, SHAPE.name) for key in space.free], matched, x)


def with_other_tails(likelihood: GridLikelihood, x: Vector, times: Array) -> Iterator[Vector]:
    """Slow and missed trials taken for lapses, and then for the long tail of a latency that starts late."""
    task, space = likelihood.task, likelihood.space
    decisions = (times @ likelihood.timing.onsets)[likelihood.condition_of_cell]
    rests = task.edges[likelihood.cells["bin"]] - decisions
    # Each early trial that a shift leaves to the lapses makes an optimum of its own.
    shifts = np.quantile(rests, [0.002, 0.02], weights=likelihood.counts, method="inverted_cdf")
    shifts = np.unique(shifts) if "latency_shift" in space.levels else shifts[:1]
    long_tails = [{"lapse": 0.01, "latency_shift": shift, SHAPE.name: 0.8} for shift in shifts]
    for tail in ({"lapse": 0.1, "latency_shift": 0.0}, *long_tails):
        values = {key: tail[base_name(key)] for key in space.free if base_name(key) in tail}
        matched = with_matched_latency(likelihood, space.coordinates(space.params(x) | values), times)
        yield space.coordinates(space.params(matched) | values)
