"""Figures of left/right judgments: how their trials are grouped, RT by stimulus, and accuracy by RT."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import colormaps
from matplotlib.figure import Figure

from dynbci.data.summaries import cut_rt, weighted_means
from dynbci.data.trials import merge_rounded, to_frame, weights
from dynbci.errors import InputError
from dynbci.observers.grid import Array
from dynbci.report import curves, style
from dynbci.report.intervals import Measure, points
from dynbci.report.predicted import Drawn, Layers, Models, in_time
from dynbci.report.sheet import Sheet, takes_looks
from dynbci.report.summary_figures import By
from dynbci.report.words import Words, capital

MOST_STIMULI = 16
MOST_OFFSETS = 4  # of the other cue, to each side
RT_QUANTILES = 5
#: The series of trials with one stimulus. The others are the other cue's offset from the judged one.
ALONE = {"A": -np.inf, "V": np.inf}


@takes_looks
def plot_chronometric(
    trials: Drawn, models: Models = (), *, by: By = None, intervals: str = "within", **looks: Any
) -> Figure:
    """The mean RT of left/right judgments inside the window, against the judged stimulus."""
    sides = Sides(Layers.of(trials, models, by), looks, timed=True)
    sides.draw(sides.mean_by_stimulus("rt"), "stimulus", intervals)
    return sides.finish(sides.stimulus_label, sides.words.measure("Mean RT", "s"))


@takes_looks
def plot_accuracy(
    trials: Drawn, models: Models = (), *, by: By = None, intervals: str = "within", **looks: Any
) -> Figure:
    """The accuracy of left/right judgments in each fifth of the RTs. It falls if errors are slow.

    The fifths are cut for each stimulus apart, since hard stimuli are both slow and often wrong under any model.
    """
    sides = Sides(Layers.of(trials, models, by), looks, timed=True)
    cells = [*sides.cells, "quantile"]
    measure = Measure(sides.accuracy_by_rt, "correct", cells, cells[-1:], share=True, carried=["rt"])
    sides.draw(measure, "rt", intervals)
    return sides.finish(sides.words.measure("RT", "s"), sides.words("Share correct"))


class Sides:
    """Left/right trials, grouped by the judged stimulus and by the other cue, alike for all participants and models."""

    def __init__(self, layers: Layers, looks: dict[str, Any], timed: bool = False) -> None:
        trials, task = layers.trials, layers.tasks[0]
        if not task.left_right or (timed and not task.timed):
            raise InputError(f"This figure needs left/right judgments of either sense{', with RTs' * timed}.")
        self.layers, self.sheet = layers, Sheet(looks, trials)
        self.words: Words = self.sheet.words
        judged, offset = _cues(trials)
        self._stimuli = grouping(judged[~np.isnan(judged)], MOST_STIMULI)
        sizes = np.abs(offset[np.isfinite(offset) & (offset != 0)])
        self._sizes = grouping(sizes, MOST_OFFSETS)
        self._about = "" if np.allclose(self._sizes(sizes), sizes) else "about "
        # Where only one sense is ever judged beside the other, the series say what is judged.
        both = len(set(trials["report"].values[np.isfinite(offset)])) > 1
        self.panels = list(dict.fromkeys(["report"] * both + layers.by))
        self.cells = [*self.panels, "cues"]
        senses = set(trials["report"].values) - {""}
        name = capital(f"{self.words.sense(*senses)} stimulus") if len(senses) == 1 else "Judged stimulus"
        self.stimulus_label = self.words.measure(name)

    def mean_by_stimulus(self, value: str, share: bool = False) -> Measure:
        # Choices are compared between curves, and RTs along one.
        cells, compared = [*self.cells, "stimulus"], self.cells if share else ["stimulus"]

        def summary(trials: xr.Dataset) -> pd.DataFrame:
            return weighted_means(self._table(trials), ["participant", *cells], value)

        return Measure(summary, value, cells, compared, share)

    def accuracy_by_rt(self, trials: xr.Dataset) -> pd.DataFrame:
        groups = ["participant", *self.cells]
        table = cut_rt(self._table(trials).dropna(subset="correct"), [*groups, "stimulus"], RT_QUANTILES)
        return weighted_means(table, [*groups, "quantile"], "rt", "correct")

    def draw(self, measure: Measure, x: str, intervals: str) -> None:
        self._tables = points(self.layers, measure, intervals)
        colours = self.colours(self._tables[None]["cues"].unique())
        curves.overlay(self.sheet, self._tables, self.panels, "cues", colours, x, measure.value)
        self.sheet.legend({self.name(level): colour for level, colour in colours.items()}, list(self.layers.models))

    @staticmethod
    def colours(levels: Array) -> dict[float, Any]:
        series = sorted(levels, key=lambda level: (np.isfinite(level), level))
        offsets = sorted({abs(level) for level in series if np.isfinite(level)} | {0.0})
        colours: dict[float, Any] = {ALONE[m]: style.REPORT_COLOURS[m] for m in "AV"} | {
            0.0: "#009E73" if len(offsets) == 1 else "0.2"
        }
        for rank, size in enumerate(offsets[1:], 1):
            shade = 0.13 + 0.3 * rank / (len(offsets) - 1)
            colours |= {sign * size: colormaps["PRGn"](0.5 + sign * shade) for sign in (-1, 1)}
        return {level: colours[level] for level in series}

    def finish(self, x: str, y: str) -> Figure:
        self.sheet.axis_labels(x, y)
        table = curves.stacked(self._tables)
        return self.sheet.finish(table.assign(cues=table["cues"].map(self.name)))

    def name(self, series: float) -> str:
        if np.isinf(series):
            return self.words(f"{self.words.sense('A' if series < 0 else 'V')} alone")
        return self.words(
            f"other cue {self._about}{series:+.3g} {self.words.unit}".strip() if series else "both cues agree"
        )

    def _table(self, trials: xr.Dataset) -> pd.DataFrame:
        trials = in_time(trials)
        (judged, offset), table = _cues(trials), to_frame(trials, ["participant", *self.panels])
        apart = np.isfinite(offset) & (offset != 0)
        offset[apart] = np.sign(offset[apart]) * self._sizes(np.abs(offset[apart]))
        # A response is -1 or 1, or the mean of those in a model's predictions.
        response, side = trials["response"].values, np.where(judged == 0, np.nan, np.sign(judged))
        table = table.assign(stimulus=self._stimuli(judged), cues=offset, trials=weights(trials))
        table = table.assign(right=(1 + response) / 2, correct=(1 + response * side) / 2)
        table = table.assign(rt=trials["rt"].values if "rt" in trials else np.nan)
        return table[~np.isnan(response + judged) & (table["trials"] > 0)]


def count_panels(layers: Layers) -> int:
    names = Sides(layers, {}).panels
    return (
        len(style.conditions(to_frame(layers.trials, names)[~np.isnan(_cues(layers.trials)[0])], names)) if names else 1
    )


def grouping(values: Array, most: int) -> Callable[[Array], Array]:
    """What maps each value to the mean of its group. Past `most` distinct ones, the groups are about equally large."""
    distinct, counts = np.unique(np.round(values, 9), return_counts=True)
    group = np.arange(len(distinct)) if len(distinct) <= most else (counts.cumsum() - counts / 2) * most // counts.sum()
    starts = np.flatnonzero(np.diff(group, prepend=-1))
    means = np.add.reduceat(distinct * counts, starts) / np.add.reduceat(counts, starts)
    borders = (distinct[starts[1:]] + distinct[starts[1:] - 1]) / 2
    return lambda at: np.append(means.round(9), np.nan)[np.where(np.isnan(at), -1, borders.searchsorted(at))]


def _cues(trials: xr.Dataset) -> tuple[Array, Array]:
    """The judged stimulus, and the other one's offset from it or one of `ALONE`. NaN where no side is asked for."""
    (s_a, s_v), report = merge_rounded(trials["s_a"].values, trials["s_v"].values), trials["report"].values
    judged = np.select([report == "A", report == "V"], [s_a, s_v], np.nan)
    offset = np.select(
        [np.isnan(s_v), np.isnan(s_a)], [ALONE["A"], ALONE["V"]], np.where(report == "A", 1, -1) * (s_v - s_a)
    )
    return judged, np.where(np.isnan(judged), np.nan, offset + 0.0)
