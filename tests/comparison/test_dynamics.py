"""Dynamic against static, and the accounts of decision time, like for like."""

from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from core_tools import BASE

import dynbci
from dynbci.data.trials import split_participants
from dynbci.estimation.api import bind_design
from dynbci.workflows.recover import _of_study

DESIGN = dynbci.Design([-9, 0, 9], bins=16)
QUICK = {"rule": "entropy_change", "readout": "mean", "sample_duration": 0.625}
DYNAMIC, TWIN, GUARD = "entropy_change/mean/0.625s", "static/mean", "static/mean+latency_disparity"


@pytest.fixture(scope="module")
def scored():
    """A study of ten participants in which each model has the given log-likelihood, and equally many parameters."""
    model, family = dynbci.StaticObserver("mean"), dynbci.make_family(DESIGN, **QUICK)
    trials = xr.concat([dynbci.simulate(model, BASE, DESIGN, 5, participant=f"s{n}") for n in range(10)], "trial")
    parts = split_participants(trials)
    fit = dynbci.fit(model, parts["s0"], effort=0, starts=[BASE])

    def study(scores, usual_stop_share=0.5):
        def one(name, own):
            share = {"usual_stop_share": usual_stop_share}
            return replace(
                fit, trials=own, model=family.models[name], log_likelihood=scores.get(name, -50), diagnostics=share
            )

        return dynbci.StudyResult(
            trials, family, {who: {n: one(n, own) for n in family.models} for who, own in parts.items()}
        )

    return study


def lead(study, factor="dynamics"):
    evidence = study.compare(factor).log_evidence.iloc[0]
    return evidence["dynamic"] - evidence["static"]


def test_a_restricted_family_has_its_twin_guard_and_rival_accounts():
    family = dynbci.make_family(DESIGN, **QUICK)
    assert family.rivals == {DYNAMIC: (TWIN, GUARD)}
    assert set(family.table["account"]) == {"dynamic", "static", "sampling time", "race"}
    assert "optimal" in set(dynbci.make_family(DESIGN).table["account"])


def test_the_race_varies_by_what_the_others_do():
    design = dynbci.Design([-9, 0, 9], factors={"noise": ["low", "high"], "cue": ["fast", "sure"]})
    race = dynbci.make_family(design, by={"sigma_a": ["noise"], "criterion": ["cue"]}, **QUICK).models["race"]
    assert race.by == {**dict.fromkeys(["weight_a", "crossmodal_a", "width_a"], ("noise",)), "bound": ("cue",)}


def test_poor_static_models_do_not_hand_over_the_win(scored):
    assert lead(scored({DYNAMIC: 0, TWIN: 0})) == pytest.approx(0)
    assert lead(scored({DYNAMIC: 7, TWIN: 0, GUARD: 9})) == pytest.approx(-2)


@pytest.mark.parametrize("factor", ["dynamics", "account"])
def test_a_collapsed_fit_never_counts_for_dynamic(scored, factor):
    assert lead(scored({DYNAMIC: 20, TWIN: 0}), factor) >= 20
    assert lead(scored({DYNAMIC: 20, TWIN: 0}, usual_stop_share=0.99), factor) < 0


def test_static_participants_with_a_long_latency_are_static():
    truth = BASE | {"latency_median": 0.9}
    people = [dynbci.simulate(dynbci.StaticObserver("mean"), truth, DESIGN, 12, participant=name) for name in "ab"]
    family = dynbci.make_family(DESIGN, **QUICK)
    models = [family.models[name] for name in (DYNAMIC, TWIN, GUARD)]
    evidence = dynbci.run_study(xr.concat(people, "trial"), models=models, workers=1).compare("dynamics").log_evidence
    assert np.all(evidence["static"] > evidence["dynamic"])


def test_the_guard_can_wait_for_its_stimuli():
    rows = [
        {"s_a": 9, "s_v": 0, "report": "A", "onset_a": a, "onset_v": v} for a, v in [(0, 0), (0.5, 0.25), (0.25, 1)]
    ]
    design = dynbci.Design(conditions=rows, buttons=[-9, 0, 9], bins=10)
    guard = dynbci.DynamicObserver(**QUICK).static_rivals()[1]
    params = BASE | {"lapse": 0, "latency_disparity": 0, "latency_onset": 1, "latency_lag": 2}
    rts = dynbci.predict(guard, params, design).sum("response").values
    # The waits are 0, 0.25 + 2 x 0.25 and 0.25 s, and a bin is 0.25 s.
    np.testing.assert_allclose([rts[1, 3:8], rts[2, 1:6]], [rts[0, :5]] * 2, atol=1e-9)
    assert "latency_onset[A]" not in bind_design(guard, DESIGN).space.keys


def without(study, participant, model):
    own = {name: fit for name, fit in study.fits[participant].items() if name != model}
    return replace(study, fits=study.fits | {participant: own})


@pytest.mark.parametrize(
    ("failed", "short"),
    [
        ("race", ["account", "model"]),
        ("static/sampling", ["account", "model"]),
        (GUARD, ["dynamics", "account", "model"]),
        (DYNAMIC, ["dynamics", "account", "model"]),
    ],
)
def test_a_failed_fit_leaves_its_participant_out_of_the_comparisons_that_need_it(scored, failed, short):
    whole = scored({DYNAMIC: -10, TWIN: -12, GUARD: -11})
    study = without(whole, "s3", failed)
    for factor, found in study.comparisons().items():
        expected = whole.compare(factor).log_evidence.drop(index=["s3"] * (factor in short))
        assert found.log_evidence.equals(expected)
        assert any("participants: s3" in text for text in found.warnings) == (factor in short)
    named = ", ".join(short).replace("model", "single models")
    assert (
        f"For lack of evidence, the comparisons by bic of {named} leave out these participants: s3." in study.warnings
    )


def test_a_recovery_counts_each_simulation_that_has_the_models_of_a_factor(scored):
    study = without(scored({DYNAMIC: -10, TWIN: -12}), "s3", "race")
    recovery = dynbci.Recovery(
        study.family, {who: (DYNAMIC, study.fits[who][DYNAMIC].params) for who in study.fits}, [study]
    )
    assert recovery.confusion("dynamics").loc["dynamic", "dynamic"] == 10
    assert recovery.confusion().loc[DYNAMIC, DYNAMIC] == 9


def test_the_recovery_of_a_study_sets_dynamic_models_against_the_same_rivals(scored):
    study = scored({})
    assert _of_study(study, "all", [])[1].rivals == study.family.rivals == {DYNAMIC: (TWIN, GUARD)}
