"""Boundaries on a lattice.

A hard boundary makes the error first order in the spacing and the likelihood jagged. Here "margin > 0" becomes a ramp
about one cell wide, by the margin's local slope. The ramp has zero second moment, so it adds no variance.
"""

import math

import numpy as np
from scipy.special import ndtr

from dynbci.compiled import finite_kernel
from dynbci.observers.grid import Array

real = np.float32

SUPPORT = 1.267  # half the ramp's length, in cells: its spectrum then vanishes at the lattice's frequency
NOISE_SUPPORT = 4.0  # and in SDs of the noise on a margin


def _gaussian_polynomial() -> tuple[np.float32, ...]:
    """Phi(NOISE_SUPPORT u) - 1/2 as u times a polynomial in u squared, since Numba does not vectorise erf."""
    u = np.cos(np.linspace(0, np.pi / 2, 200, endpoint=False))
    return tuple(np.polynomial.polynomial.polyfit(u * u, (ndtr(NOISE_SUPPORT * u) - 0.5) / u, 7, w=u).astype(real))


G = _gaussian_polynomial()


@finite_kernel
def _sharp(u: np.float32) -> np.float32:
    """The integral of the kernel 105/64 (1 - u^2)^2 (1 - 3 u^2)."""
    u = min(max(u, real(-1)), real(1))
    s = u * u
    return real(0.5) + u * (real(105 / 64) + s * (real(-175 / 64) + s * (real(147 / 64) + s * real(-45 / 64))))


@finite_kernel
def _noisy(u: np.float32, noise_share: np.float32) -> np.float32:
    """A blend with a Gaussian, whose share is such that the variance is the noise's."""
    u = min(max(u, real(-1)), real(1))
    s, sharp = u * u, _sharp(u)
    series = G[0] + s * (G[1] + s * (G[2] + s * (G[3] + s * (G[4] + s * (G[5] + s * (G[6] + s * G[7]))))))
    return sharp + noise_share * (real(0.5) + u * series - sharp) if s < real(1) else sharp


@finite_kernel
def _square_slope(before: np.float32, here: np.float32, after: np.float32, jumps: bool) -> np.float32:
    left, right = (here - before) * (here - before), (after - here) * (after - here)
    mean = real(0.5) * (left + right)
    return min(mean, real(4) * min(left, right)) if jumps else mean


@finite_kernel
def slopes(field: Array, jumps: bool) -> Array:
    """The size of the gradient, per cell. With `jumps`, a discontinuity is not taken for a steep slope."""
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
    reach = slopes(field, jumps).ravel()
    least = real(max(NOISE_SUPPORT * noise, 1e-20))
    for node in range(len(reach)):
        reach[node] = real(1) / max(real(SUPPORT) * reach[node], least)
    return reach


@finite_kernel
def above(margins: Array, noise: float, jumps: bool) -> Array:
    """The share of each node's cell where margin + N(0, noise) > 0, for a stack of margins."""
    out = np.empty_like(margins)
    least = real(NOISE_SUPPORT * noise)
    for plane in range(len(margins)):
        margin, share = margins[plane].ravel(), out[plane].ravel()
        inverse = _inverse_reach(margins[plane], noise, jumps)
        if noise:
            for node in range(len(share)):
                part = least * inverse[node]
                share[node] = _noisy(margin[node] * inverse[node], part * part)
        else:
            for node in range(len(share)):
                # A margin of exactly 0 on a plateau is not above 0.
                share[node] = _sharp((margin[node] - real(1e-19)) * inverse[node])
    return out


@finite_kernel
def above_crossings(levels: Array, crossings: Array) -> Array:
    """`above` for the margins `levels` (sample, row) - `crossings` (plane, sample, column). Levels rise evenly."""
    planes, samples, width = crossings.shape
    out = np.empty((planes, samples, levels.shape[1], width), real)
    inverse = np.empty(width, real)
    for plane in range(planes):
        for sample in range(samples):
            crossing, down = crossings[plane, sample], levels[sample, 1] - levels[sample, 0]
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
def widening(margins: Array) -> Array:
    """What to add to Phi(margin) where it rises too steeply for the lattice."""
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
def _extremes(before: Array, inverse: Array, row_starts: Array, taps: int) -> tuple[Array, Array]:
    """Where the ramps of each row's stencil begin and end, as (earlier column, row)."""
    begins, ends = before - real(1) / inverse, before + real(1) / inverse
    lowest, highest = begins[row_starts], ends[row_starts]
    for row, start in enumerate(row_starts):
        low, high = lowest[row], highest[row]
        for tap in range(1, taps):
            begin, end = begins[start + tap], ends[start + tap]
            for column in range(len(low)):
                low[column], high[column] = min(low[column], begin[column]), max(high[column], end[column])
    return lowest.T.copy(), highest.T.copy()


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

    A band on each axis weighs the earlier nodes. For each column, those are packed so that a node's whole stencil is
    one contiguous run, which vectorises as a plain sum.
    """
    down, across = row_weights.shape[1], column_weights.shape[1]
    run = 32 * math.ceil(down * across / 32)
    stencils = np.zeros((len(now), run), real)
    for row in range(len(now)):
        for tap in range(down):
            stencils[row, tap * across : (tap + 1) * across] = row_weights[row, tap]
    inverse = _inverse_reach(before, noise, False).reshape(before.shape)
    packed = np.zeros((3, before.shape[0] * across + run), real)
    values, inverses, masses = packed[0], packed[1], packed[2]
    out, least = np.zeros_like(now), real(NOISE_SUPPORT * noise)
    lowest, highest = _extremes(before, inverse, row_starts, down)
    straddled = np.empty(len(now), np.uint64)
    for column in range(now.shape[1]):
        start, count = np.uint64(column_starts[column]), 0
        low, high = lowest[start].copy(), highest[start].copy()
        for tap in range(np.uint64(1), np.uint64(across)):
            for row in range(len(low)):
                low[row], high[row] = min(low[row], lowest[start + tap, row]), max(high[row], highest[start + tap, row])
        for row in range(len(now)):
            if now[row, column] > high[row]:
                out[row, column] = arrived[row, column]
            elif now[row, column] > low[row] and arrived[row, column]:
                straddled[count] = row
                count += 1
        if not count:
            continue
        top, bottom = row_starts[straddled[0]], row_starts[straddled[count - 1]] + down
        for row in range(np.uint64(top), np.uint64(bottom)):
            for tap in range(np.uint64(across)):
                at = row * np.uint64(across) + tap
                values[at], inverses[at] = before[row, start + tap], inverse[row, start + tap]
                masses[at] = running[row, start + tap] * column_weights[column, tap]
        for row in straddled[:count]:
            first, level, total = np.uint64(row_starts[row] * across), now[row, column], real(0)
            if noise:
                for tap in range(np.uint64(run)):
                    at = first + tap
                    part = least * inverses[at]
                    share = _noisy((level - values[at]) * inverses[at], part * part)
                    total += stencils[row, tap] * masses[at] * share
            else:
                for tap in range(np.uint64(run)):
                    at = first + tap
                    total += stencils[row, tap] * masses[at] * _sharp((level - values[at]) * inverses[at])
            out[row, column] = total
    return out
