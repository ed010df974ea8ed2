"""From the sample at which the observer stops to the RT. None of this needs a new solve."""

from collections.abc import Mapping

import numpy as np

from dynbci.data.task import Task
from dynbci.errors import InputError
from dynbci.estimation.grid.passes import Group, group_conditions
from dynbci.estimation.space import Indices, ParameterSpace
from dynbci.observers.base import Columns
from dynbci.observers.dynamic import GridObserver
from dynbci.observers.grid import Array


class Timing:
    """RT = onset of the last sample + `latency_shift` + latency * exp(`latency_disparity` * disparity / span)."""

    def __init__(self, model: GridObserver, task: Task, conditions: Columns, space: ParameterSpace) -> None:
        self.model, self.task = model, task
        self.onsets = model.step * np.arange(model.samples)
        disparity = np.nan_to_num(np.abs(conditions["s_a"] - conditions["s_v"])) * model.latency_disparity
        self.groups, self.group_of_condition = group_conditions(space, model.timing_parameters, disparity)
        span = np.ptp(task.response_range)
        self._disparities = [disparity[group.conditions[0]] / span for group in self.groups]

    def bins(self, params: Mapping[str, float]) -> Array:
        """P(RT bin | last sample) as (group, bin, sample), the late bin last. Without RTs there is one bin."""
        if not self.task.timed:
            return np.ones((1, 1, len(self.onsets)))
        latency, waits = self.model.latency, self.task.edges[:, None] - self.onsets
        below = np.zeros((len(self.groups), len(waits) + 1, len(self.onsets)))
        below[:, -1] = 1
        for group, disparity, out in zip(self.groups, self._disparities, below, strict=True):
            values, shift, stretch = self._terms(group, disparity, params)
            started = waits > shift
            out[:-1][started] = latency.function((waits[started] - shift) / stretch, self.model.step, **values)
        chances = np.diff(below, axis=1)
        if not chances.min() > -1e-12:
            raise InputError(f"The latency {latency.name} must return a distribution function, rising from 0 to 1.")
        return np.maximum(chances, 0)

    def draw(self, params: Mapping[str, float], conditions: Indices, samples: Array, rng: np.random.Generator) -> Array:
        rts, groups = self.onsets[samples - 1], self.group_of_condition[conditions]
        for index, (group, disparity) in enumerate(zip(self.groups, self._disparities, strict=True)):
            values, shift, stretch = self._terms(group, disparity, params)
            trials = np.flatnonzero(groups == index)
            rts[trials] += shift + stretch * self.model.latency.draw(rng, len(trials), self.model.step, **values)
        return rts

    def _terms(
        self, group: Group, disparity: float, params: Mapping[str, float]
    ) -> tuple[dict[str, float], float, float]:
        values = group.values(params)
        stretch = np.exp(values.get("latency_disparity", 0.0) * disparity)
        return self.model.latency.own(values), values.get("latency_shift", 0.0), stretch
