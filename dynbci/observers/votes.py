"""Which button first gets r = (n_samples + 1) / 2 votes from posterior samples.

Button k collects votes at the rate q_k, so it finishes at G_k / q_k with G_k ~ Gamma(r), for any real r. In
y = log time the buttons differ only by a shift of log q_k, and one table serves them all.
"""

from functools import lru_cache

import numpy as np
from scipy.special import gammaincc, gammainccinv, gammaincinv, gammaln

from dynbci.compiled import kernel
from dynbci.observers.grid import Array

POINTS = 32  # of the trapezoid rule over y
SHIFTS_PER_POINT = 32
TAIL = 1e-7


def vote_probabilities(masses: Array, n_samples: float) -> Array:
    """P(button) from the posterior `masses`, both with a last axis of buttons."""
    logs = np.log(np.maximum(masses, 1e-30)).reshape(-1, masses.shape[-1])
    return _race(np.ascontiguousarray(logs, np.float32), *_tables(n_samples)).reshape(masses.shape)


@lru_cache(maxsize=8)
def _tables(n_samples: float) -> tuple[Array, Array, float]:
    """The survival and hazard of log G as (shift, point), and the size of one shift."""
    r = (n_samples + 1) / 2
    low, high = np.log(gammaincinv(r, TAIL)), np.log(gammainccinv(r, TAIL))
    reach = (POINTS - 1) * SHIFTS_PER_POINT
    y, step = np.linspace(2 * low - high, high, 2 * reach + 1, retstep=True)
    survival = gammaincc(r, np.exp(y))
    hazard = np.exp(np.maximum(r * y - np.exp(y) - gammaln(r), -30)) / survival
    index = reach - np.arange(reach + 1)[:, None] + SHIFTS_PER_POINT * np.arange(POINTS)
    return survival[index].astype(np.float32), hazard[index].astype(np.float32), float(step)


@kernel
def _race(log_masses: Array, survival: Array, hazard: Array, step: float) -> Array:
    out = np.zeros_like(log_masses)
    buttons, points = log_masses.shape[1], survival.shape[1]
    nobody_done, shifts = np.empty(points, np.float32), np.empty(buttons, np.float32)
    for state in range(len(out)):
        heaviest = log_masses[state].max()
        nobody_done[:] = 1
        for button in range(buttons):
            shifts[button] = (heaviest - log_masses[state, button]) / step
            if shifts[button] < len(survival) - 1:
                row = int(shifts[button])
                near, far, part = survival[row], survival[row + 1], shifts[button] - np.float32(row)
                for point in range(points):
                    alive = nobody_done[point] * (near[point] + part * (far[point] - near[point]))
                    nobody_done[point] = alive if alive > np.float32(1e-15) else np.float32(0)
        everyone = np.float32(0)
        for button in range(buttons):
            if shifts[button] < len(survival) - 1:
                row = int(shifts[button])
                near, far, part = hazard[row], hazard[row + 1], shifts[button] - np.float32(row)
                wins = np.float32(0)
                for point in range(points):
                    wins += nobody_done[point] * (near[point] + part * (far[point] - near[point]))
                out[state, button] = wins
                everyone += wins
        for button in range(buttons):
            out[state, button] /= everyone
    return out
