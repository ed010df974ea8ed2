"""What one participant's trials say of their coefficients: a Gaussian site, and draws that correct it."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.special import softmax

from dynbci.data.questions import Array
from dynbci.estimation.bayes.importance import Pool, effective_size, flattened
from dynbci.estimation.bayes.mixture import Mixture
from dynbci.estimation.hierarchy.coefficients import Coefficients
from dynbci.estimation.hierarchy.gaussian import Site
from dynbci.estimation.likelihood import Likelihood
from dynbci.estimation.search.climb import SMALLEST
from dynbci.estimation.space import Vector

#: The mean and the covariance of a participant's point, given the others.
Expected = tuple[Vector, Array]

STEPS, HALVINGS = 12, 6
TOLERANCE = 0.03  # nats
POINTS_PER_DIMENSION = 4  # effective draws that a site is matched to, at least
BATCH = 120
EFFICIENT = 0.1  # effective draws per draw
FITTED = 0.75


def cell_logs(likelihood: Likelihood, coefficients: Coefficients, resolution: float, points: Array) -> Array:
    """Finite log probabilities as (point, cell)."""
    return np.log(np.maximum(likelihood.batch(coefficients.params(likelihood.space, points), resolution), SMALLEST))


def log_likelihoods(
    likelihood: Likelihood, coefficients: Coefficients, resolution: float, points: Array
) -> list[float]:
    batches = np.array_split(points, -(-len(points) // BATCH))
    return np.concatenate(
        [cell_logs(likelihood, coefficients, resolution, b) @ likelihood.counts for b in batches]
    ).tolist()


def laplace(
    likelihood: Likelihood,
    coefficients: Coefficients,
    resolution: float,
    starts: Array,
    mean: Vector,
    covariance: Array,
) -> dict[str, Any]:
    """Fisher scoring from `starts` to the best `mode` under a Gaussian prior, and the log-likelihood around it."""
    counts, prior = likelihood.counts, np.linalg.inv(covariance)

    def scored(point: Vector) -> tuple[float, Vector]:
        logs = cell_logs(likelihood, coefficients, resolution, point[None])[0]
        return logs @ counts - (point - mean) @ prior @ (point - mean) / 2, logs

    ends = []
    for point in starts:
        (value, logs), steps = scored(point), np.full(len(point), 1e-3)
        for _ in range(STEPS):
            slopes = (cell_logs(likelihood, coefficients, resolution, point + np.diag(steps)) - logs) / steps[:, None]
            information, gradient = (slopes * counts) @ slopes.T, slopes @ counts - prior @ (point - mean)
            move = np.linalg.solve(information + prior, gradient)
            steps = np.clip(0.05 / np.sqrt(np.diag(information + prior)), 1e-4, 0.02)
            if move @ gradient < 2 * TOLERANCE:
                break
            move /= max(2 * np.abs(move).max(), 1)
            tries = ((at, *scored(at)) for at in point + move / 2.0 ** np.arange(HALVINGS)[:, None])
            if (better := next((each for each in tries if each[1] > value), None)) is None:
                break
            point, value, logs = better
        ends.append((value, point, information, float(logs @ counts)))
    _, point, information, height = max(ends, key=lambda end: end[0])
    slope = prior @ (point - mean)
    return {"mode": point.tolist(), "height": height, "slope": slope.tolist(), "information": information.tolist()}


def given_group(likelihood: Likelihood, coefficients: Coefficients, coarse: float, points: Array) -> dict[str, Any]:
    """A fit's numbers at the first of `points`, and the `changes` from the coarse solve to the full one at the rest."""
    params, full = coefficients.params(likelihood.space, points)[0], coarse / likelihood.coarse
    value, logs = likelihood.log_likelihood(params, full), partial(log_likelihoods, likelihood, coefficients)
    return {
        "params": params,
        "log_likelihood": value,
        "numerical_error": abs(likelihood.log_likelihood(params, 2 * full) - value),
        "diagnostics": likelihood.diagnostics(params, full),
        "changes": np.subtract(logs(full, points[1:]), logs(coarse, points[1:])).tolist(),
    }


class Participant:
    """`site` stands for the likelihood, and `draws` holds the true log-likelihood at points around it.

    Draws come in runs of `siblings` that share a solve.
    """

    def __init__(self, size: int, highest: float, siblings: int) -> None:
        self.highest, self.siblings, self.draws = highest, siblings, Pool(size)
        self.site = Site(np.zeros((size, size)), np.zeros(size))
        self.spread = np.zeros(size)  # the posterior SDs

    def set_site(self, point: Vector, height: float, slope: Vector, precision: Array) -> None:
        """From the log-likelihood's `height`, `slope` and curvature at `point`.

        A slope along a flat direction would promise gains without end, and drive the population apart. So the site
        is bent until it rises little above the `highest` log-likelihood that the participant's own fit found.
        """
        rise = slope @ np.linalg.solve(precision + 1e-9 * np.eye(len(point)), slope) / 2
        if rise > (room := 1.5 * max(self.highest - height, 0) + 1):
            precision = precision + np.outer(slope, slope) * (1 / room - 1 / rise) / 2
        self.site = Site(precision, precision @ point + slope)

    @property
    def residuals(self) -> Vector:
        """What the site misses at each draw."""
        return self.draws.log_targets - self.site.at(self.draws.points)

    def posterior(self, expected: Expected) -> Site:
        prior = np.linalg.inv(expected[1])
        return Site(self.site.precision + prior, self.site.shift + prior @ expected[0])

    def proposal(self, expected: Sequence[Expected], shares: Vector, rng: np.random.Generator) -> Mixture:
        """A component for each account of what the population expects, the second being the likeliest.

        Where those have done badly, as on a bent ridge, most draws come from components fitted to the earlier ones.
        """
        posteriors = [self.posterior(each) for each in expected]
        covariances: Array = np.linalg.inv([each.precision for each in posteriors])
        means = np.array([own @ each.shift for own, each in zip(covariances, posteriors, strict=True)])
        plain, (count, size) = Mixture(shares, means, np.linalg.cholesky(covariances)), self.draws.points.shape
        if not count or effective_size(logs := self.log_weights(expected[1])) > EFFICIENT * count:
            return plain
        weights = softmax(flattened(logs, min(POINTS_PER_DIMENSION * max(size, 8), count / 4)))
        components = int(np.clip(1 / (weights @ weights) / size**2, 2, 4))
        return plain.with_more(Mixture.fit(self.draws.points, weights / (weights @ weights), components, rng), FITTED)

    def log_weights(self, expected: Expected) -> Vector:
        return self.posterior(expected).at(self.draws.points) - self.draws.log_proposals + self.residuals

    def match_moments(self, expected: Expected) -> None:
        """Change the site so that the Gaussian posterior has the true one's mean and covariance (Minka 2001).

        The same draws estimate both posteriors' moments, so their noise cancels where the site is nearly right.
        """
        posterior, points, residuals = self.posterior(expected), self.draws.points, self.residuals
        self.spread = np.sqrt(np.diag(np.linalg.inv(posterior.precision)))
        gaussian, size = posterior.at(points) - self.draws.log_proposals, points.shape[1]
        needed = min(POINTS_PER_DIMENSION * max(size, 8), effective_size(gaussian) / 2)
        if needed < 2 * size:
            return
        weights = [softmax(logs) for logs in (gaussian, flattened(residuals, needed, base=gaussian))]
        before, after = (np.linalg.inv(np.atleast_2d(np.cov(points.T, aweights=own))) for own in weights)
        mean = np.linalg.solve(posterior.precision, posterior.shift) + (weights[1] - weights[0]) @ points
        # A likelihood that curves upwards has no Gaussian. The draws make up for that in the end.
        root, prior = np.linalg.cholesky(expected[1]), np.linalg.inv(expected[1])
        values, vectors = np.linalg.eigh(root.T @ (self.site.precision + after - before) @ root)
        back = np.linalg.solve(root.T, vectors)
        precision = (back * np.maximum(values, 0)) @ back.T
        self.set_site(mean, weights[1] @ self.draws.log_targets, prior @ (mean - expected[0]), precision)

    def joint(self, means: Array, sds: Array) -> Array:
        """Site times population over the proposal, as (population, draw). Each row has a scale of its own."""
        points, inverse = self.draws.points, sds**-2.0
        logs = np.hstack([-inverse / 2, means * inverse]) @ np.hstack([points**2, points]).T
        logs += self.site.at(points) - self.draws.log_proposals
        logs -= logs.max(1, keepdims=True)
        return np.exp(np.maximum(logs, -300, out=logs), out=logs)
