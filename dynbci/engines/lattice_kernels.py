"""The loops of a lattice belief: max-plus products of log a (row, cell) and log b (cell, column)."""

import numpy as np

from dynbci.compiled import finite_kernel
from dynbci.observers.grid import Array

SLACK = 3.0  # nats below the top to which a rival peak is followed, so that its margin has a slope


@finite_kernel
def fill_log_pull(out: Array, sensed: Array, log_prior: Array, means: Array, precision: float, offsets: Array) -> float:
    """Fill `out` with the other cue's log-likelihood plus `offsets`, where the prior allows. Returns the highest."""
    real = out.dtype.type
    scale, centre = np.sqrt(precision / 2), sensed[len(sensed) // 2]
    places = ((sensed - centre) * scale).astype(real)
    ruled_out = np.where(log_prior < -1e29, log_prior, 0.0).astype(real)
    highest = real(0)
    for state in range(len(means)):
        row, mean, offset = out[state], real((means[state] - centre) * scale), real(offsets[state])
        for cell in range(len(row)):
            row[cell] = max(offset + ruled_out[cell] - (places[cell] - mean) * (places[cell] - mean), real(-30))
            highest = max(highest, row[cell])
    return highest


@finite_kernel
def _ceilings(log_b: Array) -> Array:
    ceilings = np.empty(len(log_b), log_b.dtype)
    for cell in range(len(log_b)):
        highest = log_b.dtype.type(0)
        for column in range(log_b.shape[1]):
            highest = max(highest, log_b[cell, column])
        ceilings[cell] = highest
    return ceilings


@finite_kernel
def _contenders(log_a: Array, ceilings: Array, slack: float) -> tuple[int, int]:
    """The cells that can be highest in this row. Since log a peaks at 0 and log b >= 0, the highest is at least 0."""
    low, high = 0, len(log_a)
    while log_a[low] + ceilings[low] < -slack:
        low += 1
    while log_a[high - 1] + ceilings[high - 1] < -slack:
        high -= 1
    return low, high


@finite_kernel
def highest_cells(log_a: Array, log_b: Array) -> tuple[Array, Array]:
    """The highest cell of each state, and log a b at the cell before it, itself and the one after."""
    height, width, last = len(log_a), log_b.shape[1], len(log_b) - 1
    cells, logs = np.empty((height, width), np.int32), np.empty((3, height, width), log_a.dtype)
    ceilings, best = _ceilings(log_b), np.empty(width, log_a.dtype)
    for row in range(height):
        a, winner = log_a[row], cells[row]
        low, high = _contenders(a, ceilings, 0.0)
        best[:] = -1
        for first in range(low, high, 4):
            c0, c1, c2, c3 = first, min(first + 1, last), min(first + 2, last), min(first + 3, last)
            a0, a1, a2, a3 = a[c0], a[c1], a[c2], a[c3]
            for j in range(width):
                v0, v1, v2, v3 = a0 + log_b[c0, j], a1 + log_b[c1, j], a2 + log_b[c2, j], a3 + log_b[c3, j]
                lower = np.int32(c0) if v0 >= v1 else np.int32(c1)
                upper = np.int32(c2) if v2 >= v3 else np.int32(c3)
                cell = lower if max(v0, v1) >= max(v2, v3) else upper
                value = max(max(v0, v1), max(v2, v3))
                winner[j] = cell if value > best[j] else winner[j]
                best[j] = max(value, best[j])
        for j in range(width):
            top = winner[j]
            side = 1 if 0 < top < last else 0
            logs[0, row, j] = a[top - side] + log_b[top - side, j]
            logs[1, row, j] = best[j]
            logs[2, row, j] = a[top + side] + log_b[top + side, j]
    return cells, logs


@finite_kernel
def map_margins(log_a: Array, log_b: Array, first_cells: Array, curvature: float) -> Array:
    """sqrt(above - border) - sqrt(below - border), in the logs of the highest cell on each side and at the border.

    Its sign says on which side the highest cell is. For one Gaussian peak it is linear in the peak's distance from the
    border, where the plain log ratio is quadratic, and it stays smooth where two peaks trade places.
    """
    real = log_a.dtype.type
    height, width, buttons = len(log_a), log_b.shape[1], len(first_cells) - 1
    best = np.empty((buttons, height, width), real)
    borders = np.empty((buttons - 1, height, width), real)
    ceilings = _ceilings(log_b)
    for row in range(height):
        a = log_a[row]
        low, high = _contenders(a, ceilings, SLACK)
        for button in range(buttons):
            start, last, top = first_cells[button], first_cells[button + 1] - 1, best[button, row]
            a0, a1 = a[start], a[last]
            for j in range(width):
                top[j] = max(a0 + log_b[start, j], a1 + log_b[last, j])
            for first in range(max(low, start + 1), min(high, last), 5):
                c1, c2, c3, c4 = min(first + 1, last), min(first + 2, last), min(first + 3, last), min(first + 4, last)
                b0, b1, b2, b3, b4 = a[first], a[c1], a[c2], a[c3], a[c4]
                for j in range(width):
                    pairs = max(max(b0 + log_b[first, j], b1 + log_b[c1, j]), max(b2 + log_b[c2, j], b3 + log_b[c3, j]))
                    top[j] = max(pairs, max(top[j], b4 + log_b[c4, j]))
            if button:
                border, before = borders[button - 1, row], a[start - 1]
                for j in range(width):
                    border[j] = min(before + log_b[start - 1, j], a0 + log_b[start, j])
    tops, levels = best.reshape(buttons, -1), borders.reshape(buttons - 1, -1)
    out = np.empty(levels.shape, np.float32)
    half_cell, running = real(curvature / 8), tops[-1].copy()
    for k in range(buttons - 2, -1, -1):
        for node in range(len(running)):
            out[k, node] = np.sqrt(max(running[node] - levels[k, node], real(0)) + half_cell)
            running[node] = max(running[node], tops[k, node])
    running = tops[0].copy()
    for k in range(buttons - 1):
        for node in range(len(running)):
            out[k, node] -= np.sqrt(max(running[node] - levels[k, node], real(0)) + half_cell)
            running[node] = max(running[node], tops[k + 1, node])
    return out.reshape(borders.shape)
