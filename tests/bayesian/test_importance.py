import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal, norm

from dynbci.estimation.bayes import importance
from dynbci.estimation.bayes.mixture import Mixture
from dynbci.estimation.bayes.proposal import Loosened, fit_proposal


def standard(size):
    return Mixture(np.ones(1), np.zeros((1, size)), np.eye(size)[None])


def banana(z, *_):
    """A normalised density on a thin, curved ridge of changing width."""
    ridge = norm.logpdf(z[:, 0], 0.5 * z[:, 1] ** 2 - z[:, 2], 0.05 * np.exp(0.4 * z[:, 3]))
    return ridge + norm.logpdf(z[:, 1:]).sum(axis=1)


def two_modes(z, *_):
    return logsumexp([np.log(w) + multivariate_normal.logpdf(z, [m, m], 0.03) for w, m in ((0.8, 1), (0.2, -1))], 0)


def test_integrates_a_curved_ridge():
    draws, _ = importance.sample(lambda z, *_: banana(z) - 700, standard(6), np.random.default_rng(0), 1000, 10**5)
    assert draws.is_reliable
    assert draws.log_integral == pytest.approx(-700, abs=0.08)
    assert draws.weights @ draws.points[:, 0] == pytest.approx(0.5, abs=0.12)


def test_weighs_separate_modes():
    draws, _ = importance.sample(two_modes, standard(2), np.random.default_rng(0), 1000, 10**5)
    assert draws.log_integral == pytest.approx(0, abs=0.08)
    assert draws.weights @ (draws.points[:, 0] < 0) == pytest.approx(0.2, abs=0.04)


def test_the_stated_error_is_the_spread_between_seeds():
    runs = [importance.sample(two_modes, standard(2), np.random.default_rng(seed), 200, 10**5)[0] for seed in range(30)]
    assert 0.6 < np.sqrt(np.mean([(run.log_integral / run.error) ** 2 for run in runs])) < 1.5


def test_a_spent_budget_ends_as_unreliable():
    draws, spent = importance.sample(banana, standard(6), np.random.default_rng(0), 1000, 1000)
    assert not draws.is_reliable
    assert spent <= 1000


def test_a_proposal_draws_from_its_own_density():
    rng = np.random.default_rng(1)
    points = rng.standard_normal((4000, 4))
    points[:, 0] = 0.5 * points[:, 1] ** 2 - points[:, 2] + 0.05 * np.exp(0.4 * points[:, 3]) * points[:, 0]
    proposal = fit_proposal(points, np.ones(4000), rng)
    drawn = proposal.draw(40_000, rng)
    assert proposal.bends
    assert np.mean(np.exp(banana(drawn) - proposal.log_density(drawn))) == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("k", [0.2, 0.9])
def test_pareto_smoothing_finds_the_tail_and_keeps_the_scale(k):
    logs = np.append(k * np.random.default_rng(2).exponential(size=100_000) + 40, -np.inf)
    smoothed, found = importance.pareto_smoothed(logs)
    assert found == pytest.approx(k, abs=0.12)
    assert smoothed[logs < 40 + k] == pytest.approx(logs[logs < 40 + k])


def test_errors_cover_the_integral_of_a_funnel():
    def funnel(z, *_):
        return norm.logpdf(z[:, 0]) + norm.logpdf(z[:, 1:], 0, 0.4 * np.exp(0.9 * z[:, :1])).sum(axis=1)

    runs = [importance.sample(funnel, standard(7), np.random.default_rng(seed), 1000, 10**5)[0] for seed in range(10)]
    misses = np.array([run.log_integral / run.error for run in runs if run.is_reliable])
    assert len(misses) >= 7 and np.sum(np.abs(misses) > 1.96) <= 1 and abs(misses.mean()) < 1


def test_a_heavy_weight_in_the_final_sample_is_kept_and_reported():
    calls = []

    def target(z, log_proposals, pilot):
        """A standard normal, but for one draw in the first batch that the pilots leave to the final sample."""
        calls.append(pilot)
        logs = norm.logpdf(z).sum(axis=1)
        logs[0] += 9 * (calls.count(False) == 1)
        return logs

    draws, _ = importance.sample(target, standard(2), np.random.default_rng(0), 200, 10**4)
    assert draws.log_integral > 0.5 and not draws.is_reliable


def test_a_loosened_mixture_is_the_normals_that_it_stands_for():
    rng = np.random.default_rng(3)
    mixture = Mixture(np.array([0.3, 0.7]), rng.normal(size=(2, 3)), np.tril(rng.uniform(0.1, 0.4, (2, 3, 3))))
    normals = [
        (share / 3, multivariate_normal(mean, root @ root.T + np.diag(0.64 * axis)))
        for share, mean, root in zip(mixture.shares, mixture.means, mixture.roots, strict=True)
        for axis in np.eye(3)
    ]
    drawn = Loosened(mixture).draw(100_000, rng)
    expected = sum(share * normal.pdf(drawn[:50]) for share, normal in normals)
    assert np.exp(Loosened(mixture).log_density(drawn[:50])) == pytest.approx(expected)
    moments = sum(share * (normal.cov + np.outer(normal.mean, normal.mean)) for share, normal in normals)
    assert drawn.T @ drawn / len(drawn) == pytest.approx(moments, abs=0.04)
