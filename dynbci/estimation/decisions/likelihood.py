"""An observer's decisions, group by group, passed through the response stage."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np
import xarray as xr

from dynbci.data.questions import ANSWERS, Array, Columns, Scale
from dynbci.data.task import Task
from dynbci.errors import InputError, check_size
from dynbci.estimation.decisions.groups import Decisions, Group, Wanted, group_conditions
from dynbci.estimation.decisions.response_stage import ResponseStage
from dynbci.estimation.decisions.shifts import Shifted
from dynbci.estimation.decisions.unmodelled import unmodelled_columns
from dynbci.estimation.likelihood import Likelihood
from dynbci.estimation.space import Indices, Vector
from dynbci.observers.deciding import DecisionObserver
from dynbci.observers.parts import RESPONSE_STAGE, Values

#: The share of trials that must decide at their group's usual time for a fit to be static in effect.
COLLAPSED = 0.97


class DecisionLikelihood(Likelihood):
    """`cells` holds each outcome's RT `bin`, and the code of its answer to each of the task's questions."""

    model: DecisionObserver

    def __init__(self, model: DecisionObserver, task: Task, columns: Columns) -> None:
        if "report" not in columns:
            raise InputError("These are left/right trials with no report column. Fit them with SamplingObserver.")
        self.questions = task.questions
        super().__init__(model, task, columns)
        solved = [name for name in self.space.levels if name not in model.named(*RESPONSE_STAGE)]
        self.groups, self.group_of_condition = group_conditions(self.conditions, self.space, solved)
        self.stage = ResponseStage(model, task, self.conditions, self.space)
        size = len(self.group_of_condition) * len(self.stage.clock) * max(len(task.buttons), 1) ** (1 + task.both)
        check_size(size, "The table of decisions")
        self.direct = self.stage.direct

    def _idle(self) -> tuple[str, ...]:
        return ("miss",) if "response" in self.columns and not _missed(self.columns).any() else ()

    def outcomes_of(self, columns: Columns) -> dict[str, Array]:
        task, missed = self.task, _missed(columns)
        bins, late = np.zeros(len(missed), np.intp), np.False_
        if task.timed:
            if (columns["rt"] < 0).any():
                raise InputError(f"An RT is negative: {np.nanmin(columns['rt']):g}.")
            bins = np.where(missed, task.bins, task.edges.searchsorted(columns["rt"], "right") - 1)
            late = bins == task.bins
            if task.late == "removed" and late.any():
                raise InputError('Some trials are late or missed, yet late="removed" says that there are none.')
        # A late trial is censored: it scores the late bin, whatever its answers.
        return {"bin": bins} | {q.name: q.coded(np.where(late, np.nan, columns[q.name])) for q in self.questions}

    def solve(self, group: Group, values: Values, wanted: Wanted, resolution: float) -> Decisions:
        """The decisions of one group at its parameters' `values`."""
        return wanted.of_table(self._table(group, values))

    def decide(self, group: Group, values: Values, rows: Indices, rng: np.random.Generator) -> dict[str, Array]:
        """Simulated decisions in some of a group's conditions: the number of their time, from 1, and their answers."""
        table = self._table(group, values)
        limits, draws = table.reshape(len(table), -1).cumsum(1), rng.random(len(rows))
        # Each condition's limits are lifted above the one before, so that one search serves all.
        found = (limits / limits[:, -1:] + np.arange(len(table))[:, None]).ravel().searchsorted(rows + draws, "right")
        _, time, *codes = np.unravel_index(found, table.shape)
        answers = {q.name: q.points[0][codes[ANSWERS.index(q.name)]] for q in self.questions}
        return {"samples": time + 1, **answers}

    def _table(self, group: Group, values: Values) -> Array:
        if any(isinstance(question, Scale) for question in self.questions):
            raise InputError(f"The observer {self.model.name} chooses among buttons, but responses are continuous.")
        sizes = {question.name: len(question.points[0]) for question in self.questions}
        shape = (len(group.rows), len(self.stage.onsets))
        table = np.asarray(self.model.decide(values, self.task, group.conditions), float)
        if table.shape != (due := (*shape, *sizes.values())):
            raise InputError(f"decide of {self.model.name} returned the shape {table.shape} where {due} was due.")
        if not (table.min() >= 0 and np.abs(table.sum(tuple(range(1, table.ndim))) - 1).max() < 1e-3):
            raise InputError(f"decide of {self.model.name} must return probabilities that sum to 1 in each condition.")
        return table.reshape(*shape, *(sizes.get(name, 1) for name in ANSWERS))

    def decisions_for(self, conditions: Indices, cells: Columns) -> Callable[[Values, float], Decisions]:
        """A function that solves for these outcomes. It remembers recent solves, as a search changes few at a time."""
        members = [np.flatnonzero(self.group_of_condition[conditions] == index) for index in range(len(self.groups))]
        wanted = [
            Wanted(group.rows.searchsorted(conditions[own]), {q.name: cells[q.name][own] for q in self.questions})
            for group, own in zip(self.groups, members, strict=True)
        ]
        keys = list(dict.fromkeys(key for group in self.groups for key in group.keys.values()))
        outcome_at, condition_at = (np.concatenate(at).argsort() for at in (members, [g.rows for g in self.groups]))

        @lru_cache(maxsize=16 * len(self.groups))
        def of_group(index: int, values: tuple[tuple[str, float], ...], resolution: float) -> Decisions:
            return self.solve(self.groups[index], dict(values), wanted[index], resolution)

        @lru_cache(maxsize=2)
        def of_all(values: tuple[float, ...], resolution: float) -> Decisions:
            params, times = dict(zip(keys, values, strict=True)), len(self.stage.clock)
            # The stage runs along time, so that is the last axis in memory.
            presses = np.zeros((len(self.group_of_condition), self.stage.timing_of.shape[1], times)).swapaxes(1, 2)
            parts = [of_group(at, tuple(g.values(params).items()), resolution) for at, g in enumerate(self.groups)]
            for group, part in zip(self.groups, parts, strict=True):
                presses[group.rows, :, : part.presses.shape[2]] = part.presses
            chances = np.concatenate([part.chances for part in parts]).take(outcome_at, axis=0)
            stops = [part.stops for part in parts if part.stops is not None]
            return Decisions(presses, chances, np.concatenate(stops).take(condition_at, axis=0) if stops else None)

        return lambda params, resolution: of_all(tuple(params[key] for key in keys), resolution)

    @cached_property
    def decisions(self) -> Callable[[Values, float], Decisions]:
        """`decisions(params, resolution)` for the outcomes of the trials."""
        return self.decisions_for(self.condition_of_cell, self.cells)

    @cached_property
    def _observed(self) -> tuple[Indices, Vector]:
        """Each outcome's timing, and its chance under a lapse."""
        return self._timings(self.condition_of_cell, self.cells), self._by_chance(self.cells)

    def probabilities(self, params: Values, resolution: float = 1.0) -> Vector:
        return self.scored(params, self.decisions(params, resolution))

    def at_offsets(
        self, params: Sequence[Values], cells: Indices, offsets: Mapping[str, Vector], resolution: float
    ) -> Array:
        changed = {key.name for key in self.space.keys if params[0][key] != params[-1][key]}
        shifts, stage = self._shifts(len(params)), self.model.named(*RESPONSE_STAGE)
        if shifts and changed & shifts.columns.keys() and changed <= {*shifts.columns, *stage}:
            decided = zip(params, shifts(params, resolution), strict=True)
        else:
            decided = zip(params, (self.decisions(each, resolution) for each in params), strict=True)
        if not offsets:
            return np.array([self.scored(*each) for each in decided])[:, cells]
        return np.array([self._scored_with(*each, cells, offsets) for each in decided])

    @cached_property
    def _shifts(self) -> Callable[[int], Shifted | None]:
        columns = {part.parameters[0].name: part.shifts for part in self.model.parts if part.shifts}
        return cache(lambda copies: Shifted(self, columns, copies) if columns and copies > 1 else None)

    def scored(self, params: Values, decisions: Decisions) -> Vector:
        """The probability of each cell, once `decisions` have passed through the response stage."""
        (timings, by_chance), conditions, bins = self._observed, self.condition_of_cell, self.cells["bin"]
        if not self.task.timed:
            lapse = self.stage.rates(params)[0][conditions]
            return (1 - lapse) * decisions.chances.sum(1) + lapse * by_chance
        in_time, late = self.stage.in_bins(params, decisions.chances, timings, bins, decisions.presses)
        return self.stage.with_lapses(params, in_time, late[conditions], by_chance, conditions, bins)

    def _scored_with(
        self, params: Values, decisions: Decisions, cells: Indices, offsets: Mapping[str, Vector]
    ) -> Vector:
        """`scored` for `cells` that each have a latency of their own."""
        timings, by_chance = self._observed
        conditions, bins = self.condition_of_cell[cells], self.cells["bin"][cells]
        in_time = self.stage.in_own_bins(params, offsets, decisions.chances[cells], timings[cells], bins)
        late, rows = np.zeros(len(cells)), np.flatnonzero((bins == self.task.bins) | (self.task.late == "removed"))
        if len(rows):
            own = {name: values[rows] for name, values in offsets.items()}
            late[rows] = self.stage.own_late(params, own, decisions.presses[conditions[rows]], conditions[rows])
        return self.stage.with_lapses(params, in_time, late, by_chance[cells], conditions, bins)

    def rt_distribution(self, params: Values, resolution: float = 1.0) -> Array:
        """P(RT bin) as (condition, bin)."""
        presses = self.decisions(params, resolution).presses
        joint = self.over_time(params, presses.swapaxes(1, 2), self.stage.timing_of).sum(2, keepdims=True)
        return self._with_lapses(params, joint, 1 / joint.shape[1])[..., 0]

    def over_time(self, params: Values, chances: Array, timings: Indices) -> Array:
        """From (condition, answers, decision time) to (condition, RT bin, answers), before lapses and misses."""
        bins = self.stage.bins(params)
        joint = np.empty((*timings.shape, bins.shape[1]))
        for timing, matrix in enumerate(bins):
            joint[timings == timing] = chances[timings == timing] @ matrix.T
        return np.ascontiguousarray(joint.swapaxes(1, 2))

    def predict(self, params: Values, resolution: float = 1.0) -> xr.DataArray:
        """P(RT bin, answers) per condition. What a condition does not ask is spread evenly over its axis."""
        task, axes = self.task, {question.name: question.points[0] for question in self.questions}
        shape = (len(self.group_of_condition), *map(len, axes.values()))
        check_size(
            np.prod(shape, dtype=float) * max(len(self.stage.clock), (task.bins + 1) * task.timed), "A prediction"
        )
        conditions, *indices = np.indices(shape).reshape(len(shape), -1)
        cells, spread, guessed = {}, np.ones(len(conditions)), np.ones(len(conditions), bool)
        for question, index in zip(self.questions, indices, strict=True):
            (points, step), asked = question.points, question.asked(self.conditions)[conditions]
            codes = cells[question.name] = question.coded(np.where(asked, points[index], np.nan))
            spread[~asked] /= len(points) * step
            if isinstance(question, Scale):
                spread[question.is_end(codes)] /= step
                guessed &= ~((codes < question.low) | (codes > question.high))
        chances = self.decisions_for(conditions, cells)(params, resolution).chances * spread[:, None]
        timings = self._timings(conditions, cells).reshape(shape[0], -1)
        joint = self.over_time(params, chances.reshape(*timings.shape, -1), timings)
        by_chance = (self._by_chance(cells) * spread * guessed).reshape(shape[0], 1, -1)
        continuous = any(isinstance(question, Scale) for question in self.questions)
        return self.labelled(
            self._with_lapses(params, joint, by_chance), axes, "density" if continuous else "probability"
        )

    def labelled(self, joint: Array, axes: dict[str, Any], name: str) -> xr.DataArray:
        if self.task.timed:
            axes = {"rt": np.append((self.task.edges[1:] + self.task.edges[:-1]) / 2, np.inf)} | axes
        values = joint.reshape(len(joint), *map(len, axes.values()))
        return xr.DataArray(values, {dim: np.asarray(at) for dim, at in axes.items()}, ("condition", *axes), name)

    def draw(self, params: Values, conditions: Indices, rng: np.random.Generator, **extras: bool) -> dict[str, Any]:
        size, group_of_trial = len(conditions), self.group_of_condition[conditions]
        trials = {name: np.full(size, np.nan) for name in ("response", *(q.name for q in self.questions))}
        trials["samples"] = np.zeros(size, np.int16)
        for index, group in enumerate(self.groups):
            unasked = [question.name for question in self.questions if not question.asked(group.conditions)[0]]
            members = np.flatnonzero(group_of_trial == index)
            for rows in np.split(members, np.arange(2**16, len(members), 2**16)) if len(members) else ():
                decided = self.decide(
                    group, group.values(params), group.rows.searchsorted(conditions[rows]), rng, **extras
                )
                for name in (name for name in decided if name not in unasked):
                    if name not in trials:
                        trials[name] = np.full((size, *decided[name].shape[1:]), np.nan, decided[name].dtype)
                    trials[name][rows] = decided[name]
        trials["forced"] = trials["samples"] == len(self.stage.onsets)
        self.stage.draw(params, conditions, trials, rng)
        return trials

    @cached_property
    def trials_per_condition(self) -> Array:
        return np.bincount(self.condition_of_cell, self.counts)

    def diagnostics(self, params: Values, resolution: float = 1.0) -> dict[str, float]:
        rts = self.rt_distribution(params, resolution) if self.task.timed else None
        found = timing_summary(self, self.decisions(params, resolution).times, rts)
        return found | {"usual_stop_share": float(self._usual_stop_share(params))}

    def warnings(self, params: Values, trials: xr.Dataset) -> list[str]:
        found = []
        if len(self.stage.onsets) > 1 and self._usual_stop_share(params) > COLLAPSED:
            found.append(
                "Nearly every trial of a kind stops at the same sample, so this fit is in effect the static model. "
                "It is no evidence of accumulation."
            )
        return found + (rt_warnings(self, self.rt_distribution(params)) if self.task.timed else [])

    def _usual_stop_share(self, params: Values) -> float:
        """The share of trials that decide at the likeliest time of their group. A latency alone could give that."""
        by_time = self.trials_per_condition[:, None] * self.decisions(params, 1.0).times
        return sum(by_time[group.rows].sum(0).max() for group in self.groups) / self.counts.sum()

    def _timings(self, conditions: Indices, cells: Columns) -> Indices:
        timing_of = self.stage.timing_of
        return timing_of[conditions, np.maximum(cells[self.questions[0].name], 0) if timing_of.shape[1] > 1 else 0]

    def _by_chance(self, cells: Columns) -> Vector:
        """The chance of each outcome under a lapse."""
        answers = np.prod([question.chance(cells[question.name]) for question in self.questions], axis=0)
        return answers / (self.task.bins + 1 if self.task.timed else 1)

    def _with_lapses(self, params: Values, joint: Array, by_chance: Any) -> Array:
        """Mix lapses and misses into (condition, RT bin, answers). A miss is late, with its answers spread evenly."""
        lapse, miss = (rate[:, None, None] for rate in self.stage.rates(params))
        joint *= (1 - miss) * (1 - lapse)
        joint += (1 - miss) * lapse * by_chance
        joint[:, -1:] += miss * joint.shape[1] * by_chance
        return joint


def timing_summary(likelihood: Likelihood, times: Array, rts: Array | None) -> dict[str, float]:
    """A fit's diagnostics, from each condition's distribution of decision `times` and of `rts`."""
    conditions, counts, task = likelihood.condition_of_cell, likelihood.counts, likelihood.task
    trials = np.bincount(conditions, counts) / counts.sum()
    by_sample = trials @ times
    found = {"mean_samples": by_sample @ np.arange(1, len(by_sample) + 1), "forced_share": by_sample[-1]}
    if rts is not None:
        bins = likelihood.cells["bin"]
        found["late_predicted"] = trials @ rts[:, -1]
        found["late_observed"] = counts[bins == task.bins].sum() / counts.sum()
        if task.late == "removed":
            rts = rts / rts[:, :-1].sum(1, keepdims=True)
        found["log_likelihood_rt"] = counts @ np.log(np.maximum(rts[conditions, bins], 1e-300))
    return {name: float(value) for name, value in found.items()}


def rt_warnings(likelihood: Likelihood, rts: Array) -> list[str]:
    """Of columns that predict RT beyond `rts`, each condition's distribution."""
    ranks = (rts.cumsum(1) - rts / 2)[likelihood.condition_of_cell, likelihood.cells["bin"]][likelihood.cell_of_trial]
    modelled = {column for name in likelihood.space.levels for column in likelihood.model.varies_by.get(name, ())}
    answered = ~_missed(likelihood.columns)
    others = {name: column[answered] for name, column in likelihood.columns.items() if name not in modelled}
    return unmodelled_columns(ranks[answered], others)


def _missed(columns: Columns) -> Array:
    return np.isnan(columns["response"]) & (np.isnan(columns.get("same", np.nan)) | (columns["report"] != ""))
