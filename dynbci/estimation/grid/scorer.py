"""The probabilities of chosen cells under a grid observer."""

from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from dynbci.engines.outcomes import Solution
from dynbci.estimation.grid.passes import ANSWERS, Pass
from dynbci.estimation.likelihood import Values
from dynbci.estimation.space import Indices, Vector
from dynbci.observers.grid import Array

if TYPE_CHECKING:
    from dynbci.estimation.grid.likelihood import GridLikelihood


class Scorer:
    """The probabilities of some cells. It remembers recent solves, since most steps of a search change few of them."""

    def __init__(self, likelihood: "GridLikelihood", conditions: Indices, cells: dict[str, Array]) -> None:
        self.likelihood, self.conditions, self.bins = likelihood, conditions, cells["bin"]
        task, group_of_cell = likelihood.task, likelihood.group_of_condition[conditions]
        self.members = [np.flatnonzero(group_of_cell == index) for index in range(len(likelihood.groups))]
        self.passes = [
            Pass(task, stimuli, group.conditions.searchsorted(conditions[rows]), {a: cells[a][rows] for a in ANSWERS})
            for group, stimuli, rows in zip(likelihood.groups, likelihood.stimuli, self.members, strict=True)
        ]
        self._timing_group = likelihood.timing.group_of_condition[conditions]
        self.by_chance = np.where(cells["same"] < 0, 1.0, 0.5) / (task.bins + 1 if task.timed else 1)
        continuous = task.response == "continuous"
        for name in ANSWERS[1:]:
            asked = ~np.isnan(cells[name]) if continuous else cells[name] >= 0
            self.by_chance[asked] /= np.ptp(task.response_range) if continuous else len(task.buttons)
        self._solve_pass = lru_cache(maxsize=16 * len(self.passes))(self._solve_pass)  # type: ignore[method-assign]

    def _solve_pass(self, index: int, values: tuple[float, ...], resolution: float) -> Solution:
        group = self.likelihood.groups[index]
        process = self.likelihood.process(group, dict(zip(group.keys.values(), values, strict=True)), resolution)
        return self.passes[index].solve(process, resolution)

    def solve(self, params: Values, resolution: float) -> Solution:
        """P(last sample) per condition, and the chance of each cell's answers jointly with it."""
        likelihood = self.likelihood
        times = np.empty((len(likelihood.group_of_condition), likelihood.model.samples))
        chances = np.empty((len(self.conditions), likelihood.model.samples))
        for index, (group, rows) in enumerate(zip(likelihood.groups, self.members, strict=True)):
            values = tuple(group.values(params).values())
            times[group.conditions], chances[rows] = self._solve_pass(index, values, resolution)
        return Solution(times, chances)

    def probabilities(self, params: Values, resolution: float) -> Vector:
        likelihood = self.likelihood
        times, chances = self.solve(params, resolution)
        lapse = likelihood.lapses(params)[self.conditions]
        timed = np.vecdot(chances, likelihood.timing.bins(params)[self._timing_group, self.bins])
        probabilities = (1 - lapse) * timed + lapse * self.by_chance
        if likelihood.task.timed and likelihood.task.late == "removed":
            in_time = likelihood.rt_distribution(params, times)[:, :-1].sum(1)
            probabilities /= np.maximum(in_time, 1e-300)[self.conditions]
        return probabilities
