"""P("right") of the sampling observer, integrated over its noise (Shivkumar et al., Eqs. 42 and 46 to 51).

The observer says "right" when its posterior log odds exceed a random criterion, the logit of a Beta variable (Eq. 24).
The log odds are in closed form and rise with the auditory measurement. So, given the visual measurement, "right" is one
side of a rising curve in the plane of two standard normals: the auditory noise, and the criterion's normal score.
That curve may be flat or vertical, which defeats quadrature along either axis. Turned by 45 degrees its slope is at
most 1, so a few Gauss-Hermite nodes along the diagonal, each with one root across it, serve for any `n_samples`.
"""

import math
from functools import cache

import numpy as np
import scipy
from numpy.typing import NDArray
from scipy.special import expit, log_ndtr, ndtr, roots_hermitenorm, stdtrit

from dynbci.compiled import kernel

Array = NDArray[np.float64]

#: The rows of `p_right`'s argument. Stimuli are in internal coordinates; `s_v` is NaN without a visual cue.
ROWS = ("s_a", "s_v", "sigma_a", "sigma_v", "mu_p", "sigma_p", "p_common", "categorical_bias", "n_samples")

PER_UNIT = 32  # table entries
REACH = 7.0  # of a root, in SDs
ROOT_ERROR = 1e-5  # Newton's last step squared, times the node's weight
ROUGH = 0.004  # above this the visual integral is taken on many nodes
ROOT_2 = math.sqrt(2)


def p_right(rows: Array, resolution: float = 1.0) -> Array:
    """P("right") before lapses, for each column of `rows`. It is NaN where the side prior is outside (0, 1)."""
    return _p_right(rows, _tables(), *_nodes(resolution))


@cache
def _nodes(resolution: float) -> tuple[Array, Array, Array]:
    """Nodes and weights along the diagonal, and few and many for the visual measurement."""
    many = np.linspace(-4.5, 4.5, round(101 * resolution))
    diagonal, few = (roots_hermitenorm(max(round(count * resolution), 5)) for count in (7, 5))
    rules = [
        np.array([nodes, weights / weights.sum()])
        for nodes, weights in (diagonal, few, (many, scipy.stats.norm.pdf(many)))
    ]
    return rules[0], rules[1], rules[2]


@cache
def _tables() -> tuple[Array, Array, Array]:
    """Value, slope and curvature of log Phi, of log(1 + exp), and of the criterion by its normal score."""
    x = np.arange(-40 * PER_UNIT, 40 * PER_UNIT + 1) / PER_UNIT
    hazard = np.exp(scipy.stats.norm.logpdf(x) - log_ndtr(x))
    log_phi = np.column_stack([log_ndtr(x), hazard, -hazard * (x + hazard)])
    softplus = np.column_stack([np.logaddexp(0, x), expit(x), expit(x) * expit(-x)])
    # With df = n_samples + 1 the criterion is 2 asinh(t / sqrt(df)) for Student's t. Times sqrt(df) / 2 it changes
    # slowly with 2 / df, which runs over the rows from 0 to 1.
    y = x[np.abs(x) <= 6]
    df = 2 / np.linspace(1e-9, 1, PER_UNIT + 1)[:, None]
    t = np.copysign(stdtrit(df, ndtr(-np.abs(y))), y)
    value = np.sqrt(df) * np.arcsinh(t / np.sqrt(df))
    slope = scipy.stats.norm.pdf(y) / scipy.stats.t.pdf(t, df) / np.sqrt(1 + t**2 / df)
    return log_phi, softplus, np.stack([value, slope, np.gradient(slope, y, axis=1)], axis=-1)


@kernel
def _look_up(table: Array, x: float) -> tuple[float, float]:
    """Value and slope from the nearest entry's parabola."""
    middle = len(table) // 2
    row = int(min(max(x * PER_UNIT + middle + 0.5, 0.0), 2.0 * middle))
    d = x - (row - middle) / PER_UNIT
    return table[row, 0] + d * (table[row, 1] + 0.5 * d * table[row, 2]), table[row, 1] + d * table[row, 2]


@kernel
def _log_mass(u: float, cue: tuple[float, ...], log_phi: Array, softplus: Array) -> tuple[float, float]:
    """The log posterior mass right of the midline, up to a constant, and its slope in `u`.

    `u` is the auditory posterior's mean and `v` the visual measurement, both in SDs of that posterior.
    """
    log_separate, log_common, v, precision, weight, offset = cue
    separate, separate_slope = _look_up(log_phi, u)
    common, common_slope = _look_up(log_phi, weight * u + offset)
    separate += log_separate
    common += log_common - 0.5 * precision * (v - u) ** 2
    common_slope = common_slope * weight + precision * (v - u)
    extra, share = _look_up(softplus, max(-abs(common - separate), -40.0))
    if common > separate:
        return common + extra, common_slope + share * (separate_slope - common_slope)
    return separate + extra, separate_slope + share * (common_slope - separate_slope)


@kernel
def _given_cue(
    tone: tuple[float, ...], cue: tuple[float, ...], weight: float, tables: tuple[Array, ...], diagonal: Array
) -> float:
    """P("right") given the visual measurement, as accurate as that measurement's `weight` calls for."""
    log_phi, softplus, criteria = tables
    mean, sd, prior_odds, n_samples = tone
    exact = n_samples == np.inf
    place = 2 / (n_samples + 1) * PER_UNIT
    row = min(int(place), PER_UNIT - 1)
    fewer, more, part, scale = criteria[row + 1], criteria[row], place - row, 2 / math.sqrt(n_samples + 1)
    total, across, tilt, before = 0.0, 0.0, 0.0, 0.0
    for node in range(1 if exact else diagonal.shape[1]):
        along = 0.0 if exact else diagonal[0, node] / ROOT_2
        low, high = -REACH, REACH
        close = min(ROOT_ERROR / (weight * (10 if exact else diagonal[1, node])), 0.04)
        across = min(max(across + tilt * (along - before), low), high)
        for attempt in range(60):
            u = mean + sd * (along + across)
            right, right_slope = _log_mass(u, cue, log_phi, softplus)
            left, left_slope = _log_mass(-u, cue, log_phi, softplus)
            a, a_slope = _look_up(more, along - across)
            b, b_slope = _look_up(fewer, along - across)
            margin = prior_odds + right - left - scale * (a + part * (b - a))
            odds_slope = max(sd * (right_slope + left_slope), 1e-300)
            criterion_slope = scale * (a_slope + part * (b_slope - a_slope))
            tilt = (criterion_slope - odds_slope) / (criterion_slope + odds_slope)
            low, high = (low, across) if margin > 0 else (across, high)
            step = -margin / (odds_slope + criterion_slope)
            if step * step < close:
                across += step
                break
            # Newton's method can cycle on an S-shaped margin; halving cannot.
            newton = low < across + step < high and (attempt < 6 or attempt % 2 == 0)
            across = across + step if newton else (low + high) / 2
            if high - low < 1e-6 or low > REACH - 1 or high < 1 - REACH:
                break
        before = along
        total += 0.5 * (math.erfc(across / ROOT_2) if exact else diagonal[1, node] * math.erfc(across))
    return total


@kernel
def _p_right(rows: Array, tables: tuple[Array, ...], diagonal: Array, few: Array, many: Array) -> Array:
    out, log_phi = np.empty(rows.shape[1]), tables[0]
    for column in range(len(out)):
        s_a, s_v, sigma_a, sigma_v, mu_p, sigma_p, p_common, bias, n_samples = rows[:, column]
        gamma = sigma_p**2 / (sigma_p**2 + sigma_a**2)
        width = sigma_a * math.sqrt(gamma)
        prior_odds = 0.0
        if bias != 0:
            right, left = 0.5 * math.erfc(-mu_p / sigma_p / ROOT_2), 0.5 * math.erfc(mu_p / sigma_p / ROOT_2)
            if not -right < bias < left:
                out[column] = np.nan
                continue
            prior_odds = math.log1p(bias / max(right, 1e-300)) - math.log1p(-bias / max(left, 1e-300))
        tone = ((gamma * s_a + (1 - gamma) * mu_p) / width, math.sqrt(gamma), prior_odds, n_samples)
        if prior_odds == 0 and n_samples == np.inf:
            # The log odds are odd in u whatever the visual cue, so they change sign at u = 0.
            out[column] = 0.5 * math.erfc(-tone[0] / tone[1] / ROOT_2)
            continue
        if math.isnan(s_v):
            out[column] = _given_cue(tone, (0.0, -np.inf, 0.0, 0.0, 0.0, 0.0), 1.0, tables, diagonal)
            continue
        fused, apart = math.hypot(width, sigma_v), math.hypot(sigma_p, sigma_v)
        log_common = np.log(p_common / fused)
        log_apart = np.log((1 - p_common) / apart) - _look_up(log_phi, mu_p / sigma_p)[0]
        result, share = 0.0, 1.0
        for rule in (few, many):
            total, fourth, third = 0.0, 0.0, 0.0
            for node in range(rule.shape[1]):
                z = rule[0, node]
                seen = s_v + sigma_v * z
                positive = _look_up(log_phi, (mu_p * sigma_v / sigma_p + seen * sigma_p / sigma_v) / apart)[0]
                log_separate = log_apart - 0.5 * ((seen - mu_p) / apart) ** 2 + positive
                weight, offset = sigma_v / fused, seen * width / (sigma_v * fused)
                cue = (log_separate, log_common, seen / width, (width / fused) ** 2, weight, offset)
                p = rule[1, node] * _given_cue(tone, cue, rule[1, node], tables, diagonal)
                total += p
                third += p * z * (z * z - 3)
                fourth += p * (z * z * (z * z - 6) + 3)
            result += share * (total - result)
            # The highest Hermite terms say whether few nodes were enough. Blending keeps the result smooth.
            excess = min(math.sqrt(third**2 / 6 + fourth**2 / 24) / ROUGH - 1, 1.0)
            if excess <= 0:
                break
            share = excess * excess * (3 - 2 * excess)
        out[column] = result
    return out
