"""Limits that an experiment leaves in its data: the deadline for a response, and the ends of a slider."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtrc

from dynbci.data.cells import Floats
from dynbci.data.task import DEFAULT_WINDOW
from dynbci.errors import listed

#: A participant's window grows when more than this share of their RTs is longer.
LATE_SHARE = 0.03
#: Programs log a timeout up to two frames after the deadline. In seconds.
JITTER = 0.035


def find_windows(
    rt: Floats,
    answered: NDArray[np.bool_],
    weight: Floats,
    participants: Mapping[str, NDArray[np.intp]],
    given: Mapping[str, Any],
    filtered: float,
    notes: list[str],
) -> dict[str, dict[str, Any]]:
    """Each participant's `window` and `late`, where they are not `given`.

    `rt` includes what missed trials carry. `filtered` is the time at which the user's filter cut off slow trials.
    """
    timed = answered & ~np.isnan(rt)
    rts = {name: rt[rows[timed[rows]]] for name, rows in participants.items()}
    single = rts if (weight == 1).all() else {}  # Counted rows are bins, whose edges are no deadline.
    piles, cliffs = shared_limits(single, timeout), shared_limits(single, cliff)
    cliffs = {name: filtered if cliffs.get(name, math.inf) >= 0.98 * filtered else cliffs[name] for name in rts}
    logged = {name: _logged_deadline(rt[rows[~answered[rows]]], rts[name]) for name, rows in participants.items()}
    agreed = [deadline for deadline, people in Counter(logged.values()).items() if deadline and people > 1]
    with_misses = {cliffs[name] for name, rows in participants.items() if not answered[rows].all()}

    found, reasons = {}, defaultdict(list)
    for name, rows in participants.items():
        usual = usual_window(rts[name], weight[rows[timed[rows]]])
        others = [deadline for deadline in agreed if (rts[name] < deadline + JITTER).all()]
        deadline = logged[name] or piles.get(name) or (others[0] if len(others) == len(agreed) == 1 else None)
        # The little that lies past the default window is scored as late, whether or not it ends at a cliff.
        cut = cliffs[name] if usual > DEFAULT_WINDOW or cliffs[name] <= usual else math.inf
        window, late, reason = usual, "censored", f"Over {LATE_SHARE:.0%} of the RTs exceed {DEFAULT_WINDOW} s"
        if deadline and deadline <= min(2 * usual, filtered):
            window, reason = deadline, "Timeouts carry the deadline as their RT, and are scored as late"
        elif cut < math.inf and cut in with_misses:
            window, reason = cut, "RTs end abruptly, as at a deadline, and missed trials are scored as late"
        elif cut < math.inf:
            window, late = cut, "removed"
            reason = "RTs end abruptly and no trial is missed, so slower trials are taken to have been removed"
        if "window" not in given and (window, late) != (DEFAULT_WINDOW, "censored"):
            reasons[reason, window].append(name)
        elif "window" in given and not rts[name].max(initial=0) < given["window"] <= 1.02 * window:
            late = "censored"
        found[name] = {"window": window, "late": late, **given}
    for (reason, window), names in reasons.items():
        who = f" for {listed(names, 8)}" * (len(names) < len(participants))
        notes.append(
            f"{reason}: the window is {window:g} s{who}. To choose, pass window= and late= (--window, --late)."
        )
    return found


def _logged_deadline(missed: Floats, answered: Floats) -> float | None:
    """The RT that missed trials carry, if they agree on one and next to no response is slower."""
    if not len(answered) or not len(missed := missed[missed > np.median(answered)]):
        return None
    last = missed[missed > np.median(missed) - JITTER]
    if last.max() > last.min() + 3 * JITTER or (answered > last.max() + JITTER).mean() > 0.01:
        return None
    return float(last[0]) if len(last) > 1 and not np.ptp(last) else roundest(last.min() - JITTER, last.min() + 0.005)


def shared_limits(values: Mapping[str, Floats], find: Callable[[Floats], float | None]) -> dict[str, float]:
    """The upper limit of each participant who has one. `find` looks for it in values sorted from the highest.

    A limit belongs to the experiment, so it also holds for those who seldom reach it. One participant can neither
    hide it from the others nor impose it on them.
    """
    ranked = {name: -np.sort(-own) for name, own in values.items() if len(own)}
    limits = {name: limit for name, own in ranked.items() if (limit := find(own)) is not None}
    names = sorted(ranked, key=lambda name: -ranked[name][0])
    for group in (names, names[1:]):
        if len(group) < 2:
            break
        pooled = -np.sort(-np.concatenate([ranked[name] for name in group]))
        if (limit := find(pooled)) is None:
            continue
        high = pooled[:30][-1]
        chief = max(group, key=lambda name: (ranked[name] >= high).sum())
        again = find(-np.sort(-np.concatenate([ranked[name] for name in group if name != chief])))
        if again is not None and math.isclose(again, limit, rel_tol=0.02):
            near = [name for name in group if math.isclose(limits.get(name, limit), limit, rel_tol=0.02)]
            return limits | dict.fromkeys(near, limit)
    return limits


def pile(ranked: Floats) -> float | None:
    """The highest value, if it occurs far more often than those below it. A few strays may lie beyond."""
    values, times = np.unique(ranked[: max(2000, len(ranked) // 2)], return_counts=True)
    values, times = values[::-1], times[::-1]
    outnumbers = times >= 3 * (times.cumsum() - times)
    for i in np.flatnonzero(outnumbers[: max(0, min(len(values) - 5, 2 + len(ranked) // 300))]):
        below = times[i + 1 : i + 6]
        # On a coarse scale every value is frequent, and a smaller excess counts if chance cannot explain it.
        excess = times[i] >= 1.3 * below.max() and bdtrc(times[i] - 1, times[i] + below.sum(), 1 / 6) < 1e-3
        if excess or times[i] >= 3 * times[i + 1 : i + 11].max():
            return float(values[i])
    return None


def timeout(ranked: Floats) -> float | None:
    """The deadline, if the slowest RTs pile up on it or within two frames after it."""
    if (exact := pile(ranked)) is not None:
        return exact
    deadline = roundest(ranked[0] - JITTER, ranked[0])
    after = int((ranked >= deadline).sum())
    before = ranked[after:][ranked[after:] >= deadline - 5 * JITTER]
    # The RTs just before must be spread out: a narrow peak of its own, or a coarse clock, is no pile.
    spread = len(np.unique(before.round(2))) > 3 and 2 * (before >= deadline - JITTER).sum() < min(after, len(before))
    return deadline if spread and bdtrc(after - 1, after + len(before), 1 / 6) < 1e-6 else None


def cliff(ranked: Floats) -> float | None:
    """A round time just above the slowest RT, if RTs stop there abruptly instead of thinning out.

    The slowest RTs are cut into six runs of equally many. In an exponential tail the slowest run is some 17 times
    as long as the sixth; at a cliff they are about equally long. `simulations/deadlines.py` measures the error rates.
    """
    if np.abs(ranked - np.linspace(ranked[0], ranked[-1], len(ranked))).max() < 0.12 * np.ptp(ranked):
        return None  # Evenly spread RTs, as from a uniform latency, have edges of their own.
    for size in (12, 18, 27, 40, 60, 90, 135, 200, 300, 450, 700, 1000, 3000, 10000):
        if 6 * size >= 0.9 * len(ranked):
            break
        runs = -np.diff(ranked[: 6 * size + 1 : size])
        if not runs.min() > 0:  # The clock is too coarse for runs of this size.
            continue
        # The scale of an exponential tail, from the runs below the first: the least of two estimates.
        scale = min(runs[1:3].sum() / math.log(3), runs[3:].sum() / math.log(2))
        chance = (-math.expm1(-runs[0] / scale)) ** size
        # The last peak of a lumpy distribution has a trough below it, and an edge that is thinner than its middle.
        trough = (runs[1:] > 3 * np.minimum.accumulate(runs)[:-1]).any()
        edge = max(6, size // 3)
        thinning = (ranked[0] - ranked[edge]) / edge / (runs[:3].min() / size)
        if trough or ranked[0] - ranked[size // 3] > 0.45 * runs[0]:
            continue
        # Deadlines are round numbers, so it takes less to believe in one that the slowest RT all but touches.
        gap = runs[0] / size
        touches = min(-(ranked[0] - 1e-9) % step for step in (0.1, 0.25)) < 2 * gap
        if (chance < 1e-6 and thinning < 2.5) or (touches and chance < 1e-4 and thinning < 5):
            return roundest(ranked[0] + 1e-6, ranked[0] + max(5 * gap, 0.002))
    return None


def roundest(low: float, high: float) -> float:
    """The roundest number of seconds from `low` to `high`."""
    steps = (0.5, 0.25, 0.1, 0.05, 0.01, 0.001)
    return next((t for step in steps if (t := round(math.ceil(low / step - 1e-9) * step, 3)) <= high), float(high))


def usual_window(rt: Floats, weight: Floats) -> float:
    """The default window, or if too many RTs are longer, the first half second that holds 99% of them."""
    if weight[rt >= DEFAULT_WINDOW].sum() <= max(LATE_SHARE * weight.sum(), 1):
        return DEFAULT_WINDOW
    share = min(0.99, 1 - 1.5 / weight.sum())  # The one slowest RT never sets it.
    return max(DEFAULT_WINDOW, math.floor(2 * np.quantile(rt, share, weights=weight, method="inverted_cdf") + 1) / 2)
