"""The models that a study fits unless told otherwise."""

import math
from typing import Any

from dynbci.data.task import Task

#: The dynamic paper's six pairs of stopping rule and readout, and its sample durations as shares of the deadline.
PAIRS = (
    ("map_threshold", "map"),
    ("map_change", "map"),
    ("entropy_threshold", "map"),
    ("entropy_change", "map"),
    ("entropy_threshold", "mean"),
    ("entropy_change", "mean"),
)
DURATIONS = (1, 1 / 4, 1 / 8, 1 / 16, 1 / 32)

#: A dynamic observer that always stops at one sample is a static one with its readout and a shifted latency.
SHIFTED = {"latency_shift": True}
#: Without this freedom, RTs whose skew or dependence on disparity differs by report would pass for accumulation.
FREE_LATENCY = SHIFTED | {
    "latency_disparity": True,
    "by": {name: ("report",) for name in ("latency_shape", "latency_shift", "latency_disparity")},
}
#: The static observers that face the dynamic ones. They have those readouts too, or a readout would decide the matter.
RIVALS: tuple[dict[str, Any], ...] = (
    {"readout": "sampling"},
    {"readout": "sampling", **FREE_LATENCY},
    *({"readout": readout, **latency} for readout in ("map", "mean") for latency in (SHIFTED, FREE_LATENCY)),
)

STATIC_READOUTS = ("mean", "map", "selection", "matching", "fusion", "segregation")

#: The sampling paper's three models.
INFERENCE = {
    "approximate": {},
    "exact": {"parameters": {"n_samples": math.inf}},
    "exact, no categorical bias": {"parameters": {"n_samples": math.inf, "categorical_bias": 0.0}},
}


def default_factors(kind: str, task: Task, deadline: float) -> dict[str, Any]:
    """The default factors of the "dynamic", "static" or "sampling" observer on `task`."""
    if kind == "sampling":
        return {"inference": INFERENCE}
    if kind == "static":
        # Of a unity judgment, a readout decides only whether it follows a threshold or matches the probability.
        readouts = ("mean", "matching") if task.response == "none" else STATIC_READOUTS
        return {"readout": [*readouts, *(["sampling"] if task.response == "buttons" else [])]}
    durations = {"sample_duration": [deadline * share for share in DURATIONS]}
    if task.response == "none":
        return {"rule": [*dict(PAIRS), "causal_threshold"]} | durations
    return {"rule_readout": {f"{rule}/{out}": {"rule": rule, "readout": out} for rule, out in PAIRS}} | durations


def default_rivals(task: Task) -> list[dict[str, Any]]:
    """`RIVALS`, as far as they apply: the sampling readout needs buttons, and a latency needs RTs."""
    stand_ins = {"buttons": {}, "continuous": {"sampling": "mean"}, "none": {"sampling": "map", "mean": "map"}}
    return [
        (rival if task.timed else {}) | {"readout": stand_ins[task.response].get(rival["readout"], rival["readout"])}
        for rival in RIVALS
    ]
