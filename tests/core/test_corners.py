"""The far corners of the default ranges, where boundaries are thin, parallel or abrupt."""

import tracemalloc

import numpy as np
import pytest
from core_tools import BASE, PAPER, agreement

import dynbci
from dynbci.engines import ramps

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
