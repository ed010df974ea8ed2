"""The explorer's three plots. Each keeps its artists and only moves them, which is what makes a redraw quick."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from dynbci.data.summaries import crossmodal_bias
from dynbci.data.task import Task
from dynbci.data.trials import weights
from dynbci.errors import InputError
from dynbci.observers.grid import Array
from dynbci.report import histogram_figures as histograms
from dynbci.report import posterior_figure, style
from dynbci.report.predicted import in_time, mean_answers


class PosteriorPanel:
    """One simulated trial."""

    def __init__(self, ax: Axes) -> None:
        self.ax, self.samples = ax, 4
        self.ridges = ax.add_collection(PolyCollection([], **posterior_figure.RIDGE))
        marks = posterior_figure.MARKS.items()
        self.marks = {name: ax.plot([], [], linestyle="", markersize=4, **mark)[0] for name, mark in marks}
        self.sources = {f"s_{m.lower()}": ax.axvline(0, color=style.REPORT_COLOURS[m], linestyle=":") for m in "AV"}
        ax.legend(loc=(0, -0.19), fontsize=7.5, frameon=False, ncols=4, columnspacing=0.8, handletextpad=0.1)
        self.moving = [self.ridges, *self.marks.values(), *self.sources.values(), ax.title]

    def show(self, trial: Mapping[str, Any]) -> None:
        self.ridges.set_verts(posterior_figure.ridge_outlines(trial))  # type: ignore[attr-defined]
        for name, line in self.marks.items():
            values = trial.get(name, ())
            line.set_data(values, np.arange(len(values)) + 1)
        for name, line in self.sources.items():
            line.set_xdata([trial[name]] * 2)
        self.samples = max(self.samples, len(trial["posterior"]))
        posterior_figure.label_axes(self.ax, trial, self.samples)
        style.title(self.ax, f"{posterior_figure.describe(trial)}, P(C=1) = {trial['p_common'][-1]:.2f}")


class HistogramPanel:
    """RT by response, or responses alone if there are no RTs. Bars are the `data`, or else the model."""

    def __init__(self, ax: Axes, task: Task, report: str, data: xr.Dataset | None) -> None:
        self.ax, self.task, self.answer = ax, task, "response" if report else "same"
        self.scale = histograms.answer_scale([task], report)
        self.edges = task.edges if task.timed else np.arange(len(self.scale) + 1) - 0.5
        self.observed = None if data is None else self._shares(data)
        self.bars = ax.add_collection(histograms.bars([], style.REPORT_COLOURS[report]))
        self.lines = ax.add_collection(histograms.lines([]))
        self.moving = [self.bars, self.lines, ax.title]
        if task.timed:
            ax.set_yticks(range(len(self.scale)), self.scale.labels)
            ax.set(xlim=self.edges[[0, -1]], ylim=(0, len(self.scale)), xlabel="RT (s)", ylabel="Response")
        else:
            ax.set_xticks(range(len(self.scale)), self.scale.labels)
            ax.set(xlim=self.edges[[0, -1]], ylim=(0, 1), yticks=[], xlabel="Response")

    def show(self, predicted: xr.Dataset) -> None:
        expected = self._shares(predicted)
        observed = expected if self.observed is None else self.observed
        unit = 0.95 / max(observed.max(), expected.max() / (1 if self.observed is None else 2), 1e-9)
        self.bars.set_verts(histograms.steps(self.edges, observed * unit))  # type: ignore[attr-defined]
        self.lines.set_segments(histograms.curves(self.edges, expected * unit))  # type: ignore[attr-defined]
        late = f"; {max(1 - expected.sum(), 0):.1%} predicted late" if self.task.timed else ""
        style.title(self.ax, ("Model" if self.observed is None else "Data (bars) and model") + late)

    def _shares(self, trials: xr.Dataset) -> Array:
        if self.task.timed:
            return histograms.rt_histogram([trials], {}, self.answer, self.scale, self.edges)
        counts = np.bincount(self.scale.index(trials[self.answer].values), weights(trials), len(self.scale) + 1)
        return counts[None, :-1] / counts.sum()


class BiasPanel:
    """Crossmodal bias by RT tercile: lines for the model, points for the `data`."""

    def __init__(self, ax: Axes, task: Task, report: str, data: xr.Dataset | None) -> None:
        self.ax, self.report = ax, report
        colours = style.TERCILE_COLOURS if task.timed else (style.GREY,)
        self.lines = [ax.plot([], [], marker=".", color=colour)[0] for colour in colours]
        for line, curve in zip(self.lines, [] if data is None else self._curves(data), strict=False):
            ax.plot(*curve, "o", color=line.get_color(), markersize=5, markerfacecolor="none")
        ax.axhline(0, color="0.8", linewidth=0.8)
        ax.set(xlabel="Disparity", ylabel="Crossmodal bias")
        ax.locator_params(nbins=5)
        if task.timed:
            ax.legend(self.lines, style.TERCILE_NAMES, loc="upper left", fontsize=7.5, frameon=False, ncols=3)
        style.title(ax, "Model" if data is None else "Data (circles) and model")
        self.moving = self.lines

    def show(self, predicted: xr.Dataset) -> None:
        for line, curve in zip(self.lines, self._curves(mean_answers(predicted)), strict=False):
            line.set_data(*curve)
        self.ax.relim()
        # New limits take a slow redraw, so they change only when the curves leave them or become small in them.
        (low, high), (bottom, top) = self.ax.dataLim.intervaly, self.ax.get_ylim()
        if high > low and (
            self.ax.get_autoscaley_on() or low < bottom or high > top or 3 * (high - low) < top - bottom
        ):
            self.ax.autoscale_view(scaley=False)
            self.ax.set_ylim(low - 0.15 * (high - low), high + 0.35 * (high - low))

    def _curves(self, trials: xr.Dataset) -> list[tuple[Array, Array]]:
        try:
            table = crossmodal_bias(in_time(trials))
        except InputError as error:
            style.title(self.ax, str(error))
            return []
        report, quantile, disparity, bias = (table[n].to_numpy() for n in ("report", "quantile", "disparity", "bias"))
        chosen = ((report == self.report) & (quantile == number + 1) for number in range(len(self.lines)))
        return [(disparity[rows], bias[rows]) for rows in chosen]
