"""The global search: a race among many starts, then basin hopping from the best optimum.

Most of the time goes into the few points that look best, on a coarse solve until the end.
"""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from dynbci.estimation.climb import Mapper, Optimum, best_of, climb, is_apart
from dynbci.estimation.scout import Scout
from dynbci.estimation.space import Vector

ENTRANTS, FINALISTS = 10, 3
HOP_ENTRANTS, HOP_FINALISTS = 3, 1
PATIENCE = 2  # rounds of hops without gain
MOST_ROUNDS = 8
HOPELESS = 40.0  # nats behind the leader after a heat
APART = 0.01
AGREE = 0.5  # nats


def search(
    scout: Scout, seed: int, resolution: float, given: Sequence[Vector], effort: int, run: Mapper
) -> tuple[Optimum, float]:
    """The best optimum, polished at `resolution` and no worse than any `given` point, and its lead in nats."""
    likelihood, rng = scout.likelihood, np.random.default_rng([seed, 1])

    arrivals: list[Optimum] = []

    def finals(points: Iterable[Vector]) -> list[Optimum]:
        return list(run(lambda x: climb(likelihood, x, likelihood.coarse, steps=25, tolerance=0.05), points))

    def race(points: Iterable[Vector], entrants: int, finalists: int, to_beat: float) -> list[Optimum]:
        by_niche: dict[Hashable, Optimum] = {}
        for niche, point in sorted(run(scout.audition, points), key=lambda pair: -pair[1].value):
            by_niche.setdefault(niche, point)
        ranked = enumerate(list(by_niche.values())[:entrants])
        heats = list(run(lambda entrant: scout.heat(entrant[1].x, entrant[0]), ranked))
        leaders = best_of(heats, finalists, APART)
        leaders = [heat for heat in leaders if heat.value > max(to_beat, leaders[0].value - HOPELESS) - HOPELESS]
        found = finals(x for _, x in leaders)
        for heat in heats:
            # A heat that was skipped for being next to a finalist would have ended where that did.
            arrivals.extend(
                [end for end, start in zip(found, leaders, strict=True) if not is_apart(heat, start, APART)][:1]
            )
        return found

    optima = finals(given)
    for attempt in range(effort):
        optima += race(scout.starts(seed + attempt * 1_000_003), ENTRANTS, FINALISTS, -np.inf)
    failures = 0
    for _ in range(MOST_ROUNDS * effort):
        # After a round without gain, the runner-up gets a turn.
        best, *rivals = best_of(optima, len(optima))
        rivals = [rival for rival in rivals if 2 * AGREE < best.value - rival.value < HOPELESS]
        origin = rivals[0] if rivals and failures % 2 else best
        found = race(scout.hops(origin.x, rng), HOP_ENTRANTS, HOP_FINALISTS, best.value)
        failures = 0 if any(optimum.value > best.value + AGREE for optimum in found) else failures + 1
        optima += found
        if failures == PATIENCE * effort:
            break
    # The coarse solve may rank close optima wrongly.
    leaders = best_of((climb(likelihood, x, resolution, steps=0) for _, x in best_of(optima, 4)), 2, 3 * APART)
    polished = [climb(likelihood, x, resolution, run=run) for value, x in leaders if value > leaders[0].value - 2]
    for x in given:
        if climb(likelihood, x, resolution, steps=0).value > best_of(polished, 1)[0].value:
            polished.append(climb(likelihood, x, resolution, run=run))
    ends = best_of(arrivals, 2)
    return best_of(polished, 1)[0], ends[0].value - ends[-1].value if ends else 0.0
