"""The dynamic causal-inference observer, and the static observer that is its one-sample case."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any

import numpy as np

from dynbci.data.task import Task
from dynbci.errors import InputError, look_up
from dynbci.observers import latencies, location_priors, rules  # noqa: F401 (they register the built-in plug-ins)
from dynbci.observers.base import Columns, Constraint, Observer
from dynbci.observers.grid import Array, Grid, Space, World
from dynbci.observers.options import CORE, OPTIONS
from dynbci.observers.parameters import Parameter
from dynbci.observers.plugins import Latency, LocationPrior, Readout, Rule
from dynbci.observers.process import Process, Sense
from dynbci.observers.readouts import HEAVIEST, SAMPLING
from dynbci.observers.warp import warp

MAX_SAMPLES = 512
STOPPING = ("criterion", "leak", "stop_noise", "urgency")


@dataclass(frozen=True, kw_only=True)
class GridObserver(Observer):
    """What the dynamic and the static observer share. Each true option adds the parameters of `options.OPTIONS`."""

    readout: Any = "map"
    latency: Any = "lognormal"
    prior: Any = "gaussian"
    deadline: float = 2.5
    grid: Any = None
    refinement: int = 1
    unity: str | None = None
    slips: bool = False
    motor_noise: bool = False
    cutoffs: bool = False
    bias: bool = False
    warp: bool = False
    latency_shift: bool = False
    latency_disparity: bool = False

    def __post_init__(self) -> None:
        for name, kind in (("readout", Readout), ("latency", Latency), ("prior", LocationPrior)):
            object.__setattr__(self, name, kind.of(getattr(self, name)))
        if self.grid is not None:
            object.__setattr__(self, "grid", Grid.of(self.grid))
        self._set_seconds("deadline")
        if self.unity is not None:
            look_up("rule for unity judgments:", self.unity, dict.fromkeys(("threshold", "matching")))
        if self.motor_noise and self.readout.returns != "estimate":
            raise InputError(f"motor_noise=True needs a readout that gives a location, not {self.readout.name}.")
        if self.refinement not in range(1, 65):
            raise InputError(f"refinement must be a whole number from 1 to 64, not {self.refinement!r}.")
        for option in OPTIONS:
            if not isinstance(getattr(self, option, False), bool | np.bool_):
                raise InputError(f"{option} is True or False. Give its parameter's value with the other parameters.")
        names = [parameter.name for parameter in self.declared(None)]
        if repeated := {name for name in names if names.count(name) > 1}:
            raise InputError(f"Two parts of the model have a parameter {', '.join(sorted(repeated))}. Rename one.")
        super().__post_init__()
        for name, value in self.readout.fixes.items():
            if self.parameters.get(name, value) != value:
                raise InputError(f"The readout {self.readout.name} fixes {name} at {value:g}.")

    @property
    def stopping_rule(self) -> Rule | None:
        return None

    @property
    def step(self) -> float:
        """The duration of one sample."""
        return self.deadline

    @property
    def samples(self) -> int:
        """How many samples start before the deadline."""
        return _samples_in(self.deadline, self.step)

    @property
    def is_static(self) -> bool:
        return self.samples == 1

    @property
    def matches_unity(self) -> bool:
        """Whether "same" is said with the probability P(C=1). Unless `unity` says, it is with the readout matching."""
        return (self.unity or self.readout.structure) == "matching"

    @property
    def options(self) -> list[str]:
        return [option for option in OPTIONS if getattr(self, option, False)]

    @property
    def name(self) -> str:
        rule = self.stopping_rule
        name = f"{rule.name}/{self.readout.name}/{self.step:g}s" if rule else f"static/{self.readout.name}"
        defaults = ("lognormal", "gaussian")
        plugins = [plugin.name for plugin in (self.latency, self.prior) if plugin.name not in defaults]
        return "+".join([name, *plugins, *self.options, *([f"unity_{self.unity}"] if self.unity else [])])

    def declared(self, task: Task | None) -> tuple[Parameter, ...]:
        rule = getattr(self, "rule", None)
        stopping = (rule.criterion, *rule.declared) if rule else ()
        added = (parameter for option in self.options for parameter in OPTIONS[option])
        sensory, response = CORE[:3], CORE[3:]
        own = (*self.prior.declared, *stopping, *self.readout.declared)
        return (*sensory, *own, *response, *self.latency.declared, *added)

    @property
    def timing_parameters(self) -> list[str]:
        """Those that shape the latency alone."""
        return [*(parameter.name for parameter in self.latency.declared), "latency_shift", "latency_disparity"]

    def uses(self, name: str, task: Task, conditions: Columns) -> Any:
        if name in ("sigma_a", "bias_a", "sigma_v", "bias_v"):
            return ~np.isnan(conditions[f"s_{name[-1]}"])
        if name in ("p_common", "latency_disparity"):
            return ~np.isnan(conditions["s_a"] + conditions["s_v"]) & (task.timed or name == "p_common")
        if name == "motor_noise":
            return task.response == "continuous" or (self.motor_noise and task.response == "buttons")
        if name == "cutoff":
            return self.readout.structure == "selection" and task.response != "none"
        if name == "unity_cutoff":
            return task.unity and not self.matches_unity
        if name in self.timing_parameters:
            return task.timed
        if name in [parameter.name for parameter in self.readout.declared]:
            return task.response != "none"
        rule = getattr(self, "rule", None)
        return not (self.is_static and rule and name in (*STOPPING, *(p.name for p in rule.declared)))

    def varies_by(self, task: Task) -> Mapping[str, Sequence[str]]:
        # Reports differ in speed for reasons outside the model; an observer must not win by mimicking that.
        if self.by == {} or not self.latency.declared:
            return self.by or {}
        return {self.latency.declared[0].name: ("report",), **(self.by or {})}

    def constraints(self) -> Mapping[str, Constraint]:
        return {**self.parameters, **self.readout.fixes}

    def nests(self, other: Observer) -> bool:
        if not isinstance(other, GridObserver) or not set(other.options) <= set(self.options):
            return False
        free = [*(option for option, added in OPTIONS.items() if added), "readout", "refinement"]
        if other.is_static and not self.is_static:
            # The uniform latency, and perhaps a user's, changes with the sample duration.
            if self.latency.name not in ("lognormal", "gamma") or "criterion" in self.parameters:
                return False
            free += ["rule", "sample_duration", "stimulus_duration"]
        elif other.samples != self.samples:
            return False
        mine, theirs = ((model.readout.function, model.readout.structure) for model in (self, other))
        return mine == theirs and self._agrees(other, ignoring=free) and self._is_as_free_as(other)

    def embed(self, other: Observer, params: Mapping[str, float]) -> dict[str, float]:
        values = super().embed(other, params)
        if (rule := self.stopping_rule) and isinstance(other, GridObserver) and other.is_static:
            values = {p.name: sum(p.plausible or p.bounds) / 2 for p in rule.declared} | values
            values["criterion"] = rule.criterion.bounds[rule.kind != "threshold"]  # type: ignore[union-attr]
        return values

    def space(self, task: Task, stimuli: tuple[float, float] | None = None) -> Space:
        """The grid and the buttons on which this observer does `task`."""
        if task.response == "side":
            raise InputError("These are left/right trials with no report column. Fit them with SamplingObserver.")
        if task.response == "continuous" and self.readout.returns != "estimate":
            raise InputError(f"The readout {self.readout.name} chooses among buttons, but responses are continuous.")
        if task.response != "buttons" and self.slips:
            raise InputError("slips=True needs buttons. On a continuous scale, motor_noise does this job.")
        grid = self.grid or Grid.default(task, stimuli)
        if stimuli and not grid.low <= stimuli[0] <= stimuli[1] <= grid.high:
            raise InputError(f"The grid, {grid.low:g} to {grid.high:g}, does not hold the stimuli at {stimuli}.")
        return Space(grid, task.buttons if task.response == "buttons" else (), self.refinement)

    def process(self, values: Mapping[str, float], task: Task, space: Space) -> Process:
        """The observer at `values`, one number per parameter in use."""

        def internal(locations: Array) -> Array:
            if not self.warp:
                return locations
            s_max = max(map(abs, task.response_range))
            return s_max * warp(locations, s_max, values["warp_alpha"], values["warp_power"])

        def placing(bias: float) -> Callable[[Array], Array]:
            return lambda locations: internal(locations + bias)

        senses = {
            modality.upper(): Sense(values[f"sigma_{modality}"], placing(values.get(f"bias_{modality}", 0.0)))
            for modality in "av"
            if f"sigma_{modality}" in values
        }
        log_prior = location_priors.log_prior(self.prior, space.locations, values)
        # With one cue the causal structure stays at its prior, which is then not fitted.
        world = World(space, internal(space.locations), log_prior, values.get("p_common", 0.5))
        readout = HEAVIEST if self.readout == SAMPLING and values.get("n_samples") == np.inf else self.readout
        rule, criteria = self.stopping_rule, np.empty(0)
        if rule:
            easier = np.sign(values["criterion"]) * (-1 if rule.kind == "threshold" else 1)
            onsets = self.step * np.arange(self.samples - 1)
            criteria = values["criterion"] * np.exp(np.minimum(easier * values.get("urgency", 0.0) * onsets, 30))
        evidence = _samples_in(getattr(self, "stimulus_duration", None) or self.deadline, self.step)
        noise, leak = values.get("stop_noise", 0.0), values.get("leak", 0.0)
        return Process(world, senses, rule, readout, values, criteria, evidence, noise, leak, self.matches_unity)

    def _set_seconds(self, name: str) -> None:
        object.__setattr__(self, name, Parameter(name, (1, 2), log=True).check(getattr(self, name)))

    def __repr__(self) -> str:
        defaults: dict[str, Any] = {item.name: item.default for item in fields(self)} | {"parameters": {}}
        shown = {name: getattr(value := getattr(self, name), "name", value) for name in defaults}
        always = ("rule", "readout", "sample_duration")
        given = [f"{name}={value!r}" for name, value in shown.items() if name in always or value != defaults[name]]
        return f"{type(self).__name__}({', '.join(given)})"


@dataclass(frozen=True, repr=False)
class StaticObserver(GridObserver):
    """An observer that takes one sample. Its RTs, if the trials have any, are its latency alone."""

    readout: Any = "sampling"


@dataclass(frozen=True, repr=False)
class DynamicObserver(GridObserver):
    """The observer of Beurskens et al. (2024): it samples every `sample_duration` seconds until its `rule` fires.

    The last sample that starts before `deadline` forces a response. Samples that start after `stimulus_duration`
    bring no evidence.
    """

    rule: Any = "entropy_change"
    _: KW_ONLY
    sample_duration: float = 0.3125
    stimulus_duration: float | None = None
    leak: bool = False
    stop_noise: bool = False
    urgency: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "rule", Rule.of(self.rule))
        self._set_seconds("sample_duration")
        if self.stimulus_duration is not None:
            self._set_seconds("stimulus_duration")
        super().__post_init__()
        if self.samples > MAX_SAMPLES:
            raise InputError(
                f"deadline / sample_duration gives {self.samples:,} samples; the limit is {MAX_SAMPLES}. "
                "Both are in seconds."
            )
        if self.is_static and (idle := [option for option in self.options if option in STOPPING]):
            raise InputError(f"{idle[0]}=True needs more than one sample: make sample_duration less than deadline.")
        if self.rule.name == "causal_threshold" and self.constraints().get("p_common") in (0.0, 1.0):
            raise InputError("The rule causal_threshold makes no sense with p_common fixed at 0 or 1.")

    def refuse_milliseconds(self) -> None:
        for name in ("sample_duration", "stimulus_duration"):
            if (seconds := getattr(self, name) or 0) > max(8 * self.deadline, 10):
                raise InputError(f"{name} is in seconds, but it is {seconds:g} and the deadline {self.deadline:g}.")

    @property
    def stopping_rule(self) -> Rule | None:
        return None if self.is_static else self.rule

    @property
    def step(self) -> float:
        return self.sample_duration

    @property
    def name(self) -> str:
        limited = self.stimulus_duration is not None and not self.is_static
        return super().name + (f"+stimulus{self.stimulus_duration:g}s" if limited else "")


def _samples_in(seconds: float, step: float) -> int:
    return max(1, math.ceil(seconds / step - 1e-9))
