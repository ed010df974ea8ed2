"""The belief on every pair of running means at once.

It factors as a(s) b(s), with a from the reported cue and b from the other, so its summaries are matrix products.
"""

import math
from typing import Any

import numpy as np

from dynbci.engines import hulls
from dynbci.errors import InputError
from dynbci.observers.belief import LOG_FLOOR, Belief, Cue, CuePosterior, PairedBelief, dtype_for
from dynbci.observers.belief_kernels import fill_logs
from dynbci.observers.grid import Array, World
from dynbci.observers.lazy import lazy
from dynbci.observers.location_priors import IMPOSSIBLE

HEADROOM = 25.0  # nats by which the floor of a, times the highest b, stays below the sum
FUSED_POINTS = 512


class LatticeBelief(Belief):
    """States are (sample, reported mean, other mean), and the factors (sample, cell, mean).

    `other` is None when one cue is all there is; else p_common < 1.
    """

    def __init__(self, world: World, reported: Cue, other: Cue | None) -> None:
        self.world, self._reported, self._other = world, reported, other
        self.shape = (*reported.means.shape, 1 if other is None else other.means.shape[1])
        table = (self.shape[0], len(world.sensed), self.shape[2])
        least = dtype = dtype_for(world, reported.precision.max())
        if other is None or world.p_common == 0:
            self._b = np.ones(table, dtype)
        else:
            log_odds = math.log(world.p_common) - math.log1p(-world.p_common)
            shifts = CuePosterior(world, other, dtype).log_evidence - log_odds
            ruled_out = IMPOSSIBLE * (world.log_prior <= IMPOSSIBLE)
            for dtype in (least, np.float64):
                self._b = np.empty(table, dtype)
                fill_logs(self._b, world.sensed, ruled_out, *other, shifts, -30.0)
                if self._b.max() < -LOG_FLOOR[dtype] - HEADROOM:
                    break
            else:
                raise InputError("The prior is too narrow: stimuli lie more than 35 of its SDs out. Raise sigma_p.")
            np.exp(self._b, out=self._b)
            self._b += 1
        alone = CuePosterior(world, reported, dtype, keep_logs=True)
        self._a, self._log_a = alone.weights, alone.log_weights

    def during(self, samples: slice) -> "LatticeBelief":
        """The belief at some of its samples, with all that is already computed."""
        if samples.stop - samples.start == self.shape[0]:
            return self
        part = object.__new__(LatticeBelief)
        for name in ("_a", "_log_a", "_b", "_log_b", "_total", "_reported", "_other", "_hulls"):
            if name in vars(self):
                value = vars(self)[name]
                vars(part)[name] = value[samples] if isinstance(value, np.ndarray) else value and _cut(value, samples)
        part.world, part.shape = self.world, (len(part._a), *self.shape[1:])
        return part

    def swapped(self) -> "LatticeBelief":
        """The belief about the other modality's location. Its rows and columns are transposed."""
        return self if self._other is None else LatticeBelief(self.world, self._other, self._reported)

    @lazy
    def _total(self) -> Array:
        return self._a.mT @ self._b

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
        return (np.asarray(values, self._b.dtype)[..., None, :, None] * self._a).mT @ self._b / self._total

    @property
    def _cell_entropy(self) -> Array:
        a, b = self._a, self._b
        return np.log(self._total) - ((a * self._log_a).mT @ b + a.mT @ (b * self._log_b)) / self._total

    @lazy
    def _top(self) -> tuple[Array, Array]:
        cells, logs = hulls.highest_cells(*self._hulls, self._log_a, self._log_b)
        logs -= np.log(self._total)
        return cells, logs

    @property
    def map_crossings(self) -> tuple[Array, Array]:
        """The highest cell is above a border where a (sample, row)'s tilt exceeds the (border, sample, column)'s."""
        corners, overtaken, tilts = self._hulls
        return tilts.astype(np.float32), hulls.crossings(corners, overtaken, self.world.space.first_cells[1:-1])


def _cut(arrays: Any, samples: slice) -> Any:
    return type(arrays)(*(array[samples] for array in arrays))
