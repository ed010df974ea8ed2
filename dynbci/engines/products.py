"""The small matrix products of a lattice. BLAS is slow on these, and cannot skip the terms that are negligible."""

import numpy as np

from dynbci.compiled import finite_kernel
from dynbci.lanes import LANES, is_zero, load, repeated, store, summed
from dynbci.observers.grid import Array

BLOCK = 6  # rows whose sums stay in registers


@finite_kernel
def _block(
    out: Array, left: Array, right: Array, level: float, bases: Array, row: int, column: int, first: int, last: int
) -> None:
    """Fill `BLOCK` rows and `LANES` columns of `out` with each row's base, plus the sum over some terms of `left`
    (term, row) times `right` (term, column) less `level`."""
    # Past the last row, that row is repeated. Unsigned indices spare Numba's checks for negative ones.
    end, width = len(out) - 1, out.shape[1]
    r0, r1, r2 = np.uint64(row), np.uint64(min(row + 1, end)), np.uint64(min(row + 2, end))
    r3, r4, r5 = np.uint64(min(row + 3, end)), np.uint64(min(row + 4, end)), np.uint64(min(row + 5, end))
    t0, t1, t2 = repeated(bases[r0]), repeated(bases[r1]), repeated(bases[r2])
    t3, t4, t5 = repeated(bases[r3]), repeated(bases[r4]), repeated(bases[r5])
    for term in range(first, last):
        lanes, at = load(right, term * width + column, right.size) - level, np.uint64(term)
        t0, t1, t2 = t0 + left[at, r0] * lanes, t1 + left[at, r1] * lanes, t2 + left[at, r2] * lanes
        t3, t4, t5 = t3 + left[at, r3] * lanes, t4 + left[at, r4] * lanes, t5 + left[at, r5] * lanes
    for to, total in ((r0, t0), (r1, t1), (r2, t2), (r3, t3), (r4, t4), (r5, t5)):
        store(out, np.int64(to) * width + column, (np.int64(to) + 1) * width, total)


@finite_kernel
def cells_near(sensed: Array, means: Array, precisions: Array, nats: Array, block: int) -> Array:
    """The range of cells whose log-likelihood is above -`nats` in any of a `block` of states, as (sample, block, 2)."""
    found = np.empty((len(means), -(-means.shape[1] // block), 2), np.int64)
    for sample, index in np.ndindex(found.shape[:2]):
        low, high, most = 1e300, -1e300, 0.0
        for state in range(index * block, min((index + 1) * block, means.shape[1])):
            low, high = min(low, means[sample, state]), max(high, means[sample, state])
            most = max(most, nats[sample, state])
        reach = np.sqrt(2 * most / max(precisions[sample, 0], 1e-100))
        found[sample, index, 0] = np.searchsorted(sensed, low - reach)
        found[sample, index, 1] = np.searchsorted(sensed, high + reach)
    return found


@finite_kernel
def over_cells(left: Array, right: Array, level: float, row_cells: Array, column_cells: Array) -> Array:
    """The sum over cells of `left` (sample, cell, row) times `right` (sample, cell, column).

    The ranges are those of `cells_near`, for blocks of `BLOCK` rows and of `LANES` columns. Outside either of them,
    `right` counts as `level`.
    """
    (samples, cells, height), width = left.shape, right.shape[2]
    out, bases = np.empty((samples, height, width), left.dtype), np.zeros(height, left.dtype)
    for sample in range(samples):
        sums, one, other = out[sample], left[sample], right[sample]
        for row in range(0, height if level else 0, LANES):
            total = repeated(left.dtype.type(0))
            for cell in range(cells):
                total = total + load(one, cell * height + row, one.size)
            store(bases, row, height, level * total)
        for down in range(row_cells.shape[1]):
            for across in range(column_cells.shape[1]):
                first = max(row_cells[sample, down, 0], column_cells[sample, across, 0])
                last = min(row_cells[sample, down, 1], column_cells[sample, across, 1])
                _block(sums, one, other, level, bases, down * BLOCK, across * LANES, first, last)
    return out


@finite_kernel
def expectations(fields: Array, rows: Array, columns: Array, row_of: Array, column_of: Array) -> Array:
    """Of `fields` (field, sample, row, column) in each condition, under the weights (sample, location, node)."""
    (count, samples, height, width), locations, real = fields.shape, rows.shape[1], np.float32
    out, none = np.zeros((count, samples, len(row_of)), real), np.zeros(locations, real)
    down, partial = np.empty((height, locations), real), np.empty((locations, width), real)
    for sample in range(samples):
        across = columns[sample]
        for location in range(locations):
            for row in range(height):
                down[row, location] = rows[sample, location, row]
        for index in range(count):
            field, empty = fields[index, sample], True
            for column in range(0, width, LANES):
                # The mass of a button, or of a stop, lies in a band.
                first, last = 0, height
                while first < last and is_zero(load(field, first * width + column, field.size)):
                    first += 1
                while first < last and is_zero(load(field, (last - 1) * width + column, field.size)):
                    last -= 1
                empty &= first == last
                for location in range(0, locations, BLOCK):
                    _block(partial, down, field, 0.0, none, location, column, first, last)
            for condition in range(0 if empty else len(row_of)):
                one, other, total = row_of[condition] * width, column_of[condition] * width, repeated(real(0))
                for column in range(0, width, LANES):
                    weights = load(across, other + column, other + width)
                    total = total + weights * load(partial, one + column, partial.size)
                out[index, sample, condition] = summed(total)
    return out
