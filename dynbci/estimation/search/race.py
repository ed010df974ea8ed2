"""The global search: a race among many starts, then basin hopping from the best optimum.

Most of the time goes into the few points that look best, on a coarse solve until the end.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult, basinhopping

from dynbci.estimation.likelihood import Likelihood
from dynbci.estimation.search.climb import Mapper, Optimum, best_of, climb, is_apart
from dynbci.estimation.search.scout import Entry, Scout
from dynbci.estimation.space import Vector

ENTRANTS, FINALISTS = 10, 3
HOP_ENTRANTS, HOP_FINALISTS = 3, 1
PATIENCE = 2  # rounds of hops without gain
MOST_ROUNDS = 8
HOPELESS = 40.0  # nats behind the leader after a heat
TEMPERATURE = 20.0  # nats: how much worse an optimum may be and still be hopped from
APART = 0.02
AGREE = 0.5  # nats


def search(
    scout: Scout, seed: int, resolution: float, given: Sequence[Vector], effort: int, run: Mapper
) -> tuple[Optimum, float]:
    """The best optimum, polished at `resolution` and no worse than any `given` point, and its lead in nats."""
    likelihood, rng, field = scout.likelihood, np.random.default_rng([seed, 1]), _Field(scout, run)
    for attempt in range(effort):
        field.race(scout.starts(seed + attempt * 1_000_003), ENTRANTS, FINALISTS)
    field.ends += run(scout.final, given)
    if effort:
        field.hop(rng, effort)
        field.ends += run(scout.final, list(scout.alternatives(best_of(field.ends, 1)[0].x)))
    # The coarse solve may rank close optima wrongly.
    ends = sorted(field.ends, key=lambda end: -end.value)
    rescored = (climb(likelihood, end.x, resolution, steps=0) for end in _best_per_niche(ends)[:2] + ends[1:2])
    leaders = best_of(rescored, 2, APART)
    polished = [polish(likelihood, x, resolution, run) for value, x in leaders if value > leaders[0].value - AGREE]
    for x in given:
        if climb(likelihood, x, resolution, steps=0).value > best_of(polished, 1)[0].value:
            polished.append(polish(likelihood, x, resolution, run))
    return best_of(polished, 1)[0], ends[0].value - ends[:2][-1].value


def polish(likelihood: Likelihood, x: Vector, resolution: float, run: Mapper) -> Optimum:
    """On the edge of a cliff a climb can stall, and one with other finite differences often goes on."""
    best = climb(likelihood, x, resolution, steps=25, tolerance=0.02, run=run)
    for difference in (2e-5, None, 2e-5, None):
        before, best = best, climb(likelihood, best.x, resolution, steps=25, difference=difference, run=run)
        if best.value < before.value + 0.2:
            break
    return best


class _Field:
    """Where climbs have ended. An optimum that several reached stands several times."""

    def __init__(self, scout: Scout, run: Mapper) -> None:
        self.scout, self.run = scout, run
        self.ends: list[Entry] = []

    def hop(self, rng: np.random.Generator, effort: int) -> None:
        """SciPy's basin hopping, where each step is a small race among the neighbours of the current optimum."""
        waiting, record = [max(self.ends, key=lambda end: end.value)], -np.inf

        def next_basin(_: Any, x: Vector, **__: Any) -> OptimizeResult:
            nonlocal record
            found = [waiting.pop()] if waiting else self.race(self.scout.hops(x, rng), HOP_ENTRANTS, HOP_FINALISTS)
            # With nothing new, the best other kind of optimum gets a turn.
            others = [end for end in _best_per_niche(self.ends) if not np.array_equal(end.x, x)]
            end = (found or others or self.ends)[0]
            # A gain within the tolerance is no reason to go on.
            value = end.value if end.value > record + AGREE else min(end.value, record)
            record = max(record, value)
            return OptimizeResult(x=end.x, fun=-value, success=True)

        options = {"niter": MOST_ROUNDS * effort, "niter_success": PATIENCE * effort - 1, "T": TEMPERATURE, "rng": rng}
        basinhopping(
            lambda x: -self.scout.audition(x).value,
            waiting[0].x,
            minimizer_kwargs={"method": next_basin},
            take_step=np.copy,
            **options,
        )

    def race(self, points: Iterable[Vector], entrants: int, finalists: int) -> list[Entry]:
        """Climb from the most promising `points`. Returns the new optima."""
        scout = self.scout
        ranked = enumerate(_best_per_niche(self.run(scout.audition, points))[:entrants])
        heats = list(self.run(lambda entrant: scout.heat(entrant[1].x, entrant[0]), ranked))
        hopeless = max((entry.value for entry in (*heats, *self.ends)), default=0.0) - 2 * HOPELESS
        hopeful = [heat for heat in heats if heat.value > hopeless and not self._end_near(heat)]
        chosen = _best_per_niche(hopeful)[:finalists]
        again = [end for heat in heats if (end := self._end_near(heat))]
        self.ends += (found := list(self.run(scout.final, [heat.x for heat in chosen])))
        again += [end for heat in hopeful if all(heat is not c for c in chosen) and (end := self._end_near(heat))]
        self.ends += again
        return found

    def _end_near(self, heat: Entry) -> Entry | None:
        """The known optimum that a heat is bound for."""
        near = (end for end in self.ends if end.niche == heat.niche and heat.value < end.value + AGREE)
        return next((end for end in near if not is_apart(heat, end, APART) or heat.value > end.value - AGREE), None)


def _best_per_niche(entries: Iterable[Entry]) -> list[Entry]:
    best = {}
    for entry in sorted(entries, key=lambda entry: entry.value):
        best[entry.niche] = entry
    return sorted(best.values(), key=lambda entry: -entry.value)
