"""A small panel per participant: RT quantiles and choices against the fit. Arguments are as in `summary_figures`."""

from collections.abc import Callable
from functools import partial

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from dynbci.data.task import Task
from dynbci.data.trials import weights
from dynbci.errors import InputError
from dynbci.observers.grid import Array
from dynbci.report import style
from dynbci.report.histogram_figures import Scale
from dynbci.report.predicted import Drawn, Layers, Models, in_time

QUANTILES = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
ERROR_BINS = 21

Curve = tuple[Array, Array]


def plot_rt_quantiles(trials: Drawn, models: Models = ()) -> Figure:
    """The 10% to 90% quantiles of the RTs inside the window, for each participant and report."""
    layers = Layers.of(trials, models, ())
    if not layers.tasks[0].timed:
        raise InputError("RT quantiles need trials with RTs.")
    return _per_participant(layers, rt_quantiles, "RT (s)", "Quantile")


def plot_errors(trials: Drawn, models: Models = ()) -> Figure:
    """The distribution of response minus stimulus, signed toward the other stimulus, per participant and report."""
    layers = Layers.of(trials, models, ())
    if layers.tasks[0].response in ("none", "side"):
        raise InputError("These trials have no location reports.")
    errors = np.abs(signed_errors(layers.trials))
    # Rounded, since buttons such as 9.09, 12.7, 16.36 and 20 are meant to be evenly spaced.
    step = np.median(np.diff(layers.tasks[0].buttons)) if layers.tasks[0].buttons else 0.0
    reach = float(np.nanquantile(errors, 0.995)) or np.ptp(layers.tasks[0].response_range)
    step = step * np.ceil(2 * reach / ERROR_BINS / step) if step else 2 * reach / ERROR_BINS
    scale = Scale(step * np.arange(-round(reach / step), round(reach / step) + 1), [])
    shares = partial(_error_shares, scale)
    return _per_participant(layers, shares, "Response minus stimulus, toward the other stimulus", "Share of responses")


def rt_quantiles(trials: xr.Dataset, report: str) -> Curve:
    """Quantiles of the binned RTs, so that data and predictions are treated alike."""
    own, edges = trials["report"].values == report, Task.of(trials).edges
    counts = np.histogram(trials["rt"].values[own], edges, weights=weights(trials)[own])[0]
    below = np.append(0, counts.cumsum()) / counts.sum()
    end = below.searchsorted(QUANTILES)
    return edges[end] - edges[1] * (below[end] - QUANTILES) / (below[end] - below[end - 1]), QUANTILES


def signed_errors(trials: xr.Dataset) -> Array:
    heard, s_a, s_v = trials["report"].values == "A", trials["s_a"].values, trials["s_v"].values
    own, other = np.where(heard, s_a, s_v), np.where(heard, s_v, s_a)
    return (trials["response"].values - own) * np.where(other < own, -1, 1)


def _error_shares(scale: Scale, trials: xr.Dataset, report: str) -> Curve:
    own = trials["report"].values == report
    counts = np.bincount(scale.index(signed_errors(trials)[own]), weights(trials)[own], len(scale) + 1)[:-1]
    return scale.centres, counts / (counts.sum() or np.nan)


def _per_participant(layers: Layers, curve: Callable[[xr.Dataset, str], Curve], x: str, y: str) -> Figure:
    size = (2.0, 1.55) if len(layers.data) > 3 else (3.4, 2.6)
    figure, axes = style.wrapped_panels(len(layers.data), 5, size, sharex=True, sharey=True)
    colours = {}
    for ax, (name, trials) in zip(axes, layers.data.items(), strict=True):
        observed = in_time(trials)
        predicted = [in_time(parts[name]) if name in parts else None for parts in layers.models.values()]
        for report in sorted(set(observed["report"].values)):
            colour = colours[style.REPORT_NAMES[report]] = style.REPORT_COLOURS[report]
            ax.plot(*curve(observed, report), "o" if predicted else "o-", color=colour, markersize=3)
            for index, part in enumerate(predicted):
                if part is not None:
                    ax.plot(*curve(part, report), color=colour, linestyle=style.model_line(index), linewidth=1)
        style.title(ax, style.plain(name[:30]))
    style.legend(figure, colours, list(layers.models))
    style.axis_labels(figure, x, y)
    return figure
