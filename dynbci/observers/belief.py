"""The posterior over location and causal structure, for a batch of states. Rules and readouts are functions of it."""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

from dynbci.errors import InputError
from dynbci.observers import belief_kernels as kernels
from dynbci.observers.grid import Array, World

#: Weights are floored here, which keeps them clear of the slow subnormal numbers.
LOG_FLOOR = {np.float32: -75.0, np.float64: -680.0}


class Cue(NamedTuple):
    """The evidence of one modality in each state: a Gaussian likelihood with these means and one precision."""

    means: Array
    precision: float

    def fused_with(self, other: "Cue") -> "Cue":
        precision = self.precision + other.precision
        share = other.precision / precision if precision else 0.0
        return Cue(self.means + share * (other.means - self.means), precision)


class CuePosterior:
    """The posterior given one cue alone, as weights (state, cell) whose highest is 1."""

    def __init__(self, world: World, cue: Cue, dtype: Any) -> None:
        self.log_weights = np.empty((len(cue.means), len(world.sensed)), dtype)
        self._highest = kernels.fill_log_posterior(
            self.log_weights, world.sensed, world.log_prior, cue.means, cue.precision, LOG_FLOOR[dtype]
        )
        self.weights = np.exp(self.log_weights)

    @cached_property
    def total(self) -> Array:
        return kernels.row_sums(self.weights)

    @property
    def log_evidence(self) -> Array:
        return self._highest + np.log(self.total)


class Belief(ABC):
    """The belief about the reported modality's location. Summaries have one value per state, in the shape `shape`."""

    world: World
    shape: tuple[int, ...]

    @property
    @abstractmethod
    def probabilities(self) -> Array:
        """The posterior, with a last axis of `locations`. The summaries below are far quicker."""

    @property
    @abstractmethod
    def p_common(self) -> Array:
        """P(C=1): the probability that both cues have one source."""

    @property
    @abstractmethod
    def fused_mean(self) -> Array:
        """The mean given one source."""

    @property
    @abstractmethod
    def segregated_mean(self) -> Array:
        """The mean given two sources."""

    @abstractmethod
    def expect(self, values: Array) -> Array:
        """The posterior expectation of `values`, whose last axis is `locations`. Other axes come first."""

    @property
    @abstractmethod
    def _cell_entropy(self) -> Array: ...

    @property
    @abstractmethod
    def _top(self) -> tuple[Array, Array]:
        """The highest cell, and the log probabilities of the cell before it, itself and the one after."""

    @property
    def locations(self) -> Array:
        return self.world.space.locations

    @property
    def buttons(self) -> Array:
        return self.world.space.buttons

    @cached_property
    def mean(self) -> Array:
        centre = self.locations[len(self.locations) // 2]
        return centre + self.expect(self.locations - centre)

    @cached_property
    def sd(self) -> Array:
        centre = self.locations[len(self.locations) // 2]
        return np.sqrt(np.maximum(self.expect((self.locations - centre) ** 2) - (self.mean - centre) ** 2, 0))

    @cached_property
    def button_masses(self) -> Array:
        """The posterior mass nearest each button, on a last axis."""
        if not len(self.buttons):
            raise InputError("This rule or readout needs buttons, and the design has none.")
        return np.moveaxis(self.expect(self.world.space.button_cells), 0, -1)

    @cached_property
    def entropy(self) -> Array:
        """H, in nats. Like `peak` it is stated for the grid's own cells, so that refining them keeps criteria."""
        return self._cell_entropy - math.log(self.world.space.refinement)

    @cached_property
    def certainty(self) -> Array:
        """1 - H / log(cells): E_N of Beurskens et al. (2024)."""
        return 1 - self.entropy / math.log(self.world.space.grid.cells)

    @cached_property
    def peak(self) -> Array:
        """The highest cell's probability, refined by the parabola through its own and its neighbours' logs."""
        return self.world.space.refinement * np.exp(self._vertex[1])

    @property
    def map(self) -> Array:
        """The centre of the highest cell."""
        return self.locations[self._top[0]]

    @property
    def mode(self) -> Array:
        """Where the parabola of `peak` is highest."""
        return self.map + self.world.space.cell_width * self._vertex[0]

    @cached_property
    def _vertex(self) -> Array:
        return kernels.vertices(self._top[1].reshape(3, -1)).reshape(2, *self.shape)


class PairedBelief(Belief):
    """One state per pair of means, as the mixture of Koerding et al. (2007). `other` is None on unisensory trials."""

    def __init__(self, world: World, reported: Cue, other: Cue | None, dtype: Any = np.float32) -> None:
        self.world, self.shape = world, reported.means.shape
        self._segregated = self._fused = CuePosterior(world, reported, dtype)
        self._p_common = np.full(self.shape, world.p_common)
        if other is not None and other.precision > 0:
            fused = reported.fused_with(other)
            self._fused = CuePosterior(world, fused, dtype)
            conflict = 0.5 * (reported.means - other.means) ** 2 * reported.precision * other.precision
            separate = self._segregated.log_evidence + CuePosterior(world, other, dtype).log_evidence
            self._p_common = expit(
                logit(world.p_common) + self._fused.log_evidence - conflict / fused.precision - separate
            )

    @property
    def p_common(self) -> Array:
        return self._p_common

    @cached_property
    def probabilities(self) -> Array:
        fused, segregated, common = self._fused, self._segregated, self._p_common
        return kernels.mixture(fused.weights, common / fused.total, segregated.weights, (1 - common) / segregated.total)

    @property
    def fused_mean(self) -> Array:
        return self._fused.weights @ self.locations / self._fused.total

    @property
    def segregated_mean(self) -> Array:
        return self._segregated.weights @ self.locations / self._segregated.total

    def expect(self, values: Array) -> Array:
        return np.inner(np.asarray(values, self.probabilities.dtype), self.probabilities)

    @property
    def _cell_entropy(self) -> Array:
        return -np.vecdot(self.probabilities, np.log(self.probabilities))

    @cached_property
    def _top(self) -> tuple[Array, Array]:
        cell = self.probabilities.argmax(1)
        inside = (cell > 0) & (cell < len(self.locations) - 1)
        return cell, np.log(self.probabilities[np.arange(len(cell)), [cell - inside, cell, cell + inside]])
