import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.stats import entropy

import dynbci
from dynbci import Design, InputError, StaticObserver
from dynbci.cli import main

LOCATIONS = [-9, -3, 3, 9]
DESIGN = Design(LOCATIONS, timed=False)
FIXED = {"mu_p": 0, "sigma_p": 15, "lapse": 0.05}
PARAMS = {"sigma_a": 6, "sigma_v": 2.5, "p_common": 0.85}
TRUTH, FUSION = (StaticObserver(readout, parameters=FIXED) for readout in ("mean", "fusion"))


@pytest.fixture(scope="module")
def plan():
    return dynbci.plan_experiment(TRUTH, PARAMS, FUSION, DESIGN)


def divergences(model, params, rival, rival_params, design):
    p, q = (dynbci.predict(*pair, design).values for pair in ((model, params), (rival, rival_params)))
    return entropy(p.reshape(len(p), -1), q.reshape(len(q), -1), axis=1)


def test_information_is_the_least_divergence_from_the_rival(plan):
    found = divergences(TRUTH, PARAMS, FUSION, plan.rival.params, DESIGN)
    table = DESIGN.conditions.merge(plan.conditions)
    np.testing.assert_allclose(table["mean"], found, atol=1e-4)
    assert plan.per_trial == pytest.approx(found.mean(), rel=1e-3)
    for key in plan.rival.free:
        for factor in (0.95, 1.05):
            moved = plan.rival.params | {key: plan.rival.params[key] * factor}
            assert divergences(TRUTH, PARAMS, FUSION, moved, DESIGN).mean() > plan.per_trial


def test_the_largest_disparities_tell_causal_inference_from_fusion(plan):
    best = plan.conditions.nlargest(2, "share")
    assert ((best["s_a"] - best["s_v"]).abs() == 18).all()
    assert plan.conditions["share"].sum() == pytest.approx(1)


def test_the_lead_matches_simulated_experiments(plan):
    repeats, runs, leads = 4, 30, []
    for seed in range(runs):
        trials = dynbci.simulate(TRUTH, PARAMS, DESIGN, repeats, seed)
        own, other = (
            dynbci.fit(model, trials, effort=0, starts=[start])
            for model, start in ((TRUTH, PARAMS), (FUSION, plan.rival.params))
        )
        leads.append((other.bic - own.bic) / 2)
    mean, sd = plan.advantage(repeats * len(DESIGN))
    assert np.mean(leads) == pytest.approx(mean, abs=3 * sd / math.sqrt(runs))
    assert np.std(leads, ddof=1) == pytest.approx(sd, rel=3 / math.sqrt(2 * runs))


def test_the_needed_numbers_are_the_least_that_meet_the_goal(plan):
    plan = replace(plan, conditions=plan.conditions.assign(mean=0.01, variance=0.02))
    assert plan.power(plan.trials_needed) >= 0.8 > plan.power(plan.trials_needed - len(DESIGN))
    trials = plan.trials_needed * 0.7
    people = plan.participants_needed(trials)
    assert plan.group_power(trials, people) >= 0.8 > plan.group_power(trials, people - 1)


def test_a_certain_group_needs_what_compare_needs(plan):
    people = plan.participants_needed(100_000)
    pxp = [
        dynbci.compare(pd.DataFrame({"a": [99.0] * n, "b": 0.0})).table.loc["a", "pxp"] for n in (people - 1, people)
    ]
    assert pxp[0] <= 0.95 < pxp[1]


def test_models_that_predict_alike_are_never_told_apart():
    alone = Design(conditions={"s_a": LOCATIONS}, reports=["A"], timed=False)
    plan = dynbci.plan_experiment(TRUTH, PARAMS, StaticObserver("selection", parameters=FIXED), alone)
    assert plan.per_trial < 1e-6
    assert plan.trials_needed is None
    assert "more than 1,000,000 trials" in repr(plan)


def test_a_rival_that_nests_the_truth_loses_only_by_its_charge():
    plan = dynbci.plan_experiment(FUSION, {"sigma_a": 6, "sigma_v": 2.5}, TRUTH, DESIGN)
    assert plan.advantage(1000)[0] == pytest.approx(math.log(1000) / 2 - 0.5, abs=0.02)
    assert plan.warnings


def test_an_unbalanced_timed_design_is_weighed_by_its_repeats():
    conditions = {"s_a": [-9, 9, 3], "s_v": [9, 9, np.nan], "report": "A", "repeats": [6, 3, 1]}
    design = Design(conditions=conditions, buttons=LOCATIONS, bins=16)
    params, rival = PARAMS | {"latency_median": 1.6, "latency_shape": 0.5}, StaticObserver("fusion", parameters=FIXED)
    plan = dynbci.plan_experiment(TRUTH, params, rival, design, evidence="aic")
    np.testing.assert_allclose(plan.conditions["weight"], [0.6, 0.3, 0.1], rtol=1e-4)
    # A late trial's button is censored, so the late bin counts as one cell.
    p, q = (dynbci.predict(*pair, design).values for pair in ((TRUTH, params), (rival, plan.rival.params)))
    p, q = (np.column_stack([x[:, :-1].reshape(3, -1), x[:, -1].sum(1)]) for x in (p, q))
    assert plan.per_trial == pytest.approx(entropy(p, q, axis=1) @ [0.6, 0.3, 0.1], rel=1e-3)
    assert plan.advantage(100)[0] == pytest.approx(100 * plan.per_trial - 0.5)
    assert len(dynbci.plot_information(plan).axes) == 2


@pytest.mark.parametrize("goal", [{"power": 1}, {"threshold": 0.5}, {"evidence": "loo"}, {"seed": -1}])
def test_impossible_goals_are_refused(goal):
    with pytest.raises(InputError, match=next(iter(goal))):
        dynbci.plan_experiment(TRUTH, PARAMS, FUSION, DESIGN, **goal)


def test_the_command_plans_from_a_stored_fit(tmp_path):
    fit = dynbci.fit(TRUTH, dynbci.simulate(TRUTH, PARAMS, DESIGN, 20))
    fit.save(tmp_path / "fit.h5")
    rival = "--observer static --readout fusion --fix mu_p=0 --fix sigma_p=15 --fix lapse=0.05"
    command = ["plan", str(tmp_path / "fit.h5"), "--rival", rival, "--repeats", "50", "--out", str(tmp_path)]
    run = CliRunner().invoke(main, command)
    assert run.exit_code == 0, run.output
    expected = dynbci.plan_experiment(TRUTH, fit.params, FUSION, DESIGN).advantage(1600)[0]
    assert pd.read_csv(tmp_path / "plan.csv")["advantage"].item() == pytest.approx(expected, rel=1e-3)
    assert (tmp_path / "information.pdf").read_bytes().startswith(b"%PDF")
    assert "exists" in CliRunner().invoke(main, command).output


@pytest.mark.parametrize(("rival", "message"), [("static/none", "Choose from"), ("--colour red", "In --rival")])
def test_the_command_explains_a_bad_rival(rival, message):
    run = CliRunner().invoke(main, ["plan", "--rival", rival])
    assert run.exit_code == 1
    assert message in run.output
