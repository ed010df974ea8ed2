"""A rival that accumulates without inference: racing diffusions, one for each button."""

from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
from scipy.special import erfcx, ndtr

from dynbci.compiled import finite_kernel
from dynbci.data.questions import Array, Columns
from dynbci.data.task import Task
from dynbci.data.trials import TIMING
from dynbci.errors import InputError
from dynbci.observers.deciding import DecisionObserver, complete_help, fine_times, neighbours_on
from dynbci.observers.parameters import NOT_NEGATIVE, Parameter
from dynbci.observers.parts import Part, Values

BLOCK = 16
DRIFT_STEP = 0.25  # between the drifts whose survival is computed, per second; the others are interpolated


def _drives(sense: str, reported: bool | None, model: Any, task: Task, conditions: Columns) -> Array:
    """Where `sense` is present, and is the reported one or the other. A width (None) needs more than two buttons."""
    role = len(task.buttons) > 2 if reported is None else (conditions["report"] == sense.upper()) == reported
    return ~np.isnan(conditions[f"s_{sense}"]) & role


def _parts_of(sense: str) -> list[Part]:
    weight = Parameter(f"weight_{sense}", (0.0, 200.0), (1.0, 8.0), NOT_NEGATIVE, soft_zero=0.5)
    crossmodal = Parameter(f"crossmodal_{sense}", (-20.0, 200.0), (0.1, 3.0), soft_zero=0.5)
    width = Parameter(f"width_{sense}", (0.01, 4.0), (0.08, 0.4), log=True, unit="location")
    roles = (weight, True), (crossmodal, False), (width, None)
    return [Part([parameter], used=partial(_drives, sense, role)) for parameter, role in roles]


PARTS = (
    *_parts_of("a"),
    *_parts_of("v"),
    Part([Parameter("baseline", (0.0, 20.0), (0.2, 2.0), NOT_NEGATIVE, soft_zero=0.5)]),
    Part([Parameter("drift_bias", (-30.0, 30.0), (-0.1, 0.1), soft_zero=0.5, off=0.0)], optional=True),
    Part([Parameter("bound", (0.1, 10.0), (0.6, 2.0), log=True)], role="stopping"),
)


@dataclass(frozen=True, kw_only=True)
class RaceObserver(DecisionObserver):
    """One diffusion per button, with unit noise. The first to reach the common `bound` gives the response.

    A button's drift is `baseline` plus, for each sense, a weight times a Gaussian of the button's distance from that
    stimulus, with the SD `width_a` or `width_v`. The weight is `weight_a` or `weight_v` where that sense is reported,
    and `crossmodal_a` or `crossmodal_v` where the other is. With two buttons, the drifts differ by each weight times
    its stimulus's distance from the border, in units of the design's span. A preference for one side, `drift_bias`,
    tilts the drifts: it is the last button's gain over the first.

    Args:
    """

    decision_parts = PARTS
    name = account = "race"
    relative_cost = 8

    def decision_times(self, task: Task) -> Array:
        return fine_times(task)

    def decide(self, values: Values, task: Task, conditions: Columns) -> Array:
        if task.unity or task.both:
            raise InputError(
                "The race makes one choice and no inference, so it has no second report or unity judgment."
            )
        if timed := [name for name in TIMING if name in conditions and np.nan_to_num(conditions[name]).any()]:
            raise InputError(f"The race's drifts are constant, so it cannot follow the column {timed[0]}.")
        position = drifts(values, task, conditions) / DRIFT_STEP
        below = np.floor(position)
        block, within = np.divmod(below.astype(int) - 1, BLOCK)
        blocks = sorted(set(block.ravel().tolist()))
        survival = np.concatenate([_survival_block(index, values["bound"], task) for index in blocks])
        first_node = np.searchsorted(blocks, block) * (BLOCK + 3) + within
        return _first_to_finish(survival, first_node, position - below, *_intervals(task)[1:])


complete_help(RaceObserver)


def drifts(values: Values, task: Task, conditions: Columns) -> Array:
    """As (condition, button). The conditions are those of one group, so they share their report and senses."""
    buttons = np.array(task.buttons)
    sides = (buttons - buttons[0]) / np.ptp(buttons) - 0.5
    found = np.zeros((len(conditions["report"]), len(buttons))) + values["baseline"]
    found += sides * values.get("drift_bias", 0.0)
    for sense in "av":
        if (weight := values.get(f"weight_{sense}", values.get(f"crossmodal_{sense}"))) is None:
            continue
        stimuli = conditions[f"s_{sense}"][:, None]
        if len(buttons) == 2:
            found += weight * sides * (stimuli - buttons.mean()) / np.ptp(task.response_range)
        else:
            found += weight * np.exp(-0.5 * ((buttons - stimuli) / values[f"width_{sense}"]) ** 2)
    return found


@lru_cache(maxsize=8)
def _intervals(task: Task) -> tuple[Array, Array, Array]:
    """The ends of intervals within which the racers keep their odds, and the decision times around each interval."""
    times = fine_times(task)
    borders = (times[1:] + times[:-1]) / 2
    # A fast race is over within the first steps, and a slow one goes on past the window.
    early, late = np.geomspace(5e-4, borders[7], 40, endpoint=False), np.geomspace(1, 300, 17)[1:] * borders[-1]
    edges = np.concatenate([early, borders[7:], late])
    return edges, *neighbours_on(times, edges - np.diff(edges, prepend=0) / 2)


@lru_cache(maxsize=128)
def _survival_block(index: int, bound: float, task: Task) -> Array:
    """For `BLOCK` drifts and the three that follow. Groups share these, and so do most steps of a search."""
    return _survival((index * BLOCK + np.arange(BLOCK + 3))[:, None] * DRIFT_STEP, bound, _intervals(task)[0])


def _survival(drift: Array, bound: float, time: Array) -> Array:
    """The chance that a diffusion has not reached `bound` by `time`: the Wald distribution's, after a column of 1."""
    ahead, mirrored = (bound - drift * time) / np.sqrt(time), (bound + drift * time) / np.sqrt(time)
    # exp(2 drift bound) Phi(-mirrored), in a form that cannot overflow.
    tail = 0.5 * erfcx(np.abs(mirrored) / np.sqrt(2)) * np.exp(-(ahead**2) / 2)
    returned = np.where(mirrored > 0, tail, np.exp(np.minimum(2 * drift * bound, 0)) - tail)
    return np.column_stack([np.ones(len(drift)), ndtr(ahead) - returned])


@finite_kernel
def _first_to_finish(survival: Array, first_node: Array, part: Array, slots: Array, later: Array) -> Array:
    """P(time, winner) from `survival` (node, edge), interpolated over four nodes for each (condition, button)."""
    (conditions, buttons), size = part.shape, len(slots)
    out = np.zeros((conditions, buttons, slots[-1] + 2))
    own, running, total = np.empty(size + 1), np.empty(size + 1), np.empty(size)
    hazards = np.empty((buttons, size))
    for condition in range(conditions):
        running[:], total[:] = 1.0, 0.0
        for button in range(buttons):
            node, x = first_node[condition, button], part[condition, button]
            a, b, c, d = survival[node], survival[node + 1], survival[node + 2], survival[node + 3]
            outer, inner = x * (x - 1) / 6, (x + 1) * (x - 2) / 2
            wa, wb, wc, wd = outer * (2 - x), inner * (x - 1), -inner * x, outer * (x + 1)
            for edge in range(size + 1):
                own[edge] = max(wa * a[edge] + wb * b[edge] + wc * c[edge] + wd * d[edge], 1e-15)
                running[edge] = max(running[edge] * own[edge], 1e-30)
            hazard = hazards[button]
            for edge in range(size):
                hazard[edge] = max((own[edge] - own[edge + 1]) / (own[edge] + own[edge + 1]), 1e-30)
                total[edge] += hazard[edge]
        running[size] = 0.0  # Whatever has not finished by the last edge does so then.
        left = 1.0  # Long after the window, interpolation can let the survival of a drift near 0 rise again.
        for edge in range(size):
            ended = max(left - running[edge + 1], 0.0)
            total[edge], left = ended / total[edge], left - ended
        for button in range(buttons):
            for edge in range(size):
                won = total[edge] * hazards[button, edge]
                out[condition, button, slots[edge]] += won - won * later[edge]
                out[condition, button, slots[edge] + 1] += won * later[edge]
    return out.transpose(0, 2, 1)
