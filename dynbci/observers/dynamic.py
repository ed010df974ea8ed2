"""The dynamic causal-inference observer, and the static observer that is its one-sample case."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from dynbci.data.questions import Columns
from dynbci.data.task import DEFAULT_WINDOW, Task
from dynbci.errors import InputError, look_up
from dynbci.observers import location_priors, rules  # noqa: F401 (they register the built-in plug-ins)
from dynbci.observers.base import Constraint, Observer
from dynbci.observers.deciding import DecisionObserver, complete_help, fine_times
from dynbci.observers.formulas import as_written
from dynbci.observers.grid import Array, Grid, Layout, World
from dynbci.observers.lazy import lazy
from dynbci.observers.options import MOTOR_NOISE, OPTIONS, SENSES, accumulating, located, shows_any
from dynbci.observers.parameters import Parameter, base_name
from dynbci.observers.parts import Part, Values
from dynbci.observers.plugins import LocationPrior, Profile, Readout, Rule
from dynbci.observers.process import Process, Sense
from dynbci.observers.readouts import HEAVIEST, SAMPLING
from dynbci.observers.timing import Span, checked_seconds, looks_like_milliseconds, sample_weights

MAX_SAMPLES = 512

SHARED_ARGS = """
        readout: What it answers: "map", "mean", "selection", "matching", "fusion", "segregation",
            "sampling" or a `Readout`.
        prior: Where it expects sources: "gaussian", "flat" or a `LocationPrior`.
        profile_a: How auditory sensitivity changes from the stimulus's onset on: "gaussian", "gaussian_derivative" or
            a `Profile`. By default it is constant.
        profile_v: The same for visual sensitivity.
        deadline: The last sample that starts before this many seconds forces a response. By default it is 2.5, or
            the RT window if that is longer.
        grid: A `Grid`, or its cell centres. By default it follows from the design.
        refinement: Split each cell of the grid in this many. A fit raises it when posteriors are narrower than a cell.
        widening: Continue the default grid to this many times its length. A fit raises it when it would gain by the
            grid's edge. Neither this nor `refinement` changes the scale of the criteria.
        unity: "threshold" or "matching", the rule for unity judgments. By default it follows the readout.
    """


@dataclass(frozen=True, kw_only=True)
class GridObserver(DecisionObserver):
    """What the dynamic and the static observer share: a belief on a grid, and a readout of it."""

    readout: Any = "map"
    prior: Any = "gaussian"
    profile_a: Any = None
    profile_v: Any = None
    deadline: float | None = None
    grid: Any = None
    refinement: int = 1
    widening: int = 1
    unity: str | None = None
    slips: bool = False
    motor_noise: bool = False
    cutoffs: bool = False
    gain: bool = False
    bias: bool = False
    warp: bool = False
    sampling_time: bool = False

    numerical_fields = ("refinement", "widening")

    def __post_init__(self) -> None:
        for name, kind in (("readout", Readout), ("prior", LocationPrior)):
            object.__setattr__(self, name, kind.of(getattr(self, name)))
        for name in ("profile_a", "profile_v"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, Profile.of(getattr(self, name)))
        if self.grid is not None:
            object.__setattr__(self, "grid", Grid.of(self.grid))
        self._set_seconds("deadline")
        if self.unity is not None:
            look_up("rule for unity judgments:", self.unity, dict.fromkeys(("threshold", "matching")))
        if self.motor_noise and self.readout.returns != "estimate":
            raise InputError(f"motor_noise=True needs a readout that gives a location, not {self.readout.name}.")
        for name in self.numerical_fields:
            if getattr(self, name) not in range(1, 65):
                raise InputError(f"{name} must be a whole number from 1 to 64, not {getattr(self, name)!r}.")
        super().__post_init__()
        for name, value in self.readout.fixes.items():
            if self.parameters.get(name, value) != value:
                raise InputError(f"The readout {self.readout.name} fixes {name} at {value:g}.")
        if self.sampling_time and (self.readout != SAMPLING or self.parameters.get("n_samples") == math.inf):
            raise InputError('sampling_time=True needs readout="sampling", with a finite n_samples.')

    @property
    def decision_parts(self) -> Sequence[Part]:
        readout = Part(self.readout.declared, role="answer", used=located)
        shaped: dict[Parameter, list[str]] = {}
        for modality, profile in self.profiles.items():
            for parameter in profile.declared:
                shaped.setdefault(parameter, []).append(f"s_{modality.lower()}")
        profiles = [Part([parameter], used=partial(shows_any, stimuli)) for parameter, stimuli in shaped.items()]
        return (*SENSES, *profiles, Part(self.prior.declared), readout, MOTOR_NOISE)

    @lazy
    def profiles(self) -> dict[str, Profile]:
        """By modality, for those that have one."""
        return {m: profile for m, profile in (("A", self.profile_a), ("V", self.profile_v)) if profile is not None}

    def decision_times(self, task: Task) -> Array:
        """The start of each sample."""
        return np.zeros(1)

    def clock(self, task: Task) -> Array:
        return fine_times(task) if self.sampling_time and task.timed else self.decision_times(task)

    def deadline_in(self, task: Task) -> float:
        return self.deadline or max(task.window, DEFAULT_WINDOW)

    def step(self, task: Task) -> float:
        return self.deadline_in(task)

    @property
    def stopping_rule(self) -> Rule | None:
        return None

    @property
    def is_static(self) -> bool:
        return self.stopping_rule is None

    @property
    def dynamics(self) -> str:
        return "static" if self.is_static else "dynamic"

    @property
    def account(self) -> str:
        if self.stopping_rule is None:
            return "sampling time" if self.sampling_time else "static"
        return "optimal" if self.stopping_rule.plans else "dynamic"

    @property
    def matches_unity(self) -> bool:
        """Whether "same" is said with the probability P(C=1). Unless `unity` says, it is with the readout matching."""
        return (self.unity or self.readout.structure) == "matching"

    @property
    def name(self) -> str:
        plugins = [
            plugin.name for plugin in (self.latency, self.prior) if not plugin.is_one_of("lognormal", "gaussian")
        ]
        unity = [f"unity_{self.unity}"] if self.unity else []
        plugins += [f"{profile.name}_{modality.lower()}" for modality, profile in self.profiles.items()]
        return "+".join([f"static/{self.readout.name}", *plugins, *self.options, *unity])

    def constraints(self) -> Mapping[str, Constraint]:
        return {**self.parameters, **self.readout.fixes}

    def nests(self, other: Observer) -> bool:
        return type(other) is type(self) and self._reads_out_like(other) and self._contains(other, ["readout"])

    def as_static(self, **changes: Any) -> "StaticObserver":
        """The one-sample observer with these settings. Entries for parameters that it lacks are left out."""
        shared = [item.name for item in fields(StaticObserver) if item.name not in ("by", "parameters")]
        bare = StaticObserver(**{name: getattr(self, name) for name in shared} | changes)
        by = {name: columns for name, columns in (self.by or {}).items() if name in bare.declared}
        kept = {key: value for key, value in self.parameters.items() if base_name(key) in bare.declared}
        return replace(bare, by=by or ({} if self.by == {} else None), parameters=kept)

    def layout(self, task: Task, stimuli: tuple[float, float] | None = None) -> Layout:
        """The cells and the buttons on which this observer does `task`."""
        if task.response == "side":
            raise InputError(
                "These trials have response='side', the task of SamplingObserver. For the static and dynamic "
                "observers, read or design them with response='left_right' (--response left_right)."
            )
        if task.response == "continuous" and self.readout.returns != "estimate":
            raise InputError(f"The readout {self.readout.name} chooses among buttons, but responses are continuous.")
        if not task.buttons and self.slips:
            raise InputError("slips=True needs buttons. On a continuous scale, motor_noise does this job.")
        grid = self.grid or Grid.default(task, stimuli)
        if stimuli and not grid.low <= stimuli[0] <= stimuli[1] <= grid.high:
            raise InputError(f"The grid, {grid.low:g} to {grid.high:g}, does not hold the stimuli at {stimuli}.")
        return Layout(grid, task.buttons, self.refinement, self.widening)

    def process(self, values: Values, task: Task, layout: Layout, spans: Mapping[str, Span] | None = None) -> Process:
        """The observer at `values`, one number per parameter in use.

        `spans` times the stimuli of the trial, the reported one first. By default each is on throughout.
        """
        starts, senses = self.decision_times(task), {}
        step = self._sample_length(task)
        for modality, span in (spans or {m.upper(): Span() for m in "av" if f"sigma_{m}" in values}).items():
            weights = sample_weights(starts, step, self._completed(span), self.profiles.get(modality), values)
            senses[modality] = Sense(values[f"sigma_{modality.lower()}"], np.asarray, weights)
        # With one cue the causal structure stays at its prior, which is then not fitted.
        world = _world(layout, self.prior, values.get("p_common", 0.5), **self.prior.own(values))
        if values.get("sampling_time") and values["n_samples"] == np.inf:
            raise InputError("With a sampling_time, infinitely many samples would take for ever. Give n_samples.")
        readout = HEAVIEST if values.get("n_samples") == np.inf and self.readout == SAMPLING else self.readout
        process = Process(
            world, senses, None, readout, values, np.empty(0), matches_unity=self.matches_unity, step=step
        )
        for part in self.parts:
            if part.apply and part.parameters[0].name in values:
                process = part.apply(process, self, task)
        return process

    def briefness(self, modality: str, task: Task, conditions: Columns) -> float:
        """Noise is stated for a whole sample. A briefer stimulus is as reliable with this share of that noise."""
        given = conditions.get(f"duration_{modality}", np.full(len(conditions["s_a"]), np.nan))
        distinct = np.unique(given[~np.isnan(conditions[f"s_{modality}"])])
        durations = np.array([self._completed(Span(duration=seconds)).duration for seconds in distinct])
        return float(np.sqrt(np.fmin(durations / self._sample_length(task), 1).mean()))

    def _sample_length(self, task: Task) -> float:
        return self.deadline_in(task) if self.is_static else self.step(task)

    def _completed(self, span: Span) -> Span:
        """`span`, with the observer's own duration where the trial gives none."""
        return span

    def _reads_out_like(self, other: Any) -> bool:
        """`fusion` and `segregation` are the readout `mean` with a parameter fixed."""
        mine, theirs = ((model.readout.function, model.readout.structure) for model in (self, other))
        return mine == theirs

    def _set_seconds(self, name: str) -> None:
        if (seconds := getattr(self, name)) is not None:
            object.__setattr__(self, name, checked_seconds(name, seconds))

    def __repr__(self) -> str:
        defaults: dict[str, Any] = {item.name: item.default for item in fields(self)} | {"parameters": {}}
        shown = {name: getattr(value := getattr(self, name), "name", value) for name in defaults}
        always = ("rule", "readout", "sample_duration")
        given = [f"{name}={value!r}" for name, value in shown.items() if name in always or value != defaults[name]]
        return f"{type(self).__name__}({', '.join(given)})"


@dataclass(frozen=True, repr=False)
class StaticObserver(GridObserver):
    """An observer that takes one sample. Its RTs, if the trials have any, come from the response stage alone.

    Args:
    """

    readout: Any = "sampling"


@lru_cache(maxsize=16)
def _world(layout: Layout, prior: LocationPrior, p_common: float, /, **values: float) -> World:
    """The groups of one likelihood share their world, and so do most steps of a search."""
    return World(layout, layout.locations, location_priors.log_prior(prior, layout.locations, values), p_common)


def _with_rule(process: Process, model: "DynamicObserver", task: Task) -> Process:
    criteria = np.full(len(next(iter(process.senses.values())).weights) - 1, process.values["criterion"])
    return replace(process, rule=model.rule, criteria=criteria)


@dataclass(frozen=True, repr=False)
class DynamicObserver(GridObserver):
    """The observer of Beurskens et al. (2024): it takes samples of the stimuli until its rule fires.

    Args:
        rule: When it stops: "entropy_change", "entropy_threshold", "map_change", "map_threshold",
            "confidence_threshold", "optimal", "causal_threshold", "entropy_absolute_change", "map_absolute_change" or a
            `Rule`. For "optimal", `criterion` is the cost of a second, where a correct button pays 1.
        sample_duration: The seconds that one sample takes. One that lasts until the deadline makes it static.
        stimulus_duration: The seconds for which a stimulus is on, where trials have no `duration_a` or `duration_v`.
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
        self._set_seconds("stimulus_duration")
        super().__post_init__()
        self._count_samples(self.deadline or DEFAULT_WINDOW)
        idle = [name for name in self.options if any(part.role == "stopping" for part in OPTIONS[name].parts)]
        if self.is_static and idle:
            raise InputError(f"{idle[0]}=True needs more than one sample: make sample_duration less than deadline.")
        if self.leak and self.rule.plans:
            raise InputError(f"The rule {self.rule.name} plans on keeping its evidence, so it cannot have leak=True.")
        if self.rule.is_one_of("causal_threshold") and self.constraints().get("p_common") in (0.0, 1.0):
            raise InputError("The rule causal_threshold makes no sense with p_common fixed at 0 or 1.")

    @property
    def decision_parts(self) -> Sequence[Part]:
        rule = Part([self.rule.criterion, *self.rule.declared], role="stopping", used=accumulating, apply=_with_rule)
        *belief, readout, motor_noise = super().decision_parts
        return (*belief, rule, readout, motor_noise)

    def decision_times(self, task: Task) -> Array:
        return self.sample_duration * np.arange(1 if self.is_static else self._count_samples(self.deadline_in(task)))

    def step(self, task: Task) -> float:
        return self.sample_duration

    @property
    def stopping_rule(self) -> Rule | None:
        return self.rule if _samples_in(self.deadline or DEFAULT_WINDOW, self.sample_duration) > 1 else None

    @property
    def name(self) -> str:
        if self.is_static:
            return super().name
        name = f"{self.rule.name}/{self.readout.name}/{self.sample_duration:g}s"
        name += super().name.removeprefix(f"static/{self.readout.name}")
        return name + (f"+stimulus{self.stimulus_duration:g}s" if self.stimulus_duration else "")

    @property
    def relative_cost(self) -> int:
        samples = _samples_in(self.deadline or DEFAULT_WINDOW, self.sample_duration)
        return 1 if self.is_static else round(4 * samples**0.6 * (5 if self.leak else 2 if self.rule.plans else 1))

    def static_rivals(self) -> tuple[Observer, ...]:
        """The twin differs in stopping alone. The guard has, as a latency, what else stopping can do to RTs."""
        if self.is_static:
            return ()
        twin, guard = self.as_static(), self.as_static(latency_disparity=True)
        if self.by != {} and self.latency.declared:
            location, *others = (name for name in guard.named("latency") if name != "latency_button")
            written = {name: as_written(entry) for name, entry in self.varies_by.items()}
            added = {location: [text for name in self.named("stopping") for text in written.get(name, ())]}
            added |= {name: ["report"] for name in others if "report" in self.varies_by[location]}
            by = {name: tuple(dict.fromkeys([*written.get(name, ()), *added[name]])) for name in added}
            guard = replace(guard, by={**(guard.by or {}), **by})
        return twin, guard

    def nests(self, other: Observer) -> bool:
        if self.is_static or other.dynamics != "static":
            return super().nests(other)
        # The uniform latency, and perhaps a user's, changes with the sample duration.
        same_latency = self.latency.is_one_of("lognormal", "gamma")
        ignored = ["readout", "rule", "sample_duration", "stimulus_duration"]
        # With a profile, the first sample is not the whole stimulus in small.
        return same_latency and not self.profiles and self._reads_out_like(other) and self._contains(other, ignored)

    def embed(self, other: Observer, params: Mapping[str, float]) -> dict[str, float]:
        values = super().embed(other, params)
        if other.dynamics == "static":
            values = {p.name: sum(p.plausible or p.bounds) / 2 for p in self.rule.declared} | values
            values["criterion"] = self.rule.stops_at_once
            share = min((self.stimulus_duration or math.inf) / self.sample_duration, 1)
            values |= {key: values[key] * share**0.5 for key in values if base_name(key) in ("sigma_a", "sigma_v")}
        return values

    def refuse_milliseconds(self) -> None:
        deadline = self.deadline or DEFAULT_WINDOW
        for name in ("sample_duration", "stimulus_duration"):
            if looks_like_milliseconds(seconds := getattr(self, name) or 0, deadline):
                raise InputError(f"{name} is in seconds, but it is {seconds:g} and the deadline {deadline:g}.")

    @classmethod
    def _migrated(cls, settings: dict[str, Any]) -> dict[str, Any]:
        if "profile_a" not in settings and (seconds := settings.get("stimulus_duration")):
            # Format 1 knew no part of a sample: one that began before the stimulus ended counted in full.
            step = settings["sample_duration"]
            settings = settings | {"stimulus_duration": step * _samples_in(seconds, step)}
        return super()._migrated(settings)

    def _completed(self, span: Span) -> Span:
        if self.stimulus_duration is None or self.is_static or not math.isnan(span.duration):
            return span
        return Span(span.onset, self.stimulus_duration)

    def _count_samples(self, deadline: float) -> int:
        if (samples := _samples_in(deadline, self.sample_duration)) > MAX_SAMPLES:
            raise InputError(
                f"deadline / sample_duration gives {samples:,} samples; the limit is {MAX_SAMPLES}. "
                "Both are in seconds."
            )
        return samples


def _samples_in(seconds: float, step: float) -> int:
    return max(1, math.ceil(seconds / step - 1e-9))


def _complete_help(observer: type[GridObserver]) -> None:
    shared = {item.name for item in fields(DecisionObserver)}
    own = [item.name for item in fields(observer) if item.name in OPTIONS.keys() - shared]
    complete_help(observer, SHARED_ARGS, *(f"{name}: {OPTIONS[name].help}" for name in own))


_complete_help(StaticObserver)
_complete_help(DynamicObserver)
