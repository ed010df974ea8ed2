"""Log evidences with known answers, from dynbci's sampler and, if it is installed, from nautilus.

    python benchmarks/samplers.py --seeds 20
    pip install nautilus-sampler
    python benchmarks/samplers.py --sampler nautilus --seeds 2

Every prior is a standard normal. Both samplers start from it, and are asked for 1,000 effective draws.
"""

import argparse
import time

import numpy as np
import pandas as pd
from scipy.integrate import quad
from scipy.special import logsumexp, ndtr, ndtri
from scipy.stats import multivariate_normal, norm
from threadpoolctl import threadpool_limits

from dynbci.estimation.bayes import importance
from dynbci.estimation.bayes.mixture import Mixture
from dynbci.estimation.bayes.posterior import BUDGET

ESS = 1000
ROTATION = np.linalg.qr(np.random.default_rng(1).normal(size=(8, 8)))[0]
MIXING = np.random.default_rng(0).normal(size=(15, 15)) * np.geomspace(1, 20, 15)[:, None] / 4


def log_prior(z):
    return norm.logpdf(z).sum(axis=1)


def neck(z):
    return norm.logpdf(z[:, 1:], 0, 0.3 * np.exp(z[:, :1])).sum(axis=1)


def funnel(z):
    """The posterior is the funnel itself."""
    return neck(z) - log_prior(z[:, 1:])


def ridge(z):
    return norm.logpdf(z[:, 0], 0.5 * z[:, 1] ** 2 - z[:, 2], 0.05 * np.exp(0.4 * z[:, 3])) - norm.logpdf(z[:, 0])


def two_modes(z):
    return logsumexp([np.log(w) + norm.logpdf(z, m, 0.2).sum(axis=1) for w, m in ((0.8, 1), (0.2, -1))], axis=0)


def like_a_fit(z):
    """Fifteen correlated parameters, and five rates that the data press against zero."""
    return norm.logpdf(z[:, :15] @ MIXING.T, 0.5).sum(axis=1) - 30 * ndtr(z[:, 15:]).sum(axis=1)


#: The number of parameters, the log-likelihood, and the log evidence.
PROBLEMS = {
    "funnel": (8, funnel, 0.0),
    "funnel times prior": (
        8,
        neck,
        np.log(quad(lambda z: norm.pdf(z) * norm.pdf(0, 0, np.hypot(1, 0.3 * np.exp(z))) ** 7, -9, 9)[0]),
    ),
    "rotated funnel": (8, lambda z: funnel(z @ ROTATION), 0.0),
    "curved ridge": (6, ridge, 0.0),
    "two modes": (4, two_modes, 4 * norm.logpdf(1, 0, np.hypot(1, 0.2))),
    "20 parameters": (
        20,
        like_a_fit,
        multivariate_normal.logpdf(np.full(15, 0.5), cov=MIXING @ MIXING.T + np.eye(15)) - 5 * np.log(30),
    ),
}


def ours(size, log_likelihood, seed):
    prior, rng = Mixture(np.ones(1), np.zeros((1, size)), np.eye(size)[None]), np.random.default_rng(seed)
    draws, spent = importance.sample(lambda z, *_: log_likelihood(z) + log_prior(z), prior, rng, ESS, BUDGET * ESS)
    return draws.log_integral, draws.error, draws.is_reliable, spent


def nautilus(size, log_likelihood, seed):
    from nautilus import Sampler

    sampler = Sampler(ndtri, log_likelihood, size, n_live=1000, vectorized=True, seed=seed)
    finished = sampler.run(n_eff=ESS, n_like_max=BUDGET * ESS, discard_exploration=True)
    return sampler.log_z, sampler.n_eff**-0.5, finished, sampler.n_like


def measure(sampler, problem, seeds):
    size, log_likelihood, truth = PROBLEMS[problem]
    start = time.process_time()
    values, errors, reliable, spent = np.array([sampler(size, log_likelihood, seed) for seed in range(seeds)]).T
    held = np.abs(values - truth) <= 1.96 * errors
    return {
        "bias": np.mean(values - truth),
        "rms": np.sqrt(np.mean((values - truth) ** 2)),
        "stated error": np.median(errors),
        "reliable": int(reliable.sum()),
        "of which cover": int(held @ reliable),
        "evaluations": int(np.median(spent)),
        "seconds": (time.process_time() - start) / seeds,
    }


def main():
    samplers = {"dynbci": ours, "nautilus": nautilus}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sampler", choices=samplers, default="dynbci")
    parser.add_argument("--problem", action="append", choices=PROBLEMS, help="repeatable; default: all")
    parser.add_argument("--seeds", type=int, default=20)
    given = parser.parse_args()
    with threadpool_limits(1):
        rows = {name: measure(samplers[given.sampler], name, given.seeds) for name in given.problem or PROBLEMS}
    print(pd.DataFrame.from_dict(rows, orient="index").to_string(float_format="{:.3f}".format))


if __name__ == "__main__":
    main()
