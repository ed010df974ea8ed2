"""The proposal of importance sampling: a blend of three distributions that cover each other's gaps.

Data fix a few combinations of the parameters and leave the rest to the prior, so posteriors are thin and curved.
A bent distribution follows such ridges and funnels, and a mixture follows separate modes. A loosened mixture reaches
the plateaus on which a parameter no longer matters, such as a very wide `sigma_p`.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import logsumexp

from dynbci.estimation.bayes.mixture import Mixture
from dynbci.estimation.bayes.priors import Array
from dynbci.estimation.space import Indices

SHARES = (0.55, 0.2, 0.25)  # of the draws: bent, plain and loosened
LOOSE = 0.8  # prior SDs
MOST_POINTS = 6000
MOST_COMPONENTS = 8
BEND_ROUNDS = 6  # each adds the clearest products to a bend
WIDEST = 2.5  # the log of the largest SD, where the prior's is 1
CLEAR = 3.0  # standard errors
FLATTEN = 8.0  # SDs, beyond which a bend levels off


class Proposal(Protocol):
    @property
    def size(self) -> int: ...

    def draw(self, count: int, rng: np.random.Generator) -> Array: ...

    def log_density(self, points: Array) -> Array: ...


@dataclass(frozen=True)
class Bend:
    """One coordinate's mean, quadratic in the `others`, and its log SD, linear in them.

    `pairs` are the products of two others that the mean uses.
    """

    index: int
    others: list[int]
    centre: Array
    spread: Array
    pairs: Indices
    mean_terms: Array
    log_sd_terms: Array

    def at(self, points: Array) -> tuple[Array, Array]:
        linear, level = _terms((points[:, self.others] - self.centre) / self.spread)
        mean = np.hstack([linear, level[:, self.pairs].prod(axis=2)]) @ self.mean_terms
        return mean, np.minimum(level @ self.log_sd_terms, WIDEST)

    @classmethod
    def fit(cls, points: Array, weights: Array, index: int, others: list[int]) -> "Bend":
        """Only clear terms are kept: those fitted to noise would lead the tails astray."""
        centre = np.average(points[:, others], 0, weights)
        spread = np.sqrt(np.average((points[:, others] - centre) ** 2, 0, weights))
        linear, level = _terms((points[:, others] - centre) / spread)
        pairs, log_sd_terms = np.empty((0, 2), np.intp), np.zeros(level.shape[1])
        for _ in range(BEND_ROUNDS):
            terms = np.hstack([linear, level[:, pairs].prod(axis=2)])
            precisions = weights * np.exp(-2 * level @ log_sd_terms)
            mean_terms = _regression(terms, precisions, points[:, index])
            residuals = points[:, index] - terms @ mean_terms
            log_sd_terms = _log_sd_terms(level, weights, residuals**2)
            # Each product's score statistic: how clearly the residuals follow it, in standard errors.
            pulls = weights * np.exp(-2 * level @ log_sd_terms) * residuals
            clarity = np.abs((level.T * pulls) @ level) / np.sqrt((level.T**2 * pulls**2 / weights) @ level**2)
            clarity[0], clarity[:, 0], clarity[tuple(pairs.T)], clarity[tuple(pairs.T[::-1])] = 0, 0, 0, 0
            bend = cls(index, others, centre, spread, pairs, mean_terms, log_sd_terms)
            if clarity.max() < CLEAR:
                break
            pairs = np.vstack([pairs, np.argwhere(np.triu(clarity) >= max(CLEAR, 0.6 * clarity.max()))])
        return bend


def _terms(scores: Array) -> tuple[Array, Array]:
    """A constant and the `scores`; and the same, levelled off far out."""
    ones = np.ones((len(scores), 1))
    return np.hstack([ones, scores]), np.hstack([ones, FLATTEN * np.tanh(scores / FLATTEN)])


def _regression(terms: Array, weights: Array, values: Array) -> Array:
    weighted = terms.T * (weights / weights.sum())
    return np.linalg.solve(weighted @ terms + 1e-9 * np.eye(len(weighted)), weighted @ values)


def _log_sd_terms(level: Array, weights: Array, squares: Array) -> Array:
    """The log SD as a linear function, from a regression of the log residuals, scaled to their variance."""
    logs = np.log(squares + 1e-2 * np.median(squares)) / 2
    terms = _regression(level, weights, logs)
    error = np.sqrt(np.average((logs - level @ terms) ** 2, weights=weights) / weights.sum())
    terms[np.abs(terms) < CLEAR * error] = 0
    terms[0] += np.log(np.average(squares * np.exp(-2 * level @ terms), weights=weights)) / 2
    return terms


def _straightened(bends: list[Bend], points: Array) -> tuple[Array, Array]:
    """The points without the bends, and the log Jacobian of that map."""
    straight, log_jacobian = points.copy(), np.zeros(len(points))
    for bend in bends:
        mean, log_sd = bend.at(points)
        straight[:, bend.index] = (points[:, bend.index] - mean) * np.exp(-log_sd)
        log_jacobian -= log_sd
    return straight, log_jacobian


@dataclass(frozen=True)
class Loosened:
    """A mixture in which one coordinate of each draw, chosen at random, strays about as far as its prior lets it."""

    mixture: Mixture

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        mixture = self.mixture
        which = rng.choice(len(mixture.shares), count, p=mixture.shares)
        noise = np.einsum("nij,nj->ni", mixture.roots[which], rng.standard_normal((count, mixture.size)))
        noise[np.arange(count), rng.integers(mixture.size, size=count)] += LOOSE * rng.standard_normal(count)
        return mixture.means[which] + noise

    def log_density(self, points: Array) -> Array:
        """Each is a normal whose covariance has one larger entry (the Sherman-Morrison formula)."""
        found, size = [], self.mixture.size
        for share, mean, root in zip(self.mixture.shares, self.mixture.means, self.mixture.roots, strict=True):
            precision = np.linalg.inv(root @ root.T)
            pulls, widening = (points - mean) @ precision, 1 + LOOSE**2 * np.diag(precision)
            eased = logsumexp((LOOSE**2 * pulls**2 / widening - np.log(widening)) / 2, axis=1)
            found.append(eased - (pulls * (points - mean)).sum(1) / 2 + np.log(share) - np.log(np.diag(root)).sum())
        return logsumexp(found, axis=0) - np.log(size) - size / 2 * np.log(2 * np.pi)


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
        parts = np.array([bent, self.plain.draw(count, rng), Loosened(self.plain).draw(count, rng)])
        return parts[rng.choice(len(SHARES), count, p=SHARES), np.arange(count)]

    def log_density(self, points: Array) -> Array:
        straight, log_jacobian = _straightened(self.bends, points)
        bent = self.straight.log_density(straight) + log_jacobian
        parts = [bent, self.plain.log_density(points), Loosened(self.plain).log_density(points)]
        return logsumexp(parts + np.log(SHARES)[:, None], axis=0)


def fit_proposal(points: Array, weights: Array, rng: np.random.Generator) -> Blend:
    """A proposal near the distribution of the weighted `points`."""
    # Systematic resampling keeps every heavy point and a fair sample of the light ones.
    copies = np.diff(np.floor(np.cumsum(weights) / weights.sum() * MOST_POINTS + rng.random()), prepend=0.0)
    points, weights = points[copies > 0], copies[copies > 0]
    weights = weights * weights.sum() / (weights @ weights)
    centred = points - np.average(points, 0, weights)
    covariance = (centred.T * weights) @ centred / weights.sum()
    others, bends = list(range(points.shape[1])), []
    while len(others) > 1:
        # The coordinate that the others predict best goes first. Logs weigh a funnel's neck as much as its mouth.
        precision = np.linalg.inv(covariance[np.ix_(others, others)])
        residuals = centred[:, others] @ precision / np.diag(precision)
        index = others.pop((weights @ np.log(np.abs(residuals) + 1e-12)).argmin())
        bends.append(Bend.fit(points, weights, index, others.copy()))
    # A component has about size^2 / 2 numbers, and overfitted ones leave holes.
    components = int(np.clip(weights.sum() // max(points.shape[1] ** 2, 25), 2, MOST_COMPONENTS))
    straight = Mixture.fit(_straightened(bends, points)[0], weights, max(components // 3, 1), rng)
    return Blend(Mixture.fit(points, weights, components, rng), straight, bends)
