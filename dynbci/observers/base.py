"""What every observer has: named parameters that can be fixed, bounded, tied or split by condition."""

import numbers
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from dynbci.data.task import Task
from dynbci.errors import InputError, look_up
from dynbci.observers.parameters import Parameter, Range
from dynbci.observers.plugins import Plugin, restore_plugin

Columns = Mapping[str, NDArray[Any]]
Constraint = float | Range | str


def base_name(key: str) -> str:
    """`sigma_a` for `sigma_a[high]`."""
    return key.partition("[")[0]


@dataclass(frozen=True, kw_only=True)
class Observer(ABC):
    """Base of all observers.

    `by` maps a parameter to the columns of the trials that it varies with. `parameters` maps a parameter, or one
    level of it such as "sigma_a[high]", to a number (fixed), a pair (the range to search) or a name (tied to that).
    """

    by: Mapping[str, Sequence[str]] | None = None
    parameters: Mapping[str, Constraint] = field(default_factory=dict)

    _kinds: ClassVar[dict[str, type["Observer"]]] = {}

    def __init_subclass__(cls) -> None:
        Observer._kinds[cls.__name__] = cls

    def __post_init__(self) -> None:
        known = {parameter.name: parameter for parameter in self.declared(None)}
        if self.by is not None:
            if not isinstance(self.by, Mapping):
                raise InputError('by maps parameters to columns, such as by={"sigma_a": ["reliability"]}.')
            for name in self.by:
                look_up("parameter in by:", name, known)
            by = {name: (columns,) if isinstance(columns, str) else tuple(columns) for name, columns in self.by.items()}
            object.__setattr__(self, "by", by)
        constraints = {key: _checked(key, value, known) for key, value in self.parameters.items()}
        object.__setattr__(self, "parameters", constraints)

    @property
    @abstractmethod
    def name(self) -> str:
        """A short label for tables."""

    @abstractmethod
    def declared(self, task: Task | None) -> tuple[Parameter, ...]:
        """Every parameter that the observer knows. The task may shape their ranges, never their names."""

    def uses(self, name: str, task: Task, conditions: Columns) -> NDArray[np.bool_] | bool:
        """On which conditions the parameter matters. One that matters nowhere is neither fitted nor charged for."""
        return True

    def varies_by(self, task: Task) -> Mapping[str, Sequence[str]]:
        """`by`, with the observer's defaults."""
        return self.by or {}

    def constraints(self) -> Mapping[str, Constraint]:
        """`parameters`, with those that the observer itself fixes."""
        return self.parameters

    def refuse_milliseconds(self) -> None:  # noqa: B027
        """Refuse durations that make sense only as milliseconds. Not on construction: stored fits may have them."""

    def nests(self, other: "Observer") -> bool:
        """Whether some values of this observer's parameters make it `other`."""
        return type(other) is type(self) and self._agrees(other) and self._is_as_free_as(other)

    def embed(self, other: "Observer", params: Mapping[str, float]) -> dict[str, float]:
        """Values that make this observer the nested `other` at `params`."""
        off = {parameter.name: parameter.off for parameter in self.declared(None) if parameter.off is not None}
        return off | dict(params)

    def settings(self) -> dict[str, Any]:
        """All that defines the observer, as plain values. A plug-in stands as its name and a digest of its code."""
        values = {item.name: getattr(self, item.name) for item in fields(self)}
        plain = {name: value.settings() if hasattr(value, "settings") else value for name, value in values.items()}
        return {"observer": type(self).__name__} | plain

    @staticmethod
    def from_settings(settings: Mapping[str, Any], plugins: Iterable[Plugin] = ()) -> "Observer":
        """The observer that `settings` describes. To compute with a user's plug-ins, pass them in."""
        values = dict(settings)
        kind = look_up("observer", values.pop("observer"), Observer._kinds)
        plugins = tuple(plugins)
        for name, value in values.items():
            if isinstance(value, Mapping) and "plugin" in value:
                values[name] = restore_plugin(value, plugins)
        return kind(**values)

    def _agrees(self, other: "Observer", ignoring: Iterable[str] = ()) -> bool:
        skip = {"by", "parameters", *ignoring}
        shared = {item.name for item in fields(self)} & {item.name for item in fields(other)}
        return all(getattr(self, name) == getattr(other, name) for name in shared - skip)

    def _is_as_free_as(self, other: "Observer") -> bool:
        theirs, mine = other.constraints(), self.constraints()
        if any(theirs.get(key) != constraint for key, constraint in mine.items()):
            return False
        task = Task(response="buttons", buttons=(0.0, 1.0), response_range=(0.0, 1.0), timed=True)
        split = self.varies_by(task)
        return all(set(columns) <= set(split.get(name, ())) for name, columns in other.varies_by(task).items())


def condition_columns(models: Iterable[Observer], task: Task) -> list[str]:
    """The experimental conditions: the columns, beyond stimuli and report, by which any of `models` varies."""
    columns = (column for model in models for names in model.varies_by(task).values() for column in names)
    return [column for column in dict.fromkeys(columns) if column not in ("s_a", "s_v", "report")]


def _checked(key: str, value: Any, known: Mapping[str, Parameter]) -> Constraint:
    parameter = look_up("parameter", base_name(key), known)
    if isinstance(value, str):
        look_up(f"parameter to tie {key} to:", base_name(value), known)
        return value
    if isinstance(value, numbers.Real):
        return parameter.check(value, key)
    if not isinstance(value, Sequence | np.ndarray) or len(value) != 2:
        raise InputError(f"{key} takes a number (fixed), a pair (range) or a parameter's name (tied), not {value!r}.")
    low, high = (parameter.check(bound, f"A bound of {key}") for bound in value)
    if not low < high < np.inf:
        raise InputError(f"The range of {key} must be two finite numbers, low before high, not {tuple(value)}.")
    return low, high
