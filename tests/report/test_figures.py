"""What the figures draw is checked against counts of simulated trials, and against worked examples."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from report_tools import DESIGNS, drawn_text, experiment, lapse_only, participants

import dynbci
from dynbci.data import summaries
from dynbci.report.example_values import EXAMPLE, EXAMPLE_TRIAL, PAPER_LOCATIONS
from dynbci.report.gallery import file_stems, suitable_figures
from dynbci.report.histogram_figures import Scale, choice_histogram, rt_histogram
from dynbci.report.participant_figures import QUANTILES, rt_quantiles
from dynbci.report.predicted import Layers, in_time, mean_answers

TIMED = {"histogram", "rt", "rt_quantiles"}
LOCATED = {"bias", "choices", "errors"}
EXPECTED = {"choice only": LOCATED, "continuous": LOCATED | {"unity"}, "unity only": TIMED | {"unity"}}
EXPECTED["both"] = TIMED | LOCATED | {"unity"}


@pytest.mark.parametrize("kind", DESIGNS)
def test_every_design_has_its_figures_with_data_and_model(kind):
    _, model, params = experiment(kind)
    trials = participants(kind, ["p"])
    layers = Layers.of(
        trials, {"mine": dynbci.predict_trials(model, params, trials)}, list(model.by or {}) and ["noise"]
    )
    figures = suitable_figures(layers)
    assert set(figures) == EXPECTED.get(kind, TIMED | LOCATED)
    for name, plot in figures.items():
        figure = plot(layers)
        assert any("mine" in text for text in drawn_text(figure)), name
        assert all(np.isfinite(ax.dataLim.bounds).all() for ax in figure.axes), name


@pytest.mark.parametrize("kind", ["buttons", "hertz", "both", "continuous"])
def test_predicted_trials_weigh_as_much_as_the_real_ones_and_match_a_large_simulation(kind):
    design, model, params = experiment(kind)
    many = dynbci.simulate(model, params, design, 3000, seed=5)
    predicted = dynbci.predict_trials(model, params, many)
    assert predicted["count"].sum() == pytest.approx(many.sizes["trial"], rel=1e-4)
    observed, expected = (summaries.crossmodal_bias(in_time(part), quantiles=2) for part in (many, predicted))
    both = observed.merge(expected, on=["report", "quantile", "disparity"]).query("trials_x > 1500")
    assert len(both) >= 3
    assert both["bias_x"].to_numpy() == pytest.approx(both["bias_y"], abs=0.02 * np.ptp(design.task.response_range))


def test_merging_rows_keeps_the_summaries():
    _, model, params = experiment("both")
    predicted = in_time(dynbci.predict_trials(model, params, participants("both", ["p"])))
    merged = mean_answers(predicted)
    assert merged.sizes["trial"] * 32 == predicted.sizes["trial"]
    for summary in (summaries.crossmodal_bias, summaries.rt_by_disparity, summaries.unity_by_disparity):
        pd.testing.assert_frame_equal(summary(merged), summary(predicted))


def test_the_bias_falls_with_rt_for_the_dynamic_observer_alone():
    design = dynbci.Design(PAPER_LOCATIONS, reports=["A"])
    dynamic, static = dynbci.DynamicObserver(), dynbci.StaticObserver(readout="map")
    trials = dynbci.simulate(dynamic, EXAMPLE, design, 1500)
    # Lapses are slower than a static observer, so they alone would lower its slow tercile.
    never_lapsing = {name: value for name, value in EXAMPLE.items() if name != "criterion"} | {"lapse": 0}
    models = {"dynamic": (dynamic, EXAMPLE), "static": (static, never_lapsing)}
    figure = dynbci.plot_bias(trials, {name: dynbci.predict_trials(*pair, trials) for name, pair in models.items()})
    data, moving, still = (
        [line.get_ydata()[3] for line in ax.lines if len(line.get_xdata()) == 7 and line.get_linestyle() == "-"]
        for ax in figure.axes
    )
    assert data[0] > data[2] + 5 and moving[0] > moving[2] + 5
    assert data == pytest.approx(moving, abs=1.5)
    assert np.ptp(still) < 1e-6


def test_participants_with_different_stimuli_share_their_points():
    trials = participants("scattered", ["a", "b"])
    trials = trials.isel(trial=(trials["participant"] == "a") == (trials["s_a"] > 0))
    (line, _) = dynbci.plot_rt(trials).axes[0].lines
    assert len(line.get_xdata()) == summaries.DISPARITY_BINS


@pytest.fixture
def four_trials():
    table = {"s_a": [-1, -1, 1, 1], "s_v": 1, "report": "A", "response": [-1, 1, 1, 1], "rt": [0.1, 0.6, 0.7, 3.0]}
    return dynbci.read_trials(pd.DataFrame(table), buttons=[-1, 1], window=1, bins=2)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_histograms_of_a_worked_example(four_trials):
    sides = Scale.of(np.array([-1.0, 1.0]))
    shares = rt_histogram([four_trials], {"report": "A"}, "response", sides, np.array([0, 0.5, 1]))
    assert shares.tolist() == [[0.25, 0], [0, 0.5]]
    choices = choice_histogram([four_trials], {}, "A", (sides, sides, sides))
    assert choices[:2, 1].tolist() == [[0.5, 0.5], [0, 1]] and choices.sum() == 2
    assert "Auditory report\nlate: 25.0%" in drawn_text(dynbci.plot_histogram(four_trials))


def test_rt_quantiles_are_those_of_the_trials_within_a_bin():
    trials = in_time(participants("buttons", ["p"], 100))
    heard = trials["rt"].values[trials["report"].values == "A"]
    assert rt_quantiles(trials, "A")[0] == pytest.approx(np.quantile(heard, QUANTILES), abs=2.5 / 64)


def test_the_evolving_posterior_is_the_recursive_posterior_of_the_samples_that_it_marks():
    design = dynbci.Design(PAPER_LOCATIONS)
    figure = dynbci.plot_evolving_posterior(dynbci.DynamicObserver(), EXAMPLE, design, **EXAMPLE_TRIAL)
    marks = {line.get_label(): line.get_xdata() for ax in figure.axes for line in ax.lines}
    names = ("sigma_a", "sigma_v", "p_common", "mu_p", "sigma_p")
    posterior = dynbci.GridPosterior(design, **{name: EXAMPLE[name] for name in names})
    for sample, (x_a, x_v) in enumerate(zip(marks["auditory sample"], marks["visual sample"], strict=True)):
        posterior.update(x_a, x_v)
        drawn = [marks[name][sample] for name in ("MAP", "mean", "P(C=1)")]
        assert drawn == pytest.approx([posterior.map, posterior.mean, posterior.p_common], abs=1e-3)
    assert marks["MAP"][0] < 0 < marks["MAP"][-1]


def test_a_fit_brings_its_trials_and_conditions_and_labels_stay_text():
    design, model, params = experiment("buttons")
    fit = dynbci.fit(lapse_only(model, design, params), participants("buttons", [r"$\broken$"]))
    assert any(r"noise \$low\$" in text for text in drawn_text(dynbci.plot_bias(fit)))
    assert r"\$\broken\$" in drawn_text(dynbci.plot_rt_quantiles(fit))
    with pytest.raises(dynbci.InputError, match="Label them"):
        dynbci.plot_bias(fit.trials, [fit, fit])
    with pytest.raises(dynbci.InputError, match="None of the fits"):
        dynbci.plot_bias(participants("buttons", ["other"]), fit)


def test_a_subset_is_predicted_on_the_grid_of_the_fit():
    design = dynbci.Design([-30, -2, 2, 30], buttons=[-2, 2], timed=False)
    params = {"sigma_a": 20, "sigma_v": 10, "p_common": 0.5, "mu_p": 15, "sigma_p": 30, "lapse": 0.02}
    model = lapse_only(dynbci.StaticObserver(readout="mean"), design, params)
    fit = dynbci.fit(model, dynbci.simulate(model, params, design, 5))
    whole, subset = (
        Layers.of(trials, {"m": fit}).models["m"]["simulated"]
        for trials in (fit.trials, fit.trials.isel(trial=(fit.trials["s_a"] == 2) & (fit.trials["s_v"] == 2)))
    )
    central = whole["count"][(whole["s_a"] == 2) & (whole["s_v"] == 2)]
    assert subset["count"].values == pytest.approx(central.values, abs=0.02)


def test_figures_that_the_trials_cannot_fill_say_why(tmp_path):
    design, model, params = experiment("choice only")
    trials = participants("choice only", ["p"])
    for plot, cause in ((dynbci.plot_rt, "RTs"), (dynbci.plot_rt_quantiles, "RTs"), (dynbci.plot_unity, "same")):
        with pytest.raises(dynbci.InputError, match=cause):
            plot(trials)
    with pytest.raises(dynbci.InputError, match="no condition"):
        dynbci.plot_evolving_posterior(model, params, design, s_a=4)
    dynbci.save_figure(figure := dynbci.plot_histogram(trials), tmp_path / "a.pdf")
    with pytest.raises(dynbci.InputError, match="exists"):
        dynbci.save_figure(figure, tmp_path / "a.pdf")


@settings(derandomize=True, max_examples=60)
@given(st.sets(st.text("aA./\\ _+é", max_size=4) | st.text(max_size=300), max_size=12))
def test_file_names_are_distinct_and_plain(labels):
    stems = list(file_stems("participant", labels).values())
    assert len({stem.lower() for stem in stems}) == len(labels)
    assert all(len(stem) < 80 and stem.isascii() and not set(stem) & set('./\\:*?"<>| ') for stem in stems)
