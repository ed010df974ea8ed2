"""Optimal stopping: what an observer expects to earn by taking another sample, solved back from the deadline.

After n samples, a state m of running means is worth V_n(m) = max(best payoff, E[V_n+1] - cost of a sample). The
observer expects the next means m' with a weight of Z(m'), their density under its own prior, times the Gaussian bridge
from m' back to m. The bridge acts on each axis alone, so E[V_n+1] = bridge(Z V) / bridge(Z) is two banded products.
"""

import math
from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from dynbci.engines import ramps
from dynbci.engines.axis import cover
from dynbci.engines.detail import for_plans
from dynbci.engines.gaussians import Band, banded_product, paired_product, tilted_band
from dynbci.engines.lattice_belief import belief_on_lattice
from dynbci.engines.stimuli import Stream
from dynbci.observers.belief import Belief, Cue
from dynbci.observers.grid import Array
from dynbci.observers.lazy import lazy
from dynbci.observers.process import Process

REACH = 4.5  # SDs of the first mean around each stimulus. An observer expects later means near its present one.
BEYOND = 3.0  # SDs of a mean past the ends of the grid
PER_STEP = 0.85  # the spacing in SDs of one sample's step
PER_SPREAD = (0.12, 0.32)  # the narrowest and the widest spacing, in SDs of the mean
PAUSED = 0.05  # the same before a pause
LONE = 2.0  # the factor on the resolution for one cue alone, whose nodes are cheap
MOST_NODES = 600
RUN_NODES = 30_000


class Side(NamedTuple):
    """One cue's axis after a sample: its `means`, their spacing, and the SD of the earlier mean given these."""

    means: Array
    spacing: float
    step: float


class Stage(NamedTuple):
    """The states after a sample. Z is exp(a row's and a column's `logs`) times `fields` (row, 1, column), and
    `fields` (row, 0, column) is that times V."""

    sides: list[Side]
    logs: tuple[Array, Array]
    fields: Array

    def expected(self, rows: Array, columns: Array, paired: bool = False) -> Array:
        """E[V] given the means one sample earlier: on their lattice, or for each pair of them."""
        down, across = (
            _band(side, logs, means) for side, logs, means in zip(self.sides, self.logs, (rows, columns), strict=True)
        )
        sums = (paired_product if paired else banded_product)(*down, *across, self.fields)
        return sums[:, 0] / sums[:, 1]


def _band(side: Side, logs: Array, means: Array) -> Band:
    return tilted_band(side.means / side.spacing, logs, means / side.spacing, side.step / side.spacing)


class Plan:
    """`plan(belief, sample, payoffs)` is each payoff less E[V] of the next sample, after `sample` samples.

    Once no evidence is left, the largest of these is 0. All are then 0, since the others would only add kinks.
    """

    def __init__(self, process: Process, streams: list[Stream], resolution: float) -> None:
        self.process, self.resolution = process, resolution * for_plans(process, resolution)
        brings = np.array([stream.brings for stream in streams])
        places = [np.unique(stream.places) for stream in streams]
        if len(streams) == 2 and process.world.p_common == 1:
            totals = brings.cumsum(1)
            shares = np.unique((totals[1] / np.maximum(totals.sum(0), 1e-300)).round(6))[:, None]
            places = [np.unique(streams[0].places + shares * (streams[1].places - streams[0].places))]
            brings = brings.sum(0, keepdims=True)
        self.cues = 1 if process.world.p_common == 0 else len(places)
        self._places, self._precisions = places[: self.cues], brings[: self.cues].cumsum(1)
        #: Once the last evidence is in, waiting earns nothing.
        self.horizon = int(np.flatnonzero(brings[: self.cues].any(0)).max(initial=0)) + 1
        # Nor does it if a sample costs more than a correct button pays.
        if process.rule and process.rule.is_built_in and process.criteria.min() * process.step >= 1:
            self.horizon = 1

    def __call__(self, belief: Belief, sample: Any, payoffs: Array) -> Array:
        rows, columns = self._means(belief)
        if len(belief.shape) == 1:
            stage = self._stage_after(int(sample))
            return 0 * payoffs if stage is None else payoffs - stage.expected(rows, columns, paired=True)
        found = np.zeros_like(payoffs)
        for index, each in enumerate(np.ravel(sample).tolist()):
            if stage := self._stage_after(each):
                going_on = stage.expected(rows[index].ravel(), columns[index]).reshape(belief.shape[1], -1)
                np.subtract(payoffs[:, index], going_on, out=found[:, index])
        return found

    def _means(self, belief: Belief) -> tuple[Array, Array]:
        """The states on the plan's own axes. Forced fusion has one, the weighted mean, and segregation the first."""
        reported, other = belief.cues
        if other is not None and self.cues == 2:
            return reported.means, other.means
        means = reported.means
        if other is not None and self.process.world.p_common == 1:
            share = other.precision / np.maximum(reported.precision + other.precision, 1e-300)
            mine, theirs = (1 - share) * means, share * other.means
            means = mine + theirs if means.ndim == 1 else mine[:, :, None] + theirs[:, None]
        return means, np.zeros(len(means) if means.ndim == 1 else (len(means), 1))

    def _stage_after(self, sample: int) -> Stage | None:
        return self.stages.get(max(sample, self.process.first) + 1) if sample < self.horizon else None

    @lazy
    def stages(self) -> dict[int, Stage]:
        """By the number of samples taken, from the second that can end a trial to the horizon."""
        process, stages = self.process, dict[int, Stage]()
        for samples, sides in self._runs():
            cues = [
                Cue(np.array([each[cue].means for each in sides]), self._precisions[cue, samples - 1, None])
                for cue in range(self.cues)
            ]
            belief = belief_on_lattice(process.world, cues[0], cues[1] if cues[1:] else None)
            payoffs = process.returned(belief, samples[:, None, None])
            row_logs, column_logs, densities = belief.marginal
            for index, sample in enumerate(samples.tolist()):
                if sample == self.horizon:
                    best = ramps.largest(np.ascontiguousarray(payoffs[:, index], np.float32))
                else:  # Payoff and the worth of going on meet at so flat an angle that rounding the kink would harm.
                    going_on = stages[sample + 1].expected(sides[index][0].means, sides[index][1].means)
                    cost = float(process.criteria[sample - 1] * process.step)
                    best = np.maximum(payoffs[:, index].max(0), going_on - cost)
                fields = np.stack([densities[index] * best, densities[index]], axis=1)
                stages[sample] = Stage(sides[index], (row_logs[index], column_logs[index]), fields)
        return stages

    def _runs(self) -> Iterator[tuple[Array, list[list[Side]]]]:
        """Runs of samples whose lattices have one shape, the latest first."""
        axes = [self._axis(cue) for cue in range(self.cues)] + [[_ABSENT_SIDE] * self.horizon] * (2 - self.cues)
        sizes = np.array([[len(side.means) for side in axis] for axis in axes]).T
        latest_first = range(self.horizon, self.process.first + 1, -1)
        for _, alike in groupby(latest_first, lambda sample: tuple(sizes[sample - 1] > 1)):
            left = np.array(list(alike))
            while len(left):
                samples, left = np.split(left, [max(RUN_NODES // max(sizes[left[0] - 1].prod(), 2000), 1)])
                shape = sizes[samples - 1].max(0).tolist()
                yield samples, [[_padded(axes[cue][n - 1], shape[cue]) for cue in (0, 1)] for n in samples.tolist()]

    def _axis(self, cue: int) -> list[Side]:
        world, precisions = self.process.world, self._precisions[cue, : self.horizon].tolist()
        places, side, had, sides = self._places[cue], _ABSENT_SIDE, 0.0, []
        first = next((precision for precision in precisions if precision), 1.0)
        # The observer expects its means to drift toward its prior.
        prior_mean, prior_sd = world.prior_moments
        expected = np.sort([*places, *(places + (prior_mean - places) / (1 + first * prior_sd**2))])
        low, high = min(world.sensed[0], places[0]), max(world.sensed[-1], places[-1])
        fineness = self.resolution * (LONE if self.cues == 1 else 1.0)
        # While the reported cue pauses and the other goes on, going on pays only very near to a border.
        pauses = np.append(np.diff(precisions) == 0, False) & (cue == 0)
        for precision, reported, pause in zip(precisions, self._precisions[0].tolist(), pauses, strict=False):
            if precision > had:
                spread, step = precision**-0.5, math.sqrt(1 / had - 1 / precision) if had else math.inf
                # The other cue needs fewer nodes, the less it sways the answer.
                wanted = PER_STEP * step * (math.sqrt(1 + reported / precision) if cue else 1.0)
                spacing = PAUSED * spread if pause else min(max(wanted, PER_SPREAD[0] * spread), PER_SPREAD[1] * spread)
                reach, ends = REACH * first**-0.5, (low - BEYOND * spread, high + BEYOND * spread)
                covered = min(2 * reach * len(expected), expected[-1] - expected[0] + 2 * reach, ends[1] - ends[0])
                spacing = max(spacing, covered / MOST_NODES) / fineness
                side = Side(_covering(expected, reach, ends, spacing), spacing, step)
            elif precision:
                side = side._replace(step=0.0)
            sides.append(side)
            had = precision
        return sides


_ABSENT_SIDE = Side(np.zeros(1), 1.0, math.inf)


def _covering(places: Array, reach: float, ends: tuple[float, float], spacing: float) -> Array:
    """Evenly spaced means within `reach` of `places` and between `ends`."""
    middle, reach = (ends[0] + ends[1]) / 2, min(reach, ends[1] - ends[0] + places[-1] - places[0])
    homes = (places - middle) / spacing
    addresses = np.empty(cover(homes, reach / spacing, np.empty(0)))
    cover(homes, reach / spacing, addresses)
    return middle + spacing * addresses[np.abs(addresses) <= (ends[1] - middle) / spacing]


def _padded(side: Side, size: int) -> Side:
    if not (spare := size - len(side.means)):
        return side
    return side._replace(means=np.append(side.means, side.means[-1] + side.spacing * np.arange(1, spare + 1)))
