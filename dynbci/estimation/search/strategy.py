"""Where a search starts and which starts it pursues."""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

from dynbci.estimation.likelihood import Likelihood
from dynbci.estimation.search.climb import climb
from dynbci.estimation.space import Vector


class Candidate(NamedTuple):
    """A point in the search. Those of one `basin` are thought to lead to one optimum, so only the best goes on."""

    value: float
    x: Vector
    basin: Hashable
    gain: float = 0.0  # of the climb that led here


class Strategy:
    """Suits any likelihood. A subclass that knows the surface can do better."""

    #: The resolution at which starts are scored and short climbs are made.
    rough = 1.0
    #: How many starts get each round of short climbs, and then a full climb.
    places = (8, 4, 2, 2)
    #: How often the search may begin again while its result is in doubt.
    restarts = 4

    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood = likelihood
        #: The resolution of full climbs.
        self.coarse = likelihood.coarse

    def known_optima(self) -> Iterable[Candidate]:
        """Those that a search of a smaller model has found. No other point in their basins is pursued."""
        return ()

    def improvements(self, known: Candidate) -> Iterable[Vector]:
        """Points a small step away from a known optimum, which beat it."""
        return ()

    def starts(self, seed: int) -> Iterable[Vector]:
        return self.likelihood.starts(seed)

    def other_starts(self, seed: int) -> Iterable[Vector]:
        """For a search that begins again."""
        return self.starts(seed)

    def hops(self, x: Vector, rng: np.random.Generator) -> Iterable[Vector]:
        """Points from which a climb may find another optimum near the one at `x`."""
        return ()

    def aliases(self, x: Vector) -> Iterable[Vector]:
        """Distant points that predict almost what the optimum at `x` does."""
        return ()

    def alternatives(self, x: Vector) -> Iterable[Vector]:
        """Other accounts of the same trials that come close to the optimum at `x`, or beat it."""
        return ()

    def basin(self, x: Vector, resolution: float) -> Hashable:
        return x.round(2).tobytes()

    def score_start(self, x: Vector) -> Candidate:
        return self._climbed(x, self.rough, steps=0)

    def short_climb(self, x: Vector, round_: int) -> Candidate:
        """Shows whether a point is worth another round. They count from 0, and there are three."""
        return self._climbed(x, self.rough, steps=4, tolerance=0.2)

    def full_climb(self, x: Vector) -> Candidate:
        return self._climbed(x, self.coarse, steps=20, tolerance=0.05)

    def _climbed(self, x: Vector, resolution: float, **options: Any) -> Candidate:
        start = climb(self.likelihood, x, resolution, steps=0)
        value, x = climb(self.likelihood, x, resolution, **options) if options["steps"] else start
        return Candidate(value, x, self.basin(x, resolution), value - start.value)
