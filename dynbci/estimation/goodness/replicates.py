"""A fit's trials beside replicates of them, which are simulated from the fit."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dynbci.data.questions import ANSWERS, Columns
from dynbci.data.task import Task
from dynbci.data.trials import make_trials
from dynbci.errors import InputError
from dynbci.estimation.api import bind
from dynbci.estimation.likelihood import Likelihood
from dynbci.estimation.result import Fit
from dynbci.estimation.search.uncertainty import at_bounds
from dynbci.estimation.space import Indices, Vector
from dynbci.observers.parts import Values

#: Each trial gets as many replicates as make this many in all, within `REPLICATES`.
SIMULATED = 16_000
REPLICATES = (3, 15)
#: The step of the scores' finite differences, as a share of a parameter's range.
STEP = 1e-3


@dataclass(frozen=True)
class Replicates:
    """Versions of one experiment. Version 0 is the observed one.

    Attributes:
        task: The task of the trials.
        columns: Every column of the observed trials, with an entry per trial even where rows hold counts.
        conditions: The names of the columns that the model tells apart.
        condition: Each trial's condition.
        outcomes: As (version, trial): the answers, and with RTs the RT bin `rt` and `missed`. NaN is no answer.
        scores: As (version, trial, parameter): the slopes of log P(outcome), less their mean over the versions.
    """

    task: Task
    columns: Columns
    conditions: tuple[str, ...]
    condition: Indices
    outcomes: dict[str, Vector]
    scores: Vector


def replicate(fit: Fit, rng: np.random.Generator) -> Replicates:
    """The trials of `fit`, and simulations of each under its own condition."""
    likelihood = bind(fit.model, fit.trials)
    task, params = likelihood.task, likelihood.space.resolve(fit.params)
    rows = np.repeat(np.arange(len(likelihood.condition_of_trial)), _whole_counts(likelihood))
    columns = {name: values[rows] for name, values in likelihood.columns.items()}
    condition = likelihood.condition_of_trial[rows]
    versions = 1 + int(np.clip(SIMULATED // len(rows), *REPLICATES))
    drawn = _draw(likelihood, params, np.tile(condition, versions - 1), rng)

    missed = np.zeros(len(rows), bool)
    if task.timed:
        missed = likelihood.cells["bin"][likelihood.cell_of_trial[rows]] == task.bins
    stacked = {name: np.tile(columns[name], versions) for name in ("participant", *likelihood.conditions)}
    for name in (name for name in ANSWERS if name in columns):
        asked = np.tile(_asked(columns[name], missed, condition), versions - 1)
        stacked[name] = np.append(columns[name], np.where(asked, drawn[name], np.nan))
    if task.timed:
        stacked["rt"] = np.append(columns["rt"], drawn["rt"])
    together = bind(fit.model, make_trials(stacked, task))

    outcomes = {name: stacked[name] for name in ANSWERS if name in stacked}
    if task.timed:
        # The model is asked for no more than it was fitted to: an RT's bin, and no answer of a late trial.
        outcomes["rt"] = together.cells["bin"][together.cell_of_trial]
        late = outcomes["rt"] == task.bins
        outcomes = {name: np.where(late, np.nan, values) for name, values in outcomes.items()} | {"missed": 1.0 * late}
    scores = _scores(fit, likelihood, together)[together.cell_of_trial].reshape(versions, len(rows), -1)
    outcomes = {name: values.reshape(versions, -1) for name, values in outcomes.items()}
    return Replicates(task, columns, tuple(likelihood.conditions), condition, outcomes, scores - scores.mean(0))


def _whole_counts(likelihood: Likelihood) -> Indices:
    counts = likelihood.columns.get("count", np.ones(len(likelihood.condition_of_trial)))
    if not np.allclose(counts, np.rint(counts), rtol=0, atol=1e-6):
        raise InputError("The goodness of fit needs whole trials, but some of these counts are fractions.")
    return np.rint(counts).astype(np.intp)


def _draw(likelihood: Likelihood, params: Values, conditions: Indices, rng: np.random.Generator) -> Columns:
    """A trial for each of `conditions`. Where late trials were removed from the data, late ones are drawn again."""
    task, drawn = likelihood.task, likelihood.draw(params, conditions, rng)
    tries = 1
    while task.timed and task.late == "removed" and len(late := np.flatnonzero(~(drawn["rt"] < task.window))):
        tries *= 4
        if tries * len(late) > 100 * max(len(conditions), SIMULATED):
            raise InputError("The fit cannot be simulated, since in some conditions it is hardly ever in time.")
        rows = np.repeat(late, tries)
        again = likelihood.draw(params, conditions[rows], rng)
        in_time = np.flatnonzero(again["rt"] < task.window)
        filled, first = np.unique(rows[in_time], return_index=True)
        for name, values in again.items():
            drawn[name][filled] = values[in_time[first]]
    return drawn


def _asked(answers: Vector, missed: NDArray[np.bool_], condition: Indices) -> NDArray[np.bool_]:
    """Whether each trial asked this question. A missed trial does not show it, so it goes by others of its kind."""
    asked = pd.Series(np.where(missed, np.nan, ~np.isnan(answers)))
    return asked.groupby(condition).ffill().fillna(float(asked.mean() > 0.5)).to_numpy(bool)


def _scores(fit: Fit, likelihood: Likelihood, together: Likelihood) -> Vector:
    """The slopes of log P as (cell of `together`, parameter), for the parameters that a new fit could move."""
    space, fitted = likelihood.space, together.space.resolve(fit.params)
    x = space.coordinates(fit.params)
    held = at_bounds(space, x)

    def logs(at: Vector) -> Vector:
        chances = together.probabilities(fitted | space.params(at), likelihood.coarse * fit.resolution)
        return np.log(np.where(chances > 0, chances, np.nan))

    here = logs(x)
    steps = [step for key, step in zip(space.free, STEP * np.eye(len(x)), strict=True) if key not in held]
    slopes = np.array([logs(x + step) - here for step in steps]).reshape(len(steps), len(here)) / STEP
    return np.nan_to_num(slopes.T)
