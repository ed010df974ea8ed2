"""The global search: a tournament of short climbs from many starts, then the same from neighbours of the best optima.

Most of the time goes into the few points that look best, on a coarse solve until the end.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from functools import partial

import numpy as np

from dynbci.estimation.likelihood import Likelihood
from dynbci.estimation.search.climb import Mapper, Optimum, best_of, climb, is_apart
from dynbci.estimation.search.strategy import Candidate, Strategy
from dynbci.estimation.space import Vector

FROM_HOPS = (3, 2, 2, 1)  # in the place of `Strategy.places`
#: A point stays in while its last gain, this many times over, and `SLACK` nats would take it to the leader.
PROMISE, SLACK = 1.5, 10.0
#: Short climbs say less on steep ground, so the slack grows by this share of the leader's gain over the known optima.
RUGGED = 0.15
#: But it is out when this many nats a trial behind the leader, at the start and after each round.
HOPELESS = (0.8, 0.25, 0.1, 0.03)
CLOSE = 10.0  # nats between optima
WORTH_A_HOP = 5.0  # nats behind the best optimum
CONFIRMED = 3  # arrivals at the best optimum, after which one hop without a gain is enough
PATIENCE = 4  # such hops until then
ARRIVED = 3.0  # nats: how near to an optimum of its basin a short climb must come
MOST_HOPS, MOST_ALIASINGS = 10, 3
APART = 0.02
AGREE = 0.5  # nats


def search(
    strategy: Strategy, seed: int, resolution: float, given: Sequence[Vector], effort: int, run: Mapper
) -> tuple[Optimum, float]:
    """The best optimum, polished at `resolution` and no worse than any `given` point.

    Also its lead in nats over the next, if only one climb reached it.
    """
    likelihood, optima = strategy.likelihood, _Optima(strategy, run)
    optima.ends += run(strategy.full_climb, given)
    if effort:
        optima.add_known(known := list(strategy.known_optima()))
        given = [*given, *(end.x for end in known)]
        optima.ends += run(strategy.full_climb, [x for end in known for x in strategy.improvements(end)])
        for attempt in range(effort * (1 + strategy.restarts)):
            if attempt < effort or optima.is_in_doubt():
                starts = strategy.other_starts if attempt % 2 else strategy.starts
                optima.explore(starts(seed + attempt * 1_000_003), strategy.places)
        optima.hop(np.random.default_rng([seed, 1]), effort)
        if all(optima.best is not end for end in known):
            optima.follow_aliases()
            optima.ends += run(strategy.full_climb, list(strategy.alternatives(optima.best.x)))
    # The coarse solve may rank close optima wrongly. But one on the edge of a cliff can be past it in the full solve.
    ends = _best_first(optima.ends)
    polished = [polish(likelihood, ends[0].x, resolution, run)]
    close = [end for end in best_of(ends, 3, APART)[1:] if end.value > ends[0].value - CLOSE]
    for value, x in best_of((climb(likelihood, end.x, resolution, steps=0) for end in close), 1):
        if value > polished[0].value - AGREE:
            polished.append(polish(likelihood, x, resolution, run))
    for x in given:
        if climb(likelihood, x, resolution, steps=0).value > best_of(polished, 1)[0].value:
            polished.append(polish(likelihood, x, resolution, run))
    alone = len(ends) > 1 and optima.arrivals_at(ends[0]) < 2
    return best_of(polished, 1)[0], ends[0].value - ends[1].value if alone else 0.0


def polish(likelihood: Likelihood, x: Vector, resolution: float, run: Mapper) -> Optimum:
    """On the edge of a cliff a climb can stall, and one with other finite differences often goes on."""
    best = climb(likelihood, x, resolution, steps=0)
    for difference in (None, 2e-5, None, 2e-5, None):
        before = best.value
        best = climb(likelihood, best.x, resolution, steps=25, tolerance=0.02, difference=difference, run=run)
        if best.value < before + 0.2:
            break
    return best


class _Optima:
    """Where full climbs have ended, and the `arrivals`: where every climb that was not given up has ended."""

    def __init__(self, strategy: Strategy, run: Mapper) -> None:
        self.strategy, self.run = strategy, run
        self.ends: list[Candidate] = []
        self.arrivals: list[Candidate] = []
        self.settled: set[Hashable] = set()
        self.glimpsed = -np.inf  # the highest value of any short climb

    @property
    def best(self) -> Candidate:
        return _best_first(self.ends)[0]

    @property
    def known_values(self) -> list[float]:
        return [end.value for end in self.ends if end.basin in self.settled]

    def add_known(self, ends: Sequence[Candidate]) -> None:
        """Each comes from a search of its own, so its basin needs no other."""
        self.ends += ends
        self.settled |= {end.basin for end in ends}
        self.arrivals += 2 * list(ends)

    def arrivals_at(self, end: Candidate) -> int:
        return sum(other.basin == end.basin and abs(other.value - end.value) < ARRIVED for other in self.arrivals)

    def is_in_doubt(self) -> bool:
        """Whether any climb got far above the known optima, around which the starts lay. With none known, whether
        several optima are close, so that there may be more, and few climbs have reached the best."""
        if known := self.known_values:
            return max(self.best.value, self.glimpsed) > max(known) + CLOSE
        behind = [self.best.value - end.value for end in self.ends]
        return any(AGREE < gap < CLOSE for gap in behind) and sum(gap <= AGREE for gap in behind) < 2 * CONFIRMED

    def hop(self, rng: np.random.Generator, effort: int) -> None:
        """Explore around the best optimum while that gains, and once around the next best."""
        tries: Counter[Hashable] = Counter()
        for _ in range(MOST_HOPS * effort):
            best = self.best
            rivals = [end for end in _best_per_basin(self.ends) if end.value > best.value - WORTH_A_HOP][: 1 + effort]
            patience = 1 if self.arrivals_at(best) >= CONFIRMED else PATIENCE
            due = (end for end in rivals if tries[end.basin] < (patience if end is best else 1) * effort)
            if (centre := next((end for end in due if not self._is_as_known(end)), None)) is None:
                return
            tries[centre.basin] += 1
            self.explore(self.strategy.hops(centre.x, rng), FROM_HOPS)
            if self.best.value > best.value + AGREE:
                tries[self.best.basin] = 0

    def follow_aliases(self) -> None:
        """Climb from the aliases of the best optimum, while that gains."""
        for _ in range(MOST_ALIASINGS):
            best = self.best
            self.ends += self.run(self.strategy.full_climb, list(self.strategy.aliases(best.x)))
            if self.best.value < best.value + ARRIVED:
                return

    def explore(self, points: Iterable[Vector], places: Sequence[int]) -> None:
        """Climb from the most promising `points`. After each round, fewer go on."""
        field = _best_per_basin(c for c in self.run(self.strategy.score_start, points) if c.basin not in self.settled)
        trials = self.strategy.likelihood.counts.sum()
        field = [start for start in field if start.value > field[0].value - SLACK - HOPELESS[0] * trials]
        for round_, size in enumerate(places[:-1]):
            after = list(self.run(partial(self.strategy.short_climb, round_=round_), [c.x for c in field[:size]]))
            leader = max((candidate.value for candidate in (*after, *self.ends)), default=0.0)
            known, self.glimpsed = max(self.known_values, default=leader), max(self.glimpsed, leader)
            needed = leader - SLACK - RUGGED * (leader - known)
            hopeful = [
                now for now in after if now.value + min(PROMISE * now.gain, HOPELESS[round_ + 1] * trials) > needed
            ]
            field = _best_per_basin(now for now in hopeful if not self._is_bound_for_an_end(now))
            self.arrivals += [now for now in hopeful if all(now is not other for other in field)]
        found = list(self.run(self.strategy.full_climb, [candidate.x for candidate in field[: places[-1]]]))
        self.arrivals += found
        self.ends += found

    def _is_as_known(self, end: Candidate) -> bool:
        """Whether it is a known optimum, or no more than a step away from one."""
        return any(abs(end.value - value) < AGREE for value in self.known_values)

    def _is_bound_for_an_end(self, candidate: Candidate) -> bool:
        near = (end for end in self.ends if end.basin == candidate.basin and candidate.value < end.value + AGREE)
        return any(
            end.basin in self.settled or not is_apart(candidate, end, APART) or candidate.value > end.value - AGREE
            for end in near
        )


def _best_first(candidates: Iterable[Candidate]) -> list[Candidate]:
    return sorted(candidates, key=lambda candidate: -candidate.value)


def _best_per_basin(candidates: Iterable[Candidate]) -> list[Candidate]:
    best: dict[Hashable, Candidate] = {}
    for candidate in _best_first(candidates):
        best.setdefault(candidate.basin, candidate)
    return list(best.values())
