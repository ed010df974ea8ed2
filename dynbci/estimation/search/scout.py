"""Where a search starts and which starts it pursues, for any observer."""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

from dynbci.estimation.likelihood import Likelihood
from dynbci.estimation.search.climb import climb
from dynbci.estimation.space import Vector


class Entry(NamedTuple):
    """A point in the search. Points of one `niche` are of a kind, and only the best of them is pursued."""

    value: float
    x: Vector
    niche: Hashable


class Scout:
    """Knows nothing of the surface. A subclass can do better."""

    #: The resolution of auditions and heats.
    rough = 1.0

    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood = likelihood

    def starts(self, seed: int) -> Iterable[Vector]:
        return self.likelihood.starts(seed)

    def hops(self, x: Vector, rng: np.random.Generator) -> Iterable[Vector]:
        """Points from which a climb may find another optimum near the one at `x`."""
        return ()

    def alternatives(self, x: Vector) -> Iterable[Vector]:
        """Other accounts of the same trials that come close to the optimum at `x`, or beat it."""
        return ()

    def niche(self, x: Vector, resolution: float) -> Hashable:
        return x.round(2).tobytes()

    def audition(self, x: Vector) -> Entry:
        """How promising a start is."""
        return self._climbed(x, self.rough, steps=0)

    def heat(self, x: Vector, rank: int) -> Entry:
        """A short climb, which shows whether a long one is worth it."""
        return self._climbed(x, self.rough, steps=10, tolerance=0.2)

    def final(self, x: Vector) -> Entry:
        return self._climbed(x, self.likelihood.coarse, steps=25, tolerance=0.05)

    def _climbed(self, x: Vector, resolution: float, **options: Any) -> Entry:
        value, x = climb(self.likelihood, x, resolution, **options)
        return Entry(value, x, self.niche(x, resolution))
