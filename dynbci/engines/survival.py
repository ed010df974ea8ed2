"""The stopping rule on the lattice: the chance of still running, given the means, from sample to sample."""

import numpy as np
from scipy.special import log_ndtr, logsumexp, ndtri_exp

from dynbci.compiled import finite_kernel
from dynbci.engines.axis import Nodes, back
from dynbci.engines.gaussians import carried
from dynbci.engines.lattice_belief import LatticeBelief
from dynbci.engines.ramps import above, above_all, risen
from dynbci.observers.grid import Array
from dynbci.observers.lazy import lazy
from dynbci.observers.process import Process

SATURATED = 0.1  # how near to its upper limit a criterion must be for margins to be straightened
PLANNED_ROOM = 8.0  # in costs
NO_EDGES = np.empty((0, 6), np.float32)
_NO_NODES, _NO_FIELD = np.empty(0), np.empty((0, 0), np.float32)
_UNTESTED = np.empty((1, 0, 0, 0), np.float32), np.empty((1, 1, 0, 0, 0), np.float32)


class Survival:
    """Holds the chance of still `running` at each node, and the rule's statistic there, after the latest sample."""

    def __init__(self, process: Process) -> None:
        self.process = process
        self.running: Array = _NO_FIELD
        self.before: Array = _NO_FIELD
        self.addresses, self.edges = (_NO_NODES, _NO_NODES), NO_EDGES
        # While no evidence comes, each test meets the same means again. Multiplying by the same ramp twice would
        # shift the boundary, so keep the mass at that moment, and margins that stand for all tests since.
        self.frozen: tuple[Array, Array] | None = None

    @lazy
    def origin(self) -> float:
        """What the statistic is counted from, so that float32 keeps the digits of one that hardly moves."""
        rule = self.process.rule
        assert rule is not None
        return self.process.prior_statistic() if rule.compares else -rule.easier * float(self.process.criteria[0])

    def advance(self, samples: slice, rows: Nodes, columns: Nodes, belief: LatticeBelief) -> tuple[Array, list[Array]]:
        """The chance of stopping at each of `samples` and that of running on, and the nodes on each one's boundary."""
        process, rule, count = self.process, self.process.rule, len(rows.moves)
        fields, edges = np.zeros((2, *belief.shape), np.float32), [NO_EDGES] * count
        if process.first == process.last:
            fields[0] = 1
            return fields, edges
        assert rule is not None
        statistics, margins = self._margins(samples, belief) if samples.start < process.last else _UNTESTED
        tested, index = min(process.last - samples.start, count), 0
        while index < count:
            end = index + 1
            if not process.fresh[samples.start + index]:
                # No step has blurred the last boundary, so it also bounds those who stop now, from the other side.
                edges[index] = self.edges * np.array([1, 1, 1, 1, 1, -1], np.float32)
                fields[0, index] = self.running
            else:
                # Samples that bring evidence go through one kernel, unless the rule has several statistics.
                while end < count and len(statistics) == 1 and process.fresh[samples.start + end]:
                    end += 1
                moves = rows.addresses, rows.moves, columns.addresses, columns.moves, process.leak > 0
                test = statistics[0], margins, tested * (len(statistics) == 1), rule.compares, process.stop_noise
                _steps(fields, index, end, self.running, self.before, *self.addresses, *moves, *test)
            if (index := end - 1) < tested:
                self._finish(samples.start + index, fields[:, index], margins[:, :, index], len(statistics) > 1)
                self.running, self.before = fields[1, index], statistics[0, index]
                self.addresses = rows.addresses[index], columns.addresses[index]
                edges[index] = np.concatenate([self.edges, edges[index]]) if len(edges[index]) else self.edges
            index = end
        return fields, edges

    def _margins(self, samples: slice, belief: LatticeBelief) -> tuple[Array, Array]:
        """The rule's statistics, and its margins as (sign, statistic, sample, row, column).

        The margin of a change is a part from this sample less a part from the one before. These are the first parts.
        """
        process, rule = self.process, self.process.rule
        assert rule is not None
        indices = np.arange(samples.start, samples.stop)[:, None, None]
        found = process.statistics(belief, indices + 1)
        statistics = np.subtract(found, self.origin, out=np.empty(found.shape, np.float32))
        if len(statistics) > 1 and process.stop_noise:  # Noise acts on the largest statistic, so that is tested too.
            statistics = np.concatenate([statistics, statistics.max(0, keepdims=True)])
        criteria = process.criteria.take(indices, mode="clip") + (0.0 if rule.compares else rule.easier * self.origin)
        return statistics, rule.margins(statistics, 0.0, criteria.astype(np.float32))

    def _finish(self, sample: int, fields: Array, margins: Array, several: bool) -> None:
        """Make the test that `_steps` leaves undone: on means that have not moved, or of `several` statistics."""
        process, rule, noise = self.process, self.process.rule, self.process.stop_noise
        assert rule is not None
        if process.fresh[sample] and not several:
            keeps = not process.fresh[sample + 1] and (sample == process.first or not rule.compares)
            self.frozen = (fields[0] + fields[1], margins) if keeps else None
            return
        arrived = fields[0].copy()
        if not process.fresh[sample]:
            if rule.compares:
                margins = margins - rule.margins(self.before[None], 0.0, 0.0)
            arrived, earlier = self.frozen or (arrived, None)
            margins = _passing_all([margins] if earlier is None else [margins, earlier], noise)
        self.frozen = arrived, margins
        if several:
            each, least = margins[0, : margins.shape[1] - bool(noise)], margins[0, -1]
            fields[1], self.edges = above_all(
                _straightened(np.ascontiguousarray(each), self._curved_within(sample), noise), least, noise, arrived
            )
        else:
            fields[1] = arrived * above(np.ascontiguousarray(margins[:, 0]), noise, False).sum(0)
        fields[0] -= fields[1]

    def _curved_within(self, sample: int) -> float:
        """The scale on which the statistic levels off past the criterion. 0 if that is too far off to matter."""
        rule, criterion = self.process.rule, float(self.process.criteria[sample])
        assert rule is not None
        if rule.plans:  # It levels off at 0, where going on is worth no more than answering, but only on one side.
            return PLANNED_ROOM * criterion
        room = rule.criterion.limits[1] - criterion  # type: ignore[union-attr]
        return room / (1 - (room / SATURATED) ** 2) if 0 < room < SATURATED else 0.0


@finite_kernel
def _steps(
    fields: Array,
    start: int,
    end: int,
    running: Array,
    before: Array,
    earlier_rows: Array,
    earlier_columns: Array,
    rows: Array,
    row_moves: Array,
    columns: Array,
    column_moves: Array,
    blocked: bool,
    statistics: Array,
    margins: Array,
    tested: int,
    compares: bool,
    noise: float,
) -> None:
    """Fill `fields` for a run's samples from `start` to `end`. From the sample `tested` on, all that arrives stops.

    `running`, `before` and the earlier addresses are those of the sample before, and empty at the start of a trial.
    """
    for index in range(start, end):
        stopped, left = fields[0, index].ravel(), fields[1, index].ravel()
        if running.size:
            down = back(rows[index], earlier_rows, row_moves[index], blocked)
            across = back(columns[index], earlier_columns, column_moves[index], blocked)
            arrived = carried(*down, *across, running)
        else:
            arrived = np.ones(fields.shape[2:], np.float32)
        mass = arrived.ravel()
        for side in range(len(margins) * (index < tested)):
            if compares and running.size:
                earlier = before if side == 0 else np.float32(-1) * before
                passed = risen(margins[side, 0, index], earlier, running, arrived, *down, *across, noise).ravel()
                for node in range(len(left)):
                    left[node] += passed[node]
            else:
                share = above(margins[side, 0, index : index + 1], noise, False).ravel()
                for node in range(len(left)):
                    left[node] += mass[node] * share[node]
        for node in range(len(left)):
            stopped[node] = mass[node] - left[node]
        if index < tested:
            running, before = fields[1, index], statistics[index]
            earlier_rows, earlier_columns = rows[index], columns[index]


def _straightened(margins: Array, room: float, noise: float) -> Array:
    """Margins with the same zeros and slopes there, for statistics that level off `room` past the criterion.

    A probability nears 1 exponentially, which is too curved for a ramp. The log of what is left is almost straight.
    """
    if not room:
        return margins
    scale = np.float32(room + 10 * noise)
    return scale * np.log1p(np.maximum(margins / scale, np.float32(-0.999)))


def _either(first: Array, second: Array | None = None) -> Array:
    """One margin for the two sides of a band. Their maximum would have a kink, and so hide a thin band."""
    return first if second is None else first * second / np.minimum(first + second, np.float32(-1e-7))


def _passing_all(tests: list[Array], noise: float) -> Array:
    """The one margin that is passed as often as all `tests` are. Each is a stack of margins, of which one will do."""
    if not noise:
        return np.min([_either(*test) for test in tests], axis=0)[None]
    tightest = np.min([test.max(0) for test in tests], axis=0)[None]
    log_chance = sum(np.minimum(logsumexp(log_ndtr(test.astype(float) / noise), axis=0), 0) for test in tests)
    return np.minimum(noise * ndtri_exp(log_chance), np.maximum(tightest, 6 * noise)).astype(np.float32)
