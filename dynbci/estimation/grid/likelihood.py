"""The decisions of the dynamic and the static observer, from the solver and the simulator."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import ndtr

from dynbci.data.questions import ANSWERS, Columns
from dynbci.data.task import Task
from dynbci.engines import simulator
from dynbci.engines.outcomes import Queries, solve_buttons, solve_continuous
from dynbci.engines.planning import Plan
from dynbci.engines.stimuli import Stimuli
from dynbci.engines.vote_times import with_vote_times
from dynbci.errors import InputError, check_size
from dynbci.estimation.decisions.groups import Decisions, Group, Wanted, per_group
from dynbci.estimation.decisions.likelihood import DecisionLikelihood
from dynbci.estimation.space import Indices, Vector
from dynbci.observers.base import Observer
from dynbci.observers.dynamic import GridObserver
from dynbci.observers.grid import MAX_CELLS, Array, Layout
from dynbci.observers.parts import Values
from dynbci.observers.process import Process
from dynbci.observers.timing import Span

NARROWEST_POSTERIOR = 0.7  # in cells
CUT_OFF = 0.02  # the share of the posterior at the stop that may lie past the grid before its edge is suspect
MOST_WIDENING = 4
SIMULATED_PLAN = 1.5  # the resolution at which a simulated observer plans, if its rule is optimal
ROUNDING = 1e-4  # relative: about what printing a criterion to four digits does to it


class GridLikelihood(DecisionLikelihood):
    model: GridObserver
    coarse = 0.65

    def __init__(self, model: GridObserver, task: Task, columns: Columns) -> None:
        super().__init__(model, task, columns)
        stimuli = [self.conditions["s_a"], self.conditions["s_v"]]
        self.layout = model.layout(task, (float(np.nanmin(stimuli)), float(np.nanmax(stimuli))))
        for group in self.groups:
            for modality, span in spans_of(group).items():
                span.check(modality, model.deadline_in(task))

    def process(self, group: Group, values: Values, resolution: float = 1.0) -> Process:
        """A rough solve merges pairs of cells, where that moves no border and posteriors still span a cell."""
        layout = self.layout
        if resolution < 0.5 and self._merged:
            precision = len(self.stage.onsets) * sum(values.get(name, np.inf) ** -2 for name in ("sigma_a", "sigma_v"))
            layout = self._merged if precision * self._merged.cell_width**2 < 1.5 else layout
        process = self.model.process(values, self.task, layout, spans_of(group))
        if process.rule is None or not process.rule.plans:
            return process
        return replace(process, plan=Plan(process, stimuli_of(group).streams(process), resolution))

    @cached_property
    def _merged(self) -> Layout | None:
        layout = self.layout
        if (layout.first_cells % 2).any() or len(layout.locations) < 100:
            return None
        if self.model.warp or not self.model.prior.is_one_of("gaussian"):
            return None
        return Layout(layout.grid, tuple(layout.buttons), layout.refinement / 2, layout.widening)

    def solve(self, group: Group, values: Values, wanted: Wanted, resolution: float) -> Decisions:
        process, stimuli, task = self.process(group, values, resolution), stimuli_of(group), self.task_of(group)
        if task.response == "continuous":
            times, densities = solve_continuous(process, stimuli, task, resolution, queries_of(wanted, task))
            return Decisions(times[..., None], densities)
        table, stops = solve_buttons(process, stimuli, task, resolution), None
        if self.model.sampling_time and task.timed:
            stops, stage = table.sum((2, 3, 4)), self.stage
            table = with_vote_times(table, process, stimuli, task, resolution, stage.onsets, stage.clock)
        decisions = wanted.of_table(with_slips(table, values.get("slip", 0.0)).transpose(0, 1, 3, 4, 2))
        return Decisions(decisions.presses, decisions.chances, stops)

    def decide(
        self,
        group: Group,
        values: Values,
        rows: Indices,
        rng: np.random.Generator,
        confidence: bool = False,
        trajectories: bool = False,
    ) -> dict[str, Array]:
        task, stimuli = self.task_of(group), stimuli_of(group).take(rows)
        decided = simulator.run(
            self.process(group, values, SIMULATED_PLAN),
            stimuli,
            task,
            rng,
            confidence and bool(task.buttons),
            trajectories,
        )
        for name in [name for name in ANSWERS[:2] if name in decided and task.buttons]:
            if slip := values.get("slip"):
                decided[name] = decided[name] + rng.choice([-1, 0, 1], len(rows), p=[slip / 2, 1 - slip, slip / 2])
            decided[name] = np.take(task.buttons, decided[name].astype(int), mode="clip")
        return decided

    def predict_confidence(self, params: Values, resolution: float) -> xr.Dataset:
        """The mean posterior mass of the chosen button per outcome, and its probability before slips and lapses."""
        task, timings = self.task, self.stage.timing_of
        if "sampling_time" in self.space.levels:
            raise InputError("With sampling_time, confidence can be had from simulate(..., confidence=True) only.")
        check_size(timings.size * (task.bins + 1), "A prediction")
        joint = {}
        for weighted in (False, True):
            table = np.full((*timings.shape, len(self.stage.onsets)), np.nan)
            for group in (group for group in self.groups if self.task_of(group).buttons):
                process = self.process(group, group.values(params), resolution)
                outcomes = solve_buttons(process, stimuli_of(group), task, resolution, weighted)
                table[group.rows] = outcomes.sum((2, 4)).swapaxes(1, 2)
            joint[weighted] = self.labelled(self.over_time(params, table, timings), {"response": task.buttons}, "")
        confidence = joint[True] / joint[False].where(joint[False] > 1e-6)
        return xr.Dataset({"confidence": confidence.clip(0, 1), "probability": joint[False]})

    def warnings(self, params: Values, trials: xr.Dataset) -> list[str]:
        criteria = self.space.keys_of("criterion")
        nudged = [
            self.log_likelihood({**params, **{key: params[key] * (1 + step) for key in criteria}})
            for step in (-ROUNDING, 0, ROUNDING)
        ]
        found = super().warnings(params, trials)
        # With more trials even a smooth optimum is narrow.
        if (cost := nudged[1] - min(nudged)) >= max(1, self.counts.sum() / 2048):
            found.append(
                f"The optimum is on a knife edge: a change of {ROUNDING:.2%} in criterion costs {cost:.0f} nats. "
                "Rounded values will not reproduce this fit, and another seed may not find it. Try stop_noise=True."
            )
        return found

    def refined(self, params: Values) -> Observer | None:
        """The model on cells that resolve the narrowest posterior with which many trials end."""
        times, narrowest = self.decisions(params, 1.0).times, np.inf
        for group in self.groups:
            process, modalities = (
                self.process(group, values := group.values(params)),
                stimuli_of(group).modalities,
            )
            used = modalities if process.world.p_common > 0 else modalities[0]
            late_sample = np.searchsorted(times[group.rows].mean(0).cumsum(), 0.9)
            precision = sum(process.precisions[modality][late_sample + 1] for modality in used)
            narrowest = min(narrowest, (precision + values.get("sigma_p", 1e150) ** -2) ** -0.5)
        grid = self.layout.grid
        most = min(64, MAX_CELLS // (grid.cells * self.model.widening))
        needed = min(math.ceil(NARROWEST_POSTERIOR * grid.width / narrowest), most)
        return replace(self.model, refinement=needed) if needed > self.model.refinement else None

    def widened(self, params: Values) -> Observer | None:
        """The model on twice the grid, if trials stop on posteriors that the default grid cuts off.

        Such a posterior looks narrower the nearer it lies to the edge, which a rule can turn into an effect on RT.
        """
        model = self.model
        fits_in = 2 * len(self.layout.locations) <= MAX_CELLS and model.widening < MOST_WIDENING
        if model.is_static or model.grid is not None or not fits_in:
            return None
        times, (low, high), cut = self.decisions(params, 1.0).times, self.layout.locations[[0, -1]], 0.0
        for group in self.groups:
            process, stimuli = self.process(group, values := group.values(params)), stimuli_of(group)
            places = stimuli.streams(process)[0].places
            # The reported cue's posterior without a grid, pooled over the trials of each condition.
            evidence = np.maximum(process.precisions[stimuli.modalities[0]][1:], 1e-100)
            weight = evidence / (evidence + values.get("sigma_p", np.inf) ** -2)
            means = weight * places[:, None] + (1 - weight) * values.get("mu_p", 0.0)
            sds = np.sqrt(weight * (1 + weight) / evidence)
            outside = ndtr((low - means) / sds) + ndtr((means - high) / sds)
            cut += self.trials_per_condition[group.rows] @ (times[group.rows] * outside).sum(1)
        return replace(model, widening=2 * model.widening) if cut > CUT_OFF * self.counts.sum() else None

    def summed_weights(self, params: Values) -> Array:
        """The mean weight of the samples so far, as (modality, 0 to all samples). Without timing it is their number.

        It counts as at least a twentieth of its final value, so that noise can be scaled by it before an onset too.
        """
        found = []
        for modality in "AV":
            groups = [group for group in self.groups if modality in spans_of(group)]
            weights = [self.process(group, group.values(params)).senses[modality].weights for group in groups]
            summed = np.cumsum([0, *np.mean(weights or [np.ones(len(self.stage.onsets))], axis=0)])
            found.append(np.maximum(summed, min(max(summed[-1] / 20, 1e-6), 1)))
        return np.array(found)

    def noise_free_statistics(self, params: Values, condition: int, samples: Iterable[int]) -> Array:
        """What the rule tests after each of `samples` samples, on a trial of `condition` that has no noise."""
        group = self.groups[self.group_of_condition[condition]]
        process, stimuli = (
            self.process(group, group.values(params)),
            stimuli_of(group).take(group.rows == condition),
        )
        return np.array([process.statistic(stimuli.belief(process, sample), sample)[0] for sample in samples])

    def grid_locations(self) -> Vector:
        return self.layout.locations

    def task_of(self, group: Group) -> Task:
        """Trials with no report ask for unity alone."""
        return self.task if group.conditions["report"][0] else self._unity_alone

    @cached_property
    def _unity_alone(self) -> Task:
        return replace(self.task, response="none", buttons=(), both=False, clipped=False)


@per_group
def stimuli_of(group: Group) -> Stimuli:
    """The group's stimuli, the reported one first. With no report, the sound comes first."""
    report = group.conditions["report"][0]
    places = {modality: group.conditions[f"s_{modality.lower()}"] for modality in ("VA" if report == "V" else "AV")}
    present = {modality: at.astype(float) for modality, at in places.items() if not math.isnan(at[0])}
    if not present or (report and report not in present):
        raise InputError(f"Some trials ask for the report {report!r} but have no such stimulus.")
    return Stimuli("".join(present), tuple(present.values()))


@per_group
def spans_of(group: Group) -> dict[str, Span]:
    """When each of the group's stimuli is on, the reported one first."""

    def seconds(name: str) -> float:
        return float(group.conditions[name][0]) if name in group.conditions else math.nan

    return {
        m: Span(seconds(f"onset_{m.lower()}"), seconds(f"duration_{m.lower()}")) for m in stimuli_of(group).modalities
    }


def queries_of(wanted: Wanted, task: Task) -> Queries:
    responses = np.column_stack([wanted.answers[name] for name in ANSWERS[: 1 + task.both]])
    return Queries(wanted.conditions, wanted.answers.get("same", np.full(len(responses), -1)), responses)


def with_slips(table: Array, slip: Any) -> Array:
    """Move half of `slip` to each neighbour on the last two axes. A slip past an outer button stays on it."""
    for axis in (-1, -2) if slip else ():
        buttons = np.arange(table.shape[axis])
        neighbours = sum(table.take(buttons + side, axis, mode="clip") for side in (-1, 1))
        table = (1 - slip) * table + slip / 2 * neighbours
    return table
