"""Where to search for a one-sample observer."""

import hashlib
from collections.abc import Hashable, Iterator
from itertools import islice

import numpy as np

from dynbci.estimation.decisions.strategy import DecisionStrategy
from dynbci.estimation.grid.likelihood import GridLikelihood
from dynbci.estimation.search.multistart import search
from dynbci.estimation.space import Vector
from dynbci.files import to_json

STARTS, REMEMBERED_TWINS = 48, 1024
NOISES = ("sigma_a", "sigma_v")


class StaticStrategy(DecisionStrategy):
    likelihood: GridLikelihood
    rough, places = 0.45, (9, 5, 3, 3)

    def starts(self, seed: int) -> Iterator[Vector]:
        """Half of them reach past the usual values of the belief, where a small design can have its best optimum."""
        space = self.likelihood.space
        middle, wider = (space.start_lower + space.start_upper) / 2, space.among(self.likelihood.model.named("belief"))
        for index, x in enumerate(islice(self.likelihood.starts(seed), STARTS)):
            yield np.clip(x + index % 2 * wider * (x - middle), 0.01, 0.99)

    def basin(self, x: Vector, resolution: float) -> Hashable:
        """The surface is tame. What optima it has differ in how much they fuse, in which cue leads, and in
        whether the prior outweighs a cue."""
        space = self.likelihood.space
        params = space.params(x)
        names = ("p_common", "sigma_p", *NOISES)
        common, prior, sound, light = (max((params[key] for key in space.keys_of(n)), default=0) for n in names)
        return int(3 * min(common, 0.9)), sound > light, prior > max(sound, light)


_static_optima: dict[bytes, dict[str, float]] = {}


def static_optimum(likelihood: GridLikelihood) -> dict[str, float]:
    """A study's dynamic models share a few twins, so each is searched once."""
    arrays = (*likelihood.conditions.values(), *likelihood.cells.values(), likelihood.condition_of_cell)
    content = to_json(likelihood.model.settings()), likelihood.task, [a.tolist() for a in (*arrays, likelihood.counts)]
    if (found := _static_optima.get(key := hashlib.sha256(repr(content).encode()).digest())) is None:
        best, _ = search(StaticStrategy(likelihood), 0, 1.0, [], 1, map)
        if len(_static_optima) >= REMEMBERED_TWINS:
            _static_optima.clear()
        found = _static_optima[key] = likelihood.space.params(best.x)
    return found
