"""What a fit of a grid observer must say about itself."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import scipy
import xarray as xr

from dynbci.estimation.grid.passes import ANSWERS
from dynbci.estimation.grid.simulation import RECORDS
from dynbci.estimation.likelihood import Values
from dynbci.observers.base import Observer, base_name
from dynbci.observers.grid import MAX_CELLS, Array

if TYPE_CHECKING:
    from dynbci.estimation.grid.likelihood import GridLikelihood

NARROWEST_POSTERIOR = 0.7  # in cells
IN_EFFECT_ALL = 0.97
ROUNDING = 1e-4  # relative: about what printing a criterion to four digits does to it
STRONG = 0.05  # share of the RT variance that the model leaves
MOST_LEVELS = 24


def diagnostics(likelihood: "GridLikelihood", params: Values) -> dict[str, float]:
    times, trials = _times(likelihood, params)
    by_sample = trials @ times / trials.sum()
    found = {"mean_samples": by_sample @ np.arange(1, len(by_sample) + 1), "forced_share": by_sample[-1]}
    if likelihood.task.timed:
        rts, bins, counts = likelihood.rt_distribution(params, times), likelihood.cells["bin"], likelihood.counts
        found["late_predicted"] = trials @ rts[:, -1] / trials.sum()
        found["late_observed"] = counts[bins == likelihood.task.bins].sum() / counts.sum()
        if likelihood.task.late == "removed":
            rts /= rts[:, :-1].sum(1, keepdims=True)
        found["log_likelihood_rt"] = counts @ np.log(rts[likelihood.condition_of_cell, bins])
    return {name: float(value) for name, value in found.items()}


def warnings(likelihood: "GridLikelihood", params: Values, trials: xr.Dataset) -> list[str]:
    times, per_condition = _times(likelihood, params)
    found = []
    if not likelihood.model.is_static:
        found += _static_in_effect(likelihood, times, per_condition) + _knife_edge(likelihood, params)
    if likelihood.task.timed:
        rts = likelihood.rt_distribution(params, times)
        found += _unexplained_misses(likelihood, float(per_condition @ rts[:, -1])) + _unmodelled_columns(
            likelihood, rts
        )
    return found


def refined(likelihood: "GridLikelihood", params: Values) -> Observer | None:
    """The model on cells that resolve the narrowest posterior with which many trials end."""
    times, _ = _times(likelihood, params)
    narrowest = np.inf
    for group, stimuli in zip(likelihood.groups, likelihood.stimuli, strict=True):
        process = likelihood.process(group, params)
        used = stimuli.modalities if process.world.p_common > 0 else stimuli.modalities[0]
        late_sample = np.searchsorted(times[group.conditions].mean(0).cumsum(), 0.9)
        precision = process.counts[late_sample + 1] * sum(process.senses[m].sigma ** -2 for m in used)
        narrowest = min(narrowest, (precision + params.get("sigma_p", np.inf) ** -2) ** -0.5)
    grid = likelihood.grid.grid
    needed = min(math.ceil(NARROWEST_POSTERIOR * grid.width / narrowest), 64, MAX_CELLS // grid.cells)
    return replace(likelihood.model, refinement=needed) if needed > likelihood.model.refinement else None


def _times(likelihood: "GridLikelihood", params: Values) -> tuple[Array, Array]:
    """P(last sample) in each condition, and the number of trials in each."""
    return likelihood.scorer.solve(params, 1.0).times, np.bincount(likelihood.condition_of_cell, likelihood.counts)


def _static_in_effect(likelihood: "GridLikelihood", times: Array, trials: Array) -> list[str]:
    reports = likelihood.conditions["report"]
    by_report = np.array([trials[reports == report] @ times[reports == report] for report in np.unique(reports)])
    if by_report[:, 0].sum() > IN_EFFECT_ALL * trials.sum():
        return ["Nearly every trial stops at the first sample, so this fit is in effect the static model."]
    if by_report.max(1).sum() > IN_EFFECT_ALL * trials.sum():
        return [
            "Nearly every trial of a report stops at the same sample, so this fit is in effect the static model "
            "with a delayed latency. It is no evidence of accumulation."
        ]
    return []


def _knife_edge(likelihood: "GridLikelihood", params: Values) -> list[str]:
    criteria = [name for name in params if base_name(name) == "criterion"]
    nudged = [
        likelihood.log_likelihood({**params, **{name: params[name] * (1 + step) for name in criteria}})
        for step in (-ROUNDING, 0, ROUNDING)
    ]
    # With more trials even a smooth optimum is narrow.
    if (cost := nudged[1] - min(nudged)) < max(1, likelihood.counts.sum() / 2048):
        return []
    return [
        f"The optimum is on a knife edge: a change of {ROUNDING:.2%} in criterion costs {cost:.0f} nats. Rounded "
        "values will not reproduce this fit, and another seed may not find it. Try stop_noise=True."
    ]


def _unexplained_misses(likelihood: "GridLikelihood", expected: float) -> list[str]:
    """A lapse is late no more often than it is in any one bin, so inattention can pass only as slowness."""
    late, total = likelihood.counts[likelihood.cells["bin"] == likelihood.task.bins].sum(), likelihood.counts.sum()
    if late < max(1.5 * expected, expected + 0.005 * total) or scipy.stats.poisson.sf(late - 1, expected) > 1e-3:
        return []
    return [
        "Far more trials are late or missed than the model predicts, which distorts its latency and lapses. "
        'If they come from inattention, read the trials with late="removed" (--late removed).'
    ]


def _unmodelled_columns(likelihood: "GridLikelihood", rts: Array) -> list[str]:
    """Columns that predict where a trial's RT falls within the model's distribution for its condition."""
    ranks = (rts.cumsum(1) - rts / 2)[likelihood.condition_of_cell, likelihood.cells["bin"]][likelihood.cell_of_trial]
    modelled = {column for name in likelihood.space.levels for column in likelihood.space.by.get(name, ())}
    skipped = {"trial", "participant", "s_a", "s_v", "rt", "count", *ANSWERS, *RECORDS, *modelled}
    found = []
    for name, values in likelihood.columns.items():
        if name in skipped:
            continue
        column = pd.Series(values)
        if column.nunique() > MOST_LEVELS:
            if column.dtype.kind not in "iuf":
                continue
            column = pd.qcut(column.rank(), 4, labels=False, duplicates="drop")
        levels = [part.to_numpy() for _, part in pd.Series(ranks).groupby(column)]
        within = sum(part.var() * len(part) for part in levels)
        if len(levels) > 1 and within > 0:
            pooled = np.concatenate(levels)
            explained = 1 - within / (pooled.var() * len(pooled))
            if explained > STRONG and scipy.stats.f_oneway(*levels).pvalue < 1e-4:
                found.append(
                    f"The column {name!r} strongly predicts RT ({explained:.0%} of the variance that the model leaves) "
                    f"but no parameter varies by it. Pooling its levels can look like accumulation: add it to by=."
                )
    return found
