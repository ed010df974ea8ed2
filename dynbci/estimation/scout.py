"""Where a search starts and which starts it pursues, for any observer."""

from collections.abc import Hashable, Iterable

import numpy as np

from dynbci.estimation.climb import Optimum, climb
from dynbci.estimation.likelihood import Likelihood
from dynbci.estimation.space import Vector


class Scout:
    """Knows nothing of the surface. A subclass can do better."""

    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood = likelihood

    def starts(self, seed: int) -> Iterable[Vector]:
        return self.likelihood.starts(seed)

    def hops(self, x: Vector, rng: np.random.Generator) -> Iterable[Vector]:
        """Points from which a climb may find another optimum near the one at `x`."""
        return ()

    def audition(self, x: Vector) -> tuple[Hashable, Optimum]:
        """A start's niche and its promise. Only the best start of a niche goes on."""
        return x.tobytes(), climb(self.likelihood, x, self.likelihood.coarse, steps=0)

    def heat(self, x: Vector, rank: int) -> Optimum:
        """A short climb, which shows whether a long one is worth it."""
        return climb(self.likelihood, x, self.likelihood.coarse, steps=12, tolerance=0.1)
