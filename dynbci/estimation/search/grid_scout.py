"""Where to search for a grid observer.

The surface has cliffs and plateaus in `criterion`, and an optimum for each pair of samples at which auditory and visual
reports mostly stop. So a quick static fit supplies the noise at the moment of response, and starts differ in the
stopping times that they imply. Early climbs put noise on the stopping rule, which turns the cliffs into slopes.
"""

import math
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import scipy

from dynbci.estimation.grid.likelihood import GridLikelihood
from dynbci.estimation.likelihood import Likelihood
from dynbci.estimation.search.climb import climb, is_apart
from dynbci.estimation.search.guesses import latest_samples, stopping_criteria, with_matched_latency, with_other_tails
from dynbci.estimation.search.scout import Entry, Scout
from dynbci.estimation.space import Vector
from dynbci.observers.base import base_name
from dynbci.observers.dynamic import STOPPING, DynamicObserver
from dynbci.observers.grid import Array

ROUGH = 0.45  # the resolution of auditions and heats
STATIC_STARTS, DYNAMIC_STARTS, HOPS = 32, 128, 18
#: Stopping noise, as a share of the criterion's step from one sample to the next, and the steps climbed with it.
COOLING = ((0.3, 4), (0.1, 4))
HASTY: dict[str, Any] = {"tolerance": 0.5, "difference": 1e-4}
LIGHT_COOLING = ((0.08, 4),)
CLOSE = 15.0  # nats that the other parameters may make up for, once they follow another tail
ANOTHER_TAIL = 0.08  # in search coordinates
#: The static fit settles these well enough for heats.
SETTLED = ("mu_p", "sigma_p", "n_samples", "bias_a", "bias_v", "warp_alpha", "warp_power", "slip")


def scout_for(likelihood: Likelihood) -> Scout:
    if not isinstance(likelihood, GridLikelihood):
        return Scout(likelihood)
    return StaticScout(likelihood) if likelihood.model.is_static else DynamicScout(likelihood)


class GridScout(Scout):
    likelihood: GridLikelihood
    rough = ROUGH

    def alternatives(self, x: Vector) -> Iterator[Vector]:
        """Latency and lapses need no new solve, so each account of the slowest trials gets a climb along those."""
        likelihood, coarse = self.likelihood, self.likelihood.coarse
        if not likelihood.task.timed:
            return
        space, here = likelihood.space, climb(likelihood, x, coarse, steps=0)
        moving = np.array([base_name(key) in ("lapse", *likelihood.model.timing_parameters) for key in space.free])
        for start in with_other_tails(likelihood, x, likelihood.scorer.solve(space.params(x), coarse).times):
            other = climb(likelihood, np.where(moving, start, x), coarse, steps=20, tolerance=0.1, moving=moving)
            if other.value > here.value - CLOSE and is_apart(other, here, ANOTHER_TAIL):
                yield other.x


class StaticScout(GridScout):
    def starts(self, seed: int) -> Iterator[Vector]:
        times = np.ones((len(self.likelihood.group_of_condition), 1))
        for x in islice(self.likelihood.starts(seed), STATIC_STARTS):
            yield with_matched_latency(self.likelihood, x, times)

    def niche(self, x: Vector, resolution: float) -> Hashable:
        """The surface is tame. What optima it has differ in how much they fuse, and in which cue leads."""
        params = {base_name(key): value for key, value in self.likelihood.space.params(x).items()}
        return params.get("p_common", 0) > 0.5, params.get("sigma_a", 0) > params.get("sigma_v", 0)


class DynamicScout(GridScout):
    def __init__(self, likelihood: GridLikelihood) -> None:
        super().__init__(likelihood)
        assert isinstance(likelihood.model, DynamicObserver)
        self.model = likelihood.model
        self.noisy = None if self.model.stop_noise else self._bound(replace(self.model, stop_noise=True))
        self.reports = [np.flatnonzero(likelihood.conditions["report"] == modality) for modality in "AV"]
        self.reports = [rows if len(rows) else np.arange(len(likelihood.group_of_condition)) for rows in self.reports]

    def starts(self, seed: int) -> Iterator[Vector]:
        space, spread = self.likelihood.space, list(self.likelihood.starts(seed))
        static, at_rest = self._static_fit(seed)
        yield space.coordinates(space.params(spread[0]) | space.adopt(self.model.embed(static, at_rest), {}))
        trusted = {key: value for key, value in at_rest.items() if base_name(key) not in self.model.timing_parameters}
        rng, latest = np.random.default_rng(seed), latest_samples(self.likelihood)
        noises = [trusted[key] for name in ("sigma_a", "sigma_v") for key in _keys(trusted, name)]
        evenly = max(noises) < 3 * min(noises)
        for index, shares in enumerate(scipy.stats.qmc.Sobol(2, rng=seed).random(DYNAMIC_STARTS)):
            # Where the first sample ends most trials, or both reports stop together, optima are narrow.
            samples = 1 + np.maximum(1.15 * shares - 0.15, 0) * (latest - 1)
            params = space.params(spread[index % len(spread)]) | trusted
            if evenly and index % 8 in (1, 2, 3):
                params, samples = _with_noise_evened(params, rng.uniform(0.6, 1.2)), np.minimum(samples[0], latest)
            params = _with_noise_scaled(params, np.sqrt(samples))
            x = _jittered(space.coordinates(params), 0.015 if index % 4 else 0.06, rng)
            if index % 4 == 1:
                # With no causal uncertainty all trials of a report stop together: a narrow kind of optimum.
                x[[base_name(key) == "p_common" for key in space.free]] = 0.999 if index % 16 == 5 else 0.001
            yield self._with_criterion_for(x, samples, rng)

    def hops(self, x: Vector, rng: np.random.Generator) -> Iterator[Vector]:
        """Neighbouring optima stop whole samples earlier or later, with noise and latency making up for it."""
        space = self.likelihood.space
        now = self._mean_samples(self._times(x))
        for index in range(HOPS):
            jump = rng.choice([-1, 1]) * max(1, round(abs(rng.normal(0, 0.25)) * now.mean()))
            samples = np.clip(now + jump * np.array([[1, 1], [1, 0], [0, 1]])[index % 3], 1, self.model.samples)
            params = _with_noise_scaled(space.params(x), np.sqrt(samples / now))
            if self.model.rule.kind != "threshold":
                params |= {key: params[key] * rng.choice(now / samples) for key in _keys(params, "criterion")}
            moved = _jittered(space.coordinates(params), 0.003 if index < HOPS // 2 else 0.02, rng)
            yield moved if index < HOPS // 2 else self._with_criterion_for(moved, samples, rng)

    def niche(self, x: Vector, resolution: float) -> Hashable:
        params = self.likelihood.space.params(x)
        return self._niche(params, self.likelihood.scorer.solve(params, resolution).times)

    def audition(self, x: Vector) -> Entry:
        judge, at = self.likelihood, x
        if self.noisy and self.model.rule.kind == "threshold":
            judge, at = self.noisy, self._made_noisy(x, COOLING[0][0])
        times = judge.scorer.solve(judge.space.params(at), ROUGH).times
        value, at = climb(judge, with_matched_latency(judge, at, times), ROUGH, steps=0)
        params = judge.space.params(at)
        return Entry(value, self.likelihood.space.coordinates(params), self._niche(params, times))

    def heat(self, x: Vector, rank: int) -> Entry:
        likelihood, noisy = self.likelihood, self.noisy
        for share, steps in COOLING if self.model.rule.kind == "threshold" else LIGHT_COOLING * (rank % 2):
            if noisy:
                moving = _moving(noisy, "stop_noise")
                at = climb(noisy, self._made_noisy(x, share), ROUGH, steps=steps, moving=moving, **HASTY).x
                x = likelihood.space.coordinates(noisy.space.params(at))
        return self._climbed(x, ROUGH, steps=6, moving=_moving(likelihood), **HASTY)

    def _niche(self, params: Mapping[str, float], times: Array) -> Hashable:
        samples = self._mean_samples(times)
        stops = np.where(samples < 4, samples, 4 + 4 * np.log(samples / 4)).round()
        certain = any(min(params[key], 1 - params[key]) < 0.005 for key in _keys(params, "p_common"))
        return (*stops, certain and stops.max() > 1)

    def _bound(self, model: DynamicObserver) -> GridLikelihood:
        return GridLikelihood(model, self.likelihood.task, self.likelihood.columns)

    def _times(self, x: Vector) -> Array:
        return self.likelihood.scorer.solve(self.likelihood.space.params(x), ROUGH).times

    def _mean_samples(self, times: Array) -> Array:
        means = times @ np.arange(1, self.model.samples + 1)
        return np.array([means[rows].mean() for rows in self.reports])

    def _static_fit(self, seed: int) -> tuple[DynamicObserver, dict[str, float]]:
        model, by = self.model, self.likelihood.space.by
        static = replace(
            model,
            sample_duration=model.deadline,
            leak=False,
            stop_noise=False,
            urgency=False,
            by={name: columns for name, columns in by.items() if name not in STOPPING[1:]},
            parameters={key: value for key, value in model.parameters.items() if base_name(key) not in STOPPING},
        )
        scout = StaticScout(self._bound(static))
        entrants = sorted(map(scout.audition, scout.starts(seed)), key=lambda entry: entry.value)[-2:]
        best = max((scout.heat(entry.x, 0) for entry in entrants), key=lambda entry: entry.value)
        return static, scout.likelihood.space.params(best.x)

    def _with_criterion_for(self, x: Vector, samples: Array, rng: np.random.Generator) -> Vector:
        """The criterion at which a noise-free trial of a random condition stops after about its report's `samples`."""
        params, report = self.likelihood.space.params(x), rng.integers(2)
        part, sample = math.modf(samples[report])
        here, after = stopping_criteria(self.likelihood, params, rng.choice(self.reports[report]), int(sample))
        criterion = here + (part + rng.uniform(-0.5, 0.3)) * (after - here)
        return self.likelihood.space.coordinates(params | dict.fromkeys(_keys(params, "criterion"), criterion))

    def _made_noisy(self, x: Vector, share: float) -> Vector:
        assert self.noisy is not None
        params = self.likelihood.space.params(x)
        typical = max(1, round(0.6 * latest_samples(self.likelihood).mean()))
        steps = [np.ptp(stopping_criteria(self.likelihood, params, rows[0], typical)) for rows in self.reports]
        return self.noisy.space.coordinates(params | {"stop_noise": share * max(steps)})


def _keys(params: Mapping[str, float], name: str) -> list[str]:
    return [key for key in params if base_name(key) == name]


def _moving(likelihood: Likelihood, *held: str) -> Array:
    return np.array([base_name(key) not in (*SETTLED, *held) for key in likelihood.space.free], bool)


def _jittered(x: Vector, size: float, rng: np.random.Generator) -> Vector:
    return np.clip(x + size * rng.standard_normal(len(x)), 0.001, 0.999)


def _with_noise_evened(params: dict[str, float], share: float) -> dict[str, float]:
    """Every noise level, moved toward their geometric mean."""
    logs = {key: math.log(params[key]) for name in ("sigma_a", "sigma_v") for key in _keys(params, name)}
    mean = sum(logs.values()) / len(logs)
    return params | {key: math.exp(log + min(share, 1) * (mean - log)) for key, log in logs.items()}


def _with_noise_scaled(params: dict[str, float], factors: Array) -> dict[str, float]:
    pairs = zip(("sigma_a", "sigma_v"), factors, strict=True)
    return params | {key: params[key] * factor for name, factor in pairs for key in _keys(params, name)}
