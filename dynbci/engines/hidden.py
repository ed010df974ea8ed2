"""The observer's hidden quantities, jointly with its answers and its stopping sample, with no random numbers.

Each quantity is a field on the lattice, which weighs the stopping mass. An earlier sample's field is carried to the
stop by the same bridge and the same tests as the mass itself.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from dynbci.data.task import Task
from dynbci.engines.axis import Nodes
from dynbci.engines.lattice_belief import LatticeBelief
from dynbci.engines.outcomes import Queries, button_planes, scale_planes, scale_resolution
from dynbci.engines.solver import Lattice, Stop, stops
from dynbci.engines.stimuli import Stimuli
from dynbci.engines.survival import Survival
from dynbci.observers.belief import Belief
from dynbci.observers.grid import Array
from dynbci.observers.process import Process
from dynbci.observers.votes import winning_draws

#: The estimates are those of the reported modality and of the other one.
QUANTITIES = ("p_common", "estimate", "other_estimate", "confidence")
FAINT = 1e-6  # the weight of those who run on, which defines a memory where nobody stops


class Moments(NamedTuple):
    """Probabilities of stopping at `sample`, plain and weighted, on an axis of *weights*.

    That axis has 1, then `QUANTITIES` at the stop, then for a course those of each sample from the first to the one
    before the stop. `table` is (condition, weight, draws, same, button, other button), where the draws are the
    sampling readout's `log_draws` if they take time. On a continuous scale, `densities` is (query, weight).
    """

    sample: int
    table: Array
    densities: Array | None = None


def moments(
    process: Process, stimuli: Stimuli, task: Task, resolution: float, queries: Queries | None, course: bool
) -> Iterator[Moments]:
    """The `Moments` of each sample at which some trials stop. `queries` are for a continuous scale."""
    remembering = Remembering(process) if course else None
    resolution = resolution if queries is None else scale_resolution(process, task, resolution)
    for run in stops(process, stimuli, resolution, remembering):
        for index, sample in enumerate(range(run.samples.start, run.samples.stop)):
            at, now = slice(index, index + 1), slice(sample, sample + 1)
            stop = Stop(now, run.lattice.during(at), run.belief.during(at), run.mass[at], run.share[at], run.edges[at])
            earlier = remembering.memories[sample] if remembering else []
            yield (
                _of_buttons(process, stop, task, earlier)
                if queries is None
                else _of_scale(process, stop, task, earlier, queries)
            )


def quantities(process: Process, belief: Any, common: int | None = None) -> list[Array]:
    """`QUANTITIES` in each state, with the confidence in the leading button. `common` is the structure taken."""
    other = belief.swapped()
    estimate, second = (_estimate(process, own, common) for own in (belief, other))
    if other is not belief and isinstance(belief, LatticeBelief):
        second = second.swapaxes(-1, -2)
    confidence = belief.button_masses.max(-1) if len(belief.buttons) else np.zeros(belief.shape)
    return [np.asarray(field, np.float32) for field in (belief.p_common, estimate, second, confidence)]


def _estimate(process: Process, belief: Belief, common: int | None) -> Array:
    """The readout's location. One that picks a button directly has none, and the posterior's mean stands in."""
    if process.readout.returns != "estimate":
        return belief.mean
    answers, cutoff = process.answers(belief), process.cutoffs[0]
    if len(answers) == 1 or common is not None:
        return answers[(common or 0) * (len(answers) - 1)]
    return answers[0] + (answers[1] - answers[0]) * (belief.p_common if cutoff is None else belief.p_common > cutoff)


def _of_buttons(process: Process, stop: Stop, task: Task, earlier: list[Array]) -> Moments:
    table, draws, borders = None, _draws(process, stop.belief), np.r_[-np.inf, process.world.space.borders, np.inf]
    for common, same, planes in button_planes(process, stop, task):
        fields = quantities(process, stop.belief, common)
        if task.buttons:
            fields[3] = np.moveaxis(stop.belief.button_masses, -1, 0)[:, None]
        if task.buttons and process.readout.returns == "estimate" and "motor_noise" not in process.values:
            # A node near a border gives mass to both sides, and each side's estimates lie on that side.
            fields[1] = fields[1].clip(*(ends.reshape(-1, 1, 1, 1, 1) for ends in (borders[:-1], borders[1:])))
        planes = planes * draws
        found = np.array([_integrated(stop.lattice, planes, field) for field in (1, *fields, *earlier)])
        if table is None:
            table = np.zeros((len(stop.lattice.row_of), *found.shape[:2], 1 + task.unity, *found.shape[2:4]))
        table[:, :, :, same] += np.moveaxis(found, -1, 0)
    assert table is not None
    return Moments(stop.samples.start, table)


def _of_scale(process: Process, stop: Stop, task: Task, earlier: list[Array], queries: Queries) -> Moments:
    weights = 1 + len(QUANTITIES) + len(earlier)
    overall, densities = (np.zeros((len(rows), weights)) for rows in (stop.lattice.row_of, queries.same))
    for common, _, mass, wanted, density in scale_planes(process, stop, task, queries):
        weighted = np.array([mass[None] * field for field in (1, *quantities(process, stop.belief, common), *earlier)])
        densities[wanted] += np.column_stack(
            [density(own[0]) if own.any() else np.zeros(len(wanted)) for own in weighted]
        )
        overall += stop.lattice.integrate(weighted)[:, 0].T
    return Moments(stop.samples.start, overall[:, :, None, None, None, None], densities)


def _integrated(lattice: Lattice, planes: Array, field: Any) -> Array:
    return lattice.integrate(np.multiply(planes, field, dtype=np.float32))[..., 0, :]


def _draws(process: Process, belief: Belief) -> Array:
    """How long the votes take, given the button, as (draws, button, other button, sample, row, column)."""
    if not process.values.get("sampling_time"):
        return np.ones((1,) * 6, np.float32)
    joint = winning_draws(belief.button_masses, process.values["n_samples"]) + np.float32(1e-30)
    return np.moveaxis(joint / joint.sum(-1, keepdims=True), (-1, -2), (0, 1))[:, :, None]


class Remembering(Survival):
    """`memories[sample]` has the mean of each earlier sample's `QUANTITIES`, among those who stop at each node."""

    def __init__(self, process: Process) -> None:
        super().__init__(process)
        self.memories: dict[int, list[Array]] = {}
        # Each carries its field as a share from 1 to 2, which neither vanishes nor changes sign.
        self._carried: list[tuple[Survival, float, float]] = []

    def advance(self, samples: slice, rows: Nodes, columns: Nodes, belief: LatticeBelief) -> tuple[Array, list[Array]]:
        self.memories, fields, edges = {}, [], []
        for index, sample in enumerate(range(samples.start, samples.stop)):
            at = slice(index, index + 1)
            step = slice(sample, sample + 1), rows.during(at), columns.during(at), belief.during(at)
            masses, edge = super().advance(*step)
            fields.append(masses)
            edges += edge
            weights = np.array([1, FAINT], np.float32)[:, None, None, None]
            whole = (masses * weights).sum(0)
            whole = np.where(np.abs(whole) > FAINT**2, whole, np.inf)
            self.memories[sample] = [
                low + span * ((own.advance(*step)[0] * weights).sum(0) / whole - 1).clip(0, 1)
                if span
                else np.full_like(whole, low)
                for own, low, span in self._carried
            ]
            if sample < self.process.last:
                self._carried += [self._tagged(field[0]) for field in quantities(self.process, step[-1])]
        return np.concatenate(fields, axis=1), edges

    def _tagged(self, field: Array) -> tuple[Survival, float, float]:
        low, span = float(field.min()), float(np.ptp(field))
        share, own = 1 + (field - low) / np.float32(span or 1), Survival(self.process)
        own.running, own.before, own.addresses = self.running * share, self.before, self.addresses
        own.frozen = self.frozen and (self.frozen[0] * share, self.frozen[1])
        return own, low, span
