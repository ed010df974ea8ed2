"""How well the posterior of some trials predicts the others: leave-one-out and K-fold."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, xlogy
from threadpoolctl import threadpool_limits

from dynbci.data.trials import weights
from dynbci.errors import InputError, check_size
from dynbci.estimation import fitting
from dynbci.estimation.api import bind
from dynbci.estimation.bayes import importance
from dynbci.estimation.bayes.importance import LARGEST_K, pareto_smoothed
from dynbci.estimation.bayes.posterior import BUDGET, Posterior, checked_target, proposal_near
from dynbci.estimation.bayes.priors import Array, PriorChoices
from dynbci.estimation.bayes.screen import Screen
from dynbci.estimation.likelihood import Likelihood
from dynbci.estimation.result import Fit
from dynbci.estimation.space import Indices, Vector, distinct_rows

REFIT_ESS = 200
MOST_REFITS = 20
LARGEST_INFLUENCE = 0.5  # nats
SHORTFALL = 1.0  # nats by which a fold's search may miss the best known fit of its trials
BATCHES = 8  # for Monte Carlo errors


@dataclass(frozen=True)
class Scores:
    """The held-out log probability of each row of the trials, times its count; and the total's SD between seeds."""

    rows: Vector
    error: float
    faults: list[str]


class _Refits:
    """Posteriors of parts of the trials, each started from the whole posterior."""

    def __init__(self, posterior: Posterior, priors: PriorChoices, seed: int) -> None:
        self.target = checked_target(posterior.model, posterior.trials, priors, posterior.resolution)
        self.likelihood = self.target.likelihood
        self.rng = np.random.default_rng([seed, 4])
        self.proposal = proposal_near(self.target, posterior.draws(), self.rng)
        self.screen, self.failed = Screen(self.target, self.rng), 0

    def logs(self, x: Array, cells: Indices) -> Array:
        """Log probabilities as (draw, cell). Repeated draws are solved once."""
        distinct, which = np.unique(x, axis=0, return_inverse=True)
        chances = self.likelihood.batch(list(map(self.target.space.params, distinct)), self.target.resolution)
        with np.errstate(divide="ignore"):
            return np.log(chances[:, cells])[which]

    def held_out(self, counts: Vector) -> tuple[Vector, float]:
        """The log predictive probability of the cells with `counts`, given the other trials; and their sum's error."""
        self.screen.counts, cells = np.maximum(self.likelihood.counts - counts, 0), np.flatnonzero(counts)
        draws, _ = importance.sample(self.screen, self.proposal, self.rng, REFIT_ESS, BUDGET * REFIT_ESS)
        self.failed += not draws.is_reliable
        z = importance.resampled(draws.points, draws.weights, 2 * REFIT_ESS)
        logs = self.logs(self.target.priors.coordinates(z), cells)
        scores = np.zeros_like(counts)
        scores[cells], error = _predictive(logs, np.zeros((len(z), 1)), counts[cells])
        return scores, error

    def faults(self) -> list[str]:
        return [f"{self.failed} refits on part of the trials did not converge."] * bool(self.failed)


def leave_one_out(posterior: Posterior, priors: PriorChoices, seed: int) -> Scores:
    """Pareto-smoothed leave-one-trial-out. A trial whose diagnostic fails gets a posterior of its own."""
    refits = _Refits(posterior, priors, seed)
    likelihood, draws = refits.likelihood, posterior.draws()
    check_size(3.0 * len(draws) * len(likelihood.counts), "The table of draws and outcomes")
    seen = np.flatnonzero(likelihood.counts)
    one = np.minimum(likelihood.counts[seen], 1)
    with threadpool_limits(1):
        logs = refits.logs(np.array([likelihood.space.coordinates(draw) for draw in draws]), seen)
        smoothed, shapes = zip(*map(pareto_smoothed, -(one * logs).T), strict=True)
        scores = np.zeros_like(likelihood.counts)
        scores[seen], error = _predictive(logs, np.array(smoothed).T, likelihood.counts[seen])
        # The estimate of k is noisy, so a trial that sways its own prediction much is not trusted to it.
        influence = one * (logsumexp(logs, axis=0) - np.log(len(logs)) - scores[seen])
        doubtful = np.flatnonzero((np.array(shapes) > LARGEST_K) | (influence > LARGEST_INFLUENCE))
        if len(doubtful) > MOST_REFITS:
            faults = [f"{len(doubtful)} outcomes are too influential to smooth and too many to refit. Use 'kfold'."]
        else:
            for index in doubtful:
                cell, out = seen[index], np.zeros_like(scores)
                out[cell] = one[index]
                own, own_error = refits.held_out(out)
                scores[cell], error = own[cell], np.hypot(error, own_error * likelihood.counts[cell] / one[index])
            faults = refits.faults()
    return Scores(
        scores[likelihood.cell_of_trial] * weights(posterior.trials), float(error), [*posterior.faults, *faults]
    )


def k_fold(posterior: Posterior, priors: PriorChoices, seed: int, folds: int) -> Scores:
    """Each fold scored by the posterior of the others. Folds depend on the trials and seed, not on the model."""
    refits = _Refits(posterior, priors, seed)
    likelihood = refits.likelihood
    dealt = _folds(likelihood, folds, seed)
    rows, errors = np.zeros(dealt.shape), []
    with threadpool_limits(1):
        for row, out in zip(rows, dealt, strict=True):
            scores, error = refits.held_out(np.bincount(likelihood.cell_of_trial, out).astype(float))
            row[:] = out * scores[likelihood.cell_of_trial]
            errors.append(error)
        x = np.array([likelihood.space.coordinates(draw) for draw in posterior.draws(2 * REFIT_ESS)])
        seen = np.exp(refits.logs(x, np.arange(len(likelihood.counts)))).mean(axis=0)[likelihood.cell_of_trial]
    errors.append(_dealing_error((xlogy(dealt, seen) - rows).sum(axis=1), refits.target.size))
    return Scores(rows.sum(axis=0), float(np.linalg.norm(errors)), refits.faults())


def k_fold_of_fits(fit: Fit, seed: int, folds: int) -> Scores:
    """Each fold scored at the maximum-likelihood values of the others.

    Every fold gets a whole search. A climb from the fit of all trials would stay on an optimum that the held-out
    trials helped to choose, which flatters each added parameter by a nat or two. The other fits only check the search.
    """
    counts, dealt = weights(fit.trials), _folds(bind(fit.model, fit.trials), folds, seed)
    kept = np.maximum(counts - dealt, 0)

    def chances(found: Fit) -> Vector:
        likelihood = bind(found.model, fit.trials)
        return likelihood.probabilities(found.params, found.resolution)[likelihood.cell_of_trial]

    def refit(rest: Vector, effort: int) -> Vector:
        others = fit.trials.assign(count=("trial", rest))
        return chances(fitting.fit(fit.model, others, seed, resolution=fit.resolution, effort=effort, workers=1))

    def best(among: Iterable[Vector], rest: Vector) -> Vector:
        return max(among, key=lambda each: xlogy(rest, each).sum())

    def falls_short(own: Vector, rest: Vector) -> bool:
        return xlogy(rest, own).sum() < xlogy(rest, best(known, rest)).sum() - SHORTFALL

    effort = max(fit.effort, 1)
    fitted = [refit(rest, effort) for rest in kept]
    known = [*fitted, chances(fit)]
    for index, rest in enumerate(kept):
        if falls_short(fitted[index], rest):
            fitted[index] = best([fitted[index], refit(rest, min(3 * effort, 100))], rest)
    rows, faults = xlogy(dealt, fitted), []
    if failed := sum(map(falls_short, fitted, kept)):
        faults.append(f"In {failed} of {folds} folds the search missed a better optimum. Fit with more effort.")
    if not np.isfinite(rows).all():
        return Scores(rows.sum(axis=0), np.inf, ["Some held-out trials are impossible. Keep lapse above 0."])
    losses = (xlogy(dealt, best(known, counts)) - rows).sum(axis=1)
    return Scores(rows.sum(axis=0), _dealing_error(losses, fit.n_parameters), faults)


def _dealing_error(losses: Vector, parameters: int) -> float:
    """The SD of a K-fold score between seeds, from what each fold loses by being held out.

    The score of all trials is the same for every seed, so only the losses vary. In a regular model their sum is a
    scaled chi-square with parameters x (K - 1) degrees of freedom, and a mean near `parameters`. Their own scatter
    takes over where it is larger, as when folds reach different optima.
    """
    folds = len(losses)
    regular = max(losses.sum(), parameters) * np.sqrt(2 / (max(parameters, 1) * (folds - 1)))
    return float(max(regular, folds / np.sqrt(folds - 1) * np.std(losses, ddof=1)))


def _folds(likelihood: Likelihood, folds: int, seed: int) -> Array:
    columns = likelihood.columns
    stimuli = distinct_rows([columns[name] for name in ("report", "s_a", "s_v") if name in columns])[1]
    return deal(columns.get("count", np.ones(len(stimuli))), stimuli, folds, np.random.default_rng([seed, 5]))


def deal(counts: Vector, conditions: Indices, folds: int, rng: np.random.Generator) -> Array:
    """Each row's count by fold, as (fold, row). Trials are shuffled within their condition and dealt in turn."""
    pieces = np.ceil(counts).astype(int)
    check_size(4.0 * pieces.sum() + folds * len(counts), "The folds")
    if folds > pieces.sum():
        raise InputError(f"folds is {folds}, but there are only {pieces.sum()} trials.")
    row = np.repeat(np.arange(len(counts)), pieces)
    row = row[np.lexsort([rng.random(len(row)), conditions[row]])]
    dealt = np.zeros((folds, len(counts)))
    np.add.at(dealt, (np.arange(len(row)) % folds, row), counts[row] / pieces[row])
    return dealt


def _predictive(logs: Array, log_weights: Array, counts: Vector) -> tuple[Vector, float]:
    """The log of each cell's weighted mean probability, and the error of their total by batches of draws."""

    def mean(part: Indices | slice) -> Vector:
        return logsumexp(logs[part] + log_weights[part], axis=0) - logsumexp(log_weights[part], axis=0)

    totals = [counts @ mean(part) for part in np.array_split(np.arange(len(logs)), BATCHES)]
    return mean(slice(None)), float(np.std(totals, ddof=1) / np.sqrt(BATCHES))
