"""Figures of a study: the group comparison, the dynamic advantage and the parameters."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dynbci.comparison.group import Comparison
from dynbci.report import style

MOST_LEVELS = 32
MOST_NAMED = 45  # participants on an axis


def plot_comparison(comparison: Comparison) -> Figure:
    """Each level's frequency and protected exceedance probability, and each participant's posterior over levels."""
    table = comparison.table.head(MOST_LEVELS)
    attributions, rows = comparison.attributions[table.index], np.arange(len(table))
    figure, axes = style.panels(1, 2, (4.9, 0.9 + 0.24 * len(table)), sharey=True, width_ratios=(2, 3))
    bars, cells = axes[0]
    bars.barh(rows - 0.19, table["frequency"], 0.36, color="#8da0cb")
    bars.barh(rows + 0.19, table["pxp"], 0.36, color="#3B2A80")
    bars.axvline(1 / len(comparison.table), color=style.GREY, linestyle=":", linewidth=1)
    bars.set(xlim=(0, 1), xlabel="Probability")
    bars.set_yticks(rows, map(style.plain, table.index))
    columns = np.arange(len(attributions))
    mesh = cells.pcolormesh(
        np.arange(len(columns) + 1) - 0.5,
        np.arange(len(rows) + 1) - 0.5,
        attributions.T,
        cmap="Purples",
        vmin=0,
        vmax=1,
    )
    cells.set(xlabel="Participant", ylim=(len(rows) - 0.5, -0.5))
    _name_participants(cells, attributions.index)
    figure.colorbar(mesh, ax=cells, label="Posterior", aspect=min(4 + 2 * len(rows), 40)).ax.tick_params(labelsize=8)
    style.legend(figure, {"frequency": "#8da0cb", "protected exceedance probability": "#3B2A80"})
    return figure


def plot_advantage(advantage: pd.DataFrame, timed: bool = True) -> Figure:
    """The gain of each participant's best dynamic model over the best static one, from `StudyResult.advantage`."""
    best = advantage[advantage["best"]]
    parts, columns = {"rt": "RT", "choice": "Choice given RT"} if timed else {"choice": "Choice"}, np.arange(len(best))
    figure, axes = style.panels(1, len(parts), (min(3.2 + 0.1 * len(best), 5.5), 2.6), sharey=True)
    for ax, (part, label), colour in zip(axes[0], parts.items(), style.TERCILE_COLOURS, strict=False):
        ax.bar(columns, best[part], color=colour)
        ax.axhline(0, color="black", linewidth=0.8)
        ax.update_datalim([(0, -1), (0, 1)])  # so that rounding does not fill the panel
        ax.set_xlim(-1, len(best))
        style.title(ax, label)
        _name_participants(ax, pd.Index(best["participant"]))
    style.axis_labels(figure, "Participant", "Gain in log-likelihood (nats)")
    return figure


def plot_parameters(estimates: pd.DataFrame) -> Figure:
    """A panel per column of `estimates`, with a point per participant and a line at the median."""
    figure, axes = style.wrapped_panels(estimates.shape[1], 5, (2.0, 1.25))
    figure.set_layout_engine("constrained", hspace=0.12)
    for ax, (name, values) in zip(axes, estimates.items(), strict=True):
        ax.plot(values, np.linspace(-1, 1, len(values) + 2)[1:-1], "o", color="#3B2A80", markersize=3.5, alpha=0.6)
        ax.update_datalim([(0, 0)])
        ax.axvline(values.median(), color="black", linewidth=1)
        ax.set(yticks=[], ylim=(-1.2, 1.2))
        ax.spines["left"].set_visible(False)
        ax.margins(x=0.08)
        ax.locator_params(axis="x", nbins=3)
        style.title(ax, style.plain(name))
    return figure


def _name_participants(ax: Axes, names: pd.Index) -> None:
    shown = np.arange(0, len(names), -(-len(names) // MOST_NAMED))
    labels = [style.plain(str(name)[:16]) for name in names[shown]]
    ax.set_xticks(shown, labels, rotation=90 if sum(len(label) + 1 for label in labels) > 50 else 0, fontsize=7)
