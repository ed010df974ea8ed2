"""The stopping rule on the lattice: g, the chance of still running given the means, from sample to sample."""

from functools import cached_property

import numpy as np
from scipy.special import log_ndtr, logsumexp, ndtri_exp

from dynbci.engines import ramps
from dynbci.engines.axis import AbsentAxis, Axis
from dynbci.engines.gaussians import flushed
from dynbci.engines.lattice_belief import LatticeBelief
from dynbci.observers.grid import Array
from dynbci.observers.process import Process


class Survival:
    """Holds g and the rule's statistic at the latest sample."""

    def __init__(self, process: Process, rows: Axis | AbsentAxis, columns: Axis | AbsentAxis) -> None:
        self.process, self.rows, self.columns = process, rows, columns
        self.running: Array = np.empty(0)
        self.before: Array = np.empty(0)
        # Once evidence ends the state is frozen. Ramps of one boundary must then not multiply, so keep the mass
        # at that moment and a single margin that stands for all tests since.
        self.frozen: tuple[Array, Array] | None = None

    @cached_property
    def origin(self) -> float:
        """What the statistic is counted from, so that float32 keeps the digits of one that hardly moves."""
        assert self.process.rule is not None
        return (
            float(self.process.criteria[0]) if self.process.rule.kind == "threshold" else self.process.prior_statistic()
        )

    def advance(self, samples: slice, belief: LatticeBelief) -> Array:
        """The chance of stopping at each of `samples`, and that of running on after it."""
        process = self.process
        fields = np.zeros((2, *belief.shape), np.float32)
        if samples.start < process.samples - 1:
            statistics = np.ascontiguousarray(process.statistic(belief) - self.origin, np.float32)
        for index, sample in enumerate(range(samples.start, samples.stop)):
            bands = None
            if not sample:
                arrived = np.ones(belief.shape[1:], np.float32)
            elif sample < process.evidence_samples:
                heights, widths = zip(belief.shape[1:], self.running.shape, strict=True)
                down, across = self.rows.back(sample, *heights), self.columns.back(sample, *widths)
                bands = down.starts, down.weights, across.starts, across.weights
                arrived = flushed(across.on_columns(down.on_rows(self.running)))
            else:
                arrived = self.running
            if sample == process.samples - 1:
                fields[0, index] = arrived
            else:
                self.running = self._tested(sample, statistics[index], arrived, bands)
                self.before = statistics[index]
                fields[0, index], fields[1, index] = arrived - self.running, self.running
        return fields

    def _tested(
        self, sample: int, now: Array, arrived: Array, bands: tuple[Array, Array, Array, Array] | None
    ) -> Array:
        process = self.process
        assert process.rule is not None
        kind, criterion, noise = process.rule.kind, float(process.criteria[sample]), process.stop_noise
        if kind != "threshold" and bands:
            running = ramps.risen(now - criterion, self.before, self.running, arrived, *bands, noise)
            if kind == "absolute_change":
                running += ramps.risen(-now - criterion, -self.before, self.running, arrived, *bands, noise)
            self.frozen = None
            return running
        if kind == "threshold":
            margins = (criterion - self.origin - now)[None]
        else:
            change = now - self.before if sample else now
            margins = np.array([change - criterion, -change - criterion][: 1 + (kind == "absolute_change")])
        if sample >= process.evidence_samples:
            arrived, earlier = self.frozen or (arrived, None)
            margins = _passing_all([margins] if earlier is None else [margins, earlier], noise)
        self.frozen = arrived, margins
        passed = ramps.above(margins, noise, False)
        return arrived * (passed[0] if len(passed) == 1 else passed.sum(0))


def _passing_all(tests: list[Array], noise: float) -> Array:
    """The one margin that is passed as often as all `tests` are. Each is a stack of margins, of which one will do."""
    tightest = np.min([test.max(0) for test in tests], axis=0)[None]
    if not noise:
        return tightest
    log_chance = sum(np.minimum(logsumexp(log_ndtr(test.astype(float) / noise), axis=0), 0) for test in tests)
    return np.minimum(noise * ndtri_exp(log_chance), np.maximum(tightest, 6 * noise)).astype(np.float32)
