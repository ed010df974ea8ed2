"""Model-free summaries as tidy tables, with a row per participant and cell.

Rows are weighted by `count`, so a model's predicted distribution, laid out as weighted trials, takes the same path.
"""

import numbers
from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from scipy.special import stdtrit

from dynbci.data.task import Task, finite_numbers
from dynbci.data.trials import merge_rounded, split_participants, to_frame, weights
from dynbci.errors import InputError, look_up

BASELINES = ("congruent", "unisensory", "stimulus")
#: With more distinct disparities than this, they are put into `DISPARITY_BINS` bins.
MAX_DISPARITIES = 24
DISPARITY_BINS = 6

By = str | Sequence[str]


def crossmodal_bias(
    trials: xr.Dataset,
    by: By = (),
    quantiles: int = 3,
    baseline: str | None = None,
    disparities: Sequence[float] | None = None,
) -> pd.DataFrame:
    """The pull of the other stimulus on the report, in stimulus units, by disparity and RT quantile.

    The bias is the mean report minus the baseline at the reported modality's location, signed toward the other
    stimulus. RT quantiles (1 is the fastest) are cut over the bisensory trials of each participant, report and level
    of the `by` columns. Trials without RTs have the single quantile 1. A trial with two reports counts for both.

    Args:
        trials: From `read_trials` or `simulate`.
        by: The columns of the experimental conditions, whose levels are kept apart.
        quantiles: The number of RT quantiles.
        baseline: "congruent" is the mean report on congruent trials in the same RT quantile. Where there is none at
            that location it is taken over all RTs, and failing that is interpolated between the locations that have
            one. "unisensory" is the mean report of the stimulus alone. "stimulus" is its true location, which also
            counts a pull toward the centre as bias. By default: the first of these that every participant has.
        disparities: Edges of disparity bins. By default, see `group_disparities`.

    Returns:
        Columns `participant`, `report`, the `by` columns, `quantile`, `disparity`, `baseline`, `bias` and `trials`.
    """
    if not isinstance(quantiles, numbers.Integral) or not 1 <= quantiles <= 100:
        raise InputError(f"quantiles must be a whole number from 1 to 100, not {quantiles!r}.")
    if "report" not in trials:
        raise InputError("Crossmodal bias needs location reports, and these are left/right judgments.")
    table, groups = _table(trials, ["participant", "report"], by, disparities)
    if "response_other" in table:
        second = table["report"].map({"A": "V", "V": "A"})
        table = pd.concat([table, table.assign(report=second, response=table["response_other"])], ignore_index=True)
    table = table.dropna(subset=["response", "report"])
    heard = table["report"] == "A"
    table["_location"] = table["s_a"].where(heard, table["s_v"])
    table["_toward"] = np.sign(table["s_a"] + table["s_v"] - 2 * table["_location"])
    table["_error"] = table["response"] - table["_location"]
    paired = cut_rt(table.dropna(subset="disparity"), groups, int(quantiles))
    apart = paired[paired["disparity"] > 0]
    if apart.empty:
        raise InputError("Crossmodal bias needs location reports on trials whose two stimuli differ.")
    references = {"congruent": paired[paired["disparity"] == 0], "unisensory": table[table["disparity"].isna()]}
    if baseline is not None:
        look_up("baseline", baseline, dict.fromkeys(BASELINES))
    for name in [baseline] if baseline else BASELINES:
        error = np.zeros(len(apart)) if name == "stimulus" else _baseline_error(apart, references[name], groups)
        if not np.isnan(error).any():
            apart = apart.assign(baseline=name, bias=(apart["_error"] - error) * apart["_toward"])
            return weighted_means(apart, [*groups, "quantile", "disparity", "baseline"], "bias")
    lacking = apart.loc[np.isnan(error), groups].head(1).to_dict("records")[0]
    raise InputError(f"There are no {baseline} trials for {lacking}. Choose another baseline: {', '.join(BASELINES)}.")


def rt_by_disparity(trials: xr.Dataset, by: By = (), disparities: Sequence[float] | None = None) -> pd.DataFrame:
    """The mean RT of bisensory trials inside the window, which is the part that a model describes.

    Args:
        trials: From `read_trials` or `simulate`.
        by: The columns of the experimental conditions, whose levels are kept apart.
        disparities: Edges of disparity bins. By default, see `group_disparities`.

    Returns:
        Columns `participant`, `report`, the `by` columns, `disparity`, `rt` and `trials`.
    """
    if "rt" not in trials or "report" not in trials:
        raise InputError("RT by disparity needs trials with RTs, from a location or unity task.")
    table, groups = _table(trials, ["participant", "report"], by, disparities)
    windows = {name: Task.of(own).window for name, own in split_participants(trials).items()}
    inside = table[table["rt"] < table["participant"].map(windows)]
    return weighted_means(inside.dropna(subset="disparity"), [*groups, "disparity"], "rt")


def unity_by_disparity(trials: xr.Dataset, by: By = (), disparities: Sequence[float] | None = None) -> pd.DataFrame:
    """The share of "same" judgments.

    Args:
        trials: From `read_trials` or `simulate`.
        by: The columns of the experimental conditions, whose levels are kept apart.
        disparities: Edges of disparity bins. By default, see `group_disparities`.

    Returns:
        Columns `participant`, the `by` columns, `disparity`, `same` and `trials`.
    """
    if "same" not in trials:
        raise InputError("Unity by disparity needs same/different judgments, in a column `same`.")
    table, groups = _table(trials, ["participant"], by, disparities)
    return weighted_means(table.dropna(subset=["disparity", "same"]), [*groups, "disparity"], "same")


def group_mean(summary: pd.DataFrame) -> pd.DataFrame:
    """A summary's mean over participants, each counting once, with Student's 95% interval from `low` to `high`.

    The interval is empty where `participants` is 1.

    Args:
        summary: A table from `crossmodal_bias`, `rt_by_disparity` or `unity_by_disparity`.
    """
    if "participant" not in summary or summary.columns[-1] != "trials":
        raise InputError("group_mean takes a table from crossmodal_bias, rt_by_disparity or unity_by_disparity.")
    *cells, value, _ = summary.columns.drop("participant")
    across = summary.groupby(cells, dropna=False)[value]
    mean, count = across.mean(), across.count()
    half = across.sem() * stdtrit(count - 1, 0.975)
    return pd.DataFrame({value: mean, "low": mean - half, "high": mean + half, "participants": count}).reset_index()


def group_disparities(
    s_a: NDArray[np.float64], s_v: NDArray[np.float64], edges: Sequence[float] | None = None
) -> NDArray[np.float64]:
    """Each trial's |s_a - s_v|, replaced by the mean of the distinct disparities in its group. Zero stands alone.

    Disparities less than a tenth of the usual spacing of locations apart form one group. If that leaves too many, as
    when locations vary continuously, they are cut into bins that hold equally many distinct values.
    """
    s_a, s_v = merge_rounded(s_a, s_v)
    locations = np.unique([s_a, s_v])
    locations = locations[~np.isnan(locations)]
    disparity = np.abs(s_a - s_v).round(9 - int(np.log10(np.ptp(locations) or 1))).astype(np.float64)
    apart = disparity > 0
    values, index = np.unique(disparity[apart], return_inverse=True)
    if not len(values):
        return disparity
    if edges is not None:
        borders = np.array(finite_numbers("disparities", edges))
        if len(borders) < 2 or (np.diff(borders) <= 0).any() or values[0] < borders[0] or values[-1] > borders[-1]:
            raise InputError(f"disparities must be rising bin edges that cover {values[0]:g} to {values[-1]:g}.")
        group = np.searchsorted(borders[1:-1], values, side="right")
    else:
        group = np.cumsum(np.diff(values, prepend=values[0]) > np.median(np.diff(locations)) / 10)
        if group[-1] >= MAX_DISPARITIES:
            group = np.arange(len(values)) * DISPARITY_BINS // len(values)
    disparity[apart] = pd.Series(values).groupby(group).transform("mean").to_numpy()[index]
    return disparity


def _table(
    trials: xr.Dataset, groups: list[str], by: By, edges: Sequence[float] | None
) -> tuple[pd.DataFrame, list[str]]:
    groups = list(dict.fromkeys([*groups, *([by] if isinstance(by, str) else by)]))
    if taken := {"quantile", "disparity", "baseline", "bias", "trials", "rt", "count"}.intersection(groups):
        raise InputError(f"by cannot name {taken.pop()!r}, which is a column of the summary. Rename it.")
    measured = [name for name in ("s_a", "s_v", "response", "response_other", "rt", "same") if name in trials]
    table = to_frame(trials, [*groups, *measured])
    if table.empty:
        raise InputError("There are no usable trials.")
    table["disparity"] = group_disparities(table["s_a"].to_numpy(float), table["s_v"].to_numpy(float), edges)
    table["trials"] = weights(trials)
    return table[table["trials"] > 0], groups


def cut_rt(table: pd.DataFrame, groups: list[str], quantiles: int) -> pd.DataFrame:
    """Add `quantile`. Tied RTs that straddle a border go to both sides, with their weight split."""
    if "rt" not in table:
        return table.assign(quantile=1)
    ties = table.groupby([*groups, "rt"], dropna=False)
    weight = ties["trials"].sum()
    within = weight.groupby(level=groups, dropna=False)
    tie = ties.ngroup().to_numpy()
    end = (within.cumsum() / within.transform("sum")).to_numpy()[tie] * quantiles
    start = end - (weight / within.transform("sum")).to_numpy()[tie] * quantiles
    parts = []
    for quantile in range(1, quantiles + 1):
        share = (np.minimum(end, quantile) - np.maximum(start, quantile - 1)) / np.maximum(end - start, 1e-300)
        parts.append(table.assign(quantile=quantile, trials=table["trials"] * share)[share > 1e-6])
    return pd.concat(parts, ignore_index=True)


def _baseline_error(apart: pd.DataFrame, reference: pd.DataFrame, groups: list[str]) -> NDArray[np.float64]:
    """Mean report minus location on the `reference` trials that match each of `apart`; NaN if there are none."""
    if "quantile" not in reference:
        # Unisensory trials have no level of a factor of the other modality, such as its reliability.
        known = reference.replace("", np.nan).groupby("report")[groups].count().min()
        groups = [name for name in groups if known[name] > 0]
    error = np.full(len(apart), np.nan)
    if reference.empty:
        return error
    for cell in ([*groups, "_location", "quantile"], [*groups, "_location"]):
        if cell[-1] in reference:
            means = weighted_means(reference, cell, "_error")
            error = np.where(np.isnan(error), apart[cell].merge(means, how="left")["_error"], error)
    if np.isnan(error).any():
        group = pd.concat([apart[groups], means[groups]]).groupby(groups, dropna=False).ngroup().to_numpy()
        for number, curve in means.groupby(group[len(apart) :]):
            rows = np.isnan(error) & (group[: len(apart)] == number)
            error[rows] = np.interp(apart["_location"][rows], curve["_location"], curve["_error"])
    return error


def weighted_means(table: pd.DataFrame, cells: list[str], *values: str) -> pd.DataFrame:
    """The means of `values` in each of `cells`, and the `trials` that weigh them."""
    weighted = table.assign(**{name: table[name] * table["trials"] for name in values})
    sums = weighted.groupby(cells, dropna=False)[[*values, "trials"]].sum()
    return sums.assign(**{name: sums[name] / sums["trials"] for name in values}).reset_index()
