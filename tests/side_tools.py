"""Observers, designs and an independent integral for the left/right tests."""

import numpy as np
import pandas as pd
from scipy.special import betainc, logsumexp
from scipy.stats import norm

import dynbci

TONES = [side * 10 / 2**step for side in (-1, 1) for step in range(5)]
TASK = dynbci.Design(TONES, response="side")
BINARY = dynbci.Design(conditions={"s_a": TONES}, response="side")
PARAMS = {
    **{"sigma_a": 0.15, "sigma_v": 0.03, "mu_p": 0.05, "sigma_p": 0.5, "p_common": 0.6, "categorical_bias": 0.05},
    **{"n_samples": 2.0, "lapse": 0.04, "lapse_bias": 0.4, "warp_alpha": 0.7, "warp_power": 1.1},
}


def only(*free, by=None, **changed):
    """The observer at PARAMS with all but the `free` parameters fixed."""
    fixed = {name: value for name, value in PARAMS.items() if name not in free}
    return dynbci.SamplingObserver(by=by, parameters=fixed | changed)


def p_right(s_a, s_v, **changed):
    design = dynbci.Design(conditions=pd.DataFrame({"s_a": np.atleast_1d(s_a), "s_v": s_v}), response="side")
    return dynbci.predict(dynbci.SamplingObserver(), PARAMS | changed, design).sel(response=1).values


def counts(s_a, n_right, n_trials, s_v=np.nan):
    table = {"participant": "p", "s_a": s_a, "s_v": s_v, "n_right": n_right, "n_trials": n_trials}
    return dynbci.read_trials(pd.DataFrame(table))


def summed_p_right(s_a, s_v, sigma_a, sigma_v, mu_p, sigma_p, p_common, categorical_bias, n_samples):
    """The generative model summed over eccentricities and measurements, in internal coordinates and without lapses."""
    x = (np.arange(900) + 0.5) / 900 * (abs(mu_p) + 5.5 * sigma_p)
    sides = [norm.logpdf(sign * x, mu_p, sigma_p) for sign in (1, -1)]
    right, left = (np.exp(logs - logsumexp(logs)) for logs in sides)
    quantiles = norm.ppf((np.arange(1500) + 0.5) / 1500)
    cues = norm.pdf(s_v + sigma_v * quantiles[7::15, None], x, sigma_v)
    cues = np.ones((1, len(x))) if np.isnan(s_v) else p_common * cues + (1 - p_common) * (cues @ right)[:, None]
    heard = s_a + sigma_a * quantiles[:, None]
    side = categorical_bias + norm.cdf(mu_p / sigma_p)
    for_right = side * (norm.pdf(heard, x, sigma_a) * right) @ cues.T
    for_left = (1 - side) * (norm.pdf(heard, -x, sigma_a) * left) @ cues.T
    belief, half = for_right / (for_right + for_left), (n_samples + 1) / 2
    return np.mean(belief > 0.5 if np.isinf(half) else betainc(half, half, belief))
