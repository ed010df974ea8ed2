"""The loops of a belief. Bulk exponentials and logarithms are left to NumPy, which vectorises them."""

import numpy as np

from dynbci.compiled import finite_kernel, kernel
from dynbci.observers.grid import Array


@finite_kernel
def fill_log_posterior(
    out: Array, sensed: Array, log_prior: Array, means: Array, precision: float, floor: float
) -> Array:
    """Fill `out` with log prior + log likelihood, each row shifted to a highest value of 0. Returns the shifts."""
    real = out.dtype.type
    scale, centre = np.sqrt(precision / 2), sensed[len(sensed) // 2]
    places, prior = ((sensed - centre) * scale).astype(real), log_prior.astype(real)
    shifts = np.empty(len(means))
    for state in range(len(means)):
        row, mean = out[state], real((means[state] - centre) * scale)
        highest = real(-1e37)
        for cell in range(len(row)):
            highest = max(highest, prior[cell] - (places[cell] - mean) * (places[cell] - mean))
        for cell in range(len(row)):
            row[cell] = prior[cell] - (places[cell] - mean) * (places[cell] - mean)
        for cell in range(len(row)):
            row[cell] = max(row[cell] - highest, real(floor))
        shifts[state] = highest
    return shifts


@kernel
def row_sums(weights: Array) -> Array:
    sums = np.empty(len(weights), weights.dtype)
    for state in range(len(weights)):
        row, total = weights[state], weights.dtype.type(0)
        for cell in range(len(row)):
            total += row[cell]
        sums[state] = total
    return sums


@kernel
def mixture(first: Array, first_share: Array, second: Array, second_share: Array) -> Array:
    real = first.dtype.type
    out = np.empty_like(first)
    for state in range(len(out)):
        a, b, row = real(first_share[state]), real(second_share[state]), out[state]
        for cell in range(len(row)):
            row[cell] = a * first[state, cell] + b * second[state, cell]
    return out


@finite_kernel
def vertices(logs: Array) -> Array:
    """The offset in cells, and the height, of the top of each parabola through three logs."""
    real = logs.dtype.type
    out = np.empty((2, logs.shape[1]), real)
    for state in range(logs.shape[1]):
        left, top, right = logs[0, state], logs[1, state], logs[2, state]
        offset = (right - left) / max(real(2) * ((top - left) + (top - right)), real(1e-20))
        offset = min(max(offset, real(-0.5)), real(0.5))
        out[0, state] = offset
        out[1, state] = top + real(0.25) * (right - left) * offset
    return out
