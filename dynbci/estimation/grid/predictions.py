"""The whole distribution of a grid observer's outcomes, as labelled arrays."""

from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from dynbci.data.task import Task
from dynbci.engines.outcomes import solve_buttons
from dynbci.errors import InputError, check_size
from dynbci.estimation.grid.passes import ANSWERS
from dynbci.estimation.grid.scorer import Scorer
from dynbci.estimation.likelihood import Values
from dynbci.observers.grid import Array

if TYPE_CHECKING:
    from dynbci.estimation.grid.likelihood import GridLikelihood

POINTS_IN_RANGE = 64  # at which a continuous response's density is given; half as many for two reports


def predict(likelihood: "GridLikelihood", params: Values, resolution: float) -> xr.DataArray:
    """P(RT bin, answers) per condition. A question that a condition does not ask is spread evenly over its axis."""
    task, conditions = likelihood.task, likelihood.conditions
    axes, step = _answer_axes(task)
    shape = (len(conditions["s_a"]), *map(len, axes.values()))
    check_size(
        np.prod(shape, dtype=float) * max(likelihood.model.samples, (task.bins + 1) * task.timed), "A prediction"
    )
    condition, *indices = np.indices(shape).reshape(len(shape), -1)
    bisensory, located = ~np.isnan(conditions["s_a"] + conditions["s_v"]), conditions["report"] != ""
    asked = {"same": bisensory, "response": located, "response_other": bisensory & located}
    cells = {name: np.full(len(condition), np.nan if step and name != "same" else -1) for name in ANSWERS}
    spread, in_range = np.ones(len(condition)), np.ones(len(condition), bool)
    for (name, values), index in zip(axes.items(), indices, strict=True):
        answered, continuous = asked[name][condition], step and name != "same"
        cells[name][answered] = (values[index] if continuous else index)[answered]
        spread[~answered] /= len(values) * (step if continuous else 1)
        if continuous:
            in_range &= ~answered | (np.clip(values, *task.response_range) == values)[index]
    scorer = Scorer(likelihood, condition, cells | {"bin": np.zeros_like(condition)})
    times, chances = scorer.solve(params, resolution)
    joint = _over_time(likelihood, params, (chances * spread[:, None]).reshape(shape[0], -1, times.shape[1]))
    lapse = likelihood.lapses(params)[:, None, None]
    joint *= 1 - lapse
    joint += lapse * (scorer.by_chance * spread * in_range).reshape(shape[0], 1, -1)
    return _labelled(task, joint, axes, "density" if step else "probability")


def predict_confidence(likelihood: "GridLikelihood", params: Values, resolution: float) -> xr.Dataset:
    """The mean posterior mass of the chosen button per cell, and the cell's probability before slips and lapses."""
    task = likelihood.task
    if task.response != "buttons":
        raise InputError("Confidence is the posterior mass of the chosen button, so it needs buttons.")
    shape = (len(likelihood.group_of_condition), len(task.buttons), likelihood.model.samples)
    check_size(np.prod(shape[:2], dtype=float) * (task.bins + 1), "A prediction")
    joint = {}
    for weighted in (False, True):
        table = np.empty(shape)
        for group, stimuli in zip(likelihood.groups, likelihood.stimuli, strict=True):
            solution = solve_buttons(likelihood.process(group, params), stimuli, task, resolution, weighted)
            table[group.conditions] = solution.outcomes.sum((2, 4)).swapaxes(1, 2)
        joint[weighted] = _labelled(task, _over_time(likelihood, params, table), {"response": task.buttons}, "")
    confidence = joint[True] / joint[False].where(joint[False] > 1e-6)
    return xr.Dataset({"confidence": confidence.clip(0, 1), "probability": joint[False]})


def _answer_axes(task: Task) -> tuple[dict[str, Array], float]:
    """The values of each answer, and their spacing if they are points on a continuous scale."""
    values, step = np.array(task.buttons), 0.0
    if task.response == "continuous":
        points = POINTS_IN_RANGE // (1 + task.both)
        step = float(np.ptp(task.response_range)) / points
        values = task.response_range[0] + step * (np.arange(-points // 2, 3 * points // 2) + 0.5)
    axes = {"response": values} if task.response != "none" else {}
    return axes | ({"response_other": values} if task.both else {}) | (
        {"same": np.arange(2)} if task.unity else {}
    ), step


def _over_time(likelihood: "GridLikelihood", params: Values, chances: Array) -> Array:
    """(condition, answers, sample) to (condition, RT bin, answers)."""
    bins = likelihood.timing.bins(params)
    joint = np.empty((len(chances), bins.shape[1], chances.shape[1]))
    for group, matrix in zip(likelihood.timing.groups, bins, strict=True):
        joint[group.conditions] = matrix @ chances[group.conditions].swapaxes(1, 2)
    return joint


def _labelled(task: Task, joint: Array, axes: dict, name: str) -> xr.DataArray:
    if task.timed:
        axes = {"rt": np.append((task.edges[1:] + task.edges[:-1]) / 2, np.inf)} | axes
    values = joint.reshape(len(joint), *map(len, axes.values()))
    return xr.DataArray(values, {dim: np.asarray(at) for dim, at in axes.items()}, ("condition", *axes), name)
