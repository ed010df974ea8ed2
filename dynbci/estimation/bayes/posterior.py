"""Posterior samples and the marginal likelihood, for any observer."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats
from scipy.special import softmax
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

import dynbci
from dynbci.data.trials import fingerprint
from dynbci.errors import InputError, warning_lines
from dynbci.estimation.api import bind, checked_resolution, checked_seed
from dynbci.estimation.bayes import importance
from dynbci.estimation.bayes.importance import LARGEST_ERROR, LARGEST_K, Draws
from dynbci.estimation.bayes.priors import Array, PriorChoices
from dynbci.estimation.bayes.proposal import Proposal, fit_proposal
from dynbci.estimation.bayes.screen import Screen
from dynbci.estimation.bayes.target import Target
from dynbci.estimation.fitting import fit
from dynbci.estimation.result import Fit, restored, storable
from dynbci.files import StrPath, read_hdf5, to_json, write_hdf5
from dynbci.observers.base import Observer
from dynbci.observers.plugins import Plugin

CHAINS = 4
KEPT = 1000  # draws per chain
LARGEST_R_HAT = 1.01
LEAST_CHAIN_ESS = 400
LEAST_ESS = 200  # of the importance sample
BUDGET = 400  # draws per effective draw asked for
MAX_FREE = 40
FEWEST_DRAWS = 10  # for each parameter, that a similar posterior must have to give a proposal
FAR = 4.0  # prior SDs


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """The posterior of one model for one participant.

    `reliable` says that every check passed, and `warnings` says what did not.

    Attributes:
        model: The observer.
        trials: The participant's trials.
        samples: Each free parameter, as (chain, draw).
        map: All parameters at the highest density found.
        priors: Each free parameter's prior, in words.
        log_evidence: The log marginal likelihood.
        error: Its Monte Carlo error, in nats.
        pareto_k: The shape of the tail of the importance weights. Above 0.7 they are unreliable.
        importance_ess: How many independent draws the importance sample is worth.
        evaluations: How often the sampler evaluated the likelihood in full. Its other draws were emulated.
        notes: What a reader must know of the model and the priors.
        seed: The seed of the draws.
        resolution: The solver's resolution.
    """

    model: Observer
    trials: xr.Dataset
    samples: xr.Dataset
    map: dict[str, float]
    priors: dict[str, str]
    log_evidence: float
    error: float
    pareto_k: float
    importance_ess: float
    evaluations: int
    notes: tuple[str, ...]
    seed: int
    resolution: float

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row per free parameter: its summaries, R-hat and effective sample sizes."""
        rows = {}
        for key in self.priors:
            chains = self.samples[key].values
            low, median, high = np.quantile(chains, [0.025, 0.5, 0.975])
            rows[key] = [self.map[key], chains.mean(), chains.std(ddof=1), low, median, high, *_mixing(chains)]
        columns = ["map", "mean", "sd", "2.5%", "50%", "97.5%", "r_hat", "ess_bulk", "ess_tail"]
        return pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("parameter")

    @property
    def evidence_faults(self) -> list[str]:
        """Why `log_evidence` cannot be trusted, if it cannot."""
        if importance.reliable(self.pareto_k, self.error):
            return []
        return [
            f"The marginal likelihood is unreliable after {self.evaluations:,} evaluations: Pareto k is "
            f"{self.pareto_k:.2f} (at most {LARGEST_K}) and its error {self.error:.2f} (at most {LARGEST_ERROR}). "
            "Sample again from this posterior with a larger ess, or fix parameters that the data leave open."
        ]

    @property
    def faults(self) -> list[str]:
        keys = [key for key, *row in self.table[["r_hat", "ess_bulk", "ess_tail"]].itertuples() if not _has_mixed(*row)]
        if not keys:
            return self.evidence_faults
        unmixed = (
            f"The samples are unreliable: {', '.join(keys)} have R-hat above {LARGEST_R_HAT} or fewer "
            f"than {LEAST_CHAIN_ESS} effective draws. Raise ess or budget."
        )
        return [*self.evidence_faults, unmixed]

    @property
    def reliable(self) -> bool:
        return not self.faults

    @property
    def warnings(self) -> tuple[str, ...]:
        return (*self.faults, *self.notes)

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.trials)

    def draws(self, count: int | None = None) -> list[dict[str, float]]:
        """Up to `count` evenly spaced draws, each with a value for every parameter."""
        space = bind(self.model, self.trials).space
        values = np.array([self.samples[key].values.ravel() for key in space.free]).T
        if count is not None and count < len(values):
            values = values[np.linspace(0, len(values) - 1, count).astype(int)]
        return [space.resolve(dict(zip(space.free, row, strict=True))) for row in values.tolist()]

    def to_arviz(self) -> xr.DataTree:
        """The groups `posterior` and `observed_data`, as ArviZ takes them."""
        return xr.DataTree.from_dict({"posterior": storable(self.samples), "observed_data": storable(self.trials)})

    def save(self, path: StrPath, overwrite: bool = False) -> None:
        """Write NetCDF that `arviz.from_netcdf` and `load_posterior` open."""
        record = {name: getattr(self, name) for name in self.__dataclass_fields__ if name not in ("trials", "samples")}
        record |= {"model": self.model.settings(), "order": list(self.map), "warnings": self.warnings}
        tree = self.to_arviz()
        tree.attrs = {"settings": to_json(record), "dynbci_version": dynbci.__version__}
        write_hdf5(tree, path, "posterior", overwrite)

    def __repr__(self) -> str:
        lines = [
            f"{self.model.name}, participant {self.trials['participant'].values[0]}: log evidence "
            f"{self.log_evidence:.2f} +- {self.error:.2f} "
            f"(Pareto k {self.pareto_k:.2f}, {self.evaluations:,} evaluations)",
            self.table.to_string(float_format="{:.4g}".format),
            *warning_lines(self.warnings),
        ]
        return "\n".join(lines)


def load_posterior(path: StrPath, plugins: Iterable[Plugin] = ()) -> Posterior:
    """A posterior that `Posterior.save` wrote.

    Args:
        path: The file.
        plugins: Your own plug-ins that its model uses. They are needed only to compute with it.
    """
    tree = read_hdf5(path, "posterior")
    record = json.loads(tree.attrs["settings"])
    values = {name: record[name] for name in Posterior.__dataclass_fields__ if name in record}
    for name in ("map", "priors"):
        values[name] = {key: record[name][key] for key in record["order"] if key in record[name]}
    values |= {"model": Observer.from_settings(record["model"], plugins), "notes": tuple(record["notes"])}
    trials, samples = (restored(tree[group].to_dataset()) for group in ("observed_data", "posterior"))
    return Posterior(**values, trials=trials, samples=samples)


def sample_posterior(
    start: Fit | Posterior | Observer,
    trials: xr.Dataset | None = None,
    *,
    priors: PriorChoices = None,
    seed: int = 0,
    ess: int = 1000,
    restarts: int = 8,
    budget: int | None = None,
    chains: bool = True,
    progress: bool = False,
) -> Posterior:
    """Draws from the posterior, and the marginal likelihood.

    Args:
        start: A fit; a model, which is fitted first; or a posterior as a head start, such as for other `priors`.
        trials: One participant's trials, if `start` is a model.
        priors: Priors in place of the defaults. It maps a parameter's name, or one level's key, to a continuous SciPy
            distribution of its value or to its text, such as "beta(2, 20)".
        seed: Sets the draws.
        ess: How many independent draws the importance sample must be worth.
        restarts: How many points the search for modes starts from, besides the fit.
        budget: The most draws to make; 400 x `ess` by default.
        chains: Whether to go on until R-hat and the chains' effective sizes pass too.
        progress: Whether to show a progress bar.
    """
    check_counts(ess=ess, restarts=restarts, budget=budget)
    start, seed = checked_start(start, trials, priors, seed), int(seed)
    target = checked_target(start.model, start.trials, priors, start.resolution)
    if not target.size:
        raise InputError("This model has no free parameter, so it has no posterior. Use log_likelihood.")
    rng = np.random.default_rng([seed, 2])
    bar = tqdm(desc="Sampling", unit=" evaluations", leave=False, disable=not progress)
    screen = Screen(target, rng, bar.update)

    def mixed(draws: Draws) -> bool:
        return all(_has_mixed(*_mixing(chains.values)) for chains in _labelled(target, _chains(draws)).values())

    with threadpool_limits(1), bar:
        if isinstance(start, Posterior):
            peaks, proposal = [target.space.coordinates(start.map)], proposal_near(target, start.draws(), rng)
        else:
            modes = target.modes([target.space.coordinates(start.params)], restarts, seed)
            peaks, proposal = [mode.x for mode in modes], target.laplace(modes)
        draws, _ = importance.sample(screen, proposal, rng, ess, budget or BUDGET * ess, mixed if chains else None)
        best = target.maximum([*peaks, target.priors.coordinates(draws.points[draws.log_targets.argmax()])])
    z = _chains(draws)
    return Posterior(
        model=start.model,
        trials=start.trials,
        samples=_labelled(target, z),
        map=best,
        priors=target.priors.descriptions,
        log_evidence=draws.log_integral,
        error=draws.error,
        pareto_k=draws.pareto_k,
        importance_ess=draws.ess,
        evaluations=screen.solves,
        notes=(*target.likelihood.warnings(best, start.trials), *_conflicts(target, z)),
        seed=seed,
        resolution=start.resolution,
    )


def check_counts(**counts: int | None) -> None:
    for name, value in counts.items():
        least = {"ess": LEAST_ESS, "restarts": 0, "budget": 1000}[name]
        if not (isinstance(value, int | np.integer) and least <= value <= 10**7) and (name, value) != ("budget", None):
            raise InputError(f"{name} must be a whole number from {least} to 10,000,000, not {value!r}.")


def checked_start(
    start: Fit | Posterior | Observer, trials: xr.Dataset | None, priors: PriorChoices, seed: int
) -> Fit | Posterior:
    """`start`, fitted first if it is a model."""
    checked_seed(seed)
    if isinstance(start, Fit | Posterior) and trials is None:
        return start
    if not isinstance(start, Observer) or trials is None:
        raise InputError("Give a Fit alone, or a model and its trials.")
    checked_target(start, trials, priors, 1.0)  # refuses bad priors before the long work
    return fit(start, trials, seed, workers=1)


def checked_target(model: Observer, trials: xr.Dataset, priors: PriorChoices, resolution: float) -> Target:
    likelihood = bind(model, trials)
    if (free := len(likelihood.space.free)) > MAX_FREE:
        raise InputError(f"This model has {free} free parameters; a posterior takes at most {MAX_FREE}.")
    return Target(likelihood, priors, checked_resolution(resolution))


def proposal_near(target: Target, draws: list[dict[str, float]], rng: np.random.Generator) -> Proposal:
    """A first proposal from the draws of a similar posterior."""
    z = target.priors.scores(np.array([target.space.coordinates(draw) for draw in draws]))
    points, copies = np.unique(z, axis=0, return_counts=True)
    if len(points) < FEWEST_DRAWS * target.size or not points.std(axis=0).all():
        return target.laplace(target.modes([target.space.coordinates(draws[0])], 4, 0))
    return fit_proposal(points, copies.astype(float), rng)


def _chains(draws: Draws) -> Array:
    """Chains (chain, draw, key) from separate shares of the draws, each draw repeated in proportion to its raw weight.

    A heavy draw becomes a long stay, as in a Metropolis chain, so R-hat and the effective sample size expose it.
    """
    shares = zip(np.array_split(draws.points, CHAINS), np.array_split(draws.log_weights, CHAINS), strict=True)
    return np.array([importance.resampled(points, softmax(logs), KEPT) for points, logs in shares])


def _mixing(chains: Array) -> tuple[float, float, float]:
    """Rank-normalised split R-hat, and the bulk and tail effective sample sizes."""
    with np.errstate(all="ignore"):
        tail = array_stats.ess(chains, method="tail", prob=(0.05, 0.95))
        return float(array_stats.rhat(chains)), float(array_stats.ess(chains)), float(tail)


def _has_mixed(r_hat: float, bulk: float, tail: float) -> bool:
    return r_hat <= LARGEST_R_HAT and bulk >= LEAST_CHAIN_ESS and tail >= LEAST_CHAIN_ESS


def _labelled(target: Target, z: Array) -> xr.Dataset:
    values = target.space.free_values(target.priors.coordinates(z))
    variables: dict[str, Any] = {key: (("chain", "draw"), values[..., at]) for at, key in enumerate(target.space.free)}
    return xr.Dataset(variables, {"chain": np.arange(z.shape[0]), "draw": np.arange(z.shape[1])})


def _conflicts(target: Target, z: Array) -> list[str]:
    far = [key for key, mean in zip(target.space.free, z.mean((0, 1)), strict=True) if abs(mean) > FAR]
    if not far:
        return []
    return [f"The data push {', '.join(far)} far into the prior's tail, so the result depends on that prior. Widen it."]
