"""The loops of a lattice belief.

In one column, the log posterior is c(s) + tilt * s, where only the tilt (the reported cue's precision times its mean)
differs between rows. So the highest cell is a corner of the upper convex hull of c, and one hull serves all rows.
"""

import numpy as np

from dynbci.compiled import finite_kernel
from dynbci.observers.grid import Array


@finite_kernel
def hulls(log_b: Array, own: Array, places: Array) -> tuple[Array, Array]:
    """Per column, the corners of the hull of `own` + log b over `places`, and the tilt at which each is overtaken."""
    cells = np.uint64(len(places))
    corners, overtaken = np.empty(log_b.T.shape, np.uint32), np.empty(log_b.T.shape)
    heights, steps = np.empty(cells), np.empty(cells)
    inverse_gaps, one = 1 / np.diff(places), np.uint64(1)
    for column in range(len(corners)):
        corner, tilts = corners[column], overtaken[column]
        for cell in range(cells):
            heights[cell] = own[cell] + log_b[cell, column]
        for cell in range(cells - one):
            steps[cell] = (heights[cell] - heights[cell + one]) * inverse_gaps[cell]
        edges, last = np.uint64(0), -1e300
        for cell in range(one, cells):
            start, tilt = cell - one, steps[cell - one]
            while tilt < last:
                edges -= one
                start = np.uint64(corner[edges])
                tilt = (heights[start] - heights[cell]) / (places[cell] - places[start])
                last = tilts[edges - one] if edges else -1e300
            corner[edges], tilts[edges], last = start, tilt, tilt
            edges += one
        corner[edges], tilts[edges] = cells - one, 1e300
    return corners, overtaken


@finite_kernel
def highest_cells(corners: Array, overtaken: Array, tilts: Array, log_a: Array, log_b: Array) -> tuple[Array, Array]:
    """The highest cell of each state, and log a b at the cell before it, itself and the one after."""
    height, width, last = len(tilts), len(corners), np.uint64(len(log_b) - 1)
    cells, logs = np.empty((height, width), np.uint32), np.empty((3, height, width), log_a.dtype)
    order, one = np.argsort(tilts).astype(np.uint64), np.uint64(1)
    for column in range(width):
        edge = np.uint64(0)
        for row in order:
            while overtaken[column, edge] < tilts[row]:
                edge += one
            top = np.uint64(corners[column, edge])
            side = np.uint64(0 < top < last)
            cells[row, column] = top
            logs[0, row, column] = log_a[top - side, row] + log_b[top - side, column]
            logs[1, row, column] = log_a[top, row] + log_b[top, column]
            logs[2, row, column] = log_a[top + side, row] + log_b[top + side, column]
    return cells, logs


@finite_kernel
def crossings(corners: Array, overtaken: Array, first_cells: Array) -> Array:
    """The tilt at which the highest cell reaches each of `first_cells`, as (border, column)."""
    out = np.empty((len(first_cells), len(corners)), np.float32)
    for column in range(len(corners)):
        edge = np.uint64(0)
        for border, first in enumerate(first_cells):
            while corners[column, edge + np.uint64(1)] < first:
                edge += np.uint64(1)
            out[border, column] = min(max(overtaken[column, edge], -1e12), 1e12)
    return out
