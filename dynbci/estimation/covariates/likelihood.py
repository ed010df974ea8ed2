"""Any observer's likelihood, with some parameters moved on each trial by the terms of their formulas."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from dynbci.data.questions import Array, Columns
from dynbci.data.task import Task
from dynbci.data.trials import CANONICAL, TIMING
from dynbci.errors import check_size
from dynbci.estimation.covariates.interpolation import interpolated
from dynbci.estimation.covariates.terms import coefficients, terms_on, without_formulas
from dynbci.estimation.decisions.likelihood import DecisionLikelihood, rt_warnings, timing_summary
from dynbci.estimation.likelihood import Likelihood
from dynbci.estimation.space import Indices, Vector, distinct_rows
from dynbci.observers.base import Observer
from dynbci.observers.parts import RESPONSE_STAGE, Values

DRAWN_VALUES = 65  # of a parameter in a simulation
FINER = 3  # the resolution of an interpolation that is made once, relative to that of a likelihood
FAR = 5.0  # SDs between a term's mean and zero


class CovariateLikelihood(Likelihood):
    """`plain` is the likelihood of the same trials with each formula's intercept alone, and `kind` is its class.

    A formula adds an *offset* to its parameter on the link's scale. The parameters that `plain` takes directly cost
    next to nothing. For the others it is evaluated at a few offsets, and its results are interpolated.
    """

    def __init__(self, kind: type[Likelihood], model: Observer, task: Task, columns: Columns) -> None:
        self.kind, self.task, self.columns = kind, task, columns
        # It sees only the columns that it needs, so that it does not warn of a covariate as unmodelled.
        simple = without_formulas(model)
        needed = {*CANONICAL, *TIMING, *(column for names in simple.varies_by.values() for column in names)}
        self.plain = plain = kind(simple, task, {name: columns[name] for name in columns if name in needed})
        self.coarse = plain.coarse
        # The last parameter's nodes are evaluated together, and those of a shift can share a solve.
        shifts = {part.parameters[0].name for part in model.parts if part.shifts}
        names = sorted((name for name in model.formulas if name in plain.space.levels), key=shifts.__contains__)
        self.terms = {name: terms_on(name, model.formulas[name], plain, columns) for name in names}
        self._given = model
        each = {name: coefficients(name, own.formula, plain.space.link(name)) for name, own in self.terms.items()}
        self.coefficients = {name: list(own) for name, own in each.items()}
        self.space = plain.space.with_coefficients(model, {key: own[key] for own in each.values() for key in own})
        if "response" in columns:
            self._trial_of_cell, self.cell_of_trial = self._split(plain.cell_of_trial)
            self._plain_cell = plain.cell_of_trial[self._trial_of_cell]
            self.cells = {name: values[self._plain_cell] for name, values in plain.cells.items()}
            self.counts = np.bincount(self.cell_of_trial, columns.get("count")).astype(float)

    @cached_property
    def model(self) -> Observer:  # type: ignore[override]
        """With its formulas coded, so that it means the same on a design or on other trials."""
        return self._given.with_by({name: own.formula for name, own in self.terms.items()})

    @cached_property
    def _conditions(self) -> tuple[Indices, Indices]:
        return self._split(self.plain.condition_of_trial)

    @cached_property
    def condition_of_trial(self) -> Indices:  # type: ignore[override]
        return self._conditions[1]

    @cached_property
    def condition_of_cell(self) -> Indices:  # type: ignore[override]
        return self.condition_of_trial[self._trial_of_cell]

    @cached_property
    def conditions(self) -> dict[str, NDArray[Any]]:  # type: ignore[override]
        names = [*self.plain.conditions, *(column for own in self.terms.values() for column in own.formula)]
        return {name: self.columns[name][self._conditions[0]] for name in names}

    def _split(self, plain: Indices) -> tuple[Indices, Indices]:
        return distinct_rows([plain, *(own.kind for own in self.terms.values())])

    def _arguments(self) -> tuple[Any, ...]:
        return self.kind, self.model, self.task, self.columns

    def outcomes_of(self, columns: Columns) -> dict[str, NDArray[Any]]:
        return self.plain.outcomes_of(columns)

    def offsets(self, params: Values, trials: Indices | slice = slice(None)) -> dict[str, Vector]:
        """What each formula adds on these trials, short of taking its parameter out of its range."""
        found = {}
        for name, own in self.terms.items():
            low, high = self.space.link(name).room(params[self.space.levels[name].keys[0]])
            found[name] = (own.matrix @ [params[key] for key in self.coefficients[name]])[trials].clip(low, high)
        return found

    def moved(self, params: Values, offsets: Mapping[str, Any]) -> dict[str, float]:
        """The values for `plain` at one offset per parameter."""
        values = dict(params)
        for name, offset in offsets.items():
            for key in self.space.keys_of(name) if offset else ():
                values[key] = float(self.space.link(name).moved(params[key], offset))
        return values

    def typical(self, params: Values, summary: Callable[[Vector], Any] = np.mean) -> dict[str, float]:
        """The values for `plain` at the mean offsets, or at another `summary` of them."""
        offsets = self.offsets(params)
        return self.moved(params, {name: summary(offsets[name][own.used]) for name, own in self.terms.items()})

    def probabilities(self, params: Values, resolution: float = 1.0) -> Vector:
        offsets = self.offsets(params, self._trial_of_cell)
        direct = {name: offsets.pop(name) for name in self.terms if name in self.plain.direct}

        def evaluate(nodes: list[dict[str, float]], rows: Indices) -> Array:
            values, own = [self.moved(params, node) for node in nodes], {name: at[rows] for name, at in direct.items()}
            return self.plain.at_offsets(values, self._plain_cell[rows], own, resolution)

        return interpolated(evaluate, offsets, np.arange(len(self.counts)), resolution)

    def by_condition(self, function: Callable[[Values], Any], params: Values, resolution: float = 1.0) -> Array:
        """What `function(values)` gives for each condition of `plain`, for each of these conditions."""
        trials = self._conditions[0]
        plain = self.plain.condition_of_trial[trials]

        def evaluate(nodes: list[dict[str, float]], rows: Indices) -> Array:
            found = np.array([function(self.moved(params, node)) for node in nodes])
            check_size(float(len(rows)) * found[:, 0].size, "A prediction")
            return found[:, plain[rows]]

        # The outer parameters' nodes need solves, which the inner ones then share.
        stage = self.model.named(*RESPONSE_STAGE)
        offsets = dict(sorted(self.offsets(params, trials).items(), key=lambda item: item[0] in stage))
        blocks = np.array_split(np.arange(len(trials)), -(-len(trials) // 4096))
        return np.concatenate([interpolated(evaluate, offsets, rows, FINER * resolution) for rows in blocks])

    def predict(self, params: Values, resolution: float = 1.0) -> xr.DataArray:
        labelled = self.plain.predict(params, resolution)
        check_size(float(len(self._conditions[0])) * labelled[0].size, "A prediction")
        values = self.by_condition(partial(self.plain.predict, resolution=resolution), params, resolution)
        return xr.DataArray(values, labelled.coords, labelled.dims, labelled.name)

    def draw(self, params: Values, conditions: Indices, rng: np.random.Generator) -> dict[str, NDArray[Any]]:
        """Offsets are rounded up or down at random to a fine grid, so that many trials are drawn at once."""
        trials = self._conditions[0][conditions]
        offsets = self.offsets(params, trials)
        count = max(round(DRAWN_VALUES ** (1 / len(offsets) ** 0.6)), 17) if offsets else 0
        for name, values in offsets.items():
            if len(np.unique(values)) > count:
                step = np.ptp(values) / (count - 1)
                offsets[name] = values.min() + step * np.floor((values - values.min()) / step + rng.random(len(values)))
        first, which = distinct_rows([np.zeros(len(trials), int), *offsets.values()])
        order = np.argsort(which, kind="stable")
        parts = [
            self.plain.draw(
                self.moved(params, {name: values[leader] for name, values in offsets.items()}),
                self.plain.condition_of_trial[trials[rows]],
                rng,
            )
            for leader, rows in zip(first, np.split(order, np.cumsum(np.bincount(which))[:-1]), strict=True)
        ]
        return {name: np.concatenate([part[name] for part in parts])[np.argsort(order)] for name in parts[0]}

    def diagnostics(self, params: Values, resolution: float = 1.0) -> dict[str, float]:
        plain = self.plain
        if not isinstance(plain, DecisionLikelihood):
            return plain.diagnostics(self.typical(params), resolution)
        times = self.by_condition(lambda values: plain.decisions(values, resolution).times, params, 1 / FINER)
        of_rts = partial(plain.rt_distribution, resolution=resolution)
        rts = self.by_condition(of_rts, params) if self.task.timed else None
        return plain.diagnostics(self.typical(params), resolution) | timing_summary(self, times, rts)

    def warnings(self, params: Values, trials: xr.Dataset) -> list[str]:
        found = self.plain.warnings(self.typical(params), trials)
        if isinstance(self.plain, DecisionLikelihood) and self.task.timed:
            found += rt_warnings(self, self.by_condition(self.plain.rt_distribution, params))
        for name, own in self.terms.items():
            for term in own.formula.terms:
                if abs(term.mean) > FAR * term.sd and not term.indicator:
                    found.append(
                        f"{name} is the value at {term.name} = 0, which is far from the trials, so its range limits "
                        "the slope. Put center() around that column."
                    )
        return found

    def refined(self, params: Values) -> Observer | None:
        finer = [self.plain.refined(self.typical(params, summary)) for summary in (np.min, np.max)]
        return self.model.as_exact_as(*filter(None, finer)) if any(finer) else None

    def widened(self, params: Values) -> Observer | None:
        wider = self.plain.widened(self.typical(params))
        return wider and self.model.as_exact_as(wider)

    def grid_locations(self) -> Vector | None:
        return self.plain.grid_locations()
