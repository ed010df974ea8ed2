"""Figures of parameter and model recovery."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from dynbci.comparison.family import MODELS
from dynbci.errors import look_up
from dynbci.report import style
from dynbci.report.sheet import Sheet, takes_looks
from dynbci.study.recovery import Recovery


@takes_looks
def plot_recovery(recovery: Recovery, model: str | None = None, **looks: Any) -> Figure:
    """Estimates against true values, a panel per parameter.

    Args:
        recovery: From `recover`.
        model: The name of a generating model. By default, the first.
    """
    tables = dict(list(recovery.parameters.groupby("model", sort=False)))
    model = model or next(iter(tables), None)
    table = look_up("model", model, tables)
    summary = recovery.summary[recovery.summary["model"] == model].set_index("parameter")
    sheet = Sheet(looks)
    axes = sheet.wrapped(len(summary), (1.75, 1.8))
    for ax, (key, own) in zip(axes, table.groupby("parameter", sort=False), strict=True):
        ax.plot(own["true"], own["estimate"], "o", color=style.BLUE, markersize=3, alpha=0.7)
        (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
        ends = min(left, bottom), max(right, top)
        ax.plot(ends, ends, color=style.GREY, linewidth=0.8, zorder=0)
        ax.set(xlim=ends, ylim=ends)
        ax.locator_params(nbins=4)
        rmse, correlation = summary.loc[key, ["rmse", "rank_correlation"]]
        ranks = "" if np.isnan(correlation) else f", rank r {correlation:.2f}"
        sheet.title(ax, f"{sheet.words(key)}\nRMSE {rmse:.2g}{ranks}")
    sheet.heading(sheet.words.model(model))
    sheet.axis_labels(sheet.words("True value"), sheet.words("Estimate"))
    return sheet.finish(table)


@takes_looks
def plot_confusion(recovery: Recovery, factor: str = MODELS, evidence: str | None = None, **looks: Any) -> Figure:
    """The confusion matrix. Numbers count simulations, and shades are shares of a row.

    Args:
        recovery: From `recover`.
        factor: Whose levels to confuse. By default, single models.
        evidence: What picks the best. By default, the recovery's first.
    """
    counts = recovery.confusion(factor, evidence)
    shares = counts.div(counts.sum(axis=1), axis=0).to_numpy()
    sheet = Sheet(looks)
    labels = [style.plain(style.wrapped(sheet.words.model(label), 2.2, style.SMALL)) for label in counts.index]
    side = min(1.0 + 0.3 * len(labels) + 0.05 * min(max(map(len, labels)), 40), 7.2)
    ((ax,),) = sheet.grid(1, 1, (side, 0.8 * side))
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts.to_numpy()):
        colour = "white" if shares[row, column] > 0.6 else "black"
        ax.text(column, row, f"{round(count, 1):g}", ha="center", va="center", fontsize=style.SMALL, color=colour)
    ax.set_xticks(range(len(labels)), labels, rotation=45, ha="right", rotation_mode="anchor")
    ax.set_yticks(range(len(labels)), labels)
    method = (evidence or recovery.studies[0].methods[0]).upper()
    ax.set(xlabel=f"Best by {method}", ylabel=f"True {style.plain(factor)}")
    return sheet.finish(counts.rename_axis(index="true", columns="best").stack().reset_index(name="simulations"))
