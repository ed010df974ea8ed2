"""Conditions grouped into the passes of an engine, and the outcomes that each pass gives."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dynbci.data.task import Task
from dynbci.engines.outcomes import Queries, Solution, solve_buttons, solve_continuous
from dynbci.engines.stimuli import Stimuli
from dynbci.errors import InputError
from dynbci.estimation.space import Indices, ParameterSpace, distinct_rows
from dynbci.observers.base import Columns
from dynbci.observers.grid import Array
from dynbci.observers.process import Process

ANSWERS = ("same", "response", "response_other")


@dataclass(frozen=True)
class Group:
    """Conditions that use the same `keys` for some parameters."""

    conditions: Indices
    keys: Mapping[str, str]

    def values(self, params: Mapping[str, float]) -> dict[str, float]:
        return {name: params[key] for name, key in self.keys.items()}


def group_conditions(space: ParameterSpace, names: list[str], *also: Array) -> tuple[list[Group], Indices]:
    """Groups that agree in the levels of the parameters `names` and in the arrays `also`, and each condition's."""
    levels = [space.levels[name].of_condition for name in names if name in space.levels]
    first, which = distinct_rows([*also, *(column for column in levels if column.any())])
    members = np.split(np.argsort(which, kind="stable"), np.cumsum(np.bincount(which))[:-1])
    return [Group(rows, space.keys_at(row, names)) for row, rows in zip(first, members, strict=True)], which


def stimuli_of(conditions: Columns, rows: Indices) -> Stimuli:
    """The stimuli of conditions that have the same report and modalities. With no report, the sound comes first."""
    report = conditions["report"][rows[0]]
    places = {modality: conditions[f"s_{modality.lower()}"][rows] for modality in ("VA" if report == "V" else "AV")}
    present = {modality: at.astype(float) for modality, at in places.items() if not np.isnan(at[0])}
    if not present or (report and report not in present):
        raise InputError(f"Some trials ask for the report {report!r} but have no such stimulus.")
    return Stimuli("".join(present), tuple(present.values()))


class Pass:
    """One group's stimuli, and the outcomes wanted of them: `cells` holds their conditions and answers."""

    def __init__(self, task: Task, stimuli: Stimuli, conditions: Indices, cells: Mapping[str, Array]) -> None:
        self.task, self.stimuli, self.conditions, self.cells = task, stimuli, conditions, cells

    def solve(self, process: Process, resolution: float) -> Solution:
        """The stopping times of each condition, and the chance of each cell's answers jointly with each sample."""
        if self.task.response == "continuous":
            responses = np.column_stack([self.cells[name] for name in ANSWERS[1 : 2 + self.task.both]])
            queries = Queries(self.conditions, self.cells["same"], responses)
            return solve_continuous(process, self.stimuli, self.task, resolution, queries)
        times, table = solve_buttons(process, self.stimuli, self.task, resolution)
        table = with_slips(table, process.values.get("slip", 0.0))
        chances = np.empty((len(self.conditions), process.samples))
        for rows, unasked, index in self._by_questions:
            chances[rows] = (table.sum(unasked, keepdims=True) if unasked else table)[index]
        return Solution(times, chances)

    @cached_property
    def _by_questions(self) -> list[tuple[Indices, tuple[int, ...], tuple[Any, ...]]]:
        """For each set of questions that cells answer: those cells, the table's axes to sum, and their index."""
        pattern = sum((self.cells[name] < 0) << bit for bit, name in enumerate(ANSWERS))
        exists = (self.task.unity, self.task.response == "buttons", self.task.both)
        found = []
        for code in np.flatnonzero(np.bincount(pattern)):
            rows = np.flatnonzero(pattern == code)
            unasked = tuple(2 + bit for bit in range(3) if code >> bit & 1 and exists[bit])
            answers = (np.maximum(self.cells[name][rows], 0) for name in ANSWERS)
            found.append((rows, unasked, (self.conditions[rows], slice(None), *answers)))
        return found


def with_slips(table: Array, slip: float) -> Array:
    """Move half of `slip` to each neighbour on the last two axes. A slip past an outer button stays on it."""
    for axis in (-1, -2) if slip else ():
        buttons = np.arange(table.shape[axis])
        neighbours = sum(table.take(buttons + side, axis, mode="clip") for side in (-1, 1))
        table = (1 - slip) * table + slip / 2 * neighbours
    return table
