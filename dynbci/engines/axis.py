"""The lattice of one modality's running mean, sample by sample.

The observer never sees the stimulus, so the chance of still running, given the means, is the same in every condition,
and one lattice serves them all. A leak breaks that: then each location gets a block of the axis to itself.
"""

import math
from collections.abc import Iterator

import numpy as np

from dynbci.compiled import kernel
from dynbci.engines.gaussians import Band, band, dense
from dynbci.observers.belief import Cue
from dynbci.observers.grid import Array
from dynbci.observers.process import Process

REACH = 4.0  # SDs of the mean that the lattice covers around each location
PER_SPREAD = 0.42  # the widest spacing, in SDs of the mean: the belief changes on this scale
PER_STEP = 0.75  # the spacing in SDs of one sample's step, which resolves the stopping boundary
PER_DISPARITY = 0.25  # the spacing in SDs of the noisier mean, which resolves the change of causal structure
FEWEST_NODES = 56  # early samples have the roughest boundaries, and small lattices cost next to nothing
MOST_NODES = 128  # past this, spacing widens toward PER_SPREAD
BLOCK_GAP = 1e5


class Axis:
    """Nodes at one sample. `weights` (location, node) integrates over the mean given each stimulus location."""

    def __init__(self, means: Array, precision: float, weights: Band, back: Band | None) -> None:
        self.cue = Cue(means, precision)
        self.reach = weights
        self.weights = dense(*weights, len(means))
        #: For each node, the distribution of the mean one sample earlier, over that sample's nodes.
        self.back = back

    def __len__(self) -> int:
        return len(self.cue.means)


def absent_axis() -> Axis:
    """The single node of a modality that is not there."""
    certain = Band(np.zeros(1, np.int64), np.ones((1, 1), np.float32))
    return Axis(np.zeros(1), 0.0, certain, certain)


def axes(process: Process, locations: Array, sigma: float, noisiest: float, resolution: float) -> Iterator[Axis]:
    """The axis at each sample that brings evidence, for ascending `locations` in sensed coordinates.

    Rules mostly see a modality through its disparity, which moves by the steps of the `noisiest` one.
    """
    keep, counts, centre = 1 - process.leak, process.counts, (locations[0] + locations[-1]) / 2
    squares, variance, previous = 0.0, 0.0, None
    for sample in range(1, min(process.samples, process.evidence_samples) + 1):
        count, earlier = counts[sample], variance
        squares = keep**2 * squares + 1
        variance = squares / count**2  # of the mean, per sigma squared
        spread = sigma * math.sqrt(variance)
        covered = 2 * REACH * spread * len(locations)
        if not process.leak:
            covered = min(covered, locations[-1] - locations[0] + 2 * REACH * spread)
        wanted = PER_DISPARITY * noisiest * math.sqrt(variance)
        if process.samples > 1:
            wanted = min(wanted, PER_STEP * noisiest * math.sqrt(variance / (keep**2 * squares + 1)))
        wanted = min(max(wanted, covered / MOST_NODES), covered / FEWEST_NODES)
        spacing = min(PER_SPREAD * spread, wanted)
        spacing /= resolution
        if process.leak:
            half = math.ceil(REACH * spread / spacing)
            offsets = np.tile(np.arange(-half, half + 1.0), len(locations))
            homes = BLOCK_GAP * np.arange(len(locations))
            blocks = homes.repeat(2 * half + 1)
            means = locations.repeat(2 * half + 1) + spacing * offsets
        else:
            homes, blocks = (locations - centre) / spacing, 0.0
            offsets = _integers_near(homes, REACH * spread / spacing)
            means = centre + spacing * offsets
        addresses, back = blocks + offsets, None
        if previous is not None:
            pull = (1 - 1 / count) * earlier / variance  # 1 without a leak
            before, unit = previous
            sd = sigma * math.sqrt(earlier / variance) / count
            back = Band(*band(before, blocks + pull * spacing / unit * offsets, sd / unit))
        yield Axis(means, count / sigma**2, Band(*band(addresses, homes, spread / spacing)), back)
        previous = addresses, spacing


@kernel
def _integers_near(points: Array, reach: float) -> Array:
    found = [0.0 for _ in range(0)]
    following = math.floor(points[0] - reach)
    for point in points:
        following = max(following, math.floor(point - reach))
        while following <= math.ceil(point + reach):
            found.append(float(following))
            following += 1
    return np.array(found)
