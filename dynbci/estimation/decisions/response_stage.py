"""From a decision to the response: latency, lapses and misses. None of this needs a new solve.

RT = decision time + latency_shift + latency * latency_button * exp(latency_disparity * disparity / span)
     + latency_onset * the first stimulus's onset + latency_lag * the reported stimulus's lag after that
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from dynbci.compiled import kernel
from dynbci.data.questions import Array, Columns
from dynbci.data.task import Task
from dynbci.errors import InputError
from dynbci.estimation.space import Indices, ParameterSpace, Vector, buttons_of, distinct_rows
from dynbci.observers.deciding import DecisionObserver
from dynbci.observers.latencies import gamma, lognormal
from dynbci.observers.options import WAITS, waits_for_stimuli
from dynbci.observers.parts import Values

T = TypeVar("T")

#: The parameters that shift or stretch any latency, and their off values.
TERMS = {"latency_shift": 0.0, "latency_button": 1.0, "latency_disparity": 0.0} | dict.fromkeys(WAITS, 0.0)


class ResponseStage:
    """Each condition and button has one of a few *timings*: the distinct distributions of the time after a decision."""

    def __init__(self, model: DecisionObserver, task: Task, conditions: Columns, space: ParameterSpace) -> None:
        self.latency, self.task, self.space = model.latency, task, space
        self.onsets, self.step = np.asarray(model.decision_times(task), float), model.step(task)
        if self.onsets.ndim != 1 or not len(self.onsets) or not (np.diff(self.onsets, prepend=-1e-300) > 0).all():
            raise InputError(f"The decision times of {model.name} must be ascending seconds, none below 0.")
        self.clock = np.asarray(model.clock(task), float)
        shape = len(conditions["s_a"]), len(buttons_of(task))
        names = [name for name in model.named("latency") if name in space.levels]
        levels: dict[str, Any] = {name: space.levels[name].of_condition.reshape(shape[0], -1) for name in names}
        disparity = np.nan_to_num(np.abs(conditions["s_a"] - conditions["s_v"])) / np.ptp(task.response_range)
        sizes = {"latency_disparity": disparity, **(waits_for_stimuli(conditions) if set(WAITS) & set(names) else {})}
        sizes = {name: np.repeat(own, shape[1]) for name, own in sizes.items() if name in names}
        levels = {name: np.broadcast_to(own, shape).ravel() for name, own in levels.items()}
        first, timing = distinct_rows([np.zeros(np.prod(shape), int), *levels.values(), *sizes.values()])
        self.timing_of = timing.reshape(shape)
        self._levels = {name: own[first] for name, own in levels.items()}
        #: What each slope of the latency multiplies, in each timing.
        self._sizes = {name: own[first] for name, own in sizes.items()}
        # A latency's function takes one number per parameter, so it is called once for each set of their levels.
        own = [parameter.name for parameter in self.latency.declared if parameter.name in names]
        leaders, self._call_of = distinct_rows([np.zeros(len(first), int), *(self._levels[name] for name in own)])
        self._calls = [
            (np.flatnonzero(self._call_of == call), {n: space.levels[n].keys[self._levels[n][leader]] for n in own})
            for call, leader in enumerate(leaders)
        ]
        # The built-in ones take arrays too, so each trial can have values of its own.
        self.direct = [*TERMS, *(own if self.latency.function in (lognormal, gamma) else ())]
        self._done = _remembering(self._tabulated, space.keys_of(*names))
        self.rates = _remembering(self._rates, space.keys_of("lapse", "miss"))
        # Most pairs of a bin's edge and a decision time are the same time apart.
        waits = np.maximum(task.edges[:, None] - self.clock, 0)
        _, index, which = np.unique(waits.round(12), return_index=True, return_inverse=True)
        self._waits, self._wait_of = waits.ravel()[index], which.reshape(waits.shape)

    def _rates(self, params: Values) -> tuple[Vector, Vector]:
        """The chance of a lapse and of a miss, in each condition."""
        lapse = self.space.spread("lapse", params)
        return lapse, self.space.spread("miss", params) if "miss" in self.space.levels else np.zeros_like(lapse)

    def with_lapses(
        self, params: Values, in_time: Vector, late: Vector, by_chance: Vector, conditions: Indices, bins: Indices
    ) -> Vector:
        """The probability of each outcome, from that of its decision's being `in_time` or `late`, and of a guess."""
        removed = self.task.late == "removed"
        return _with_lapses(in_time, late, by_chance, *self.rates(params), conditions, bins, self.task.bins, removed)

    def bins(self, params: Values) -> Array:
        """P(RT bin | decision time) as (timing, bin, time), the late bin last. Without RTs there is one bin."""
        if not self.task.timed:
            return np.ones((1, 1, len(self.clock)))
        return np.maximum(np.diff(self._done(params)[:, self._wait_of], axis=1, append=1), 0)

    def in_bins(self, params: Values, chances: Array, timings: Indices, bins: Indices, presses: Array) -> Any:
        """For decisions that end in a response: the probability of each outcome in its bin, and of each condition's
        being late. `chances` is (outcome, time), and `presses` (condition, time, button)."""
        by_button = np.ascontiguousarray(presses.swapaxes(1, 2))
        return _in_bins(self._done(params), self._wait_of, chances, timings, bins, by_button, self.timing_of)

    def in_own_bins(
        self, params: Values, offsets: Mapping[str, Vector], chances: Array, timings: Indices, bins: Indices
    ) -> Vector:
        """The first part of `in_bins`, where each outcome has its own `offsets` on the links of `direct` parameters."""
        edges = self.task.edges[np.minimum(bins + np.arange(2)[:, None], self.task.bins)]
        start, end = self.done_by(params, offsets, timings, edges[:, None] - self.clock[:, None])
        return np.einsum("to,ot->o", np.maximum(end - start, 0), chances)

    def own_late(self, params: Values, offsets: Mapping[str, Vector], presses: Array, conditions: Indices) -> Vector:
        """The second part of `in_bins`, likewise. `presses` is (outcome, time, button)."""
        waits = (self.task.window - self.clock)[:, None, None]
        done = self.done_by(params, offsets, self.timing_of[conditions].T, waits)
        return np.einsum("tbo,otb->o", 1 - done, presses)

    def draw(self, params: Values, conditions: Indices, trials: dict[str, Any], rng: np.random.Generator) -> None:
        """Add the RTs, lapses and misses to `trials`, which hold the answers and the `samples` of each decision."""
        task, size = self.task, len(conditions)
        if task.timed:
            pressed = np.searchsorted(buttons_of(task), trials[task.questions[0].name])
            timings = self.timing_of[conditions, pressed % self.timing_of.shape[1]]
            (shift, stretch), latencies, calls = self._terms(params), np.empty(size), self._call_of[timings]
            for call, (_, keys) in enumerate(self._calls):
                rows = np.flatnonzero(calls == call)
                latencies[rows] = self.latency.draw(rng, len(rows), self.step, **_values(keys, params))
            answered = self.onsets[trials["samples"] - 1] + np.nan_to_num(trials.pop("voting", 0.0))
            trials["rt"] = answered + shift[timings] + stretch[timings] * latencies
        lapse, miss = self.rates(params)
        lapsed = trials["lapsed"] = rng.random(size) < lapse[conditions]
        for question in task.questions:
            rows = np.flatnonzero(lapsed & ~np.isnan(trials[question.name]))
            trials[question.name][rows] = question.guess(rng, len(rows))
        if task.timed:
            # One bin's width past the window stands for the late bin.
            trials["rt"][lapsed] = rng.uniform(0, task.window * (1 + 1 / task.bins), lapsed.sum())
        missed = rng.random(size) < miss[conditions] if miss.any() else np.zeros(size, bool)
        for name in ["rt"] * task.timed + [question.name for question in task.questions]:
            trials[name][missed] = np.nan
        if "confidence" in trials:
            trials["confidence"][lapsed | missed] = np.nan

    def _value(self, name: str, params: Values, timings: Any, offsets: Mapping[str, Vector]) -> Array:
        """A parameter's value in these `timings`, moved by its `offsets` wherever it is in use."""
        values = np.array([*(params[key] for key in self.space.keys_of(name)), TERMS.get(name, np.nan)])
        levels = self._levels[name][timings] if name in self._levels else np.zeros_like(self._call_of[timings])
        if name not in offsets:
            return values[levels]
        link = self.space.link(name)
        return link.inverse(link.of(values)[levels] + offsets[name] * (levels >= 0))

    def _terms(self, params: Values, timings: Any = ..., offsets: Mapping[str, Vector] = {}) -> tuple[Array, Array]:
        """The least latency of each timing, and the factor on the rest of it."""
        shift, button = (self._value(name, params, timings, offsets) for name in ("latency_shift", "latency_button"))
        slopes = {name: self._value(name, params, timings, offsets) * own[timings] for name, own in self._sizes.items()}
        return sum((slopes.get(name, 0) for name in WAITS), shift), button * np.exp(slopes.get("latency_disparity", 0))

    def done_by(self, params: Values, offsets: Mapping[str, Vector], timings: Indices, waits: Array) -> Array:
        """The chance that the response has come after `waits`. The last axis is that of `timings` and `offsets`."""
        shift, stretch = self._terms(params, timings, offsets)
        times = (waits - shift) / stretch
        done, running = np.zeros(times.shape), times > 0
        if self.latency.function in (lognormal, gamma):
            own = {each.name: self._value(each.name, params, timings, offsets) for each in self.latency.declared}
            calls = [(running, {name: np.broadcast_to(at, times.shape)[running] for name, at in own.items()})]
        else:
            calls = [(running & np.isin(timings, own), _values(keys, params)) for own, keys in self._calls]  # type: ignore[misc]
        for where, values in calls:
            done[where] = self.latency.function(times[where], self.step, **values)
        return done

    def _tabulated(self, params: Values) -> Array:
        """The chance that the response has come, as (timing, time since the decision)."""
        shift, stretch = self._terms(params)
        times = (self._waits - shift[:, None]) / stretch[:, None]
        done = np.empty_like(times)
        for timings, keys in self._calls:
            positive = np.maximum(times[timings], 1e-100)
            values = self.latency.function(positive.ravel(), self.step, **_values(keys, params))
            done[timings] = np.reshape(values, positive.shape)
        done[times <= 0] = 0
        if not ((done[:, 1:] - done[:, :-1]).min(initial=0) > -1e-12 and done.max() < 1 + 1e-12):
            raise InputError(
                f"The latency {self.latency.name} must return a distribution function, rising from 0 to 1."
            )
        return done


def _remembering(function: Callable[[Values], T], keys: Sequence[str]) -> Callable[[Values], T]:
    """`function`, which depends on these `keys` alone. Its last result is reused while they stay as they are."""
    last: tuple[Any, Any] = None, None

    def remembered(params: Values) -> T:
        nonlocal last
        found, values = last, [params[key] for key in keys]
        if found[0] != values:
            found = last = values, function(params)
        return found[1]

    return remembered


def _values(keys: Any, params: Values) -> dict[str, float]:
    return {name: params[key] for name, key in keys.items()}


@kernel
def _with_lapses(
    in_time: Array,
    late: Array,
    by_chance: Array,
    lapses: Array,
    misses: Array,
    conditions: Array,
    bins: Array,
    late_bin: int,
    removed: bool,
) -> Array:
    found = np.empty(len(bins))
    for outcome, condition in enumerate(conditions):
        lapse, miss = lapses[condition], misses[condition]
        unanswered = (1 - lapse) * late[outcome] + lapse / (late_bin + 1)
        if bins[outcome] == late_bin:
            found[outcome] = miss + (1 - miss) * unanswered
        else:
            kept = 1 / max(1 - unanswered, 1e-300) if removed else 1 - miss
            found[outcome] = kept * ((1 - lapse) * in_time[outcome] + lapse * by_chance[outcome])
    return found


@kernel
def _in_bins(
    done: Array, wait_of: Array, chances: Array, timings: Array, bins: Array, presses: Array, timing_of: Array
) -> tuple[Array, Array]:
    late_bin, (conditions, buttons, times) = len(wait_of) - 1, presses.shape
    unfinished = np.empty((len(done), times))
    for timing in range(len(done)):
        for time in range(times):
            unfinished[timing, time] = max(1 - done[timing, wait_of[late_bin, time]], 0)
    late, found = np.zeros(conditions), np.zeros(len(bins))
    for condition in range(conditions):
        for button in range(buttons):
            left, total = unfinished[timing_of[condition, button]], 0.0
            for time in range(times):
                total += presses[condition, button, time] * left[time]
            late[condition] += total
    for outcome in range(len(bins)):
        if bins[outcome] < late_bin:
            own, start, end, total = done[timings[outcome]], wait_of[bins[outcome]], wait_of[bins[outcome] + 1], 0.0
            for time in range(times):
                total += chances[outcome, time] * (own[end[time]] - own[start[time]])
            found[outcome] = max(total, 0)
    return found, late
