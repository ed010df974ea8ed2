"""Simulate, predict and score any observer."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr

from dynbci.data.design import Design
from dynbci.data.task import Task
from dynbci.data.trials import make_trials
from dynbci.errors import InputError, check_size
from dynbci.estimation.grid import predictions
from dynbci.estimation.grid.likelihood import GridLikelihood
from dynbci.estimation.left_right.likelihood import LeftRightLikelihood
from dynbci.estimation.likelihood import Likelihood
from dynbci.estimation.space import Params
from dynbci.observers.base import Columns, Observer
from dynbci.observers.dynamic import GridObserver

RESOLUTIONS = (0.25, 8.0)


def bind(model: Observer, trials: xr.Dataset) -> Likelihood:
    """The likelihood of `trials` under `model`, binned once for many evaluations."""
    if not isinstance(trials, xr.Dataset):
        raise InputError(f"Trials come from read_trials or simulate; this is a {type(trials).__name__}.")
    columns = {str(name): column.values for name, column in trials.variables.items() if column.dims == ("trial",)}
    return _likelihood(model, Task.of(trials), columns)


def bind_first(pairs: Iterable[tuple[Observer, xr.Dataset]]) -> Likelihood:
    """The first of these models and trials that go together. If none do, the error of the first, before any work."""
    problems = []
    for model, trials in pairs:
        try:
            model.refuse_milliseconds()
            return bind(model, trials)
        except InputError as error:
            problems.append(error)
    raise problems[0]


def bind_design(model: Observer, design: Design) -> Likelihood:
    """`model` on a design's conditions. `condition_of_trial` then maps the design's rows to its conditions."""
    if not isinstance(design, Design):
        raise InputError(f"Expected a Design, not a {type(design).__name__}. For trials use Design.from_trials.")
    return _likelihood(model, design.task, _columns(design))


def log_likelihood(model: Observer, params: Params, trials: xr.Dataset, *, resolution: float = 1.0) -> float:
    """The sum over trials of log P(outcome). A higher `resolution` is slower and more accurate."""
    likelihood = bind(model, trials)
    return likelihood.log_likelihood(likelihood.space.resolve(params), checked_resolution(resolution))


def predict(model: Observer, params: Params, design: Design, *, resolution: float = 1.0) -> xr.DataArray:
    """The probability of each outcome, as (condition, rt, response). The last RT bin, at infinity, is the late one."""
    likelihood = bind_design(model, design)
    predicted = likelihood.predict(likelihood.space.resolve(params), checked_resolution(resolution))
    return _on_design(predicted, likelihood, design)


def predict_confidence(model: Observer, params: Params, design: Design, *, resolution: float = 1.0) -> xr.Dataset:
    """The mean `confidence` of each cell of `predict`, and the cell's `probability` before slips and lapses.

    Confidence is the posterior mass nearest the chosen button. It is NaN where that probability is under 1e-6.
    """
    likelihood = _on_grid(bind_design(model, design), "Confidence")
    values = likelihood.space.resolve(params)
    predicted = predictions.predict_confidence(likelihood, values, checked_resolution(resolution))
    return _on_design(predicted, likelihood, design)


def simulate(
    model: Observer,
    params: Params,
    design: Design,
    repeats: int | None = None,
    seed: Any = 0,
    *,
    participant: str = "simulated",
    confidence: bool = False,
    trajectories: bool = False,
) -> xr.Dataset:
    """Simulated trials: `repeats` of each condition, or as many as the design's own `repeats` column says.

    A grid observer's trials also record their `samples`, and whether they were `forced` by the deadline or `lapsed`.
    `trajectories` adds the `posterior` and its summaries at each sample, NaN after the stop.
    """
    likelihood, columns = bind_design(model, design), _columns(design)
    model.refuse_milliseconds()
    values, own = likelihood.space.resolve(params), design.conditions.get("repeats", 1)
    if repeats is not None and (not isinstance(repeats, int | np.integer) or repeats < 1):
        raise InputError(f"repeats must be a whole number of at least 1, not {repeats!r}.")
    each = np.broadcast_to(np.rint(own if repeats is None else float(repeats)), len(design.conditions))
    check_size(each.sum() * (len(columns) + 3), "The simulated trials")
    rows = np.repeat(np.arange(len(each)), each.astype(int))
    arguments = values, likelihood.condition_of_trial[rows], np.random.default_rng(checked_seed(seed))
    if confidence or trajectories:
        grid = _on_grid(likelihood, "Confidence or trajectories")
        drawn = grid.draw(*arguments, confidence=confidence, trajectories=trajectories)
    else:
        drawn = likelihood.draw(*arguments)
    flat = {"participant": np.full(len(rows), None, object)} | {name: at[rows] for name, at in columns.items()}
    flat["participant"].fill(str(participant))
    trials = make_trials(flat | {name: array for name, array in drawn.items() if array.ndim == 1}, design.task)
    if trajectories:
        dims = ("trial", "sample", "location")
        trials = trials.assign({name: (dims[: a.ndim], a) for name, a in drawn.items() if a.ndim > 1})
        trials = trials.assign_coords(sample=np.arange(grid.model.samples) + 1, location=grid.grid.locations)
    if design.task.timed and design.task.late == "removed":
        return trials.isel(trial=drawn["rt"] < design.task.window)
    return trials


def checked_resolution(resolution: float) -> float:
    if not RESOLUTIONS[0] <= resolution <= RESOLUTIONS[1]:
        raise InputError(f"resolution must be between {RESOLUTIONS[0]:g} and {RESOLUTIONS[1]:g}, not {resolution}.")
    return float(resolution)


def checked_seed(seed: Any) -> Any:
    if seed is None or isinstance(seed, float | str) or (isinstance(seed, int | np.integer) and seed < 0):
        raise InputError(f"seed must be a whole number of at least 0, not {seed!r}.")
    return seed


def _likelihood(model: Observer, task: Task, columns: Columns) -> Likelihood:
    if not isinstance(model, Observer):
        raise InputError(f"The model must be an observer, such as DynamicObserver(), not {model!r}.")
    if isinstance(model, GridObserver):
        return GridLikelihood(model, task, columns)
    return LeftRightLikelihood(model, task, columns)


def _on_grid(likelihood: Likelihood, wanted: str) -> GridLikelihood:
    if not isinstance(likelihood, GridLikelihood):
        raise InputError(f"{wanted} can be had only from DynamicObserver and StaticObserver.")
    return likelihood


def _columns(design: Design) -> Columns:
    return {str(name): column.to_numpy() for name, column in design.conditions.items() if name != "repeats"}


def _on_design(predicted: Any, likelihood: Likelihood, design: Design) -> Any:
    labels = {name: ("condition", values) for name, values in _columns(design).items()}
    return predicted.isel(condition=likelihood.condition_of_trial).assign_coords(labels)
