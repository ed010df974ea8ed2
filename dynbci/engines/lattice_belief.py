"""The belief on every pair of running means at once.

It factors as a(s) b(s), with a from the reported cue and b from the other, so its summaries are matrix products.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np

from dynbci.engines import lattice_kernels as kernels
from dynbci.errors import InputError
from dynbci.observers.belief import LOG_FLOOR, Belief, Cue, CuePosterior, PairedBelief
from dynbci.observers.grid import Array, World

HEADROOM = 25.0  # nats by which the floor of a, times the highest b, stays below the sum
FUSED_POINTS = 512


class LatticeBelief(Belief):
    """States are (reported mean, other mean). `other` is None when one cue is all there is; else p_common < 1."""

    def __init__(self, world: World, reported: Cue, other: Cue | None) -> None:
        self.world, self._reported, self._other = world, reported, other
        self.shape = (len(reported.means), 1 if other is None else len(other.means))
        dtype: Any = np.float32
        if other is None or world.p_common == 0:
            self._b = np.ones((self.shape[1], len(world.sensed)), dtype)
        else:
            log_odds = math.log(world.p_common) - math.log1p(-world.p_common)
            offsets = log_odds - CuePosterior(world, other, dtype).log_evidence
            for dtype, floor in LOG_FLOOR.items():
                self._b = np.empty((self.shape[1], len(world.sensed)), dtype)
                if kernels.fill_log_pull(self._b, world.sensed, world.log_prior, *other, offsets) < -floor - HEADROOM:
                    break
            else:
                raise InputError("The prior is too narrow: stimuli lie more than 35 of its SDs out. Raise sigma_p.")
            np.exp(self._b, out=self._b)
            self._b += 1
        self._a = CuePosterior(world, reported, dtype)

    def swapped(self) -> "LatticeBelief":
        """The belief about the other modality's location. Its states are transposed."""
        return self if self._other is None else LatticeBelief(self.world, self._other, self._reported)

    @cached_property
    def _total(self) -> Array:
        return self._a.weights @ self._b.T

    @cached_property
    def _log_b(self) -> Array:
        return np.log(self._b)

    @cached_property
    def _log_b_by_cell(self) -> Array:
        return np.ascontiguousarray(self._log_b.T)

    @cached_property
    def probabilities(self) -> Array:
        return self._a.weights[:, None] * self._b / self._total[..., None]

    @cached_property
    def p_common(self) -> Array:
        if self._other is None:
            return np.full(self.shape, self.world.p_common)
        return np.maximum(1 - self._a.total[:, None] / self._total, 0)

    @cached_property
    def fused_mean(self) -> Array:
        if self._other is None:
            return self.segregated_mean
        # The factors underflow where the cues are far apart, but this depends on their weighted mean alone.
        fused = Cue(self._reported.means[:, None], self._reported.precision).fused_with(self._other)
        points = np.linspace(fused.means.min(), fused.means.max(), FUSED_POINTS)
        return np.interp(fused.means, points, PairedBelief(self.world, Cue(points, fused.precision), None).mean)

    @cached_property
    def segregated_mean(self) -> Array:
        return np.broadcast_to((self._a.weights @ self.locations / self._a.total)[:, None], self.shape)

    def expect(self, values: Array) -> Array:
        weighted = np.asarray(values, self._b.dtype)[..., None, :] * self._a.weights
        return weighted @ self._b.T / self._total

    @property
    def _cell_entropy(self) -> Array:
        a, b = self._a.weights, self._b
        return np.log(self._total) - ((a * self._a.log_weights) @ b.T + a @ (b * self._log_b).T) / self._total

    @cached_property
    def _top(self) -> tuple[Array, Array]:
        cells, logs = kernels.highest_cells(self._a.log_weights, self._log_b_by_cell)
        return cells, logs - np.log(self._total)

    @property
    def map_margins(self) -> Array:
        """For each border between buttons, a margin that is positive where the highest cell lies above it."""
        space = self.world.space
        curvature = self._reported.precision * space.cell_width**2
        return kernels.map_margins(self._a.log_weights, self._log_b_by_cell, space.first_cells, curvature)
