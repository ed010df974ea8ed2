"""The emulator, and the correction that keeps results right when it errs."""

import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from scipy.stats import norm

import dynbci
from dynbci.estimation.bayes.emulator import Cliffs, Emulator
from dynbci.estimation.bayes.screen import chances, corrected


@pytest.mark.parametrize(("centre", "sd", "admitted"), [(0.05, 1, 0.1), (0.5, 0.6, 1), (0.5, 0.6, 0), (-2, 1, 0)])
def test_a_wrong_emulator_leaves_the_integral_right(centre, sd, admitted):
    rng = np.random.default_rng(0)
    z = rng.normal(0, 1.5, 1_000_000)
    exact, guesses = (norm.logpdf(z, *shape) - norm.logpdf(z, 0, 1.5) for shape in ((0, 1), (centre, sd)))
    kept, solved = chances(guesses, np.full(len(z), admitted), 1)
    lots = rng.random(len(z))
    weights = np.exp(corrected(guesses, np.where(lots < kept * solved, exact, np.nan), kept, solved, lots))
    assert weights.mean() == pytest.approx(1, abs=0.05 if centre == -2 else 0.01)
    if admitted:
        assert [weights @ z, weights @ z**2] / weights.sum() == pytest.approx([0, 1], abs=0.015)


def test_impossible_draws_weigh_nothing():
    guesses, exact, certain = np.array([0, -np.inf, -np.inf]), np.array([-np.inf, 2, -np.inf]), np.ones(3)
    assert corrected(guesses, exact, certain, certain, np.zeros(3)) == pytest.approx(exact)
    assert np.isneginf(corrected(guesses, np.full(3, -np.inf), certain, certain, np.zeros(3))).all()


def test_an_emulator_keeps_sums_and_doubts_itself_at_a_kink():
    def tables(points):
        return softmax(0.2 * np.column_stack([points, np.abs(points[:, 0] - points[:, 1])]), axis=1)

    known, new = np.random.default_rng(1).standard_normal((2, 300, 3))
    found, doubts = Emulator.fit(known, tables(known))(new)
    at_kink = np.abs(new[:, 0] - new[:, 1]) < 0.1
    assert found.sum(1) == pytest.approx(1)
    assert np.quantile(np.abs(found - tables(new)), 0.9) < 1e-3
    assert np.median(doubts[at_kink]) > 1.5 * np.median(doubts[~at_kink])


def test_a_slanted_cliff_is_found():
    known, new = np.random.default_rng(2).standard_normal((2, 500, 4))
    odds, past = Cliffs.fit(known, known @ [1, 0.5, 0, 0] > 1)(new), new @ [1, 0.5, 0, 0] - 1
    assert (odds[past > 0.3] > 2).all() and (odds[past < -0.3] < -2).all()


def test_an_emulated_posterior_matches_quadrature_with_fewer_solves_than_effective_draws():
    fixed = {"sigma_v": 3, "mu_p": 0, "sigma_p": 12, "latency_shape": 0.25}
    model = dynbci.StaticObserver("mean", parameters=fixed | {"lapse": 0.02}, by={}, response_stage="plain")
    truth = {"sigma_a": 8, "p_common": 0.5, "latency_median": 0.4}
    trials = dynbci.simulate(model, truth, dynbci.Design([-9, 0, 9], reports=["A"]), repeats=15, seed=1)
    edges = {"sigma_a": (4, 16), "p_common": (0.001, 0.999), "latency_median": (0.35, 0.45)}
    priors = {key: f"uniform({low}, {high - low})" for key, (low, high) in edges.items()}
    posterior = dynbci.sample_posterior(model, trials, priors=priors, restarts=0)

    objective = dynbci.Objective(model, trials, priors=priors)
    axes = [np.linspace(*edges[key], 41)[1::2] for key in objective.names]
    grid = np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, 3)
    logs = [objective.log_likelihood(objective.coordinates(dict(zip(objective.names, at, strict=True)))) for at in grid]
    assert posterior.reliable and posterior.evaluations < posterior.importance_ess / 2
    assert posterior.log_evidence == pytest.approx(logsumexp(logs) - np.log(len(grid)), abs=3 * posterior.error)
    assert (np.abs(posterior.table["mean"] - softmax(logs) @ grid) < 0.12 * posterior.table["sd"]).all()
