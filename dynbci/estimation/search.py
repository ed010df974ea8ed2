"""The global search: many cheap starts, of which the best are climbed, then basin hopping from the best optimum."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from dynbci.estimation.likelihood import Likelihood
from dynbci.estimation.space import Vector

STEP = 1e-3  # of finite differences, in search coordinates
SMALLEST = 1e-60
LARGE_COST = 1e6  # SciPy's tolerance is relative; costs near this make it absolute

ENTRANTS, FIRST_STEPS, FINALISTS = 12, 5, 4
HOP_ENTRANTS, HOP_FINALISTS, PATIENCE = 4, 2, 2
MOST_OPTIMA = 30
APART = 0.01
AGREE = 0.5  # nats

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]


class Optimum(NamedTuple):
    value: float
    x: Vector


def log_slopes(logs: Callable[[Vector], Vector], x: Vector, at_x: Vector, run: Mapper = map) -> NDArray[np.float64]:
    """The derivatives (cell, coordinate) of `logs` by forward differences."""
    steps = np.where(x + STEP <= 1, STEP, -STEP)
    return (np.column_stack(list(run(logs, x + np.diag(steps)))) - at_x[:, None]) / steps


def climb(
    likelihood: Likelihood,
    x: Vector,
    resolution: float = 1.0,
    log_prior: Callable[[Vector], Any] | None = None,
    *,
    steps: int = 60,
    tolerance: float = 0.005,
    run: Mapper = map,
) -> Optimum:
    """The local optimum from `x`, to `tolerance` nats, in at most `steps` trial steps.

    SciPy's trust-region least squares, with cell probabilities as residuals and their negative log as the loss, is
    Fisher scoring on the outer product of gradients (BHHH). It needs a tenth of the solves of a derivative-free method.
    """

    def logs(at: Vector) -> Vector:
        cells = np.log(np.maximum(likelihood.probabilities(likelihood.space.params(at), resolution), SMALLEST))
        return cells if log_prior is None else np.append(cells, np.maximum(log_prior(at), np.log(SMALLEST)))

    latest = [np.zeros_like(x), logs(x)]
    weights = np.pad(likelihood.counts, (0, len(latest[1]) - len(likelihood.counts)), constant_values=1)
    start = Optimum(float(weights @ latest[1]), x)
    if not len(x) or not steps:
        return start

    def logs_at(move: Vector) -> Vector:
        if not np.array_equal(move, latest[0]):
            latest[:] = move.copy(), logs(x + move)
        return latest[1]

    def jacobian(move: Vector) -> NDArray[np.float64]:
        return np.exp(logs_at(move))[:, None] * log_slopes(logs, x + move, logs_at(move), run)

    def loss(squares: Vector) -> NDArray[np.float64]:
        costs = 2 * (LARGE_COST + start.value) / len(weights) - weights * np.log(squares)
        return np.array([costs, -weights / squares, weights / squares**2])

    # Moves start at zero, which makes the first trust radius x_scale.
    result = least_squares(
        lambda move: np.exp(logs_at(move)),
        np.zeros_like(x),
        jacobian,
        bounds=(-x - 1e-9, 1 - x + 1e-9),
        loss=loss,
        x_scale=0.1,
        ftol=tolerance / LARGE_COST,
        xtol=1e-5,
        gtol=1e-6,
        max_nfev=steps,
    )
    end = Optimum(float(weights @ np.log(result.fun)), np.clip(x + result.x, 0, 1))
    return end if end.value > start.value else start


def best_of(optima: Iterable[Optimum], count: int, apart: float = 0.0) -> list[Optimum]:
    """The best optima, skipping those within `apart` of a better one in every coordinate."""
    kept: list[Optimum] = []
    for optimum in sorted(optima, key=lambda optimum: -optimum.value):
        if len(kept) < count and all(np.abs(optimum.x - other.x).max(initial=0) >= apart for other in kept):
            kept.append(optimum)
    return kept


def screened(likelihood: Likelihood, points: Iterable[Vector], resolution: float) -> list[Optimum]:
    return [climb(likelihood, x, resolution, steps=0) for x in points]


def search(
    likelihood: Likelihood, seed: int, resolution: float, given: Sequence[Vector], effort: int, run: Mapper
) -> list[Optimum]:
    """The optima found, best first. The best is polished at `resolution` and is no worse than any `given` point."""
    coarse, rng = likelihood.coarse, np.random.default_rng([seed, 1])

    def climbed(points: Iterable[Optimum], steps: int, tolerance: float) -> list[Optimum]:
        return list(run(lambda point: climb(likelihood, point.x, coarse, steps=steps, tolerance=tolerance), points))

    def race(points: Iterable[Vector], entrants: int, finalists: int) -> list[Optimum]:
        heats = climbed(best_of(screened(likelihood, points, coarse), entrants, APART), FIRST_STEPS, 0.1)
        return climbed(best_of(heats, finalists, APART), 40, 0.03)

    optima = climbed(screened(likelihood, given, coarse), 40, 0.03)
    for attempt in range(effort):
        optima += race(likelihood.starts(seed + attempt * 1_000_003), ENTRANTS, FINALISTS)
    failures = 0
    while failures < PATIENCE * effort and len(optima) < MOST_OPTIMA * effort:
        best = best_of(optima, 1)[0]
        found = race(likelihood.hops(best.x, rng), HOP_ENTRANTS, HOP_FINALISTS)
        failures = 0 if any(optimum.value > best.value + AGREE for optimum in found) else failures + 1
        optima += found
    leaders = best_of(optima, 2, 3 * APART)
    close = [optimum.x for optimum in leaders if optimum.value > leaders[0].value - 1.5]
    polished = [climb(likelihood, x, resolution, run=run) for x in close]
    for point in screened(likelihood, given, resolution):
        if point.value > max(optimum.value for optimum in polished):
            polished.append(climb(likelihood, point.x, resolution, run=run))
    return [best_of(polished, 1)[0], *best_of(optima, len(optima))[1:]]
