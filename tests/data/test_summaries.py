import itertools

import numpy as np
import pandas as pd
import pytest
from data.lab import table
from scipy import stats

from dynbci import InputError, read_trials
from dynbci.data.summaries import crossmodal_bias, group_disparities, group_mean, rt_by_disparity, unity_by_disparity

#: The share of the disparity by which a made-up observer is pulled, at each of its three RTs.
PULL = {0.5: 0.6, 1.0: 0.3, 1.5: 0.1}


def pulled(locations=(-15, -5, 5, 15)):
    """Reports that also shrink toward zero, more so when fast. A right baseline removes that."""
    frame = pd.DataFrame(itertools.product(locations, locations, "AV", PULL), columns=["s_a", "s_v", "report", "rt"])
    own = frame["s_a"].where(frame["report"] == "A", frame["s_v"])
    other = frame["s_a"] + frame["s_v"] - own
    return frame.assign(response=own * (0.5 + frame["rt"] / 4) + frame["rt"].map(PULL) * (other - own))


def read(frame):
    return read_trials(frame, response="continuous")


def test_bias_is_the_pull_in_each_tercile():
    bias = crossmodal_bias(read(pulled()))
    assert len(bias) == 2 * 3 * 3
    np.testing.assert_allclose(bias["bias"], bias["disparity"] * bias["quantile"].map({1: 0.6, 2: 0.3, 3: 0.1}))
    untimed = crossmodal_bias(read(pulled().drop(columns="rt")))
    np.testing.assert_allclose(untimed["bias"], untimed["disparity"] / 3)


def test_quantiles_are_cut_within_conditions():
    """Blocks that differ in speed and pull show a falling bias only if they are pooled."""
    blocks = pulled().assign(block=lambda frame: frame["rt"])
    trials = read(pd.concat(blocks.assign(rt=blocks["rt"] + delay) for delay in (0, 0.1, 0.2)))
    within = crossmodal_bias(trials, by="block")
    np.testing.assert_allclose(within["bias"], within["disparity"] * within["block"].map(PULL))
    assert crossmodal_bias(trials).groupby("quantile")["bias"].mean().is_monotonic_decreasing


def test_ties_are_split_across_borders():
    frame = pulled().assign(count=lambda frame: frame["rt"].map({0.5: 0.5, 1.0: 0.25, 1.5: 0.25}))
    bias = crossmodal_bias(read(frame))
    np.testing.assert_allclose(bias["bias"], bias["disparity"] * bias["quantile"].map({1: 0.6, 2: 0.45, 3: 0.15}))
    np.testing.assert_allclose(bias.groupby("quantile")["trials"].sum(), 8)


@pytest.mark.parametrize("summary", [crossmodal_bias, rt_by_disparity, unity_by_disparity])
def test_a_count_equals_repeated_rows(summary):
    rng = np.random.default_rng(0)
    frame = table().assign(same=rng.integers(0, 2, 128))
    count = rng.integers(0, 4, 128)
    weighted, repeated = read_trials(frame.assign(count=count)), read_trials(frame.loc[frame.index.repeat(count)])
    pd.testing.assert_frame_equal(summary(weighted), summary(repeated))


def test_second_reports_count_for_their_modality():
    frame = pulled().query("report == 'A'")
    bias = crossmodal_bias(read(frame.assign(response_other=frame["s_v"])), quantiles=1)
    np.testing.assert_allclose(bias["bias"], np.where(bias["report"] == "A", bias["disparity"] / 3, 0))


def test_baselines_without_congruent_trials():
    frame = pulled().drop(columns="rt")
    congruent = frame["s_a"] == frame["s_v"]
    alone = frame[congruent].assign(s_a=lambda f: f["s_a"].where(f["report"] == "A"))
    alone["s_v"] = alone["s_v"].where(alone["report"] == "V")
    for baseline, rows in {"congruent": frame[congruent & (frame["s_a"].abs() == 15)], "unisensory": alone}.items():
        bias = crossmodal_bias(read(pd.concat([frame[~congruent], rows])))
        assert set(bias["baseline"]) == {baseline}
        np.testing.assert_allclose(bias["bias"], bias["disparity"] / 3)
    bias = crossmodal_bias(read(frame[~congruent]))
    assert set(bias["baseline"]) == {"stimulus"}
    np.testing.assert_allclose(bias["bias"], bias["disparity"] * (1 / 3 + 1 / 8))
    with pytest.raises(InputError, match="no congruent trials"):
        crossmodal_bias(read(frame[~congruent]), baseline="congruent")


def test_disparities_are_grouped():
    rates = np.array([9.09, 12.7, 16.36, 20])
    grouped = group_disparities(np.repeat(rates, 4), np.tile(rates, 4))
    np.testing.assert_allclose(np.unique(grouped), [0, (3.61 + 3.66 + 3.64) / 3, 7.285, 10.91])
    s_a, s_v = np.random.default_rng(0).uniform(-20, 20, (2, 6000))
    np.testing.assert_array_equal(np.unique(group_disparities(s_a, s_v), return_counts=True)[1], [1000] * 6)
    np.testing.assert_array_equal(group_disparities(s_a, s_v, [0, 10, 40]) > 10, np.abs(s_a - s_v) > 10)


@pytest.mark.parametrize("trials", [40, 100, 1000])
def test_varying_locations_give_few_disparities(trials):
    s_a, s_v = np.random.default_rng(trials).uniform(-20, 20, (2, trials))
    assert len(np.unique(group_disparities(s_a, s_v))) == 6


def test_rt_unity_and_group_mean():
    frame = table(participants="abcde").assign(same=lambda f: (f["rt"] > 1) * 1.0)
    frame["gap"] = (frame["s_a"] - frame["s_v"]).abs()
    trials = read_trials(frame, window=1.8)
    expected = frame[frame["rt"] < 1.8].groupby(["participant", "report", "gap"])["rt"].mean()
    np.testing.assert_allclose(rt_by_disparity(trials)["rt"], expected)
    shares = frame.groupby(["participant", "gap"])["same"].mean().unstack()
    group = group_mean(unity_by_disparity(trials))
    np.testing.assert_allclose(group["same"], shares.mean())
    np.testing.assert_allclose(group[["low", "high"]].T, stats.ttest_1samp(shares, 0).confidence_interval())
