"""The local search."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from dynbci.estimation.likelihood import Likelihood
from dynbci.estimation.space import Vector
from dynbci.observers.parts import Values

STEP = 1e-4  # of finite differences, in search coordinates
STEP_RANGE = (5e-7, 3e-4)
STEP_IN_ERRORS = 0.02  # in standard errors of one coordinate with the others held
SMALLEST = 1e-60
LARGE_COST = 1e6  # SciPy's tolerance is relative; costs near this make it absolute


Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]


class Optimum(NamedTuple):
    value: float
    x: Vector


class _Arrived(Exception):
    """Ends a climb before SciPy asks for slopes that it would not use."""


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
    latest, best = (np.zeros_like(x), at_start), start
    stepped: list[Any] = []

    def logs_at(move: Vector) -> Vector:
        nonlocal latest, best
        if not np.array_equal(move, latest[0]):
            latest = move.copy(), logs(x + move)
            if (value := float(weights @ latest[1])) > best.value:
                best = Optimum(value, completed(np.clip(x + move, 0, 1)))
        return latest[1]

    def jacobian(move: Vector) -> NDArray[np.float64]:
        here = logs_at(move)
        # Slopes cost many solves and a rejected step only one, so slopes are what is counted.
        if len(stepped) == steps or (stepped and weights @ here < stepped[-1] + tolerance):
            raise _Arrived
        stepped.append(weights @ here)
        return np.exp(here)[:, None] * slopes(x + move, here)

    def loss(squares: Vector) -> NDArray[np.float64]:
        costs = 2 * (LARGE_COST + start.value) / len(weights) - weights * np.log(squares)
        return np.array([costs, -weights / squares, weights / squares**2])

    # Moves start at zero, which makes the first trust radius x_scale.
    with suppress(_Arrived):
        least_squares(
            lambda move: np.exp(logs_at(move)),
            np.zeros_like(x),
            jacobian,
            bounds=(-x - 1e-9, 1 - x + 1e-9),
            loss=loss,
            x_scale=0.1,
            ftol=tolerance / LARGE_COST,
            xtol=1e-6,
            gtol=1e-6,
            max_nfev=2 * steps + 5,
        )
    return best


def is_apart(one: Any, other: Any, by: float) -> bool:
    return bool(np.abs(one.x - other.x).max(initial=0) >= by)


def best_of(optima: Iterable[Any], count: int, apart: float = 0.0) -> list[Optimum]:
    """The best optima, skipping those within `apart` of a better one in every coordinate."""
    kept: list[Optimum] = []
    for optimum in sorted(optima, key=lambda optimum: -optimum.value):
        if len(kept) < count and all(is_apart(optimum, other, apart) for other in kept):
            kept.append(optimum)
    return kept
