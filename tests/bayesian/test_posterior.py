"""Most tests use an observer who always lapses: a coin with `lapse_bias`, whose Beta posterior is known exactly."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from arviz_stats import summary
from click.testing import CliRunner
from core_tools import global_random_state
from scipy import stats
from scipy.special import betaln, logsumexp
from side_tools import PARAMS, TASK, counts, only

import dynbci
from dynbci.cli import main
from dynbci.estimation.api import bind
from dynbci.estimation.bayes.cross_validation import deal

PRIORS = {"lapse_bias": stats.beta(3, 2)}
RIGHT, LEFT = 12, 28
EXACT = stats.beta(3 + RIGHT, 2 + LEFT)
EVIDENCE = betaln(3 + RIGHT, 2 + LEFT) - betaln(3, 2)


@pytest.fixture(scope="module")
def coin():
    return dynbci.fit(only("lapse_bias", lapse=1), counts([1], [RIGHT], RIGHT + LEFT))


@pytest.fixture(scope="module")
def posterior(coin):
    return dynbci.sample_posterior(coin, priors=PRIORS, ess=4000)


def test_samples_map_and_evidence_are_the_conjugate_ones(posterior, coin):
    row = posterior.table.loc["lapse_bias"]
    assert posterior.reliable and row["r_hat"] < 1.01
    assert row[["2.5%", "50%", "97.5%"]].values == pytest.approx(EXACT.ppf([0.025, 0.5, 0.975]), abs=0.01)
    assert row["map"] == pytest.approx(14 / 43, abs=0.005)
    assert dynbci.fit_map(coin, priors=PRIORS).params["lapse_bias"] == pytest.approx(14 / 43, abs=0.005)
    assert posterior.log_evidence == pytest.approx(EVIDENCE, abs=0.02)


def test_a_bayes_factor_against_a_fixed_coin(coin):
    fair = dynbci.fit(only(lapse=1, lapse_bias=0.5), coin.trials)
    factor = dynbci.bayes_factor(fair, coin, priors={"lapse_bias": "beta(3, 2)"})
    assert factor.log == pytest.approx(40 * np.log(0.5) - EVIDENCE, abs=0.05)
    assert factor.verdict == "substantial for the second model"
    with pytest.raises(dynbci.InputError, match="same trials"):
        dynbci.bayes_factor(fair, dynbci.fit(fair.model, counts([1], [5], 40)))


def test_leave_one_out_is_the_conjugate_one(posterior):
    expected = RIGHT * np.log((3 + RIGHT - 1) / 44) + LEFT * np.log((2 + LEFT - 1) / 44)
    found = dynbci.log_evidence(posterior, "loo", priors=PRIORS)
    assert found.reliable and found.value == pytest.approx(expected, abs=0.06)
    assert dynbci.log_evidence(posterior, "kfold", priors=PRIORS, folds=40).value == pytest.approx(expected, abs=0.3)


def test_an_influential_trial_is_refitted():
    """Without its one "right", the posterior piles up at zero, where the whole posterior has no draws."""
    priors = {"lapse_bias": stats.beta(0.1, 1)}
    fit = dynbci.fit(only(lapse=1, lapse_bias=(0, 1)), counts([1], [1], 10))
    found = dynbci.log_evidence(fit, "loo", priors=priors)
    assert found.reliable
    assert found.value == pytest.approx(np.log(0.1 / 10.1) + 9 * np.log(9 / 10.1), abs=0.35)


def test_folds_hold_every_trial_once_and_balance_conditions():
    dealt = deal(np.array([7, 13, 2.5, 0]), np.array([0, 0, 1, 1]), 5, np.random.default_rng(0))
    assert dealt.sum(axis=0) == pytest.approx([7, 13, 2.5, 0])
    assert list(dealt[:, :2].sum(axis=1)) == [4] * 5


def test_predictive_intervals_are_beta_and_beta_binomial(posterior):
    found = dynbci.posterior_predictive(posterior, level=0.9, draws=4000).sel(response=1).isel(condition=0)
    assert [found["lower"], found["upper"]] == pytest.approx(EXACT.ppf([0.05, 0.95]), abs=0.01)
    expected = stats.betabinom(40, 3 + RIGHT, 2 + LEFT).ppf([0.05, 0.95]) / 40
    assert [found["data_lower"], found["data_upper"]] == pytest.approx(expected, abs=0.03)


def quadrature(model, trials, first, second):
    """The log-likelihood on a grid of two parameters."""
    likelihood = bind(model, trials)
    (one, rows), (other, columns) = first, second
    values = [[model.parameters | {one: row, other: column} for column in columns] for row in rows]
    return np.array([[likelihood.log_likelihood(params) for params in row] for row in values])


def test_the_profile_over_samples_matches_quadrature():
    model = only("sigma_a", "n_samples")
    trials = dynbci.simulate(model, PARAMS, TASK, repeats=20, seed=1)
    priors, sigmas = {"sigma_a": stats.loguniform(0.05, 0.5)}, np.geomspace(0.05, 0.5, 200)
    profile = dynbci.evidence_profile(
        dynbci.sample_posterior(model, trials, priors=priors), values=[1, 10, np.inf], priors=priors
    )
    logs = quadrature(model, trials, ("n_samples", [1, 10, np.inf]), ("sigma_a", sigmas))
    assert profile["reliable"].all()
    assert profile["log_evidence"].values == pytest.approx(logsumexp(logs, axis=1) - np.log(200), abs=0.1)


def test_the_prior_is_renormalised_to_possible_side_priors():
    model = only("mu_p", "categorical_bias")
    trials = dynbci.simulate(model, PARAMS, TASK, repeats=1, seed=1)
    grid = np.linspace(-1, 1, 81)[1::2]
    logs = quadrature(model, trials, ("mu_p", grid), ("categorical_bias", np.linspace(-1, 1, 201)[1::2]))
    priors = dict.fromkeys(("mu_p", "categorical_bias"), "uniform(-1, 2)")
    assert np.isfinite(logs).mean() == pytest.approx(0.5, abs=0.02)
    expected = logsumexp(logs) - np.log(np.isfinite(logs).sum())
    assert dynbci.log_evidence(dynbci.fit(model, trials), priors=priors).value == pytest.approx(expected, abs=0.1)


def test_the_dynamic_observer_matches_quadrature_across_its_plateau():
    fixed = {"sigma_a": 10, "sigma_v": 4, "p_common": 0.5, "mu_p": 0, "sigma_p": 15, "lapse": 0.05}
    fixed |= {"latency_median": 0.4, "latency_shape": 0.3}
    model = dynbci.DynamicObserver(
        rule="entropy_threshold", sample_duration=1.25, parameters=fixed, by={}, response_stage="plain"
    )
    design = dynbci.Design([-10, 10], reports=["A"])
    trials = dynbci.simulate(model, {"criterion": 0.0}, design, repeats=5, seed=1)
    likelihood = bind(model, trials)
    logs = [likelihood.log_likelihood(fixed | {"criterion": at}) for at in np.linspace(0, 1, 401)[1::2]]
    found = dynbci.log_evidence(dynbci.fit(model, trials), ess=400)
    assert found.reliable and found.value == pytest.approx(logsumexp(logs) - np.log(200), abs=0.15)


def test_default_priors_are_as_documented():
    table = dynbci.prior_table(dynbci.SamplingObserver(), dynbci.simulate(only(), {}, TASK, repeats=1))
    assert table.loc["n_samples", ["2.5%", "50%"]].tolist() == pytest.approx([100**0.025, 10], rel=1e-3)
    assert table.loc["mu_p", "97.5%"] == pytest.approx(1.96 * 0.25, rel=1e-3)
    assert table.loc["sigma_v", "50%"] == pytest.approx(np.sqrt(0.01 * 0.1), rel=0.02)


@pytest.mark.parametrize(
    ("priors", "cause"),
    [
        ({"lapse_bais": "beta(1, 1)"}, "Unknown parameter"),
        ({"lapse_bias": stats.norm(30, 1)}, "no mass"),
        ({"lapse_bias": "beta(-1, 1)"}, "no mass"),
        ({"lapse_bias": stats.poisson(1)}, "continuous"),
        ({"lapse_bias": 0.5}, "parameters="),
        ({"lapse_bias": "print(1)"}, "Cannot read"),
    ],
)
def test_bad_priors_are_named(coin, priors, cause):
    with pytest.raises(dynbci.InputError, match=cause):
        dynbci.sample_posterior(coin, priors=priors)


def test_a_posterior_is_not_reused_under_other_priors(posterior):
    with pytest.raises(dynbci.InputError, match="other priors"):
        dynbci.log_evidence(posterior, "loo")
    flat = dynbci.sample_posterior(posterior)
    assert flat.log_evidence == pytest.approx(betaln(1 + RIGHT, 1 + LEFT), abs=0.05)


def test_a_prior_that_fights_the_data_is_reported():
    fit = dynbci.fit(only("lapse_bias", lapse=1), counts([1], [900], 1000))
    fought = dynbci.sample_posterior(fit, priors={"lapse_bias": "norm(0.3, 0.1)"})
    assert "prior's tail" in " ".join(fought.warnings)


def test_a_failed_diagnostic_is_never_hidden():
    model = dynbci.SamplingObserver()
    rushed = dynbci.sample_posterior(model, dynbci.simulate(model, PARAMS, TASK, repeats=400, seed=1), budget=1000)
    assert not rushed.reliable and "unreliable" in repr(rushed)
    assert not dynbci.log_evidence(rushed).reliable
    assert dynbci.bayes_factor(rushed, rushed).verdict == "unreliable"
    assert "UNRELIABLE" in dynbci.plot_marginals(rushed).get_suptitle()


def test_a_seed_repeats_and_leaves_the_global_state_alone(coin):
    before = global_random_state()
    one, same, other = (dynbci.sample_posterior(coin, seed=seed) for seed in (1, 1, 2))
    assert one.samples.equals(same.samples) and not one.samples.equals(other.samples)
    assert global_random_state() == before


def test_a_saved_posterior_opens_here_and_in_arviz(posterior, tmp_path):
    posterior.save(tmp_path / "posterior.nc")
    assert repr(dynbci.load_posterior(tmp_path / "posterior.nc")) == repr(posterior)
    with xr.open_datatree(tmp_path / "posterior.nc", engine="h5netcdf") as tree:
        theirs = summary(tree, round_to="none").loc["lapse_bias", ["mean", "ess_bulk"]]
    assert theirs.values == pytest.approx(posterior.table.loc["lapse_bias", ["mean", "ess_bulk"]].values)


def test_the_command_writes_its_results_once(coin, tmp_path):
    coin.save(tmp_path / "coin.h5")
    command = ["posterior", str(tmp_path / "coin.h5"), "--prior", "lapse_bias=beta(3,2)", "--also", "loo"]
    command += ["--out", str(tmp_path / "out")]
    assert CliRunner().invoke(main, command).exit_code == 0
    assert pd.read_csv(tmp_path / "out" / "evidence.csv")["marginal"][0] == pytest.approx(EVIDENCE, abs=0.05)
    assert dynbci.load_posterior(tmp_path / "out" / "coin-posterior.nc").priors == {"lapse_bias": "beta(3, 2)"}
    assert "exists" in CliRunner().invoke(main, command).output
