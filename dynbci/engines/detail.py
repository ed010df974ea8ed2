"""Where a lattice needs more nodes than usual.

A boundary's ramp is accurate while its margin is smooth from node to node and no other boundary runs beside it. Some
noise levels and priors break that. Each factor is continuous in the parameters, so the likelihood is too. The factors
of the first sample do not depend on the rule, so that the static model stays nested exactly.
"""

import math
from typing import NamedTuple

import numpy as np

from dynbci.compiled import kernel
from dynbci.observers.grid import Array, World
from dynbci.observers.process import Process

LONE = 3.0  # the factor for one cue alone: its errors do not average out along a boundary, and its nodes are cheap
UNEQUAL = 4.0  # the ratio of noise levels from which fusion is a narrow ridge across the noisier axis
BROAD = 1 / 6  # the SD of a mean, as a share of the grid, from which several borders fall between two nodes
DOMINANT = 8.0  # the ratio of noise levels from which the answer follows the other cue alone
PAUSED = 2.5  # the factor for a reported cue that brings nothing while the other goes on
CONFLICT = 6.0  # SDs between a stimulus and the prior, from which the causal structure changes abruptly
PLANNED = 1.35  # the least full resolution for an optimal rule, whose margins are flat at their boundary


def for_plans(process: Process, resolution: float) -> float:
    """The factor on both of an optimal rule's lattices. A search's rough solves do without it."""
    return max(PLANNED / resolution, 1.0) if process.rule and process.rule.plans and resolution >= 1 else 1.0


class Hints(NamedTuple):
    """What `details` needs to know of a process: the grid's `span`, its widest `cell`, how far the `farthest` stimulus
    is from the prior's mean, and the rule's traits."""

    span: float
    cell: float
    farthest: float
    prior_sd: float
    detail: float
    compares: bool
    by_button: bool
    planned: float


def hints_for(process: Process, low: float, high: float, resolution: float) -> Hints:
    """For stimuli from `low` to `high`."""
    world, rule, grid = process.world, process.rule, process.world.space.grid
    (prior_mean, prior_sd), cell = world.prior_moments, _widest_cell(world, low, high)
    traits = (rule.detail, rule.compares, bool(rule.largest)) if rule else (1.0, False, False)
    farthest = float(max(high - prior_mean, prior_mean - low))
    return Hints(grid.high - grid.low, cell, farthest, prior_sd, *traits, for_plans(process, resolution))


@kernel
def _up_to(most: float, factor: float) -> float:
    return min(max(factor, 1.0), most)


@kernel
def details(precisions: Array, hints: Hints) -> Array:
    """The factor on the resolution, from the `precisions` after each sample. Both are (cue, sample)."""
    span, cell, farthest, prior_sd, detail, compares, by_button, planned = hints
    out, later = np.ones(precisions.shape), False
    for sample in range(precisions.shape[1]):
        first, last = precisions[0, sample], precisions[-1, sample]
        if not first + last:
            continue
        alone = len(precisions) == 1 or not first or not last
        reported, other = (first or last) ** -0.5, (last or first) ** -0.5
        # A rule's thin bands matter where they cross borders between buttons, and so where the other cue sways the
        # answer.
        asked = 1 + (detail - 1) * min(4 * (reported / max(reported, other)) ** 4, 1)
        costly = compares and later  # A change rule's cost grows with the square of each axis's nodes.
        conflict = _up_to(1.6, farthest / math.hypot(prior_sd, min(reported, other)) / CONFLICT)
        least = max(asked, conflict) if later else conflict
        crowded = _up_to(2.0 if costly else 3.0, reported / span / BROAD)
        rows = max(least, crowded) * (LONE if alone else 1.0)
        # Where the other cue settles the answer, boundaries cross its axis squarely, so their errors add up.
        dominant = _up_to(2.7 if costly else 4.0, reported / min(DOMINANT * other, span))
        # A posterior narrower than a cell hops from cell to cell, which is abrupt on the scale of its own width.
        out[:, sample] = max(rows, _up_to(2.0, reported / other / UNEQUAL), _up_to(4.0, cell / reported))
        if not alone:
            out[1, sample] = max(least, dominant, _up_to(2.0, cell / other))
        for cue in range(len(out) * later):
            out[cue, sample] *= planned
        later = True
    if by_button and len(precisions) > 1:
        _refine_pauses(out[0], precisions)
    return out


@kernel
def _refine_pauses(factors: Array, precisions: Array) -> None:
    """While the reported mean hardly moves and the other does, a rule that stops by button keeps its boundaries."""
    for sample in range(1, len(factors)):
        if precisions[0, sample - 1] and precisions[1, sample] > precisions[1, sample - 1]:
            own = 1 - precisions[0, sample - 1] / precisions[0, sample]
            other = 1 - precisions[1, sample - 1] / precisions[1, sample]
            factors[sample] *= _up_to(PAUSED, math.sqrt(other / max(own, 1e-12)))


def _widest_cell(world: World, low: float, high: float) -> float:
    """The widest cell of the grid between the stimuli, as it is sensed. Only a warp makes cells unequal."""
    if world.sensed is world.space.locations:
        return world.space.cell_width
    return float(np.interp(np.linspace(low, high, 33), world.sensed, np.gradient(world.sensed)).max())
