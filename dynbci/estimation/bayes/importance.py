"""Adaptive importance sampling, with the Pareto diagnostic of Vehtari et al., for any target in a few dimensions.

A proposal is refitted to pilot draws until it is efficient. The result then comes from fresh draws of that one fixed
proposal. None of these is ever thrown away: to draw again until a check passes would select the samples that missed
the heavy weights, and so bias the integral downwards.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from arviz_stats.base import array_stats
from scipy.optimize import brentq
from scipy.special import logsumexp, softmax

from dynbci.estimation.bayes.priors import Array
from dynbci.estimation.bayes.proposal import Proposal, fit_proposal

#: Gives the log density at some points. It is also told the proposal's, and whether the draws are pilots.
Scorer = Callable[[Array, Array, bool], Array]

LARGEST_K = 0.7
LARGEST_ERROR = 0.1  # nats
PILOT_K = 0.6
GOOD_PILOTS = 3  # one can be luck, or come while the proposal is still growing into a tail
EMPHASIS = 1.25  # a power of the weights that steers proposals to where draws were too few
POINTS_PER_DIMENSION = 25  # effective points that a proposal is fitted to, at least


def pareto_smoothed(log_weights: Array) -> tuple[Array, float]:
    """The smoothed log weights on their own scale, and the Pareto shape k of their tail."""
    finite = np.isfinite(log_weights)
    logs = log_weights[finite]
    if len(logs) < 100:
        return log_weights, np.inf
    tail = np.sort(logs)[-int(min(len(logs) / 5, 3 * np.sqrt(len(logs)))) - 1 :]
    if tail[-1] - tail[0] < 0.1:  # nearly equal weights have no tail to fit
        return log_weights, 0.0
    with np.errstate(all="ignore"):
        smoothed, k = array_stats.psislw(-logs)  # ArviZ takes log-likelihoods, which are minus the log weights
    if not np.isfinite(k):
        return log_weights, np.inf
    result, untouched = log_weights.copy(), np.argsort(logs)[len(logs) // 2]
    result[finite] = smoothed - smoothed[untouched] + logs[untouched]
    return result, float(k)


def reliable(pareto_k: float, error: float) -> bool:
    return pareto_k <= LARGEST_K and error <= LARGEST_ERROR


def effective_size(log_weights: Array, siblings: int = 1) -> float:
    """How many independent draws these are worth. Each run of `siblings` counts as one draw."""
    if not np.isfinite(log_weights).any():
        return 0.0
    return float(1 / np.sum(softmax(log_weights).reshape(-1, siblings).sum(1) ** 2))


def flattened(log_weights: Array, needed: float, base: Array | float = 0.0) -> Array:
    """`base` plus as large a part of `log_weights` as leaves `needed` effective points.

    While a few points carry all the weight, what is fitted to them should move only part of the way.
    """

    def spare(power: float) -> float:
        return effective_size(base + power * log_weights) - needed

    return base + log_weights * (1.0 if spare(1.0) >= 0 else brentq(spare, 1e-300, 1, xtol=1e-9))


def resampled(points: Array, weights: Array, count: int) -> Array:
    """`count` of the `points` in their order, each repeated in proportion to its weight. The `weights` sum to 1."""
    return points[np.cumsum(weights).searchsorted((np.arange(count) + 0.5) / count)]


@dataclass(frozen=True)
class Draws:
    """Independent `points` from one proposal, with the target's log density over the proposal's."""

    points: Array
    log_targets: Array
    log_weights: Array

    @cached_property
    def _smoothed(self) -> tuple[Array, float]:
        return pareto_smoothed(self.log_weights)

    @property
    def pareto_k(self) -> float:
        return self._smoothed[1]

    @property
    def weights(self) -> Array:
        return softmax(self._smoothed[0])

    @property
    def ess(self) -> float:
        return effective_size(self._smoothed[0])

    @property
    def log_integral(self) -> float:
        """From the raw weights, whose mean is unbiased. Smoothed ones give too little."""
        return float(logsumexp(self.log_weights) - np.log(len(self.points)))

    @property
    def error(self) -> float:
        """The Monte Carlo error of `log_integral`: the weights' scatter, and the mass that they have not yet reached.

        A Pareto tail of shape k holds 1 / (1 - k) times the heaviest weight beyond it. Most samples miss that mass,
        and their scatter does not show it. It is a bias, so it adds in full.
        """
        variance = max(1 / effective_size(self.log_weights) - 1 / len(self.points), 0)
        unseen = self.weights.max() / (1 - min(self.pareto_k, 0.9))
        return float(np.sqrt(variance) + unseen)

    @property
    def is_reliable(self) -> bool:
        return reliable(self.pareto_k, self.error)

    def joined(self, other: "Draws") -> "Draws":
        names = ("points", "log_targets", "log_weights")
        return Draws(*(np.concatenate([getattr(self, name), getattr(other, name)]) for name in names))


def sample(
    score: Scorer,
    proposal: Proposal,
    rng: np.random.Generator,
    ess: float,
    budget: int,
    enough: Callable[[Draws], bool] | None = None,
) -> tuple[Draws, int]:
    """Draws that are worth `ess` independent ones, have a small error and are `enough`; and how many were made.

    After `budget` draws they are returned as they are, so callers check the diagnostics.
    """
    pool, least = Pool(proposal.size), max(60 * proposal.size, 300)

    def drawn(count: float, pilot: bool = False) -> Draws:
        points = proposal.draw(int(count), rng)
        densities = proposal.log_density(points)
        logs = score(points, densities, pilot)
        return Draws(points, logs, logs - densities)

    good, spent, count = 0, 0, least
    while True:
        pilot = drawn(count, pilot=True)
        pool.add(pilot.points, pilot.log_targets, proposal)
        proposal = pool.fitted(rng) or proposal
        spent += count
        needed = ess * count / max(effective_size(pilot.log_weights), 1)
        # Adapting has paid off once the final sample would cost little more than it has.
        good += needed <= 1.5 * spent and pilot.pareto_k <= PILOT_K
        count = max(least, spent // 3)
        if good == GOOD_PILOTS or spent + count > 2 * budget / 3:
            break
    left = max(budget - spent, least)
    # The last refit may have helped much, so the pilot's guess of the size is trusted only up to a point.
    draws = drawn(np.clip(min(needed, spent), least, left))
    while (have := len(draws.points)) < left:
        if draws.ess >= ess and draws.error <= LARGEST_ERROR and (enough is None or enough(draws)):
            break
        growth = min(1.05 * ess / max(draws.ess, 1), 3) if draws.ess < ess else 1.25
        draws = draws.joined(drawn(min(have * growth, left) - have))
    return draws, spent + len(draws.points)


class Pool:
    """All draws so far, weighted as if they came from the mixture of all proposals so far."""

    def __init__(self, size: int) -> None:
        self.points, self.log_targets, self.log_proposals = np.empty((0, size)), np.empty(0), np.empty(0)
        self.proposals: list[tuple[Proposal, float]] = []

    @property
    def log_weights(self) -> Array:
        return self.log_targets - self.log_proposals + np.log(len(self.points))

    def add(self, points: Array, log_targets: Array, proposal: Proposal) -> None:
        log_count = np.log(len(points))
        self.proposals.append((proposal, log_count))
        old = np.logaddexp(self.log_proposals, proposal.log_density(self.points) + log_count)
        new = logsumexp([each.log_density(points) + log for each, log in self.proposals], axis=0)
        self.log_proposals = np.append(old, new)
        self.points = np.concatenate([self.points, points])
        self.log_targets = np.append(self.log_targets, log_targets)

    def fitted(self, rng: np.random.Generator) -> Proposal | None:
        finite = np.isfinite(self.log_targets)
        points, logs = self.points[finite], (self.log_targets - self.log_proposals)[finite]
        needed = POINTS_PER_DIMENSION * max(points.shape[1], 4)
        if len(points) < 2 * needed:
            return None
        return fit_proposal(points, softmax(flattened(EMPHASIS * logs, needed)), rng)
