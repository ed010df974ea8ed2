"""When the sampling readout has its answer, if each posterior sample takes `sampling_time`.

The solver gives the chance of each outcome. This spreads it over the time that the winning votes take.
"""

from functools import lru_cache

import numpy as np
from scipy.interpolate import CubicSpline

from dynbci.data.task import Task
from dynbci.engines.gaussians import flushed
from dynbci.engines.outcomes import unity_shares
from dynbci.engines.solver import stops
from dynbci.engines.stimuli import Stimuli
from dynbci.observers.deciding import neighbours_on
from dynbci.observers.grid import Array
from dynbci.observers.process import Process
from dynbci.observers.votes import log_draws, vote_probabilities, winning_draws

COARSER = 0.6  # the time given the outcome varies less from node to node than the outcome does
FINER_DRAWS = 16


def with_vote_times(
    table: Array, process: Process, stimuli: Stimuli, task: Task, resolution: float, onsets: Array, clock: Array
) -> Array:
    """`table`, as (condition, sample, same, button, other button), with the times of `clock` in place of samples."""
    if not process.values.get("sampling_time"):
        return np.moveaxis(np.moveaxis(table, 1, -1) @ _on_clock(onsets, clock), -1, 1)
    points = len(log_draws(process.values["n_samples"], len(task.buttons)))
    shares = _draws_by_outcome(process, stimuli, task, COARSER * resolution, (*table.shape, points))
    found = np.zeros((len(table), *table.shape[2:], len(clock)))
    for sample in np.flatnonzero(table.any((0, 2, 3, 4))):
        spread = draws_on_clock(process, task, onsets[sample], clock)
        found += np.tensordot(table[:, sample, ..., None] * shares[:, sample], spread, 1)
    return np.moveaxis(np.maximum(found, 0, out=found), -1, 1)


def draws_on_clock(process: Process, task: Task, onset: float, clock: Array) -> Array:
    """When votes that start at `onset` are over, as (`log_draws`, time). If they take no time, there is one row."""
    if not (per_draw := process.values.get("sampling_time")):
        return _on_clock(np.array([onset]), clock)
    return _timed_draws(process.values["n_samples"], len(task.buttons), per_draw, onset, clock.tobytes())


@lru_cache(maxsize=64)
def _timed_draws(n_samples: float, buttons: int, per_draw: float, onset: float, clock: bytes) -> Array:
    draws, weights = _finer(n_samples, buttons)
    return weights @ _on_clock(onset + per_draw * draws, np.frombuffer(clock))


def _draws_by_outcome(
    process: Process, stimuli: Stimuli, task: Task, resolution: float, shape: tuple[int, ...]
) -> Array:
    """The distribution over `log_draws`, on a last axis, given each outcome."""
    n_samples, found = process.values["n_samples"], np.zeros(shape)
    for stop in stops(process, stimuli, resolution):
        others = np.ones((1, 1, 1, 1), np.float32)
        if task.both:
            other = stop.belief.swapped()
            others = np.moveaxis(vote_probabilities(other.button_masses, n_samples), -1, 0)
            others = others if other is stop.belief else others.mT
        lattice, samples = stop.lattice, len(stop.mass)
        winners = flushed(winning_draws(stop.belief.button_masses, n_samples)).reshape(samples, stop.mass[0].size, -1)
        rows, columns = lattice.rows.weights[:, lattice.row_of], lattice.columns.weights[:, lattice.column_of]
        nodes = rows[..., None] * columns[:, :, None]  # (sample, condition, row, column)
        for same, share in enumerate(unity_shares(process, stop, task)):
            for index, chance in enumerate(others):
                weights = nodes * np.maximum(stop.mass * share * chance, 0, dtype=np.float32)[:, None]
                integrated = flushed(weights.reshape(*nodes.shape[:2], -1)) @ winners
                own = found[:, stop.samples, same, :, index]
                own[:] = integrated.swapaxes(0, 1).reshape(own.shape)
    # An outcome too rare for this lattice takes the time of the others.
    found += 1e-9 * found.sum((1, 2, 3, 4), keepdims=True)
    return found / found.sum(-1, keepdims=True)


@lru_cache(maxsize=8)
def _finer(n_samples: float, buttons: int) -> tuple[Array, Array]:
    """Numbers of draws between those of `log_draws`, and how the mass at each of the latter spreads over them."""
    logs = log_draws(n_samples, buttons)
    interpolation = _interpolation(len(logs))
    return np.exp(np.linspace(logs[0], logs[-1], interpolation.shape[1])), interpolation


@lru_cache(maxsize=1)
def _interpolation(points: int) -> Array:
    weights = CubicSpline(np.arange(points), np.eye(points))(np.linspace(0, points - 1, FINER_DRAWS * points)).T
    return weights / weights.sum(1, keepdims=True)


def _on_clock(times: Array, clock: Array) -> Array:
    below, beyond = neighbours_on(clock, times)
    found, rows = np.zeros((len(times), len(clock))), np.arange(len(times))
    found[rows, below], found[rows, below + 1] = 1 - beyond, beyond
    return found
