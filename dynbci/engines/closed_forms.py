"""The sampling paper's approximate psychometric curves, with its misprints corrected."""

import numpy as np
from scipy.special import logit, ndtr, ndtri, polygamma

from dynbci.engines.left_right import Array


def bias_and_threshold(rows: Array) -> tuple[Array, Array]:
    """The empirical bias and threshold of Eq. 1, for each column of `left_right.ROWS`, in internal coordinates.

    Before lapses, P("right") is about Phi((s_a - bias) / threshold). A central or absent visual pair is taken to be
    ignored (Eqs. 18 and 52), and any other to be noise-free and fused with the tone (Eq. 53).
    """
    _, s_v, sigma_a, _, mu_p, sigma_p, _, categorical_bias, n_samples = rows
    gamma = sigma_p**2 / (sigma_p**2 + sigma_a**2)
    trigamma = np.where(np.isinf(n_samples), 0.0, polygamma(1, (n_samples + 1) / 2))
    natural = np.clip(ndtr(mu_p / sigma_p), 1e-15, 1 - 1e-15)
    side = natural + categorical_bias
    matched = s_v > 0
    gain = sigma_a**2 / (2 * np.where(matched, s_v, 1.0))
    categorical = np.where(
        matched, gain * (logit(side) - logit(natural)), sigma_a / np.sqrt(gamma) * (ndtri(side) - ndtri(natural))
    )
    added = np.where(matched, 2 * gain**2 * trigamma, sigma_a**2 * trigamma / (gamma * polygamma(1, 1)))
    return -(1 - gamma) / gamma * mu_p - categorical, np.sqrt(sigma_a**2 + added)
