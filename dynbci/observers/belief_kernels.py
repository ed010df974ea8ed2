"""The loops of a belief.

Tables are (cell, state), since a maximum vectorises across states but not along them. Bulk exponentials and logarithms
are left to NumPy, which vectorises them.
"""

import numpy as np

from dynbci.compiled import finite_kernel
from dynbci.observers.grid import Array


@finite_kernel
def _scaled(sensed: Array, means: Array, precision: float, like: Array) -> tuple[Array, Array]:
    """Cells and means in units where the log-likelihood is minus their squared distance."""
    scale, centre = np.sqrt(precision / 2), sensed[len(sensed) // 2]
    return ((sensed - centre) * scale).astype(like.dtype), ((means - centre) * scale).astype(like.dtype)


@finite_kernel
def fill_logs(
    out: Array, sensed: Array, log_prior: Array, means: Array, precision: float, shifts: Array, floor: float
) -> None:
    """Fill `out` with log prior + log-likelihood - `shifts`, floored."""
    real = out.dtype.type
    (places, at), lowered = _scaled(sensed, means, precision, out), shifts.astype(real)
    for cell in range(len(out)):
        row, place, prior = out[cell], places[cell], real(log_prior[cell])
        for state in range(len(row)):
            row[state] = max(prior - (place - at[state]) * (place - at[state]) - lowered[state], real(floor))


@finite_kernel
def fill_log_posterior(
    out: Array, sensed: Array, log_prior: Array, means: Array, precision: float, floor: float
) -> Array:
    """Fill `out` with log prior + log-likelihood, each state shifted to a highest value of 0. Returns the shifts."""
    real, last = out.dtype.type, len(out) - 1
    (places, at), highest = _scaled(sensed, means, precision, out), np.full(len(means), real(-1e37))
    for cell in range(0, len(out), 3):
        p0, p1, p2 = places[cell], places[min(cell + 1, last)], places[min(cell + 2, last)]
        q0, q1, q2 = real(log_prior[cell]), real(log_prior[min(cell + 1, last)]), real(log_prior[min(cell + 2, last)])
        for state in range(len(at)):
            d0, d1, d2 = p0 - at[state], p1 - at[state], p2 - at[state]
            highest[state] = max(max(highest[state], q0 - d0 * d0), max(q1 - d1 * d1, q2 - d2 * d2))
    shifts = highest.astype(np.float64)
    fill_logs(out, sensed, log_prior, means, precision, shifts, floor)
    return shifts


@finite_kernel
def mixture(first: Array, first_share: Array, second: Array, second_share: Array) -> Array:
    out, a, b = np.empty_like(first), first_share.astype(first.dtype), second_share.astype(first.dtype)
    for cell in range(len(out)):
        for state in range(len(a)):
            out[cell, state] = a[state] * first[cell, state] + b[state] * second[cell, state]
    return out


@finite_kernel
def highest_cells(table: Array) -> tuple[Array, Array]:
    """Each state's highest cell, and the values of the cell before it, itself and the one after."""
    best, cells = table[0].copy(), np.zeros(table.shape[1], np.int32)
    for cell in range(1, len(table)):
        row = table[cell]
        for state in range(len(row)):
            cells[state] = max(cells[state], np.int32(cell) * np.int32(row[state] > best[state]))
            best[state] = max(best[state], row[state])
    around = np.empty((3, len(cells)), table.dtype)
    for state, top in enumerate(cells):
        side = 0 < top < len(table) - 1
        for offset in range(3):
            around[offset, state] = table[top + (offset - 1) * side, state]
    return cells, around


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
