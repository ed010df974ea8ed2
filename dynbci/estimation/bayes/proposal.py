"""The proposal of importance sampling: a mixture for separate modes, and a bent distribution for curved ridges.

Data fix a few combinations of the parameters and leave the rest to the prior, so posteriors are thin and curved.
The two parts cover each other's gaps.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from dynbci.estimation.bayes.mixture import Mixture
from dynbci.estimation.bayes.priors import Array

BENT_SHARE = 0.7
MOST_POINTS = 6000
MOST_COMPONENTS = 8
RIDGE = 20.0  # points' worth of pull toward no bend
TIGHT = 3.0  # only coordinates with this many times the prior's precision are bent
FLATTEN = 2.5  # SDs, beyond which a bend levels off


class Proposal(Protocol):
    @property
    def size(self) -> int: ...

    def draw(self, count: int, rng: np.random.Generator) -> Array: ...

    def log_density(self, points: Array) -> Array: ...


@dataclass(frozen=True)
class Bend:
    """One coordinate's mean, quadratic in the `others`, and its log SD, linear in them."""

    index: int
    others: list[int]
    centre: Array
    spread: Array
    mean_terms: Array
    log_sd_terms: Array

    def at(self, points: Array) -> tuple[Array, Array]:
        quadratic, linear = _terms((points[:, self.others] - self.centre) / self.spread)
        return quadratic @ self.mean_terms, linear @ self.log_sd_terms

    @classmethod
    def fit(cls, points: Array, weights: Array, index: int, others: list[int]) -> "Bend":
        centre = np.average(points[:, others], 0, weights)
        spread = np.sqrt(np.average((points[:, others] - centre) ** 2, 0, weights))
        quadratic, linear = _terms((points[:, others] - centre) / spread)
        pull = np.where(np.arange(quadratic.shape[1]) < linear.shape[1], 1e-6, RIDGE)
        weighted = quadratic.T * weights
        mean_terms = np.linalg.solve(weighted @ quadratic + np.diag(pull), weighted @ points[:, index])
        squares = (points[:, index] - quadratic @ mean_terms) ** 2
        log_sd_terms = np.zeros(linear.shape[1])
        log_sd_terms[0] = np.log(np.average(squares, weights=weights)) / 2
        step = np.linalg.solve(2 * (linear.T * weights) @ linear + RIDGE * np.eye(linear.shape[1]), linear.T * weights)
        for _ in range(8):  # damped Fisher scoring
            log_sd_terms += 0.7 * step @ (np.minimum(squares * np.exp(-2 * linear @ log_sd_terms), 12) - 1)
        return cls(index, others, centre, spread, mean_terms, log_sd_terms)


def _terms(scores: Array) -> tuple[Array, Array]:
    ones, level = np.ones((len(scores), 1)), FLATTEN * np.tanh(scores / FLATTEN)
    first, second = np.triu_indices(scores.shape[1])
    return np.hstack([ones, scores, level[:, first] * level[:, second]]), np.hstack([ones, level])


def _straightened(bends: list[Bend], points: Array) -> tuple[Array, Array]:
    """The points without the bends, and the log Jacobian of that map."""
    straight, log_jacobian = points.copy(), np.zeros(len(points))
    for bend in bends:
        mean, log_sd = bend.at(points)
        straight[:, bend.index] = (points[:, bend.index] - mean) * np.exp(-log_sd)
        log_jacobian -= log_sd
    return straight, log_jacobian


@dataclass(frozen=True)
class Blend:
    plain: Mixture
    straight: Mixture
    bends: list[Bend]

    @property
    def size(self) -> int:
        return self.plain.size

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        bent = self.straight.draw(count, rng)
        for bend in reversed(self.bends):
            mean, log_sd = bend.at(bent)
            bent[:, bend.index] = mean + bent[:, bend.index] * np.exp(log_sd)
        return np.where(rng.random((count, 1)) < BENT_SHARE, bent, self.plain.draw(count, rng))

    def log_density(self, points: Array) -> Array:
        straight, log_jacobian = _straightened(self.bends, points)
        bent = np.log(BENT_SHARE) + self.straight.log_density(straight) + log_jacobian
        return np.logaddexp(bent, np.log1p(-BENT_SHARE) + self.plain.log_density(points))


def fit_proposal(points: Array, weights: Array, rng: np.random.Generator) -> Blend:
    """A proposal near the distribution of the weighted `points`."""
    # Systematic resampling keeps every heavy point and a fair sample of the light ones.
    copies = np.diff(np.floor(np.cumsum(weights) / weights.sum() * MOST_POINTS + rng.random()), prepend=0.0)
    points, weights = points[copies > 0], copies[copies > 0]
    weights = weights * weights.sum() / (weights @ weights)
    covariance = np.atleast_2d(np.cov(points.T, aweights=weights, bias=True))
    others, bends = list(range(points.shape[1])), []
    while len(others) > 1:
        precisions = np.diag(np.linalg.inv(covariance[np.ix_(others, others)]))
        if precisions.max() < TIGHT:
            break
        index = others.pop(precisions.argmax())
        bends.append(Bend.fit(points, weights, index, others.copy()))
    # A component has about size^2 / 2 numbers, and overfitted ones leave holes.
    components = int(np.clip(weights.sum() // max(points.shape[1] ** 2, 25), 2, MOST_COMPONENTS))
    straight = Mixture.fit(_straightened(bends, points)[0], weights, max(components // 3, 1), rng)
    return Blend(Mixture.fit(points, weights, components, rng), straight, bends)
