"""The parts of an observer that users can replace: each is a NumPy function with its own named parameters."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, asdict, dataclass, field, fields
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from dynbci.errors import InputError, look_up
from dynbci.observers.belief import Belief
from dynbci.observers.code_digest import code_digest
from dynbci.observers.grid import Array
from dynbci.observers.parameters import Parameter, Range

if TYPE_CHECKING:
    from dynbci.observers.process import Process

Statistic = Callable[[Belief, Any], Array]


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
        """The kind of plug-in, such as "rule". A subclass keeps it."""
        return next(base for base in cls.__mro__ if Plugin in base.__bases__).__name__.lower()

    @classmethod
    def of(cls, given: Any) -> Self:
        """The plug-in that a name, a plug-in or a bare function stands for."""
        if isinstance(given, cls):
            return given
        return cls(given) if callable(given) else look_up(cls.role(), given, cls.built_in)

    @property
    def declared(self) -> tuple[Parameter, ...]:
        return self.parameters  # type: ignore[return-value]

    @property
    def is_built_in(self) -> bool:
        """A user's function can have the name of a built-in one."""
        return self.built_in.get(self.name) == self

    def is_one_of(self, *built_in: str) -> bool:
        return self.name in built_in and self.is_built_in

    def own(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {parameter.name: values[parameter.name] for parameter in self.declared}

    def bound(self, values: Mapping[str, Any]) -> Callable[..., Any]:
        return partial(self.function, **self.own(values))

    def settings(self) -> str | dict[str, Any]:
        if self.is_built_in:
            return self.name
        if isinstance(self.function, _Absent):
            return dict(self.function.settings)
        options = {item.name: getattr(self, item.name) for item in fields(self)}
        code = {name: options.pop(name) for name, value in list(options.items()) if callable(value)}
        for base in type(self).__mro__:
            if base.__module__ not in (__name__, "builtins"):  # A subclass's methods are the user's code too.
                members = {name: getattr(value, "fget", value) for name, value in vars(base).items()}
                code |= {f"{base.__name__}.{name}": value for name, value in members.items() if name[:2] != "__"}
        options["parameters"] = [asdict(parameter) for parameter in self.declared]
        options = {name: asdict(value) if isinstance(value, Parameter) else value for name, value in options.items()}
        return {"plugin": self.role(), "digest": code_digest(code)} | options


class _Kind(NamedTuple):
    """A trial runs on while `sign * tested > easier * criterion` for one of the `signs`.

    What is tested is the statistic or, if the rule `compares`, its change since the sample before.
    """

    compares: bool
    signs: tuple[int, ...]
    easier: int


_KINDS = {
    "threshold": _Kind(compares=False, signs=(-1,), easier=-1),
    "change": _Kind(compares=True, signs=(1,), easier=1),
    "absolute_change": _Kind(compares=True, signs=(1, -1), easier=1),
    "optimal": _Kind(compares=False, signs=(-1,), easier=1),
}


@dataclass(frozen=True)
class Rule(Plugin):
    """When to stop sampling. For a rule that depends on time or on the whole process, override `prepare`.

    Args:
        function: `function(belief, **parameters)` returns a continuous statistic, one value per state.
        parameters: The function's own parameters, as `Parameter`s or as `{name: (low, high)}`.
        name: The name in tables and stored results. It is the function's by default.
        kind: A "threshold" rule stops when the statistic is at least the criterion; a "change" rule when its rise
            since the sample before is at most the criterion; an "absolute_change" rule when the size of its change is.
            For an "optimal" rule the function returns the expected payoff of answering now, and the criterion is the
            cost of a second. Its statistic is that payoff less the expected worth of going on, per second.
        criterion: The range in which a fit searches the criterion, or a `Parameter`. It should reach the value at
            which every trial stops at once, so that the model nests the static one.
        detail: From 1 to 4. It refines the solver's lattice, for a statistic that stops in thin bands.
        largest: The function returns several statistics on a last axis, and the rule tests the largest.
            The solver is then more accurate than if the function took the maximum itself.
    """

    _: KW_ONLY
    kind: Literal["threshold", "change", "absolute_change", "optimal"] = "threshold"
    criterion: Parameter | Range = (0.0, 1.0)
    detail: float = 1.0
    largest: bool = False

    built_in: ClassVar[dict[str, Any]] = {}
    choices = {"kind": tuple(_KINDS)}  # noqa: RUF012

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "detail", Parameter("detail", (1, 4), limits=(1, 4)).check(self.detail))
        if self.largest and self.compares:
            raise InputError(f"largest=True is for threshold rules. Let the rule {self.name} take the maximum itself.")
        if not isinstance(self.criterion, Parameter):
            low, high = self.criterion
            # Neither a cost nor the size of a change is ever negative.
            limits = (0.0 if len(self.signs) > 1 or self.plans else -np.inf, np.inf)
            criterion = Parameter("criterion", (low, high), limits=limits, soft_zero=(high - low) / 300)
            object.__setattr__(self, "criterion", criterion)

    def prepare(self, process: "Process") -> Statistic:
        """The rule's statistic for one process, as `statistic(belief, sample)`. It is called once per process.

        `sample` counts from 1, and is 0 for the prior. It is a number, or an array that broadcasts over the states.
        """
        function = self.bound(process.values)
        return lambda belief, sample: function(belief)

    @property
    def compares(self) -> bool:
        """Whether the rule compares its statistic with that of the sample before."""
        return _KINDS[self.kind].compares

    @property
    def plans(self) -> bool:
        """Whether the rule weighs its payoff against what further samples are expected to earn."""
        return self.kind == "optimal"

    @property
    def signs(self) -> tuple[int, ...]:
        """The directions in which the statistic, or its change, can keep a trial running: 1 is high and -1 is low."""
        return _KINDS[self.kind].signs

    @property
    def easier(self) -> int:
        """The direction, 1 or -1, in which the criterion must move for trials to stop sooner."""
        return _KINDS[self.kind].easier

    @property
    def stops_at_once(self) -> float:
        """The end of the criterion's range at which every trial stops at the first sample."""
        assert isinstance(self.criterion, Parameter)
        low, high = self.criterion.bounds
        return high if self.easier > 0 else low

    def margins(self, now: Any, before: Any, criterion: Any) -> Array:
        """How far a statistic is from stopping, for each of `signs`. A trial runs on while one of them is positive."""
        tested = now - before if self.compares else now
        level = self.easier * criterion
        margins = [tested - level if sign > 0 else -level - tested for sign in self.signs]
        return np.asarray(margins[0])[None] if len(margins) == 1 else np.array(margins)

    def just_stops_at(self, now: Any, before: Any) -> Array:
        """The criterion at which a trial just stops, given its statistic now and at the sample before."""
        return self.easier * self.margins(now, before, 0.0).max(0)


@dataclass(frozen=True)
class Readout(Plugin):
    """What to answer, once sampling has stopped.

    Args:
        function: `function(belief, **parameters)` returns what `returns` names.
        parameters: The function's own parameters, as `Parameter`s or as `{name: (low, high)}`.
        name: The name in tables and stored results. It is the function's by default.
        returns: An "estimate" is a location per state. "scores", of which the highest wins, and "probabilities" have
            a last axis of buttons.
        structure: With "selection" or "matching" the function returns a pair: the answer for two causes, and that for
            one. The observer then takes the likelier structure, or draws one from its posterior.
        fixes: Parameters of the observer that this readout sets, such as `{"p_common": 1}`.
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

    Args:
        function: `function(time, duration, **parameters)` is the distribution function at positive times.
            `duration` is the sample duration.
        parameters: The function's own parameters, as `Parameter`s or as `{name: (low, high)}`. The first one
            is the location of the distribution.
        name: The name in tables and stored results. It is the function's by default.
        draw: `draw(rng, size, duration, **parameters)` returns `size` latencies, for simulations.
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
    """Where sources are expected.

    Args:
        function: `function(locations, **parameters)` returns a density at each location. It need not sum to 1.
        parameters: The function's own parameters, as `Parameter`s or as `{name: (low, high)}`.
        name: The name in tables and stored results. It is the function's by default.
        log: The function returns the log of the density.
    """

    _: KW_ONLY
    log: bool = False

    built_in: ClassVar[dict[str, Any]] = {}


@dataclass(frozen=True)
class Profile(Plugin):
    """How a sense's sensitivity changes while its stimulus is on. The precision is proportional to its square.

    Args:
        function: `function(time, **parameters)` returns the sensitivity, never negative, at an array of times. They
            count in seconds from the stimulus's onset. Where it is 1, a sample has the SD `sigma_a` or `sigma_v`.
        parameters: The function's own parameters, as `Parameter`s or as `{name: (low, high)}`. The profiles of the
            two senses share a parameter that has the same name.
        name: The name in tables and stored results. It is the function's by default.
    """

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

    kind = {kind.role(): kind for kind in Plugin.__subclasses__()}[settings["plugin"]]
    options = {item.name: settings[item.name] for item in fields(kind) if item.name in settings}
    options["parameters"] = [parameter(stored) for stored in options["parameters"]]
    if kind is Rule:
        options["criterion"] = parameter(options["criterion"])
    if kind is Latency:
        options["draw"] = _Absent(settings)
    return kind(_Absent(settings), **options)
