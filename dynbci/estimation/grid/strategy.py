"""Where to search for a dynamic observer.

The surface has cliffs and plateaus in `criterion`, and an optimum for each pair of samples at which auditory and visual
reports mostly stop. So a quick static fit supplies the noise at the moment of response, and starts differ in the
stopping times that they imply. Early climbs put noise on the stopping rule, which turns the cliffs into slopes.
"""

import math
from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from dynbci.estimation.decisions.strategy import CLOSE, DecisionStrategy, with_matched_latency
from dynbci.estimation.grid.likelihood import GridLikelihood
from dynbci.estimation.grid.static_strategy import NOISES, STARTS, StaticStrategy, static_optimum
from dynbci.estimation.search.climb import Optimum, best_of, climb
from dynbci.estimation.search.multistart import AGREE
from dynbci.estimation.search.strategy import Candidate
from dynbci.estimation.space import Vector
from dynbci.observers.dynamic import DynamicObserver, GridObserver
from dynbci.observers.grid import Array
from dynbci.observers.parts import RESPONSE_STAGE, Values

BISECTIONS = 7
#: In each round of short climbs: stopping noise, as a share of the criterion's step from one sample to the next.
COOLING = (0.3, 0.06, 0.0)
STEPS = (2, 2, 3)
FAINT = 0.02  # such noise for a last climb from the best optimum
MOST_STALLS = 4
JUMPS, CRITERION_SCAN = (-2, -1, 1, 2, 3), np.geomspace(0.78, 1.35, 20)
#: Mean numbers of samples that divide basins. Even a few trials that stop later than the rest can make an optimum.
BASINS = (1.003, 1.1, 1.4, 1.8, 2.3, *(2.8 * 1.18 ** np.arange(32)))
HASTY: dict[str, Any] = {"tolerance": 0.5, "difference": 1e-4}
PRIOR = ("mu_p", "sigma_p")
#: What each round moves, besides stopping, the answer and the response stage. The twin settles the rest.
UNSETTLED = (NOISES, (*NOISES, "p_common"), (*NOISES, "p_common", "sigma_p"))


class DynamicStrategy(DecisionStrategy):
    likelihood: GridLikelihood
    rough, restarts = StaticStrategy.rough, 1

    def __init__(self, likelihood: GridLikelihood) -> None:
        super().__init__(likelihood)
        assert isinstance(likelihood.model, DynamicObserver)
        self.model, self.space, self.samples = likelihood.model, likelihood.space, len(likelihood.stage.onsets)
        # A change is noisy enough, and a plan makes up for the samples' steps.
        self.has_cliffs = not (self.model.rule.compares or self.model.rule.plans)
        # The rough solve's ripple stalls a climb along a cliff.
        self.coarse = likelihood.coarse if self.has_cliffs else self.rough
        wants_noise = self.has_cliffs and not self.model.stop_noise
        self.noisy = self._bound(replace(self.model, stop_noise=True)) if wants_noise else None
        self.reports = [np.flatnonzero(likelihood.conditions["report"] == modality) for modality in "AV"]
        self.reports = [rows if len(rows) else np.arange(len(likelihood.group_of_condition)) for rows in self.reports]
        self.latest = self._latest_samples()
        self.profiled = [parameter.name for profile in self.model.profiles.values() for parameter in profile.declared]

    def known_optima(self) -> Iterator[Candidate]:
        twin, at_rest = self._twin_fit
        if self.model.nests(twin.model):
            middle = (self.space.start_lower + self.space.start_upper) / 2
            yield self._climbed(self.space.moved(middle, self.model.embed(twin.model, at_rest)), self.coarse, steps=0)

    def improvements(self, known: Candidate) -> Iterator[Vector]:
        """The twin, with a criterion at which a few trials go on. Few starts fall into so narrow a range."""
        criterion, tried = self.space.among(("criterion",)), []
        at_once = float(self.model.rule.easier > 0)
        goes_on = 1 - at_once
        for extra_samples in (0.15, 0.01) if criterion.any() else ():
            stops = at_once
            for _ in range(BISECTIONS):
                middle = (stops + goes_on) / 2
                tried.append(climb(self.likelihood, x := np.where(criterion, middle, known.x), self.rough, steps=0))
                more = self._mean_samples(self.times(x)).mean() > 1 + extra_samples
                stops, goes_on = (stops, middle) if more else (middle, goes_on)
        least = climb(self.likelihood, known.x, self.rough, steps=0).value + AGREE
        yield from (x for value, x in best_of(tried, 1) if value > least)

    def starts(self, seed: int) -> Iterator[Vector]:
        # Noise in the answer and noise in the senses look alike to the twin.
        return self._starts(seed, 0.5 if self.space.among(self.model.named("answer")).any() else 0.15)

    def other_starts(self, seed: int) -> Iterator[Vector]:
        return self._starts(seed, 1.0)

    def _starts(self, seed: int, distrust: float) -> Iterator[Vector]:
        """Where stopping matters, the twin bends other parameters to mimic it. A share of starts draw those anew."""
        bent = self.space.among(("p_common", *PRIOR, *self.model.named("answer", "lapses"), "latency_button"))
        space, spread, at_rest = self.space, list(self.likelihood.starts(seed)), self._twin_fit[1]
        whole = self._twin_fit[0].summed_weights(at_rest)[:, 1]
        # The twin cannot tell a profile from its noise.
        at_rest = {key: value for key, value in at_rest.items() if key not in space.keys_of(*self.profiled)}
        rng, noises = np.random.default_rng(seed), [at_rest[key] for key in space.keys_of(*NOISES)]
        evenly = max(noises) < 3 * min(noises)
        for index, shares in enumerate(scipy.stats.qmc.Sobol(2, rng=seed).random(64)[:STARTS]):
            # Where the first sample ends most trials, or both reports stop together, optima are narrow.
            samples = np.maximum((self.latest + 1) ** (1.1 * shares - 0.1) * 2 ** (1.1 - 1.1 * shares) - 1, 1)
            anywhere = self.with_neutral_stage(spread[index % len(spread)])
            params = space.params(np.where(bent & (rng.random() < distrust), anywhere, space.moved(anywhere, at_rest)))
            if evenly and index % 8 in (1, 2, 3):
                params, samples = self._evened(params, rng.uniform(0.6, 1.2)), np.minimum(samples[0], self.latest)
            x = self._jittered(self._delayed(params, np.ones(2), samples, whole), 0.015 if index % 4 else 0.06, rng)
            yield self._with_criterion_for(x, samples, rng)

    def hops(self, x: Vector, rng: np.random.Generator) -> Iterator[Vector]:
        """Neighbouring optima stop whole samples earlier or later, with noise and latency making up for it."""
        now = self._mean_samples(self.times(x))
        yield from (self._jittered(self.space.params(x), size, rng) for size in (0.03, 0.06))
        for way in np.array([[1, 1], [1, 0], [0, 1], [-1, -1], [-1, 0], [0, -1]]):
            jump = max(1, round(abs(rng.normal(0, 0.25)) * now.mean()))
            if np.abs((samples := np.clip(now + jump * way, 1, self.samples)) - now).max() > 0.3:
                params = self._delayed(self.space.params(x), now, samples)
                if self.model.rule.compares:
                    params |= {key: params[key] * rng.choice(now / samples) for key in self.space.keys_of("criterion")}
                yield self._jittered(params, 0.003, rng)
                yield self._with_criterion_for(self._jittered(params, 0.02, rng), samples, rng)

    def alternatives(self, x: Vector) -> Iterator[Vector]:
        """A usual prior and one that is all but flat on the grid can each be an optimum."""
        yield from super().alternatives(x)
        if self.noisy:  # Slopes do not show the cliffs on either side. With faint noise, a climb can follow them.
            moving, start = ~self.noisy.space.among(("stop_noise",)), self._made_noisy(x, FAINT)
            _, followed = climb(self.noisy, start, self.rough, steps=20, tolerance=0.3, moving=moving)
            yield self.space.coordinates(self.noisy.space.params(followed))
        low, high, prior = self.space.start_lower, self.space.start_upper, self.space.among(PRIOR)
        if prior.any():
            unusual = (prior & ((x < low) | (x > high))).any()
            usual = np.where(prior, (low + high) / 2, x)
            if self.has_cliffs:  # Another prior moves the cliffs, so a few hasty steps would stall.
                yield self._between_cliffs(usual)
            other = usual if unusual else self.space.moved(x, {"sigma_p": np.inf})
            value, other = climb(self.likelihood, other, self.rough, steps=3, **HASTY)
            if value > climb(self.likelihood, x, self.rough, steps=0).value - CLOSE / 3:
                yield other

    def aliases(self, x: Vector) -> Iterator[Vector]:
        """Every trial stopping whole samples later or earlier, on the same evidence, with the latency making up for it.

        The RTs can hardly tell these apart. Under a threshold each lies between two cliffs, which noise would blur.
        """
        space, shifts, medians = self.space, self.space.keys_of("latency_shift"), self.space.keys_of("latency_median")
        if not (self.has_cliffs and shifts):
            return
        params, earliest = space.params(x), self._mean_samples(self.times(x)).min()
        for jump in (jump for jump in JUMPS if earliest + jump > 0.95):
            delay, factor = jump * self.model.sample_duration, math.sqrt(1 + jump / earliest)
            # What the least latency cannot give up, the median must.
            rest = max(delay - min(params[key] for key in shifts), 0)
            if rest <= min((params[key] for key in medians), default=0) / 2:
                moved = params | {key: params[key] * factor for key in space.keys_of(*NOISES)}
                moved |= {key: max(params[key] - delay, 0) for key in shifts}
                yield self._between_cliffs(space.coordinates(moved | {key: params[key] - rest for key in medians}))

    def _between_cliffs(self, x: Vector) -> Vector:
        """`x` with the best of the criteria near its own."""
        params, keys = self.space.params(x), self.space.keys_of("criterion")
        scanned = (self.space.moved(x, {key: params[key] * by for key in keys}) for by in CRITERION_SCAN)
        return best_of((climb(self.likelihood, at, self.rough, steps=0) for at in scanned), 1)[0].x

    def basin(self, x: Vector, resolution: float) -> Hashable:
        return self._basin(self.likelihood.decisions(self.space.params(x), resolution).times)

    def score_start(self, x: Vector) -> Candidate:
        judge, at = self.likelihood, x
        if self.noisy:
            judge, at = self.noisy, self._made_noisy(x, COOLING[0])
        matched = climb(judge, with_matched_latency(judge, at, self.rough), self.rough, steps=0)
        return self._candidate(judge, *best_of([matched, *self._in_phase(judge, matched.x)], 1)[0])

    def _in_phase(self, judge: GridLikelihood, x: Vector) -> list[Optimum]:
        """Narrow latencies that put the samples on any peaks of the RTs, which moments cannot do. It needs no solve."""
        space, step = judge.space, self.model.sample_duration
        params, keys = space.params(x), space.keys_of("latency_median")
        if not 0 < len(keys) <= 4 or step < 3 * judge.task.window / judge.task.bins:
            return []
        narrow = min(
            step / 4 / min(params[key] for key in keys), *(params[key] for key in space.keys_of("latency_shape"))
        )
        best = Optimum(-np.inf, space.moved(x, {"latency_shape": narrow}))
        for key in keys:
            shifted = (space.moved(best.x, {key: params[key] + step * part}) for part in (-0.375, -0.125, 0.125, 0.375))
            (best,) = best_of((climb(judge, at, self.rough, steps=0) for at in shifted), 1)
        return [best]

    def short_climb(self, x: Vector, round_: int) -> Candidate:
        moving = (*UNSETTLED[round_], *self.profiled, *self.model.named("stopping", "answer", *RESPONSE_STAGE))
        judge, at = self.likelihood, x
        if self.noisy and COOLING[round_]:
            judge, at = self.noisy, self._made_noisy(x, COOLING[round_])
        # Fitted noise would lead to the noisy model's own optima.
        moves = judge.space.among(set(moving) - ({"stop_noise"} if judge is self.noisy else set()))
        start = climb(judge, at, self.rough, steps=0)
        value, at = climb(judge, at, self.rough, steps=STEPS[round_], moving=moves, **HASTY)
        return self._candidate(judge, value, at)._replace(gain=value - start.value)

    def full_climb(self, x: Vector) -> Candidate:
        """A threshold's cliff stalls all coordinates. So hold those that place it, and see whether the rest go on."""
        end = super().full_climb(x)
        for _ in range(MOST_STALLS if self.has_cliffs else 0):
            params, freed = self.space.params(end.x), Optimum(end.value, end.x)
            sharper = min(
                NOISES, key=lambda name: min((params[key] for key in self.space.keys_of(name)), default=np.inf)
            )
            for held in (NOISES, (sharper,)):
                moving = ~self.space.among((*held, "criterion", "sigma_p"))
                freed = climb(self.likelihood, freed.x, self.coarse, steps=3, tolerance=0.2, moving=moving)
            if freed.value < end.value + AGREE:
                break
            end = super().full_climb(freed.x)
        return end

    def _candidate(self, judge: GridLikelihood, value: float, at: Vector) -> Candidate:
        params = judge.space.params(at)
        return Candidate(value, self.space.coordinates(params), self._basin(judge.decisions(params, self.rough).times))

    def _basin(self, times: Array) -> Hashable:
        return tuple(np.searchsorted(BASINS, self._mean_samples(times)).tolist())

    def _bound(self, model: GridObserver) -> GridLikelihood:
        return GridLikelihood(model, self.likelihood.task, self.likelihood.columns)

    def _mean_samples(self, times: Array) -> Array:
        means = times @ np.arange(1, self.samples + 1)
        return np.array([means[rows].mean() for rows in self.reports])

    def _latest_samples(self) -> Vector:
        """For each report, the last sample at which its typical trial can stop and still leave time for the latency."""
        likelihood, latest = self.likelihood, np.full(2, float(self.samples))
        for index, rows in enumerate(self.reports if likelihood.task.timed else ()):
            own = np.isin(likelihood.condition_of_cell, rows)
            rt = np.average(likelihood.task.edges[likelihood.cells["bin"][own]], weights=likelihood.counts[own] + 1e-9)
            latest[index] = min(1.2 + 0.9 * rt / self.model.sample_duration, self.samples)
        return latest

    @cached_property
    def _twin_fit(self) -> tuple[GridLikelihood, dict[str, float]]:
        return (twin := self._bound(self.model.as_static())), static_optimum(twin)

    def _delayed(
        self, params: dict[str, float], now: Array, samples: Array, weights: Array | None = None
    ) -> dict[str, float]:
        """Values for stopping after `samples` instead of `now`, with the same noise at the stop and the same RTs.

        `weights` are those of the evidence to which the noise in `params` refers, if not this observer's at `now`.
        """
        space, delay = self.space, self.model.sample_duration * (samples.min() - now.min())
        summed, counts = self.likelihood.summed_weights(params), np.arange(self.samples + 1)
        had, has = ([np.interp(n, counts, own) for n, own in zip(at, summed, strict=True)] for at in (now, samples))
        scaled = zip(NOISES, np.sqrt(np.divide(has, had if weights is None else weights)), strict=True)
        noises = {key: params[key] * factor for name, factor in scaled for key in space.keys_of(name)}
        return params | noises | {key: max(params[key] - delay, 0) for key in space.keys_of("latency_shift")}

    def _evened(self, params: dict[str, float], share: float) -> dict[str, float]:
        """Every noise level, moved toward their geometric mean."""
        logs = {key: math.log(params[key]) for key in self.space.keys_of(*NOISES)}
        mean = sum(logs.values()) / len(logs)
        return params | {key: math.exp(log + min(share, 1) * (mean - log)) for key, log in logs.items()}

    def _jittered(self, params: Values, size: float, rng: np.random.Generator) -> Vector:
        x, solved = self.space.coordinates(params), self.space.among(self.model.named("belief", "stopping"))
        return np.clip(x + size * solved * rng.standard_normal(len(x)), 0.001, 0.999)

    def _with_criterion_for(self, x: Vector, samples: Array, rng: np.random.Generator) -> Vector:
        """The criterion at which noise-free trials of random conditions stop after about their report's `samples`.

        Under a threshold the slowest of several counts: what suits a quick one can keep others going to the deadline.
        """
        params, rule, found = self.space.params(x), self.model.rule, []
        for report in [0, 1, int(samples.argmax())] if self.has_cliffs else [int(rng.integers(2))]:
            part, sample = math.modf(samples[report])
            here, after = self._criteria(params, rng.choice(self.reports[report]), int(sample))
            found.append(here + (part + rng.uniform(-0.5, 0.3)) * (after - here))
        return self.space.moved(x, {"criterion": rule.easier * max(rule.easier * each for each in found)})

    def _made_noisy(self, x: Vector, share: float) -> Vector:
        assert self.noisy is not None
        params, typical = self.space.params(x), max(1, round(0.6 * self.latest.mean()))
        steps = [np.ptp(self._criteria(params, rows[0], typical)) for rows in self.reports]
        return self.noisy.space.coordinates(params | {"stop_noise": share * max(steps)})

    def _criteria(self, params: Values, condition: int, sample: int) -> Array:
        """The criteria at which a noise-free trial of `condition` just stops at `sample` (from 1), and at the next."""
        samples = min(sample, self.samples - 1) + np.arange(-1, 2)
        values = self.likelihood.noise_free_statistics(params, condition, samples)
        return self.model.rule.just_stops_at(values[1:], values[:-1])
