"""The expectations of the hidden quantities, given each trial's outcome.

A lapse or a miss says nothing of the decision, so its share of an outcome takes the average of the whole condition.
"""

from typing import NamedTuple

import numpy as np

from dynbci.data.questions import Array
from dynbci.engines import hidden
from dynbci.engines.vote_times import draws_on_clock
from dynbci.estimation.api import on_grid
from dynbci.estimation.covariates.interpolation import interpolated
from dynbci.estimation.covariates.likelihood import FINER, CovariateLikelihood
from dynbci.estimation.decisions.groups import Group, Wanted
from dynbci.estimation.grid.likelihood import GridLikelihood, queries_of, stimuli_of, with_slips
from dynbci.estimation.likelihood import Likelihood
from dynbci.estimation.space import Indices
from dynbci.observers.parts import Values

NAMES = ("p_common", "estimate_a", "estimate_v", "confidence")
#: An outcome that the model all but rules out takes the average of its condition, rather than the solver's rounding.
FLOOR = 1e-12


class Expectations(NamedTuple):
    """Per trial: the chance of a `stop` at each sample, that it `lapsed`, and the `values` of `NAMES`.

    `values` is (trial, sample, name) for a course, in which they stay as they were at the stop. Else it has one sample.
    """

    stop: Array
    lapsed: Array
    values: Array


def expectations(likelihood: Likelihood, params: Values, resolution: float, course: bool) -> Expectations:
    """With formulas, they are interpolated between a few values of the parameters, as the likelihood is."""
    plain = on_grid(getattr(likelihood, "plain", likelihood), confidence=False)
    (first, last), found = plain.layout.locations[[0, -1]], _at(plain, params, resolution, course)
    low, span = np.array([0, first, first, 0]), np.array([1, last - first, last - first, 1])
    if isinstance(likelihood, CovariateLikelihood):

        def evaluate(nodes: list[dict[str, float]], rows: Indices) -> Array:
            each = (_at(plain, likelihood.moved(params, node), resolution, course) for node in nodes)
            shares = ((stop, lapsed, (values - low) / span) for stop, lapsed, values in each)
            flat = [np.hstack([part[rows].reshape(len(rows), -1) for part in parts]) for parts in shares]
            return np.nan_to_num(flat).clip(0, 1)

        flat = interpolated(evaluate, likelihood.offsets(params), np.arange(len(found.stop)), FINER * resolution)
        stop, lapsed, shares = np.split(flat, found.stop.shape[1] + np.arange(2), axis=1)
        values = np.where(np.isnan(found.values), np.nan, low + span * shares.reshape(found.values.shape))
        found = Expectations(stop / stop.sum(1, keepdims=True), np.minimum(lapsed[:, 0], 1), values)
    return found._replace(values=found.values.clip(low, low + span))


def _at(likelihood: GridLikelihood, params: Values, resolution: float, course: bool) -> Expectations:
    task, conditions, columns = likelihood.task, likelihood.condition_of_trial, likelihood.columns
    # A late trial's answers count here, though a fit censors them.
    bins = likelihood.cells["bin"][likelihood.cell_of_trial]
    unanswered = np.isnan(np.where(columns["report"] == "", columns.get("same", np.nan), columns["response"]))
    answers = {q.name: q.coded(np.where(unanswered, np.nan, columns[q.name])) for q in likelihood.questions}
    lapse, miss = (rate[conditions] for rate in likelihood.stage.rates(params))
    chance = np.prod([question.chance(answers[question.name]) for question in likelihood.questions], axis=0)
    lapsed, longest = lapse * chance, task.window
    if task.timed:
        # An unanswered trial was missed, or slower than any that was answered. A lapse ends one bin past the window.
        longest = np.fmax.reduce(columns["rt"][~unanswered], initial=task.window)
        lapsed /= task.bins + 1
        lapsed[unanswered] *= max(1 - (longest - task.window) / task.edges[1], 0)
    missed = unanswered * miss / np.maximum(1 - miss, FLOOR)
    outcomes = _Outcomes(conditions, bins, unanswered, 1 - lapse, lapsed + missed + FLOOR)
    samples, order = len(likelihood.stage.onsets), np.argsort(conditions, kind="stable")
    stop, values = np.zeros((len(bins), samples)), np.zeros((len(bins), samples if course else 1, len(NAMES)))
    for index, group in enumerate(likelihood.groups):
        rows = order[likelihood.group_of_condition[conditions[order]] == index]
        wanted = Wanted(group.rows.searchsorted(conditions[rows]), {name: at[rows] for name, at in answers.items()})
        own = _Outcomes(*(column[rows] for column in outcomes))
        stop[rows], values[rows] = _of_group(likelihood, params, group, wanted, own, longest, resolution, course)
    # As in `simulate`, a missed trial may have lapsed too.
    total, lapsed = stop.sum(1), lapsed + missed * lapse
    return Expectations(stop / total[:, None], np.minimum(lapsed / total, 1), values / total[:, None, None])


class _Outcomes(NamedTuple):
    """For each trial. `decided` weighs the decisions that give its outcome, and `blind` all those of its condition."""

    conditions: Indices
    bins: Indices
    unanswered: Array
    decided: Array
    blind: Array


def _of_group(
    likelihood: GridLikelihood,
    params: Values,
    group: Group,
    wanted: Wanted,
    outcomes: _Outcomes,
    longest: float,
    resolution: float,
    course: bool,
) -> tuple[Array, Array]:
    """`stop` and `values` of the group's trials, times the probability of each one's outcome."""
    stage, task, stimuli, own = likelihood.stage, likelihood.task_of(group), stimuli_of(group), group.values(params)
    process, answers, bins = likelihood.process(group, own, resolution), wanted.answers, outcomes.bins
    queries = queries_of(wanted, task) if task.response == "continuous" else None
    by_button = stage.timing_of[outcomes.conditions]
    pressed = np.maximum(next(iter(answers.values())), 0) if by_button.shape[1] > 1 else 0
    timings, late = by_button[np.arange(len(bins)), pressed], np.flatnonzero(outcomes.unanswered)
    in_bins, size = stage.bins(params), len(hidden.QUANTITIES)
    if task.timed:  # One more bin, for the unanswered.
        done = stage.done_by(params, {}, np.arange(len(in_bins)), (longest - stage.clock)[:, None])
        in_bins = np.concatenate([in_bins, 1 - done.T[:, None]], axis=1)
    stop, at_stop, before = np.zeros((len(bins), process.samples)), *np.zeros((2, len(bins), process.samples, size))
    for sample, table, densities in hidden.moments(process, stimuli, task, resolution, queries, course):
        if len(stage.clock) == len(stage.onsets):
            waits = in_bins[:, :, sample, None]
        else:
            waits = in_bins @ draws_on_clock(process, task, stage.onsets[sample], stage.clock).T
        count, weights, draws = table.shape[:3]
        table = with_slips(table.reshape(count, weights * draws, *table.shape[3:]), own.get("slip", 0.0))
        if densities is None:
            decisions = wanted.of_table(table.transpose(0, 1, 3, 4, 2))
            presses, densities = decisions.presses, decisions.chances
        else:
            presses = table[..., 0, 0]
        presses = presses.reshape(count, weights, draws, -1)
        found = np.einsum("cwd,cd->cw", densities.reshape(-1, weights, draws), waits[timings, bins])
        # An unanswered trial may have been bound for any button, and each has its own chance of being late.
        slow = waits[by_button[late, : presses.shape[-1]], -1]
        found[late] = np.einsum("cwdb,cbd->cw", presses[wanted.conditions[late]], slow)
        found[found[:, 0] <= 0] = 0  # where the solver's ramps overshoot
        found = outcomes.decided[:, None] * found + outcomes.blind[:, None] * presses.sum((2, 3))[wanted.conditions]
        stop[:, sample], at_stop[:, sample] = found[:, 0], found[:, 1 : 1 + size]
        if course:
            before[:, process.first : sample] += found[:, 1 + size :].reshape(len(bins), -1, size)
    if course and process.first:
        prior = hidden.quantities(process, stimuli.take(slice(1)).belief(process, 0))
        before[:, : process.first] = stop.sum(1)[:, None, None] * np.ravel(prior)
    values = (before + at_stop.cumsum(1))[:, slice(None) if course else slice(-1, None)]
    if len(stimuli.modalities) == 1:
        values[..., [0, 2]] = np.nan
    if not task.buttons:
        values[..., 3] = np.nan
    return stop, values[..., [0, 2, 1, 3]] if stimuli.modalities[0] == "V" else values
