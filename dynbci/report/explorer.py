"""An observer to play with: sliders and menus, and plots that follow them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.artist import Artist

from dynbci.data.design import Design
from dynbci.data.task import Task
from dynbci.data.trials import TIMING, split_participants
from dynbci.errors import InputError, look_up
from dynbci.estimation.api import bind_design
from dynbci.estimation.result import Fit
from dynbci.estimation.space import Params
from dynbci.observers.base import condition_columns
from dynbci.observers.dynamic import DynamicObserver, GridObserver
from dynbci.observers.parameters import base_name
from dynbci.observers.plugins import Readout, Rule
from dynbci.report import command_text, style
from dynbci.report import explorer_controls as controls
from dynbci.report.example_values import PAPER_LOCATIONS, example_params
from dynbci.report.explorer_panels import BiasPanel, HistogramPanel, PosteriorPanel, PsychometricPanel
from dynbci.report.fonts import find_fonts
from dynbci.report.histogram_figures import matching
from dynbci.report.live_figure import LiveFigure, OffScreenCanvas
from dynbci.report.posterior_figure import one_trial
from dynbci.report.predicted import MOST_PANEL_LEVELS, expected_trials, on_own_grid
from dynbci.report.words import Words, capital

SIZE = (10.4, 6.3)  # inches, at 100 pixels each
MOST_SLIDERS = 40
SIMULATED_TRIALS = 8_000  # for continuous responses


class Explorer:
    """The explorer's state and figure. `explore` opens it; on its own it draws off screen.

    `model`, `params` and `timing` always hold what the controls show, and `options` has them for a command.

    Args:
        model: A dynamic or static observer, or a fit, which brings its values and trials.
        params: The values to start from. Others take example values.
        data: A design, or one participant's trials to draw the predictions over. By default, the paper's design.
        figure: The figure to draw in, which `explore` provides.
    """

    model: Any
    _histogram: HistogramPanel
    _curves: BiasPanel | PsychometricPanel

    def __init__(
        self,
        model: GridObserver | Fit | None = None,
        params: Params | None = None,
        data: Design | xr.Dataset | None = None,
        *,
        figure: LiveFigure | None = None,
    ) -> None:
        given: Any = model or DynamicObserver()
        if isinstance(model, Fit):
            given, params, data = (
                model.model,
                {**model.params, **(params or {})},
                model.trials if data is None else data,
            )
        data = Design(PAPER_LOCATIONS) if data is None else data
        self.trials = None if isinstance(data, Design) else data
        if self.trials is not None and len(split_participants(self.trials)) > 1:
            raise InputError("The explorer shows one participant. Take one from dynbci.split_participants(trials).")
        task = data.task if isinstance(data, Design) else Task.of(data)
        if not isinstance(given, GridObserver) or task.response == "side":
            raise InputError(
                "The explorer shows DynamicObserver and StaticObserver, and not the sampling paper's task."
            )
        if given.formulas:
            raise InputError(f"The explorer has no sliders for a formula, and {', '.join(given.formulas)} has one.")
        by = condition_columns([given])
        self.design = data if isinstance(data, Design) else Design.from_trials(data, by)
        self.params, self._given, self._words = example_params(given, self.design, params), given, Words.of(self.design)
        # Every parameter gets a slider, and a view of some conditions must keep the grid of all.
        self.model = on_own_grid(replace(given, parameters={}), bind_design(given, self.design))
        timed = [name for name in TIMING if name in self.design.conditions]
        free = self.trials is None and not timed and not given.is_static
        self.timing = {
            name: 0.0 if "onset" in name else self.model.stimulus_duration or math.inf for name in TIMING if free
        }
        self._views, self._remembered = self._list_views([*by, *timed]), dict[str, dict[str, float]]()
        self._stale = True
        self.sources: Mapping[str, str] = {}
        self.seed, self.figure = 0, figure or LiveFigure(SIZE)
        if figure is None:
            OffScreenCanvas(self.figure)
        self._choices = {
            name: {**kind.built_in, plugin.name: plugin}
            for name, kind in (("rule", Rule), ("readout", Readout))
            if (plugin := getattr(self.model, name, None)) and not (name == "rule" and self.model.is_static)
        }
        self._lay_out()
        self._set_model(self.model)
        self._set_view(next(iter(self._views)))
        self.update()
        self.figure.prepare = self._moving

    @property
    def title(self) -> str:
        if self.trials is None:
            return "The model alone"
        return f"Participant {self.trials['participant'].values[0]}"

    @property
    def options(self) -> str:
        """The model and its values, to paste after `dynbci fit`, `dynbci simulate` or `dynbci explore`."""
        kept = {key: value for key, value in self._given.parameters.items() if base_name(key) in self.model.declared}
        kept = {key: value for key, value in kept.items() if base_name(key) not in self.model.readout.fixes}
        model = replace(self.model, grid=self._given.grid, parameters=kept)
        return command_text.model_options(model, self.params, self.sources)

    def summary(self) -> str:
        """`options` and the design's, with what they are for."""
        design = command_text.design_options(self.design, self.timing)
        return f"Options for dynbci fit, simulate or explore:\n{self.options}\nTo simulate this design, add:\n{design}"

    def set(self, *, rule: str = "", readout: str = "", view: str = "", **values: float) -> None:
        """Move the controls, and redraw at once.

        Args:
            rule: The name of a stopping rule.
            readout: The name of a readout.
            view: The trials to show, such as "Visual report".
            values: Of parameters, or of `onset_a`, `onset_v`, `duration_a` and `duration_v` where they have sliders.
        """
        for name, choice in (("rule", rule), ("readout", readout)):
            if choice:
                index = look_up(name, choice, {option: at for at, option in enumerate(self._choices.get(name, ()))})
                self._menus[name].set_active(index)
        if view:
            self._set_view(view if view in self._views else view.replace("_", " "))  # a column's name, as in the file
        self._set_values(values)
        self.update()
        self.figure.canvas.draw()

    def update(self) -> None:
        """Bring the plots up to date with the controls."""
        if self._stale:
            self._stale, design = False, self._timed(self.timing)
            predicted = expected_trials(self.model, self.params, design, simulated=SIMULATED_TRIALS)
            self._posterior.show(one_trial(self.model, self.params, design, self.seed, {}))
            self._histogram.show(predicted)
            self._curves.show(predicted)

    def _lay_out(self) -> None:
        figure, boxes = self.figure, ((0.5, 0.6, 0.485, 0.28), (0.5, 0.1, 0.215, 0.33), (0.775, 0.1, 0.21, 0.33))
        self._axes = [figure.add_axes(box) for box in boxes]
        self._posterior = PosteriorPanel(self._axes[0], self._words)
        self._status = figure.text(0.01, 0.008, "", color=style.REPORT_COLOURS["A"], fontsize=controls.TYPE)
        figure.text(0.01, 0.96, style.plain(self.title[:44]), fontsize=10, fontweight="bold")
        figure.text(0.19, 0.915, "Drag a bar, or click a value and type", fontsize=style.SMALL, color=style.GREY)
        self._view_name = figure.text(0.515, 0.967, "", fontsize=controls.TYPE, va="center")
        self._sliders = controls.Sliders(figure, (0.19, 0.04, 0.255, 0.865), self._slide, self._type)
        self._menus, top = {}, 0.9
        for name, choices in self._choices.items():
            active = list(choices).index(getattr(self.model, name).name)
            self._menus[name] = controls.menu(figure, capital(name), list(choices), active, 0.01, top)
            self._menus[name].on_clicked(partial(self._clicked, partial(self._choose, name)))
            top -= controls.LINE * (len(choices) + 2.5)
        actions: dict[str, Any] = {
            "<": ((0.45, 0.025), partial(self._clicked, partial(self._step_view, -1))),
            ">": ((0.48, 0.025), partial(self._clicked, partial(self._step_view, 1))),
            "Another trial": ((0.895, 0.09), self._next_trial),
        }
        self._buttons = [
            controls.button(figure, text, (x, 0.947, w, 0.04), do) for text, ((x, w), do) in actions.items()
        ]
        self._buttons.append(controls.button(figure, "Print the values", (0.01, 0.045, 0.13, 0.04), self._print))

    def _moving(self) -> list[Artist]:
        self._reporting(self.update)
        panels = (self._posterior, self._histogram, self._curves, self._sliders)
        return [*(artist for panel in panels for artist in panel.moving), self._status]

    def _choose(self, name: str) -> None:
        plugins, menu = list(self._choices[name].values()), self._menus[name]
        try:
            self._set_model(replace(self.model, **{name: plugins[menu.index_selected]}))
        except InputError:
            menu.eventson = False
            menu.set_active(plugins.index(getattr(self.model, name)))
            menu.eventson = True
            raise

    def _set_model(self, model: Any) -> None:
        space = bind_design(model, self.design).space
        if len(space.free) > MOST_SLIDERS:
            raise InputError(f"This model has {len(space.free)} parameters; the explorer has room for {MOST_SLIDERS}.")
        # Each rule has its own scale, so a criterion is remembered by rule. What a readout fixed is not remembered.
        for key, value in self.params.items():
            if base_name(key) not in self.model.readout.fixes:
                self._remembered.setdefault(_owner(self.model, key), {})[key] = value
        kept = {key: own[key] for key in space.free if key in (own := self._remembered.get(_owner(model, key), {}))}
        self.model, self._space, self.params = model, space, example_params(model, self.design, kept)
        self._sliders.build({key: self._dial(key) for key in (*space.free, *self.timing)})
        self._set_values({})

    def _dial(self, key: str) -> controls.Dial:
        """A parameter runs over the range that a fit searches, on its scale. A duration's last position has no end."""
        space, deadline = self._space, self.model.deadline_in(self.design.task)
        if key not in self.timing:
            return controls.Dial(
                lambda at: space.params(np.full(len(space.free), at))[key],
                lambda value: space.moved(space.start_lower, {key: value})[space.free.index(key)],
            )
        longest = min(deadline, self.design.task.window) * (0.5 if "onset" in key else 1)
        return controls.Dial(
            lambda at: (
                round(at * longest, 3) if "onset" in key else math.inf if at > 0.99 else max(at, 0.005) * longest
            ),
            lambda value: min(value / longest, 1),
        )

    def _set_values(self, values: Mapping[str, Any]) -> None:
        timing = self.timing | {key: value for key, value in values.items() if key in self.timing}
        params = self._space.resolve(self.params | {key: values[key] for key in values.keys() - timing})
        if timing != self.timing:
            bind_design(self.model, self._timed(timing))
        self.params, self.timing, self._stale = params, timing, True
        self._sliders.show(params | timing)

    def _timed(self, timing: Mapping[str, float]) -> Design:
        """The conditions that are shown, with this timing. It takes the place of a model's `stimulus_duration`."""
        timing = {key: self.model.deadline_in(self.design.task) if at == math.inf else at for key, at in timing.items()}
        return Design(conditions=self._shown.assign(**timing), **asdict(self.design.task))

    def _list_views(self, by: list[str]) -> dict[str, dict[str, Any]]:
        table = self.design.conditions
        names = ["report", *(name for name in by if 1 < table[name].nunique(dropna=False) <= 2 * MOST_PANEL_LEVELS)]
        rows = style.conditions(table, names)
        return {self._words.condition(names, row): dict(zip(names, row, strict=True)) for row in rows}

    def _step_view(self, step: int) -> None:
        views = list(self._views)
        self._set_view(views[(views.index(self.view) + step) % len(views)])

    def _set_view(self, view: str) -> None:
        chosen, table, task = look_up("view", view, self._views), self.design.conditions, self.design.task
        rows = matching(xr.Dataset({name: ("trial", table[name].to_numpy()) for name in chosen}), chosen)
        self.view, self._shown, self._stale = view, table[rows], True
        self._view_name.set_text(style.plain(style.wrapped(view, 3.9)))
        data = None if self.trials is None else self.trials.isel(trial=matching(self.trials, chosen))
        for ax in self._axes[1:]:
            ax.clear()
        self._histogram = HistogramPanel(self._axes[1], task, chosen["report"], data)
        kind = PsychometricPanel if task.left_right and chosen["report"] else BiasPanel
        self._curves = kind(self._axes[2], task, chosen["report"], data)
        for ax in self._axes:
            style.tidy(ax)
        self._restyled()

    def _slide(self, key: str, value: float) -> None:
        self._changed(partial(self._set_values, {key: value}))

    def _type(self, key: str, text: str) -> None:
        try:
            self._slide(key, float(text.replace(",", ".")))
        except ValueError:
            self._status.set_text(style.plain(f"{key} must be a number, not {text!r}."))

    def _clicked(self, apply: Callable[[], None], label: str | None = None) -> None:
        self._changed(apply)
        self._restyled()

    def _restyled(self) -> None:
        find_fonts(self.figure)
        self.figure.forget_background()

    def _next_trial(self) -> None:
        self.seed += 1
        self._changed(lambda: None)

    def _print(self) -> None:
        print(self.summary(), flush=True)
        self._status.set_text("The values are in the terminal or notebook, ready to copy.")
        self.figure.canvas.draw_idle()

    def _changed(self, apply: Callable[[], None]) -> None:
        self._stale = True
        self._status.set_text("")
        self._reporting(apply)
        self.figure.canvas.draw_idle()

    def _reporting(self, work: Callable[[], None]) -> None:
        try:
            work()
        except InputError as error:
            self._status.set_text(style.plain(str(error)))


def _owner(model: Any, key: str) -> str:
    """The rule that a value belongs to, if any."""
    return model.rule.name if base_name(key) in ("criterion", "stop_noise") else ""


def explore(
    model: GridObserver | Fit | None = None,
    params: Params | None = None,
    data: Design | xr.Dataset | None = None,
    *,
    browser: bool = False,
    sources: Mapping[str, str] | None = None,
) -> Explorer:
    """Open an `Explorer` in a window, in Jupyter after `%matplotlib widget`, or else in the web browser.

    Outside Jupyter it returns when the window is closed, or the page's server stopped with Ctrl-C.

    Args:
        model: A dynamic or static observer, or a fit, which brings its values and trials.
        params: The values to start from. Others take example values.
        data: A design, or one participant's trials to draw the predictions over.
        browser: Open in the web browser, even if a window is possible.
        sources: For the printed options, where your own plug-ins are: `{"rule": "rules.py:mine"}`.
    """
    import matplotlib.pyplot as plt
    from matplotlib.backends import BackendFilter, backend_registry

    backend = plt.get_backend().lower()
    if "inline" in backend:
        raise InputError("Sliders need a live figure. Install ipympl and run `%matplotlib widget` first.")
    if browser or backend in backend_registry.list_builtin(BackendFilter.NON_INTERACTIVE):
        if not find_spec("tornado"):
            raise InputError("With no window to open, the explorer runs in the browser. For that: pip install tornado")
        plt.switch_backend("webagg")
    with plt.ioff():
        figure: Any = plt.figure(figsize=SIZE, dpi=100, FigureClass=LiveFigure)
    try:
        explorer = Explorer(model, params, data, figure=figure)
    except Exception:
        plt.close(figure)
        raise
    explorer.sources = dict(sources or {})
    if manager := figure.canvas.manager:
        manager.set_window_title(f"dynbci explore: {explorer.title}")
        # Matplotlib's shortcuts would take the keys of a typed value.
        figure.canvas.mpl_disconnect(manager.key_press_handler_id)
    plt.show()
    return explorer
