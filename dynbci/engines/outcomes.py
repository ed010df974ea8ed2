"""What the observer answers where it stops, integrated over each condition's running means."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from dynbci.compiled import kernel
from dynbci.data.task import Task
from dynbci.engines import ramps
from dynbci.engines.choices import Choice, above, choices, planes_of
from dynbci.engines.gaussians import response_densities
from dynbci.engines.lattice_belief import LatticeBelief
from dynbci.engines.solver import Stop, TooManyNodes, stops
from dynbci.engines.stimuli import Stimuli
from dynbci.observers.grid import Array
from dynbci.observers.process import Process

MOST_REFINEMENT = 4.0
#: Ramps overshoot, so outcomes that are all but impossible can come out below zero. This much of that shows a band too
#: thin for the lattice, and the solve is repeated at a resolution higher by `FINER`.
OVERSHOOT, FINER = 4e-4, 1.5


class Queries(NamedTuple):
    """Outcomes on a continuous scale: the condition, `same` (-1: not asked) and both responses (NaN: not asked)."""

    conditions: Array
    same: Array
    responses: Array


def solve_buttons(process: Process, stimuli: Stimuli, task: Task, resolution: float, confidence: bool = False) -> Array:
    """The chance of each outcome, as (condition, sample, same, button, other button).

    An axis has length 1 if the task does not ask it. With `confidence`, each outcome is weighted by the posterior mass
    of its button.
    """
    table, overshoot = _table(process, stimuli, task, resolution, confidence)
    # The share rises gradually, so that the likelihood stays continuous. A search's rough solves need no such care.
    if (share := min(overshoot / OVERSHOOT - 1, 1)) > 0 and 1 <= resolution < 3:
        with suppress(TooManyNodes):
            table += share * (_table(process, stimuli, task, resolution + FINER, confidence)[0] - table)
    return table.transpose(0, 4, 1, 2, 3)


def _table(process: Process, stimuli: Stimuli, task: Task, resolution: float, confidence: bool) -> tuple[Array, float]:
    """The outcomes, with the sample as their last axis, and the mean mass that came out below zero."""
    buttons = len(task.buttons) if task.response == "buttons" else 1
    shape = (2 if task.unity else 1, buttons, buttons if task.both else 1)
    table = np.zeros((len(stimuli), *shape, process.samples))
    for stop in stops(process, stimuli, resolution):
        for _, same, planes in button_planes(process, stop, task):
            if confidence:
                planes *= np.moveaxis(stop.belief.button_masses, -1, 0)[:, None]
            _add(table, same, stop.samples.start, stop.lattice.integrate(planes))
    return table, _tidied(table.reshape(len(table), -1), not confidence)


@kernel
def _add(table: Array, same: int, first: int, found: Array) -> None:
    """Add `found` (button, other button, sample, condition) to `table`, from the sample `first` on."""
    for condition, button, other in np.ndindex(len(table), found.shape[0], found.shape[1]):
        for sample in range(found.shape[2]):
            table[condition, same, button, other, first + sample] += found[button, other, sample, condition]


@kernel
def _tidied(table: Array, normalise: bool) -> float:
    """Make each row of `table` non-negative, and perhaps sum to 1. Return the mean of what that added."""
    added = 0.0
    for condition in range(len(table)):
        row, total = table[condition], 0.0
        for at in range(len(row)):
            below = -row[at] if row[at] < 0 else 0.0
            row[at] += below
            total, added = total + row[at], added + below
        if normalise:
            row /= total
    return added / len(table)


def button_planes(process: Process, stop: Stop, task: Task) -> Iterator[tuple[int, int, Array]]:
    """Each structure and unity judgment, with its stopping mass as (button, other button, sample, row, column)."""
    first = choices(process, stop.belief) if task.response == "buttons" else None
    second = choices(process, stop.belief, other=True) if task.both else None
    for common, same, share in _branches(process, stop, task):
        mass = stop.mass if share is None else stop.mass * share
        beyond = first[common].beyond if first else np.empty((0, *mass.shape), np.float32)
        aligned = any(map(len, stop.edges))
        if first and second:
            shifts = [_shifts(report[common], stop, share) for report in (first, second)] if aligned else None
            planes = _both(process, beyond, second[common].beyond, mass, shifts)
        else:
            planes = ramps.between(beyond, mass)[:, None]
            if first and aligned:
                _align(planes[:, 0], first[common], stop, share)
        yield common, same, planes


def solve_continuous(
    process: Process, stimuli: Stimuli, task: Task, resolution: float, queries: Queries
) -> tuple[Array, Array]:
    """P(stop) as (condition, sample), and the density of each outcome jointly with that, as (query, sample).

    On a clipped scale, a response at or past an end scores the probability of the whole tail beyond that end.
    """
    times, densities = np.zeros((len(stimuli), process.samples)), np.zeros((len(queries.same), process.samples))
    for stop in stops(process, stimuli, scale_resolution(process, task, resolution)):
        times[:, stop.samples] = stop.share.T
        for _, index, mass, wanted, density in scale_planes(process, stop, task, queries):
            densities[wanted, stop.samples.start + index] += density(mass)
    times = np.maximum(times, 0)
    return times / times.sum(1, keepdims=True), np.maximum(densities, 0)


def scale_resolution(process: Process, task: Task, resolution: float) -> float:
    """Two fused reports differ by motor noise alone, a ridge that the lattice must resolve."""
    sharpest = min(sense.sigma for sense in process.senses.values())
    return resolution * np.clip(0.35 * task.both * sharpest / process.values["motor_noise"], 1, MOST_REFINEMENT)


def scale_planes(
    process: Process, stop: Stop, task: Task, queries: Queries
) -> Iterator[tuple[int, int, Array, Array, Callable[[Array], Array]]]:
    """For each branch and sample: the structure taken, the sample's index, the stopping mass, the queries that it
    bears on, and the function that turns a mass into their densities."""
    lattice, centre, asked = stop.lattice, np.mean(task.response_range), ~np.isnan(queries.responses)
    low, high = task.response_range if task.clipped else (-np.inf, np.inf)
    ends = (queries.responses >= high).astype(np.int8) - (queries.responses <= low)
    responses = np.nan_to_num(np.clip(queries.responses, low, high) - centre).astype(np.float32)
    reports, noise = [process.answers(stop.belief)], process.values["motor_noise"]
    if task.both:
        other = stop.belief.swapped()
        reports.append([each if other is stop.belief else each.mT for each in process.answers(other)])
    for common, same, share in _branches(process, stop, task):
        wanted = np.flatnonzero(queries.same != 1 - same)
        at = np.column_stack([lattice.row_of, lattice.column_of])[queries.conditions[wanted]]
        outcomes = responses[wanted], asked[wanted], ends[wanted]
        for index, mass in enumerate(stop.mass if share is None else stop.mass * share):
            estimates = planes_of(np.array([answers[common][index] for answers in reports]) - centre)
            slopes = np.array([ramps.slopes(estimate, True) for estimate in estimates])
            rest = estimates, slopes, noise, *outcomes, lattice.rows.weights[index], lattice.columns.weights[index], at
            yield common, index, mass, wanted, lambda mass, rest=rest: response_densities(mass, *rest)  # type: ignore[misc]


def unity_shares(process: Process, stop: Stop, task: Task) -> list[Array | float]:
    """The chance of each unity judgment at each node."""
    if not task.unity:
        return [1.0]
    same = _one_cause(stop.belief, process.cutoffs[1])
    return [1 - same, same]


def _branches(process: Process, stop: Stop, task: Task) -> list[tuple[int, int, Array | None]]:
    """The structure that the readout takes, the unity judgment (1: one cause), and their chance. None: certain."""
    by_structure = process.readout.structure != "none"
    if not (by_structure or task.unity):
        return [(0, 0, None)]
    taken, said = (_one_cause(stop.belief, cutoff) for cutoff in process.cutoffs)
    if not (by_structure and task.unity) or process.cutoffs[0] == process.cutoffs[1]:
        one = taken if by_structure else said
        return [(0, 0, 1 - one), (int(by_structure), int(task.unity), one)]
    to_take, to_say = process.cutoffs
    both = taken * said if to_take is None or to_say is None else taken if to_take > to_say else said
    shares = {(0, 0): 1 - taken - said + both, (1, 0): taken - both, (0, 1): said - both, (1, 1): both}
    return [(*branch, share) for branch, share in shares.items()]


def _one_cause(belief: LatticeBelief, cutoff: float | None) -> Array:
    common = belief.p_common.astype(np.float32)
    if cutoff is None:
        return common
    # Log odds are nearer to linear in the means than the probability is.
    return above(np.log((common + 1e-6) / (1 - common + 1e-6) * ((1 - cutoff + 1e-6) / (cutoff + 1e-6))))


def _both(process: Process, first: Array, second: Array, mass: Array, shifts: list[Array] | None) -> Array:
    """The `mass` of each (button, other button), from each report's chances of lying above each border."""
    first, second = (np.concatenate([np.ones_like(shares[:1]), shares]) for shares in (first, second))
    together: Array = np.array(False)
    first = first[:, None]
    joint = first * second
    if process.readout.returns != "probabilities" and "motor_noise" not in process.values:
        # Fused reports share their boundaries. On the ramps of both, they are not independent but go together.
        ramping = [(np.abs(shares) > 1e-6) & (np.abs(shares - 1) > 1e-6) for shares in (first, second)]
        together = ramping[0] & ramping[1]
        np.minimum(first, second, out=joint, where=together)
    joint *= mass
    if shifts:
        one, other = shifts[0][:, None], shifts[1]
        joint += np.where(together, np.where(first < second, one, other), one * second + first * other)
    joint[:-1] -= joint[1:]
    joint[:, :-1] -= joint[:, 1:]
    return joint


def _align(planes: Array, choice: Choice, stop: Stop, share: Array | None) -> None:
    """Correct `planes` (button, sample, row, column) where a border between buttons runs along a stopping boundary."""
    margins, shares = choice.margins(), np.ones_like(stop.mass) if share is None else share
    for index, edges in enumerate(stop.edges):
        ramps.align(planes[:, index], edges, shares[index], margins[:, index], choice.noise)


def _shifts(choice: Choice, stop: Stop, share: Array | None) -> Array:
    """What `_align` adds to the mass at or above each button."""
    planes = np.zeros((len(stop.belief.buttons), *stop.mass.shape), np.float32)
    _align(planes, choice, stop, share)
    return np.cumsum(planes[::-1], axis=0)[::-1]
