"""When the observer stops, and in which state, for all conditions in one pass and with no random numbers.

Beliefs do not depend on who is still running, so they are made for a run of samples at once. Fields are
(sample, row, column): the reported modality's mean goes down the rows and the other's across the columns.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dynbci.engines.axis import Nodes, axes_for
from dynbci.engines.lattice_belief import LatticeBelief, belief_on_lattice
from dynbci.engines.memory import keep_freed_memory
from dynbci.engines.products import expectations
from dynbci.engines.stimuli import Stimuli, Stream
from dynbci.engines.survival import Survival
from dynbci.errors import InputError
from dynbci.observers.grid import Array
from dynbci.observers.process import Process

FINISHED = 2e-5  # share of trials still running at which the pass ends, at resolution 1
UNREACHED = 1e-6  # share of trials stopping at a sample below which nothing is read out
RUN_NODES = 14_000  # nodes in a run of samples: enough to spread Python's overhead, few enough for the cache
LONGEST_RUN = 16
MAX_NODES = 4_000_000


class TooManyNodes(InputError):
    pass


class Lattice(NamedTuple):
    """Both axes at a run of samples, and each condition's row of their weights."""

    rows: Nodes
    columns: Nodes
    row_of: Array
    column_of: Array

    def integrate(self, fields: Array) -> Array:
        """The expectation of fields (..., sample, row, column) in each condition, as (..., sample, condition)."""
        stack = np.ascontiguousarray(fields, np.float32).reshape(-1, *fields.shape[-3:])
        found = expectations(stack, self.rows.weights, self.columns.weights, self.row_of, self.column_of)
        return found.reshape(*fields.shape[:-2], -1)

    def during(self, samples: slice) -> "Lattice":
        return Lattice(self.rows.during(samples), self.columns.during(samples), self.row_of, self.column_of)


class Stop(NamedTuple):
    """The chance, given the means, of stopping at each of `samples`, and its `share` in each condition.

    For a rule with several statistics, `edges` lists the nodes on each sample's boundary, as `ramps.above_all` does.
    """

    samples: slice
    lattice: Lattice
    belief: LatticeBelief
    mass: Array
    share: Array
    edges: list[Array]


def stops(process: Process, stimuli: Stimuli, resolution: float, survival: Survival | None = None) -> Iterator[Stop]:
    """Go through the samples, a run at a time, and yield the runs in which some trials stop."""
    keep_freed_memory()
    streams = _fused(stimuli.streams(process)) if process.world.p_common == 1 else stimuli.streams(process)
    (rows, columns), survival = axes_for(process, streams, resolution), survival or Survival(process)
    conditions = rows.of_condition, columns.of_condition
    for samples, height, width in _runs(process, rows.sizes, columns.sizes):
        lattice = Lattice(rows.nodes(samples, height), columns.nodes(samples, width), *conditions)
        belief = belief_on_lattice(process.world, lattice.rows.cue, lattice.columns.cue if streams[1:] else None)
        fields, edges = survival.advance(samples, lattice.rows, lattice.columns, belief)
        shares = lattice.integrate(fields)
        stopping, left = np.abs(shares).max(2).tolist()
        last = next((index for index, share in enumerate(left) if share < FINISHED / resolution**5), None)
        if last is not None:
            fields[0, last] += fields[1, last]
            shares[0, last] += shares[1, last]
            stopping[last:] = [1.0]
        if reached := [index for index, share in enumerate(stopping) if share > UNREACHED]:
            part = slice(reached[0], reached[-1] + 1)
            during = slice(samples.start + part.start, samples.start + part.stop)
            yield Stop(during, lattice.during(part), belief.during(part), fields[0, part], shares[0, part], edges[part])
        if last is not None:
            return


def _fused(streams: list[Stream]) -> list[Stream]:
    """Forced fusion sees only the weighted mean. That is one cue, unless its expectation changes within the trial."""
    if len(streams) == 1:
        return streams
    (first, second), brings = streams, streams[0].brings + streams[1].brings
    shares = second.brings[brings > 0] / brings[brings > 0]
    if not len(shares) or (np.ptp(shares) > 1e-9 and not np.array_equal(first.places, second.places)):
        return streams
    return [Stream(first.places + shares[0] * (second.places - first.places), brings)]


def _runs(process: Process, heights: list[int], widths: list[int]) -> Iterator[tuple[slice, int, int]]:
    """Runs of samples, and the shape of their lattices. The shape stays as it is while no evidence comes."""
    if max(heights) * max(widths) > MAX_NODES:
        raise TooManyNodes(
            f"The solver would need {max(heights):,} x {max(widths):,} nodes, too many for memory. Lower the "
            "resolution, or use fewer distinct locations" + (": a leak needs nodes for each." if process.leak else ".")
        )
    start, fresh, height, width = process.first, process.fresh, 1, 1
    while start <= process.last:
        # A run ends where a cue appears, and one that keeps its shape ends where evidence returns.
        end = min([process.last + 1, *(sizes.count(1) for sizes in (heights, widths) if sizes[start] == 1)])
        if not fresh[start] and True in fresh[start:end]:
            end = fresh.index(True, start)
        length = min(max(RUN_NODES // (heights[start] * widths[start]), 1), LONGEST_RUN)
        # A fit that has collapsed to the static model needs no later sample.
        if start == process.first and process.rule and process.values["criterion"] == process.rule.stops_at_once:
            length = 1
        length = math.ceil((end - start) / math.ceil((end - start) / length))
        samples = slice(start, start + length)
        if fresh[start]:
            height, width = max(heights[samples]), max(widths[samples])
        yield samples, height, width
        start = samples.stop
