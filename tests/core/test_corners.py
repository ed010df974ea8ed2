"""The far corners of the default ranges, where boundaries are thin, parallel or abrupt."""

import tracemalloc

import numpy as np
import pytest
from core_tools import BASE, LOCATIONS, PAPER, agreement

import dynbci
from dynbci.data.task import Task
from dynbci.engines import ramps, simulator
from dynbci.engines.outcomes import Queries, solve_continuous
from dynbci.engines.stimuli import Stimuli
from dynbci.observers.grid import Layout, World
from dynbci.observers.process import Process, Sense

NAMES = ("sigma_a", "sigma_v", "p_common", "mu_p", "sigma_p", "criterion")
CORNERS = {
    "the criterion on top of a ridge": ("map_threshold", "map", (1.81, 2.4, 0.05, 3.24, 46, 0.283)),
    "posteriors narrower than a cell": ("map_threshold", "map", (0.42, 336, 0.514, 16.3, 78.4, 0.971)),
    "a change that hardly varies": ("map_change", "mean", (0.452, 51.3, 0.331, 36.4, 5.57, 0.142)),
    "very unequal noise": ("entropy_threshold", "mean", (0.42, 21.1, 0.824, -17, 91.7, 0.464)),
    "several buttons in a cell": ("map_threshold", "map", (336, 42.9, 0.216, -31.5, 20.6, 0.0146)),
    "a blind reported sense": ("entropy_change", "map", (6.98, 205, 0.274, -37, 15, 0.027)),
    "forced fusion": ("map_threshold", "map", (54.9658, 56.7279, 1.0, -0.856922, 43.8192, 0.0102366)),
    "the other cue settles the answer": ("entropy_threshold", "map", (203.8, 5.717, 0.224, -42, 53.9, 0.599)),
    "a narrow prior far away": ("entropy_change", "map", (1.83166, 0.593146, 1.0, -28.8538, 3.89114, 0.0387371)),
}


def corner(name):
    rule, readout, values = CORNERS[name]
    params = BASE | dict(zip(NAMES, values, strict=True))
    return dynbci.DynamicObserver(rule=rule, readout=readout), params, PAPER


@pytest.mark.parametrize("name", CORNERS)
def test_the_expected_error_of_2048_trials_is_under_one_nat(name):
    usual, fine = (dynbci.predict(*corner(name), resolution=r) for r in (1, 2.3))
    assert 16 * (fine * np.log(fine / usual)).sum() < 1


@pytest.mark.parametrize("name", CORNERS)
def test_a_corner_agrees_with_the_simulator(name):
    assert agreement(*corner(name)) > 1e-3


def test_faint_evidence_is_not_lost_in_rounding():
    """The posterior is Gaussian, so its peak is known. From sample to sample, its rise falls by 2e-9."""
    model = dynbci.DynamicObserver(rule="map_change", readout="mean", grid=dynbci.Grid(-42, 42, 168))
    peaks = 0.5 * np.sqrt((4.0**-2 + np.arange(9) / 200**2) / (2 * np.pi))
    params = BASE | {"sigma_a": 200, "sigma_v": 200, "p_common": 0, "mu_p": 8, "sigma_p": 4}
    params["criterion"] = np.diff(peaks)[2:4].mean()
    assert (dynbci.simulate(model, params, PAPER, repeats=4)["samples"] == 4).all()
    assert agreement(model, params, PAPER) > 1e-3


@pytest.mark.parametrize("top", [-0.3, -0.01, 0.04, 0.3, 2.0])
@pytest.mark.parametrize("offset", [0.0, 0.3, 0.5])
def test_a_ridge_has_the_width_of_its_parabola(top, offset):
    margin = (top - (np.arange(-8, 9) - offset) ** 2).astype(np.float32)[None, :, None]
    assert ramps.above(margin, 0.0, False).sum() == pytest.approx(2 * np.sqrt(max(top, 0)), abs=0.05)


def test_a_long_axis_takes_memory_in_proportion_to_its_nodes():
    model = dynbci.DynamicObserver(rule="entropy_threshold", readout="mean", sample_duration=2.5 / 16)
    params = BASE | {"sigma_a": 0.6, "sigma_v": 0.7, "p_common": 1, "criterion": 0.99}
    tracemalloc.start()
    dynbci.predict(model, params, PAPER, resolution=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6


@pytest.mark.parametrize("criterion", [0.35, 0.48, 0.5, 0.53, 0.8])
@pytest.mark.parametrize("buttons", [[-10, 0, 10], [-15, -5, 5, 15], LOCATIONS])
def test_confidence_is_resolved_at_the_borders_between_buttons(buttons, criterion):
    model = dynbci.DynamicObserver(rule="confidence_threshold", readout="mean", sample_duration=0.625)
    params, design = BASE | {"sigma_a": 12, "criterion": criterion}, dynbci.Design(locations=buttons)
    usual, fine = (dynbci.predict(model, params, design, resolution=r) for r in (1, 3))
    assert 0.5 * abs(usual - fine).sum(["rt", "response"]).mean() < 0.003
    assert 2048 * (fine * np.log(fine / usual)).sum(["rt", "response"]).mean() < 0.3


def test_confidence_is_resolved_for_two_reports():
    model = dynbci.DynamicObserver(rule="confidence_threshold", readout="mean", sample_duration=0.9)
    design = dynbci.Design(locations=[-9, 3, 15], buttons=LOCATIONS, both=True, bins=4)
    usual, fine = (dynbci.predict(model, BASE | {"criterion": 0.52}, design, resolution=r) for r in (1, 3))
    assert 2048 * (fine * np.log(fine / usual)).sum(usual.dims[1:]).mean() < 1


def test_confidence_needs_buttons():
    model, params = dynbci.DynamicObserver(rule="confidence_threshold"), BASE | {"criterion": 0.7, "motor_noise": 1}
    for engine in (dynbci.predict, dynbci.simulate):
        with pytest.raises(dynbci.InputError, match="no buttons"):
            engine(model, params, dynbci.Design(locations=[-5, 5], response="continuous"))


@pytest.mark.parametrize(("sigma_p", "sigma"), [(1e-5, 0.3), (0.15, 0.25)])
@pytest.mark.parametrize("readout", ["mean", "map"])
def test_stimuli_far_outside_a_narrow_prior_agree_with_the_simulator(sigma_p, sigma, readout):
    params = BASE | {"sigma_a": sigma, "sigma_v": sigma, "sigma_p": sigma_p, "mu_p": 0.6, "p_common": 0.7}
    design = dynbci.Design(locations=[-14, -1, 14], buttons=[-12, -4, 0, 4, 12], unity=True, bins=2)
    assert agreement(dynbci.StaticObserver(readout=readout), params, design) > 1e-3


def slider_chances(responses, both):
    """What the solver scores for a slider from -6 to 8, and the simulator's responses, for one pair of stimuli."""
    task = Task("continuous", response_range=(-6, 8), clipped=True, both=both)
    space = Layout(dynbci.Grid(-40, 40, 160))
    world = World(space, space.locations, np.full(160, -np.log(160)), 0.6)
    senses = {"A": Sense(5.0, np.asarray, np.ones(1)), "V": Sense(3.0, np.asarray, np.ones(1))}
    process = Process(world, senses, None, dynbci.Readout.of("mean"), {"motor_noise": 0.8}, np.empty(0))
    stimuli, first = Stimuli("AV", (np.array([-1.0]), np.array([6.0]))), np.zeros(len(responses), int)
    solved = solve_continuous(process, stimuli, task, 1.0, Queries(first, first - 1, np.array(responses, float)))
    many = stimuli.take(np.zeros(60_000, int))
    return solved[1][:, 0], simulator.run(process, many, task, np.random.default_rng(0), False, False)


def test_the_ends_of_a_slider_hold_their_tails():
    inside = np.linspace(-6, 8, 141)[:-1] + 0.05
    chances, trials = slider_chances(np.array([-6, 8, -20, 9, *inside])[:, None], both=False)
    np.testing.assert_allclose(chances[:2], [np.mean(trials["response"] == end) for end in (-6, 8)], atol=0.004)
    np.testing.assert_array_equal(chances[:2], chances[2:4])
    assert chances[:2].sum() + 0.1 * chances[4:].sum() == pytest.approx(1, abs=2e-4)


def test_two_reports_share_the_end_of_a_slider():
    chances, trials = slider_chances([[8, 8], [-6, 8], [np.nan, 8]], both=True)
    first, other = trials["response"], trials["response_other"] == 8
    np.testing.assert_allclose(chances, np.mean([other & (first == 8), other & (first == -6), other], 1), atol=0.004)


@pytest.mark.parametrize(
    ("rule", "samples", "values"),
    [
        ("map_change", 8, (6.01, 2.16, 0.905, 8.07, 44.2, 0.0294)),  # a band thinner than the lattice
        ("map_change", 4, (0.42, 14.8, 0.87, -1.17, 3.36, 0.194)),
        ("optimal", 8, (14, 4, 0.5, 0, 18, 0.1)),
    ],
)
def test_the_error_of_2048_trials_is_under_one_nat_in_root_mean_square(rule, samples, values):
    model = dynbci.DynamicObserver(
        rule=rule, readout="map" if rule == "optimal" else "mean", sample_duration=2.5 / samples
    )
    params = BASE | dict(zip(NAMES, values, strict=True))
    usual, fine = (dynbci.predict(model, params, PAPER, resolution=r).values.reshape(128, -1) for r in (1, 3))
    gaps = np.log(usual / fine)
    means, squares = (fine * gaps).sum(1), (fine * gaps**2).sum(1)
    assert np.hypot(16 * means.sum(), np.sqrt(16 * (squares - means**2).sum())) < 1
