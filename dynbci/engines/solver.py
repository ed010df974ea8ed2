"""When the observer stops, and in which state, for all conditions in one pass and with no random numbers."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat

import numpy as np
from scipy.special import log_ndtr, logsumexp, ndtri_exp

from dynbci.engines import ramps
from dynbci.engines.axis import Axis, absent_axis, axes
from dynbci.engines.gaussians import dense
from dynbci.engines.lattice_belief import LatticeBelief
from dynbci.engines.stimuli import Stimuli
from dynbci.errors import InputError
from dynbci.observers.belief import Cue
from dynbci.observers.grid import Array
from dynbci.observers.process import Process

FINISHED = 2e-5  # share of trials still running at which the pass ends
UNREACHED = 1e-6  # share of trials stopping at a sample below which nothing is read out
MAX_NODES = 4_000_000


@dataclass(frozen=True)
class Lattice:
    """Both axes at one sample, and each condition's row of their weights."""

    rows: Axis
    columns: Axis
    row_of: Array
    column_of: Array

    def integrate(self, planes: Array) -> Array:
        """The expectation of fields (..., row, column) in each condition, as (..., condition)."""
        rows, columns = self.rows.weights, self.columns.weights
        partial = (planes.reshape(-1, planes.shape[-1]) @ columns.T).reshape(*planes.shape[:-1], -1)
        if len(rows) * len(columns) <= 16 * len(self.row_of):
            return (rows @ partial)[..., self.row_of, self.column_of]
        return np.einsum("...ic,ci->...c", partial[..., self.column_of], rows[self.row_of])


@dataclass(frozen=True)
class Stop:
    """The chance, given the means, of stopping at this sample (counted from 0), and its `share` in each condition."""

    sample: int
    lattice: Lattice
    belief: LatticeBelief
    mass: Array
    share: Array


def stops(process: Process, stimuli: Stimuli, resolution: float) -> Iterator[Stop]:
    """Every sample at which some trials stop."""
    lattices = _lattices(process, stimuli, resolution)
    rule = _Rule(process)
    for sample in range(process.samples):
        if fresh := sample < process.evidence_samples:
            lattice = next(lattices)
        if fresh or process.leak:
            fading = 1.0 if fresh else process.counts[sample + 1] / process.counts[process.evidence_samples]
            reported, other = (Cue(a.cue.means, a.cue.precision * fading) for a in (lattice.rows, lattice.columns))
            belief = LatticeBelief(process.world, reported, other if len(lattice.columns) > 1 else None)
        arrived = rule.arrived(lattice, fresh)
        if sample == process.samples - 1:
            yield Stop(sample, lattice, belief, arrived, lattice.integrate(arrived))
            return
        running = rule.running_after(sample, lattice, belief, arrived)
        fields = np.array([arrived - running, running])
        shares = lattice.integrate(fields)
        stopping, left = np.abs(shares).max(1)
        if left < FINISHED:
            yield Stop(sample, lattice, belief, arrived, shares.sum(0))
            return
        if stopping > UNREACHED:
            yield Stop(sample, lattice, belief, fields[0], shares[0])


def _lattices(process: Process, stimuli: Stimuli, resolution: float) -> Iterator[Lattice]:
    cues = stimuli.sensed(process)
    if len(cues) == 2 and process.world.p_common == 1:
        # Forced fusion sees only the weighted mean, and the factors of two far cues would underflow.
        fused = Cue(cues[0][0], cues[0][1] ** -2).fused_with(Cue(cues[1][0], cues[1][1] ** -2))
        cues = [(fused.means, 1 / math.sqrt(fused.precision))]
    noisiest = max(sigma for _, sigma in cues)
    series: list[Iterator[Axis]] = []
    indices = []
    for places, sigma in cues:
        locations, which = np.unique(places, return_inverse=True)
        series.append(axes(process, locations, sigma, noisiest, resolution))
        indices.append(which)
    if len(cues) == 1:
        series.append(repeat(absent_axis()))
        indices.append(np.zeros_like(which))
    for rows, columns in zip(*series, strict=False):
        if len(rows) * len(columns) > MAX_NODES:
            raise InputError(
                f"The solver would need {len(rows):,} x {len(columns):,} nodes, too many for memory. Lower the "
                "resolution, or use fewer distinct locations" + (": a leak needs nodes for each." * bool(process.leak))
            )
        yield Lattice(rows, columns, *indices)


class _Rule:
    """Carries g, the chance of still running given the means, from sample to sample."""

    def __init__(self, process: Process) -> None:
        self.process = process
        self.running: Array | None = None
        self.before: Array | None = None
        # Once evidence ends the state is frozen. Ramps of one boundary must then not multiply, so keep the mass
        # at that moment and a single margin that stands for all tests since.
        self.frozen: tuple[Array, Array] | None = None

    def arrived(self, lattice: Lattice, fresh: bool) -> Array:
        rows, columns = lattice.rows.back, lattice.columns.back
        if self.running is None:
            return np.ones((len(lattice.rows), len(lattice.columns)), np.float32)
        if not fresh or rows is None or columns is None:
            return self.running
        return dense(*rows, self.running.shape[0]) @ self.running @ dense(*columns, self.running.shape[1]).T

    def running_after(self, sample: int, lattice: Lattice, belief: LatticeBelief, arrived: Array) -> Array:
        process = self.process
        assert process.rule is not None
        kind, criterion, noise = process.rule.kind, float(process.criteria[sample]), process.stop_noise
        now = np.ascontiguousarray(process.statistic(belief), np.float32)
        fresh = sample < process.evidence_samples
        signs = (1, -1) if kind == "absolute_change" else (1,)
        if kind != "threshold" and fresh and self.before is not None:
            bands = lattice.rows.back, lattice.columns.back
            sides = [
                ramps.risen(s * now - criterion, s * self.before, self.running, arrived, *bands, noise) for s in signs
            ]
            running = sum(sides[1:], sides[0])
        else:
            if kind == "threshold":
                margins = (criterion - now)[None]
            else:
                change = now - (process.prior_statistic() if self.before is None else self.before)
                margins = np.array([sign * change - criterion for sign in signs])
            start = arrived
            if not fresh:
                start, earlier = self.frozen or (arrived, None)
                margins = _passing_all([margins] if earlier is None else [margins, earlier], noise)
            self.frozen = start, margins
            running = start * ramps.above(margins, noise, False).sum(0)
        running[np.abs(running) < ramps.NEGLIGIBLE] = 0
        self.running, self.before = running, now
        return running


def _passing_all(tests: list[Array], noise: float) -> Array:
    """The one margin that is passed as often as all `tests` are. Each is a stack of margins, of which one will do."""
    tightest = np.min([test.max(0) for test in tests], axis=0)[None]
    if not noise:
        return tightest
    log_chance = sum(np.minimum(logsumexp(log_ndtr(test.astype(float) / noise), axis=0), 0) for test in tests)
    return np.minimum(noise * ndtri_exp(log_chance), np.maximum(tightest, 6 * noise)).astype(np.float32)
