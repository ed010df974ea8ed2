"""The highest cell of a belief on a lattice.

In one column, the log posterior is c(s) + tilt * s, where only the tilt (the reported cue's precision times its mean)
differs between rows. So the highest cell is a corner of the upper convex hull of c, and one hull serves all rows.
Unsigned indices spare Numba's checks for negative ones.
"""

from typing import NamedTuple

import numpy as np

from dynbci.compiled import finite_kernel
from dynbci.observers.grid import Array

ONE = np.uint64(1)


class Hulls(NamedTuple):
    """The `corners` of each (sample, column), the tilt at which each is `overtaken`, and each (sample, row)'s tilt."""

    corners: Array
    overtaken: Array
    tilts: Array


@finite_kernel
def upper_hulls(log_b: Array, log_prior: Array, sensed: Array, means: Array, precision: Array) -> tuple[Array, ...]:
    samples, cells, width = len(log_b), np.uint64(len(sensed)), log_b.shape[2]
    corners, overtaken = np.empty((samples, width, len(sensed)), np.uint32), np.empty((samples, width, len(sensed)))
    centre, tilts = sensed[len(sensed) // 2], np.empty_like(means)
    places, inverse_gaps, heights = sensed - centre, 1 / (sensed[1:] - sensed[:-1]), np.empty(len(sensed))
    for sample in range(samples):
        own = log_prior - precision[sample, 0] / 2 * places * places
        for row in range(means.shape[1]):
            tilts[sample, row] = precision[sample, 0] * (means[sample, row] - centre)
        for column in range(width):
            corner, ends = corners[sample, column], overtaken[sample, column]
            edges, last, heights[0] = np.uint64(0), -1e300, own[0] + log_b[sample, 0, column]
            for cell in range(ONE, cells):
                heights[cell] = own[cell] + log_b[sample, cell, column]
                start = cell - ONE
                tilt = (heights[start] - heights[cell]) * inverse_gaps[start]
                while tilt < last:
                    edges -= ONE
                    start = np.uint64(corner[edges])
                    tilt = (heights[start] - heights[cell]) / (places[cell] - places[start])
                    last = ends[edges - ONE] if edges else -1e300
                corner[edges], ends[edges], last = start, tilt, tilt
                edges += ONE
            corner[edges], ends[edges] = cells - ONE, 1e300
    return corners, overtaken, tilts


@finite_kernel
def highest_cells(corners: Array, overtaken: Array, tilts: Array, log_a: Array, log_b: Array) -> tuple[Array, Array]:
    """The highest cell of each state, and log a b at the cell before it, itself and the one after."""
    shape, last = (*tilts.shape, corners.shape[1]), np.uint64(log_b.shape[1] - 1)
    cells, logs = np.empty(shape, np.uint32), np.empty((3, *shape), log_a.dtype)
    for sample in range(shape[0]):
        a, b = log_a[sample], log_b[sample]
        for column in range(shape[2]):
            edge, ends = np.uint64(0), overtaken[sample, column]
            for row in range(shape[1]):
                if row and tilts[sample, row] < tilts[sample, row - 1]:  # a new block of a leaky axis
                    edge = np.uint64(0)
                while ends[edge] < tilts[sample, row]:
                    edge += ONE
                top = np.uint64(corners[sample, column, edge])
                side = np.uint64(0 < top < last)
                cells[sample, row, column] = top
                logs[0, sample, row, column] = a[top - side, row] + b[top - side, column]
                logs[1, sample, row, column] = a[top, row] + b[top, column]
                logs[2, sample, row, column] = a[top + side, row] + b[top + side, column]
    return cells, logs


@finite_kernel
def crossings(corners: Array, overtaken: Array, first_cells: Array) -> Array:
    """The tilt at which the highest cell reaches each of `first_cells`, as (border, sample, column).

    Where the highest cell jumps over buttons, the borders between them share one crossing, so none leaks onto them.
    """
    out = np.empty((len(first_cells), *corners.shape[:2]), np.float32)
    for sample in range(len(corners)):
        for column in range(corners.shape[1]):
            edge = np.uint64(0)
            for border in range(len(first_cells)):
                while corners[sample, column, edge + ONE] < first_cells[border]:
                    edge += ONE
                out[border, sample, column] = min(max(overtaken[sample, column, edge], -1e12), 1e12)
    return out
