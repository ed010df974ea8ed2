"""Running a group fit's work on a pool, with each piece kept in a store."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

import dynbci
from dynbci.data.questions import Array
from dynbci.data.trials import split_participants
from dynbci.errors import InputError, listed
from dynbci.estimation.api import bind
from dynbci.estimation.hierarchy.between import Regression
from dynbci.estimation.hierarchy.coefficients import Coefficients, unneeded, with_coded_formulas
from dynbci.estimation.hierarchy.effects import effect_tables, population_table
from dynbci.estimation.hierarchy.participant import given_group
from dynbci.estimation.hierarchy.rounds import LEAST, Rounds, group_faults
from dynbci.estimation.result import Fit
from dynbci.observers.base import Observer
from dynbci.observers.code_digest import Dependencies
from dynbci.study import jobs
from dynbci.study.group_result import GroupFit
from dynbci.study.options import RunOptions
from dynbci.study.store import Store, digest
from dynbci.workers.pool import Pool, open_pool

CHECKED = 6  # draws of each participant at which the coarse solve is set against the full one
HELD = 0.5  # of the participants, whose estimates may lie at a bound before that needs a note
ADVICE = "Fit with more effort, or fix parameters that the data leave open."


def fit_population(
    model: Observer,
    trials: xr.Dataset,
    between: Mapping[str, Any],
    prior_width: float,
    options: RunOptions,
    store: Store,
) -> GroupFit:
    """The computing part of `fit_group`. Every round follows from the seed and the rounds before, so a second run
    asks for the same work, and finds in `store` what the first had finished."""
    parts = split_participants(trials)
    model = with_coded_formulas(model, parts)
    spaces = [bind(model, own).space for own in parts.values()]
    Regression.of(between, Coefficients(model, spaces), parts)  # refuses bad input before the long work
    with open_pool(options.workers, options.client, options.scheduler, [model]) as pool, threadpool_limits(1):
        work = _Work(model, parts, options, store, pool)
        coefficients = Coefficients(model, spaces, unneeded(work.alone, between))
        regression = Regression.of(between, coefficients, parts)
        points = np.array([coefficients.point(fit.params) for fit in work.alone])
        highest, ask = [fit.log_likelihood for fit in work.alone], partial(work.ask, coefficients)
        rounds = Rounds(regression, points, highest, coefficients.solved, ask, prior_width, options.effort)
        population = rounds.run(rng := np.random.default_rng([options.seed, 8]))
        draws = [each.draws.points for each in rounds.participants]
        fits, changes = work.given_group(coefficients, draws, population.shares, rng)
    effects, samples = effect_tables(population, coefficients, regression, work.alone[0].params)
    faults, worth = [], population.participants_ess
    if failed := group_faults(population):
        faults.append(f"The population's posterior is unreliable: {'; '.join(failed)}. {ADVICE}")
    if poor := [who for who, own in zip(parts, worth, strict=True) if own < LEAST]:
        faults.append(
            f"The draws of participants {listed(poor)} are worth fewer than {LEAST} independent ones. {ADVICE}"
        )
    return GroupFit(
        model=model,
        trials=trials,
        between=regression.formulas,
        effects=effects,
        population=population_table(population, coefficients),
        samples=samples,
        fits=dict(zip(parts, fits, strict=True)),
        alone=dict(zip(parts, work.alone, strict=True)),
        log_evidence=population.log_evidence + float(changes.mean(1).sum()),
        error=float(np.sqrt(population.error**2 + changes.var(1, ddof=1).sum() / CHECKED)),
        diagnostics={
            "effective_draws": population.ess,
            "pareto_k": population.pareto_k,
            "drift": float(population.drift.max()),
            "least_participant_draws": float(worth.min()),
            "evaluations": sum(len(each.draws.points) for each in rounds.participants),
        },
        faults=tuple(faults),
        notes=tuple(_notes(coefficients, fits)),
        settings={"seed": options.seed, "prior_width": prior_width, **options.search}
        | {"dynbci_version": dynbci.__version__},
    )


def _notes(coefficients: Coefficients, fits: Sequence[Fit]) -> list[str]:
    held = [
        key
        for key, bounds in coefficients.bounds.items()
        if np.mean([fit.params[key] in bounds for fit in fits if key in fit.params]) >= HELD
    ]
    note = "Most participants are at a bound of {}, so its effects say little. Widen its range, or fix it."
    off = "No participant's trials call for {}, so it is 0 in the group fit. To estimate it, give it a range above 0."
    return [*map(note.format, held), *map(off.format, coefficients.off)]


class _Work:
    """All that needs a participant's likelihood. It starts with each one's fit `alone`."""

    def __init__(
        self,
        model: Observer,
        parts: Mapping[str, xr.Dataset],
        options: RunOptions,
        store: Store,
        pool: Pool,
    ) -> None:
        self.names, self.progress, self.pool = list(parts), options.progress, pool
        # Code that may change unseen leaves nothing to resume from.
        self.store = Store() if (code := Dependencies(model)).unknown else store
        people = [jobs.Participant(own) for own in parts.values()]
        todo = [jobs.first_fit(model, code, each, options.seed, options.search) for each in people]
        records = self._run("fit alone", {at: (job.key, job.call) for at, job in enumerate(todo)})
        self.alone = [jobs.restored_fit(records[at], model, each) for at, each in enumerate(people)]
        self.likelihoods = [bind(fit.model, fit.trials) for fit in self.alone]
        self.keys = [job.key for job in todo]

    def ask(
        self,
        coefficients: Coefficients,
        title: str,
        function: Callable[..., Any],
        arguments: Mapping[int, Sequence[Array]],
    ) -> dict[int, Any]:
        """The draws are scored by the coarse solve with which a search explores."""
        todo, layout = {}, digest(coefficients.bounds, coefficients.centre, coefficients.of_point)
        for at, own in arguments.items():
            likelihood, content = self.likelihoods[at], hashlib.sha256(b"".join(each.tobytes() for each in own))
            call = partial(function, likelihood, coefficients, likelihood.coarse * self.alone[at].resolution, *own)
            todo[at] = digest(function.__name__, self.keys[at], layout, content.hexdigest()), call
        return self._run(title, todo)

    def given_group(
        self, coefficients: Coefficients, points: Sequence[Array], shares: Sequence[Array], rng: np.random.Generator
    ) -> tuple[list[Fit], Array]:
        """Each participant's fit, and what the full solve adds to the log-likelihood at some of their draws."""
        arguments = {
            at: (np.vstack([share @ own, rng.choice(own, CHECKED, p=share)]),)
            for at, (own, share) in enumerate(zip(points, shares, strict=True))
        }
        records, fits = self.ask(coefficients, "finish", given_group, arguments), []
        for at, (alone, own, share) in enumerate(zip(self.alone, points, shares, strict=True)):
            record, values = records[at], coefficients.values(own)
            sds = dict(zip(coefficients.bounds, np.sqrt(share @ (values - share @ values) ** 2), strict=True))
            bounds = {key: pair for key, pair in coefficients.bounds.items() if key in record["params"]}
            own_values = {name: record[name] for name in ("log_likelihood", "numerical_error", "diagnostics")}
            own_values["params"] = {key: record["params"][key] for key in alone.params}
            own_values["standard_errors"] = {key: float(sds[key]) for key in bounds}
            fits.append(replace(alone, **own_values, bounds=bounds, warnings=()))
        return fits, np.array([records[at]["changes"] for at in range(len(fits))])

    def _run(self, title: str, todo: Mapping[int, tuple[str, Callable[[], Any]]]) -> dict[int, Any]:
        found = {at: record for at, (key, _) in todo.items() if (record := self.store.get(key)) is not None}
        waiting = [at for at in todo if at not in found]
        outcomes = self.pool([todo[at][1] for at in waiting]) if waiting else ()
        for outcome in tqdm(
            outcomes, title, len(waiting), leave=False, unit=" participants", disable=not self.progress
        ):
            at = waiting[outcome.position]
            if outcome.error is not None:
                raise InputError(f"Participant {self.names[at]} cannot be fitted. {outcome.error}")
            found[at] = outcome.value
            self.store.put(todo[at][0], outcome.value)
        return found
