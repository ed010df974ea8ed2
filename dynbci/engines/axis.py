"""The lattice of one modality's running mean, at every sample.

The observer never sees the stimulus, so the chance of still running, given the means, is the same in every condition,
and one lattice serves them all. A leak breaks that: then each location gets a block of the axis to itself.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from dynbci.compiled import kernel
from dynbci.engines.detail import Hints, details, hints_for
from dynbci.engines.gaussians import Band, band
from dynbci.engines.stimuli import Stream
from dynbci.observers.belief import Cue
from dynbci.observers.grid import Array
from dynbci.observers.process import Process

REACH = 4.0  # SDs of the mean that the lattice covers around each location
PER_SPREAD = 0.42  # the widest spacing, in SDs of the mean: it resolves the borders between buttons
PER_DISPARITY = 0.25  # the spacing in SDs of the noisier mean, which resolves the change of causal structure
PER_STEP = 0.75  # the spacing in SDs of one sample's step, which resolves the stopping boundary
FEWEST_NODES = 56  # early samples have the roughest boundaries, and small lattices cost next to nothing
MOST_NODES = 128  # past this, spacing widens toward PER_SPREAD
BLOCK_GAP = 1e5
#: The columns of an axis's table. `SPREAD` is the mean's SD; `PULL` and `STEP` are the slope and the SD of the earlier
#: mean given this one.
PRECISION, SPREAD, PULL, STEP, SPACING, EARLIER_SPACING, SIZE = range(7)


class Nodes(NamedTuple):
    """An axis at a run of samples. `weights` (sample, location, node) integrates over the mean given the stimulus.

    An address counts nodes, from the middle or from a block's own location. `moves` are `Axis.table`'s rows for these
    samples.
    """

    cue: Cue
    weights: Array
    addresses: Array
    moves: Array

    def during(self, samples: slice) -> "Nodes":
        cue = Cue(self.cue.means[samples], self.cue.precision[samples])
        return Nodes(cue, self.weights[samples], self.addresses[samples], self.moves[samples])


class Axis(NamedTuple):
    """The nodes for ascending `locations`, in sensed coordinates. A cue that has brought nothing yet has one node.

    `table` has a row for each sample, and `of_condition` says which location each condition has.
    """

    locations: Array
    of_condition: Array
    table: Array
    blocked: bool

    @property
    def sizes(self) -> list[int]:
        return [int(size) for size in self.table[:, SIZE].tolist()]

    def nodes(self, samples: slice, size: int) -> Nodes:
        """`size` nodes at each of `samples`: those that a sample needs, then spare ones."""
        addresses, means, precisions, weights = _place(self.locations, moves := self.table[samples], self.blocked, size)
        return Nodes(Cue(means, precisions), weights, addresses, moves)


def axes_for(process: Process, streams: list[Stream], resolution: float) -> tuple[Axis, Axis]:
    """The axis of the reported cue and that of the other."""
    rows, columns = (_distinct(np.asarray(streams[cue].places, float).tobytes()) for cue in (0, -1))
    brings, blocked = np.array([stream.brings for stream in streams]), process.leak > 0
    hints = hints_for(process, min(rows[0][0], columns[0][0]), max(rows[0][-1], columns[0][-1]), resolution)
    tables = _lay_out(rows[0], columns[0], brings, process.leak, resolution, hints)
    if len(streams) == 1:
        columns = _distinct(np.zeros(len(streams[0].places)).tobytes())
    return Axis(*rows, tables[0], blocked), Axis(*columns, tables[1], blocked)


@lru_cache(maxsize=16)
def _distinct(places: bytes) -> tuple[Array, Array]:
    return np.unique(np.frombuffer(places), return_inverse=True)


@kernel
def _lay_out(rows: Array, columns: Array, brings: Array, leak: float, resolution: float, hints: Hints) -> Array:
    """The tables of both axes."""
    tables, cues = np.zeros((2, brings.shape[1], SIZE + 1)), len(brings)
    tables[:, :, SIZE] = 1
    wanted = _moments(tables[:cues], brings, leak, hints.by_button)
    factors = details(tables[:cues, :, PRECISION], hints)
    for cue in range(cues):
        _spacings(tables[cue], columns if cue else rows, brings[cue], wanted[cue], resolution, factors[cue], leak > 0)
    return tables


@kernel
def back(now: Array, before: Array, move: Array, blocked: bool) -> Band:
    """For each node at the addresses `now`, the distribution of the mean one sample earlier, on those `before`."""
    if not move[STEP]:  # Each node comes from itself, or from the one node of a cue that was absent.
        starts = np.empty(len(now), np.int64)
        for node in range(len(now)):
            starts[node] = min(node, len(before) - 1)
        return starts, np.ones((len(now), 1), np.float32)
    centres, scale = np.empty(len(now)), move[PULL] * move[SPACING] / move[EARLIER_SPACING]
    for node in range(len(now)):
        block = BLOCK_GAP * np.rint(now[node] / BLOCK_GAP) if blocked else 0.0
        centres[node] = block + scale * (now[node] - block)
    return band(before, centres, move[STEP] / move[EARLIER_SPACING])


@kernel
def _moments(tables: Array, brings: Array, leak: float, by_button: bool) -> Array:
    """Fill the columns of each cue's table up to `STEP`. Return the spacing that each cue and sample wants.

    Rules mostly see a cue through the disparity, which is as uncertain as the noisier mean and moves by the larger
    step. One that stops `by_button` also sees each cue's own step.
    """
    cues, samples = brings.shape
    strides = np.zeros((cues, samples))
    for cue in range(cues):
        precision, variance = 0.0, 0.0
        for sample, brought in enumerate(brings[cue]):
            precision, row = (1 - leak) * precision + brought, tables[cue, sample]
            if brought:
                share, earlier = brought / precision, variance
                variance = (1 - share) ** 2 * earlier + share / precision
                row[PULL] = (1 - share) * earlier / variance  # 1 without a leak
                row[STEP] = math.sqrt(share / precision * earlier / variance)
            row[PRECISION], row[SPREAD] = precision, math.sqrt(variance)
            if brought and samples > 1:
                following = brings[cue, min(sample + 1, samples - 1)] or brought
                kept = ((1 - leak) * precision) ** 2 * variance
                strides[cue, sample] = math.sqrt(variance * following / (kept + following))
    wanted = np.empty((cues, samples))
    for cue, sample in np.ndindex(cues, samples):
        spacing = PER_DISPARITY * max(tables[0, sample, SPREAD], tables[-1, sample, SPREAD])
        spacing = min(spacing, PER_STEP * max(strides[0, sample], strides[-1, sample]) or np.inf)
        if by_button and strides[cue, sample]:
            # The other cue needs fewer nodes, the less it sways the answer.
            sway = math.sqrt(1 + cue * tables[0, sample, PRECISION] / tables[cue, sample, PRECISION])
            spacing = min(spacing, PER_STEP * strides[cue, sample] * sway)
        wanted[cue, sample] = spacing
    return wanted


@kernel
def _spacings(
    table: Array, locations: Array, brings: Array, wanted: Array, resolution: float, factors: Array, blocked: bool
) -> None:
    """Fill the rest of a cue's `table`: the spacing and the number of its nodes.

    While a mean does not move, who is still running is carried node by node. So the nodes stay, and serve all the
    samples until it moves again.
    """
    until = len(brings)
    for sample in range(len(brings) - 1, -1, -1):
        if not brings[sample]:
            continue
        spread, spacing = table[sample, SPREAD], np.inf
        covered = 2 * REACH * spread * len(locations)
        if not blocked:
            covered = min(covered, locations[-1] - locations[0] + 2 * REACH * spread)
        for served in range(sample, until):
            usual = min(max(wanted[served], covered / MOST_NODES), covered / FEWEST_NODES, PER_SPREAD * spread)
            spacing = min(spacing, usual / (resolution * factors[served]))
        table[sample:until, SPACING] = table[sample + 1 : until + 1, EARLIER_SPACING] = spacing
        table[sample:until, SIZE] = cover(_homes(locations, spacing, blocked), REACH * spread / spacing, np.empty(0))
        until = sample


@kernel
def _homes(locations: Array, spacing: float, blocked: bool) -> Array:
    """The addresses of the locations."""
    if blocked:
        return BLOCK_GAP * np.arange(len(locations))
    return (locations - (locations[0] + locations[-1]) / 2) / spacing


@kernel
def cover(homes: Array, reach: float, out: Array) -> int:
    """Count the whole numbers within `reach` of `homes`, and fill `out` with them and those that follow."""
    count, following = 0, math.floor(homes[0] - reach + 0.5)
    for home in homes:
        following = max(following, math.floor(home - reach + 0.5))
        while following <= home + reach + 0.5:
            if count < len(out):
                out[count] = following
            count, following = count + 1, following + 1
    for spare in range(count, len(out)):
        out[spare] = following + spare - count
    return count


@kernel
def _place(locations: Array, table: Array, blocked: bool, size: int) -> tuple[Array, Array, Array, Array]:
    """For the samples of `table`: the nodes' addresses and means, the precision, and the weights of the locations."""
    addresses, means = np.zeros((len(table), size)), np.zeros((len(table), size))
    precisions, weights = np.empty((len(table), 1)), np.zeros((len(table), len(locations), size), np.float32)
    for sample in range(len(table)):
        precisions[sample, 0], spacing = table[sample, PRECISION], table[sample, SPACING]
        if size == 1:
            weights[sample] = 1
            continue
        at, spread = _homes(locations, spacing, blocked), table[sample, SPREAD] / spacing
        cover(at, REACH * spread, addresses[sample])
        for node in range(size):
            home = round(addresses[sample, node] / BLOCK_GAP) if blocked else 0
            means[sample, node] = locations[home] + spacing * (addresses[sample, node] - at[home])
        starts, taps = band(addresses[sample], at, spread)
        for home, start in enumerate(starts):
            for tap in range(taps.shape[1]):
                weights[sample, home, start + tap] = taps[home, tap]
    return addresses, means, precisions, weights
