"""The accounts of decision time that a study sets side by side, all with the same response stage."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Any

from dynbci.data.task import DEFAULT_WINDOW, Task
from dynbci.observers.deciding import DecisionObserver
from dynbci.observers.dynamic import DynamicObserver, StaticObserver
from dynbci.observers.race import RaceObserver

#: What each account claims.
ACCOUNTS = {
    "static": "one look at the stimuli, and an RT that owes nothing to the decision",
    "sampling time": "one look at the stimuli, and time spent on drawing samples from the posterior",
    "race": "evidence that accumulates in a race between the buttons, with no causal inference",
    "dynamic": "causal inference over time, stopped by a simple rule",
    "optimal": "causal inference over time, stopped when that earns most",
}
OPTIMAL_SAMPLES = 16
#: The race's parameters that do the job of an inferring observer's, and so vary by the same columns.
COUNTERPARTS = {
    "sigma_a": ("weight_a", "crossmodal_a", "width_a"),
    "sigma_v": ("weight_v", "crossmodal_v", "width_v"),
    "p_common": ("crossmodal_a", "crossmodal_v"),
    "criterion": ("bound",),
}


def rival_accounts(model: DynamicObserver, task: Task, timed_stimuli: bool) -> list[DecisionObserver]:
    """Those of the static sampling observer, its timed version and the race that can do `task`.

    They have the settings of `model`, but for `by` and `parameters`.
    """
    if not task.buttons:
        return []
    sampling = partial(model.as_static, readout="sampling", motor_noise=False)
    rivals: list[DecisionObserver] = [sampling(sampling_time=False)]
    if task.timed:
        rivals.append(sampling(sampling_time=True))
    if task.timed and not (task.unity or task.both or timed_stimuli):
        rivals.append(RaceObserver(**_shared(model, DecisionObserver)))
    return rivals


def optimal_observer(models: Sequence[DynamicObserver]) -> DynamicObserver:
    """Like the first of `models`, at that one of their sample durations which is nearest to `OPTIMAL_SAMPLES`."""
    usual = (models[0].deadline or DEFAULT_WINDOW) / OPTIMAL_SAMPLES
    duration = min((model.sample_duration for model in models), key=lambda seconds: abs(math.log(seconds / usual)))
    answers: dict[str, Any] = {"readout": "sampling", "motor_noise": False, "sampling_time": False}
    return replace(
        DynamicObserver(**_shared(models[0], StaticObserver) | answers, stimulus_duration=models[0].stimulus_duration),
        rule="optimal",
        sample_duration=duration,
    )


def with_counterparts(by: Mapping[str, Sequence[str]]) -> dict[str, Sequence[str]]:
    """`by`, with entries for the race's parameters where it has none of its own."""
    added: dict[str, list[str]] = {}
    for name, columns in by.items():
        for counterpart in COUNTERPARTS.get(name, ()):
            added[counterpart] = list(dict.fromkeys([*added.get(counterpart, ()), *columns]))
    return {**added, **by}


def _shared(model: DynamicObserver, kind: type) -> dict[str, Any]:
    return {item.name: getattr(model, item.name) for item in fields(kind)}
