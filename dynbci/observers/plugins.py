"""The parts of an observer that users can replace: each is a NumPy function with its own named parameters."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, asdict, dataclass, field, fields
from functools import partial
from typing import Any, ClassVar, Literal, Self

import numpy as np

from dynbci.errors import InputError, look_up
from dynbci.observers.code_digest import code_digest
from dynbci.observers.parameters import Parameter, Range


@dataclass(frozen=True)
class Plugin:
    """A function, and the parameters that it takes by keyword, as `Parameter`s or as `{name: (low, high)}`."""

    function: Callable[..., Any]
    _: KW_ONLY
    parameters: Sequence[Parameter] | Mapping[str, Range] = ()
    name: str = ""

    built_in: ClassVar[dict[str, Any]]
    choices: ClassVar[Mapping[str, tuple[str, ...]]] = {}

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError(f"A {self.role()} needs a function, not {self.function!r}.")
        given = self.parameters
        declared = [Parameter(name, bounds) for name, bounds in given.items()] if isinstance(given, Mapping) else given
        object.__setattr__(self, "parameters", tuple(declared))
        object.__setattr__(self, "name", self.name or getattr(self.function, "__name__", self.role()))
        for option, allowed in self.choices.items():
            look_up(f"{option} for a {self.role()}:", getattr(self, option), dict.fromkeys(allowed))

    @classmethod
    def role(cls) -> str:
        return cls.__name__.lower()

    @classmethod
    def of(cls, given: Any) -> Self:
        """The plug-in that a name, a plug-in or a bare function stands for."""
        if isinstance(given, cls):
            return given
        return cls(given) if callable(given) else look_up(cls.role(), given, cls.built_in)

    @property
    def declared(self) -> tuple[Parameter, ...]:
        return self.parameters  # type: ignore[return-value]

    def own(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {parameter.name: values[parameter.name] for parameter in self.declared}

    def bound(self, values: Mapping[str, Any]) -> Callable[..., Any]:
        return partial(self.function, **self.own(values))

    def settings(self) -> str | dict[str, Any]:
        if self.built_in.get(self.name) == self:
            return self.name
        if isinstance(self.function, _Absent):
            return dict(self.function.settings)
        options = {item.name: getattr(self, item.name) for item in fields(self)}
        code = {name: options.pop(name) for name, value in list(options.items()) if callable(value)}
        options["parameters"] = [asdict(parameter) for parameter in self.declared]
        options = {name: asdict(value) if isinstance(value, Parameter) else value for name, value in options.items()}
        return {"plugin": self.role(), "digest": code_digest(code)} | options


@dataclass(frozen=True)
class Rule(Plugin):
    """When to stop. `function(belief, **parameters)` returns a continuous statistic, one value per state.

    A "threshold" rule stops when the statistic is at least `criterion`; a "change" rule when its rise since the last
    sample is at most `criterion`; an "absolute_change" rule when the size of its change is. `criterion` is the
    criterion's range. A `detail` above 1 refines the solver's lattice, for a statistic that stops in thin bands.
    """

    _: KW_ONLY
    kind: Literal["threshold", "change", "absolute_change"] = "threshold"
    criterion: Parameter | Range = (0.0, 1.0)
    detail: float = 1.0

    built_in: ClassVar[dict[str, Any]] = {}
    choices = {"kind": ("threshold", "change", "absolute_change")}  # noqa: RUF012

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "detail", Parameter("detail", (1, 4), limits=(1, 4)).check(self.detail))
        if not isinstance(self.criterion, Parameter):
            low, high = self.criterion
            limits = (0.0 if self.kind == "absolute_change" else -np.inf, np.inf)
            criterion = Parameter("criterion", (low, high), limits=limits, soft_zero=(high - low) / 300)
            object.__setattr__(self, "criterion", criterion)


@dataclass(frozen=True)
class Readout(Plugin):
    """What to answer. `function(belief, **parameters)` returns what `returns` names.

    An "estimate" is a location per state. "scores" (the highest wins) and "probabilities" have a last axis of
    buttons. With `structure` "selection" or "matching" the function returns a pair, the answer for two causes and for
    one, and the observer takes the likelier structure or draws one. `fixes` holds parameters that the readout sets.
    """

    _: KW_ONLY
    returns: Literal["estimate", "scores", "probabilities"] = "estimate"
    structure: Literal["none", "selection", "matching"] = "none"
    fixes: Mapping[str, float] = field(default_factory=dict, hash=False)

    built_in: ClassVar[dict[str, Any]] = {}
    choices = {  # noqa: RUF012
        "returns": ("estimate", "scores", "probabilities"),
        "structure": ("none", "selection", "matching"),
    }


@dataclass(frozen=True)
class Latency(Plugin):
    """The time from the start of the last sample to the response.

    `function(time, duration, **parameters)` is its distribution function at positive times, where `duration` is the
    sample duration. `draw(rng, size, duration, **parameters)` samples it. The first parameter is its location.
    """

    _: KW_ONLY
    draw: Callable[..., Any] | None = None

    built_in: ClassVar[dict[str, Any]] = {}

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.draw is None:
            raise InputError(f"The latency {self.name} needs a draw function: Latency(cdf, draw=...).")


@dataclass(frozen=True)
class LocationPrior(Plugin):
    """Where sources are expected. `function(locations, **parameters)` returns a density, or its log if `log`."""

    _: KW_ONLY
    log: bool = False

    built_in: ClassVar[dict[str, Any]] = {}


def register(*plugins: Plugin) -> None:
    for plugin in plugins:
        plugin.built_in[plugin.name] = plugin


@dataclass(frozen=True)
class _Absent:
    """Stands in for a user's function in a loaded result, since results store no code."""

    settings: Mapping[str, Any] = field(hash=False)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        role, name = self.settings["plugin"], self.settings["name"]
        raise InputError(f"This needs your {role} {name!r}, and results store no code. Load with plugins=[{name}].")


def restore_plugin(settings: Mapping[str, Any], plugins: Iterable[Plugin]) -> Plugin:
    """The plug-in of `plugins` that `settings` names, or a stand-in that keeps all but its code."""
    for plugin in plugins:
        if (plugin.role(), plugin.name) == (settings["plugin"], settings["name"]):
            return plugin

    def parameter(stored: Mapping[str, Any]) -> Parameter:
        values: Any = {key: tuple(value) if isinstance(value, list) else value for key, value in stored.items()}
        return Parameter(**values)

    kind = {kind.role(): kind for kind in (Rule, Readout, Latency, LocationPrior)}[settings["plugin"]]
    options = {name: value for name, value in settings.items() if name not in ("plugin", "digest")}
    options["parameters"] = [parameter(stored) for stored in options["parameters"]]
    if kind is Rule:
        options["criterion"] = parameter(options["criterion"])
    if kind is Latency:
        options["draw"] = _Absent(settings)
    return kind(_Absent(settings), **options)
