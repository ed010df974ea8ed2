"""A costly function at each trial's own parameter values, from its results at a few values."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from dynbci.compiled import kernel
from dynbci.data.questions import Array
from dynbci.estimation.space import Indices, Vector

#: `evaluate(nodes, rows)` gives (node, row, ...). A node holds one offset for each parameter.
Evaluate = Callable[[list[dict[str, float]], Indices], Array]

NODES = (5, 9)
MOST_BISECTIONS = 80  # at resolution 1
#: Root mean squares over rows, relative to their results: of a polynomial's last coefficient, and of a line's miss.
#: Either is several times the true error.
SMOOTH, ROUGH = 0.015, 0.025


def interpolated(evaluate: Evaluate, offsets: Mapping[str, Vector], rows: Indices, resolution: float) -> Array:
    """The non-negative results of `evaluate` as (row, ...), with each of `rows` at its own `offsets`.

    A parameter with few distinct offsets is evaluated at each. Otherwise a polynomial goes through Chebyshev nodes,
    if its last coefficient comes out small. It does not where the results have a cliff, which is then bisected.
    """
    if not offsets:
        return evaluate([{}], rows)[0]
    (name, own), *others = ((name, values[rows]) for name, values in offsets.items())
    if (width := own.max() - (least := own.min())) == 0:
        place, lines = np.zeros(len(rows)), {name: (float(own[0]), 0.0)}
    else:
        place = (own - least) * (2 / width) - 1
        lines = {name: (float(least + width / 2), float(width / 2))}
        # Parameters that follow one covariate move along one line, and share its nodes.
        lines |= {other: line for other, values in others if (line := _line(place, values))}
    rest = {name: values for name, values in offsets.items() if name not in lines}

    def at(places: Vector, rows: Indices) -> Array:
        nodes = [{name: middle + slope * x for name, (middle, slope) in lines.items()} for x in places.tolist()]
        if not rest:
            return evaluate(nodes, rows)
        inner = (lambda more, rows, node=node: evaluate([node | each for each in more], rows) for node in nodes)
        return np.array([interpolated(function, rest, rows, resolution) for function in inner])

    # The first rows mostly show that there are too many values to take each.
    few = len(set(place[:64].tolist())) <= NODES[-1]
    which, distinct = pd.factorize(place) if few else (np.arange(len(place)), place)
    values = np.empty(0)
    for count in NODES:
        if len(distinct) <= count and not rest:
            return at(distinct, rows)[which, np.arange(len(rows))]
        if len(distinct) <= count:
            parts = [at(distinct[[index]], rows[which == index])[0] for index in range(len(distinct))]
            return np.concatenate(parts)[np.argsort(np.argsort(which, kind="stable"))]
        nodes, to_coefficients = _chebyshev(count)
        values = np.insert(values, range(1, len(values)), at(nodes[1::2], rows), 0) if len(values) else at(nodes, rows)
        flat = values.reshape(count, len(rows), -1)
        coefficients = (to_coefficients @ flat.reshape(count, -1)).reshape(flat.shape)
        last = np.abs(coefficients[count - count // 4 :]).max(0)
        if _squared_errors(last, coefficients[0]).mean() <= (SMOOTH / resolution**2) ** 2:
            return _polynomials(coefficients, place, flat).reshape(values.shape[1:])
    found = _by_bisection(lambda x, own: at(x, rows[own]).reshape(len(own), -1), place, nodes, flat, resolution)
    return found.reshape(values.shape[1:])


@kernel
def _polynomials(coefficients: Array, place: Vector, values: Array) -> Array:
    """Each row's Chebyshev series at its own place, by Clenshaw's rule, but no less than half its lowest value."""
    out = np.empty(values.shape[1:])
    for row, column in np.ndindex(out.shape):
        later, latest, lowest = 0.0, 0.0, values[0, row, column]
        for degree in range(len(coefficients) - 1, 0, -1):
            later, latest = coefficients[degree, row, column] + 2 * place[row] * later - latest, later
            lowest = min(lowest, values[degree, row, column])
        out[row, column] = max(coefficients[0, row, column] + place[row] * later - latest, lowest / 2)
    return out


class _Piece(NamedTuple):
    """The `rows` whose places lie between two nodes, their results at both `ends`, and the `error` of a line."""

    error: float
    rows: Indices
    nodes: Vector
    ends: Array


def _by_bisection(
    at: Callable[[Vector, Indices], Array], place: Vector, nodes: Vector, values: Array, resolution: float
) -> Array:
    """Straight lines between `nodes`, and more nodes where those miss most. Lines cannot overshoot at a cliff."""
    found, pieces = np.empty(values.shape[1:]), []

    def add(rows: Indices, nodes: Vector, ends: Array, bend: Array) -> None:
        share = ((place[rows] - nodes[0]) / (nodes[1] - nodes[0]))[:, None]
        found[rows] = (1 - share) * ends[0] + share * ends[1]
        # Where the results are smooth, a line misses by less than they bend. At a cliff, by part of its height.
        misses = np.minimum(np.abs(ends[1] - ends[0]), np.abs(bend)) * 4 * share * (1 - share)
        pieces.append(_Piece(_squared_errors(misses, ends.mean(0)).sum(), rows, nodes, ends))

    below = np.minimum(nodes.searchsorted(place, "right") - 1, len(nodes) - 2)
    for index in np.unique(below):
        rows = np.flatnonzero(below == index)
        middles = {max(index, 1), min(index + 1, len(nodes) - 2)}
        bends = [np.abs(_bend(nodes[n - 1 : n + 2], values[n - 1 : n + 2, rows])) for n in middles]
        add(rows, nodes[index : index + 2], values[index : index + 2, rows], np.max(bends, axis=0))
    for _ in range(round(MOST_BISECTIONS * min(resolution, 2) ** 3)):
        if sum(piece.error for piece in pieces) <= len(place) * (ROUGH / resolution**2) ** 2:
            break
        _, rows, (low, high), ends = pieces.pop(np.argmax([piece.error for piece in pieces]))
        # A node at a row's own place makes that row exact.
        three = np.array([low, place[rows][np.abs(place[rows] - (low + high) / 2).argmin()], high])
        values = np.array([ends[0], at(three[1:2], rows), ends[1]])
        bend, upper = _bend(three, values), place[rows] > three[1]
        for side in np.unique(upper).astype(int):
            add(
                rows[upper == side], three[side : side + 2], values[side : side + 2, upper == side], bend[upper == side]
            )
    return found


def _bend(nodes: Vector, values: Array) -> Array:
    """How far the middle one of three values lies off the line through the others."""
    share = (nodes[1] - nodes[0]) / (nodes[2] - nodes[0])
    return values[1] - (1 - share) * values[0] - share * values[2]


def _squared_errors(misses: Array, results: Array) -> Vector:
    return (np.abs(misses).sum(1) / (results.sum(1) + 1e-300)) ** 2


def _line(place: Vector, values: Vector) -> tuple[float, float] | None:
    """The middle and the slope of `values` against `place`, if they lie on a line."""
    low, high = float(values[place.argmin()]), float(values[place.argmax()])
    middle, slope = (low + high) / 2, (high - low) / 2
    return (middle, slope) if np.abs(middle + slope * place - values).max() < 1e-10 else None


@cache
def _chebyshev(count: int) -> tuple[Vector, Array]:
    """Ascending nodes that include both ends, and the map from values there to the coefficients."""
    nodes = np.polynomial.chebyshev.chebpts2(count)
    return nodes, np.linalg.inv(np.polynomial.chebyshev.chebvander(nodes, count - 1))
