"""Where to start a search for a grid observer.

The surface has cliffs and plateaus in `criterion`, and few random points are any good. So a quick static fit supplies
the noise at the moment of response, and starts differ in the stopping times that they imply: noise per sample, the
criterion and the latency all follow from those.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.stats import qmc

from dynbci.estimation.likelihood import Likelihood
from dynbci.estimation.search import best_of, climb, screened
from dynbci.estimation.space import Vector
from dynbci.observers.base import base_name
from dynbci.observers.belief import Cue, PairedBelief
from dynbci.observers.dynamic import STOPPING, DynamicObserver
from dynbci.observers.latencies import MEDIAN, SHAPE

if TYPE_CHECKING:
    from dynbci.estimation.grid_likelihood import GridLikelihood

STATIC_STARTS = 32
DYNAMIC_STARTS = 128
HOPS = 16


def starts(likelihood: "GridLikelihood", seed: int) -> Iterator[Vector]:
    model, space = likelihood.model, likelihood.space
    spread = list(Likelihood.starts(likelihood, seed))
    if model.is_static:
        yield from (_with_matched_latency(likelihood, x) for x in spread[:STATIC_STARTS])
        return
    static, at_rest = _static_fit(likelihood, seed)
    yield space.coordinates(space.params(spread[0]) | space.adopt(model.embed(static, at_rest), {}))
    rng = np.random.default_rng(seed)
    for index, times in enumerate(qmc.Sobol(2, rng=seed).random(DYNAMIC_STARTS)):
        params = space.params(spread[index % len(spread)])
        if index % 4:  # every fourth start ignores the static fit
            trusted = (key for key in at_rest if key in space.free and base_name(key) not in model.timing_parameters)
            params |= {key: at_rest[key] for key in trusted}
        samples = dict(zip("AV", model.samples**times, strict=True))
        _scale_noise(params, {modality: math.sqrt(count) for modality, count in samples.items()})
        x = space.coordinates(params)
        x = np.clip(x + 0.02 * rng.standard_normal(len(x)), 0.01, 0.99)
        yield _with_matched_latency(likelihood, _with_implied_criterion(likelihood, x, samples, rng))


def hops(likelihood: "GridLikelihood", x: Vector, rng: np.random.Generator) -> Iterator[Vector]:
    """Neighbouring optima differ in the sample at which some trials stop, with noise and latency making up for it."""
    model, space = likelihood.model, likelihood.space
    if model.is_static:
        return
    times = likelihood.scorer.solve(space.params(x), likelihood.coarse).times @ np.arange(1, model.samples + 1)
    reports = likelihood.conditions["report"]
    now = {modality: times[reports == modality].mean() if modality in reports else times.mean() for modality in "AV"}
    for index in range(HOPS):
        params, together = space.params(x), rng.standard_normal()
        factors = {modality: math.exp(0.3 * together + 0.2 * rng.standard_normal()) for modality in "AV"}
        samples = {modality: min(max(now[modality] * factors[modality], 1), model.samples) for modality in "AV"}
        _scale_noise(params, {modality: math.sqrt(factor) for modality, factor in factors.items()})
        moved = np.clip(space.coordinates(params) + 0.015 * rng.standard_normal(len(x)), 0.01, 0.99)
        if index % 2:
            moved = _with_implied_criterion(likelihood, moved, samples, rng)
        yield _with_matched_latency(likelihood, moved)


def _static_fit(likelihood: "GridLikelihood", seed: int) -> tuple[DynamicObserver, dict[str, float]]:
    model = likelihood.model
    assert isinstance(model, DynamicObserver)
    static = replace(
        model,
        sample_duration=model.deadline,
        leak=False,
        stop_noise=False,
        urgency=False,
        by=model.by and {name: columns for name, columns in model.by.items() if name not in STOPPING[1:]},
        parameters={key: value for key, value in model.parameters.items() if base_name(key) not in STOPPING},
    )
    pilot = type(likelihood)(static, likelihood.task, likelihood.columns)
    best = best_of(screened(pilot, pilot.starts(seed), pilot.coarse), 2)
    optimum = max((climb(pilot, x, pilot.coarse, tolerance=0.05) for _, x in best), key=lambda found: found.value)
    return static, pilot.space.params(optimum.x)


def _scale_noise(params: dict[str, float], factors: dict[str, float]) -> None:
    for key in params:
        if base_name(key) in ("sigma_a", "sigma_v"):
            params[key] *= factors[base_name(key)[-1].upper()]


def _with_implied_criterion(
    likelihood: "GridLikelihood", x: Vector, samples: dict[str, float], rng: np.random.Generator
) -> Vector:
    """The criterion at which a noise-free trial of a random condition stops after about its report's `samples`."""
    params = likelihood.space.params(x)
    index = likelihood.group_of_condition[rng.integers(len(likelihood.group_of_condition))]
    stimuli, process = likelihood.stimuli[index], likelihood.process(likelihood.groups[index], params)
    assert process.rule is not None
    sensed = stimuli.take(rng.integers(len(stimuli), size=1)).sensed(process)

    def statistic(sample: int) -> float:
        cues = [Cue(place, process.counts[sample] / sigma**2) for place, sigma in sensed]
        return float(process.statistic(PairedBelief(process.world, cues[0], cues[1] if cues[1:] else None))[0])

    part, sample = math.modf(min(samples[stimuli.modalities[0]], process.samples - 1e-9))
    values = np.array([statistic(max(int(sample) + offset, 0)) for offset in (-2, -1, 0, 1)])
    levels = values[2:] if process.rule.kind == "threshold" else np.diff(values)[1:]
    criterion = levels[0] + (part + rng.uniform(-0.5, 0.3)) * (levels[1] - levels[0])
    if process.rule.kind == "absolute_change":
        criterion = abs(criterion)
    return likelihood.space.coordinates(params | {key: criterion for key in params if base_name(key) == "criterion"})


def _with_matched_latency(likelihood: "GridLikelihood", x: Vector) -> Vector:
    """The latency that gives about the observed mean and variance of RT, on top of the stopping times at `x`."""
    task, space, timing = likelihood.task, likelihood.space, likelihood.timing
    if MEDIAN.name not in space.levels or SHAPE.name not in space.levels:
        return x
    params = space.params(x)
    times = likelihood.scorer.solve(params, likelihood.coarse).times
    conditions, bins = likelihood.condition_of_cell, likelihood.cells["bin"]
    weights = likelihood.counts * (bins < task.bins) + 1e-9
    decision = times @ timing.onsets
    jitter = (times @ timing.onsets**2 - decision**2)[conditions]
    rests = (bins + 0.5) * task.window / task.bins - decision[conditions] - params.get("latency_shift", 0.0)
    levels = space.levels[MEDIAN.name]
    level = levels.of_condition[conditions]
    means = np.maximum(np.bincount(level, weights * rests) / np.bincount(level, weights), 0.04 * task.window)
    relative = np.average(((rests - means[level]) ** 2 - jitter) / means[level] ** 2, weights=weights)
    shape = math.sqrt(math.log1p(min(max(0.8 * relative, 0.04), 1.0)))
    params |= dict(zip(levels.keys, means * math.exp(-(shape**2) / 2), strict=True))
    matched = space.coordinates(params | dict.fromkeys(space.levels[SHAPE.name].keys, shape))
    return np.where([base_name(key) in (MEDIAN.name, SHAPE.name) for key in space.free], matched, x)
