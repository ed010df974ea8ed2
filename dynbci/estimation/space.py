"""An observer's parameters on one design: their levels, which of them are free, and the search coordinates."""

import copy
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dynbci.compiled import kernel
from dynbci.data.questions import ANSWERS, Choice, Columns
from dynbci.data.task import Task
from dynbci.data.trials import level_label
from dynbci.errors import InputError, look_up
from dynbci.observers.base import Constraint, Observer
from dynbci.observers.links import Link
from dynbci.observers.parameters import Key, Parameter, base_name, term_of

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
    """The keys of one parameter, and which of them each condition uses (-1: none).

    For a latency that varies by the response, `of_condition` is (condition, button).
    """

    keys: tuple[Key, ...]
    of_condition: Indices


class ParameterSpace:
    """Translates between values by key, such as `{"sigma_a[high]": 3.0}`, and the vector that a search moves.

    The `idle` parameters have nothing in the data to estimate them from. They are off unless a value is given.
    """

    def __init__(self, model: Observer, task: Task, conditions: Columns, idle: Collection[str] = ()) -> None:
        self._task = task
        self._constraints = model.constraints()
        self.declared, self.by = model.declared, model.varies_by
        self.levels: dict[str, Levels] = {}
        self._optional: dict[str, float | None] = {}
        self._scales: dict[str, float] = {}
        for part in model.parts:
            for parameter in part.parameters:
                by = self.by.get(name := parameter.name, ())
                by_answer = not set(by).isdisjoint((*ANSWERS, "rt"))
                if by_answer and (part.role != "latency" or not set(by).isdisjoint((*ANSWERS[1:], "rt"))):
                    raise InputError(
                        f"{name} cannot vary by {', '.join(by)}: the outcome of a trial cannot set what caused it. "
                        "Only a latency may vary by the response."
                    )
                by_button = by_answer or part.by == ("response",)
                shape, rows = _by_button(task, conditions) if by_button else (conditions["s_a"].shape, conditions)
                if (used := np.zeros(len(rows["s_a"]), bool) | part.used(model, task, rows)).any():
                    self.levels[name] = _levels(name, by, rows, used, shape)
                    self._optional |= {name: parameter.off} if part.optional else {}
                    self._scales |= {name: part.scale(model, task, conditions)} if part.scale else {}
        self.keys: list[Key] = []
        self.fixed: dict[Key, float] = {}
        self.tied: dict[Key, Key] = {}
        self.free: list[Any] = []  # `Key`s, which callers also look up by their text
        self._idle: dict[Key, Any] = {}
        self._links: dict[str, Link] = {}
        self._add([key for levels in self.levels.values() for key in levels.keys], idle)

    def with_coefficients(self, model: Observer, coefficients: Mapping[str, Parameter]) -> Self:
        """This space, and the coefficients of `model`'s formulas under keys such as "bias_a:previous_disparity".

        A coefficient is 0 unless given. Where a parameter is tied to another, so are its coefficients.
        """
        space, constraints = copy.copy(self), dict(model.constraints())
        for remembered in ("ranges", "_maps", "_sources"):
            vars(space).pop(remembered, None)
        for name in ("keys", "fixed", "tied", "free"):
            setattr(space, name, copy.copy(getattr(self, name)))
        for key, target in self.tied.items():
            if model.formulas.get(key.name) != model.formulas.get(target.name):
                raise InputError(f"{key} is tied to {target}, so both need the same formula.")
            constraints = {
                own: f"{target.name}:{term_of(own)}" for own in coefficients if base_name(own) == key.name
            } | constraints
        space._constraints, space.declared = constraints, self.declared | dict(coefficients)
        space._optional = self._optional | dict.fromkeys(coefficients, 0.0)
        space._add([Key(text) for text in coefficients], [key for key in coefficients if base_name(key) in self._idle])
        return space

    def link(self, name: str) -> Link:
        """The scale on which covariates and participants add to this parameter."""
        if name not in self._links:
            self._links[name] = Link(self._in_units(Key(name)))
        return self._links[name]

    def _add(self, keys: list[Key], idle: Collection[str]) -> None:
        self.keys += keys
        self._check_keys(self._constraints)
        for key in keys:
            constraint = self._constraint(key)
            if isinstance(constraint, float):
                self.fixed[key] = constraint
            elif isinstance(constraint, str):
                self.tied[key] = self._tie_target(key, constraint)
            elif key.name in idle:
                self._idle[key] = self.declared[key.name].off
            else:
                self.free.append(key)

    def keys_of(self, *names: str) -> list[Key]:
        """The keys of those of these parameters that are in use."""
        return [key for name in names if name in self.levels for key in self.levels[name].keys]

    def among(self, names: Collection[str]) -> NDArray[np.bool_]:
        """Which search coordinates belong to these parameters."""
        return np.array([key.name in names for key in self.free], bool)

    def resolve(self, params: Params) -> dict[str, float]:
        """A checked value for every key. A plain name covers all its levels; `{name: {level: value}}` works too."""
        if not isinstance(params, Mapping | pd.Series):
            raise InputError(f"Parameters are a mapping from names to numbers, not {type(params).__name__}.")
        given: dict[str, Any] = {}
        for key, value in params.items():
            if isinstance(value, Mapping):
                for level, number in value.items():
                    labels = tuple(map(level_label, level if isinstance(level, tuple) else (level,)))
                    given[self._key(key, labels)] = number
            else:
                given[key] = value
        self._check_keys(given)
        for key in given.keys() - self.keys:
            # With a plain name beside it, a mistyped level would go unnoticed.
            if key != (name := base_name(key)) and name in given and name in self.levels:
                look_up("level", key, dict.fromkeys(self.levels[name].keys))
        stated = {key: given.get(key, given.get(key.name)) for key in self.keys}
        settable = {
            key: self._optional.get(key.name) if stated[key] is None else stated[key]
            for key in (*self.free, *self._idle)
        }
        if missing := [key for key, value in settable.items() if value is None]:
            needed = [key for key in self.free if key.name not in self._optional]
            raise InputError(f"No value for {', '.join(missing)}. This model needs: {', '.join(needed)}.")
        values = self.completed({key: self.declared[key.name].check(value, key) for key, value in settable.items()})
        for key in (*self.fixed, *self.tied):
            self.declared[key.name].check(values[key], key)
            if stated[key] is not None and stated[key] != values[key]:
                how = f"ties {key} to {self.tied[key]}," if key in self.tied else f"fixes {key} at"
                raise InputError(f"The model {how} {values[key]:g}, but the value given is {stated[key]}.")
        return values

    def adopt(self, params: Mapping[str, float], by: Mapping[str, Sequence[str]]) -> dict[str, float]:
        """The values of a model that splits its parameters `by` some of this one's columns, under this one's keys."""
        values = {}
        for key in self.free:
            labels = dict(zip(self.by.get(key.name, ()), key.level, strict=True))
            theirs = Key(key.name, tuple(labels.get(column, "") for column in by.get(key.name, ())))
            if (value := params.get(key, params.get(theirs, params.get(key.name)))) is not None:
                values[str(key)] = value
        return values

    def per_condition(self, params: Mapping[str, float]) -> dict[str, Vector]:
        """Each parameter's value on each condition, NaN where it is unused, from resolved `params`."""
        return {name: self.spread(name, params) for name in self.levels}

    def spread(self, name: str, params: Mapping[str, float]) -> Vector:
        """One parameter's value on each condition."""
        levels = self.levels[name]
        return np.array([*(params[key] for key in levels.keys), np.nan])[levels.of_condition]

    def keys_at(self, condition: int, names: Sequence[str]) -> dict[str, Key]:
        """The key that one condition uses, for those of `names` that it uses."""
        present = ((name, self.levels[name]) for name in names if name in self.levels)
        return {name: levels.keys[at] for name, levels in present if (at := levels.of_condition[condition]) >= 0}

    def params(self, x: Vector) -> dict[str, float]:
        """Every key's value at the search coordinates `x`."""
        return self.completed(dict(zip(self.free, self.free_values(x).tolist(), strict=True)))

    def free_values(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        """The free keys' values at many `points` (..., key) at once."""
        flat = np.ascontiguousarray(points, float).reshape(math.prod(points.shape[:-1]), len(self.free))
        return _values(flat, self._maps).reshape(points.shape)

    @cached_property
    def _maps(self) -> NDArray[np.float64]:
        """For each free key: its bounds, those on the search's scale, its `soft_zero`, and whether that is a log."""
        rows = [(*p.bounds, *(_straightened(p, at) for at in p.bounds), p.soft_zero or 0, p.log) for p in self.ranges]
        return np.array(rows, float).reshape(-1, 6)

    def coordinates(self, params: Mapping[str, float]) -> Vector:
        """The search coordinates nearest to `params`: the range of each free key runs from 0 to 1."""
        return np.array([_coordinate(p, params[key]) for key, p in zip(self.free, self.ranges, strict=True)])

    def moved(self, x: Vector, values: Mapping[Any, float]) -> Vector:
        """`x` with those free keys changed that `values` gives, by key or by name."""
        x = x.copy()
        for index, (key, parameter) in enumerate(zip(self.free, self.ranges, strict=True)):
            if (value := values.get(key, values.get(key.name))) is not None:
                x[index] = _coordinate(parameter, value)
        return x

    @cached_property
    def ranges(self) -> list[Parameter]:
        """The free keys' parameters, with their ranges in the design's units."""
        return [self._in_units(key) for key in self.free]

    def _in_units(self, key: Key) -> Parameter:
        (low, high), parameter = self._task.response_range, self.declared[key.name]
        scale = {"": 1.0, "time": self._task.window}.get(parameter.unit, high - low) * self._scales.get(key.name, 1.0)
        origin = (low + high) / 2 if parameter.unit == "position" else 0.0
        bounds, plausible = (
            (origin + scale * pair[0], origin + scale * pair[1])
            for pair in (parameter.bounds, parameter.plausible or parameter.bounds)
        )
        if isinstance(given := self._constraint(key), tuple):
            overlap = max(given[0], plausible[0]), min(given[1], plausible[1])
            bounds, plausible = given, overlap if overlap[0] < overlap[1] else given
        soft_zero = parameter.soft_zero and parameter.soft_zero * scale
        return replace(parameter, bounds=bounds, plausible=plausible, soft_zero=soft_zero, unit="")

    @property
    def start_lower(self) -> Vector:
        return np.array([_coordinate(p, (p.plausible or p.bounds)[0]) for p in self.ranges])

    @property
    def start_upper(self) -> Vector:
        return np.array([_coordinate(p, (p.plausible or p.bounds)[1]) for p in self.ranges])

    def completed(self, free: Mapping[Any, float]) -> dict[str, float]:
        """Every key's value, from those of the `free` keys."""
        values = {**self.fixed, **self._idle, **free}
        return {text: values[source] for text, source in self._sources}

    @cached_property
    def _sources(self) -> list[tuple[str, Key]]:
        return [(str(key), self.tied.get(key, key)) for key in self.keys]

    def _key(self, name: str, level: tuple[str, ...]) -> Key:
        return next((key for key in self.keys_of(name) if key.level == level), Key(name, level))

    def _constraint(self, key: Key) -> Constraint | None:
        return self._constraints.get(key, self._constraints.get(key.name))

    def _tie_target(self, key: Key, text: str) -> Key:
        chain, known = [key], {str(each): each for each in self.keys}
        while True:
            target = known.get(self._key(text, key.level)) or look_up(f"parameter to tie {key} to:", text, known)
            if target in chain:
                raise InputError(f"The ties {' -> '.join([*chain, target])} form a circle.")
            chain.append(target)
            if not isinstance(further := self._constraint(target), str):
                return target
            text = further

    def _check_keys(self, given: Params) -> None:
        for key in given:
            name = base_name(str(key))
            look_up("parameter", name, self.declared)
            if term_of(key):
                terms = dict.fromkeys(str(own) for own in self.keys if term_of(own) and base_name(own) == name)
                if name in self.levels and not terms:
                    raise InputError(f"{key} names a term, but {name} has no formula. Set by= on the model.")
                if name in self.levels:
                    look_up("coefficient", key, terms)
                continue
            # A level that these trials lack is harmless, but one of a parameter that is not split is a mistake.
            if key != name and name in self.levels and not self.by.get(name):
                raise InputError(f"{key} names a level, but {name} does not vary by any column. Set by= on the model.")
            if key != name and name in self.levels and key not in self.keys and given is self._constraints:
                look_up("level", key, dict.fromkeys(self.levels[name].keys))


def buttons_of(task: Task) -> tuple[float, ...]:
    """The options of the answer that ends a trial. A continuous scale counts as one."""
    question = task.questions[0]
    return question.options if isinstance(question, Choice) else (np.nan,)


def _by_button(task: Task, conditions: Columns) -> tuple[tuple[int, ...], Columns]:
    """The shape (condition, button), and a row for each entry. Its `response` is NaN where no button is asked for."""
    buttons = buttons_of(task)
    pressed = np.where(task.questions[0].asked(conditions)[:, None], buttons, np.nan)
    rows = {name: np.repeat(column, len(buttons)) for name, column in conditions.items()}
    return pressed.shape, rows | {"response": pressed.ravel()}


def _levels(
    name: str, columns: Sequence[str], conditions: Columns, used: NDArray[np.bool_], shape: tuple[int, ...]
) -> Levels:
    which = np.where(used, 0, -1)
    if not columns:
        return Levels((Key(name),), which.reshape(shape))
    values = [conditions[column][used] for column in columns]
    first, which[used] = distinct_rows(values)
    if len(first) > MAX_LEVELS:
        raise InputError(f"{name} by {', '.join(columns)} has {len(first):,} levels; the limit is {MAX_LEVELS}.")
    labels = [tuple(level_label(levels[row]) for levels in values) for row in first]
    for column, own in zip(columns, zip(*labels, strict=True), strict=True):
        # An empty report is a level of its own: the trials that ask for no location.
        if column not in ("report", "response") and "" in own:
            raise InputError(f"Column {column!r} is empty on trials that use {name}. Fill it, or leave those out.")
    ambiguous = len({",".join(level) for level in labels}) < len(labels)
    return Levels(tuple(Key(name, level, ambiguous) for level in labels), which.reshape(shape))


def _straightened(parameter: Parameter, value: float) -> float:
    if parameter.soft_zero:
        return math.asinh(value / parameter.soft_zero)
    return math.log(value) if parameter.log else value


def _coordinate(parameter: Parameter, value: float) -> float:
    low, high = parameter.bounds
    start, at, end = (_straightened(parameter, v) for v in (low, min(max(value, low), high), high))
    return (at - start) / (end - start)


@kernel
def _values(points: NDArray[np.float64], maps: NDArray[np.float64]) -> NDArray[np.float64]:
    out = np.empty_like(points)
    for point, key in np.ndindex(points.shape):
        (low, high, start, end, soft_zero, log), share = maps[key], points[point, key]
        at = (1 - share) * start + share * end
        value = soft_zero * math.sinh(at) if soft_zero else math.exp(at) if log else at
        out[point, key] = high if share >= 1 else min(max(value, low), high) if share > 0 else low
    return out
