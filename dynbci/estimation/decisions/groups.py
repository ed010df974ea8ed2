"""Conditions that one solve serves, and the outcomes that are wanted of it."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import wraps
from typing import NamedTuple, TypeVar

import numpy as np

from dynbci.data.questions import ANSWERS, Array, Columns
from dynbci.data.trials import TIMING
from dynbci.estimation.space import Indices, ParameterSpace, distinct_rows
from dynbci.observers.parts import Values

T = TypeVar("T")


class Decisions(NamedTuple):
    """`presses` is P(decision time, button) as (condition, time, button), and `chances` the probability or density
    of each wanted outcome's answers jointly with each decision time, as (outcome, time). Their times are those of
    the observer's `clock`. Where answering takes time, `stops` is P(decision time) as (condition, decision time)."""

    presses: Array
    chances: Array
    stops: Array | None = None

    @property
    def times(self) -> Array:
        return self.presses.sum(2) if self.stops is None else self.stops


@dataclass(frozen=True)
class Group:
    """The `rows` of the conditions that have the same report, modalities and timing, and the same parameter `keys`."""

    rows: Indices
    conditions: Columns
    keys: Mapping[str, str]

    def values(self, params: Values) -> dict[str, float]:
        return {name: params[key] for name, key in self.keys.items()}


def per_group(function: Callable[[Group], T]) -> Callable[[Group], T]:
    """Let each group keep what `function` makes of it, since every solve asks again."""

    @wraps(function)
    def kept(group: Group) -> T:
        if function.__name__ not in vars(group):
            vars(group)[function.__name__] = function(group)
        return vars(group)[function.__name__]

    return kept


def group_conditions(conditions: Columns, space: ParameterSpace, names: list[str]) -> tuple[list[Group], Indices]:
    """The groups that agree in the parameters `names`, and the group of each condition."""
    s_a, s_v, report = (conditions[name] for name in ("s_a", "s_v", "report"))
    kind = (report == "V") + 2 * (report == "") + 4 * np.isnan(s_a) + 8 * np.isnan(s_v)
    levels = [space.levels[name].of_condition for name in names]
    timing = [conditions[name] for name in TIMING if name in conditions]
    first, which = distinct_rows([kind, *timing, *(column for column in levels if column.any())])
    members = np.split(np.argsort(which, kind="stable"), np.cumsum(np.bincount(which))[:-1])
    groups = [
        Group(rows, {name: column[rows] for name, column in conditions.items()}, space.keys_at(row, names))
        for row, rows in zip(first, members, strict=True)
    ]
    return groups, which


class Wanted:
    """Outcomes of one group: their `conditions`, counted within the group, and the codes of their `answers`."""

    def __init__(self, conditions: Indices, answers: Columns) -> None:
        self.conditions, self.answers = conditions, answers
        self._readings: dict[tuple[int, ...], _Reading] = {}

    def of_table(self, table: Array) -> Decisions:
        """From P(decision time, answers) as (condition, time, an axis for each of `ANSWERS`)."""
        by_time, times = table.transpose(0, 2, 3, 4, 1), table.shape[1]
        if (shape := by_time.shape[:-1]) not in self._readings:
            self._readings[shape] = self._reading(shape)
        marginals, rows, others = self._readings[shape]
        flat = [(by_time.sum(axes) if axes else by_time).reshape(-1, times) for axes in marginals]
        chances = (flat[0] if len(flat) == 1 else np.concatenate(flat)).take(rows, axis=0)
        presses = (by_time.sum(others) if others else by_time).reshape(len(table), -1, times)
        return Decisions(presses.swapaxes(1, 2), chances)

    def _reading(self, shape: tuple[int, ...]) -> "_Reading":
        absent = np.full(len(self.conditions), -1)
        codes = [self.answers.get(name, absent) for name in ANSWERS]
        # A scale's codes reach a table only in a group that is not asked for a location.
        codes = [self.conditions, *(column if column.dtype.kind == "i" else absent for column in codes)]
        pattern = sum((column < 0) * (shape[axis] > 1) << axis for axis, column in enumerate(codes))
        marginals, rows, size = [], np.empty(len(self.conditions), np.intp), 0
        for code in np.flatnonzero(np.bincount(pattern)).tolist() or [0]:
            marginals.append(tuple(axis for axis in range(4) if code >> axis & 1))
            sizes = [1 if axis in marginals[-1] else length for axis, length in enumerate(shape)]
            own = pattern == code
            rows[own] = size + np.ravel_multi_index([np.maximum(column[own], 0) for column in codes], sizes)
            size += math.prod(sizes)
        first = 1 + ANSWERS.index(next(iter(self.answers)))
        return _Reading(marginals, rows, tuple(axis for axis in (1, 2, 3) if axis != first and shape[axis] > 1))


class _Reading(NamedTuple):
    """For each set of questions that outcomes answer, the axes of a table to sum over. Each outcome's row among all
    those `marginals`. And the axes of the `others` than the question that ends a trial."""

    marginals: list[tuple[int, ...]]
    rows: Indices
    others: tuple[int, ...]
