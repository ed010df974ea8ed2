"""An observer's parameters on one design: their levels, which of them are free, and the search coordinates."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dynbci.data.task import Task
from dynbci.data.trials import level_label
from dynbci.errors import InputError, look_up
from dynbci.observers.base import Columns, Constraint, Observer, base_name
from dynbci.observers.parameters import Parameter

Params = Mapping[str, Any]
Vector = NDArray[np.float64]
Indices = NDArray[np.intp]

MAX_LEVELS = 200


def distinct_rows(columns: Sequence[NDArray[Any]]) -> tuple[Indices, Indices]:
    """The first row of each distinct combination of values, in sorted order, and each row's combination."""
    combined = np.zeros(len(columns[0]), np.int64)
    size = 1
    for column in columns:
        if len(column) and (column == column[0]).all():
            continue
        small = column.dtype.kind in "ib" and column.min() >= -1 and column.max() < 2**20
        codes, values = (column, range(int(column.max()) + 1)) if small else pd.factorize(column, sort=True)
        if size * (len(values) + 1) > 2**62:
            combined, size = np.unique(combined, return_inverse=True)[1], len(combined)
        combined = combined * (len(values) + 1) + codes + 1
        size *= len(values) + 1
    _, first, which = np.unique(combined, return_index=True, return_inverse=True)
    return first, which


@dataclass(frozen=True)
class Levels:
    """The keys of one parameter, and which of them each condition uses (-1: none)."""

    keys: tuple[str, ...]
    of_condition: Indices


class ParameterSpace:
    """Translates between values by key, such as `{"sigma_a[high]": 3.0}`, and the vector that a search moves."""

    def __init__(self, model: Observer, task: Task, conditions: Columns) -> None:
        self._task = task
        self._constraints = model.constraints()
        self.declared = {parameter.name: parameter for parameter in model.declared(task)}
        self.by = model.varies_by(task)
        self.levels: dict[str, Levels] = {}
        size = len(conditions["s_a"])
        for name in self.declared:
            used = np.zeros(size, bool) | model.uses(name, task, conditions)
            if used.any():
                self.levels[name] = _levels(name, self.by.get(name, ()), conditions, used)
        self.keys = [key for levels in self.levels.values() for key in levels.keys]
        self._check_keys(self._constraints)
        self.fixed: dict[str, float] = {}
        self.tied: dict[str, str] = {}
        self.free: list[str] = []
        for key in self.keys:
            constraint = self._constraint(key)
            if isinstance(constraint, float):
                self.fixed[key] = constraint
            elif isinstance(constraint, str):
                self.tied[key] = self._tie_target(key, constraint)
            else:
                self.free.append(key)

    def resolve(self, params: Params) -> dict[str, float]:
        """A checked value for every key. A plain name covers all its levels; `{name: {level: value}}` works too."""
        if not isinstance(params, Mapping | pd.Series):
            raise InputError(f"Parameters are a mapping from names to numbers, not {type(params).__name__}.")
        given: dict[str, Any] = {}
        for key, value in params.items():
            if isinstance(value, Mapping):
                for level, number in value.items():
                    given[_key(key, level if isinstance(level, tuple) else (level,))] = number
            else:
                given[key] = value
        self._check_keys(given)
        for key in given.keys() - self.keys:
            # With a plain name beside it, a mistyped level would go unnoticed.
            if key != (name := base_name(key)) and name in given and name in self.levels:
                look_up("level", key, dict.fromkeys(self.levels[name].keys))
        stated = {key: given.get(key, given.get(base_name(key))) for key in self.keys}
        if missing := [key for key in self.free if stated[key] is None]:
            raise InputError(f"No value for {', '.join(missing)}. This model needs: {', '.join(self.free)}.")
        values = self._completed({key: self.declared[base_name(key)].check(stated[key], key) for key in self.free})
        for key in (*self.fixed, *self.tied):
            self.declared[base_name(key)].check(values[key], key)
            if stated[key] is not None and stated[key] != values[key]:
                how = f"ties {key} to {self.tied[key]}," if key in self.tied else f"fixes {key} at"
                raise InputError(f"The model {how} {values[key]:g}, but the value given is {stated[key]}.")
        return values

    def adopt(self, params: Mapping[str, float], by: Mapping[str, Sequence[str]]) -> dict[str, float]:
        """The values of a model that splits its parameters `by` some of this one's columns, under this one's keys."""
        values = {}
        for key in self.free:
            name = base_name(key)
            labels = dict(zip(self.by.get(name, ()), key[len(name) + 1 : -1].split(","), strict=False))
            theirs = _key(name, [labels.get(column, "") for column in by[name]]) if by.get(name) else name
            if (value := params.get(theirs, params.get(key, params.get(name)))) is not None:
                values[key] = value
        return values

    def per_condition(self, params: Mapping[str, float]) -> dict[str, Vector]:
        """Each parameter's value on each condition, NaN where it is unused, from resolved `params`."""
        return {
            name: np.array([*(params[key] for key in levels.keys), np.nan])[levels.of_condition]
            for name, levels in self.levels.items()
        }

    def keys_at(self, condition: int, names: Sequence[str]) -> dict[str, str]:
        """The key that one condition uses, for those of `names` that it uses."""
        present = ((name, self.levels[name]) for name in names if name in self.levels)
        return {name: levels.keys[at] for name, levels in present if (at := levels.of_condition[condition]) >= 0}

    def params(self, x: Vector) -> dict[str, float]:
        """Every key's value at the search coordinates `x`."""
        values = (_value(parameter, at) for parameter, at in zip(self.ranges, x.tolist(), strict=True))
        return self._completed(dict(zip(self.free, values, strict=True)))

    def coordinates(self, params: Mapping[str, float]) -> Vector:
        """The search coordinates nearest to `params`: the range of each free key runs from 0 to 1."""
        return np.array([_coordinate(p, params[key]) for key, p in zip(self.free, self.ranges, strict=True)])

    @cached_property
    def ranges(self) -> list[Parameter]:
        """The free keys' parameters, with their ranges in the design's units."""
        low, high = self._task.response_range
        ranges = []
        for key in self.free:
            parameter = self.declared[base_name(key)]
            scale = {"": 1.0, "time": self._task.window}.get(parameter.unit, high - low)
            origin = (low + high) / 2 if parameter.unit == "position" else 0.0
            bounds, plausible = (
                (origin + scale * pair[0], origin + scale * pair[1])
                for pair in (parameter.bounds, parameter.plausible or parameter.bounds)
            )
            if isinstance(given := self._constraint(key), tuple):
                overlap = max(given[0], plausible[0]), min(given[1], plausible[1])
                bounds, plausible = given, overlap if overlap[0] < overlap[1] else given
            soft_zero = parameter.soft_zero and parameter.soft_zero * scale
            ranges.append(replace(parameter, bounds=bounds, plausible=plausible, soft_zero=soft_zero, unit=""))
        return ranges

    @property
    def lower(self) -> Vector:
        return np.zeros(len(self.free))

    @property
    def upper(self) -> Vector:
        return np.ones(len(self.free))

    @property
    def start_lower(self) -> Vector:
        return np.array([_coordinate(p, (p.plausible or p.bounds)[0]) for p in self.ranges])

    @property
    def start_upper(self) -> Vector:
        return np.array([_coordinate(p, (p.plausible or p.bounds)[1]) for p in self.ranges])

    def _completed(self, free: Mapping[str, float]) -> dict[str, float]:
        values = {**self.fixed, **free}
        return {key: values[self.tied.get(key, key)] for key in self.keys}

    def _constraint(self, key: str) -> Constraint | None:
        return self._constraints.get(key, self._constraints.get(base_name(key)))

    def _tie_target(self, key: str, target: str) -> str:
        chain = [key]
        while True:
            same_level = target + key[len(base_name(key)) :]
            target = same_level if same_level in self.keys else target
            look_up(f"parameter to tie {key} to:", target, dict.fromkeys(self.keys))
            if target in chain:
                raise InputError(f"The ties {' -> '.join([*chain, target])} form a circle.")
            chain.append(target)
            if not isinstance(further := self._constraint(target), str):
                return target
            target = further

    def _check_keys(self, given: Params) -> None:
        for key in given:
            name = base_name(str(key))
            look_up("parameter", name, self.declared)
            # A level that these trials lack is harmless, but one of a parameter that is not split is a mistake.
            if key != name and name in self.levels and not self.by.get(name):
                raise InputError(f"{key} names a level, but {name} does not vary by any column. Set by= on the model.")
            if key != name and name in self.levels and key not in self.keys and given is self._constraints:
                look_up("level", key, dict.fromkeys(self.levels[name].keys))


def _key(name: str, level: Sequence[Any]) -> str:
    return f"{name}[{','.join(level_label(value) for value in level)}]"


def _levels(name: str, columns: Sequence[str], conditions: Columns, used: NDArray[np.bool_]) -> Levels:
    which = np.where(used, 0, -1)
    if not columns:
        return Levels((name,), which)
    values = [conditions[column][used] for column in columns]
    first, which[used] = distinct_rows(values)
    if len(first) > MAX_LEVELS:
        raise InputError(f"{name} by {', '.join(columns)} has {len(first):,} levels; the limit is {MAX_LEVELS}.")
    for column, levels in zip(columns, values, strict=True):
        # An empty report is a level of its own: the trials that ask for no location.
        if column != "report" and any(level_label(level) == "" for level in levels[first]):
            raise InputError(f"Column {column!r} is empty on trials that use {name}. Fill it, or leave those out.")
    return Levels(tuple(_key(name, [levels[row] for levels in values]) for row in first), which)


def _straightened(parameter: Parameter, value: float) -> float:
    if parameter.soft_zero:
        return math.asinh(value / parameter.soft_zero)
    return math.log(value) if parameter.log else value


def _coordinate(parameter: Parameter, value: float) -> float:
    low, high = parameter.bounds
    start, at, end = (_straightened(parameter, v) for v in (low, min(max(value, low), high), high))
    return (at - start) / (end - start)


def _value(parameter: Parameter, coordinate: float) -> float:
    low, high = parameter.bounds
    if not 0 < coordinate < 1:
        return low if coordinate <= 0 else high
    at = (1 - coordinate) * _straightened(parameter, low) + coordinate * _straightened(parameter, high)
    value = parameter.soft_zero * math.sinh(at) if parameter.soft_zero else math.exp(at) if parameter.log else at
    return min(max(value, low), high)
