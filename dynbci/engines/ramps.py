"""Boundaries on a lattice.

A margin is a smooth field whose sign says on which side of a boundary a node lies. Each node stands for the patch of
means around it. Giving the whole patch to one side would make the error first order in the spacing, and the likelihood
jagged. So the step at margin = 0 becomes a ramp about one spacing wide, which the margin's local slope places. The ramp
overshoots a little at both ends, by just enough that it adds no variance. Lengths here are in spacings.
"""

import math

import numpy as np
from scipy.special import ndtr

from dynbci.compiled import finite_kernel
from dynbci.lanes import LANES, load, repeated, store, summed
from dynbci.observers.grid import Array

real = np.float32

SUPPORT = 1.267  # half the ramp's length: at this one, its sum over nodes hardly depends on where the boundary falls
NOISE_SUPPORT = 4.0  # the same for a margin with noise, in SDs of the noise
CURVED_SUPPORT = 1.7  # how much further than a straight ramp a curved one can reach
THIN_BAND = 0.17  # half the width, as a share of the ramp's, below which a band is taken to open linearly
OWN_SLOPE = 0.7  # a change rule's ramp is at least this share of what the present statistic's slope alone would give


def _gaussian_polynomial() -> tuple[np.float32, ...]:
    """Phi(NOISE_SUPPORT u) - 1/2 as u times a polynomial in u squared, since Numba does not vectorise erf."""
    u = np.cos(np.linspace(0, np.pi / 2, 200, endpoint=False))
    return tuple(np.polynomial.polynomial.polyfit(u * u, (ndtr(NOISE_SUPPORT * u) - 0.5) / u, 7, w=u).astype(real))


def _probit_polynomial() -> tuple[np.float32, ...]:
    """The probit of p over 2 p - 1, as a polynomial in sqrt(2 - log(4 p (1 - p))) - 2.75. SciPy's is far slower."""
    z = np.linspace(0.01, 5.4, 400)
    argument = np.sqrt(2 - np.log(4 * ndtr(z) * ndtr(-z))) - 2.75
    return tuple(np.polynomial.polynomial.polyfit(argument, z / (2 * ndtr(z) - 1), 7).astype(real))


G, P = _gaussian_polynomial(), _probit_polynomial()


@finite_kernel
def _sharp(u: np.float32) -> np.float32:
    """The ramp from u = -1 to 1. It is the integral of 105/64 (1 - u^2)^2 (1 - 3 u^2)."""
    u = min(max(u, real(-1)), real(1))
    s = u * u
    return real(0.5) + u * (real(105 / 64) + s * (real(-175 / 64) + s * (real(147 / 64) + s * real(-45 / 64))))


@finite_kernel
def _noisy(u: np.float32, noise_share: np.float32) -> np.float32:
    """The ramp for a noisy margin: `_sharp`, blended with a Gaussian until it has the variance of the noise."""
    u = min(max(u, real(-1)), real(1))
    s, sharp = u * u, _sharp(u)
    series = G[0] + s * (G[1] + s * (G[2] + s * (G[3] + s * (G[4] + s * (G[5] + s * (G[6] + s * G[7]))))))
    # The Gaussian's tails end with the ramp.
    return sharp + min(noise_share, real(1e3) * (real(1) - s)) * (real(0.5) + u * series - sharp)


@finite_kernel
def _square_slope(before: np.float32, here: np.float32, after: np.float32, jumps: bool) -> np.float32:
    left, right = (here - before) * (here - before), (after - here) * (after - here)
    mean = real(0.5) * (left + right)
    return min(mean, real(4) * min(left, right)) if jumps else mean


@finite_kernel
def slopes(field: Array, jumps: bool) -> Array:
    """The size of the gradient at each node. With `jumps`, a discontinuity is not taken for a steep slope."""
    height, width = field.shape
    out = np.zeros_like(field)
    flat, squares = field.ravel(), out.ravel()
    if width > 2:
        left, middle, right, inner = flat[:-2], flat[1:-1], flat[2:], squares[1:-1]
        for node in range(len(inner)):
            inner[node] = _square_slope(left[node], middle[node], right[node], jumps)
        for row in range(height):
            out[row, 0], out[row, -1] = out[row, 1], out[row, -2]
    if height > 2:
        up, middle, down = flat[: -2 * width], flat[width:-width], flat[2 * width :]
        inner = squares[width:-width]
        for node in range(len(inner)):
            inner[node] += _square_slope(up[node], middle[node], down[node], jumps)
        for column in range(width):
            out[0, column], out[-1, column] = out[1, column], out[-2, column]
    for node in range(len(squares)):
        squares[node] = np.sqrt(squares[node])
    return out


@finite_kernel
def _inverse_reach(field: Array, noise: float, jumps: bool) -> Array:
    """One over the margin at which each node's ramp ends."""
    reach = slopes(field, jumps).ravel()
    least = real(max(NOISE_SUPPORT * noise, 1e-20))
    for node in range(len(reach)):
        reach[node] = real(1) / max(real(SUPPORT) * reach[node], least)
    return reach


@finite_kernel
def _parabola(margin: Array, row: int, column: int) -> tuple[np.float32, np.float32]:
    """The slope and the second derivative of `margin` in its steepest direction."""
    down, across = int(margin.shape[0] > 2), int(margin.shape[1] > 2)
    up, middle, low = margin[row - down], margin[row], margin[row + down]
    left, right, half = column - across, column + across, real(0.5)
    x, y = half * (low[column] - up[column]), half * (middle[right] - middle[left])
    xx, yy = (
        low[column] + up[column] - real(2) * middle[column],
        middle[right] + middle[left] - real(2) * middle[column],
    )
    xy = real(0.25) * (low[right] + up[left] - low[left] - up[right])
    # Average the gradient's direction over the patch, since on top of a ridge the gradient itself vanishes.
    a, b = x * x + real(0.25) * (xx * xx + xy * xy), y * y + real(0.25) * (yy * yy + xy * xy)
    mixed, both = real(2) * x * y + half * xy * (xx + yy), max(a + b, real(1e-30))
    return np.sqrt(x * x + y * y), a / both * xx + b / both * yy + mixed / both * xy


@finite_kernel
def _curved(level: np.float32, slope: np.float32, curve: np.float32) -> np.float32:
    """`_sharp` for the margin level + slope u + curve u^2 / 2, which may cross zero twice or not at all."""
    square = slope * slope - real(2) * level * curve
    thin = real(THIN_BAND**2) * curve * curve
    if real(-1 / 3) * thin < square < thin and thin > real(1e-12):
        # A band opens as a square root, which would put cusps into the likelihood. A line has the same integral.
        width = (real(3) * square + thin) / (real(4) * np.sqrt(thin))
        square = width * width
        level = (slope * slope - square) / (real(2) * curve)
    elif square < real(1e-12):
        return real(level > 0)
    root = slope + np.sqrt(square) + real(1e-20)
    return _sharp(real(2) * level / root) + np.sign(curve) * _sharp(-root / max(abs(curve), real(1e-20)))


@finite_kernel
def _bend(shares: Array, margin: Array, inverse: Array, least: np.float32) -> None:
    """Correct `shares` for curvature. A straight ramp sees a band wherever the top of a ridge comes near zero."""
    height, width = margin.shape
    for row in range(height > 2, height - (height > 2)):
        for column in range(width > 2, width - (width > 2)):
            unit = inverse[row, column]
            level = margin[row, column] * unit
            if abs(level) < real(CURVED_SUPPORT) and least * unit < real(0.999):
                slope, curve = _parabola(margin, row, column)
                curved = _curved(level, real(SUPPORT) * slope * unit, real(SUPPORT**2) * curve * unit)
                shares[row, column] += (curved - _sharp(level)) * (real(1) - least * unit * least * unit)


@finite_kernel
def _ramp(out: Array, plane: Array, noise: float, jumps: bool) -> Array:
    """Fill `out` as `above` does for one plane. Return the inverse of each node's reach."""
    margin, share, least = plane.ravel(), out.ravel(), real(NOISE_SUPPORT * noise)
    inverse = _inverse_reach(plane, noise, jumps)
    if noise:
        for node in range(len(share)):
            part = least * inverse[node]
            share[node] = _noisy(margin[node] * inverse[node], part * part)
    else:
        for node in range(len(share)):
            # A margin of exactly 0 on a plateau is not above 0.
            share[node] = _sharp((margin[node] - real(1e-19)) * inverse[node])
    if not jumps:
        _bend(out, plane, inverse.reshape(out.shape), least)
    return inverse


@finite_kernel
def above(margins: Array, noise: float, jumps: bool) -> Array:
    """The share of each node's patch where margin + N(0, noise) > 0, for a stack of margins."""
    out = np.empty_like(margins)
    for plane in range(len(margins)):
        _ramp(out[plane], margins[plane], noise, jumps)
    return out


@finite_kernel
def largest(fields: Array) -> Array:
    """The largest of a stack of fields. Each kink is rounded by the ramp's integral, so sums over nodes stay right."""
    out, gap = fields[0].copy(), np.empty_like(fields[0])
    best, gaps = out.ravel(), gap.ravel()
    for plane in range(1, len(fields)):
        field = fields[plane].ravel()
        for node in range(len(best)):
            gaps[node] = field[node] - best[node]
        slope = slopes(gap, False).ravel()
        for node in range(len(best)):
            reach = real(SUPPORT) * slope[node] + real(1e-12)
            size = min(abs(gaps[node]) / reach, real(1))
            s = size * size
            series = real(105 / 128) + s * (real(-175 / 256) + s * (real(147 / 384) + s * real(-45 / 512)))
            best[node] += max(gaps[node], real(0)) + reach * (real(35 / 512) - real(0.5) * size + s * series)
    return out


@finite_kernel
def _gradient(field: Array, row: int, column: int) -> tuple[np.float32, np.float32]:
    up, low = max(row - 1, 0), min(row + 1, field.shape[0] - 1)
    left, right = max(column - 1, 0), min(column + 1, field.shape[1] - 1)
    return real(0.5) * (field[low, column] - field[up, column]), real(0.5) * (field[row, right] - field[row, left])


@finite_kernel
def _rows_near_zero(margin: Array) -> tuple[int, int]:
    """The rows outside which `margin` stays so near its highest value that no ramp reaches it."""
    flat, highest = margin.ravel(), real(0)
    for node in range(len(flat)):
        highest = max(highest, flat[node])
    first, last, limit = 0, len(flat) - 1, real(0.8) * highest
    while first < last and flat[first] > limit:
        first += 1
    while first < last and flat[last] > limit:
        last -= 1
    return max(first // margin.shape[1] - 3, 0), min(last // margin.shape[1] + 4, len(margin))


@finite_kernel
def above_all(margins: Array, overall: Array, noise: float, mass: Array) -> tuple[Array, Array]:
    """The part of `mass` where all `margins` + one N(0, noise) are above 0, and the nodes on its boundaries.

    The least margin has a kink where two of them cross, and the band between their boundaries can be thinner than the
    spacing. So each gets a ramp of its own, and what each cuts off is subtracted until the band has closed.
    `overall` is the least margin, which is read only if there is noise.
    A boundary node is a row of: its row, its column, its place on the ramp, the unit normal, and its mass.
    """
    (height, width), size, least = mass.shape, mass.size, real(NOISE_SUPPORT * noise)
    out, share, places = np.ones(size, real), np.empty_like(mass), np.ones((len(margins), size), real)
    nearest, second = np.ones(size, real), np.ones(size, real)
    lowest, noise_share, masses = margins[0].ravel().copy(), np.ones(size, real), mass.ravel()
    for plane in range(len(margins)):
        top, bottom = (0, height) if noise else _rows_near_zero(margins[plane])
        nodes = slice(top * width, bottom * width)
        inverse, margin = (
            _ramp(share[top:bottom], margins[plane, top:bottom], noise, False),
            margins[plane].ravel()[nodes],
        )
        passed, place, left = share.ravel()[nodes], places[plane, nodes], out[nodes]
        best, next_best = nearest[nodes], second[nodes]
        for node in range(len(place)):
            place[node] = max(margin[node] * inverse[node], real(-1))
            left[node] += passed[node] - real(1)
            next_best[node] = min(next_best[node], max(best[node], place[node]))
            best[node] = min(best[node], place[node])
        if noise:
            for node in range(size):
                if margin[node] <= lowest[node]:
                    lowest[node], noise_share[node] = margin[node], (least * inverse[node]) ** 2
    weights = np.empty(size, real)  # The band has closed where the two nearest boundaries have passed each other.
    for node in range(size):
        weights[node] = masses[node] if nearest[node] + second[node] >= real(0) else real(0)
    if noise:
        # Noise opens and closes the band. Where it is wider than the spacing, the least margin alone is right.
        _ramp(share, overall, noise, False)
        weights *= real(1) - noise_share
        out = out * weights + share.ravel() * noise_share * masses
    else:
        out *= weights
    edges, count = np.empty((places.size, 6), real), 0
    for node in range(size):
        if abs(nearest[node]) < real(1) and abs(weights[node]) > real(1e-5):
            row, column = divmod(node, width)
            for plane in range(len(margins)):
                if abs(places[plane, node]) < real(1):
                    down, across = _gradient(margins[plane], row, column)
                    unit = real(1) / np.sqrt(down * down + across * across + real(1e-30))
                    edge = edges[count]
                    edge[0], edge[1], edge[2] = row, column, places[plane, node]
                    edge[3], edge[4], edge[5] = down * unit, across * unit, weights[node]
                    count += 1
    return out.reshape(height, width), edges[:count].copy()


@finite_kernel
def align(planes: Array, edges: Array, shares: Array, margins: Array, noise: float) -> None:
    """Correct the stopping mass of each button, in `planes`, where a border runs along a stopping boundary.

    The product of two ramps treats them as independent, but parallel ones cut a node's patch in the same direction.
    `edges` come from `above_all`, `shares` scale their masses, and `margins` are positive beyond each border.
    """
    least = real(NOISE_SUPPORT * noise)
    for edge in edges:
        row, column, running = int(edge[0]), int(edge[1]), edge[2]
        for border in range(len(margins)):
            down, across = _gradient(margins[border], row, column)
            slope = np.sqrt(down * down + across * across + real(1e-30))
            reach = max(real(SUPPORT) * slope, least)
            if abs(margins[border, row, column]) < reach:
                cosine = (down * edge[3] + across * edge[4]) / slope
                side = np.sign(cosine)
                place = side * margins[border, row, column] / reach
                surplus = _sharp(min(running, place)) - _sharp(running) * _sharp(place)
                parallel = cosine**8 * (real(1) - (least / reach) ** 2)
                moved = side * surplus * parallel * edge[5] * shares[row, column]
                planes[border, row, column] += moved
                planes[border + 1, row, column] -= moved


@finite_kernel
def above_crossings(levels: Array, crossings: Array) -> Array:
    """`above` for the margins `levels` (sample, row) - `crossings` (plane, sample, column). Levels rise evenly."""
    planes, samples, width = crossings.shape
    out = np.empty((planes, samples, levels.shape[1], width), real)
    inverse = np.empty(width, real)
    for plane in range(planes):
        for sample in range(samples):
            crossing, down = crossings[plane, sample], levels[sample, min(1, levels.shape[1] - 1)] - levels[sample, 0]
            across = slopes(crossings[plane, sample : sample + 1], False)[0]
            for column in range(width):
                reach = real(SUPPORT) * np.sqrt(down * down + across[column] * across[column])
                inverse[column] = real(1) / max(reach, real(1e-20))
            for row, level in enumerate(levels[sample]):
                for column in range(width):
                    out[plane, sample, row, column] = _sharp((level - crossing[column]) * inverse[column])
    return out


@finite_kernel
def between(beyond: Array, mass: Array) -> Array:
    """The `mass` in each interval, from the chances of lying `beyond` each of its borders."""
    out = np.empty((len(beyond) + 1, *beyond.shape[1:]), real)
    whole, rest = mass.ravel(), out[-1].ravel()
    for node in range(len(rest)):
        rest[node] = whole[node]
    for border in range(len(beyond)):
        share, below = beyond[border].ravel(), out[border].ravel()
        for node in range(len(share)):
            over = share[node] * whole[node]
            below[node], rest[node] = rest[node] - over, over
    return out


@finite_kernel
def summed_from_above(probabilities: Array) -> Array:
    """From (node, button) to the chance of lying above each border, as (border, node)."""
    out = np.empty((probabilities.shape[1] - 1, len(probabilities)), real)
    for node in range(len(probabilities)):
        total = real(0)
        for border in range(len(out) - 1, -1, -1):
            total += probabilities[node, border + 1]
            out[border, node] = total
    return out


def probits(chances: Array) -> Array:
    chances = np.clip(chances, 1e-7, 1 - 1e-7)
    return _probits(chances, np.log(chances * (1 - chances)))


@finite_kernel
def _probits(chances: Array, logs: Array) -> Array:
    flat, out = chances.ravel(), logs.ravel()
    for node in range(len(out)):
        t = np.sqrt(real(2 - math.log(4)) - out[node]) - real(2.75)
        series = P[0] + t * (P[1] + t * (P[2] + t * (P[3] + t * (P[4] + t * (P[5] + t * (P[6] + t * P[7]))))))
        out[node] = (real(2) * flat[node] - real(1)) * series
    return logs


@finite_kernel
def widening(margins: Array) -> Array:
    """What to add to the probability Phi(margin), so that it becomes a ramp where it rises within one spacing."""
    out = np.empty_like(margins)
    for plane in range(len(margins)):
        margin, change = margins[plane].ravel(), out[plane].ravel()
        inverse = _inverse_reach(margins[plane], 1.0, False)
        for node in range(len(change)):
            part = real(NOISE_SUPPORT) * inverse[node]
            resolved = _noisy(margin[node] * real(1 / NOISE_SUPPORT), real(1))
            change[node] = _noisy(margin[node] * inverse[node], part * part) - resolved
    return out


@finite_kernel
def _stencil_tops(field: Array, row_starts: Array, down: int, across: int) -> Array:
    """The highest of `field` in each block of `down` x `across` nodes, as (row, first column)."""
    width = field.shape[1]
    tops = np.empty((len(row_starts), width), real)
    for row, start in enumerate(row_starts):
        for column in range(0, width, LANES):
            top = load(field, start * width + column, field.size)
            for tap in range(1, down):
                top = max(top, load(field, (start + tap) * width + column, field.size))
            store(tops, row * width + column, tops.size, top)
    covered = 1
    while covered < across:
        step = min(covered, across - covered)
        for at in range(0, tops.size, LANES):
            store(tops, at, tops.size, max(load(tops, at, tops.size), load(tops, at + step, tops.size)))
        covered += step
    return tops


@finite_kernel
def risen(
    now: Array,
    before: Array,
    running: Array,
    arrived: Array,
    row_starts: Array,
    row_weights: Array,
    column_starts: Array,
    column_weights: Array,
    noise: float,
) -> Array:
    """For each node, the mass that was `running` one sample earlier and has `now` - `before` + N(0, noise) > 0.

    A node's stencil is the block of earlier nodes that it can have come from, weighted by a band on each axis. Most
    stencils lie wholly on one side of the boundary. For the others, the earlier nodes are copied column by column so
    that each stencil is one run in memory.
    """
    height, down, across = len(now), row_weights.shape[1], column_weights.shape[1]
    run, least = LANES * math.ceil(down * across / LANES), real(NOISE_SUPPORT * noise)
    stencils = np.zeros((height, run), real)
    for row in range(height):
        for tap in range(down):
            for at in range(row * run + tap * across, row * run + (tap + 1) * across, LANES):
                store(stencils, at, row * run + down * across, repeated(row_weights[row, tap]))
    inverse, ends = _inverse_reach(before, noise, False), np.empty((2, *before.shape), real)
    flat, negated_begins, upper_ends = before.ravel(), ends[0].ravel(), ends[1].ravel()
    for node in range(len(flat)):
        reach = real(1) / inverse[node]
        negated_begins[node], upper_ends[node] = reach - flat[node], reach + flat[node]
    below, over = _stencil_tops(ends[0], row_starts, down, across), _stencil_tops(ends[1], row_starts, down, across)
    # Where the earlier statistic is flat, its ramps alone would leave a hard boundary between the present nodes.
    own, out, straddled = slopes(now, False), np.empty_like(now), np.empty(height, np.int64)
    packed = np.zeros((3, len(before) * across + run + LANES), real)
    values, inverses, masses = packed[0], packed[1], packed[2]
    for column, start in enumerate(column_starts):
        count = 0
        for row in range(height):
            level, mass = now[row, column], arrived[row, column]
            reach = own[row, column] = own[row, column] * real(OWN_SLOPE * SUPPORT) + real(1e-20)
            passes = level - reach > over[row, start]
            out[row, column], straddled[count] = mass * real(passes), row
            count += (not passes) & (level + reach > -below[row, start]) & (mass != 0)
        if not count:
            continue
        # The last lanes go first, so that what spills past a row is overwritten.
        for tap in range((across - 1) // LANES * LANES, -1, -LANES):
            weights = load(column_weights, column * across + tap, column_weights.size)
            for row in range(row_starts[straddled[0]], row_starts[straddled[count - 1]] + down):
                source, at = row * before.shape[1] + start + tap, row * across + tap
                store(values, at, at + LANES, load(flat, source, len(flat)))
                store(inverses, at, at + LANES, load(inverse, source, len(flat)))
                store(masses, at, at + LANES, load(running, source, len(flat)) * weights)
        for row in straddled[:count]:
            level, steepest, total = now[row, column], real(1) / own[row, column], repeated(real(0))
            for tap in range(0, run, LANES):
                at, stencil = row_starts[row] * across + tap, row * run + tap
                steep = min(load(inverses, at, at + LANES), steepest)
                place = (level - load(values, at, at + LANES)) * steep
                share = _noisy(place, least * least * steep * steep) if noise else _sharp(place)
                total = total + share * load(masses, at, at + LANES) * load(stencils, stencil, stencil + LANES)
            out[row, column] = summed(total)
    return out
