import numpy as np
import pandas as pd
import pytest
from scipy.stats import gmean, norm
from side_tools import BINARY, PARAMS, TASK, counts, only, p_right

import dynbci
from dynbci.estimation.api import bind
from dynbci.estimation.bayes.map_estimate import MapEstimate
from dynbci.estimation.left_right.psychometric import observed
from dynbci.study.power import Power


def group(n_samples, bias_sd=0.2):
    """Noise-free counts of observers who differ in all that the alignment removes, each at its true values."""
    rng, fits = np.random.default_rng(0), []
    s_a, s_v = TASK.conditions["s_a"].values, TASK.conditions["s_v"].values
    for _ in range(5):
        scale = rng.uniform(0.7, 1.5)
        own = {name: PARAMS[name] * scale for name in ("sigma_a", "sigma_v", "sigma_p")}
        own |= {"mu_p": rng.normal(0, bias_sd), "lapse": rng.uniform(0, 0.3), "lapse_bias": rng.random()}
        own |= {"warp_alpha": rng.random(), "categorical_bias": 0, "n_samples": n_samples}
        trials = counts(s_a, np.rint(10**5 * p_right(s_a, s_v, **own)), 10**5, s_v)
        fits.append(MapEstimate(dynbci.SamplingObserver(), trials, PARAMS | own, 0.0, {}, ()))
    return fits


def test_exact_observers_align_on_one_normal_curve():
    fits = group(np.inf)
    table = observed(dynbci.SamplingObserver(), dynbci.aggregate_trials(fits, bin_width=0.05))
    sigma = gmean([fit.params["sigma_a"] for fit in fits])
    assert (table["n_right"] / table["n_trials"]).values == pytest.approx(norm.cdf(table["s_a"] / sigma), abs=2e-4)
    assert table["n_trials"].sum() == pytest.approx(sum(2e6 * (1 - fit.params["lapse"]) for fit in fits))
    assert table.query("s_v == 0")["n_trials"].sum() == pytest.approx(table["n_trials"].sum() / 2)


def test_the_aggregate_keeps_the_number_of_samples():
    """A perceptual bias also sways the causal inference, which no shift undoes, so these observers have none."""
    fits = group(3, bias_sd=0)
    typical = {name: gmean([fit.params[name] for fit in fits]) for name in ("sigma_v", "sigma_p")}
    model = dynbci.aggregate_model(only("sigma_a", "n_samples", mu_p=0, categorical_bias=0, lapse=0, **typical))
    assert dynbci.fit(model, dynbci.aggregate_trials(fits)).params["n_samples"] == pytest.approx(3, rel=0.02)


def test_the_aggregate_refuses_what_it_cannot_pool():
    fits = group(1)
    for results, settings, cause in [([], {}, "list"), (fits[:1] * 2, {}, "twice"), (fits, {"seed": 1}, "posteriors")]:
        with pytest.raises(dynbci.InputError, match=cause):
            dynbci.aggregate_trials(results, **settings)


def test_the_advantage_by_aic_is_that_of_a_grid_search():
    model, settings = only("categorical_bias"), {"simulations": 4, "criteria": "aic", "workers": 1}
    runs = dynbci.power_analysis(
        model, {"categorical_bias": 0.09}, only(categorical_bias=0), BINARY, 50, **settings
    ).runs
    for index, advantage in enumerate(runs["advantage"]):
        likelihood = bind(model, dynbci.simulate(model, {"categorical_bias": 0.09}, BINARY, 50, [0, 50, index]))
        logs = [likelihood.log_likelihood(PARAMS | {"categorical_bias": at}) for at in np.linspace(0, 0.2, 101)]
        assert advantage == pytest.approx(max(logs) - logs[0] - 1, abs=0.02)


def test_the_cued_task_has_power_and_the_binary_task_none():
    model, rival = (only("sigma_a", n_samples=n, mu_p=0, categorical_bias=0) for n in (1, np.inf))
    for design, expected in ((TASK, 1), (BINARY, 0)):
        result = dynbci.power_analysis(model, {"sigma_a": 0.15}, rival, design, [200], simulations=2, workers=1)
        assert dict(zip(result.table["criterion"], result.table["power"], strict=True)) == {
            "aic": expected,
            "bayes_factor": expected,
        }


def test_an_unreliable_run_wins_nothing():
    runs = pd.DataFrame({"advantage": [5, 5, -5, 0], "reliable": [True, False, True, True]})
    row = Power(runs.assign(criterion="bayes_factor", repeats=1, trials=1), 3).table.iloc[0]
    assert (row["power"], row["misled"], row["unreliable"]) == (0.25, 0.25, 1)


@pytest.mark.parametrize("bad", [{"repeats": 0}, {"criteria": ["waic"]}, {"priors": {"sigma": "norm(0, 1)"}}])
def test_power_refuses_bad_settings_before_the_work(bad):
    with pytest.raises(dynbci.InputError, match=r"repeats|waic|sigma"):
        dynbci.power_analysis(only("sigma_a"), {"sigma_a": 0.1}, only(), TASK, **{"repeats": 10} | bad)
