"""Likelihoods, parameters, fits and their stored form."""

import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from core_tools import BASE, PAPER, SMALL, agreement, frequencies, global_random_state

import dynbci
from dynbci import Design, DynamicObserver, InputError, StaticObserver
from dynbci.estimation.api import bind
from dynbci.estimation.kinds import strategy_for

MODEL = DynamicObserver(rule="entropy_change", readout="map", sample_duration=0.625)
TRUTH = BASE | {"sigma_a": 7, "sigma_v": 3, "criterion": 0.045}
STATIC = StaticObserver(readout="mean")
DESIGN = Design(locations=[-9, -3, 3, 9])


@pytest.fixture(scope="module")
def trials():
    return dynbci.simulate(MODEL, TRUTH, DESIGN, repeats=30, seed=1)


@pytest.fixture(scope="module")
def fit(trials):
    return dynbci.fit(MODEL, trials, seed=1, workers=1)


def test_log_likelihood_sums_the_predicted_cells_and_censors_late_trials():
    params = TRUTH | {"latency_median": 0.9}
    trials, p = dynbci.simulate(MODEL, params, SMALL, repeats=20), dynbci.predict(MODEL, params, SMALL)
    counts, scored = frequencies(trials, p), p.values.copy()
    scored[:, -1] = scored[:, -1].sum(-1, keepdims=True)
    assert counts[:, -1].sum() > 10
    assert dynbci.log_likelihood(MODEL, params, trials) == pytest.approx((counts * np.log(scored)).sum())


def test_a_missed_trial_scores_as_a_late_one():
    frame = pd.DataFrame(
        {"s_a": [-3, 3, 3], "s_v": [3, -3, 3], "report": "A", "response": [3, -3, 3], "rt": [0.5, 0.7, 9]}
    )
    late = dynbci.read_trials(frame, window=2.5)
    missed = dynbci.read_trials(frame.assign(response=[3, -3, None], rt=[0.5, 0.7, None]), window=2.5)
    assert dynbci.log_likelihood(MODEL, TRUTH, missed) == dynbci.log_likelihood(MODEL, TRUTH, late)


def test_removed_late_trials_condition_on_the_window():
    params = TRUTH | {"latency_median": 1.2}
    trials = dynbci.simulate(MODEL, params, Design(locations=[-3, 3], late="removed"), repeats=20)
    censored = dynbci.read_trials(trials.to_dataframe().reset_index(drop=True), window=2.5)
    counted = Design.from_trials(censored)
    in_time = 1 - dynbci.predict(MODEL, params, counted).isel(rt=-1).sum("response").values
    expected = dynbci.log_likelihood(MODEL, params, censored) - counted.conditions["repeats"] @ np.log(in_time)
    assert dynbci.log_likelihood(MODEL, params, trials) == pytest.approx(expected)


def test_levels_score_as_separate_models():
    design = Design(locations=[-3, 3, 9], factors={"instruction": ["speed", "accuracy"]})
    model, criteria = replace(MODEL, by={"criterion": ["instruction"]}), {"speed": 0.1, "accuracy": 0.03}
    trials = dynbci.simulate(model, TRUTH | {"criterion": criteria}, design, repeats=10)
    parts = [
        dynbci.log_likelihood(MODEL, TRUTH | {"criterion": value}, trials.isel(trial=trials.instruction == level))
        for level, value in criteria.items()
    ]
    assert dynbci.log_likelihood(model, TRUTH | {"criterion[speed]": 0.1, "criterion": 0.03}, trials) == pytest.approx(
        sum(parts)
    )


def test_a_level_may_be_empty_only_where_the_parameter_is_unused():
    trials = dynbci.simulate(STATIC, BASE, SMALL, repeats=2)
    trials["reliability"] = ("trial", np.where(np.isnan(trials.s_a), "", "low").astype(object))
    by_sound = replace(STATIC, by={"sigma_a": ["reliability"]})
    assert dynbci.log_likelihood(by_sound, BASE, trials) == pytest.approx(dynbci.log_likelihood(STATIC, BASE, trials))
    with pytest.raises(InputError, match="'reliability' is empty"):
        dynbci.log_likelihood(replace(STATIC, by={"sigma_v": ["reliability"]}), BASE, trials)


def test_fit_beats_and_recovers_the_truth(fit, trials):
    assert fit.log_likelihood == pytest.approx(dynbci.log_likelihood(MODEL, fit.params, trials))
    assert fit.log_likelihood > dynbci.log_likelihood(MODEL, TRUTH, trials)
    assert fit.bic == pytest.approx(14 * np.log(960) - 2 * fit.log_likelihood)
    assert fit.numerical_error < 0.5
    for key in ("sigma_a", "sigma_v", "criterion", "latency_median[V]"):
        assert abs(fit.params[key] - TRUTH[key.partition("[")[0]]) < 4 * fit.standard_errors[key]


def test_fit_does_not_depend_on_the_number_of_cores(fit, trials):
    assert dynbci.fit(MODEL, trials, seed=1, workers=2).params == fit.params


def test_standard_error_of_a_lognormal_median():
    fixed = {name: value for name, value in BASE.items() if name != "latency_median"} | {"lapse": 0.0}
    model = replace(STATIC, by={}, parameters=fixed, response_stage="plain")
    found = dynbci.fit(model, dynbci.simulate(model, {"latency_median": 0.8}, DESIGN, repeats=100))
    assert found.standard_errors["latency_median"] == pytest.approx(0.8 * 0.25 / np.sqrt(3200), rel=0.06)


def test_fixed_bounded_and_tied(trials):
    found = dynbci.fit(replace(STATIC, parameters={"mu_p": 0, "sigma_v": "sigma_a", "sigma_p": (1, 2)}), trials)
    assert (found.params["mu_p"], found.params["sigma_v"]) == (0, found.params["sigma_a"])
    assert found.n_parameters == 11
    assert found.params["sigma_p"] == pytest.approx(2, abs=0.01)
    assert any("sigma_p is at its upper bound" in text for text in found.warnings)


def test_fit_says_when_it_is_static_and_when_a_column_is_unmodelled():
    design = Design(locations=[-9, -3, 3, 9], factors={"hand": ["left", "right"]})
    truth = replace(STATIC, readout="map", by={"latency_median": ["hand"]})
    trials = dynbci.simulate(
        truth, BASE | {"latency_median": {"left": 0.3, "right": 0.45}, "lapse": 0}, design, repeats=8
    )
    text = " ".join(dynbci.fit(MODEL, trials, workers=1).warnings)
    assert "in effect the static model" in text
    assert "'hand' strongly predicts RT" in text
    assert "predicts RT" not in " ".join(dynbci.fit(truth, trials).warnings)


@pytest.mark.parametrize(("margin", "warned"), [(3e-5, True), (1e-2, False)])
def test_a_fit_says_when_rounding_its_criterion_would_undo_it(margin, warned):
    """Without causal uncertainty the posterior is Gaussian, and all trials reach one certainty at the third sample."""
    sensory = {"sigma_a": 4, "sigma_v": 4, "p_common": 0, "mu_p": 0, "sigma_p": 8}
    entropy = 0.5 * np.log(2 * np.pi * np.e / (3 / 4**2 + 1 / 8**2)) - np.log(0.5)
    fixed = sensory | {"criterion": (1 - entropy / np.log(168)) * (1 - margin)}
    model = DynamicObserver(rule="entropy_threshold", grid=dynbci.Grid(-42, 42, 168), parameters=fixed)
    trials = dynbci.simulate(model, BASE | fixed, DESIGN, repeats=8)
    assert ("knife edge" in " ".join(dynbci.fit(model, trials, workers=1).warnings)) == warned


def test_narrow_posteriors_are_refitted_on_finer_cells():
    model = replace(STATIC, grid=dynbci.Grid(-30, 30, 10))
    found = dynbci.fit(model, dynbci.simulate(STATIC, BASE | {"sigma_v": 2}, DESIGN, repeats=20))
    assert found.model.refinement >= 2
    assert len(found.grid) == 10 * found.model.refinement


def narrowness(belief, offset):
    return 1 / (offset + belief.sd)


def softmax(belief, temperature):
    weights = belief.button_masses ** (1 / temperature)
    return weights / weights.sum(axis=-1, keepdims=True)


OWN_RULE = dynbci.Rule(narrowness, criterion=(0, 1), parameters={"offset": (0.5, 2)})
OWN_READOUT = dynbci.Readout(softmax, returns="probabilities", parameters={"temperature": (0.2, 2)})


def test_plugins_work_in_simulator_solver_fit_and_store(tmp_path):
    model = replace(MODEL, rule=OWN_RULE, readout=OWN_READOUT, parameters={"offset": 1, "mu_p": 1, "sigma_p": 14})
    params = TRUTH | {"criterion": 0.23, "temperature": 0.5}
    assert agreement(model, params) > 1e-3
    trials = dynbci.simulate(model, params, DESIGN, repeats=20)
    found = dynbci.fit(model, trials, workers=1)
    assert found.log_likelihood > dynbci.log_likelihood(model, params, trials)
    found.save(tmp_path / "own.h5")
    without = dynbci.load_fit(tmp_path / "own.h5")
    assert (without.params, without.model.name) == (found.params, model.name)
    with pytest.raises(InputError, match="plugins="):
        dynbci.log_likelihood(without.model, without.params, trials)
    assert dynbci.load_fit(tmp_path / "own.h5", plugins=[OWN_RULE, OWN_READOUT]).model == model


def test_a_fit_is_saved_even_if_its_predictions_are_too_large(fit, tmp_path, monkeypatch):
    monkeypatch.setattr("dynbci.errors.MAX_NUMBERS", 1000)
    replace(fit).save(tmp_path / "fit.h5")
    monkeypatch.undo()
    xr.testing.assert_equal(dynbci.load_fit(tmp_path / "fit.h5").predictions, fit.predictions)


def test_a_plugin_that_cannot_reach_another_process_is_fitted_here(trials):
    lock = threading.Lock()

    def guarded(belief):
        with lock:
            return belief.mean

    found = dynbci.fit(replace(STATIC, readout=guarded), trials, workers=2)
    assert found.params == dynbci.fit(STATIC, trials).params


def test_a_saved_fit_opens_whole(fit, tmp_path):
    odd = replace(fit, trials=fit.trials.assign({"m/s": fit.trials.s_a * 2}))
    odd.save(path := tmp_path / "fit.h5")
    loaded = dynbci.load_fit(path)
    assert repr(loaded) == repr(fit)
    assert (loaded.model, loaded.fingerprint, loaded.bounds) == (MODEL, fit.fingerprint, fit.bounds)
    np.testing.assert_array_equal(loaded.trials["m/s"], fit.trials.s_a * 2)
    xr.testing.assert_equal(loaded.predictions, fit.predictions)
    with xr.open_dataset(path, engine="h5netcdf") as stored:
        assert stored.attrs["format_version"] == 2
        assert stored.estimate.sel(parameter="sigma_a") == fit.params["sigma_a"]
    with pytest.raises(InputError, match="exists"):
        fit.save(path)
    assert [file.name for file in tmp_path.iterdir()] == ["fit.h5"]


def test_simulation_repeats_and_its_trajectories_obey_the_rule():
    trials = dynbci.simulate(MODEL, TRUTH, SMALL, repeats=3, seed=4, trajectories=True)
    xr.testing.assert_equal(trials.rt, dynbci.simulate(MODEL, TRUTH, SMALL, repeats=3, seed=4).rt)
    sensory = {name: TRUTH[name] for name in ("sigma_a", "sigma_v", "p_common", "mu_p", "sigma_p")}
    for index in range(0, 96, 5):
        trial = trials.isel(trial=index)
        posterior, stops = dynbci.GridPosterior(SMALL, **sensory, report=str(trial.report.item())), []
        for sample in range(trial.samples.item()):
            before = posterior.certainty
            posterior.update(
                *(None if np.isnan(x) else x for x in (trial.x_a.values[sample], trial.x_v.values[sample]))
            )
            np.testing.assert_allclose(trial.posterior[sample], posterior.probabilities, atol=1e-5)
            stops.append(posterior.certainty - before <= TRUTH["criterion"])
        assert not any(stops[:-1])
        assert stops[-1] or trial.forced


def test_no_global_random_state_is_touched(trials):
    before = global_random_state()
    dynbci.goodness_of_fit(dynbci.fit(STATIC, trials))
    dynbci.simulate(MODEL, TRUTH, DESIGN, 1)
    assert global_random_state() == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sigma_a": -1}, "sigma_a must be above 0"),
        ({"p_common": 1.2}, "p_common must be between 0 and 1"),
        ({"mu_p": np.nan}, "mu_p must be a finite"),
        ({"sigma_x": 1}, "Unknown parameter 'sigma_x'"),
        ({"criterion": None}, "No value for criterion"),
        ({"sigma_a[low]": 1}, "does not vary"),
        ({"latency_median[a]": 1}, "Unknown level"),
    ],
)
def test_bad_parameters(change, message):
    with pytest.raises(InputError, match=message):
        dynbci.predict(MODEL, TRUTH | change, SMALL)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rule": "entropy"}, "Unknown rule 'entropy'.*entropy_change"),
        ({"sample_duration": 0}, "sample_duration must be above 0"),
        ({"sample_duration": 0.001}, "the limit is 512"),
        ({"leak": 0.2}, "leak is True or False"),
        ({"leak": True, "parameters": {"leak": 1}}, "leak must be between"),
        ({"urgency": True, "sample_duration": 2.5}, "more than one sample"),
        ({"rule": "causal_threshold", "readout": "fusion"}, "makes no sense"),
        ({"parameters": {"sigma_a": (3, 1)}}, "low before high"),
        ({"by": {"speed": ["block"]}}, "Unknown parameter"),
    ],
)
def test_bad_models(settings, message):
    with pytest.raises(InputError, match=message):
        DynamicObserver(**settings)


@pytest.mark.parametrize(
    ("function", "message"),
    [(lambda b: b.peak * np.nan, "NaN"), (lambda b: b.peak > 0.1, "continuous"), (lambda b: b.peak.max(), "shape")],
)
def test_bad_rules(function, message):
    with pytest.raises(InputError, match=message):
        dynbci.predict(DynamicObserver(rule=function), TRUTH, SMALL)


def test_too_large_a_simulation_is_refused():
    with pytest.raises(InputError, match="too many for memory"):
        dynbci.simulate(MODEL, TRUTH, DESIGN, repeats=10**9)


def test_importing_the_command_line_loads_no_numerics():
    script = (
        "import sys, dynbci.cli as c; [c.main.get_command(None, n) for n in c.COMMANDS]; print('numpy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "False\n"


def test_simulating_and_predicting_load_no_statistics():
    script = "import sys, dynbci; dynbci.simulate, dynbci.predict, dynbci.load_fit; print('scipy.stats' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "False\n"


def test_a_fit_finds_a_criterion_at_which_only_a_few_trials_go_on():
    model = DynamicObserver(rule="map_threshold", readout="mean", sample_duration=0.625)
    truth = TRUTH | {"criterion": 0.028}
    trials = dynbci.simulate(model, truth, DESIGN, repeats=40, seed=1)
    assert 1.01 < trials["samples"].mean() < 1.15
    strategy = strategy_for(likelihood := bind(model, trials))
    (known,) = strategy.known_optima()
    (better,) = strategy.improvements(known)
    assert likelihood.log_likelihood(likelihood.space.params(better)) > known.value + 1


def test_the_likelihood_of_the_rts_is_at_the_fits_resolution(trials):
    found = dynbci.fit(MODEL, trials, effort=0, starts=[TRUTH], resolution=0.4, workers=1)
    predicted = dynbci.predict(MODEL, found.params, DESIGN, resolution=found.resolution)
    due = (frequencies(trials, predicted).sum(-1) * np.log(predicted.sum("response").values)).sum()
    assert found.diagnostics["log_likelihood_rt"] == pytest.approx(due, abs=1e-6)


def test_a_users_function_with_a_built_in_name_is_not_taken_for_the_built_in_one():
    def gamma(time, duration):
        return np.minimum(time / duration, 1)

    def gaussian(locations):
        return np.exp(-abs(locations) / 5)

    own = dynbci.Latency(gamma, draw=lambda rng, size, duration: rng.uniform(0, duration, size))
    assert StaticObserver(prior=gaussian).name != StaticObserver().name
    assert not DynamicObserver(latency=own).nests(StaticObserver("map", latency=own))
    assert DynamicObserver(latency="gamma").nests(StaticObserver("map", latency="gamma"))


def test_no_parameter_varies_by_a_finer_name_for_the_response(trials):
    model, rng = replace(STATIC, by={"sigma_a": ["heard"]}), np.random.default_rng(0)
    coin = rng.integers(2, size=trials.sizes["trial"])
    finer = [f"{response} {side}" for response, side in zip(trials["response"].values, coin, strict=True)]
    with pytest.raises(InputError, match="No parameter can vary by 'heard'"):
        dynbci.log_likelihood(model, BASE, trials.assign(heard=("trial", np.array(finer, object))))
    shuffled = trials.assign(heard=("trial", rng.permutation(np.array(finer, object))))
    assert dynbci.log_likelihood(model, BASE, shuffled) == pytest.approx(dynbci.log_likelihood(STATIC, BASE, trials))


@pytest.mark.parametrize(
    ("rule", "values", "earlier"),
    [
        ("map_threshold", (12, 5, 0.6, 0.07), (7.9, 3.37, 0.41, 0.0601, 0.6)),
        ("entropy_threshold", (14, 6, 0.5, 0.33), (12, 5.03, 0.27, 0.294, 0.3)),
    ],
)
def test_a_least_latency_does_not_stand_in_for_the_first_samples(rule, values, earlier):
    """Stopping whole samples `earlier`, with a least latency to make up for it, is a local optimum."""
    model, names = DynamicObserver(rule), ("sigma_a", "sigma_v", "p_common", "criterion", "latency_shift")
    truth = BASE | {"sigma_p": 20, "latency_median": 0.4} | dict(zip(names, values, strict=False))
    likelihood = bind(model, dynbci.simulate(model, truth, PAPER, repeats=16, seed=1))
    space, strategy = likelihood.space, strategy_for(likelihood)
    trapped = strategy.full_climb(space.coordinates(space.resolve(truth | dict(zip(names, earlier, strict=True)))))
    freed = max((strategy.full_climb(x) for x in strategy.aliases(trapped.x)), key=lambda end: end.value)
    at_truth = likelihood.log_likelihood(space.resolve(truth), strategy.coarse)
    assert trapped.value < at_truth < freed.value
    assert space.params(freed.x)["latency_shift"] < 0.15
