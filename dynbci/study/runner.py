"""Fitting every model to every participant."""

import sys
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from graphlib import TopologicalSorter
from typing import Any

import xarray as xr
from tqdm.auto import tqdm

import dynbci
from dynbci.comparison.evidences import COMPUTED
from dynbci.comparison.family import Family
from dynbci.data.overview import overview
from dynbci.data.trials import split_participants
from dynbci.errors import InputError, listed, look_up
from dynbci.estimation.api import bind_first
from dynbci.estimation.bayes.priors import Priors
from dynbci.estimation.result import Fit
from dynbci.observers.code_digest import Dependencies
from dynbci.observers.parameters import base_name
from dynbci.study import jobs
from dynbci.study.options import RunOptions
from dynbci.study.result import Estimate, Failure, StudyResult, estimate
from dynbci.study.store import Store
from dynbci.workers.pool import Pool, open_pool

#: A participant and a model's name.
Pair = tuple[str, str]

BAR = "{l_bar}{bar}| {elapsed} gone, {remaining} left"
TIE = 1e-6  # nats: a nested model that is higher by less causes no second search
SHORTFALL = 0.05  # nats: one that is still higher by more earns a warning


def fit_study(trials: xr.Dataset, models: Any, options: RunOptions, store: Store | None = None) -> StudyResult:
    """The computing part of `run_study`. Work that `store` holds is not done again, and new work goes there at once."""
    family, participants, priors = Family.of(models), split_participants(trials), options.priors or {}
    described = _check_models(family, participants, priors)
    if options.progress:
        kinds = f" ({len(family.dynamic)} dynamic, {len(family.static)} static)" * bool(family.dynamic)
        flags = [f"! {text}" for text in overview(trials).warnings]
        tqdm.write("\n".join([f"Participants: {len(participants)}; models: {len(family)}{kinds}", *flags]), sys.stderr)
    with open_pool(options.workers, options.client, options.scheduler, family.models) as pool:
        study = _Study(family, participants, store or Store(), pool, options.progress)
        study.fit_alone(options.seed, options.search)
        study.respect_nesting(options.search)
        computed = [method for method in options.methods if method in COMPUTED]
        evidences = {method: study.estimate(method, priors, options.seed) for method in computed}
    fits = {
        participant: {
            name: study.fits[participant, name] for name in family.models if (participant, name) in study.fits
        }
        for participant in participants
    }
    failures = tuple(sorted(study.failures, key=lambda failure: (failure.participant, failure.model, failure.step)))
    settings = {"seed": options.seed, "evidence": options.methods, **options.search}
    settings["dynbci_version"] = dynbci.__version__
    settings |= {"priors": described} if priors else {}
    return StudyResult(trials, family, fits, evidences, failures, settings)


def _check_models(family: Family, participants: Mapping[str, xr.Dataset], priors: Mapping[str, Any]) -> dict[str, str]:
    """Refuse a model that suits no participant, or a prior that suits no model, at once. Describe the priors."""
    if not participants:
        raise InputError("There are no usable trials.")
    known = {name: None for model in family.models.values() for name in model.declared}
    for key in priors:
        look_up("parameter in priors:", base_name(key), known)
    described: dict[str, str] = {}
    for name, model in family.models.items():
        try:
            space = bind_first((model, trials) for trials in participants.values()).space
        except InputError as error:
            raise InputError(f"The model {name} cannot be fitted to these trials. {error}") from error
        if own := jobs.priors_of(model, priors):
            texts = Priors(space, own).descriptions
            described |= {key: text for key, text in texts.items() if {key, base_name(key)} & set(own)}
    return described


class _Study:
    """The stages of a study, and the best fits so far with the keys of the jobs that gave them."""

    def __init__(
        self, family: Family, participants: Mapping[str, xr.Dataset], store: Store, pool: Pool, progress: bool
    ) -> None:
        self.family, self.store, self.pool, self.progress = family, store, pool, progress
        self.participants = {name: jobs.Participant(trials) for name, trials in participants.items()}
        self.fits: dict[Pair, Fit] = {}
        self.keys: dict[Pair, str] = {}
        self.failures: list[Failure] = []
        self.code = {name: Dependencies(model) for name, model in family.models.items()}
        unknown = {name: code.unknown for name, code in self.code.items() if code.unknown}
        if unknown and store.folder:
            used = listed(sorted(set().union(*unknown.values())))
            warnings.warn(
                f"Every run fits {listed(unknown, 5)} anew, since the code uses {used} and so may depend on things "
                "that change unseen. For a study to resume, get such values outside the plug-in's functions.",
                stacklevel=4,
            )

    def fit_alone(self, seed: int, options: Mapping[str, Any]) -> None:
        todo = {
            (who, name): jobs.first_fit(model, self.code[name], participant, seed, options)
            for who, participant in self.participants.items()
            for name, model in self.family.models.items()
        }
        self._keep_better(todo, "fit")
        if not self.fits:
            raise InputError(f"Every fit failed. {self.failures[0].model}: {self.failures[0].error}")

    def respect_nesting(self, options: Mapping[str, Any]) -> None:
        """Search again wherever a nested model came out higher, from the smallest models to the largest."""
        nested = self.family.nested()
        order = TopologicalSorter(nested)
        order.prepare()
        while ready := order.get_ready():
            todo = {
                pair: jobs.refit(self.keys[pair], fit, {self.keys[p]: self.fits[p] for p in higher}, options)
                for pair, fit in self.fits.items()
                if pair[1] in ready and (higher := self._higher(pair, nested, TIE))
            }
            self._keep_better(todo, "refit")
            order.done(*ready)
        for pair, fit in self.fits.items():
            notes = [
                f"The nested model {other[1]} fits {self.fits[other].log_likelihood - fit.log_likelihood:.2f} nats "
                "better, and a search from its optimum did not match it. Fit with a higher resolution."
                for other in self._higher(pair, nested, SHORTFALL)
            ]
            self.fits[pair] = replace(fit, warnings=(*fit.warnings, *notes))

    def estimate(self, method: str, priors: Mapping[str, Any], seed: int) -> dict[str, dict[str, Estimate]]:
        todo = {pair: jobs.evidence(self.keys[pair], fit, method, priors, seed) for pair, fit in self.fits.items()}
        found: dict[str, dict[str, Estimate]] = {}
        for (participant, name), record in sorted(self._run(todo, method)):
            found.setdefault(participant, {})[name] = estimate(record)
        return found

    def _higher(self, pair: Pair, nested: Mapping[str, list[str]], margin: float) -> list[Pair]:
        others = [(pair[0], name) for name in nested[pair[1]] if (pair[0], name) in self.fits]
        return [other for other in others if self.fits[other].log_likelihood > self.fits[pair].log_likelihood + margin]

    def _keep_better(self, todo: Mapping[Pair, jobs.Job], step: str) -> None:
        for pair, record in self._run(todo, step):
            fit = jobs.restored_fit(record, self.family.models[pair[1]], self.participants[pair[0]])
            if pair not in self.fits or fit.log_likelihood > self.fits[pair].log_likelihood:
                self.fits[pair], self.keys[pair] = fit, todo[pair].key

    def _run(self, todo: Mapping[Pair, jobs.Job], step: str) -> Iterator[tuple[Pair, jobs.Record]]:
        """Each job's record, from the store or else the pool. The longest go first, so that workers end together."""
        reusable = (pair for pair in todo if not self.code[pair[1]].unknown)
        stored = {pair: record for pair in reusable if (record := self.store.get(todo[pair].key)) is not None}
        yield from stored.items()
        waiting = sorted((pair for pair in todo if pair not in stored), key=lambda pair: -todo[pair].cost)
        if not waiting:
            return
        total, title = sum(todo[pair].cost for pair in waiting), f"{step} {{}}/{len(todo)}".format
        with tqdm(desc=title(len(stored)), total=total, disable=not self.progress, smoothing=0, bar_format=BAR) as bar:
            for done, outcome in enumerate(self.pool([todo[pair].call for pair in waiting]), len(stored) + 1):
                pair = waiting[outcome.position]
                if outcome.error is None:
                    self.store.put(todo[pair].key, outcome.value)
                    yield pair, outcome.value
                else:
                    self.failures.append(Failure(*pair, step, outcome.error))
                bar.set_description(title(done), refresh=False)
                bar.update(todo[pair].cost)
