"""The search for any observer with a response stage, whose parameters can be set without a new solve."""

import math
from collections.abc import Iterator

import numpy as np

from dynbci.data.questions import Array
from dynbci.estimation.decisions.likelihood import DecisionLikelihood
from dynbci.estimation.search.climb import best_of, climb, is_apart
from dynbci.estimation.search.strategy import Candidate, Strategy
from dynbci.estimation.space import Vector
from dynbci.observers.parts import RESPONSE_STAGE

CLOSE = 15.0  # nats that the other parameters may make up for, once they follow another tail
ANOTHER_TAIL = 0.08  # in search coordinates


class DecisionStrategy(Strategy):
    likelihood: DecisionLikelihood

    def score_start(self, x: Vector) -> Candidate:
        return super().score_start(with_matched_latency(self.likelihood, self.with_neutral_stage(x), self.rough))

    def with_neutral_stage(self, x: Vector) -> Vector:
        """Equally fast buttons, and as many misses as there are late trials."""
        likelihood, space = self.likelihood, self.likelihood.space
        late = np.average(likelihood.cells["bin"] == likelihood.task.bins, weights=likelihood.counts)
        return space.moved(x, {"latency_button": 1.0, "latency_disparity": 0.0, "miss": float(late)})

    def times(self, x: Vector) -> Array:
        """P(decision time) in each condition."""
        return self.likelihood.decisions(self.likelihood.space.params(x), self.rough).times

    def alternatives(self, x: Vector) -> Iterator[Vector]:
        """Each account of the fastest and slowest trials gets a climb along the response stage."""
        likelihood, coarse = self.likelihood, self.coarse
        if not likelihood.task.timed:
            return
        space, here = likelihood.space, climb(likelihood, x, coarse, steps=0)
        moving = space.among(likelihood.model.named(*RESPONSE_STAGE))
        tails = _with_other_tails(likelihood, x, coarse)
        ends = [climb(likelihood, start, coarse, steps=20, tolerance=0.1, moving=moving) for start in tails]
        for other in best_of(ends, len(ends), ANOTHER_TAIL / 4):
            if other.value > here.value + 0.1 or (
                other.value > here.value - CLOSE and is_apart(other, here, ANOTHER_TAIL)
            ):
                yield other.x


def with_matched_latency(likelihood: DecisionLikelihood, x: Vector, resolution: float) -> Vector:
    """The latency that gives about the observed mean and variance of RT, on top of the decision times."""
    task, space, onsets = likelihood.task, likelihood.space, likelihood.stage.clock
    if not {"latency_median", "latency_shape"} <= space.levels.keys():
        return x
    params = space.params(x)
    times = likelihood.decisions(params, resolution).presses.sum(2)
    conditions, bins = likelihood.condition_of_cell, likelihood.cells["bin"]
    weights = likelihood.counts * (bins < task.bins) + 1e-9
    decision = times @ onsets
    jitter = (times @ onsets**2 - decision**2)[conditions]
    rests = (bins + 0.5) * task.window / task.bins - decision[conditions]
    if "latency_shift" in space.levels:
        rests -= np.mean([params[key] for key in space.keys_of("latency_shift")])
    levels = space.levels["latency_median"]
    level = levels.of_condition.reshape(len(times), -1)[conditions, 0]
    totals = [np.bincount(level, values, len(levels.keys)) for values in (weights * rests, weights)]
    means = np.maximum((totals[0] + 1e-6 * np.average(rests, weights=weights)) / (totals[1] + 1e-6), 0.04 * task.window)
    relative = np.average(((rests - means[level]) ** 2 - jitter) / means[level] ** 2, weights=weights)
    shape = math.sqrt(math.log1p(min(max(0.8 * relative, 0.04), 1.0)))
    return space.moved(
        x, dict(zip(levels.keys, means * math.exp(-(shape**2) / 2), strict=True)) | {"latency_shape": shape}
    )


def _with_other_tails(likelihood: DecisionLikelihood, x: Vector, resolution: float) -> Iterator[Vector]:
    """Slow trials taken for lapses, and then for the long tail of a latency that starts late."""
    task, space = likelihood.task, likelihood.space
    times = likelihood.decisions(space.params(x), resolution).presses.sum(2)
    decisions = (times @ likelihood.stage.clock)[likelihood.condition_of_cell]
    rests = task.edges[likelihood.cells["bin"]] - decisions
    # Each early trial that a shift leaves to the lapses makes an optimum of its own.
    shifts = np.quantile(rests, [0.002, 0.02], weights=likelihood.counts, method="inverted_cdf")
    shifts = np.unique(shifts) if "latency_shift" in space.levels else shifts[:1]
    long_tails = [{"lapse": 0.01, "latency_shift": shift, "latency_shape": 0.8} for shift in shifts]
    for tail in ({"lapse": 0.1, "latency_shift": 0.0}, *long_tails):
        yield space.moved(with_matched_latency(likelihood, space.moved(x, tail), resolution), tail)
