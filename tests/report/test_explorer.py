import numpy as np
import pytest
from matplotlib.backend_bases import MouseEvent
from report_tools import experiment, participants

import dynbci


def picture(explorer):
    explorer.figure.canvas.draw()
    return np.array(explorer.figure.canvas.buffer_rgba())


def click(explorer, x, y):
    canvas = explorer.figure.canvas
    for name in ("button_press_event", "button_release_event"):
        canvas.callbacks.process(name, MouseEvent(name, canvas, x, y, 1))


def labelled(explorer, label):
    return next((ax, text) for ax in explorer.figure.axes for text in ax.texts if text.get_text() == label)


def test_a_click_on_a_slider_moves_the_parameter_and_the_quick_redraw_equals_a_full_one():
    explorer = dynbci.Explorer()
    before = picture(explorer)
    click(explorer, *labelled(explorer, "p_common")[0].transAxes.transform((0.6, 0.5)))
    assert explorer.params["p_common"] == pytest.approx(0.6, abs=0.01)
    quick = picture(explorer)
    explorer.figure.forget_background()
    assert (quick == picture(explorer)).all()
    assert (quick != before)[:, 500:].any()


def test_the_curves_are_the_models_and_the_points_the_datas():
    _, model, params = experiment("buttons")
    trials = participants("buttons", ["p"], 20)
    explorer = dynbci.Explorer(model, params, trials)
    explorer.set(view="Auditory report, noise high", p_common=0.8)
    lines = next(ax for ax in explorer.figure.axes if ax.get_ylabel() == "Crossmodal bias").lines
    predicted = dynbci.predict_trials(model, params | {"p_common": 0.8}, trials)
    for drawn, source in ((lines[:3], predicted), (lines[3:6], trials)):
        table = dynbci.crossmodal_bias(source.isel(trial=source["rt"] < 2.5), by="noise")
        expected = table.query("report == 'A' and noise == 'high'")["bias"]
        assert np.concatenate([line.get_ydata() for line in drawn]) == pytest.approx(expected, abs=1e-3)


def test_menus_change_the_model_and_its_sliders():
    explorer = dynbci.Explorer(params={"sigma_a": 11})
    click(explorer, *labelled(explorer, "sampling")[1].get_window_extent().get_points().mean(0))
    assert explorer.model.readout.name == "sampling" and labelled(explorer, "n_samples")
    explorer.set(rule="entropy_threshold", readout="fusion")
    assert (explorer.params["criterion"], explorer.params["p_common"], explorer.params["sigma_a"]) == (0.4, 1, 11)
    explorer.set(readout="mean")
    assert explorer.params["p_common"] == 0.5 and "n_samples" not in explorer.params
    with pytest.raises(dynbci.InputError, match="p_common must be between"):
        explorer.set(p_common=2)


def test_a_readout_that_does_not_suit_the_task_is_refused_on_screen():
    design, model, params = experiment("continuous")
    explorer = dynbci.Explorer(model, params, design)
    explorer.set(readout="sampling")
    assert explorer.model.readout.name == "map"
    assert "chooses among buttons" in explorer.figure.texts[0].get_text()


@pytest.mark.parametrize("kind", ["choice only", "unity only", "both"])
def test_other_tasks_redraw(kind):
    _, model, params = experiment(kind)
    explorer = dynbci.Explorer(model, params, participants(kind, ["p"]))
    before = picture(explorer)
    explorer.set(sigma_a=3)
    assert (picture(explorer) != before)[400:, 480:830].any()


def test_several_participants_are_refused():
    with pytest.raises(dynbci.InputError, match="one participant"):
        dynbci.Explorer(data=participants("hertz", ["a", "b"]))
