"""The belief on every pair of running means at once.

It factors as a(s) b(s), with a from the reported cue and b from the other, so its summaries are matrix products.
"""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from dynbci.compiled import finite_kernel
from dynbci.engines import hulls
from dynbci.engines.products import BLOCK, cells_near, over_cells
from dynbci.lanes import LANES, load, repeated, store
from dynbci.observers.belief import LOG_FLOOR, Belief, Cue, CuePosterior, PairedBelief, dtype_for
from dynbci.observers.belief_kernels import fill_logs, highest_logs
from dynbci.observers.grid import IMPOSSIBLE, Array, World
from dynbci.observers.lazy import lazy

HEADROOM = 25.0  # nats by which the floor of a, times the highest b, stays below the sum
FUSED_POINTS = 512
#: Nats below the sum of a b, from which a term is left out.
NEGLIGIBLE = {np.float32: 18.0, np.float64: 36.0}
_PER_SAMPLE = ("_a", "_log_a", "_b", "_log_b", "_total", "_reported", "_other", "_hulls", "_row_cells", "_column_cells")


def belief_on_lattice(world: World, reported: Cue, other: Cue | None) -> "LatticeBelief":
    """The belief in the quickest arithmetic that holds b. `other` is None if there is one cue."""
    table = (len(reported.means), len(world.sensed), 1 if other is None else other.means.shape[1])
    least = dtype_for(world, reported.precision.max())
    if other is None or world.p_common == 0:
        return LatticeBelief(world, reported, other, np.ones(table, least), np.zeros(table[::2]), 0.0)
    odds = _log_odds(world, reported, other)
    for dtype in (least, np.float64):
        shifts, top = _fill_ratios(b := np.empty(table, dtype), world.sensed, world.log_prior, *other, max(odds, 0.0))
        if top < -LOG_FLOOR[dtype] - HEADROOM:
            _mix(np.exp(b, out=b), shifts, world.prior, math.exp(odds))
            return LatticeBelief(world, reported, other, b, shifts, top)
    shifts, logs = CuePosterior(world, other, least).log_evidence - odds, np.empty(table)
    fill_logs(logs, world.sensed, _log_support(world.log_prior), *other, shifts, -30.0)
    return LogLatticeBelief(world, reported, other, np.logaddexp(logs, 0), shifts)


@finite_kernel
def _fill_ratios(
    out: Array, sensed: Array, log_prior: Array, means: Array, precisions: Array, lift: float
) -> tuple[Array, float]:
    """Fill `out` with each log-likelihood less a shift, which is `lift` below the state's highest log posterior.

    Return the shifts, and the highest entry.
    """
    shifts, support = highest_logs(out, sensed, log_prior, means, precisions) - lift, _log_support(log_prior)
    fill_logs(out, sensed, support, means, precisions, shifts, -30.0)
    flat, top = out.ravel(), out.dtype.type(0)
    for at in range(len(flat)):
        top = max(top, flat[at])
    return shifts, top


@finite_kernel
def _log_support(log_prior: Array) -> Array:
    return IMPOSSIBLE * (log_prior <= IMPOSSIBLE)


@finite_kernel
def _mix(likelihoods: Array, shifts: Array, prior: Array, odds: float) -> None:
    """Turn `likelihoods` (sample, cell, state) into b, and add the log of each state's divisor to its shift."""
    real, (samples, cells, width) = likelihoods.dtype.type, likelihoods.shape
    factors = np.empty(width, real)
    for sample in range(samples):
        table = likelihoods[sample]
        for state in range(0, width, LANES):
            total = repeated(real(0))
            for cell in range(cells):
                total = total + prior[cell] * load(table, cell * width + state, table.size)
            store(factors, state, width, total)
        for state in range(width):
            shifts[sample, state] += math.log(factors[state] / odds)
            factors[state] = odds / factors[state]
        for cell in range(cells):
            for state in range(0, width, LANES):
                at, end = cell * width + state, (cell + 1) * width
                store(table, at, end, load(table, at, end) * load(factors, state, width) + real(1))


def _log_odds(world: World, reported: Cue, other: Cue) -> float:
    """The prior odds of one cause. Under forced fusion, odds that no conflict on the lattice can overturn."""
    if world.p_common < 1:
        return math.log(world.p_common) - math.log1p(-world.p_common)
    apart = np.maximum(reported.means.max(1) - other.means.min(1), other.means.max(1) - reported.means.min(1))
    return HEADROOM + 0.5 * float((apart[:, None] ** 2 * np.minimum(reported.precision, other.precision)).max())


class LatticeBelief(Belief):
    """States are (sample, reported mean, other mean), and the factors (sample, cell, mean).

    `shifts` are the logs of what b has been divided by, in each column, and `top` bounds the log of b - 1.
    """

    def __init__(self, world: World, reported: Cue, other: Cue | None, b: Array, shifts: Array, top: float) -> None:
        self.world, self._reported, self._other, self._b = world, reported, other, b
        self.shape = (*reported.means.shape, b.shape[2])
        alone = CuePosterior(world, reported, b.dtype.type, keep_logs=True)
        self._a, self._log_a = alone.weights, alone.log_weights
        self._scales = alone.highest, shifts
        # Elsewhere b is 1, or a is too small to count beside the highest b.
        nats = NEGLIGIBLE[b.dtype.type]
        self._row_cells = cells_near(world.sensed, *reported, nats + top - alone.highest, BLOCK)
        self._column_cells = np.zeros((len(b), -(-b.shape[2] // LANES), 2), np.int64)
        if other is not None and world.p_common:
            self._column_cells = cells_near(world.sensed, *other, nats - shifts, LANES)

    @property
    def cues(self) -> tuple[Cue, Cue | None]:
        return self._reported, self._other

    @property
    def marginal(self) -> tuple[Array, Array, Array]:
        """The prior density of the means, in any scale: the logs of a factor per row and per column, and the rest."""
        return *self._scales, self._total

    def during(self, samples: slice) -> "LatticeBelief":
        """The belief at some of its samples, with all that is already computed."""
        if samples.stop - samples.start == self.shape[0]:
            return self
        part = object.__new__(type(self))
        for name in _PER_SAMPLE:
            if name in vars(self):
                value = vars(self)[name]
                vars(part)[name] = value[samples] if isinstance(value, np.ndarray) else value and _cut(value, samples)
        part.world, part.shape = self.world, (len(part._a), *self.shape[1:])
        return part

    def swapped(self) -> "LatticeBelief":
        """The belief about the other modality's location. Its rows and columns are transposed."""
        return self if self._other is None else belief_on_lattice(self.world, self._other, self._reported)

    def _with_b(self, weighted: Array) -> Array:
        """The sum over cells of b times `weighted`, which is a times some values of the cells."""
        return over_cells(weighted, self._b, 1.0, self._row_cells, self._column_cells)

    @lazy
    def _total(self) -> Array:
        return self._with_b(self._a)

    @lazy
    def _log_total(self) -> Array:
        return np.log(self._total)

    @lazy
    def _log_b(self) -> Array:
        return np.log(self._b)

    @lazy
    def _hulls(self) -> hulls.Hulls:
        return hulls.Hulls(*hulls.upper_hulls(self._log_b, self.world.log_prior, self.world.sensed, *self._reported))

    @lazy
    def probabilities(self) -> Array:
        return self._a.mT[:, :, None] * self._b.mT[:, None] / self._total[..., None]

    @lazy
    def p_common(self) -> Array:
        if self._other is None:
            return np.full(self.shape, self.world.p_common)
        return np.maximum(1 - self._a.sum(1)[..., None] / self._total, 0)

    @lazy
    def fused_mean(self) -> Array:
        if self._other is None:
            return self.segregated_mean
        # The factors underflow where the cues are far apart, but this depends on their weighted mean alone.
        found = []
        for rows, (row_precision,), columns, (column_precision,) in zip(*self._reported, *self._other, strict=True):
            fused = Cue(rows[:, None], row_precision).fused_with(Cue(columns, column_precision))
            points = np.linspace(fused.means.min(), fused.means.max(), FUSED_POINTS)
            means = PairedBelief(self.world, Cue(points, fused.precision), None).mean
            found.append(np.interp(fused.means, points, means))
        return np.array(found)

    @lazy
    def segregated_mean(self) -> Array:
        return np.broadcast_to((self.locations @ self._a / self._a.sum(1))[..., None], self.shape)

    def expect(self, values: Array) -> Array:
        if (values := np.asarray(values, self._b.dtype)).ndim > 1:
            return np.array([self.expect(each) for each in values])
        return self._with_b(values[:, None] * self._a) / self._total

    @property
    def _button_masses(self) -> Array:
        # Each button has cells of its own, so all of them together cost one matrix product.
        parts = [slice(*ends) for ends in pairwise(self.world.space.first_cells)]
        masses = np.empty((len(parts), *self.shape), self._b.dtype)
        for mass, cells in zip(masses, parts, strict=True):
            np.matmul(self._a[:, cells].mT, self._b[:, cells], out=mass)
        if "_total" not in vars(self):
            vars(self)["_total"] = masses.sum(0)
        masses /= self._total
        return masses

    @property
    def _cell_entropy(self) -> Array:
        sums = self._with_b(self._a * self._log_a)
        sums += over_cells(self._a, self._b * self._log_b, 0.0, self._row_cells, self._column_cells)
        sums /= self._total
        return np.subtract(self._log_total, sums, out=sums)

    @lazy
    def _top(self) -> tuple[Array, Array]:
        cells, logs = hulls.highest_cells(*self._hulls, self._log_a, self._log_b)
        logs -= self._log_total
        return cells, logs

    @property
    def map_crossings(self) -> tuple[Array, Array]:
        """The highest cell is above a border where a (sample, row)'s tilt exceeds the (border, sample, column)'s."""
        corners, overtaken, tilts = self._hulls
        return tilts.astype(np.float32), hulls.crossings(corners, overtaken, self.world.space.first_cells[1:-1])


class LogLatticeBelief(LatticeBelief):
    """The same belief from the logs of its factors, node by node.

    It is many times slower. It serves stimuli so far outside a narrow prior that b overflows.
    """

    def __init__(self, world: World, reported: Cue, other: Cue, log_b: Array, shifts: Array) -> None:
        self.world, self._reported, self._other = world, reported, other
        self.shape = (*reported.means.shape, log_b.shape[2])
        logs = np.empty((*log_b.shape[:2], self.shape[1]))
        highest = highest_logs(logs, world.sensed, world.log_prior, *reported)
        fill_logs(logs, world.sensed, world.log_prior, *reported, highest, IMPOSSIBLE)
        vars(self).update(_a=np.exp(logs), _log_a=logs, _log_b=log_b, _scales=(highest, shifts))

    @property
    def marginal(self) -> tuple[Array, Array, Array]:
        # The factors cancel most of one another here, so the rest is measured from the top of each column.
        tops = self._log_total.max(1)
        return self._scales[0], self._scales[1] + tops, np.exp(np.maximum(self._log_total - tops[:, None], -600))

    def _summed(self, values: Array) -> Array:
        log_a, log_b = (np.ascontiguousarray(logs.mT) for logs in (self._log_a, self._log_b))
        return _log_sums(log_a, log_b, np.array(values, float, order="C").reshape(-1, len(self.locations)))

    @lazy
    def _normalisers(self) -> Array:
        return self._summed(np.empty(0))

    @lazy
    def _log_total(self) -> Array:
        return self._normalisers[0]

    @lazy
    def probabilities(self) -> Array:
        return np.exp(self._log_a.mT[:, :, None] + self._log_b.mT[:, None] - self._log_total[..., None])

    @lazy
    def p_common(self) -> Array:
        return np.maximum(-np.expm1(np.log(self._a.sum(1))[..., None] - self._log_total), 0)

    def expect(self, values: Array) -> Array:
        return self._summed(values)[2:].reshape(*np.shape(values)[:-1], *self.shape)

    @property
    def _button_masses(self) -> Array:
        return self.expect(self.world.space.button_cells)

    @property
    def _cell_entropy(self) -> Array:
        return self._normalisers[1]


@finite_kernel
def _log_sums(log_a: Array, log_b: Array, values: Array) -> Array:
    """For each state: the log of the sum of a b, the entropy, and the expectation of each row of `values`."""
    out = np.zeros((2 + len(values), len(log_a), log_a.shape[1], log_b.shape[1]))
    for sample, row, column in np.ndindex(out.shape[1:]):
        a, b, sums, top = log_a[sample, row], log_b[sample, column], out[:, sample, row, column], -1e300
        for cell in range(len(a)):
            top = max(top, a[cell] + b[cell])
        for cell in range(len(a)):
            log = a[cell] + b[cell] - top
            if log > -40:
                weight = math.exp(log)
                sums[0] += weight
                sums[1] -= weight * log
                for index in range(len(values)):
                    sums[2 + index] += weight * values[index, cell]
        total = sums[0]
        sums /= total
        sums[0], sums[1] = top + math.log(total), sums[1] + math.log(total)
    return out


def _cut(arrays: Any, samples: slice) -> Any:
    return type(arrays)(*(array[samples] for array in arrays))
