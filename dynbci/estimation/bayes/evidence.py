"""Evidence for a model beyond AIC and BIC: marginal likelihoods, Bayes factors and cross-validation."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from dynbci.errors import InputError, look_up
from dynbci.estimation.api import bind, checked_seed
from dynbci.estimation.bayes import importance
from dynbci.estimation.bayes.cross_validation import Scores, k_fold, k_fold_of_fits, leave_one_out
from dynbci.estimation.bayes.posterior import (
    BUDGET,
    Posterior,
    check_counts,
    checked_target,
    proposal_near,
    sample_posterior,
)
from dynbci.estimation.bayes.priors import PriorChoices
from dynbci.estimation.bayes.screen import Screen
from dynbci.estimation.result import Fit
from dynbci.estimation.space import Vector
from dynbci.observers.parameters import base_name, term_of

METHODS = ("marginal", "loo", "kfold", "kfold_fit")
SUBSTANTIAL = math.log(10) / 2
GRADES = {"decisive": 4 * SUBSTANTIAL, "strong": 2 * SUBSTANTIAL, "substantial": SUBSTANTIAL, "weak": 0.0}
N_SAMPLES = (1, 2, 3, 5, 10, 20, 50, 100)


@dataclass(frozen=True)
class Evidence:
    """A model's score, higher being better. `float(evidence)` is its value.

    Attributes:
        value: The score, in nats.
        error: Its standard deviation between seeds: from sampling, and for K-fold from the folds and searches too.
        reliable: Whether every check of the sampler or of the searches passed.
        warnings: What failed, and what else a reader must know.
        method: The `method` of `log_evidence`.
        fingerprint: Equal for evidences of the same trials.
        pointwise: For cross-validation, the score of each row of the trials.
    """

    value: float
    error: float
    reliable: bool
    warnings: tuple[str, ...]
    method: str
    fingerprint: str = field(repr=False)
    pointwise: Vector | None = field(default=None, repr=False, compare=False)

    def __float__(self) -> float:
        return self.value


@dataclass(frozen=True)
class BayesFactor:
    """The log of how much likelier the trials are under the first model than under the second."""

    log: float
    error: float
    reliable: bool
    warnings: tuple[str, ...]

    @property
    def value(self) -> float:
        return math.exp(self.log) if self.log < 709 else math.inf

    @property
    def verdict(self) -> str:
        """In words, with steps at sqrt(10), 10 and 100."""
        if not self.reliable:
            return "unreliable"
        grade = next(name for name, least in GRADES.items() if abs(self.log) >= least)
        return f"{grade} for the {'first' if self.log > 0 else 'second'} model"


def log_evidence(
    fit: Fit | Posterior,
    method: str = "marginal",
    *,
    seed: int = 0,
    priors: PriorChoices = None,
    ess: int = 1000,
    folds: int | None = None,
) -> Evidence:
    """The log marginal likelihood, or the log probability of held-out trials.

    Args:
        fit: A fit, whose posterior is sampled if the method needs one; or a posterior, which is used as it is.
        method: "marginal"; "loo" or "kfold", which score held-out trials by the posterior of the others; or
            "kfold_fit", which scores them at maximum-likelihood values, and costs a fit per fold.
        seed: Sets the draws, the folds and the searches. One seed deals the same folds to every model.
        priors: As for `sample_posterior`. For a posterior, they must be those that it was sampled with.
        ess: How many independent draws the posterior's sample must be worth.
        folds: The number of folds: by default 10 for "kfold", and 5 for "kfold_fit".
    """
    look_up("kind of evidence", method, dict.fromkeys(METHODS))
    seed = int(checked_seed(seed))
    folds = (5 if method == "kfold_fit" else 10) if folds is None else folds
    if folds not in range(2, 1001):
        raise InputError(f"folds must be a whole number from 2 to 1000, not {folds!r}.")
    if not isinstance(fit, Fit | Posterior):
        raise InputError(f"log_evidence takes a Fit or a Posterior, not a {type(fit).__name__}.")
    if method == "kfold_fit":
        if not isinstance(fit, Fit):
            raise InputError('"kfold_fit" takes a Fit. For a Posterior, use "kfold".')
        return _held_out(k_fold_of_fits(fit, seed, int(folds)), (), method, fit.fingerprint)
    if isinstance(fit, Fit):
        if not fit.free:
            return Evidence(fit.log_likelihood, 0.0, True, (), method, fit.fingerprint)
        fit = sample_posterior(fit, priors=priors, seed=seed, ess=ess, chains=method == "loo")
    elif priors is not None or method != "marginal":
        check_priors(fit, priors)
    if method == "marginal":
        faults = fit.evidence_faults
        return Evidence(fit.log_evidence, fit.error, not faults, (*faults, *fit.notes), method, fit.fingerprint)
    scores = leave_one_out(fit, priors, seed) if method == "loo" else k_fold(fit, priors, seed, int(folds))
    return _held_out(scores, fit.notes, method, fit.fingerprint)


def _held_out(scores: Scores, notes: tuple[str, ...], method: str, fingerprint: str) -> Evidence:
    total, warnings = float(scores.rows.sum()), (*scores.faults, *notes)
    return Evidence(total, scores.error, not scores.faults, warnings, method, fingerprint, scores.rows)


def bayes_factor(
    first: Fit | Posterior | Evidence, second: Fit | Posterior | Evidence, *, seed: int = 0, priors: PriorChoices = None
) -> BayesFactor:
    """The ratio of two models' marginal likelihoods on the same trials.

    Args:
        first: The model in the numerator: its fit, its posterior or its marginal likelihood.
        second: The model in the denominator, likewise.
        seed: Sets the draws for a fit, whose posterior is yet to be sampled.
        priors: As for `sample_posterior`, for both models.
    """
    if getattr(first, "fingerprint", None) != getattr(second, "fingerprint", None):
        raise InputError("A Bayes factor needs two models of the same trials, and these trials differ.")
    one, other = (
        each if isinstance(each, Evidence) else log_evidence(each, seed=seed, priors=priors) for each in (first, second)
    )
    if {one.method, other.method} != {"marginal"}:
        raise InputError("A Bayes factor is a ratio of marginal likelihoods. Subtract cross-validated values instead.")
    warnings = tuple(dict.fromkeys([*one.warnings, *other.warnings]))
    error = math.hypot(one.error, other.error)
    return BayesFactor(one.value - other.value, error, one.reliable and other.reliable, warnings)


def evidence_profile(
    posterior: Posterior,
    key: str = "n_samples",
    values: Iterable[float] = N_SAMPLES,
    *,
    seed: int = 0,
    priors: PriorChoices = None,
    ess: int = 300,
) -> pd.DataFrame:
    """The log marginal likelihood with one parameter fixed at each of some values, and the others integrated out.

    Args:
        posterior: The posterior of the model in which the parameter is free.
        key: The parameter's name, or the key of one of its levels.
        values: The values to fix it at. Each gives a row.
        seed: Sets the draws.
        priors: Those that `posterior` was sampled with.
        ess: How many independent draws each row's sample must be worth.
    """
    check_priors(posterior, priors)
    look_up("free parameter", key, dict.fromkeys([*posterior.priors, *map(base_name, posterior.priors)]))
    check_counts(ess=ess)
    kept = {
        name: value for name, value in posterior.model.parameters.items() if base_name(name) != key or term_of(name)
    }
    models = {value: replace(posterior.model, parameters={**kept, key: value}) for value in values}
    rng, draws, rows = np.random.default_rng([checked_seed(seed), 6]), posterior.draws(), {}
    own = next(name for name in posterior.priors if key in (name, base_name(name)))
    for value, model in models.items():
        likelihood = bind(model, posterior.trials)
        if not likelihood.space.free:
            rows[value] = likelihood.log_likelihood(likelihood.space.resolve({}), posterior.resolution), 0.0, 0.0, True
            continue
        target = checked_target(model, posterior.trials, priors, posterior.resolution)
        ordered = sorted(draws, key=lambda draw: draw[own])
        rank = np.searchsorted([draw[own] for draw in ordered], value)
        first = int(np.clip(rank - len(draws) // 6, 0, len(draws) - len(draws) // 3))
        with threadpool_limits(1):
            proposal = proposal_near(target, ordered[first : first + len(draws) // 3], rng)
            found, _ = importance.sample(Screen(target, rng), proposal, rng, ess, BUDGET * ess)
        rows[value] = found.log_integral, found.error, found.pareto_k, found.is_reliable
    columns = ["log_evidence", "error", "pareto_k", "reliable"]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis(key)


def check_priors(posterior: Posterior, priors: PriorChoices) -> None:
    given = checked_target(posterior.model, posterior.trials, priors, posterior.resolution).priors.descriptions
    if differing := [key for key in given if given[key] != posterior.priors[key]]:
        raise InputError(
            f"This posterior was sampled with other priors on {', '.join(differing)}. Pass the same priors=, "
            "or resample with sample_posterior(posterior, priors=...)."
        )
