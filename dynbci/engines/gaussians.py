"""Gaussian weights on a lattice, right also when the Gaussian is narrower than a cell."""

import math

import numpy as np

from dynbci.compiled import kernel
from dynbci.observers.grid import Array

NARROWEST = 0.8  # the SD, in cells, below which sampling a Gaussian on a lattice aliases
TAPS_PER_SD = 8.0
NEGLIGIBLE = 1e-7

#: `starts` and `weights`: row i has `weights[i]` on the nodes from `starts[i]` on.
Band = tuple[Array, Array]


@kernel
def _gaussian(distance: float, variance: float, least: float) -> float:
    """A Gaussian density. One narrower than `least` is drawn that wide, and Hermite terms take the surplus back."""
    drawn = max(variance, least)
    square, surplus = distance * distance / drawn, 0.5 * (1 - variance / drawn)
    if square > 50:
        return 0.0
    correction = 1 - surplus * (square - 1) + 0.5 * surplus * surplus * (square * (square - 6) + 3)
    return math.exp(-0.5 * square) * correction / math.sqrt(2 * math.pi * drawn)


@kernel
def band(nodes: Array, centres: Array, sd: float) -> Band:
    """The weights of N(centre, sd) on ascending `nodes`, all in cells. Nodes are one cell apart but for gaps."""
    taps = min(len(nodes), math.ceil(TAPS_PER_SD * max(sd, 1.0)))
    starts, weights = np.empty(len(centres), np.int64), np.empty((len(centres), taps), np.float32)
    for row, centre in enumerate(centres):
        nearest = min(np.searchsorted(nodes, centre), len(nodes) - 1)
        if nearest and centre - nodes[nearest - 1] < nodes[nearest] - centre:
            nearest -= 1
        if abs(centre - nodes[nearest]) > 0.5:
            centre = nodes[nearest]
        start = min(np.searchsorted(nodes, centre - taps / 2), len(nodes) - taps)
        total = 0.0
        for tap in range(taps):
            weights[row, tap] = _gaussian(nodes[start + tap] - centre, sd * sd, NARROWEST**2)
            total += weights[row, tap]
        for tap in range(taps):
            weights[row, tap] /= total
        starts[row] = start
    return starts, weights


@kernel
def weights_on(nodes: Array, centres: Array, sds: Array) -> Array:
    """`band` for each of several samples, as dense matrices (sample, centre, node)."""
    matrices = np.empty((*centres.shape, nodes.shape[1]), np.float32)
    for sample in range(len(sds)):
        starts, weights = band(nodes[sample], centres[sample], sds[sample])
        flat, out = _dense(starts, weights, nodes.shape[1]).ravel(), matrices[sample].ravel()
        for at in range(len(out)):
            out[at] = flat[at]
    return matrices


@kernel
def _dense(starts: Array, weights: Array, size: int) -> Array:
    matrix = np.zeros((len(starts), size), np.float32)
    for row, start in enumerate(starts):
        for tap in range(weights.shape[1]):
            matrix[row, start + tap] = weights[row, tap]
    return matrix


def carried(field: Array, row_starts: Array, row_weights: Array, column_starts: Array, column_weights: Array) -> Array:
    """`field` averaged by a band on each axis."""
    rows, columns = _dense(row_starts, row_weights, len(field)), _dense(column_starts, column_weights, field.shape[1])
    return _flushed(rows @ field @ columns.T)


@kernel
def _flushed(field: Array) -> Array:
    """Tails that went on shrinking would become subnormal numbers, which are slow."""
    flat = field.ravel()
    for node in range(len(flat)):
        flat[node] = flat[node] if abs(flat[node]) > np.float32(NEGLIGIBLE) else np.float32(0)
    return field


@kernel
def response_densities(
    mass: Array, estimates: Array, slopes: Array, noise: float, responses: Array, rows: Array, columns: Array
) -> Array:
    """For each trial, the sum over nodes of `mass` times the density of its responses around the node's `estimates`.

    `estimates` and their `slopes` per cell are (report, row, column), `responses` is (trial, report) with NaN for one
    that was not asked, and `rows` and `columns` are each trial's weights on the two axes.
    """
    out = np.zeros(len(responses))
    for trial in range(len(responses)):
        across = np.flatnonzero(columns[trial])
        for i in np.flatnonzero(rows[trial]):
            for j in across:
                density = float(rows[trial, i] * columns[trial, j] * mass[i, j])
                for report in range(len(estimates)):
                    if abs(density) < 1e-9:
                        density = 0.0
                    elif not math.isnan(responses[trial, report]):
                        distance = responses[trial, report] - estimates[report, i, j]
                        density *= _gaussian(distance, noise * noise, (NARROWEST * slopes[report, i, j]) ** 2)
                out[trial] += density
    return out
