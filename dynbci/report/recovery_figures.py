"""Figures of parameter and model recovery."""

import numpy as np
from matplotlib.figure import Figure

from dynbci.errors import look_up
from dynbci.report import style
from dynbci.study.recovery import Recovery
from dynbci.study.result import MODELS


def plot_recovery(recovery: Recovery, model: str | None = None) -> Figure:
    """Estimates against true values, a panel per parameter of `model` (by default the first)."""
    tables = dict(list(recovery.parameters.groupby("model", sort=False)))
    model = model or next(iter(tables), None)
    table = look_up("model", model, tables)
    summary = recovery.summary[recovery.summary["model"] == model].set_index("parameter")
    figure, axes = style.wrapped_panels(len(summary), 4, (2.3, 2.3))
    for ax, (key, own) in zip(axes, table.groupby("parameter", sort=False), strict=True):
        ax.plot(own["true"], own["estimate"], "o", color=style.BLUE, markersize=4, alpha=0.7)
        (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
        ends = min(left, bottom), max(right, top)
        ax.plot(ends, ends, color=style.GREY, linewidth=0.8, zorder=0)
        ax.set(xlim=ends, ylim=ends)
        ax.locator_params(nbins=4)
        rmse, correlation = summary.loc[key, ["rmse", "rank_correlation"]]
        ranks = "" if np.isnan(correlation) else f", rank r {correlation:.2f}"
        style.title(ax, f"{style.plain(key)}\nRMSE {rmse:.2g}{ranks}")
    figure.suptitle(style.plain(model), fontsize=10)
    style.axis_labels(figure, "True value", "Estimate")
    return figure


def plot_confusion(recovery: Recovery, factor: str = MODELS, evidence: str | None = None) -> Figure:
    """The confusion matrix. Numbers count simulations, and shades are shares of a row."""
    counts = recovery.confusion(factor, evidence)
    shares = counts.div(counts.sum(axis=1), axis=0).to_numpy()
    labels = [style.plain(label) for label in counts.index]
    side = 1.8 + 0.4 * len(labels) + 0.055 * max(map(len, labels))
    figure = Figure((side + 1, side), layout="constrained")
    ax = figure.subplots()
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts.to_numpy()):
        colour = "white" if shares[row, column] > 0.6 else "black"
        ax.text(column, row, f"{round(count, 1):g}", ha="center", va="center", fontsize=8, color=colour)
    ax.set_xticks(range(len(labels)), labels, rotation=45, ha="right", rotation_mode="anchor")
    ax.set_yticks(range(len(labels)), labels)
    method = (evidence or recovery.studies[0].methods[0]).upper()
    ax.set(xlabel=f"Best by {method}", ylabel=f"True {style.plain(factor)}")
    style.tidy(ax)
    return figure
