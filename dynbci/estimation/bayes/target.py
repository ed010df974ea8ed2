"""Likelihood times prior, in the coordinates where the prior is a standard normal."""

from collections.abc import Iterable
from functools import cached_property, partial
from itertools import islice

import numpy as np
from scipy.special import softmax

from dynbci.errors import InputError
from dynbci.estimation.bayes.mixture import Mixture
from dynbci.estimation.bayes.priors import Array, PriorChoices, Priors
from dynbci.estimation.kinds import strategy_for
from dynbci.estimation.likelihood import Likelihood
from dynbci.estimation.search.climb import Optimum, best_of, cell_logs, climb, is_apart, log_slopes
from dynbci.estimation.space import Vector
from dynbci.observers.parts import Values

APART = 0.05  # in search coordinates
NEGLIGIBLE, HOPELESS = 12.0, 60.0  # nats below the best mode


class Target:
    """The unnormalised posterior of `likelihood`. Its integral is the marginal likelihood."""

    def __init__(self, likelihood: Likelihood, priors: PriorChoices = None, resolution: float = 1.0) -> None:
        self.likelihood, self.space, self.resolution = likelihood, likelihood.space, resolution
        self.priors = Priors(self.space, priors)
        self.size = len(self.space.free)

    @cached_property
    def _log_constant(self) -> float:
        return -self.size / 2 * np.log(2 * np.pi) - self.priors.log_possible_mass()

    def log_prior(self, z: Array) -> Array:
        return self._log_constant - 0.5 * (z**2).sum(axis=-1)

    def params(self, z: Array) -> list[Values]:
        """Every parameter's value at each row of `z`."""
        rows = self.space.free_values(self.priors.coordinates(z)).tolist()
        return [self.space.completed(dict(zip(self.space.free, row, strict=True))) for row in rows]

    def modes(self, given: Iterable[Vector], restarts: int, seed: int) -> list[Optimum]:
        """Local maxima of this density, best first, from the `given` search coordinates and the best other starts."""
        rough = strategy_for(self.likelihood).rough

        def climbed(x: Vector, steps: int) -> Optimum:
            return climb(self.likelihood, x, rough, self._normal_scores, steps=steps, tolerance=0.03)

        starts = [self.priors.coordinates(np.clip(self.priors.scores(x), -2.5, 2.5)) for x in given]
        if restarts:
            spread = [*islice(self.likelihood.starts(seed), 6 * restarts), self.priors.coordinates(np.zeros(self.size))]
            starts += [x for _, x in best_of((climbed(x, 0) for x in spread), restarts, APART)]
        found: list[Optimum] = []
        for x in starts:
            # A climb ends early once it is bound for a known mode, or is hopeless.
            for steps, behind in ((4, HOPELESS), (4, 2 * NEGLIGIBLE), (22, np.inf)):
                end = climbed(x, steps)
                x, known = end.x, any(end.value < mode.value and not is_apart(end, mode, 2 * APART) for mode in found)
                if known or any(end.value < mode.value - behind for mode in found):
                    break
            else:
                found.append(end)
        found = best_of(found, len(starts), APART)
        return [mode for mode in found if mode.value > found[0].value - NEGLIGIBLE]

    def maximum(self, starts: Iterable[Vector]) -> dict[str, float]:
        """The parameters of highest posterior density in search coordinates."""
        optima = (climb(self.likelihood, x, self.resolution, self.priors.log_densities) for x in starts)
        params = self.space.params(best_of(optima, 1)[0].x)
        if not np.isfinite(self.likelihood.log_likelihood(params, self.resolution)):
            raise InputError("Some trials are impossible under this model at every value tried. Keep lapse above 0.")
        return params

    def laplace(self, modes: list[Optimum]) -> Mixture:
        """A first proposal: at each mode, the inverse of the trials' information plus the prior's."""
        logs = partial(cell_logs, self.likelihood, self.resolution)
        means = np.clip(self.priors.scores(np.array([mode.x for mode in modes])), -6.5, 6.5)
        roots = []
        for z in means:
            x = self.priors.coordinates(z)
            stretch = (self.priors.coordinates(z + 0.1) - self.priors.coordinates(z - 0.1)) / 0.2
            slopes = log_slopes(logs, x, logs(x)) * stretch
            information = slopes.T @ (self.likelihood.counts[:, None] * slopes) + np.eye(self.size)
            roots.append(np.linalg.cholesky(np.linalg.inv(information)))
        # Flattened, as a mode's height and width are a poor guide to its mass on a ridge or plateau.
        masses = np.array([mode.value + np.log(np.diag(root)).sum() for mode, root in zip(modes, roots, strict=True)])
        return Mixture(softmax(masses / 3), means, np.array(roots))

    def _normal_scores(self, x: Vector) -> Vector:
        return -0.5 * self.priors.scores(x) ** 2
