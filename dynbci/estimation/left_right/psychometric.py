"""Summaries of left/right data and of the sampling observer's psychometric curves."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtr

from dynbci.data.design import Design
from dynbci.engines.closed_forms import bias_and_threshold
from dynbci.errors import InputError
from dynbci.estimation.api import bind, bind_design
from dynbci.estimation.bayes.map_estimate import Estimate, best_values
from dynbci.estimation.left_right.likelihood import LeftRightLikelihood
from dynbci.estimation.likelihood import Likelihood
from dynbci.estimation.space import Params
from dynbci.observers.base import Observer


def left_right(likelihood: Likelihood) -> LeftRightLikelihood:
    if not isinstance(likelihood, LeftRightLikelihood):
        raise InputError(f"This needs a SamplingObserver and left/right trials, not {likelihood.model.name}.")
    return likelihood


def psychometric(model: Observer, params: Params, design: Design) -> pd.DataFrame:
    """The design's conditions with the exact `p_right`, and beside it the paper's closed forms (Eqs. 18, 52 and 53).

    `empirical_bias` and `empirical_threshold` are those of Eq. 1, in internal coordinates, and `p_right_closed_form`
    follows from them. `approximation_share` is 1 - (threshold under exact inference) / threshold.
    """
    likelihood = left_right(bind_design(model, design))
    values = likelihood.space.resolve(params)
    rows, lapse, lapse_bias = likelihood.rows(values)
    bias, threshold = bias_and_threshold(rows)
    columns = {
        "p_right": likelihood.p_right(values),
        "p_right_closed_form": lapse * lapse_bias + (1 - lapse) * ndtr((rows[0] - bias) / threshold),
        "empirical_bias": bias,
        "empirical_threshold": threshold,
        "approximation_share": 1 - rows[2] / threshold,
    }
    return design.conditions.assign(**{name: at[likelihood.condition_of_trial] for name, at in columns.items()})


def observed(model: Observer, trials: xr.Dataset) -> pd.DataFrame:
    """`n_right` and `n_trials` of each condition that `model` tells apart."""
    likelihood = left_right(bind(model, trials))
    right, total = likelihood.tallies()
    return pd.DataFrame(likelihood.conditions | {"n_right": right, "n_trials": total})[total > 0]


def explainable_variance_explained(fit: Estimate) -> float:
    """The share of the variance of P("right") between conditions that the model explains, net of binomial noise.

    As in Haefner & Cumming (2008), the residual and the total sum of squares each lose what noise alone would give
    them, and the residual's degrees of freedom are charged for the free parameters. So a true model scores about 1,
    and by chance can score more. Conditions weigh by their trials; those with one trial or less are not used, as they
    give no estimate of the noise. The result is NaN if the data vary no more than noise would.
    A posterior stands at its MAP.
    """
    likelihood = left_right(bind(fit.model, fit.trials))
    params, free = best_values(fit), len(likelihood.space.free)
    right, total = likelihood.tallies()
    used = total > 1
    if used.sum() <= max(free, 1):
        raise InputError(f"EVE needs more conditions with repeated trials than the {free} free parameters.")
    seen, total = right[used] / total[used], total[used]
    noise = np.mean(total * seen * (1 - seen) / (total - 1))
    residual = total @ (seen - likelihood.p_right(params)[used]) ** 2 - (len(seen) - free) * noise
    explainable = total @ (seen - np.average(seen, weights=total)) ** 2 - (len(seen) - 1) * noise
    return float(1 - residual / explainable) if explainable > 0 else np.nan
