"""The likelihood of the dynamic and the static observer: solve, then add latency and lapses."""

from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from dynbci.data.task import Task
from dynbci.errors import InputError, check_size
from dynbci.estimation.grid import checks, predictions, simulation
from dynbci.estimation.grid.passes import ANSWERS, Group, group_conditions, stimuli_of
from dynbci.estimation.grid.scorer import Scorer
from dynbci.estimation.grid.timing import Timing
from dynbci.estimation.likelihood import Likelihood, Values
from dynbci.estimation.space import Indices, Vector
from dynbci.observers.base import Columns, Observer
from dynbci.observers.dynamic import GridObserver
from dynbci.observers.grid import Array, Space
from dynbci.observers.process import Process


class GridLikelihood(Likelihood):
    """Answers in `cells` are indices, -1 if not asked; continuous responses are values, NaN if not asked."""

    model: GridObserver
    coarse = 0.65

    def __init__(self, model: GridObserver, task: Task, columns: Columns) -> None:
        if "report" not in columns:
            model.space(task)  # says which observer takes left/right trials
            raise InputError("The trials have no report column.")
        super().__init__(model, task, columns)
        s_a, s_v, report = (self.conditions[name] for name in ("s_a", "s_v", "report"))
        self.grid = model.space(task, (float(np.nanmin([s_a, s_v])), float(np.nanmax([s_a, s_v]))))
        check_size(len(s_a) * model.samples * max(len(task.buttons), 1) ** (1 + task.both), "The solver's table")
        solved = [name for name in self.space.levels if name not in ("lapse", *model.timing_parameters)]
        kind = (report == "V") + 2 * (report == "") + 4 * np.isnan(s_a) + 8 * np.isnan(s_v)
        self.groups, self.group_of_condition = group_conditions(self.space, solved, kind)
        self.stimuli = [stimuli_of(self.conditions, group.conditions) for group in self.groups]
        self.timing = Timing(model, task, self.conditions, self.space)

    def outcomes_of(self, columns: Columns) -> dict[str, Array]:
        task, absent = self.task, np.full(len(columns["response"]), np.nan)
        answers = {name: columns.get(name, absent) for name in ANSWERS}
        outcomes = {"bin": np.zeros(len(absent), np.intp)}
        if task.timed:
            rts = columns["rt"]
            if (rts < 0).any():
                raise InputError(f"An RT is negative: {np.nanmin(rts):g}.")
            missed = np.isnan(answers["response"]) & (np.isnan(answers["same"]) | (columns["report"] != ""))
            outcomes["bin"] = np.where(missed, task.bins, task.edges.searchsorted(rts, "right") - 1)
            # A late trial is censored: it scores the late bin, whatever its answers.
            late = outcomes["bin"] == task.bins
            if task.late == "removed" and late.any():
                raise InputError('Some trials are late or missed, yet late="removed" says that there are none.')
            answers = {name: np.where(late, np.nan, values) for name, values in answers.items()}
        for name, values in answers.items():
            continuous = task.response == "continuous" and name != "same"
            outcomes[name] = (
                values if continuous else _indices(name, values, (0, 1) if name == "same" else task.buttons)
            )
        return outcomes

    def process(self, group: Group, params: Values, resolution: float = 1.0) -> Process:
        """A rough solve merges pairs of cells, where that moves no border and posteriors still span a cell."""
        values, space = group.values(params), self.grid
        if resolution < 0.5 and self._merged and not self.model.warp and self.model.prior.name == "gaussian":
            precision = self.model.samples * sum(values.get(name, np.inf) ** -2 for name in ("sigma_a", "sigma_v"))
            space = self._merged if precision * self._merged.cell_width**2 < 1.5 else space
        return self.model.process(values, self.task, space)

    @cached_property
    def _merged(self) -> Space | None:
        space = self.grid
        if (space.first_cells % 2).any() or len(space.locations) < 100:
            return None
        return Space(space.grid, tuple(space.buttons), space.refinement / 2)

    def lapses(self, params: Values) -> Vector:
        """The lapse rate of each condition."""
        levels = self.space.levels["lapse"]
        return np.array([params[key] for key in levels.keys])[levels.of_condition]

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self, self.condition_of_cell, self.cells)

    def probabilities(self, params: Values, resolution: float = 1.0) -> Vector:
        return self.scorer.probabilities(params, resolution)

    def rt_distribution(self, params: Values, times: Array) -> Array:
        """P(RT bin) as (condition, bin), from P(last sample) as (condition, sample)."""
        bins = self.timing.bins(params)
        chances = np.empty((len(times), bins.shape[1]))
        for group, matrix in zip(self.timing.groups, bins, strict=True):
            chances[group.conditions] = times[group.conditions] @ matrix.T
        lapse = self.lapses(params)[:, None]
        return (1 - lapse) * chances + lapse / bins.shape[1]

    def predict(self, params: Values, resolution: float = 1.0) -> xr.DataArray:
        return predictions.predict(self, params, resolution)

    def draw(self, params: Values, conditions: Indices, rng: np.random.Generator, **extras: bool) -> dict[str, Any]:
        return simulation.draw(self, params, conditions, rng, **extras)

    def diagnostics(self, params: Values) -> dict[str, float]:
        return checks.diagnostics(self, params)

    def warnings(self, params: Values, trials: xr.Dataset) -> list[str]:
        return checks.warnings(self, params, trials)

    def refined(self, params: Values) -> Observer | None:
        return checks.refined(self, params)


def _indices(name: str, values: Array, allowed: Any) -> Indices:
    """Where each value stands among the `allowed` ones, and -1 for NaN."""
    given = ~np.isnan(values)
    if not given.any():
        return np.full(len(values), -1)
    index = np.searchsorted(allowed, values)
    if (stray := given & (np.append(allowed, np.nan)[index] != values)).any():
        raise InputError(f"The {name} {values[stray][0]:g} is no button. The buttons are {tuple(allowed)}.")
    return np.where(given, index, -1)
