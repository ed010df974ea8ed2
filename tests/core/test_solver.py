"""The solver against the independent simulator, closed forms and its own convergence."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from core_tools import BASE, PAPER, SMALL, agreement
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import lognorm, norm

import dynbci
from dynbci import Design, DynamicObserver, StaticObserver
from dynbci.engines import ramps, survival
from dynbci.estimation.api import bind_design
from dynbci.observers.options import OPTIONS, WAITS

CRITERIA = dict(
    map_threshold=0.075,
    map_change=0.008,
    entropy_threshold=0.33,
    entropy_change=0.03,
    map_absolute_change=0.008,
    entropy_absolute_change=0.03,
    causal_threshold=0.7,
    confidence_threshold=0.6,
    optimal=0.1,
)


def dynamic(rule="entropy_change", readout="map", values=None, design=SMALL, **options):
    return (
        DynamicObserver(rule=rule, readout=readout, **options),
        BASE | {"criterion": CRITERIA[rule]} | (values or {}),
        design,
    )


def static(readout, values=None, design=SMALL, **options):
    return StaticObserver(readout=readout, **options), BASE | {"sigma_a": 6, "sigma_v": 2} | (values or {}), design


def design(**options):
    return Design(**{"locations": [-9, -3, 3, 9], "bins": 8} | options)


MOTOR = {"motor_noise": 1.5}
CONTINUOUS = design(response="continuous", response_range=(-15, 15), bins=4)
FREE_LOCATIONS = pd.DataFrame(np.random.default_rng(0).uniform(-10, 10, (40, 2)), columns=["s_a", "s_v"]).assign(
    report="A"
)
TWO_BUMPS = dynbci.LocationPrior(
    lambda s, gap: (norm.pdf(s, -gap, 3) + norm.pdf(s, gap, 3)) * (abs(s) < 14), parameters={"gap": (1, 9)}
)

CASES = {rule: dynamic(rule) for rule in CRITERIA} | {
    "mean": dynamic(readout="mean"),
    "sampling": dynamic(readout="sampling", values={"n_samples": 3.5}),
    "selection": dynamic(readout="selection"),
    "gamma latency": dynamic(latency="gamma"),
    "odd duration": dynamic(sample_duration=0.37, deadline=1.5),
    "shift and disparity": dynamic(
        latency_shift=True, latency_disparity=True, values={"latency_shift": 0.2, "latency_disparity": 0.5}
    ),
    "fusion": dynamic("map_threshold", values={"p_common": 1}),
    "segregation": dynamic("map_threshold", values={"p_common": 0}),
    "leak": dynamic(leak=True, values={"leak": 0.2}),
    "leaky threshold": dynamic("entropy_threshold", leak=True, values={"leak": 0.1}),
    "noisy change": dynamic(stop_noise=True, values={"stop_noise": 0.01}),
    "noisy threshold": dynamic("map_threshold", stop_noise=True, values={"stop_noise": 0.01}),
    "noisy absolute": dynamic("entropy_absolute_change", stop_noise=True, values={"stop_noise": 0.02}),
    "urgent threshold": dynamic("map_threshold", urgency=True, values={"urgency": 0.4}),
    "urgent change": dynamic(urgency=True, values={"urgency": 0.5}),
    "short stimulus": dynamic(stimulus_duration=0.7),
    "short and urgent": dynamic("map_threshold", stimulus_duration=0.7, urgency=True, values={"urgency": 0.3}),
    "short and noisy": dynamic("map_threshold", stimulus_duration=0.7, stop_noise=True, values={"stop_noise": 0.004}),
    "short and leaky": dynamic(
        "entropy_absolute_change", stimulus_duration=0.7, leak=True, values={"leak": 0.2, "criterion": 0.016}
    ),
    "leaky after the stimulus": dynamic(
        "map_threshold", "mean", {"leak": 0.4, "sigma_v": 1.0, "criterion": 0.1}, stimulus_duration=0.6, leak=True
    ),
    "a flash": dynamic("causal_threshold", "mean", stimulus_duration=0.1),
    "short and confident": dynamic(
        "confidence_threshold", "mean", {"urgency": 0.2}, stimulus_duration=0.7, urgency=True
    ),
    "noisy confidence": dynamic("confidence_threshold", "mean", {"stop_noise": 0.02}, stop_noise=True),
    "slips and bias": dynamic(slips=True, bias=True, values={"slip": 0.2, "bias_a": 2, "bias_v": -1}),
    "warp": dynamic(warp=True, values={"warp_alpha": 0.5, "warp_power": 0.8}),
    "uneven buttons": dynamic(design=design(buttons=[-12, -2, 1, 7, 10])),
    "free locations": dynamic(design=Design(conditions=FREE_LOCATIONS, buttons=[-8, 0, 8], bins=8)),
    "choice only": dynamic(design=design(timed=False)),
    "unity alone": dynamic("causal_threshold", design=design(response="none", unity=True)),
    "both reports": dynamic(design=design(both=True, unity=True)),
    "continuous": dynamic(readout="mean", values=MOTOR, design=CONTINUOUS),
    "own prior": (
        StaticObserver(readout="map", prior=TWO_BUMPS),
        {k: v for k, v in BASE.items() if k[-2:] != "_p"} | {"gap": 6},
        SMALL,
    ),
    "uniform latency": (
        DynamicObserver(latency="uniform"),
        {k: v for k, v in BASE.items() if "latency" not in k} | {"criterion": 0.03},
        SMALL,
    ),
    "one sample": static("sampling", {"n_samples": 1}),
    "many samples": static("sampling", {"n_samples": 100}),
    "exact inference": static("sampling", {"n_samples": np.inf}),
    "matching with unity": static("matching", design=design(both=True, unity=True, timed=False)),
    "motor noise on buttons": static("mean", MOTOR, design(both=True), motor_noise=True),
    "noisy map on buttons": dynamic(values=MOTOR, motor_noise=True),
    "own cutoffs": static("selection", {"cutoff": 0.3, "unity_cutoff": 0.6}, design(unity=True), cutoffs=True),
    "matched unity alone": static("selection", design=design(unity=True), unity="matching"),
    "threshold unity alone": static(
        "matching", MOTOR, design(unity=True, response="continuous", timed=False), unity="threshold"
    ),
    "continuous map": static("map", MOTOR, CONTINUOUS),
    "continuous pair": static(
        "selection",
        MOTOR,
        design(response="continuous", response_range=(-15, 15), both=True, unity=True, timed=False, locations=[-6, 6]),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_solver_agrees_with_simulator(case):
    assert agreement(*CASES[case]) > 1e-3


def test_the_comparison_notices_a_small_difference(monkeypatch):
    simulate = dynbci.simulate
    monkeypatch.setattr(
        dynbci, "simulate", lambda model, params, *a, **k: simulate(model, params | {"criterion": 0.031}, *a, **k)
    )
    assert agreement(*dynamic()) < 1e-3


def test_segregated_mean_matches_its_closed_form():
    model, params = StaticObserver(readout="segregation", grid=dynbci.Grid(-100, 100, 400)), BASE | {"p_common": 0}
    p = dynbci.predict(model, params, PAPER, resolution=2).isel(condition=3)
    weight = 14**2 / (14**2 + 10**2)
    borders = [-np.inf, *range(-18, 19, 6), np.inf]
    choices = np.diff(norm.cdf(borders, weight * p.s_a.item() + (1 - weight) * 1, weight * 10))
    rts = np.diff(lognorm.cdf([*np.linspace(0, 2.5, 65), np.inf], 0.25, scale=0.4))
    assert p.report == "A"
    np.testing.assert_allclose(p, 0.98 * np.outer(rts, choices) + 0.02 / (65 * 8), atol=3e-5)


def order_of_convergence(model, params, exact):
    resolutions = [0.5, 0.7, 1, 1.4, 2]
    errors = [float(abs(dynbci.predict(model, params, SMALL, resolution=r) - exact).sum()) for r in resolutions]
    return -np.polyfit(np.log(resolutions), np.log(errors), 1)[0]


@pytest.mark.parametrize(
    ("rule", "readout"), [("map_threshold", "map"), ("entropy_change", "mean"), ("confidence_threshold", "mean")]
)
def test_the_error_is_of_second_order_and_with_hard_boundaries_is_not(rule, readout, monkeypatch):
    model, params, _ = dynamic(rule, readout, sample_duration=0.625)
    exact = dynbci.predict(model, params, SMALL, resolution=5)
    assert 0.5 * abs(dynbci.predict(model, params, SMALL) - exact).sum(["rt", "response"]).mean() < 0.001
    assert order_of_convergence(model, params, exact) > 2
    monkeypatch.setattr(survival, "_steps", survival._steps.py_func)
    for module in (ramps, survival):
        monkeypatch.setattr(module, "above", lambda margins, noise, jumps: (margins > 0).astype(np.float32))
    assert order_of_convergence(model, params, exact) < 1.8


def test_the_rule_on_causal_structure_resolves_its_thin_bands():
    model, params = DynamicObserver(rule="causal_threshold"), BASE | {"sigma_a": 14, "sigma_p": 18, "criterion": 0.8}
    usual, fine = (dynbci.predict(model, params, PAPER, resolution=r) for r in (1, 2))
    assert 16 * (fine * np.log(fine / usual)).sum() < 1


@pytest.mark.parametrize(
    "option", [name for name, option in OPTIONS.items() if option.parts and name != "sampling_time"]
)
def test_an_option_that_is_off_changes_nothing(option):
    plain, params = DynamicObserver(readout="selection", response_stage="plain"), dynamic()[1]
    larger, design = replace(plain, **{option: True}), dynbci.Design([-9, -3, 3, 9], bins=16, unity=True)
    assert larger.nests(plain)
    assert not plain.nests(larger)
    off, without = larger.embed(plain, params), dynbci.predict(plain, params, design)
    np.testing.assert_allclose(dynbci.predict(larger, off, design), without, atol=1e-7)
    # The waits for the stimuli need onsets, and have a test of their own.
    for name in larger.declared.keys() - plain.declared.keys() - set(WAITS):
        on = off | {name: 0.3}
        assert abs(dynbci.predict(larger, on, design) - without).max() > 1e-4, name


@pytest.mark.parametrize("rule", CRITERIA)
def test_every_rule_nests_the_static_model(rule):
    small, params, _ = static("map")
    model = DynamicObserver(rule=rule)
    assert model.nests(small)
    np.testing.assert_allclose(
        dynbci.predict(model, model.embed(small, params), SMALL), dynbci.predict(small, params, SMALL), atol=1e-6
    )


def test_far_cues_under_forced_fusion_do_not_underflow():
    for p_common in (1, 1 - 1e-15):
        params = BASE | {"sigma_a": 0.5, "sigma_v": 0.5, "p_common": p_common, "lapse": 0}
        p = dynbci.predict(StaticObserver(readout="mean"), params, PAPER).sum("rt")
        far = p.isel(condition=((p.s_a == -21) & (p.s_v == 15) & (p.report == "A")).values)
        assert far.sel(response=-3 if p_common == 1 else -21).item() == pytest.approx(1, abs=1e-4)


def test_units_do_not_matter():
    model, params, _ = dynamic()
    moved = {name: params[name] * 0.01 for name in ("sigma_a", "sigma_v", "sigma_p")} | {"mu_p": 1000.01}
    elsewhere = dynbci.predict(model, params | moved, design(locations=[999.91, 999.97, 1000.03, 1000.09]))
    np.testing.assert_allclose(elsewhere.values, dynbci.predict(model, params, design()).values, atol=2e-4)


def test_predicted_confidence_matches_simulated():
    model, params, _ = dynamic(values={"lapse": 0})
    predicted = dynbci.predict_confidence(model, params, SMALL)
    mean = (predicted.confidence * predicted.probability).sum(["rt", "response"])
    trials = dynbci.simulate(model, params, SMALL, repeats=1500, confidence=True)
    np.testing.assert_allclose(trials.confidence.values.reshape(-1, 1500).mean(1), mean, atol=0.015)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    st.sampled_from(list(CRITERIA)),
    st.sampled_from(["map", "mean", "matching"]),
    st.lists(st.sampled_from([0.0, 1.0]) | st.floats(0, 1), min_size=15, max_size=15),
)
def test_any_corner_gives_a_distribution(rule, readout, x):
    model = DynamicObserver(rule=rule, readout=readout, sample_duration=0.625)
    p = dynbci.predict(model, bind_design(model, SMALL).space.params(np.array(x)), SMALL)
    assert p.min() > 0
    np.testing.assert_allclose(p.sum(["rt", "response"]), 1, atol=1e-9)
