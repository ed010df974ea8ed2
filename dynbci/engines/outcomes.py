"""What the observer answers where it stops, integrated over each condition's running means."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from dynbci.data.task import Task
from dynbci.engines import ramps
from dynbci.engines.gaussians import response_densities
from dynbci.engines.lattice_belief import LatticeBelief
from dynbci.engines.solver import Stop, stops
from dynbci.engines.stimuli import Stimuli
from dynbci.observers.grid import Array
from dynbci.observers.process import Process
from dynbci.observers.readouts import MAP

MOST_REFINEMENT = 4.0

Reader = Callable[[Process, LatticeBelief], list[Array]]


class Queries(NamedTuple):
    """Outcomes on a continuous scale: the condition, `same` (-1: not asked) and both responses (NaN: not asked)."""

    conditions: Array
    same: Array
    responses: Array


class Solution(NamedTuple):
    """P(stop at each sample) as (condition, sample), and the chance of each outcome jointly with that."""

    times: Array
    outcomes: Array


def solve_buttons(
    process: Process, stimuli: Stimuli, task: Task, resolution: float, confidence: bool = False
) -> Solution:
    """Outcomes are (condition, sample, same, button, other button), with length 1 for what the task does not ask.

    With `confidence`, each is weighted by the posterior mass of its button.
    """
    buttons = len(task.buttons) if task.response == "buttons" else 1
    shape = (2 if task.unity else 1, buttons, buttons if task.both else 1)
    table = np.zeros((len(stimuli), process.samples, *shape))
    for stop in stops(process, stimuli, resolution):
        first = _choices(process, stop.belief) if buttons > 1 else [np.ones((1, 1, 1, 1), np.float32)]
        if confidence:
            first = [choices * np.moveaxis(stop.belief.button_masses, -1, 0) for choices in first]
        second = _other_report(_choices, process, stop.belief) if task.both else None
        for common, mass in enumerate(_by_structure(process, stop, task)):
            planes = (first[common % len(first)] * mass)[:, None]
            if second:
                planes = planes * second[common % len(second)]
            table[:, stop.samples, common * task.unity] += stop.lattice.integrate(planes).transpose(3, 2, 0, 1)
    # Ramps overshoot a little, so cells that are all but impossible can come out just below zero.
    np.maximum(table, 0, out=table)
    if not confidence:
        table /= table.sum((1, 2, 3, 4), keepdims=True)
    return Solution(table.sum((2, 3, 4)), table)


def solve_continuous(process: Process, stimuli: Stimuli, task: Task, resolution: float, queries: Queries) -> Solution:
    """Outcomes are densities, as (query, sample)."""
    noise = process.values["motor_noise"]
    if task.both:
        # Two fused reports differ by motor noise alone, a ridge that the lattice must resolve.
        resolution *= np.clip(0.35 * min(sense.sigma for sense in process.senses.values()) / noise, 1, MOST_REFINEMENT)
    times, densities = np.zeros((len(stimuli), process.samples)), np.zeros((len(queries.same), process.samples))
    for stop in stops(process, stimuli, resolution):
        lattice = stop.lattice
        times[:, stop.samples] = stop.share.T
        reports = [process.answers(stop.belief)]
        if task.both:
            reports.append(_other_report(Process.answers, process, stop.belief))
        for common, masses in enumerate(_by_structure(process, stop, task)):
            asked = queries.same != 1 - common if task.unity else slice(None)
            rows = lattice.rows.weights[:, lattice.row_of[queries.conditions[asked]]]
            columns = lattice.columns.weights[:, lattice.column_of[queries.conditions[asked]]]
            for index, mass in enumerate(masses):
                estimates = _planes(np.array([answers[common % len(answers)][index] for answers in reports]))
                slopes = np.array([ramps.slopes(estimate, True) for estimate in estimates])
                weights = np.ascontiguousarray(rows[index]), np.ascontiguousarray(columns[index])
                found = response_densities(mass, estimates, slopes, noise, queries.responses[asked], *weights)
                densities[asked, stop.samples.start + index] += found
    times = np.maximum(times, 0)
    return Solution(times / times.sum(1, keepdims=True), np.maximum(densities, 0))


def _by_structure(process: Process, stop: Stop, task: Task) -> list[Array]:
    """The stopping mass, split by the inferred causal structure if any answer depends on that."""
    if process.readout.structure == "none" and not task.unity:
        return [stop.mass]
    common = stop.belief.p_common.astype(np.float32)
    if process.readout.structure != "matching":
        log_odds = np.log((common + np.float32(1e-6)) / (1 - common + np.float32(1e-6)))
        common = _above(log_odds)
    return [stop.mass * (1 - common), stop.mass * common]


def _other_report(read: Reader, process: Process, belief: LatticeBelief) -> list[Array]:
    other = belief.swapped()
    return [values if other is belief else values.swapaxes(-1, -2) for values in read(process, other)]


def _choices(process: Process, belief: LatticeBelief) -> list[Array]:
    """P(button) as (button, sample, row, column), for each of the readout's answers."""
    if process.readout == MAP:
        beyond = [_above(belief.map_margins)]
    else:
        beyond = [_beyond_borders(process, answer) for answer in process.answers(belief)]
    return [ramps.between(shares) for shares in beyond]


def _beyond_borders(process: Process, answer: Array) -> Array:
    """The chance that the choice lies above each border between buttons."""
    if process.readout.returns == "estimate":
        return _above(answer - process.world.space.borders[:, None, None, None], jumps=True)
    by_button = np.moveaxis(answer, -1, 0)
    if process.readout.returns == "scores":
        upper, lower = np.maximum.accumulate(by_button[:0:-1])[::-1], np.maximum.accumulate(by_button[:-1])
        return _above(upper - lower)
    beyond = np.ascontiguousarray(np.cumsum(by_button[:0:-1], axis=0)[::-1], np.float32)
    return beyond + ramps.widening(_planes(ndtri(np.clip(beyond, 1e-7, 1 - 1e-7)))).reshape(beyond.shape)


def _above(margins: Array, jumps: bool = False) -> Array:
    return ramps.above(_planes(margins), 0.0, jumps).reshape(margins.shape)


def _planes(values: Array) -> Array:
    return np.ascontiguousarray(values, np.float32).reshape(-1, *values.shape[-2:])
