"""The belief on every pair of running means at once.

It factors as a(s) b(s), with a from the reported cue and b from the other, so its summaries are matrix products.
"""

import math
from typing import Any

import numpy as np

from dynbci.engines import lattice_kernels as kernels
from dynbci.errors import InputError
from dynbci.observers.belief import LOG_FLOOR, Belief, Cue, CuePosterior, PairedBelief
from dynbci.observers.belief_kernels import fill_logs
from dynbci.observers.grid import Array, World
from dynbci.observers.lazy import lazy
from dynbci.observers.location_priors import IMPOSSIBLE

HEADROOM = 25.0  # nats by which the floor of a, times the highest b, stays below the sum
FUSED_POINTS = 512


class LatticeBelief(Belief):
    """States are (reported mean, other mean). `other` is None when one cue is all there is; else p_common < 1."""

    def __init__(self, world: World, reported: Cue, other: Cue | None) -> None:
        self.world, self._reported, self._other = world, reported, other
        self.shape = (len(reported.means), 1 if other is None else len(other.means))
        dtype: Any = np.float32
        if other is None or world.p_common == 0:
            self._b = np.ones((len(world.sensed), self.shape[1]), dtype)
        else:
            log_odds = math.log(world.p_common) - math.log1p(-world.p_common)
            shifts = CuePosterior(world, other, dtype).log_evidence - log_odds
            ruled_out = IMPOSSIBLE * (world.log_prior <= IMPOSSIBLE)
            for dtype, floor in LOG_FLOOR.items():
                self._b = np.empty((len(world.sensed), self.shape[1]), dtype)
                fill_logs(self._b, world.sensed, ruled_out, *other, shifts, -30.0)
                if self._b.max() < -floor - HEADROOM:
                    break
            else:
                raise InputError("The prior is too narrow: stimuli lie more than 35 of its SDs out. Raise sigma_p.")
            np.exp(self._b, out=self._b)
            self._b += 1
        self._a = CuePosterior(world, reported, dtype, keep_logs=True)

    def swapped(self) -> "LatticeBelief":
        """The belief about the other modality's location. Its states are transposed."""
        return self if self._other is None else LatticeBelief(self.world, self._other, self._reported)

    @lazy
    def _total(self) -> Array:
        return self._a.weights.T @ self._b

    @lazy
    def _log_b(self) -> Array:
        return np.log(self._b)

    @lazy
    def _log_total(self) -> Array:
        return np.log(self._total)

    @lazy
    def _hulls(self) -> tuple[Array, Array, Array]:
        sensed, (means, precision) = self.world.sensed, self._reported
        centre = sensed[len(sensed) // 2]
        places = sensed - centre
        own = self.world.log_prior - precision / 2 * places**2
        return *kernels.hulls(self._log_b, own, places), precision * (means - centre)

    @lazy
    def probabilities(self) -> Array:
        return self._a.weights.T[:, None] * self._b.T / self._total[..., None]

    @lazy
    def p_common(self) -> Array:
        if self._other is None:
            return np.full(self.shape, self.world.p_common)
        return np.maximum(1 - self._a.total[:, None] / self._total, 0)

    @lazy
    def fused_mean(self) -> Array:
        if self._other is None:
            return self.segregated_mean
        # The factors underflow where the cues are far apart, but this depends on their weighted mean alone.
        fused = Cue(self._reported.means[:, None], self._reported.precision).fused_with(self._other)
        points = np.linspace(fused.means.min(), fused.means.max(), FUSED_POINTS)
        return np.interp(fused.means, points, PairedBelief(self.world, Cue(points, fused.precision), None).mean)

    @lazy
    def segregated_mean(self) -> Array:
        return np.broadcast_to(self._a.mean(self.locations)[:, None], self.shape)

    def expect(self, values: Array) -> Array:
        weighted = np.asarray(values, self._b.dtype)[..., None] * self._a.weights
        return weighted.swapaxes(-1, -2) @ self._b / self._total

    @property
    def _cell_entropy(self) -> Array:
        a, b = self._a.weights, self._b
        return self._log_total - ((a * self._a.log_weights).T @ b + a.T @ (b * self._log_b)) / self._total

    @lazy
    def _top(self) -> tuple[Array, Array]:
        cells, logs = kernels.highest_cells(*self._hulls, self._a.log_weights, self._log_b)
        return cells, logs - self._log_total

    @property
    def map_margins(self) -> Array:
        """For each border between buttons, a margin that is positive where the highest cell lies above it."""
        corners, overtaken, tilts = self._hulls
        crossings = kernels.crossings(corners, overtaken, self.world.space.first_cells[1:-1])
        return tilts.astype(np.float32)[:, None] - crossings[:, None]
