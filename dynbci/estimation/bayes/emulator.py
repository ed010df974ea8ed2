"""Interpolates tables of probabilities between the points at which they were solved, and says how far to trust that."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import expit, log_expit

from dynbci.estimation.bayes.priors import Array
from dynbci.estimation.space import Vector

REACH = 12.0  # the kernel's first length, in SDs of the points
NUGGET = 1e-8
METRIC_POINTS, METRIC_STEPS = 250, 10
RIDGE = 0.01


@dataclass(frozen=True)
class Emulator:
    """A Gaussian process with a Matern 3/2 kernel, which all entries of a table share.

    It works on the probabilities and not on their logs, so those that sum to 1 still do. An error in that sum would
    count once for every trial.
    """

    metric: Array
    places: Array
    inverse: Array
    mean: Array
    changes: Array
    least: Array
    #: At each point, the squared error of leaving it out, over the variance that the kernel expects there.
    roughness: Vector

    @classmethod
    def fit(cls, points: Array, tables: Array, metric: Array | None = None) -> "Emulator":
        """From the `tables` (point, entry) at `points`. An earlier `metric` is a head start."""
        mean = tables.mean(0)
        changes = tables - mean
        scaled = changes / np.sqrt(mean + 0.01 * mean.mean() + 1e-30, dtype=float)
        products = scaled @ scaled.T + 1e-20 * np.eye(len(points))
        metric = _learned(points[-METRIC_POINTS:], products[-METRIC_POINTS:, -METRIC_POINTS:], metric)
        places = points @ metric
        inverse, _ = _inverted(_kernel(places, places)[0])
        roughness = ((inverse @ products) * inverse).sum(1) / np.diag(inverse)
        return cls(metric, places, inverse, mean, changes, tables.min(0) / 2, np.abs(roughness))

    def __call__(self, points: Array) -> tuple[Array, Vector]:
        """The table at each point, and the size of its error, up to a factor.

        A stopping rule makes kinks in some places only, so the error follows the roughness of the nearest points.
        """
        near = _kernel(points @ self.metric, self.places)[0]
        shares = near @ self.inverse
        variances = np.maximum(1 + NUGGET - (shares * near).sum(1), NUGGET)
        squares = shares**2 + 1e-100
        tables = np.maximum(shares.astype(self.changes.dtype) @ self.changes + self.mean, self.least)
        return tables, np.sqrt(variances * (squares @ self.roughness) / squares.sum(1))


@dataclass(frozen=True)
class Cliffs:
    """A logistic regression for where the likelihood falls abruptly, as it does at the edge of a criterion's plateau.

    No smooth function follows such a fall, so an `Emulator` is fitted to the points that lie before it.
    """

    centre: Vector
    spread: Vector
    slopes: Vector

    @classmethod
    def fit(cls, points: Array, fell: Vector) -> "Cliffs":
        centre, spread = points.mean(0), points.std(0)
        terms, signs = _with_squares((points - centre) / spread), 2.0 * fell - 1

        def cost(slopes: Vector) -> tuple[float, Vector]:
            margins = signs * (terms @ slopes)
            pulls = (signs * expit(-margins)) @ terms
            return RIDGE * slopes @ slopes / 2 - log_expit(margins).sum(), RIDGE * slopes - pulls

        return cls(centre, spread, minimize(cost, np.zeros(terms.shape[1]), jac=True, method="L-BFGS-B").x)

    def __call__(self, points: Array) -> Vector:
        """The log odds that each point lies past a cliff."""
        return _with_squares((points - self.centre) / self.spread) @ self.slopes


def _with_squares(scores: Array) -> Array:
    return np.hstack([np.ones((len(scores), 1)), scores, np.hypot(scores, 1) - 1])


def _kernel(first: Array, second: Array) -> tuple[Array, Array]:
    """The covariances, and minus their slopes over the distances."""
    distances = cdist(first, second)
    decay = np.exp(-distances)
    return (1 + distances) * decay, decay


def _inverted(covariances: Array) -> tuple[Array, float]:
    """The inverse, and the log determinant."""
    root = np.linalg.cholesky(covariances + NUGGET * np.eye(len(covariances)))
    half = lapack.dpotri(root, lower=True)[0]
    return half + np.tril(half, -1).T, 2 * np.log(np.diag(root)).sum()


def _learned(points: Array, products: Array, metric: Array | None) -> Array:
    """The linear map of the points under which the tables are likeliest. It stretches the directions of kinks."""
    units = REACH * points.std(0)[:, None]
    scores, size = (points - points.mean(0)) / units.T, points.shape[1]

    def cost(flat: Vector) -> tuple[float, Vector]:
        places = scores @ flat.reshape(size, size)
        covariances, decay = _kernel(places, places)
        inverse, log_determinant = _inverted(covariances)
        misfit = abs(np.vdot(inverse, products))
        pulls = (inverse @ products @ inverse / misfit - inverse / len(points)) * decay
        slopes = 2 * scores.T @ (pulls.sum(1)[:, None] * places - pulls @ places)
        return np.log(misfit) + log_determinant / len(points), slopes.ravel()

    start = np.eye(size) if metric is None else metric * units
    found = minimize(cost, start.ravel(), jac=True, method="L-BFGS-B", options={"maxfun": METRIC_STEPS})
    return found.x.reshape(size, size) / units
