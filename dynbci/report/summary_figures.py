"""Crossmodal bias, RT and unity by disparity, for data and for any models beside them.

Each takes `trials` and `models`, or one fit in place of `trials`. `models` is fits, of any participants and models, or
a mapping from labels to fits or to `predict_trials`. `by` names the experimental conditions, which get their own
panels; by default they are the columns by which the fits' parameters vary.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dynbci.data import summaries
from dynbci.report import style
from dynbci.report.predicted import Drawn, Layers, Models, in_time, mean_answers

Summary = Callable[..., pd.DataFrame]


def plot_bias(
    trials: Drawn, models: Models = (), *, by: Sequence[str] | None = None, baseline: str | None = None
) -> Figure:
    """Crossmodal bias by disparity and RT tercile: Fig. 2 of Beurskens et al. (2024), with a column for each model.

    Bars and bands are 95% intervals over participants. See `crossmodal_bias` for the `baseline`.
    """
    layers = Layers.of(trials, models, by)
    baseline = baseline or summaries.crossmodal_bias(layers.trials, layers.by)["baseline"].iloc[0]
    data, predicted = group_means(layers, partial(summaries.crossmodal_bias, baseline=baseline))
    names, timed = ["report", *layers.by], data["quantile"].max() > 1
    rows = style.conditions(data, names)
    if predicted:
        figure, axes = style.panels(len(rows), 1 + len(predicted), (3.1, 2.3), sharex=True, sharey="row")
    else:
        figure, wrapped = style.wrapped_panels(len(rows), 3, (3.4, 2.6), sharex=True, sharey=True)
        axes = np.array(wrapped)[:, None]
    colours = style.TERCILE_COLOURS if timed else (style.GREY,)
    for row, levels in zip(axes, rows, strict=True):
        for ax, label in zip(row, ["Data", *predicted], strict=True):
            ax.axhline(0, color="0.8", linewidth=0.8)
            style.title(ax, f"{style.plain(label)}\n" * bool(predicted) + style.condition_title(names, levels))
        for quantile, colour in enumerate(colours, 1):
            cell = [*names, "quantile"], [*levels, quantile]
            observed = style.rows_at(data, *cell)
            # Side by side, or the terciles' intervals would hide each other.
            aside = 0.012 * np.ptp(data["disparity"]) * (quantile - 2) * timed
            _points(row[0], observed.assign(disparity=observed["disparity"] + aside), "bias", colour, joined=True)
            for ax, table in zip(row[1:], predicted.values(), strict=True):
                ax.plot(observed["disparity"], observed["bias"], "o", color=colour, markersize=3, alpha=0.4)
                # Ever thinner, so that all three show where they coincide, as a static model's do.
                _line(
                    ax,
                    style.rows_at(table, *cell),
                    "bias",
                    colour,
                    linewidth=(3.2, 2.1, 1.1)[quantile - 1] if timed else 1.5,
                )
    if timed:
        style.legend(figure, {f"{name} RTs": c for name, c in zip(style.TERCILE_NAMES, colours, strict=True)})
    against = "" if baseline == "congruent" else f" ({baseline} baseline)"
    style.axis_labels(figure, "Disparity", f"Crossmodal bias{against}")
    return figure


def plot_rt(trials: Drawn, models: Models = (), *, by: Sequence[str] | None = None) -> Figure:
    """The mean RT of trials inside the window, by disparity and report."""
    return _overlaid(Layers.of(trials, models, by), summaries.rt_by_disparity, "rt", "Mean RT (s)")


def plot_unity(trials: Drawn, models: Models = (), *, by: Sequence[str] | None = None) -> Figure:
    """The share of "same" judgments by disparity."""
    figure = _overlaid(Layers.of(trials, models, by), summaries.unity_by_disparity, "same", 'Share of "same"')
    figure.axes[0].set_ylim(0, 1.02)
    return figure


def group_means(layers: Layers, summary: Summary) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    """The mean `summary` over participants, of the data and of each model, on the same disparities."""
    edges, centres = disparity_groups(layers.trials)

    def mean(parts: Iterable[xr.Dataset]) -> pd.DataFrame:
        # A participant at a time, since all their predictions together would be millions of rows.
        table = pd.concat(summary(part, layers.by, disparities=edges) for part in parts)
        group = np.where(table["disparity"] > 0, np.searchsorted(edges[1:-1], table["disparity"], "right") + 1, 0)
        return summaries.group_mean(table.assign(disparity=centres[group]))

    predicted = {
        label: mean(mean_answers(in_time(part), layers.by) for part in parts.values())
        for label, parts in layers.models.items()
    }
    return mean(map(in_time, layers.data.values()) if predicted else layers.data.values()), predicted


def disparity_groups(trials: xr.Dataset) -> tuple[list[float], np.ndarray]:
    """Edges between the default groups of disparities, and the groups' values after a leading zero."""
    s_a, s_v = trials["s_a"].values, trials["s_v"].values
    grouped = summaries.group_disparities(s_a, s_v)
    extents = pd.Series(np.abs(s_a - s_v)[grouped > 0]).groupby(grouped[grouped > 0]).agg(["min", "max"])
    inner = (extents["max"].to_numpy()[:-1] + extents["min"].to_numpy()[1:]) / 2
    return [0.0, *inner, float(np.finfo(float).max)], np.array([0.0, *extents.index])


def _overlaid(layers: Layers, summary: Summary, value: str, label: str) -> Figure:
    data, predicted = group_means(layers, summary)
    conditions = style.conditions(data, layers.by)
    reports = list(data["report"].unique()) if "report" in data else [""]
    figure, axes = style.wrapped_panels(len(conditions), 3, (3.6, 2.8), sharex=True, sharey=True)
    for ax, levels in zip(axes, conditions, strict=True):
        style.title(ax, style.condition_title(layers.by, levels))
        for report in reports:
            cell = ([*layers.by, "report"], [*levels, report]) if "report" in data else (layers.by, levels)
            _points(ax, style.rows_at(data, *cell), value, style.REPORT_COLOURS[report], joined=not predicted)
            for index, table in enumerate(predicted.values()):
                _line(
                    ax,
                    style.rows_at(table, *cell),
                    value,
                    style.REPORT_COLOURS[report],
                    False,
                    ls=style.model_line(index),
                )
    colours = {style.REPORT_NAMES[report]: style.REPORT_COLOURS[report] for report in reports if "report" in data}
    style.legend(figure, colours, list(predicted))
    style.axis_labels(figure, "Disparity", label)
    return figure


def _points(ax: Axes, table: pd.DataFrame, value: str, colour: str, joined: bool) -> None:
    ax.plot(table["disparity"], table[value], "o-" if joined else "o", color=colour, markersize=4, linewidth=1)
    ax.vlines(table["disparity"], table["low"], table["high"], color=colour, linewidth=1, alpha=0.7)


def _line(ax: Axes, table: pd.DataFrame, value: str, colour: str, band: bool = True, **looks: Any) -> None:
    marker = "_" if len(table) == 1 else ""
    ax.plot(table["disparity"], table[value], color=colour, marker=marker, markersize=20, **looks)
    if band:
        ax.fill_between(table["disparity"], table["low"], table["high"], color=colour, alpha=0.15, linewidth=0)
