import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm
from side_tools import BINARY, PARAMS, TASK, TONES, p_right, summed_p_right

import dynbci
from dynbci.engines import left_right
from dynbci.observers.warp import warp

UNBIASED = {"mu_p": 0.0, "categorical_bias": 0.0, "lapse_bias": 0.5}


def random_rows(count, seed):
    """Columns of `left_right.ROWS` from the whole range that a fit searches."""
    rng = np.random.default_rng(seed)

    def scale(low, high):
        return np.exp(rng.uniform(np.log(low), np.log(high), count))

    s_a, mu_p, sigma_p = rng.uniform(-0.6, 0.6, count), rng.normal(0, 0.3, count), scale(0.05, 3)
    s_v = np.choose(rng.integers(4, size=count), [0 * s_a, abs(s_a), rng.random(count), np.nan * s_a])
    bias = rng.uniform(0.02, 0.98, count) - norm.cdf(mu_p / sigma_p)
    n_samples = np.where(rng.random(count) < 0.25, np.inf, np.maximum(scale(0.5, 1000), 1))
    p_common = np.clip(rng.uniform(-0.1, 1.1, count), 0, 1)
    return np.array([s_a, s_v, scale(0.005, 5), scale(0.002, 1), mu_p, sigma_p, p_common, bias, n_samples])


def test_matches_the_generative_model_summed_on_a_grid():
    rows = random_rows(600, 1)
    resolved = (rows[2] > 0.05) & (rows[3] > 0.02) & (rows[5] > 0.2) & (rows[5] < 0.8)
    rows = np.ascontiguousarray(rows[:, resolved][:, :12])
    assert np.isinf(rows[8]).any() and np.isnan(rows[1]).any()
    assert left_right.p_right(rows) == pytest.approx([summed_p_right(*row) for row in rows.T], abs=0.001)


def test_more_nodes_change_little_anywhere_in_the_range():
    rows = random_rows(3000, 2)
    assert np.abs(left_right.p_right(rows) - left_right.p_right(rows, 4.0)).max() < 0.002


def test_reaches_exact_inference_smoothly():
    exact = p_right(TONES, np.abs(TONES), n_samples=np.inf)
    gaps = [np.abs(p_right(TONES, np.abs(TONES), n_samples=n) - exact).max() for n in (10, 100, 1000, 1e12)]
    assert gaps == sorted(gaps, reverse=True)
    assert gaps[-1] < 2e-4


@pytest.mark.parametrize("n_samples", [1.0, 50.0, np.inf])
@pytest.mark.parametrize("row", [2, 3, 5])
def test_has_no_steps_for_a_search_to_trip_on(n_samples, row):
    rows = np.tile(np.array([[0.1], [0.1], [0.15], [0.05], [0.05], [0.5], [0.9], [0.2], [n_samples]]), 4000)
    rows[row] *= np.geomspace(0.2, 5, 4000)
    assert np.abs(np.diff(left_right.p_right(rows), 2)).max() < 2e-5


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(0, 10**6))
def test_mirroring_the_world_mirrors_the_response(seed):
    rows = random_rows(20, seed)
    rows[4], rows[7] = 0, rows[7] / 2.1  # the prior of the visual pair is symmetric only at mu_p = 0
    mirrored = rows * np.array([-1, 1, 1, 1, 1, 1, 1, -1, 1])[:, None]
    assert left_right.p_right(rows) + left_right.p_right(mirrored) == pytest.approx(1, abs=2e-4)


def test_the_warp_has_its_two_limits():
    s = np.array([-20, -3, 0, 5, 20])
    assert warp(s, 20, 1, 1) == pytest.approx(s / 20)
    assert warp(s, 20, 0, 2) == pytest.approx(np.sign(s) * np.log(1 + abs(s)) / np.log(21))
    assert warp(5, 20, 0.5, 2) == pytest.approx(1 / 32 + np.log(6) / np.log(21) / 2)


def test_only_an_approximate_observer_gains_from_matched_cues():
    def gain(**changed):
        return p_right(TONES, np.abs(TONES), **UNBIASED, **changed) - p_right(TONES, 0.0, **UNBIASED, **changed)

    assert gain(n_samples=np.inf) == pytest.approx(0, abs=1e-12)
    assert gain(n_samples=1e9) == pytest.approx(0, abs=2e-4)
    assert (np.sign(TONES) * gain(n_samples=1) > 0).all()
    assert np.abs(gain(n_samples=1)).max() > 0.1


@pytest.mark.parametrize("n_samples", [1, 3, 20, np.inf])
def test_closed_forms_are_close_where_their_assumptions_hold(n_samples):
    model, params = dynbci.SamplingObserver(), PARAMS | {"n_samples": n_samples}
    binary = dynbci.psychometric(model, params, BINARY)
    assert binary["p_right_closed_form"].values == pytest.approx(binary["p_right"], abs=0.01)
    fused = dynbci.psychometric(model, params | {"p_common": 1, "sigma_v": 0.002}, TASK).query("s_v >= 2.5")
    assert fused["p_right_closed_form"].values == pytest.approx(fused["p_right"], abs=0.01)


def test_bias_threshold_and_share_of_a_probability_matcher():
    params = PARAMS | {"n_samples": 1, "sigma_a": 0.3, "sigma_p": 0.4, "mu_p": 0.16, "categorical_bias": 0}
    row = dynbci.psychometric(dynbci.SamplingObserver(), params, BINARY).iloc[0]
    assert row["empirical_bias"] == pytest.approx(-0.09)
    assert row["empirical_threshold"] == pytest.approx(0.3 * np.sqrt(1 + 1 / 0.64))
    assert row["approximation_share"] == pytest.approx(1 - 1 / np.sqrt(1 + 1 / 0.64))
