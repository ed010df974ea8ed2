"""Gaussian weights on a lattice, right also when the Gaussian is narrower than the spacing."""

import math

import numpy as np

from dynbci.compiled import finite_kernel, kernel
from dynbci.lanes import LANES, load, repeated, store
from dynbci.observers.grid import Array

NARROWEST = 0.8  # the SD, in spacings, below which the nodes miss part of a Gaussian
TAPS_PER_SD = 8.0
TILTED_TAPS_PER_SD = 11.0  # wider, since what the band multiplies is tilted too
NEGLIGIBLE = 1e-7

#: `starts` and `weights`: row i has `weights[i]` on the nodes from `starts[i]` on.
Band = tuple[Array, Array]


@finite_kernel
def _bell(square: np.float32) -> np.float32:
    """exp(-square / 2) as the 32nd power of a short series, since Numba does not vectorise exp."""
    real = np.float32
    y = min(square, real(40)) * real(-1 / 64)
    bell = real(1) + y * (real(1) + y * (real(1 / 2) + y * (real(1 / 6) + y * (real(1 / 24) + y * real(1 / 120)))))
    for _ in range(5):
        bell *= bell
    return bell if square < real(40) else real(0)


@finite_kernel
def _hermite(square: np.float32, share: np.float32) -> np.float32:
    real = np.float32
    surplus = real(0.5) * (real(1) - share)
    return real(1) + surplus * (real(1) - square + real(0.5) * surplus * (square * (square - real(6)) + real(3)))


@finite_kernel
def _gaussian(z: np.float32, share: np.float32) -> np.float32:
    """A stand-in for the density of a Gaussian of variance `share`, which may be too narrow for the lattice.

    It is the standard Gaussian, with Hermite terms that give it the narrow one's second and fourth moments.
    """
    square = min(z * z, np.float32(40))
    return _bell(square) * _hermite(square, share) * np.float32((2 * math.pi) ** -0.5)


@finite_kernel
def _gaussian_below(z: np.float32, share: np.float32) -> np.float32:
    """The integral of `_gaussian` up to `z`, by Abramowitz and Stegun's 26.2.17."""
    real = np.float32
    t, surplus = real(1) / (real(1) + real(0.2316419) * abs(z)), real(0.5) * (real(1) - share)
    series = real(1.781477937) + t * (real(-1.821255978) + t * real(1.330274429))
    series = t * (real(0.319381530) + t * (real(-0.356563782) + t * series))
    size = min(abs(z), real(7))
    tail = _gaussian(z, real(1)) * (series - surplus * size * (real(1) + real(0.5) * surplus * (real(3) - size * size)))
    return tail if z < real(0) else real(1) - tail


@kernel
def band(nodes: Array, centres: Array, sd: float) -> Band:
    """The weights of N(centre, sd) on ascending `nodes`, all in spacings. Nodes are 1 apart but for gaps."""
    taps = min(len(nodes), math.ceil(TAPS_PER_SD * max(sd, 1.0)))
    starts, weights = np.empty(len(centres), np.int64), np.empty((len(centres), taps), np.float32)
    drawn = max(sd, NARROWEST)
    share = np.float32((sd / drawn) ** 2)
    nearest = start = 0
    places, flat, inverse = np.empty(weights.size, np.float32), weights.ravel(), 1 / drawn
    for row, centre in enumerate(centres):
        if row and centre < centres[row - 1]:
            nearest = start = 0
        while nearest < len(nodes) - 1 and nodes[nearest + 1] - centre <= centre - nodes[nearest]:
            nearest += 1
        if abs(centre - nodes[nearest]) > 0.5:
            centre = nodes[nearest]
        while start < len(nodes) - taps and nodes[start] < centre - taps / 2:
            start += 1
        starts[row] = start
        for tap in range(taps):
            places[row * taps + tap] = (nodes[start + tap] - centre) * inverse
    for at in range(len(flat)):  # One long loop vectorises, where each row's short one would not.
        flat[at] = _gaussian(places[at], share)
    for row in range(len(centres)):
        total = np.float32(0)
        for tap in range(taps):
            total += weights[row, tap]
        for tap in range(taps):
            weights[row, tap] /= total
    return starts, weights


@kernel
def tilted_band(nodes: Array, logs: Array, centres: Array, sd: float) -> Band:
    """`band`, times exp(`logs`) at each node, in any scale. With an infinite `sd` the logs alone count."""
    drawn = min(max(sd, NARROWEST), 1e9)
    taps, share = min(len(nodes), math.ceil(TILTED_TAPS_PER_SD * drawn)), np.float32(min(sd / drawn, 1) ** 2)
    starts, weights = np.empty(len(centres), np.int64), np.empty((len(centres), taps), np.float32)
    curve, last = 0.5 / drawn**2, len(nodes) - 1
    for row, centre in enumerate(centres):
        top = min(np.searchsorted(nodes, centre - 0.5), last)
        if abs(centre - nodes[top]) > 0.5 and sd < 1:  # Past the nodes, a narrow Gaussian reads the nearest.
            top -= top > 0 and centre - nodes[top - 1] < nodes[top] - centre
            centre = nodes[top]
        exact, highest = not sd and abs(centre - nodes[top]) < 1e-6, logs[top] - curve * (nodes[top] - centre) ** 2
        for side in (-1, 1):
            while not exact and 0 <= top + side <= last:
                beside = logs[top + side] - curve * (nodes[top + side] - centre) ** 2
                if beside <= highest:
                    break
                top, highest = top + side, beside
        start = starts[row] = min(max(top - taps // 2, 0), len(nodes) - taps)
        for at in range(start, start + taps):
            highest = max(highest, logs[at] - curve * (nodes[at] - centre) ** 2)
        for tap in range(taps):
            square = 2 * curve * (nodes[start + tap] - centre) ** 2
            below = np.float32(max(2 * (highest - logs[start + tap]) + square, 0))
            weights[row, tap] = _bell(below) * _hermite(np.float32(min(square, 100)), share)
        if exact:
            weights[row] = 0
            weights[row, top - start] = 1
    return starts, weights


@kernel
def paired_product(row_starts: Array, rows: Array, column_starts: Array, columns: Array, fields: Array) -> Array:
    """For each pair of a band down and a band across, the weighted sum of each of `fields` (row, field, column)."""
    out, totals = np.empty((len(rows), fields.shape[1])), np.empty(columns.shape[1], fields.dtype)
    for pair, first in enumerate(column_starts):
        for field in range(fields.shape[1]):
            totals[:] = 0
            for tap, weight in enumerate(rows[pair]):
                values = fields[row_starts[pair] + tap, field, first : first + len(totals)]
                for column in range(len(totals)):
                    totals[column] += weight * values[column]
            total = 0.0
            for column in range(len(totals)):
                total += totals[column] * columns[pair, column]
            out[pair, field] = total
    return out


@finite_kernel
def _on_rows(starts: Array, weights: Array, field: Array) -> Array:
    """Each row's band, applied to the rows of `field`."""
    taps, width, zero = weights.shape[1], field.shape[1], field.dtype.type(0)
    out = np.empty((len(starts), width), field.dtype)
    for row, start in enumerate(starts):
        for column in range(0, width, LANES):
            total = repeated(zero)
            for tap in range(taps):
                total = total + weights[row, tap] * load(field, (start + tap) * width + column, field.size)
            store(out, row * width + column, (row + 1) * width, total)
    return out


@finite_kernel
def _transposed(field: Array) -> Array:
    out = np.empty((field.shape[1], field.shape[0]), field.dtype)
    for row in range(len(out)):
        for column in range(out.shape[1]):
            out[row, column] = field[column, row]
    return out


@kernel
def banded_product(row_starts: Array, rows: Array, column_starts: Array, columns: Array, fields: Array) -> Array:
    """A band down and a band across, applied to each of `fields` (row, field, column)."""
    count, width = fields.shape[1:]
    partial = _on_rows(row_starts, rows, fields.reshape(len(fields), -1)).reshape(-1, width)
    if len(columns) > 1 or width > 1:
        partial = _transposed(_on_rows(column_starts, columns, _transposed(partial)))
    return partial.reshape(len(rows), count, len(columns))


@kernel
def carried(row_starts: Array, rows: Array, column_starts: Array, columns: Array, field: Array) -> Array:
    """`banded_product` for one field, `flushed`."""
    found = banded_product(row_starts, rows, column_starts, columns, field.reshape(len(field), 1, -1))
    return flushed(found.reshape(len(rows), len(columns)))


@kernel
def flushed(field: Array) -> Array:
    """Tails that went on shrinking would become subnormal numbers, which are slow."""
    flat = field.ravel()
    for node in range(len(flat)):
        flat[node] = flat[node] if abs(flat[node]) > np.float32(NEGLIGIBLE) else np.float32(0)
    return field


@finite_kernel
def response_densities(
    mass: Array,
    estimates: Array,
    slopes: Array,
    noise: float,
    responses: Array,
    asked: Array,
    ends: Array,
    rows: Array,
    columns: Array,
    at: Array,
) -> Array:
    """For each trial, the sum over nodes of `mass` times the density of its responses around the node's `estimates`.

    `estimates` and their `slopes` from node to node are (report, row, column). `responses`, `asked` and `ends` are
    (trial, report). Where `ends` is -1 or 1, the chance of lying below or above the response replaces its density.
    `at` holds each trial's row of `rows` and of `columns`, the weights on the two axes.
    """
    out, real = np.zeros(len(responses)), np.float32
    weights, terms = np.zeros(mass.size + 32, real), np.empty(mass.size + 32, real)
    centres, inverses = np.zeros((len(estimates), len(terms)), real), np.zeros((len(estimates), len(terms)), real)
    inverse_sds = real(1) / np.maximum(real(NARROWEST) * slopes, real(noise))
    count = 0
    for trial in range(len(responses)):
        # Trials come condition by condition, and the nodes within a condition's reach are packed once.
        if not trial or at[trial, 0] != at[trial - 1, 0] or at[trial, 1] != at[trial - 1, 1]:
            count, across = 0, np.flatnonzero(columns[at[trial, 1]])
            for i in np.flatnonzero(rows[at[trial, 0]]):
                for j in across:
                    weights[count] = rows[at[trial, 0], i] * columns[at[trial, 1], j] * mass[i, j]
                    for report in range(len(estimates)):
                        centres[report, count] = estimates[report, i, j]
                        inverses[report, count] = inverse_sds[report, i, j]
                    count += abs(weights[count]) > NEGLIGIBLE
            weights[count : count + 32] = 0
            count = 32 * math.ceil(count / 32)
        for node in range(count):
            terms[node] = weights[node]
        for report in range(len(estimates)):
            if asked[trial, report]:
                response, centre, inverse = responses[trial, report], centres[report], inverses[report]
                end = np.float32(ends[trial, report])
                if end != 0:
                    for node in range(count):
                        share = real(noise) * inverse[node]
                        terms[node] *= _gaussian_below(end * (centre[node] - response) * inverse[node], share * share)
                    continue
                for node in range(count):
                    share = real(noise) * inverse[node]
                    terms[node] *= inverse[node] * _gaussian((response - centre[node]) * inverse[node], share * share)
        total = real(0)
        for node in range(count):
            total += terms[node]
        out[trial] = total
    return out
