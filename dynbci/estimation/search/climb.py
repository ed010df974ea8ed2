"""The local search."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dynbci.estimation.likelihood import Likelihood
from dynbci.estimation.space import Vector
from dynbci.observers.parts import Values

STEP = 1e-4  # of finite differences, in search coordinates
STEP_RANGE = (5e-7, 3e-4)
STEP_IN_ERRORS = 0.02  # in standard errors of one coordinate with the others held
SMALLEST = 1e-60
FIRST_RADIUS = 0.1
RETREATS, DOUBLINGS = 5, 3
STRAIGHT = 0.7  # the share of a straight line's gain, from which a step is worth doubling
DAMPINGS = np.geomspace(1e-9, 1, 96)[:, None]


Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]


class Optimum(NamedTuple):
    value: float
    x: Vector


def finite_logs(likelihood: Likelihood, params: Values, resolution: float) -> Vector:
    """Each cell's log probability, floored so that it is finite."""
    return np.log(np.maximum(likelihood.probabilities(params, resolution), SMALLEST))


def cell_logs(likelihood: Likelihood, resolution: float, x: Vector) -> Vector:
    """`finite_logs` at the search coordinates `x`."""
    return finite_logs(likelihood, likelihood.space.params(x), resolution)


def log_slopes(
    logs: Callable[[Vector], Vector], x: Vector, at_x: Vector, run: Mapper = map, steps: Vector | float = STEP
) -> NDArray[np.float64]:
    """The derivatives (cell, coordinate) of `logs` by forward differences."""
    signed = np.where(x + steps <= 1, steps, -steps)
    return (np.column_stack(list(run(logs, x + np.diag(signed)))) - at_x[:, None]) / signed


class Slopes:
    """`log_slopes` with steps that follow the surface: tiny on a cliff, and elsewhere clear of rounding."""

    def __init__(self, logs: Callable[[Vector], Vector], weights: Vector, run: Mapper) -> None:
        self.logs, self.weights, self.run = logs, weights, run
        self.steps: Vector | float = STEP

    def __call__(self, x: Vector, at_x: Vector) -> NDArray[np.float64]:
        for _ in range(2):
            slopes, used = log_slopes(self.logs, x, at_x, self.run, self.steps), self.steps
            self.steps = np.clip(STEP_IN_ERRORS / np.sqrt(self.weights @ slopes**2 + 1), *STEP_RANGE)
            if np.max(used / self.steps) < 15:
                break
        return slopes


def climb(
    likelihood: Likelihood,
    x: Vector,
    resolution: float = 1.0,
    log_prior: Callable[[Vector], Any] | None = None,
    *,
    steps: int = 60,
    tolerance: float = 0.005,
    moving: NDArray[np.bool_] | None = None,
    difference: float | None = None,
    run: Mapper = map,
) -> Optimum:
    """The local optimum from `x`, to `tolerance` nats, in at most `steps` steps, along the `moving` coordinates.

    SciPy's trust-region least squares, with cell probabilities as residuals and their negative log as the loss, is
    Fisher scoring on the outer product of gradients (BHHH). It needs a tenth of the solves of a derivative-free method.
    """

    whole, moving = x, np.ones(len(x), bool) if moving is None else moving
    x = whole[moving]

    def completed(part: Vector) -> Vector:
        at = whole.copy()
        at[moving] = part
        return at

    def logs(part: Vector) -> Vector:
        at = completed(part)
        cells = cell_logs(likelihood, resolution, at)
        return cells if log_prior is None else np.append(cells, np.maximum(log_prior(at), np.log(SMALLEST)))

    at_start = logs(x)
    weights = np.pad(likelihood.counts, (0, len(at_start) - len(likelihood.counts)), constant_values=1)
    start = Optimum(float(weights @ at_start), whole)
    if not len(x) or not steps:
        return start
    slopes = partial(log_slopes, logs, run=run, steps=difference) if difference else Slopes(logs, weights, run)
    value, here, radius = start.value, at_start, FIRST_RADIUS
    for _ in range(steps):
        rows = slopes(x, here)
        gradient, information, before = weights @ rows, rows.T @ (weights[:, None] * rows), value
        # Slopes cost many solves and a trial step only one, so each direction is used to the full.
        for _ in range(RETREATS):
            move = _scoring_step(gradient, information, x, radius)
            promised = gradient @ move - move @ information @ move / 2
            if promised < tolerance / 10:
                break
            there = logs(x + move)
            gain, length = weights @ there - value, float(np.linalg.norm(move))
            if gain > 0:
                slope = gradient @ move
                for _ in range(DOUBLINGS):
                    if gain < STRAIGHT * slope:
                        break
                    further = np.clip(x + 2 * move, 0, 1) - x
                    if (more := weights @ (beyond := logs(x + further)) - value) <= gain:
                        break
                    move, there, gain, slope = further, beyond, more, 2 * slope
                x, here, value = np.clip(x + move, 0, 1), there, float(weights @ there)
                radius = length / 2 if gain < promised / 4 else max(radius, 2 * length * (gain > 0.75 * promised))
                break
            radius = length / 4
        if value < before + tolerance:
            break
    return Optimum(value, completed(x))


def _scoring_step(gradient: Vector, information: NDArray[np.float64], x: Vector, radius: float) -> Vector:
    """The top of a parabola, within about `radius` of `x` and inside the unit cube."""
    move, free = np.zeros(len(x)), ~(((x <= 0) & (gradient <= 0)) | ((x >= 1) & (gradient >= 0)))
    while free.any():
        curvatures, axes = np.linalg.eigh(information[free][:, free])
        pulls = (gradient - information @ (move * ~free))[free] @ axes
        moves = pulls / (np.maximum(curvatures, 0) + np.abs(pulls).sum() / radius * DAMPINGS + 1e-9)
        move[free] = axes @ moves[np.argmax((moves**2).sum(1) <= radius**2)]
        inside = np.clip(move, -x, 1 - x)
        if (inside == move).all():
            break
        move, free = inside, free & (inside == move)
    return move


def is_apart(one: Any, other: Any, by: float) -> bool:
    return bool(np.abs(one.x - other.x).max(initial=0) >= by)


def best_of(optima: Iterable[Any], count: int, apart: float = 0.0) -> list[Optimum]:
    """The best optima, skipping those within `apart` of a better one in every coordinate."""
    kept: list[Optimum] = []
    for optimum in sorted(optima, key=lambda optimum: -optimum.value):
        if len(kept) < count and all(is_apart(optimum, other, apart) for other in kept):
            kept.append(optimum)
    return kept
