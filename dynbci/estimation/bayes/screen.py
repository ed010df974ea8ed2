"""Scores a sampler's draws with few solves: an emulator scores them all, and solves correct a random share of them.

Whatever the emulator says, the weights are right on average. Its errors become noise in them, which the effective
sample size and the stated error count.
"""

from collections import deque
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_expit, logsumexp

from dynbci.estimation.bayes.emulator import Cliffs, Emulator
from dynbci.estimation.bayes.priors import Array
from dynbci.estimation.bayes.target import Target
from dynbci.estimation.decisions.groups import Decisions
from dynbci.estimation.decisions.likelihood import DecisionLikelihood
from dynbci.estimation.left_right.likelihood import LeftRightLikelihood
from dynbci.estimation.space import Vector
from dynbci.observers.parts import RESPONSE_STAGE, Values

LEAST_KEPT = 0.05  # the chance of a draw that the emulator thinks worthless
LEAST_SOLVED = 0.08  # the chance of a solve for a kept draw, however sure the emulator is
SOLVED_PER_NAT = 2.0  # that chance, for each nat by which the emulator may err
PILOT_SHARE = 0.25  # of those solves, for draws that only steer the proposal
BATCH = 250
FAR = 25.0  # nats below the better draws, from which a solve teaches the emulator nothing of use
FALL = 1.5  # nats below the emulator's guess, from which a draw counts as past a cliff
LARGEST_RISK = 0.02  # of that, for a kept draw that is not solved
FEWEST_PER_DIMENSION = 10  # solves before the emulator is first fitted
GROWTH = 1.4  # of the number of solves, between its fits
MOST_SOLVES, MOST_NUMBERS = 600, 5e6  # that it is fitted to
REMEMBERED_ERRORS = 200  # that give its doubts their scale


class Screen:
    """Scores draws from `target`, or from the posterior of other `counts` per cell.

    Only the solve is emulated. The response stage is cheap, and far from smooth, so it is always exact.
    """

    def __init__(
        self, target: Target, rng: np.random.Generator, on_solves: Callable[[int], object] = lambda count: None
    ) -> None:
        self.target, self.rng, self.on_solves, self.counts = target, rng, on_solves, target.likelihood.counts
        likelihood, middle = target.likelihood, target.params(np.zeros((1, target.size)))
        self.stages = _TwoStages(target, middle[0]) if isinstance(likelihood, DecisionLikelihood) else _OneStage(target)
        most = min(MOST_SOLVES, int(MOST_NUMBERS / self.stages.solved(middle).size))
        self.batch, self.solves = min(BATCH, most // 2 + 1), 0
        self.tables: deque[tuple[Vector, Vector]] = deque(maxlen=most)
        self.falls: deque[tuple[Vector, bool]] = deque(maxlen=4 * MOST_SOLVES)
        self.ratios: deque[float] = deque(maxlen=REMEMBERED_ERRORS)  # of the emulator's errors to its doubts
        self.fitted: tuple[Emulator, Cliffs] | None = None
        self.fewest = FEWEST_PER_DIMENSION * max(self.stages.moving.sum(), 2)
        # A left/right likelihood costs less than its emulator would.
        worthwhile = self.stages.moving.any() and not isinstance(likelihood, LeftRightLikelihood)
        self.next_fit = self.fewest if worthwhile else np.inf

    def __call__(self, z: Array, log_proposals: Vector, pilot: bool) -> Vector:
        """Each draw's log density. A `pilot` gets the best guess, and others the log of an unbiased estimate."""
        found, start = np.empty(len(z)), 0
        while start < len(z):
            rows = slice(start, start + min(self.batch, max(self.solves, self.fewest // 2)))
            found[rows], start = self._batch(z[rows], log_proposals[rows], pilot), rows.stop
            if self.solves >= self.next_fit and len(self.tables) >= self.fewest:
                (points, tables), falls = (map(np.array, zip(*each, strict=True)) for each in (self.tables, self.falls))
                metric = self.fitted[0].metric if self.fitted else None
                self.fitted = Emulator.fit(points, tables, metric), Cliffs.fit(*falls)
                self.next_fit = GROWTH * self.solves
        return found

    def _batch(self, z: Array, log_proposals: Vector, pilot: bool) -> Vector:
        params, points = self.target.params(z), z[:, self.stages.moving]
        log_priors = self.target.log_prior(z)
        if self.fitted is None:
            tables, found = self._solved(params)
            self._remember(
                points, tables, found > np.quantile(found, 0.9, method="lower") - FAR, np.zeros(len(z), bool)
            )
            return found + log_priors
        (tables, doubts), odds = self.fitted[0](points), self.fitted[1](points)
        smooth = self._log_likelihoods(params, tables)
        guesses, shifts = smooth + log_expit(-odds), log_priors - log_proposals
        # Doubts become nats by the errors seen so far. Until there are some, the factor is on the safe side.
        scale = np.quantile(self.ratios, 0.9) / 1.645 if len(self.ratios) >= 20 else np.sqrt(self.counts.sum()) / 4
        errors = np.maximum(scale * doubts, np.minimum(expit(odds) / LARGEST_RISK, 1) / SOLVED_PER_NAT)
        kept, solved = chances(guesses + shifts, errors, PILOT_SHARE if pilot else 1)
        lots, found = self.rng.random(len(z)), guesses.copy()
        if len(rows := np.flatnonzero(lots < kept * solved)):
            tables, found[rows] = self._solved([params[row] for row in rows])
            high = np.quantile(guesses, 0.9, method="lower")
            fell = found[rows] < np.minimum(smooth[rows], high) - FALL - 3 * errors[rows]
            self._remember(points[rows], tables, ~fell & (found[rows] > high - FAR), fell)
            telling = rows[(kept[rows] > LEAST_KEPT) & np.isfinite(smooth[rows]) & ~fell]
            self.ratios.extend(np.abs(found[telling] - smooth[telling]) / doubts[telling])
        if pilot:
            return found + log_priors
        return corrected(guesses + shifts, found + shifts, kept, solved, lots) + log_proposals

    def _solved(self, params: list[Values]) -> tuple[Array, Vector]:
        tables = self.stages.solved(params)
        self.solves += len(params)
        self.on_solves(len(params))
        return tables, self._log_likelihoods(params, tables)

    def _log_likelihoods(self, params: list[Values], tables: Array) -> Vector:
        seen = np.flatnonzero(self.counts)
        with np.errstate(divide="ignore"):
            logs = np.log(self.stages.finished(params, tables)[:, seen]) @ self.counts[seen]
        if np.isnan(logs).any():
            raise FloatingPointError("The likelihood is NaN for some parameters that the prior allows.")
        return logs

    def _remember(self, points: Array, tables: Array, sound: NDArray[np.bool_], fell: NDArray[np.bool_]) -> None:
        self.tables.extend(zip(points[sound], tables[sound].astype(np.float32), strict=True))
        self.falls.extend(zip(points[sound | fell], fell[sound | fell], strict=True))


def chances(log_weights: Vector, errors: Vector, share: float) -> tuple[Vector, Vector]:
    """Each draw's chance to be kept and, if it is, to be solved, from guesses of the `log_weights` and their `errors`.

    Light draws are thinned until they weigh as much as a typical one (rejection control; Liu, Chen & Wong 1998).
    Solves of the rest are frequent enough that a correction seldom outweighs its draw. Only a `share` of them is made.
    """
    guesses = np.maximum(log_weights, -1e100)
    typical = min(logsumexp(2 * guesses) - logsumexp(guesses), np.quantile(guesses, 0.93))
    worth = np.exp(np.minimum(guesses + 2 * errors - typical, 10))
    solved = np.maximum(SOLVED_PER_NAT * errors * np.maximum(worth, 1), LEAST_SOLVED)
    # Solves of worthless draws are what finds a region that the emulator has overlooked.
    return worth.clip(LEAST_KEPT, 1), np.minimum(share * np.where(worth < LEAST_KEPT, 1, solved), 1)


def corrected(guesses: Vector, exact: Vector, kept: Vector, solved: Vector, lots: Vector) -> Vector:
    """Log weights whose sum is unbiased: each guess, plus its error over the chance that a solve showed that error.

    A draw was kept where its lot fell below `kept`, and `exact` is read where it fell below `kept * solved`.
    """
    exact = np.where(lots < kept * solved, exact, guesses)
    logs = np.where(lots < kept, [np.where(solved < 1, guesses, -np.inf), exact], -np.inf)
    if not np.isfinite(top := logs.max()):
        return logs[1]
    guessed, found = np.exp(logs - top)
    weights = (guessed + (found - guessed) / solved) / kept
    # An error of several times the expected size can leave a weight below zero. The others then share that debt.
    positive = np.maximum(weights, 0)
    with np.errstate(divide="ignore"):
        return top + np.log(positive * max(weights.sum(), 0) / max(positive.sum(), 1e-300))


class _OneStage:
    """A likelihood whose solve gives the cells' probabilities. It depends on the `moving` coordinates."""

    def __init__(self, target: Target) -> None:
        self.target, self.moving = target, np.ones(target.size, bool)

    def solved(self, params: list[Values]) -> Array:
        return self.target.likelihood.batch(params, self.target.resolution)

    def finished(self, params: list[Values], tables: Array) -> Array:
        return tables.astype(float)


class _TwoStages:
    """A likelihood whose solve gives decisions, which then pass through the response stage."""

    def __init__(self, target: Target, example: Values) -> None:
        assert isinstance(target.likelihood, DecisionLikelihood)
        self.likelihood, self.resolution = target.likelihood, target.resolution
        self.moving = ~target.space.among(self.likelihood.model.named(*RESPONSE_STAGE))
        self.like = self.likelihood.decisions(example, self.resolution)

    def solved(self, params: list[Values]) -> Array:
        each = (self.likelihood.decisions(values, self.resolution) for values in params)
        return np.array([np.append(found.presses.swapaxes(1, 2), found.chances) for found in each])

    def finished(self, params: list[Values], tables: Array) -> Array:
        presses, chances = np.split(tables.astype(float), [self.like.presses.size], axis=1)
        presses = presses.reshape(len(params), *self.like.presses.swapaxes(1, 2).shape).swapaxes(2, 3)
        decisions = map(Decisions, presses, chances.reshape(len(params), *self.like.chances.shape))
        return np.array(list(map(self.likelihood.scored, params, decisions)))
