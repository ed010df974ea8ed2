"""The interface of an observer that makes a decision in time, which the response stage then turns into a response."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from inspect import cleandoc
from textwrap import dedent, indent
from typing import Any

import numpy as np

from dynbci.data.questions import Array, Columns
from dynbci.data.task import Task
from dynbci.errors import InputError, look_up
from dynbci.observers import latencies  # noqa: F401 (it registers the built-in latencies)
from dynbci.observers.base import Observer
from dynbci.observers.lazy import lazy
from dynbci.observers.options import BUTTON_FACTORS, LAPSE, LEAST_LATENCY, MISS, OPTIONS, timed
from dynbci.observers.parts import Part, Values
from dynbci.observers.plugins import Latency

TIME_STEPS = 128  # in the RT window, for an observer that decides in continuous time


@dataclass(frozen=True, kw_only=True)
class DecisionObserver(Observer):
    """The base of your own observer. Give it `decision_parts`, `decision_times` and `decide`.

    It then has the response stage, and works in simulations, fits, posteriors, studies and reports.

    Args:
        by: For a parameter, the columns of the trials that it varies with: `{"sigma_a": ["reliability"]}`.
        parameters: For a parameter, or one level of it such as "sigma_a[high]": a number (fixed), a pair (the range
            to search) or another parameter's name (tied to that).
        latency: The distribution of the time from decision to response: "lognormal", "gamma", "uniform" or a `Latency`.
        response_stage: "full" adds a least latency, a factor on the latency for each button, and misses from
            inattention. "plain" has the latency and lapses alone.
        latency_shift: Give the plain response stage a least latency too.
        latency_disparity: Let the latency depend on the disparity between the stimuli, and on their onsets where
            those vary.
    """

    latency: Any = "lognormal"
    response_stage: str = "full"
    latency_shift: bool = False
    latency_disparity: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "latency", Latency.of(self.latency))
        look_up("response_stage", self.response_stage, dict.fromkeys(("full", "plain")))
        for option in OPTIONS:
            if not isinstance(vars(self).get(option, False), bool | np.bool_):
                raise InputError(f"{option} is True or False. Give its parameter's value with the other parameters.")
        super().__post_init__()

    @property
    @abstractmethod
    def decision_parts(self) -> Sequence[Part]:
        """The parts whose parameters `decide` takes."""

    @abstractmethod
    def decision_times(self, task: Task) -> Array:
        """The moments at which it can decide, in seconds from the stimulus's onset, ascending."""

    def decide(self, values: Values, task: Task, conditions: Columns) -> Array:
        """P(decision time, answers) as (condition, time, an axis for each of `task.questions`).

        Args:
            values: One number for each parameter that these conditions use.
            task: The buttons, the RT window and the questions.
            conditions: The arrays `s_a`, `s_v` and `report`. An absent stimulus is NaN.
        """
        raise InputError(f"The observer {self.name} needs a method decide(values, task, conditions).")

    def clock(self, task: Task) -> Array:
        """The moments at which its answer can be ready. They are `decision_times`, unless answering takes time."""
        return self.decision_times(task)

    def step(self, task: Task) -> float:
        """The time from one decision time to the next, over which the uniform latency spreads."""
        times = self.decision_times(task)
        return float(times[1] - times[0]) if len(times) > 1 else task.window

    @property
    def options(self) -> list[str]:
        """The keywords of `OPTIONS` that are switched on."""
        return [option for option in OPTIONS if vars(self).get(option)]

    @lazy
    def parts(self) -> Sequence[Part]:
        location, *shape = self.latency.declared or [None]
        stage = [LAPSE]
        if location:
            # Reports differ in speed for reasons outside the decision; an observer must not win by mimicking that.
            stage += [Part([location], role="latency", used=timed, by=("report",))]
            stage += [Part(shape, role="latency", used=timed)]
        if self.response_stage == "full":
            # A latency with no parameters is a claim about timing that these would undo.
            stage += [LEAST_LATENCY, BUTTON_FACTORS, MISS] if location else [MISS]
        added = [part for option in self.options for part in OPTIONS[option].parts if part not in stage]
        return (*self.decision_parts, *stage, *added)

    @classmethod
    def _migrated(cls, settings: dict[str, Any]) -> dict[str, Any]:
        # Format 1 has no such entry, and knew only the plain stage.
        return {"response_stage": "plain"} | settings

    def _contains(self, other: Observer, ignoring: Iterable[str] = ()) -> bool:
        # These fields only add parameters that have an off value.
        nested = [option for option in OPTIONS if OPTIONS[option].parts]
        return super()._contains(other, ["response_stage", *nested, *ignoring])


#: The help on the arguments that every such observer has, for the end of a subclass's own.
def complete_help(observer: type[DecisionObserver], *arguments: str) -> None:
    """Append `arguments`, and those of every decision observer, so that each is described once."""
    shared = cleandoc(DecisionObserver.__doc__ or "").partition("Args:\n")[2]
    described = (indent(dedent(text).strip(), "    ") for text in (*arguments, shared))
    observer.__doc__ = "\n".join([cleandoc(observer.__doc__ or ""), *described])


def fine_times(task: Task) -> Array:
    """Decision times that stand for continuous time. The last is late whatever the latency.

    Early decisions vary little, so the first steps are halved.
    """
    return np.union1d(np.arange(TIME_STEPS + 1), np.arange(8) / 2) * task.window / TIME_STEPS


def neighbours_on(clock: Array, times: Array) -> tuple[Array, Array]:
    """For each of `times`, the entry of `clock` before it, and the share that the next must get to keep its mean."""
    position = np.interp(times, clock, np.arange(len(clock)))
    below = np.minimum(position.astype(int), len(clock) - 2)
    return below, position - below
